"""A feedback policy for a `Diffusion`, tabulated on a grid."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _validate
from .._results import Brief, unwrap
from .._validate import Array
from .diffusion import wrapped

# For points on one axis: the indices of each of the nodes nearby, then their weights.
Stencil = tuple[Any, ...]


def stencil(nodes: Array, points: Any, width: int = 2) -> Stencil:
    """Lagrange interpolation through `width` nodes around each point."""
    points = np.clip(points, nodes[0], nodes[-1])
    if len(nodes) == 1:
        zero = np.zeros(np.shape(points), np.intp)
        return zero, zero, np.array([1.0 + zero, zero])
    first = nodes.searchsorted(points, "right") - width // 2
    near = [np.clip(first, 0, len(nodes) - width) + k for k in range(width)]
    x, weights = nodes[np.array(near)], np.ones((width, *np.shape(points)))
    for k, j in itertools.permutations(range(width), 2):
        weights[k] *= (points - x[j]) / (x[k] - x[j])
    return (*near, weights)


def corners(stencils: Iterable[Stencil]) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """The indices and weight of each node in a product of stencils."""
    sides = (zip(near, weights, strict=True) for *near, weights in stencils)
    for corner in itertools.product(*sides):
        yield tuple(k for k, _ in corner), math.prod(weight for _, weight in corner)


def interpolate(table: NDArray[Any], stencils: Iterable[Stencil]) -> Any:
    """The entries of `table` between its nodes, given a stencil for each axis."""
    return sum(weight * table[k] for k, weight in corners(stencils))


@dataclass(frozen=True, repr=False, eq=False)
class GridPolicy(Brief):
    """What to do at each state and time: ``policy(x, t)["u"]`` and ``["reset"]``.

    Attributes
    ----------
    names : tuple of str
        The controls.
    t_f : float
        The horizon.
    axes : tuple of arrays
        The increasing nodes of each coordinate, with both ends of the domain.
    periodic : tuple of bool
        For each coordinate, whether its first and last nodes are the same point.
    tau : array
        The increasing times left, t_f - t, of the rows of the tables; a single zero if
        the horizon is infinite.
    controls : array, shape (names, tau, *axes)
        The controls, to be interpolated linearly along every axis. Where one jumps
        between two nodes by over half of its range, the nearest node decides.
    resets : array of bool, shape (tau, *axes)
        True where a reset is best. Between nodes, reset where the linear interpolation
        of this table is above one half, except past a jump in the price or the target
        of a reset, where that would lose more than the error of the plan allows.
    """

    names: tuple[str, ...]
    t_f: float
    axes: tuple[Array, ...] = field(repr=False)
    periodic: tuple[bool, ...] = field(repr=False)
    tau: Array = field(repr=False)
    controls: Array = field(repr=False)
    resets: NDArray[np.bool_] = field(repr=False)
    _loses: Callable[[Array, Array], Any] | None = field(default=None, repr=False)

    def __call__(self, x: ArrayLike, t: ArrayLike = 0.0) -> dict[str, Any]:
        """The best action.

        Parameters
        ----------
        x, t : float or array
            States and times, which broadcast. In two dimensions `x` has two entries,
            each a number or an array.

        Returns
        -------
        dict
            Each control by its name, and under "reset" whether to reset.
        """
        points, times = _checked(self, x, t)
        cell = [*corners(_stencils(self, points, times, 2))]
        weights = np.array([weight for _, weight in cell])
        nearest, action = weights.argmax(axis=0)[None], {}
        for name, table in zip(self.names, self.controls, strict=True):
            values, (low, high) = (
                np.array([table[k] for k, _ in cell]),
                self._ranges[name],
            )
            # Between left and right, or the angles -π and π, the mean is the worst.
            jumps = np.ptp(values, axis=0) > (high - low) / 2
            closest = np.take_along_axis(values, nearest, 0)[0]
            mean = (weights * values).sum(axis=0).clip(low, high)
            action[name] = unwrap(np.where(jumps, closest, mean))
        share = sum(weight * self.resets[k] for k, weight in cell)
        reset = np.array(share > 0.5)
        if self._loses and (edge := reset & (share < 1 - 1e-12)).any():
            reset[edge] = ~self._loses(points[:, edge], times[edge])
        return {**action, "reset": reset if reset.ndim else bool(reset)}

    @functools.cached_property
    def _ranges(self) -> dict[str, tuple[float, float]]:
        rows = zip(self.names, self.controls, strict=True)
        return {name: (table.min(), table.max()) for name, table in rows}


def locate(policy: GridPolicy, x: Any, t: Any, width: int = 2) -> list[Stencil]:
    """A linear stencil for the time left, and one of `width` for each coordinate."""
    return _stencils(policy, *_checked(policy, x, t), width)


def _stencils(policy: GridPolicy, x: Array, t: Array, width: int) -> list[Stencil]:
    left = policy.t_f - t if math.isfinite(policy.t_f) else 0 * t
    rows = zip(policy.axes, x, strict=True)
    return [stencil(policy.tau, left), *(stencil(*row, width) for row in rows)]


def _checked(policy: GridPolicy, x: Any, t: Any) -> tuple[Array, Array]:
    """The states, wrapped and with a row for each coordinate, and their times."""
    entries = {"x": x}
    if len(policy.axes) == 2:
        try:
            entries = dict(zip(("x[0]", "x[1]"), x, strict=True))
        except (TypeError, ValueError):
            raise ValueError(
                "x must have two entries, x[0] and x[1], each a number or an array"
            ) from None
    rows = zip(entries.items(), policy.axes, policy.periodic, strict=True)
    clean = {n: wrapped(n, v, nodes[0], nodes[-1], p) for (n, v), nodes, p in rows}
    t = _validate.array("t", t, 0.0, policy.t_f)
    *x, t = _validate.broadcast(**clean, t=t)
    return np.array(x), t
