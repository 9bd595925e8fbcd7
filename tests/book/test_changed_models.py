"""A reader changes a chapter's model and runs every cell.

The chapters run in this process, and no picture is drawn, to keep the test short.
"""

import ast
import itertools
import re
from pathlib import Path

import joblib
import nbformat
import numpy as np
import pytest
from matplotlib.collections import LineCollection
from matplotlib.patches import StepPatch
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from optimal_strategies import teaching
from optimal_strategies.teaching._publish import markup
from optimal_strategies.teaching._publish.lab_markup import read_plain
from optimal_strategies.teaching.guards import STRICT_MODE
from optimal_strategies.teaching.refresh import refresh

BOOK = Path(__file__).parents[2] / "book"
CHAPTERS = {path.stem.split("_")[0]: path for path in sorted(BOOK.glob("*/*.ipynb"))}

# Two readers for each chapter. Each replaces the first occurrence of some text.
UNIT = "D=1.0, v0=1.0, x_c=1.0"
CHANGES = {
    "01": [
        {"x_c=0.1": "x_c=0.2", "task(0.3), horizon=25.0": "task(0.65), horizon=40.0"},
        {"D=1.0, v0=1.0, x_c=0.1": "D=0.5, v0=2.0, x_c=9.0", "n=25.0": "n=8.0, eta=2"},
    ],
    "02": [{"D=1.0": "D=0.3"}, {UNIT: "D=2.5, v0=3.0, x_c=0.1"}],
    "03": [
        {"x_c=2.5": "x_c=5.0", "steps=4": "steps=3", "price = 0.25": "price = 2.5"},
        {"hop=0.25, x_c=2.5": "hop=0.1, x_c=1.0", "steps=4": "steps=6"},
    ],
    "04": [{"x_c=1.0": "x_c=2.5"}, {UNIT: "D=2.0, v0=3.0, x_c=0.2"}],
    "05": [{"x_c=1.0": "x_c=2.5"}, {UNIT: "D=2.0, v0=3.0, x_c=0.2"}],
    "06": [{"x_c=1.0": "x_c=2.5"}, {UNIT: "D=0.5, v0=3.0, x_c=0.2"}],
    "07": [{"x_c=0.1": "x_c=2.5"}, {"D=1.0, v0=1.0, x_c=0.1": "D=2, v0=3, x_c=0"}],
    "08": [
        {"x_c=0.8": "x_c=1.5"},
        {"D=1.0, v0=1.0, x_c=0.8": "D=0.5, v0=2.0, x_c=0.6", "D_n=1.0": "D_n=2.0"},
    ],
    "09": [
        {"cost=1.0, discount=0.1": "cost=20.0, discount=0"},
        {"(-4, 8), drift=0.1": "(-6, 9), drift=-0.2", "side=0.9": "side=1.4"},
    ],
    "10": [
        {
            "horizon=2.0": "horizon=0.8",
            '"c": 10.0': '"c": 100.0',
            "Bounded()": "Bounded(-1, 1)",
        },
        {"x0=[1.0, 0.0]": "x0=[-3.0, 1.0]", "horizon=2.0": "horizon=5.0"},
    ],
    "11": [
        {
            "horizon=12.0": "horizon=4.0",
            "10 * x[1] - x[0]": "10 * x[1] - 1.1 * x[0]",
            "Bounded(0, 1)},": "Bounded(0.35, 2)},",
            "Bounded(0, 1)}\n": "Bounded(0, 0.5)}\n",
        },
        {"x0=[0.5, 0.7]": "x0=[0.2, 1.5]", "0.4 * u": "0.6 * u", "n=12.0": "n=15.0"},
    ],
    "12": [
        {"eta=0.8": "eta=1.7", "3.0, eta=0.5, sigma=0.5": "5.0, eta=1.2, sigma=0.0"},
        {"sigma=0.5": "sigma=1.5", "3.0, eta=0.5, sigma=0.5": "2, eta=2.0, sigma=1"},
    ],
    "13": [
        {"[2.0, 1, 0]": "[0.5, -1, 3]", "Q=0.7": "Q=2.0"},
        {"eta=1.5": "eta=5.0", "Q=0.25, M=0.0": "Q=1.0, M=-0.5"},
    ],
    "14": [
        {"1.5, 0.5, 0.3": "0.5, 2.0, 0.0", "horizon=300.0": "horizon=60.0, eta=0.5"},
        {"S, 20.0": "S, 5.0", "n=160.0": "n=90.0", "n=300.0": "n=90.0, sigma=0.3"},
    ],
    "15": [
        {
            "horizon=100.0": "horizon=40.0",
            "sigma=0.1": "sigma=0.35",
            "0.5, 20.0": "1, 8",
        },
        {"(0, 3)": "(0, 1)", "n=100.0": "n=150.0", "sigma=0.1": "sigma=0.0"},
    ],
    "16": [{"= 0.6": "= 0.0"}, {"= 0.6": "= 1.0"}],
    "17": [
        {"gamma=0.3": "gamma=0.6", "eta=1": "eta=2"},
        {"gamma=0.3": "gamma=0.0", "horizon=25, eta=1": "horizon=30, eta=0.4"},
    ],
    "18": [
        {"gamma=0.3": "gamma=0.8", "[0.0, 0.1, 0.3, 0.5, 0.7, 0.9]": "[0.2, 0.6]"},
        {
            "[0.0, 0.1, 0.3, 0.5, 0.7, 0.9]": "[0.0, 0.5, 1.0]",
            "[0.5, 1.0, 2.0, 4.0, 8.0]": "[0.25]",
        },
    ],
    "19": [
        {"eta=2.58": "eta=2.0", "horizon=6.0": "horizon=12.0"},
        {
            "rho=0.55": "rho=0.3",
            "easy=0.0": "easy=0.5",
            "hard=2.0": "hard=5.0",
            "share=0.5": "share=0.25",
        },
    ],
    "20": [
        {"sigma=0.2": "sigma=0.7", "test_noise=0.3, eta=5.0": "test_noise=0.6, eta=3"},
        {"0.2, eta=1.0, horizon=5.0": "0.0, eta=2.0, horizon=9.0", "n=0.8": "n=0.4"},
    ],
    "21": [
        {
            "50.0, 1.0, 0.5, 3.0": "30.0, 0.5, 1.0, 2.0",
            "0.8, 10.0, 0.2": "0.0, 6.0, 0.5",
        },
        {
            "0.5, 3.0": "0.0, 8.0",
            "0.8, 10.0": "0.95, 20.0",
            '"sigma": 0.3': '"sigma": 0',
        },
    ],
    "22": [
        {"n=5.0": "n=3.0", "weak=0.2": "weak=1.0", "100.0, 10.0": "40.0, 20.0"},
        {
            "sigma=0.3": "sigma=0.0",
            "delta, 10.0": "delta, 25.0",
            "100.0, 10.0": "200.0, 5.0",
        },
    ],
    "23": [
        {'"sigma": 0.2, "S": 9.0': '"sigma": 0.5, "S": 2.5'},
        {"horizon=20.0": "horizon=12.0", "Bounded(0, 2)": "Bounded(0, 3)"},
    ],
    "24": [
        {"u_max = 1.0": "u_max = 2.5", "1 / 9": "0.2", "0.3, 0.01": "0.5, 0.006"},
        {"[1.0, 0.0]": "[-3.0, 1.0]", "1 / 9": "0.05", "0.3, 0.01": "0.3, 0.05"},
    ],
    "25": [
        {'"c": 10.0': '"c": 3.0', "gust = 0.05": "gust = 0.3", "ma=0.3": "ma=0.5"},
        {
            "x0=[1.0, 0.0]": "x0=[-2.0, 1.0]",
            "horizon=2.0": "horizon=3.0",
            "horizon=25, eta=1": "horizon=15, eta=1.5",
        },
    ],
    "26": [
        {"x_c=1.0": "x_c=4.0", "C_u = 1.0": "C_u = 0.5"},
        {"D=0.5, v0=1.0, x_c=1.0": "D=1.2, v0=2.0, x_c=0.3"},
    ],
    "27": [{"x_c=1.0": "x_c=2.5"}, {UNIT: "D=0.5, v0=3.0, x_c=0.2"}],
    "28": [
        {"D=0.05, v0=30.0": "D=0.2, v0=60.0", "pause=2.0": "pause=1.0"},
        {"x_c=0.0": "x_c=100.0", "1 / 25, 0.45, 0.03": "1 / 10, 0.2, 0.1"},
    ],
    "29": [
        {
            "horizon=300, eta=0.5": "horizon=100, eta=1.0",
            '"Q": 4.0': '"Q": 1.0',
            "horizon=25, eta=1": "horizon=40, eta=0.5",
        },
        {
            "horizon=300, eta=0.5": "horizon=200, eta=0.2, sigma=0.2",
            '"sigma": 0.3': '"sigma": 0.0',
            "gamma=0.3": "gamma=0.7",
            "25, eta=1": "15, eta=2",
        },
    ],
    "30": [
        {"2.5, 0.4, 0.25": "1.5, 1.0, 0.1", '"hard": 2.0': '"hard": 1.3'},
        {"2.5, 0.4, 0.25": "2.0, 0.1, 0.4", "[0, 2, 4, 6]": "[5, 7, 9]"},
    ],
    "probability": [
        {"rng(0)": "rng(1)"},
        {"seen = 2.0": "seen = -1.0", "[1, 5, 50]": "[2, 3, 9]"},
    ],
}
# Diagrams, and figures that scan the changed numbers or are in units that remove them.
UNCHANGED = {
    *("2.1", "2.2", "2.3", "3.1", "5.5", "6.1", "6.5", "7.2", "7.3", "7.4", "8.2"),
    *("8.4", "9.4", "12.3", "13.1", "13.2", "13.3", "16.2", "16.3", "16.4", "16.6"),
    *("18.1", "20.1", "22.1", "22.4"),
}
# Sides at which a figure crops a curve on purpose.
CROPPED = {
    "5.4": {"0 right", "1 top"},
    "6.3": {"0 bottom"},
    "7.2": {"0 right", "1 bottom", "1 right"},
    "7.5": {"0 bottom"},
    "8.3": {"0 right"},
    "11.3": {"0 bottom", "0 right"},
    "11.4": {"1 top"},
    "13.2": {"0 left", "0 right"},
    "14.3": {"0 bottom", "1 top"},
    "18.7": {"0 bottom"},
    "19.2": {"1 top"},
    "19.3": {"1 top"},
    "20.2": {"1 top"},
    "22.1": {"0 left", "1 bottom", "1 left", "1 top"},
    "25.5": {"0 bottom", "1 bottom", "2 bottom"},
    "29.1": {"0 bottom"},
    "29.2": {"0 bottom"},
    "29.6": {"1 bottom"},
}


def run_cell(source, names):
    """Run `source` as a notebook would, and return the value of its last line."""
    tree = ast.parse(source)
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, "<cell>", "exec"), names)
    return last and eval(compile(ast.Expression(last), "<cell>", "eval"), names)


def plotted(ax):
    """The points of each curve, staircase and set of bars, in the units of the data."""
    for line in ax.lines:
        points = np.array(line.get_xydata(), dtype=float)
        # A line right across the panel has a position along one axis only.
        across = line.get_transform().contains_branch_seperately(ax.transData)
        for k in np.flatnonzero(np.logical_not(across)):
            points[:, k] = np.inf
        yield points
    for patch in ax.patches:
        if isinstance(patch, StepPatch) and patch.get_data_transform() == ax.transData:
            values, edges, _ = patch.get_data()
            yield np.column_stack([edges, np.append(values, values[-1])])
    for bars in ax.collections:
        if isinstance(bars, LineCollection) and bars.get_transform() == ax.transData:
            yield from (s.mean(axis=0)[None] for s in bars.get_segments() if len(s))


def cropped(fig):
    """The sides, as "panel side", beyond which something is plotted."""
    sides = set()
    for (panel, ax), k in itertools.product(enumerate(fig.axes), range(2)):
        axis = [ax.xaxis, ax.yaxis][k]
        values = np.concatenate([[], *(points[:, k] for points in plotted(ax))])
        values = values[np.isfinite(values)]
        values = values[values > 0] if axis.get_scale() == "log" else values
        scale = axis.get_transform().transform
        start, end = scale(np.array([ax.get_xlim, ax.get_ylim][k]()))
        place = (scale(values) - start) / (end - start)
        low, high = [("left", "right"), ("bottom", "top")][k]
        sides |= {f"{panel} {low}"} if np.any(place < -0.01) else set()
        sides |= {f"{panel} {high}"} if np.any(place > 1.01) else set()
    return sides


class Reader:
    """Runs a chapter, and keeps what each figure shows and where it is cropped."""

    def __init__(self, monkeypatch):
        monkeypatch.setattr(teaching, "show", self.show)
        monkeypatch.setattr(teaching, "explore", self.explore)
        self.names, self.shown, self.crops = {"__name__": "__main__"}, {}, {}

    def run(self, cell, following):
        caption = markup.CAPTION.match(following.source)
        self.figure = caption and caption[1].removeprefix("Figure ")
        return run_cell(cell.source, self.names)

    def show(self, fig, alt):
        curves = [points for ax in fig.axes for points in plotted(ax) if len(points)]
        assert not any(np.isnan(points).any(axis=1).all() for points in curves)
        self.crops.setdefault(self.figure, set()).update(cropped(fig))
        for ax in fig.axes:
            curves += [image.get_array() for image in ax.images]
            curves += [bar.get_patch_transform().get_matrix() for bar in ax.patches]
            curves += [p.vertices for area in ax.collections for p in area.get_paths()]
        self.shown[self.figure] = [np.asarray(numbers).tobytes() for numbers in curves]

    def explore(self, fig, update, alt, /, **sliders):
        for stop in self.stops(sliders.values()):
            values = (s.values[k] for s, k in zip(sliders.values(), stop, strict=True))
            text = update(**dict(zip(sliders, values, strict=True)))
            assert not re.search(r"\bnan\b", text or "")
            self.show(fig, alt)

    def stops(self, sliders):
        """Every slider at its lowest, at its highest, and where it starts."""
        return zip(*((0, -1, slider.start) for slider in sliders), strict=True)


def changed(chapter, changes):
    cells = read_plain(CHAPTERS[chapter]).cells
    for old, new in changes.items():
        cell = next(c for c in cells if c.cell_type == "code" and old in c.source)
        cell.source = cell.source.replace(old, new, 1)
    return cells


@pytest.mark.compiled
@pytest.mark.parametrize(
    "chapter",
    [
        pytest.param(name, marks=() if k % 5 == 2 else pytest.mark.exhaustive)
        for k, name in enumerate(CHAPTERS)
    ],
)
def test_a_changed_model_gives_new_results_to_the_end(chapter, monkeypatch, capsys):
    monkeypatch.delenv(STRICT_MODE)
    readers = []
    for changes in CHANGES[chapter]:
        reader, cells = Reader(monkeypatch), changed(chapter, changes)
        for cell, following in itertools.pairwise([*cells, cells[0]]):
            if cell.cell_type == "code":
                with joblib.parallel_config("sequential"):
                    result = reader.run(cell, following)
                assert result or "check" not in markup.tags(cell), result
        assert not re.search(r"\bnan\b", capsys.readouterr().out)
        for figure, sides in reader.crops.items():
            assert sides <= CROPPED.get(figure, set()), f"Figure {figure}, {changes}"
        readers.append(reader)
    first, second = (reader.shown for reader in readers)
    same = {figure for figure in first if first[figure] == second[figure]}
    # A diagram of the set-up need not depend on the model's numbers.
    same -= {name for name in same if name.startswith("Diagram")}
    assert same == UNCHANGED & set(first)


def test_a_beetle_that_never_reorients_gets_notes_in_a_kernel_and_stops_refresh(
    monkeypatch, tmp_path
):
    monkeypatch.delenv(STRICT_MODE)
    notebook = nbformat.read(CHAPTERS["06"], as_version=4)
    notebook.cells = changed("06", {"x_c=1.0": "x_c=2.5"})
    nbformat.write(notebook, tmp_path / "changed.ipynb")
    NotebookClient(notebook).execute()
    printed = [
        "".join(output.get("text", "") for output in cell.get("outputs", []))
        for cell in notebook.cells
    ]
    assert "never reorient\n" in "".join(printed)
    assert "Note: the text says 141" in "".join(printed)
    assert max(text.count("Note: ") for text in printed) == 1
    with pytest.raises(CellExecutionError, match="the text expects"):
        refresh(tmp_path / "changed.ipynb")
