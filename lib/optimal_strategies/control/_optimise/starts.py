"""Schedules to start from, as unlike each other as may be."""

import math
from collections.abc import Callable
from itertools import chain, islice, product

import numpy as np

from ..._validate import Array
from .._ode.integrator import MAX_STORED
from ..constraints import Simplex
from .feasible_set import FeasibleSet
from .objective import Objective
from .optimality import control_sizes

# This share of a control's range breaks any symmetry that holds a descent on a saddle.
NOISE = 0.01
MAX_TAMINGS = 450  # enough to cross the range of a float
MAX_FAILED_STEPS = 150_000


def _waves(rows: int, amplitudes: Array) -> Array:
    """Σ_k a_k cos(π k t / T) in each column, times `NOISE`."""
    phases = np.arange(0.5, rows)[:, None] * (np.pi / rows * np.arange(3))
    return NOISE * np.cos(phases) @ amplitudes


def _fixed_noise(feasible: FeasibleSet) -> Array:
    """Like `_noise`, but the same every time."""
    rows, columns = feasible.shape
    return _waves(rows, np.sin(1 + np.arange(3 * columns).reshape(-1, 3).T ** 2))


def _noise(feasible: FeasibleSet, rng: np.random.Generator) -> Array:
    """Slow waves, since a descent may amplify fast ones into a chattering control."""
    return _waves(feasible.shape[0], rng.standard_normal((3, feasible.shape[1])))


def _allowed(feasible: FeasibleSet, shares: Array, times: float) -> Array:
    """From `shares` of each range; see `FeasibleSet.box` for infinite ones."""
    calm = feasible.low if feasible.bounded else feasible.project(0 * feasible.weight)
    low, high = feasible.box(calm, times)
    return feasible.project(low + (high - low) * shares.ravel())


def middle(feasible: FeasibleSet) -> Array:
    """The first start: the middle of every range, shaken in a way that never varies."""
    return _allowed(feasible, 0.5 + _fixed_noise(feasible), 1.0)


def other_starts(
    feasible: FeasibleSet, count: int, rng: np.random.Generator
) -> list[Array]:
    """Extreme orderings, ramps, then random schedules; `count` in all."""
    # Nothing says how large an unbounded control should be, so try several sizes.
    return [
        _allowed(feasible, plan + _noise(feasible, rng), 3.0 ** (k % 3))
        for k, plan in enumerate(_plans(feasible, count, rng), start=1)
    ]


def small_start(feasible: FeasibleSet, sizes: Array) -> Array:
    """The smallest controls, shaken by a little of these `sizes` or of 1."""
    noise = NOISE * np.minimum(sizes, 1.0) * _fixed_noise(feasible)
    return feasible.project(feasible.project(0 * feasible.weight) + noise.ravel())


def smaller_starts(
    feasible: FeasibleSet, sizes: Array, rng: np.random.Generator
) -> list[Array]:
    """Further starts, for a minimum whose controls have these `sizes`.

    One has the smallest controls. If a range is far wider than needed, others follow
    the first plans on ranges that are not.
    """
    calm = feasible.project(0 * feasible.weight)
    starts = [small_start(feasible, sizes)]
    sizes = np.tile(sizes, feasible.shape[0])
    low, high = feasible.box(calm)
    if (high - low > 4 * sizes).any():
        for plan, times in product(_plans(feasible, 4, rng), (3, 9)):
            reach = times * sizes
            low, high = np.clip(
                [calm - reach, calm + reach], feasible.low, feasible.high
            )
            starts.append(feasible.project(low + (high - low) * plan.ravel()))
    return starts


def constants(feasible: FeasibleSet, sizes: Array) -> list[Array]:
    """A ladder of constant schedules of either sign, about these `sizes` or about 1.

    The other plans have nearly the same mean, so they can all miss a narrow well.
    """
    if feasible.groups:
        return []
    low, high = feasible.low[: len(sizes)], feasible.high[: len(sizes)]
    unit = np.minimum(np.maximum(sizes, 1.0), high - low)
    rungs = np.geomspace(0.03, 30, 32)[:, None] * unit
    rows = np.unique(np.clip(np.vstack([rungs, -rungs]), low, high), axis=0)
    return [*np.tile(rows, feasible.shape[0])]


def _plans(feasible: FeasibleSet, count: int, rng: np.random.Generator) -> list[Array]:
    """Tables of shares of each control's range."""
    columns = feasible.shape[1]
    time = (feasible.times[1:] - feasible.durations / 2) / feasible.times[-1]
    # Orderings are of options: those of a simplex, or the two ends of a budget.
    constrained = feasible.group[:columns] < len(feasible.totals)
    ordered = constrained if constrained.any() else np.full(columns, True)

    def in_order(progress: Array) -> Array:
        shares = np.full(feasible.shape, 0.5)
        shares[:, ordered] = np.where(progress > 0.5, 1.0, 0.0)[:, None]
        for name, control in feasible.problem.controls.items():
            if isinstance(control, Simplex):
                turn = np.minimum(progress * control.options, control.options - 1)
                shares[:, feasible.columns[name]] = np.eye(control.options)[
                    turn.astype(int)
                ]
        return shares

    def at_random() -> Array:
        blocks = rng.integers(3, 9)
        return rng.uniform(-0.2, 1.2, (blocks, columns))[(time * blocks).astype(int)]

    def ramp(column: int, progress: Array) -> Array:
        shares = np.full(feasible.shape, 0.5)
        shares[:, column] = progress
        return shares

    centre, ramped = 1 - np.abs(2 * time - 1), np.flatnonzero(~constrained)[:8]
    plans = [in_order(time), in_order(1 - time)]
    if not constrained.any():
        plans += [ramp(column, way) for way in (time, 1 - time) for column in ramped]
    plans += [in_order(centre), in_order(1 - centre)]
    return plans[:count] + [at_random() for _ in range(count - len(plans))]


def shaken(feasible: FeasibleSet, vector: Array, sign: int = 1) -> Array:
    """An allowed vector beside `vector`, with none of its symmetries."""
    sizes = control_sizes(feasible, vector)
    noise = sign * (_fixed_noise(feasible) * sizes).ravel()
    outside = (vector + noise < feasible.low) | (vector + noise > feasible.high)
    return feasible.project(vector + np.where(outside, -noise, noise))


def tamed(
    objective: Objective, vector: Array, scale: Callable[[float], float]
) -> Array:
    """`vector`, drawn towards the smallest controls while it costs absurdly more.

    The middle of a very wide range is such a start, and may not even be integrable.
    """
    objective.max_steps = MAX_STORED
    calm = objective.feasible.project(0 * vector)
    if objective.calm_cost is None:
        objective.calm_cost = objective(calm).cost
    level = objective.calm_cost
    absurd = level + 1e6 * scale(level) if 0 < abs(level) < math.inf else math.inf
    shrunk = (calm + (vector - calm) * 0.2**k for k in range(1, MAX_TAMINGS))
    if level < math.inf:
        return next(
            (v for v in chain([vector], shrunk) if objective(v).cost < absurd), calm
        )
    # Even the smallest controls fail, so try constants of either sign and any size too.
    constants = (
        objective.feasible.project(calm + sign * 3.0**k)
        for k in range(20)
        for sign in (-1, 1)
    )
    steps = 0
    for start in chain([vector], islice(shrunk, 20), constants):
        if objective(start).cost < math.inf:
            return start
        if (steps := steps + objective.integrator.count) > MAX_FAILED_STEPS:
            break
    return vector
