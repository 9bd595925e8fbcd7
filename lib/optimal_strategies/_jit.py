"""Compile kernels with numba, with a disk cache that no edit can make stale."""

import functools
import gc
import hashlib
import os
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, overload

import numba
import numpy as np
import platformdirs
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])
_SETTINGS_LOCK = threading.Lock()


@functools.cache
def source_hash() -> str:
    """A digest of every file of the library."""
    package = Path(__file__).parent
    digest = hashlib.sha256()
    for folder, subfolders, names in os.walk(package):
        # A wheel also carries the book's sources, in _sources; they are not code.
        skipped = {"__pycache__", ".ipynb_checkpoints", "_sources"}
        subfolders[:] = sorted(set(subfolders) - skipped)
        for name in sorted(names):
            path = Path(folder, name)
            digest.update(path.relative_to(package).as_posix().encode())
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


@functools.cache
def _cache_folder() -> str | None:
    """Where this version's machine code goes, or None if nothing can be written.

    numba notices an edit only to a kernel's own file, not to the kernels it calls,
    so the folder is named after the whole library.
    """
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir(
        "optimal-strategies"
    )
    folder = Path(root, "numba", source_hash())
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return str(folder)


def in_place(function: F, **options: Any) -> F:
    """A kernel that cannot allocate, so counts no references and compiles sooner."""
    return kernel(_nrt=False, **options)(function)


def subroutine(function: F, **options: Any) -> F:
    """An `in_place` kernel for other kernels only: a call from Python would crash."""
    return in_place(function, no_cpython_wrapper=True, **options)


def inlined(function: F) -> F:
    """A `subroutine` of an inner loop, which LLVM copies into its caller."""
    return subroutine(function, forceinline=True, fastmath={"contract"})


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(**options: Any) -> Callable[[F], F]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """``numba.njit``, cached on disk, releasing the GIL and dividing as NumPy does."""
    if function is not None and numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        # Compiled code overflows quietly, and its callers check the result.
        return np.errstate(all="ignore")(function)
    if function is None:
        return lambda function: kernel(function, **options)
    folder = _cache_folder()
    options = {"nogil": True, "no_cfunc_wrapper": True, **options}
    compiler = numba.njit(cache=folder is not None, error_model="numpy", **options)
    # numba reads the folder from a global setting, when it wraps the function.
    config: Any = numba.config
    with _SETTINGS_LOCK:
        previous, config.CACHE_DIR = config.CACHE_DIR, folder
        try:
            return compiler(function)
        finally:
            config.CACHE_DIR = previous


def _is_ours(compilation: Any) -> bool:
    module = compilation.data["dispatcher"].py_func.__module__ or ""
    return module.startswith(f"{__package__}.")


class _Notice(event.Listener):
    """Explains the first wait for numba. A kernel read from the cache is no event."""

    shown = False

    def on_start(self, started: Any) -> None:
        # TQDM_DISABLE, which the book's builds set, turns off all signs of progress.
        quiet = self.shown or os.environ.get("TQDM_DISABLE")
        if _is_ours(started) and not quiet:
            self.shown = True
            print("Compiling the solvers; later runs will reuse them.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


class _HoldCollector(event.Listener):
    """Holds off the garbage collector, which takes a tenth of a compilation's time."""

    outermost: Any = None

    def on_start(self, started: Any) -> None:
        if _is_ours(started) and gc.isenabled():
            self.outermost = started.data
            gc.disable()

    def on_end(self, ended: Any) -> None:
        if ended.data is self.outermost:
            self.outermost = None
            gc.enable()


event.register("numba:compile", _Notice())
event.register("numba:compile", _HoldCollector())
