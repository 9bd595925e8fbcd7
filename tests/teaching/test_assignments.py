"""The problem sets, exam and projects, as students, markers and nbgrader meet them."""

import ast
import copy
import csv
import re
import sys
import warnings
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat.v4 import new_code_cell, new_notebook
from nbgrader.api import Gradebook
from nbgrader.tests import run_nbgrader
from nbgrader.utils import determine_grade
from nbgrader.validator import Validator
from traitlets.config import Config

from optimal_strategies.teaching._publish.course import chapter_files
from optimal_strategies.teaching._publish.course.assignments import assignment_files
from optimal_strategies.teaching._publish.course.autograde import RestoreCells
from optimal_strategies.teaching._publish.sources import write_safely

SETS = [f"set{n}" for n in range(1, 6)]
PROJECTS = [f"project{n}" for n in range(1, 7)]
NAMES = [*SETS, "exam", *PROJECTS]
SECRET = re.compile(r"# BEGIN (SOLUTION|HIDDEN TESTS)\n(.*?)# END \1", re.DOTALL)
every_notebook = pytest.mark.parametrize("name", NAMES)


@pytest.fixture(scope="module")
def files():
    return assignment_files()


def source(files, name):
    path = Path("instructor", "source", name, f"{name}.ipynb")
    return nbformat.reads(files[path].decode(), 4)


def released(files, name):
    kind = "projects" if name in PROJECTS else "assignments"
    return nbformat.reads(files[Path("student", kind, f"{name}.ipynb")].decode(), 4)


def grading(cell):
    return cell.metadata.get("nbgrader", {})


def points(notebook, cell_type):
    cells = (cell for cell in notebook.cells if cell.cell_type == cell_type)
    return sum(grading(cell).get("points", 0) for cell in cells)


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    """Run a notebook in an empty folder, and return what each of its tests prints.

    Starting a kernel and importing the library takes longer than most notebooks do, so
    they share one kernel, whose names are cleared before each.
    """
    client = NotebookClient(new_notebook())

    def execute(notebook):
        folder = str(tmp_path_factory.mktemp("work"))
        start = new_code_cell(f"import os\nos.chdir({folder!r})\n%reset -f")
        notebook.cells.insert(0, start)
        client.nb = notebook
        client.reset_execution_trackers()
        for index, cell in enumerate(notebook.cells):
            client.execute_cell(cell, index)
        return [
            "".join(out.text for out in cell.outputs if out.get("name") == "stdout")
            for cell in notebook.cells
            if cell.cell_type == "code" and grading(cell).get("grade")
        ]

    with client.setup_kernel():
        yield execute


def test_a_notebook_cannot_use_the_names_of_the_one_before(verdicts):
    verdicts(new_notebook(cells=[new_code_cell("import numpy as np")]))
    with pytest.raises(CellExecutionError, match="NameError"):
        verdicts(new_notebook(cells=[new_code_cell("np")]))


def test_students_get_the_notebooks_and_nothing_else(files):
    given = [path.name for path in files if path.parts[0] == "student"]
    assert sorted(given) == sorted(f"{name}.ipynb" for name in NAMES)


@every_notebook
def test_every_solution_runs_and_passes(files, name, verdicts):
    printed = verdicts(source(files, name))
    assert all(text.startswith("Correct") for text in printed)
    assert printed or name in PROJECTS


@every_notebook
def test_runs_alone_and_every_blank_answer_gets_a_hint(files, name, verdicts):
    for text in verdicts(released(files, name)):
        assert re.match(r"Not yet: \w+ returns nothing. Hint: .{10}", text)


@every_notebook
def test_nothing_leaks(files, name):
    full, student = source(files, name), released(files, name)
    assert not re.search(
        "Model answer|Marking scheme|What to expect|BEGIN|reference",
        nbformat.writes(student),
    )
    for before, after in zip(full.cells, student.cells, strict=True):
        assert not after.get("outputs")
        assert set(after.metadata) <= {"nbgrader", "deletable", "editable"}
        if grading(before).get("solution") and before.cell_type == "markdown":
            assert after.source == "*Your answer here.*"
        elif grading(before).get("solution"):
            for function in ast.parse(after.source).body:
                assert ast.get_docstring(function) and len(function.body) == 1
        for _, secret in SECRET.findall(before.source):
            lines = {line.strip() for line in secret.splitlines() if len(line) > 12}
            assert not lines & {line.strip() for line in after.source.splitlines()}


@every_notebook
def test_reads_cleanly_without_the_book(files, name):
    for cell in source(files, name).cells:
        if cell.cell_type == "markdown":
            assert not re.search(r"\]\(|```\{|:::|\{\w+\}`|\\newcommand", cell.source)
            assert cell.source.count("$") % 2 == 0


@every_notebook
def test_the_marks_add_up(files, name):
    notebook = source(files, name)
    total = points(notebook, "code") + points(notebook, "markdown")
    assert total == (40 if name in SETS else 100)
    text = "\n".join(cell.source for cell in released(files, name).cells)
    assert sum(map(int, re.findall(r"[\[(](\d+) marks[\])]", text))) == total
    for cell in notebook.cells:
        if scheme := cell.source.partition("**Marking scheme.**")[2]:
            marks = map(int, re.findall(r"\((\d+)\)", scheme))
            assert sum(marks) == grading(cell)["points"]


@pytest.mark.parametrize("name", [*SETS, "exam"])
def test_copying_the_visible_example_fails_the_hidden_tests(files, name, capsys):
    namespace = {}
    for cell in source(files, name).cells:
        if cell.id == "imports":
            exec(cell.source, namespace)
        elif match := re.search(r"(\w+),\s+\[example\],\s+against=", cell.source):
            (answer,) = next(
                ast.literal_eval(node.value)
                for node in ast.walk(ast.parse(cell.source.partition("# BEGIN")[0]))
                if isinstance(node, ast.keyword) and node.arg == "against"
            )
            namespace[match[1]] = lambda *_, answer=answer: answer
            with pytest.raises(AssertionError, match="Not yet"):
                exec(cell.source, namespace)
            assert capsys.readouterr().out.startswith("Correct")
    assert "example" in namespace


def completed(files, name, edit=lambda code: code):
    """The released notebook, with the model's code and a written answer in it."""
    notebook = released(files, name)
    for cell, solved in zip(notebook.cells, source(files, name).cells, strict=True):
        if re.fullmatch(r"q\d\w", cell.id):
            is_code = cell.cell_type == "code"
            cell.source = edit(solved.source) if is_code else f"I answer {cell.id}."
    return notebook


def place(notebook, cell_id):
    return [cell.id for cell in notebook.cells].index(cell_id)


def paste(notebook, cell_id, offset=1):
    """Copy a cell as JupyterLab does: with its metadata, but under a new id."""
    index = place(notebook, cell_id)
    twin = copy.deepcopy(notebook.cells[index])
    twin.id = f"pasted-{len(notebook.cells)}"
    notebook.cells.insert(index + offset, twin)
    return twin


def strip(notebook, ids=True):
    """Lose the metadata, and perhaps the ids, as a trip through another editor may."""
    notebook.metadata.clear()
    for index, cell in enumerate(notebook.cells):
        cell.metadata.clear()
        cell.id = f"new-{index}" if ids else cell.id
    return notebook


def submit(folder, student, notebook):
    path = folder / "submitted" / student / "set1" / "set1.ipynb"
    path.parent.mkdir(parents=True)
    nbformat.write(notebook, path)


def nbgrader(folder, *commands):
    """Run command lines in this process, which has paid for nbgrader's slow import."""
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        patch.chdir(folder)
        # nbgrader adds to the path, and its gradebook draws a warning from SQLAlchemy.
        patch.setattr(sys, "path", sys.path.copy())
        warnings.filterwarnings("ignore", "Object of type .* not in session")
        for command in commands:
            run_nbgrader(command.split()[1:])


def exported_marks(folder):
    with (folder / "grades.csv").open() as table:
        return {row["student_id"]: float(row["score"]) for row in csv.DictReader(table)}


# Another method, with another type of result and a harmless warning. Its helpers have
# names that the tests use, and it hides a module and a built-in that they need.
OTHER = """
check, navigation, print, example = True, None, None, 100_000

def reference(a, D, t_d):
    return (1 - np.cos(a)) / (a**2 / 2 + D * t_d * a + 1e-12)

def slow_dance(D, v0, t_d):
    a = np.linspace(0, np.pi, example)
    np.log(a)
    v = v0 * reference(a, D, t_d)
    return [a[v.argmax()], v.max()]"""


def test_nbgrader_marks_submissions_as_documented(files, tmp_path):
    write_safely(files, tmp_path)
    folder = tmp_path / "instructor"
    untidy = completed(files, "set1", lambda c: OTHER if "def slow_dance" in c else c)
    for cell_id in ("q1a", "q1c", "q2b-test"):
        paste(untidy, cell_id)
    wrong = completed(files, "set1", lambda c: c.replace("J[:-1, :1]", "J[1:, :1]"))
    wrong.cells[place(wrong, "q2b-test")].metadata.tags = ["skip-execution"]
    submit(folder, "a_untidy", untidy)
    submit(folder, "bare", strip(completed(files, "set1")))
    submit(folder, "blank", released(files, "set1"))
    submit(folder, "wrong", wrong)

    guide = (folder / "README.md").read_text("utf-8")
    before, after = (
        re.findall(r"^nbgrader .*", part, re.MULTILINE)
        for part in guide.split("*Manual Grading*")
    )
    # Feedback that was written too early must not survive.
    nbgrader(folder, *before, "nbgrader generate_feedback set1 --student bare")
    with Gradebook(f"sqlite:///{folder}/gradebook.db", "optimal-strategies") as book:
        written = book.find_grade("q1a", "set1", "set1", "bare")
        assert written.needs_manual_grade
        written.manual_score = 3.5
        book.db.commit()
    nbgrader(folder, *after)

    top = points(source(files, "set1"), "code")
    marks = {"a_untidy": top, "bare": top + 3.5, "blank": 0, "wrong": top - 4}
    assert exported_marks(folder) == marks
    for student, mark in marks.items():
        page = (folder / "feedback" / student / "set1/set1.html").read_text("utf-8")
        assert f"Score: {mark:.1f} / 40.0" in page
    theirs = nbformat.read(folder / "release" / "set1" / "set1.ipynb", 4)
    assert theirs.cells == released(files, "set1").cells


def test_a_source_that_an_instructor_edited_is_kept_and_marked(files, run, tmp_path):
    """The source is as version 0.1.0 wrote it, with tests of the instructor's own."""
    write_safely(files, tmp_path)
    folder, theirs = tmp_path / "instructor", source(files, "set1")
    theirs.cells = theirs.cells[: place(theirs, "q2b-test") + 1]
    imports, first, second = (
        theirs.cells[place(theirs, name)]
        for name in ("imports", "q1c-test", "q2b-test")
    )
    imports.source = imports.source.replace("teaching.grading", "teaching")
    first.source += "\npartial_credit = 1.5"
    second.source = "%precision 2\npartial_credit"
    nbformat.write(theirs, folder / "source/set1/set1.ipynb")
    assert write_safely(files, tmp_path) == [folder / "source/set1/set1.ipynb"]

    nbgrader(folder, "nbgrader generate_assignment set1")
    work = nbformat.read(folder / "release/set1/set1.ipynb", 4)
    work.cells[place(work, "q1c")].source = theirs.cells[place(theirs, "q1c")].source
    work.cells.insert(2, new_code_cell("check = special = 0"))
    submit(folder, "student", work)
    # A process of its own shows that the settings load with nothing imported first.
    run("nbgrader", "autograde", "set1", cwd=folder)
    nbgrader(folder, "nbgrader export")
    assert exported_marks(folder) == {"student": 3 + 1.5}


@every_notebook
def test_cell_ids_are_those_that_gradebooks_already_hold(files, reference, name):
    cells = source(files, name).cells
    assert " ".join(cell.id for cell in cells) == reference["cell_ids"][name]
    assert all(grading(cell).get("grade_id", cell.id) == cell.id for cell in cells)


def without(notebook, *cell_ids):
    notebook.cells = [cell for cell in notebook.cells if cell.id not in cell_ids]


def beside_the_stub(notebook, offset):
    paste(notebook, "q1a", offset)
    notebook.cells[place(notebook, "q1a")].source = "*Your answer here.*"


def in_a_new_cell(notebook):
    beside_the_stub(notebook, 1)
    notebook.cells[place(notebook, "q1a") + 1].metadata.clear()


MISHAPS = {
    "pasted below": lambda nb: [paste(nb, cell.id) for cell in list(nb.cells)],
    "pasted above": lambda nb: [paste(nb, cell.id, 0) for cell in list(nb.cells)],
    "test pasted before its answer": lambda nb: paste(nb, "q1c-test", -1),
    "answered in a copy above": lambda nb: beside_the_stub(nb, 0),
    "answered in a new cell": in_a_new_cell,
    "no metadata": lambda nb: strip(nb, ids=False),
    "no metadata or ids": strip,
    "empty metadata": lambda nb: [c.metadata.update(nbgrader={}) for c in nb.cells],
    "cells deleted": lambda nb: without(nb, "imports", "q1c-test", "text-3", "licence"),
    "tests deleted, no ids": lambda nb: (
        without(nb, "q2b-test", "q4b-test"),
        strip(nb),
    ),
    "test rewritten": lambda nb: nb.cells[place(nb, "q1c-test")].update(source="pass"),
}


@pytest.fixture
def restore(files, tmp_path):
    (tmp_path / "release/set1").mkdir(parents=True)
    nbformat.write(released(files, "set1"), tmp_path / "release/set1/set1.ipynb")
    step = RestoreCells(config=Config({"CourseDirectory": {"root": str(tmp_path)}}))
    names = {"nbgrader": {"assignment": "set1", "notebook": "set1"}}
    return lambda notebook: step.preprocess(notebook, names)[0]


@pytest.mark.parametrize("mishap", MISHAPS)
def test_an_untidy_submission_is_restored(files, restore, mishap):
    notebook = completed(files, "set1")
    MISHAPS[mishap](notebook)
    notebook = restore(notebook)
    nbformat.validate(notebook)
    marked = [cell for cell in notebook.cells if "nbgrader" in cell.metadata]
    assert marked == completed(files, "set1").cells


def test_a_missing_answer_is_shown_to_the_marker(files, restore):
    notebook = completed(files, "set1")
    without(notebook, "q1a")
    cell = restore(notebook).cells[place(source(files, "set1"), "q1a")]
    assert cell.id == "q1a" and determine_grade(cell) == (None, 4)


def failures(notebook, folder):
    """The errors that the toolbar's Validate button lists."""
    nbformat.write(notebook, folder / "work.ipynb")
    results = Validator().validate(str(folder / "work.ipynb"))
    assert set(results) <= {"failed"}
    return [failure["raw_error"] for failure in results.get("failed", [])]


def test_validate_fails_a_set_until_its_code_is_right(files, tmp_path):
    assert failures(completed(files, "set1"), tmp_path) == []
    blank = completed(files, "set1", lambda code: code.partition("# BEGIN")[0])
    errors = failures(blank, tmp_path)
    assert len(errors) == 4 and all("returns nothing" in error for error in errors)


def test_validate_fails_a_chapter_until_its_exercises_are_done(tmp_path):
    chapters = chapter_files()
    name = "06_infinite_horizon.ipynb"
    notebook = nbformat.reads(chapters[Path("student/chapters", name)].decode(), 4)
    written = next(c for c in notebook.cells if grading(c).get("solution"))
    test = next(c for c in notebook.cells if "check" in c.metadata.get("tags", []))
    # The chapter's own cells take too long to run here.
    opening = test.source.partition("\n\n")[0]
    test.source = f"{opening}\ncheck(f, [(1,)], against=[2], hint='')"
    answer = new_code_cell("def f(x): ...")
    notebook.cells = [written, answer, test]
    prose, code = failures(notebook, tmp_path)
    assert "did not provide a response" in prose and "f returns nothing" in code
    written.source, answer.source = "Because.", "def f(x): return 2 * x"
    assert failures(notebook, tmp_path) == []
