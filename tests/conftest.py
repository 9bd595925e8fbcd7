import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "compiled: too much arithmetic for `make test-uncompiled`"
    )
    config.addinivalue_line("markers", "exhaustive: left to `make test-changed-models`")


@pytest.fixture(scope="session")
def reference():
    """Independently computed values: reference["navigation"]["finite_horizon"], ..."""
    files = (Path(__file__).parent / "reference").glob("*.json")
    return {file.stem: json.loads(file.read_text("utf-8")) for file in files}


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[1]


@pytest.fixture(scope="session")
def program():
    """Find a program on PATH. Without it the test skips, except in CI."""

    def find(*names):
        for name in names:
            if path := shutil.which(name):
                return path
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"needs {names[0]} on PATH")

    return find


@pytest.fixture(scope="session")
def run():
    """Run a command of this environment, and return its output if it succeeds."""

    def run(*command, cwd=None, succeeds=True, **variables):
        path = f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(
            [str(word) for word in command],
            cwd=cwd,
            # Signs of progress would depend on what happens to be compiled already.
            env={**os.environ, "PATH": path, "TQDM_DISABLE": "1", **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        assert (done.returncode == 0) == succeeds, done.stdout[-6000:]
        return done.stdout

    return run


@pytest.fixture(scope="session")
def site(root, run, tmp_path_factory, testrun_uid):
    """The built book, in _build/html. Parallel workers share one build."""
    built = tmp_path_factory.getbasetemp().parent / f"site-{testrun_uid}"
    with FileLock(f"{built}.lock"):
        if not built.exists():
            run("jupyter-book", "build", root, "-W", "-n", "--keep-going", "--all")
            built.touch()
    return root / "_build" / "html"


@pytest.fixture(scope="module")
def browser(program):
    from playwright.sync_api import expect, sync_playwright

    # A long chapter on a busy machine takes more than the default five seconds.
    expect.set_options(timeout=60_000)
    chromium = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic"]
        )
