"""Maximise the Hamiltonian over a box of controls, at many nodes at once."""

import itertools
from collections.abc import Callable

import numpy as np

from ..._validate import Array
from .multigrid import Index

# Called with nodes, and a column of controls for each.
Objective = Callable[[Index, Array], Array]

LATTICE = {1: 17, 2: 7, 3: 5, 4: 3}  # points on each side of the box
BATCH = 4096  # nodes at a time, so that the arrays stay in the cache
MAX_ROUNDS = 80
MAX_SWEEPS = 200


def _line_search(
    f: Objective, nodes: Index, u: Array, best: Array, k: int, ends: Array, eps: float
) -> None:
    """Raise `best` by changing row `k` of `u`, both in place.

    It is Newton's method on differences, kept in a bracket by bisection. A parabola, a
    straight line or a bound needs one round.
    """
    low, high = ends
    active, v = np.arange(len(nodes)), u[k].copy()
    left, right = np.full(len(v), low), np.full(len(v), high)
    s = np.full(len(v), (high - low) * 2.0**-19)

    def attempt(*points: Array) -> Array:
        trials = np.concatenate([trial] * len(points), axis=1)
        trials[k] = np.concatenate(points)
        rows = f(np.concatenate([where] * len(points)), trials).reshape(len(points), -1)
        for values, point in zip(rows, points, strict=True):
            np.copyto(winner, point, where=values > height)
            np.maximum(height, values, out=height)
        return rows

    for turn in range(MAX_ROUNDS):
        where, trial, height = nodes[active], u.take(active, axis=1), best[active]
        winner, v = trial[k].copy(), v.clip(low + s, high - s)
        ahead, behind = np.minimum(v + s, high), np.maximum(v - s, low)
        middle, below, above = attempt(v, behind, ahead)
        rise, bend = (above - below) / 2, above + below - 2 * middle
        tiny = eps + 1e-14 * np.abs(middle)
        peak = middle >= np.maximum(above, below)
        left = np.where(peak | (rise > 0), behind, left)
        right = np.where(peak | (rise < 0), ahead, right)
        with np.errstate(all="ignore"):
            leap = np.where(bend < 0, -rise / bend, np.sign(rise) * 1e30)
        # A short leap may only mean that a kink lies between the three points, so it
        # goes far enough to tell that from a parabola.
        short = np.abs(leap) < 4
        new = (v + s * np.where(short, np.copysign(4, leap), leap)).clip(left, right)
        steps = (new - v) / s
        foreseen = np.abs(attempt(new)[0] - middle - steps * (rise + bend * steps / 2))
        top = (peak | ((foreseen <= -bend / 8) & (np.abs(steps) > 3))) & (-bend <= tiny)
        done = np.where(short | peak, top, foreseen <= tiny)
        done |= (rise > 0) & (v >= high - s) & (above > middle)
        done |= (rise < 0) & (v <= low + s) & (below > middle)
        done |= peak & (s < (high - low) * 2.0**-45)
        u[k, active], best[active] = winner, height
        if done.all():
            return
        stuck = short | (new <= left) | (new >= right) | (turn % 3 == 2)
        v = np.where(stuck & ~peak, (left + right) / 2, new)
        s = np.where(peak, np.maximum(s / 32, 4 * np.spacing(np.abs(v))), s)
        active, v, s, left, right = (a[~done] for a in (active, v, s, left, right))


def _press_on(
    f: Objective, nodes: Index, u: Array, best: Array, move: Array, box: Array
) -> None:
    """Continue a sweep's `move` to the top of a parabola: coupled controls zigzag."""

    def along(length: Array | float) -> Array:
        return (u + length * move).clip(box[:, :1], box[:, 1:])

    behind, ahead = f(nodes, along(-1.0)), f(nodes, along(1.0))
    drop = 2 * best - behind - ahead
    trial = along((ahead - behind) / np.where(drop > 0, 2 * drop, np.inf))
    values = f(nodes, trial)
    np.copyto(u, trial, where=values > best)
    np.maximum(best, values, out=best)


def climb(
    f: Objective,
    nodes: Index,
    u: Array,
    box: Array,
    eps: float,
    sweeps: int = MAX_SWEEPS,
) -> Array:
    """Move `u` to a local maximum, one control at a time, and return its height."""
    best, free = np.full(len(nodes), -np.inf), np.flatnonzero(box[:, 1] > box[:, 0])
    if not len(free):
        return f(nodes, u)
    for start in range(0, len(nodes), BATCH):
        active = np.arange(start, min(start + BATCH, len(nodes)))
        for sweep in range(sweeps):
            part, height = u.take(active, axis=1), best[active]
            _line_search(f, nodes[active], part, height, free[0], box[free[0]], eps)
            # Of two controls, the second was at its best until the first moved.
            if sweep and len(free) == 2 and (height - best[active]).max() <= eps / 8:
                break
            before = height.copy()
            for k in free[1:]:
                _line_search(f, nodes[active], part, height, k, box[k], eps)
            if sweep:
                _press_on(f, nodes[active], part, height, part - u[:, active], box)
            u[:, active], best[active] = part, height
            active = active[height - before > eps / 8 + 1e-14 * np.abs(height)]
            if not len(active):
                break
    return best


def peaks(f: Objective, nodes: Index, box: Array) -> tuple[Index, Array]:
    """Where to climb from: at each node, the three highest peaks on a lattice."""
    from scipy.ndimage import maximum_filter

    side, found = LATTICE[len(box)], []
    lattice = np.array(
        [*itertools.product(*np.linspace(box[:, 0], box[:, 1], side).T)]
    ).T
    size = lattice.shape[1]
    for part in np.array_split(nodes, 1 + len(nodes) * size // (8 * BATCH)):
        values = f(np.repeat(part, size), np.tile(lattice, len(part)))
        table = values.reshape(-1, *[side] * len(box))
        tops = table == maximum_filter(table, (1, *[3] * len(box)), mode="nearest")
        heights = np.where(tops, table, -np.inf).reshape(-1, size)
        order = np.argsort(-heights, axis=1)[:, :3]
        rows, ranks = np.nonzero(np.take_along_axis(heights, order, 1) > -np.inf)
        found.append((part[rows], order[rows, ranks]))
    where, points = map(np.concatenate, zip(*found, strict=True))
    return where, lattice[:, points]
