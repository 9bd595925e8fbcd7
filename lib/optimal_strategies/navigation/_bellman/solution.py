"""The tables that one grid yields, and how they pass to another."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._validate import Array
from ..grid_policy import stencil


class Solution(NamedTuple):
    """V, its height above the floor and each control, by time remaining and node."""

    axes: tuple[Array, ...]
    tau: Array
    value: Array
    margin: NDArray[np.float32]
    controls: Array
    gain: float
    hidden: float  # an error that comparing two grids can miss
    ending: float  # with less time than this left, a sharp final reward is still sharp
    spread: float = 0.0  # of the reward, where the state is not reset
    extrapolated: bool = False

    @property
    def width(self) -> int:
        """The nodes on each axis through which the value is interpolated."""
        return 6 if self.extrapolated else 2 * len(self.axes)

    @property
    def x(self) -> Array:
        return self.axes[0]

    @property
    def size(self) -> float:
        return float(max(self.value.max(), -self.value.min()))


def resample(
    table: NDArray[Any], old: Sequence[Array], new: Sequence[Array], width: int = 2
) -> Array:
    """Interpolate `table`, whose last axes have the nodes `old`, to the nodes `new`."""
    for axis in range(-1, -len(old) - 1, -1):
        *near, weights = stencil(old[axis], new[axis], width)
        rows = zip(near, weights.reshape(width, -1, *[1] * (-1 - axis)), strict=True)
        table = np.asarray(sum(s * table.take(k, axis) for k, s in rows))
    return table


def margin(height: Array, reset: NDArray[np.bool_]) -> NDArray[np.float32]:
    """The height above the floor in units of its maximum: zero only where we reset."""
    height = np.maximum(height, 0.0)
    height = np.maximum(height / (height.max() or 1.0), 1e-30)
    return np.where(reset, 0.0, height).astype(np.float32)
