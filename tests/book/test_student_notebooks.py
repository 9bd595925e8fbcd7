"""Each chapter as a student receives it: alone in a folder, with stubs to fill in."""

import ast
import os
import re
import sys
import tomllib
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell
from packaging.requirements import Requirement

from optimal_strategies.teaching._publish.lab_markup import read_plain, strip
from optimal_strategies.teaching._publish.markup import tags
from optimal_strategies.teaching._publish.standalone import Exporter

EXPORTER = Exporter(Path(__file__).parents[2])
WIDGET = "application/vnd.jupyter.widget-view+json"
every_chapter = pytest.mark.parametrize(
    "chapter", EXPORTER.chapters(), ids=lambda path: path.stem
)


def exported(chapter, **options):
    return nbformat.reads(EXPORTER.export(chapter, **options).decode(), 4)


@every_chapter
def test_no_solution_leaks(chapter):
    source = read_plain(EXPORTER.root / chapter)
    student = exported(chapter, solutions=False)
    strip(student.cells)
    text = "\n".join(cell.source for cell in student.cells)
    assert not any(cell.get("outputs") for cell in student.cells)
    for cell, following in zip(source.cells, source.cells[1:], strict=False):
        if {"solution", "answer"} & set(tags(cell)) and "check" not in tags(cell):
            assert cell.source not in text
            if "check" in tags(following):
                (function,) = ast.parse(cell.source).body
                start = function.body[1].lineno - 1
                assert "\n".join(cell.source.splitlines()[start:]) not in text


@every_chapter
@pytest.mark.parametrize("solutions", [False, True])
def test_needs_no_other_file_and_no_missing_cell(chapter, solutions, run, tmp_path):
    notebook = exported(chapter, solutions=solutions, alone=True)
    prose = "\n".join(c.source for c in notebook.cells if c.cell_type == "markdown")
    assert not re.findall(r"\]\([^)]*\.(?:md|ipynb|png|svg)[^)]*\)", prose)
    nbformat.write(notebook, tmp_path / chapter.name)
    run("ruff", "check", "--isolated", "--select", "F821", tmp_path / chapter.name)


def test_every_link_in_the_students_folder_leads_somewhere():
    folder = {c.name: exported(c, solutions=False).cells for c in EXPORTER.chapters()}
    links = []
    for cells in folder.values():
        text = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
        for anchor in re.findall(r"\]\(#([\w-]+)\)", text):
            assert f'id="{anchor}"' in text
        links += re.findall(r"\]\(([^()]+\.ipynb)(?:#cell-id=([\w-]+))?\)", text)
    assert ("05_moving_boundary.ipynb", "") in links and any(id_ for _, id_ in links)
    for page, id_ in links:
        assert id_ in {"", *(cell.id for cell in folder[page])}


# Run after the last cell, when every global that a callback reads has its final value.
MOVE_SLIDERS = """
def move_sliders():
    import ipywidgets

    module = ipywidgets.widgets.widget
    is_new = hasattr(module, "_instances")  # from version 8
    every = module._instances if is_new else module.Widget.widgets
    for box in list(every.values()):
        if isinstance(box, ipywidgets.VBox):
            image, *rows, readout = box.children
            first = image.value, readout.value
            for slider, _play in (row.children for row in rows):
                start, pictures = slider.index, set()
                for slider.index in (0, len(slider.options) - 1, start):
                    assert image.value.count("<img") == 1
                    assert "Not redrawn" not in readout.value, readout.value
                    pictures.add(image.value)
                assert len(pictures) > 1, f"{slider.description} changes nothing"
                assert (image.value, readout.value) == first, slider.description
            print("moved")

move_sliders()
"""


def run_as_a_student(notebook, folder, **variables):
    """Run every cell and move every slider; each blank exercise must give a hint."""
    notebook.cells.append(new_code_cell(MOVE_SLIDERS))
    NotebookClient(notebook).execute(cwd=folder, env=os.environ | variables)
    outputs = [out for cell in notebook.cells for out in cell.get("outputs", [])]
    shown = [out for out in outputs if WIDGET in out.get("data", {})]
    moved = "".join(out.text for out in notebook.cells[-1].outputs)
    assert moved == "moved\n" * len(shown)
    for cell in notebook.cells:
        if "check" in tags(cell):
            verdict = cell.outputs[-1].data["text/plain"]
            assert re.match(r"Not yet: \w+ returns nothing. Hint: .{10}", verdict)


# The site's build already runs them all, and moves their sliders.
@pytest.mark.parametrize(
    "chapter", EXPORTER.chapters()[::5], ids=lambda path: path.stem
)
def test_runs_alone_with_live_sliders_and_a_hint_for_each_blank_stub(chapter, tmp_path):
    run_as_a_student(exported(chapter, solutions=False), tmp_path)


COLAB = {"ipython": "7.34.0", "ipykernel": "6.17.1", "ipywidgets": "7.7.1"}
# What those versions import, and today's do not.
COLAB_NEEDS = "backcall decorator ipython-genutils nest-asyncio pickleshare"


def test_a_chapter_runs_on_the_versions_that_colab_pins(root, run, tmp_path):
    project = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]
    for wanted in map(Requirement, project["dependencies"]):
        assert wanted.name not in COLAB or COLAB[wanted.name] in wanted.specifier

    pins = [f"{name}=={version}" for name, version in COLAB.items()]
    install = "install", "--no-deps", "--no-compile", "--target", tmp_path / "colab"
    run(sys.executable, "-m", "pip", *install, *pins, *COLAB_NEEDS.split())
    chapter = Path("book/navigation/06_infinite_horizon.ipynb")
    notebook = exported(chapter, solutions=False)
    versions = new_code_cell(
        "import IPython, ipykernel, ipywidgets\n"
        "print(IPython.__version__, ipykernel.__version__, ipywidgets.__version__)"
    )
    notebook.cells.append(versions)
    path = os.pathsep.join([str(tmp_path / "colab"), str(root / "lib")])
    run_as_a_student(notebook, tmp_path, PYTHONPATH=path)
    assert versions.outputs[0].text.split() == list(COLAB.values())
    assert notebook.cells[-1].outputs[0].text.startswith("moved")
