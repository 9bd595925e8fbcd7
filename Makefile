BIN := .venv/bin
READY := .venv/ready
PYTHON ?= $(firstword $(wildcard $(BIN)/python) python3)
# Looked up before .venv joins the PATH, where it would hide the interpreter asked for.
INTERPRETER := PATH="$(PATH)" $(PYTHON)
TEX := texlive-xetex texlive-latex-recommended texlive-latex-extra \
  texlive-fonts-recommended fonts-freefont-otf latexmk
# Notebook kernels and the tests find their commands here.
export PATH := $(CURDIR)/$(BIN):$(PATH)

OTHERS := book teaching reference conftest.py __pycache__ \
  $(patsubst %,test_%.py,caches packaging readme threads)
SOLVERS := $(filter-out $(addprefix tests/,$(OTHERS)),$(wildcard tests/*))
# The tests that need nothing of the extra `book`.
LIBRARY := $(SOLVERS) tests/test_threads.py tests/test_readme.py \
  $(patsubst %,tests/teaching/test_%.py,checks markup redraw sliders) \
  book/start/01_two_problems.ipynb
PYTEST := pytest --nbval -n auto --dist loadgroup --no-loadscope-reorder

.PHONY: read book pdf tex-packages course lab lint bench clean
.PHONY: test test-changed-models test-solvers test-uncompiled test-oldest test-newest
.PHONY: other-interpreter

read: book
	$(BIN)/optimal-strategies serve _build/html

# Without --all, a second run would forget the first one's warnings and pass.
book: $(READY)
	$(BIN)/jupyter-book build . -W -n --keep-going --all

# With -xelatex, the pictures are embedded once and not on every pass.
pdf: $(READY)
	@command -v xelatex >/dev/null && command -v latexmk >/dev/null || { \
	  echo "The PDF needs XeLaTeX and latexmk. On Debian or Ubuntu:"; \
	  echo "  sudo apt-get install --no-install-recommends $(TEX)"; \
	  echo "Elsewhere, install TeX Live or MacTeX."; exit 1; }
	LATEXMKOPTS="-xelatex -silent -halt-on-error" \
	  $(BIN)/jupyter-book build . -W -n --keep-going --all --builder pdflatex

tex-packages:
	@echo $(TEX)

course: $(READY)
	$(BIN)/optimal-strategies course _build/course

lab: $(READY)
	$(BIN)/jupyter lab book

test: $(READY)
	$(BIN)/$(PYTEST) -m "not exhaustive"

# Shared out test by test: grouped by file, they would all go to one worker.
test-changed-models: $(READY)
	$(BIN)/pytest -n auto tests/book/test_changed_models.py

test-solvers: $(READY)
	$(BIN)/$(PYTEST) $(or $(ONLY),$(SOLVERS))

# A cache of its own keeps it from leaning on code that another run compiled.
test-uncompiled: $(READY)
	NUMBA_DISABLE_JIT=1 NUMBA_CACHE_DIR=$(CURDIR)/.venv/uncompiled \
	  $(BIN)/$(PYTEST) -m "not compiled" $(or $(ONLY),$(SOLVERS))

# Each makes an environment afresh; uv fetches the interpreter if it is not installed.
test-oldest: VERSION := 3.11
test-oldest: RESOLUTION := lowest-direct
test-newest: VERSION := 3.14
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

# venv leaves an existing interpreter in place, so one that differs is cleared away.
IDENTIFY := -c 'import sys; print(sys.base_prefix, sys.version)' 2>/dev/null
ifneq ($(shell $(INTERPRETER) $(IDENTIFY)),$(shell $(BIN)/python $(IDENTIFY) || true))
CLEAR := --clear
$(READY): other-interpreter
endif

$(READY): pyproject.toml constraints.txt
	@$(INTERPRETER) .ci/check_python.py
	@$(INTERPRETER) -m venv $(CLEAR) .venv
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[book,test,dask]"
	touch $@
