import re
from collections import Counter


def test_every_guard_named_in_the_results_exists(root):
    page = (root / "book/appendices/results.md").read_text("utf-8")
    sources = "".join(f.read_text("utf-8") for f in root.glob("tests/**/test_*.py"))
    named = set(re.findall(r"`(test_\w+)`", page))
    assert named and not named - set(re.findall(r"def (test_\w+)", sources))


def test_every_chapter_has_its_results_listed(root):
    page = (root / "book/appendices/results.md").read_text("utf-8")
    assert not [f.name for f in root.glob("book/*/[0-9]*.ipynb") if f.name not in page]


def test_every_reference_is_cited(root):
    entries = "".join(f.read_text("utf-8") for f in root.glob("book/references/*.bib"))
    pages = [*root.glob("book/*/*.ipynb"), *root.glob("book/**/*.md")]
    text = "".join(page.read_text("utf-8") for page in pages)
    cited = set(re.findall(r"bibliography\.md#([\w-]+)", text))
    assert set(re.findall(r"@\w+\{([\w-]+),", entries)) == cited


def symbols_heading(row):
    """The symbols in a row's first cell, without their arguments and definitions."""
    formulae = re.findall(r"\$(.+?)\$", row.split("|")[1])
    names = (formula.split("=")[0].strip() for formula in formulae)
    bare = (re.sub(r"\([^()]*\)$|\[[^][]*\]$", "", name) for name in names)
    return {re.sub(r"[{} ]", "", s) for name in bare for s in name.split(",")}


def test_a_row_is_headed_by_its_bare_symbols():
    row = r"| $J(x, t)$, $C^{(a)}$; $k, l$, $\mathcal{L} = e^2/2$ | of $y$ | `z` |"
    assert symbols_heading(row) == {"J", "C^(a)", "k", "l", r"\mathcalL"}


def test_no_symbol_heads_two_rows_in_one_part(root):
    page = (root / "book/appendices/notation.md").read_text("utf-8")
    parts = re.findall(r"(?ms)^## (.+?)$(.*?)(?=^## |\Z)", page)
    assert len(parts) == 4
    for title, tables in parts:
        rows = re.findall(r"(?m)^\| \$.*", tables)
        uses = Counter(symbol for row in rows for symbol in symbols_heading(row))
        assert uses and not [s for s, count in uses.items() if count > 1], title
