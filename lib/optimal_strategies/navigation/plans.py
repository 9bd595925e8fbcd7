"""What `solve_hjb` and `solve_resetting` return."""

from __future__ import annotations

import dataclasses
import functools
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _validate
from .._results import Brief, read_only, unwrap
from .._validate import Array
from ._bellman.refinement import refine
from ._bellman.solution import Solution
from .diffusion import Diffusion, sample
from .grid_policy import GridPolicy, Stencil, interpolate, locate


def _edge(x: Array, margin: Array, node: int, side: int) -> float:
    """Where the margin, a parabola on the given side of `node`, has zero slope."""
    near, far = node + side, node + 2 * side
    if 0 <= far < len(x):
        link, span = x[near] - x[node], x[far] - x[node]
        # margin = d (slope + curvature d) at the distance d from the node.
        curvature = (margin[far] / span - margin[near] / link) / (span - link)
        if curvature > 0:
            offset = 0.5 - margin[near] / (2 * curvature * link**2)
            return float(x[node] + link * max(offset, -0.5))
    return float(x[node])


def _intervals(x: Array, margin: Array) -> Array:
    """The runs of nodes with no margin, as rows (low, high)."""
    changes = np.flatnonzero(np.diff(margin == 0, prepend=False, append=False))
    edges = [
        (_edge(x, margin, first, -1), _edge(x, margin, after - 1, 1))
        for first, after in changes.reshape(-1, 2)
    ]
    return np.sort(np.reshape(edges, (-1, 2)))


@dataclass(frozen=True, repr=False, eq=False)
class HJBPlan(Brief):
    """The best strategy for a `Diffusion`.

    Its methods take `x` in the domain (anywhere, if that is periodic) and `t` from 0
    to `t_max`. The time makes no difference if the horizon is infinite. In two
    dimensions `x` has two entries, each a number or an array.

    Attributes
    ----------
    t_f : float
        The horizon.
    t_max : float
        The latest time at which the tolerance is met; later ones are refused. It is
        `t_f` unless the value near the end is too sharp for the grid.
    error : float
        A cautious estimate of the largest error in the value up to `t_max`, from the
        change at the last refinement of the grid.
    gain : float or None
        With an infinite horizon and no discount, the best net reward per unit time.
    gain_error : float or None
        A cautious estimate of the error in `gain`.
    policy : GridPolicy
        The best action: ``policy(x, t)`` is a dict of the controls and of "reset".
        `simulate` takes it.
    """

    t_f: float
    t_max: float = field(repr=False)
    error: float
    gain: float | None
    gain_error: float | None = field(repr=False)
    policy: GridPolicy = field(repr=False)
    _solution: Solution = field(repr=False)

    def value(self, x: ArrayLike, t: ArrayLike = 0.0) -> Any:
        """The best expected reward to come.

        Parameters
        ----------
        x, t : float or array
            Places and times, which broadcast.

        Returns
        -------
        float or array
            If there is a `gain`, the total is infinite, and this is the advantage of
            starting at `x` over starting at the reset point. A coordinate that has
            no fixed reset point starts as near to 0 as it can.
        """
        return unwrap(interpolate(self._solution.value, self._locate(x, t)))

    def resets(self, x: ArrayLike, t: ArrayLike = 0.0) -> Any:
        """Whether to reset, as the nearest nodes of the grid have it.

        Parameters
        ----------
        x, t : float or array
            Places and times, which broadcast.

        Returns
        -------
        bool or array of bool
            True where a reset is best.
        """
        self._locate(x, t)
        return self.policy(x, t)["reset"]

    def _locate(self, x: ArrayLike, t: ArrayLike) -> list[Stencil]:
        stencils = locate(self.policy, x, t, self._solution.width)
        if np.any(np.asarray(t) > self.t_max):
            raise ValueError(
                f"t must be at most t_max = {self.t_max:.10g}: nearer the end, the "
                "grid cannot meet tol; smooth final_reward, or raise tol"
            )
        return stencils


class ResettingPlan(HJBPlan):
    """An `HJBPlan` in one dimension, where the places to reset are intervals.

    Attributes
    ----------
    t_f, t_max, error, gain, gain_error, policy
        As in `HJBPlan`.
    """

    def reset_region(self, t: float = 0.0) -> Array:
        """The intervals in which to reset at time `t`, as rows (low, high).

        Their edges are placed between the nodes of the grid by smooth pasting. The
        tolerance is on the value, not on distances: an edge lies where the best value
        is within twice `error` of that of resetting. As the two touch tangentially, it
        can be off by the order of the square root of `error`, though it is usually far
        closer, and an interval that is just appearing can be missed.

        Parameters
        ----------
        t : float
            The time.

        Returns
        -------
        array, shape (intervals, 2)
            In increasing order; empty if no reset pays.
        """
        solution = self._solution
        *rows, (_, s) = self._locate(solution.x[0], _validate.number("t", t))[0]
        early, late = (
            _intervals(solution.x, solution.margin[k].astype(float)) for k in rows
        )
        if early.shape != late.shape:
            return early if s < 0.5 else late
        return early + s * (late - early)


def _loses(
    process: Diffusion,
    policy: GridPolicy,
    found: Solution,
    error: float,
    x: Array,
    t: Array,
) -> Any:
    """Whether a reset from each of `x`, at its own price, is plainly a mistake."""
    state = x if len(x) == 2 else x[0]
    cost = sample(process, "cost", state, t)
    target = np.where(np.isinf(cost), state, sample(process, "x_reset", state, t))
    here, there = (
        interpolate(found.value, locate(policy, place, t, found.width))
        for place in (state, target)
    )
    return there - cost < here - 2 * error


def best_plan(process: Diffusion, t_f: float, tol: float) -> Any:
    """Solve the Bellman equation: a `ResettingPlan` on a line, else an `HJBPlan`."""
    found, t_f, t_max, error, gain_error = refine(process, t_f, tol)
    policy = GridPolicy(
        tuple(process.controls),
        t_f,
        tuple(map(read_only, found.axes)),
        tuple(np.ravel(process.periodic).tolist()),
        read_only(found.tau),
        read_only(found.controls),
        found.margin == 0,
    )
    if callable(process.cost) or callable(process.x_reset):
        # A plan must pickle even if the reader's functions are lambdas.
        from joblib import wrap_non_picklable_objects

        loses = functools.partial(_loses, process, policy, found, error)
        policy = dataclasses.replace(policy, _loses=wrap_non_picklable_objects(loses))
    average = math.isinf(t_f) and not process.discount
    gain, doubt = (found.gain, gain_error) if average else (None, None)
    kind = ResettingPlan if process.dimension == 1 else HJBPlan
    return kind(t_f, t_max, error, gain, doubt, policy, found)
