"""Evaluate a policy of a Markov chain: solve A w + gain × mass = b.

A is an M-matrix. The unknowns are w followed by the gain, one more than there are
equations, and the caller fixes the level of w. The method is aggregation multigrid with
K-cycles (Notay 2010): strongly coupled nodes are lumped together, so the coarse chains
follow a strong drift or unequal diffusion by themselves. The smoother is incomplete LU.
Sparse LU takes the coarsest chain, any chain on a line, and any on which the iteration
stalls, as it may if a coordinate has no noise.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._jit import in_place
from ..._validate import Array
from ...errors import ConvergenceError

Index = NDArray[np.intp]
COARSEST = 600
MAX_CYCLES = 16


class Matrix(NamedTuple):
    """Compressed sparse rows, each with its diagonal first, and the gain's column."""

    starts: Index
    columns: Index
    entries: Array
    mass: Array


@in_place
def _multiply(A: Matrix, x: Array, out: Array) -> None:
    for i in range(len(out)):
        total = A.mass[i] * x[-1]
        for k in range(A.starts[i], A.starts[i + 1]):
            total += A.entries[k] * x[A.columns[k]]
        out[i] = total


@in_place
def _factorise(A: Matrix, slow: float, inverse: Array) -> None:
    """The inverse pivots of an incomplete LU that changes only the diagonal.

    The rate `slow` keeps them finite at nodes that the state cannot leave.
    """
    for i in range(len(inverse)):
        pivot = diagonal = A.entries[A.starts[i]] + slow * A.mass[i]
        for k in range(A.starts[i] + 1, A.starts[i + 1]):
            j = A.columns[k]
            if j < i:
                for m in range(A.starts[j] + 1, A.starts[j + 1]):
                    if A.columns[m] == i:
                        pivot -= A.entries[k] * inverse[j] * A.entries[m]
        inverse[i] = 1 / max(pivot, 0.02 * diagonal)


@in_place
def _substitute(A: Matrix, inverse: Array, b: Array, x: Array) -> None:
    """Solve with those factors, forwards and then back. `x` starts at zero."""
    for turn in range(2 * len(b)):
        i = min(turn, 2 * len(b) - 1 - turn)
        total = b[i]
        for k in range(A.starts[i] + 1, A.starts[i + 1]):
            total -= A.entries[k] * x[A.columns[k]]
        x[i] = total * inverse[i]


@in_place
def _pair(A: Matrix, group: Index, sizes: Index) -> int:
    """Put each node in a `group` with a strong neighbour; return the number of groups.

    A node with no mass is reset, and joins the group that it is sent to.
    """
    count = 0
    for i in range(len(group)):
        if group[i] >= 0 or A.mass[i] == 0:
            continue
        strongest, best, partner = 0.0, 0.0, -1
        for k in range(A.starts[i] + 1, A.starts[i + 1]):
            j = A.columns[k]
            strongest = max(strongest, -A.entries[k])
            if j != i and A.mass[j] > 0 and (group[j] < 0 or sizes[group[j]] < 3):
                strength = -A.entries[k] * (1.0 if group[j] < 0 else 0.3)
                if strength > best:
                    best, partner = strength, j
        if best <= 0.25 * strongest:
            partner = i
        if group[partner] < 0:
            group[partner], sizes[count] = count, 1
            count += 1
        if partner != i:
            group[i] = group[partner]
            sizes[group[i]] += 1
    for i in range(len(group)):
        j = i
        for _ in range(100):
            if group[j] >= 0:
                break
            main = A.starts[j] + 1
            for k in range(main, A.starts[j + 1]):
                if A.entries[k] < A.entries[main]:
                    main = k
            j = A.columns[main]
        group[i] = max(group[j], 0)
    return count


@in_place
def _add_rows(A: Matrix, group: Index, order: Index, out: Matrix, seen: Index) -> None:
    """The Galerkin product: sum rows, taken in `order`, and columns within groups."""
    filled, current = 0, -1
    for i in order:
        if group[i] != current:
            current = group[i]
            out.starts[current] = seen[current] = filled
            out.columns[filled] = current
            filled += 1
        if A.mass[i] > 0:
            out.mass[current] += A.mass[i]
            for k in range(A.starts[i], A.starts[i + 1]):
                j = group[A.columns[k]]
                if seen[j] < out.starts[current]:
                    seen[j], out.columns[filled] = filled, j
                    filled += 1
                out.entries[seen[j]] += A.entries[k]
    out.starts[-1] = filled


def _coarsen(A: Matrix) -> tuple[Matrix, Index]:
    group, room = np.full(len(A.mass), -1), A.starts[-1]
    count = _pair(A, group, np.empty_like(group))
    starts, columns = np.empty(count + 1, np.intp), np.empty(room, np.intp)
    coarse = Matrix(starts, columns, np.zeros(room), np.zeros(count))
    _add_rows(A, group, np.argsort(group, kind="stable"), coarse, np.full(count, -1))
    return coarse, group


class _Direct:
    """Sparse LU, with the gain in the place of w[0]."""

    def __init__(self, A: Matrix) -> None:
        from scipy.sparse import csc_array, csr_array
        from scipy.sparse.linalg import splu

        n, end = len(A.mass), A.starts[-1]
        old = csr_array((A.entries[:end], A.columns[:end], A.starts), (n, n)).tocsc()
        first = old.indptr[1]
        entries = np.append(A.mass, old.data[first:])
        rows = np.append(np.arange(n), old.indices[first:]).astype(np.intc)
        starts = np.append(0, old.indptr[1:] + (n - first)).astype(np.intc)
        try:
            self.factors = splu(csc_array((entries, rows, starts), (n, n)))
        except RuntimeError:
            raise ConvergenceError(
                "the state can be trapped in more than one place, so there is no "
                "single gain; add a discount, or some noise"
            ) from None

    def solve(self, b: Array) -> Array:
        x = self.factors.solve(b)
        return np.concatenate([[0.0], x[1:], x[:1]])


def _times(A: Matrix, x: Array) -> Array:
    out = np.empty(len(x) - 1)
    _multiply(A, x, out)
    return out


def _gcr(
    A: Matrix, b: Array, guess: Callable[[Array], Array], reduction: float, cycles: int
) -> tuple[Array, bool]:
    """Generalised conjugate residuals, with `guess` as the preconditioner."""
    x, goal = np.zeros(len(b) + 1), reduction**2 * (b @ b)
    basis: list[tuple[Array, Array]] = []
    while len(basis) < cycles and b @ b > goal:
        step = guess(b)
        image = _times(A, step)
        for old_step, old_image in basis:
            overlap = image @ old_image
            step -= overlap * old_step
            image -= overlap * old_image
        norm = np.sqrt(image @ image) or 1.0
        step /= norm
        image /= norm
        basis.append((step, image))
        share = image @ b
        x += share * step
        b = b - share * image
    return x, bool(b @ b <= goal)


class _Multigrid:
    def __init__(self, A: Matrix, slow: float) -> None:
        self.A, self.inverse = A, np.empty(len(A.mass))
        _factorise(A, slow, self.inverse)
        half, first = _coarsen(A)
        coarse, second = _coarsen(half)
        self.group, count = second[first], len(coarse.mass)
        self.spread, self.kept = np.append(self.group, count), A.mass > 0
        worthwhile = COARSEST < count < len(A.mass) / 2
        self.coarse = _Multigrid(coarse, slow) if worthwhile else _Direct(coarse)

    def smooth(self, b: Array) -> Array:
        x = np.zeros(len(b) + 1)
        _substitute(self.A, self.inverse, b, x)
        return x

    def cycle(self, b: Array) -> Array:
        x = self.smooth(b)
        lumped: Any = np.bincount(self.group, (b - _times(self.A, x)) * self.kept)
        x += self.coarse.solve(lumped)[self.spread]
        return x + self.smooth(b - _times(self.A, x))

    def solve(self, b: Array) -> Array:
        return _gcr(self.A, b, self.cycle, 0.25, 2)[0]


class Solver:
    """Evaluates one policy after another. The factors of one serve for the next."""

    def __init__(self, direct: bool) -> None:
        self.direct = direct
        self.last: _Direct | None = None

    def __call__(self, A: Matrix, b: Array, slow: float, reduction: float) -> Array:
        """w and then the gain, with the residual cut by `reduction` or more."""
        if self.direct or len(b) <= 2 * COARSEST:
            return _Direct(A).solve(b)
        unit = np.abs(b).max() or 1.0
        guess = self.last.solve if self.last else _Multigrid(A, slow).cycle
        x, converged = _gcr(A, b / unit, guess, reduction, MAX_CYCLES)
        if converged:
            return unit * x
        self.last = _Direct(A)
        return self.last.solve(b)
