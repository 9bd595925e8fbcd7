PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
TEX := texlive-xetex texlive-latex-recommended texlive-latex-extra \
  texlive-fonts-recommended fonts-freefont-otf latexmk
# Notebook kernels and the tests find their commands here.
export PATH := $(CURDIR)/$(BIN):$(PATH)

# The tests that need nothing of the extra `book`.
SOLVERS := tests/navigation tests/control tests/learning \
  tests/test_dice.py tests/test_misuse.py
LIBRARY := $(SOLVERS) tests/test_threads.py tests/test_readme.py \
  $(patsubst %,tests/teaching/test_%.py,checks markup redraw sliders) \
  book/start/01_two_problems.ipynb
PYTEST := pytest --nbval -n auto --dist loadgroup --no-loadscope-reorder

.PHONY: read book pdf tex-packages course lab lint bench clean
.PHONY: test test-uncompiled test-oldest test-newest

read: book
	$(BIN)/optimal-strategies serve _build/html

# Without --all, a second run would forget the first one's warnings and pass.
book: $(READY)
	$(BIN)/jupyter-book build . -W -n --keep-going --all

pdf: $(READY)
	@command -v xelatex >/dev/null && command -v latexmk >/dev/null || { \
	  echo "The PDF needs XeLaTeX and latexmk. On Debian or Ubuntu:"; \
	  echo "  sudo apt-get install --no-install-recommends $(TEX)"; \
	  echo "Elsewhere, install TeX Live or MacTeX."; exit 1; }
	LATEXMKOPTS="-silent -halt-on-error" \
	  $(BIN)/jupyter-book build . -W -n --keep-going --all --builder pdflatex

tex-packages:
	@echo $(TEX)

course: $(READY)
	$(BIN)/optimal-strategies course _build/course

lab: $(READY)
	$(BIN)/jupyter lab book

test: $(READY)
	$(BIN)/$(PYTEST)

# A cache of its own keeps it from leaning on code that another run compiled.
test-uncompiled: $(READY)
	NUMBA_DISABLE_JIT=1 NUMBA_CACHE_DIR=$(CURDIR)/.venv/uncompiled \
	  $(BIN)/$(PYTEST) -m "not compiled" $(or $(ONLY),$(SOLVERS))

# Each makes an environment afresh; uv fetches the interpreter if it is not installed.
test-oldest: VERSION := 3.11
test-oldest: RESOLUTION := lowest-direct
test-newest: VERSION := 3.13
test-newest: RESOLUTION := highest
test-oldest test-newest: test-%: $(READY)
	$(BIN)/python -m pip install -q "uv>=0.8"
	$(BIN)/uv venv -q --clear --python $(VERSION) .venv/$*
	$(BIN)/uv pip install -q --python .venv/$* --resolution $(RESOLUTION) \
	  -r pyproject.toml --extra test -e .
	.venv/$*/bin/$(PYTEST) $(or $(ONLY),$(LIBRARY))

lint: $(READY)
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy

bench: $(READY)
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[bench]"
	$(BIN)/python benchmarks/run.py $(ONLY)

# Leaves _build/course, which may hold an instructor's edits.
clean:
	rm -rf _build/html _build/latex _build/jupyter_execute _build/.doctrees _build/.jupyter_cache

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[book,test,dask]"
	touch $@
