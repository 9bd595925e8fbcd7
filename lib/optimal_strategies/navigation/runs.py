"""What a simulation returns."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

from .._results import Brief, Estimate, read_only
from .._validate import Array

MAX_PATH_POINTS = 2e7


@dataclass(frozen=True, repr=False, eq=False)
class Paths(Brief):
    """The walkers' paths in the plane, from the origin.

    Attributes
    ----------
    times : array of shape (n,)
    x, y : arrays of shape (walkers, n)
        Positions. The cost of reorienting is not subtracted from `x`. They stand still
        during a pause, whose ends they place to within one interval of `times`.
    theta : array of shape (walkers, n)
        The direction of travel, in [-π, π].
    reorientations : tuple of arrays
        For each walker, the exact times at which it reoriented. Pauses begin at them.
    """

    times: Array
    x: Array = field(repr=False)
    y: Array = field(repr=False)
    theta: Array
    reorientations: tuple[Array, ...] = field(repr=False)


@dataclass(frozen=True, repr=False, eq=False)
class Trajectories(Brief):
    """The paths of a `Diffusion`.

    Attributes
    ----------
    times : array of shape (n,)
    x : array of shape (walkers, n), or (2, walkers, n) in two dimensions
        The states, within the domain.
    resets : tuple of arrays
        For each walker, the times at which it was reset.
    """

    times: Array
    x: Array
    resets: tuple[Array, ...] = field(repr=False)


@dataclass(frozen=True, repr=False, eq=False)
class Simulation(Brief):
    """Averages over walkers, each with a ``.mean`` and a ``.stderr``.

    Attributes
    ----------
    speed : Estimate
        Net reward per unit time.
    rate : Estimate
        Reorientations, or resets, per unit time. A `TurningBeetle` makes none.
    reward : Estimate
        Distance gained along x, less `x_c` for each reorientation. For a `Diffusion`,
        the discounted rewards less the costs, the final reward included.
    rewards, counts : arrays of shape (walkers,)
        Each walker's reward and number of reorientations.
    states : array of shape (walkers,), or (2, walkers) in two dimensions
        Each walker's final state.
    paths : Paths, Trajectories or None
        Present if asked for.
    """

    speed: Estimate
    rate: Estimate
    reward: Estimate
    rewards: Array = field(repr=False)
    counts: Array = field(repr=False)
    states: Array = field(repr=False)
    paths: Any = field(repr=False)

    @property
    def headings(self) -> Array:
        """A beetle's `states`: each walker's final direction, in [-π, π]."""
        return self.states


def _estimate(samples: Array, least: float) -> Estimate:
    """The mean, with a standard error of at `least` this much."""
    if math.isinf(samples[0]):
        return Estimate(math.inf, 0.0)
    if len(samples) == 1:
        return Estimate(float(samples[0]), math.inf)
    found = Estimate.of(samples)
    return Estimate(found.mean, max(found.stderr, least))


def summarise(
    rewards: Array,
    counts: Array,
    least_errors: tuple[float, float],
    duration: float,
    states: Array,
    paths: Paths | Trajectories | None,
) -> Simulation:
    """The averages, given the least standard errors of the mean reward and count."""
    reward, count = map(_estimate, (rewards, counts), least_errors)
    return Simulation(
        speed=Estimate(reward.mean / duration, reward.stderr / duration),
        rate=Estimate(count.mean / duration, count.stderr / duration),
        reward=reward,
        rewards=read_only(rewards),
        counts=read_only(counts),
        states=read_only(states),
        paths=paths,
    )


def check_path_size(points: float) -> None:
    if points > MAX_PATH_POINTS:
        raise ValueError(
            f"paths would hold {points:.2g} points and the limit is "
            f"{MAX_PATH_POINTS:.0e}; lower walkers or duration"
        )


def event_times(log: Array, counts: Array) -> tuple[Array, ...]:
    """The filled part of each walker's row of `log`."""
    rows = zip(log, counts.astype(int), strict=True)
    return tuple(read_only(row[:count].copy()) for row, count in rows)
