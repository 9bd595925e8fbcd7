"""Refine the grid of the controls until a finer one could gain little.

Comparing a grid with its halves is not enough: both can miss a boundary layer, or a
forcing whose period divides them. So H is minimised on a mesh that resolves the state
and the costate, and every near approach of a switching function to zero. For a convex
problem, ∫ [H(u) - min H] dt bounds all that any schedule could gain. Intervals that
hold more than their share of it are cut up.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._validate import Array
from ...errors import ConvergenceError
from .._ode.accuracy import checked_adjoint, costates_vanish, resolution
from .._ode.discrete import whole_steps
from .._ode.integrator import Integrator
from .._ode.timeline import merged_times, subdivide
from .convergence import Confirmed, Optimiser
from .descent import descend
from .feasible_set import FeasibleSet
from .hamiltonian import Hamiltonian
from .objective import Objective

# How far above the limit of fine grids a cost may lie, relative to its scale.
GRID_ERROR = 1e-3
MAX_INTERVALS = 30_000
VANISHING_INTERVALS = 3000
MAX_ROUNDS = 20
PARTS = 4
MAX_ZOOMS, MAX_CELLS = 8, 10**6

Solved = tuple[Optimiser, Confirmed]


def _unseen_gains(feasible: FeasibleSet, vector: Array, gradient: Array) -> Array:
    """What each cell could gain if the switching function changes sign inside it.

    Only its mean is known, and it is taken to stray from that at the steeper of the
    slopes to the neighbouring cells. That matters where `vector` lies on a bound, in
    the next cell, and in the cell where a budget runs out.
    """
    vertex, prices = feasible.vertex(gradient, vector)
    switching = (gradient / feasible.weight - prices).reshape(feasible.shape)
    h = feasible.durations[:, None]
    slopes = np.abs(np.diff(switching, axis=0)) / ((h[1:] + h[:-1]) / 2)
    slopes = np.pad(slopes, [(1, 1), (0, 0)])
    beyond = np.maximum(h * np.maximum(slopes[1:], slopes[:-1]) - abs(switching), 0.0)
    low, high = feasible.box(vector)
    last = (low < vertex) & (vertex < high)
    bound = np.pad(feasible.on_bound(vector).reshape(feasible.shape), [(1, 1), (0, 0)])
    near = bound[:-2] | bound[1:-1] | bound[2:] | last.reshape(feasible.shape)
    return (h * beyond * near * (high - low).reshape(feasible.shape)).sum(axis=1)


def _possible_gains(
    solved: Solved, scale: float, roughly: bool
) -> tuple[Any, float, float]:
    """What minimising H would gain in each interval; how much of that comes from
    leaving a bound; and the share that needs no more than cutting into `PARTS`.

    If wanted `roughly`, what the mesh may hide is added on once it is the lesser part.
    """
    optimiser, (run, line, *_) = solved
    grid, problem = optimiser.feasible, optimiser.scale.problem
    whole: Any = np.rint if optimiser.integrator.exact else np.asarray
    stops = parts = whole(subdivide(grid.times[:-1], grid.times[1:], PARTS))
    slight, hidden = 0.01 * GRID_ERROR * scale, np.zeros(1)
    for _ in range(MAX_ZOOMS):
        adjoint = checked_adjoint(problem, line.cut(stops), 1e-6, 1e-6)
        steps = adjoint.path.times
        mesh = merged_times([stops, steps[:: 1 + len(steps) // 10**5]], problem.horizon)
        feasible = FeasibleSet(problem, np.diff(mesh))
        middles = (mesh[1:] + mesh[:-1]) / 2
        owner = grid.times[1:-1].searchsorted(middles)
        vector = run.outcome.vector.reshape(grid.shape)[owner].ravel()
        integrator = Integrator(problem, len(mesh))
        H = Hamiltonian(Objective(feasible, adjoint.line, 1e-6, integrator), vector)
        end = descend(
            H, H.feasible, vector, lambda dH: max(-dH / 100, 1e-6 * scale), 100
        )
        if not math.isfinite(end.cost):
            return np.full(grid.shape[0], math.inf), math.inf, 1.0
        changes, gradient = H.terms(end.vector)
        unseen = _unseen_gains(feasible, end.vector, gradient)
        wide = (unseen > slight / (np.count_nonzero(unseen) or 1)).nonzero()[0]
        inner = whole(subdivide(mesh[wide], mesh[wide + 1], 2 * PARTS))
        stops = merged_times([mesh, inner], problem.horizon)
        if roughly and slight < unseen.sum() <= -0.3 * end.cost:
            hidden = unseen
            break
        if unseen.sum() <= slight or not len(mesh) < len(stops) <= MAX_CELLS:
            break
    areas = ((end.vector - vector) * feasible.weight).reshape(feasible.shape)
    # What a budget spends in one interval it must save in another, at this price.
    prices = feasible.vertex(gradient, end.vector)[1].reshape(feasible.shape)
    gains = np.maximum((prices * areas).sum(axis=1) - changes, 0.0)
    gains *= -end.cost / (gains.sum() or 1.0)

    slopes = H.gradient.reshape(feasible.shape)
    linear = slopes * areas / feasible.durations[:, None]
    bound = feasible.on_bound(vector).reshape(areas.shape)
    off_bounds = ((prices * areas - linear) * bound).sum(axis=1).clip(0, gains).sum()
    # To first order, what is left of the gain if the move is averaged over each part.
    firsts = np.flatnonzero(np.diff(np.sort(parts).searchsorted(middles), prepend=-1))
    slope, area, length = (
        np.add.reduceat(a, firsts) for a in (slopes, areas, feasible.durations[:, None])
    )
    share = (slope * area / length).sum() / (linear.sum() or 1.0)
    return np.bincount(owner, gains + hidden, grid.shape[0]), off_bounds, float(share)


def _finer_durations(
    durations: Array, gains: Array, allowed: float, most: int
) -> Array | None:
    """Cut the intervals whose gains exceed a fair share of the `allowed` error."""
    fair = min(0.2 * allowed, gains.sum() / 4) / len(gains)
    for many in (PARTS, 2):
        parts = np.select([gains >= PARTS * fair, gains >= fair], [many, 2], 1)
        if parts.sum() <= min(most, MAX_INTERVALS):
            return (durations / parts).repeat(parts)
    return None


def refine(
    first: Solved, solve_on: Callable[[Array, Solved], Solved], most: int
) -> Solved:
    """`first` if it is within `GRID_ERROR` of the limit, or a finer one that is.

    ``solve_on(durations, start)`` solves on another grid, of at `most` this many.
    """
    solved, gained, within_reach = first, math.inf, False
    for _ in range(MAX_ROUNDS):
        optimiser, (run, line, path, _) = solved
        durations, fallen = optimiser.feasible.durations, first[1].path.cost - path.cost
        zero = resolution(optimiser.scale.problem, line, path)
        # Such a schedule is stationary on every grid, and any gain would be noise.
        if abs(path.cost) <= zero and costates_vanish(optimiser.scale.problem, line):
            return solved
        scale = max(optimiser.scale(path.cost), zero / GRID_ERROR)
        allowed = GRID_ERROR * scale
        # The bound is far too high on a singular arc. A refinement that could have won
        # most of it, and won little, shows that, but excuses no control on a bound.
        excused = within_reach and gained <= 0.2 * allowed
        gains, off_bounds, share = _possible_gains(solved, scale, not excused)
        error = gains.sum()
        if excused and share > 0.5:
            error = min(error, gained / 2 + off_bounds)
        # A minimiser that is constant on each part misses 1/PARTS² of a smooth gain.
        if fallen + error / (1 - PARTS**-2) <= 0.97 * allowed:
            return first
        # Go on while it is still open whether the first grid would do.
        if error <= (0.3 if fallen > allowed else 0.03) * allowed:
            return solved
        finer = _finer_durations(durations, gains, allowed, most)
        # A limit of zero has no relative accuracy, so it is judged by the first cost.
        vanishing = 0.3 * scale <= error <= GRID_ERROR * fallen
        if vanishing and (finer is None or len(durations) > VANISHING_INTERVALS):
            return solved
        if finer is None:
            break
        finer = whole_steps(optimiser.scale.problem, finer)
        solved, within_reach = solve_on(finer, solved), share > 0.5
        gained = max(path.cost - solved[1].path.cost, 0.0)
    if error <= allowed:
        return solved
    raise ConvergenceError(
        f"on {len(durations):,} intervals the cost may still be {error / scale:.2g} of "
        "itself above that of finer grids; give intervals to choose a grid yourself",
        history=run.history,
    )
