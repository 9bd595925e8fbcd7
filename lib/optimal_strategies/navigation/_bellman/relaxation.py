"""A time step in two dimensions, by projected successive over-relaxation (SOR).

Each sweep sets a node's value to the larger of walking on and resetting, so it settles
the resets as it solves, and needs no matrix. The sweeps needed grow as the square root
of the number of hops in a step, and few steps are long enough for multigrid to win.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._jit import in_place
from ..._validate import Array

MAX_SWEEPS = 300


class Moves(NamedTuple):
    """By node: where its four hops lead, and the corners of the cell it is reset to."""

    ends: NDArray[np.uint32]
    corners: NDArray[np.uint32]
    weights: Array
    cost: Array


@in_place
def _weigh(rates: Array, decay: float, largest: float, table: Array) -> None:
    """Fill each node's row: the weights of its neighbours, its income and itself."""
    for i in range(len(table)):
        a, b, c, d = rates[0, i], rates[1, i], rates[2, i], rates[3, i]
        stay = 1 / (decay + a + b + c + d)
        # Young's best factor, for the Jacobi radius that these rates would give.
        radius = 2 * (math.sqrt(a * stay * b * stay) + math.sqrt(c * stay * d * stay))
        omega = 2 / (1 + math.sqrt(1 - min(radius, largest) ** 2))
        for k in range(4):
            table[i, k] = omega * stay * rates[k, i]
        table[i, 4], table[i, 5] = omega * stay, 1 - omega


@in_place
def _sweep(
    moves: Moves,
    table: Array,
    income: Array,
    w: Array,
    reset: NDArray[np.bool_],
    width: int,
    sweeps: int,
) -> None:
    """Take each row's even nodes and then its odd ones, so none waits for the last."""
    ends, corners, weights, cost = moves
    for turn in range(2 * sweeps * (len(w) // width)):
        start = turn // 2 * width % len(w)
        for node in range(start + turn % 2, start + width, 2):
            i = np.uint64(node)
            value = table[i, 4] * income[i] + table[i, 5] * w[i]
            for k in range(4):
                value += table[i, k] * w[ends[i, k]]
            floor = w[corners[0, i]]
            if len(corners) > 1:
                floor *= weights[0, i]
                for k in range(1, len(corners)):
                    floor += weights[k, i] * w[corners[k, i]]
            reset[i], w[i] = floor - cost[i] > value, max(value, floor - cost[i])


def solve(
    moves: Moves,
    rates: Array,
    income: Callable[[Array], Array],
    decay: float,
    w: Array,
    reset: NDArray[np.bool_],
    volume: Array,
    accuracy: float,
) -> bool:
    """Improve `w` and `reset` in place, and say whether they reached `accuracy`.

    `volume` is the size of each node's cell, in the shape of the grid.
    """
    hops = 1 + (rates @ volume.ravel()).sum() / volume.sum() / decay
    sweeps, change = 1 + math.ceil(0.7 * math.sqrt(hops)), 0.0
    if 4 * sweeps > MAX_SWEEPS:
        return False
    table = np.empty((len(w), 6))
    _weigh(rates, decay, 1 - 1 / hops, table)
    for turn in range(MAX_SWEEPS // sweeps):
        # The deferred correction is frozen after a few turns, so that they end.
        if turn < 3:
            earned = income(w)
        old, before = w.copy(), change
        _sweep(moves, table, earned, w, reset, volume.shape[1], sweeps)
        change = float(np.abs(w - old).max())
        # What is left is the rest of a geometric series.
        if change**2 <= accuracy * (before - change) or change <= accuracy / 10:
            return True
        if not change < 4 * (before or math.inf):
            break
    return False
