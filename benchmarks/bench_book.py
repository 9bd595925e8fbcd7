"""The cost of the book: the build, each chapter, each slider and each page.

The build starts from empty caches, in a temporary folder. Chapters then run one by one
as scripts, with their kernels compiled. Every live slider is moved to each of its
stops, and timed from the new value to the finished PNG. That includes whatever it
solves as it moves; what it solved beforehand counts towards its chapter's time. Online
sliders are timed in chromium from the input event to the decoded picture.
"""

import contextlib
import io
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import nbformat
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[1]
FIRST_ANSWERS = {
    "navigation": "navigation.solve_finite_horizon(navigation.Beetle(), 10.0)",
    "control, learning": "control.solve(learning.curriculum())",
}
SLOWEST_MOVE = """async () => {
  let slowest = 0;
  for (const box of document.querySelectorAll(".explore")) {
    while (!box.classList.contains("ready")) await new Promise(setTimeout);
    for (const input of box.querySelectorAll("input")) {
      for (const value of [0, input.max, input.max >> 1]) {
        const start = performance.now();
        input.value = value;
        box.dispatchEvent(new Event("input"));
        await box.querySelector("img").decode();
        slowest = Math.max(slowest, performance.now() - start);
      }
    }
  }
  return slowest;
}"""


def row(what: str, measured: str) -> None:
    print(f"| {what} | {measured} |", flush=True)


def worst(what: str, values: dict[str, float], unit: str) -> None:
    name = max(values, key=values.__getitem__)
    median = sorted(values.values())[len(values) // 2]
    row(what, f"{values[name]:.3g} {unit} in {name}; median {median:.3g} {unit}")


def timed(*command: Any) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def run_chapter(path: str) -> None:
    """Print the chapter's seconds, megabytes and slowest slider move, as JSON."""
    import ipywidgets

    sliders: list[Any] = []
    ipywidgets.Widget.on_widget_constructed(sliders.append)
    start, names = time.perf_counter(), {"__name__": "chapter"}
    with contextlib.redirect_stdout(io.StringIO()):
        for cell in nbformat.read(path, as_version=4).cells:
            if cell.cell_type == "code":
                exec(cell.source, names)
    seconds, moves = time.perf_counter() - start, [0.0]
    for slider in sliders:
        if isinstance(slider, ipywidgets.SelectionSlider):
            last = len(slider.options) - 1
            for index in (last, *range(last + 1)):
                start = time.perf_counter()
                slider.index = index
                moves.append(1e3 * (time.perf_counter() - start))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps([seconds, megabytes, max(moves)]))


def measure_chapters() -> None:
    found = {}
    for path in sorted(ROOT.glob("book/*/*.ipynb")):
        printed = subprocess.check_output([sys.executable, __file__, path])
        found[path.stem] = json.loads(printed)
    for column, (what, unit) in enumerate(
        [
            ("slowest chapter", "s"),
            ("largest chapter", "MB"),
            ("slowest live slider, at any stop", "ms"),
        ]
    ):
        worst(what, {name: found[name][column] for name in found}, unit)


def measure_pages(site: Path) -> None:
    moves, sizes = {}, {}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for path in sorted(site.glob("book/*/*.html")):
            page, requests = browser.new_page(), []
            page.on("requestfinished", requests.append)
            page.goto(path.as_uri())
            page.evaluate("window.MathJax?.startup?.promise")
            page.wait_for_load_state("networkidle")
            files = [r for r in requests if r.url.startswith("file:")]
            sizes[path.stem] = sum(len(r.response().body()) for r in files) / 1e6
            moves[path.stem] = page.evaluate(SLOWEST_MOVE)
            page.close()
    worst("slowest online slider", moves, "ms")
    worst("largest page with all it loads, uncompressed", sizes, "MB")


def main() -> None:
    print("\n| what | measured |\n|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(NUMBA_CACHE_DIR=folder, TQDM_DISABLE="1")
        seconds = timed("jupyter-book", "build", ROOT, "--path-output", folder)
        row("whole book, from cold caches", f"{seconds:.0f} s")
        for parts, call in FIRST_ANSWERS.items():
            program = f"from optimal_strategies import {parts}; {call}"
            seconds = min(timed(sys.executable, "-c", program) for _ in range(3))
            row(f"start Python, import, `{call}`", f"{seconds:.2f} s")
        measure_chapters()
        measure_pages(Path(folder, "_build", "html"))


if __name__ == "__main__":
    run_chapter(sys.argv[1]) if sys.argv[1:] else main()
