"""The natural size of each variable, constraint and cost, measured along the path.

All tolerances of the interior-point method are relative to these. They are measured
afresh as the path changes, so neither the units, nor a bad start, nor a constant added
to the cost or a state can change the answer.
"""

from typing import Any

import numpy as np

from ..._jit import in_place
from ..._validate import Array
from .stages import Stages
from .transcription import Shot, Transcription

# The relative size of a finite difference.
DIFFERENCE = 1e-7


@in_place
def _spread(nodes: Array, chosen: int, spread: Array) -> None:
    """The range of each state, and the size of each control and parameter."""
    for i in range(len(spread)):
        high = low = nodes[0, i]
        for k in range(len(nodes)):
            high, low = max(high, nodes[k, i]), min(low, nodes[k, i])
        size = max(high, -low)
        spread[i] = max(high - low, 1e-6 * size) if i < chosen else size


@in_place
def _least_sizes(
    ends: Array,
    spread: Array,
    fading: float,
    given: float,
    pushes: Array,
    floors: Array,
) -> None:
    """A size for what has yet to move, or never will: how far the rest could push it.

    `floors` has those of the controls, and `pushes` has a spare last column. `given` is
    the largest number in the start and the constraints' bounds.
    """
    count, chosen = len(ends) - 1, pushes.shape[1] - 1
    for k in range(count):
        for i in range(chosen):
            share = min(count, 100) / (4 * count) / max(abs(ends[k, 1 + i, i]), 1.0)
            for j in range(len(spread)):
                pushes[j, i] += share * abs(ends[k, 1 + j, i]) * (i != j)
    for j in range(chosen, len(spread) * (given > 0)):
        # A strong control needs no more room than would carry every state that far.
        enough = 0.0
        for i in range(chosen):
            enough = max(enough, 10 * given / pushes[j, i] if pushes[j, i] else 0.0)
        floors[j] = min(floors[j], enough) if enough else floors[j]
    for _ in range(min(chosen, 3)):
        for j in range(len(spread)):
            # Only what lacks a size of its own takes one from the last round.
            own = j < chosen and spread[j] > 1e-3 * floors[j]
            pushes[j, chosen] = spread[j] if own else max(spread[j], floors[j])
        for i in range(chosen):
            floors[i] = 0.0
            for j in range(len(spread)):
                floors[i] += fading * pushes[j, chosen] * pushes[j, i]
    for j in range(len(spread)):
        floors[j] += floors[j] == 0 and spread[j] == 0


@in_place
def _row_scales(
    rows: Array, kind: Any, equal: Any, bounds: Array, sizes: Array, out: Array
) -> float:
    """For each kind of row: its scale, its tolerance, and its largest excess.

    Returns the largest share of its scale by which a row is broken.
    """
    reaches, distances, excess, broken = out[0], out[1], out[2], 0.0
    for r in range(len(rows)):
        i, c, reach = kind[r], rows[r, 0], 0.0
        for j in range(len(sizes)):
            reach += abs(rows[r, 1 + j]) * sizes[j]
        reaches[i] = max(reaches[i], max(reach, abs(c)))
        distances[i] = max(distances[i], abs(c))
        excess[i] = max(excess[i], abs(c) if equal[r] else c)
    for i in range(len(bounds)):
        reach, bound = reaches[i] + (reaches[i] == 0), abs(bounds[i])
        # A small bound, as on an error, sets a finer scale than the path's range.
        own = min(max(bound, 1e-4 * reach), reach) if bound else reach
        out[0, i] = min(reach, 3 * max(own, distances[i]))
        out[1, i] = 3e-8 * own + 1e-14 * bound
        broken = max(broken, excess[i] / out[0, i])
    return broken


@in_place
def _cost_terms(
    ends: Array, gradients: Array, costates: Array, sizes: Array
) -> tuple[float, float, float, float]:
    """Sums of the cost's absolute values, slopes and curvatures, and what λ feels."""
    n, total, slopes, curved, felt = costates.shape[1], 0.0, 0.0, 0.0, 0.0
    for k in range(len(ends)):
        total, felt = total + abs(ends[k, 0, n]), 0.0
        for j in range(len(sizes)):
            felt += abs(ends[k, 1 + j, n]) * sizes[j]
            for i in range(len(sizes)):
                curved += abs(gradients[k, 1 + j, i]) * sizes[i] * sizes[j]
        slopes += felt
    for i in range(n):
        largest = 0.0
        for k in range(len(costates)):
            largest = max(largest, abs(costates[k, i]))
        felt += largest * sizes[i]
    return total, slopes, curved, felt


class Scales:
    """Begins with the plain sizes of the `nodes`, until it can `measure`.

    Attributes
    ----------
    nodes : array
        The range of each state, and the size of each control and parameter.
    rows, tolerances, excess : arrays
        For each kind of row, how much it varies, by how much it may be broken, and by
        how much it was when last measured.
    cost : float
        How much the cost would change if all the nodes did by their sizes.
    differences : array
        How `shoot` is to move each entry of a node.
    """

    def __init__(self, stages: Stages, nodes: Array) -> None:
        self.stages, self.cost, self._zero = stages, 0.0, 0.0
        self.rows = np.zeros(len(stages.offsets))
        self._unit = stages.unit.copy()
        sizes = np.abs(nodes).max(axis=0)
        floors = np.where(sizes > 0, sizes, self._unit)
        floors[stages.n :] = np.maximum(sizes, self._unit)[stages.n :]
        self._unit[: stages.chosen] = 0.0
        self._set_sizes(floors, floors)

    def _set_sizes(self, sizes: Array, floors: Array) -> None:
        self.nodes, self._floors, stages = sizes, floors, self.stages
        self.differences = table = np.empty((4, len(sizes)))
        table[0], table[1] = np.maximum(sizes / 20, floors), 100 * sizes
        # Differences of a quadratic are exact, so they may be long.
        table[2], table[3] = stages.middle, 1e6 if stages.is_quadratic else DIFFERENCE

    def _spread(self, nodes: Array) -> Array:
        _spread(nodes, self.stages.chosen, spread := np.empty(nodes.shape[1]))
        return spread

    def misfit(self, nodes: Array) -> bool:
        """Whether the `nodes` have spread far beyond their scales, or shrunk."""
        ratios = np.maximum(self._spread(nodes), self._floors) / self.nodes
        return any(ratio > 5 or ratio < 0.1 for ratio in ratios.tolist())

    def _of_cost(
        self,
        programme: Transcription,
        nodes: Array,
        costates: Array,
        shot: Shot,
        sizes: Array,
        broken: float,
    ) -> float:
        """Its scale. Its zero is the cost of missing every node by 3 × 10⁻⁷."""
        idle = 0 * costates, np.zeros(len(shot.rows))
        if self.stages.is_quadratic:
            shot.ends[:, 1:, -1] = programme.shot(nodes, idle).gradients[:, 0]
        terms = _cost_terms(shot.ends, shot.gradients, costates, sizes)
        total, slopes, curved, felt = terms
        self._zero = 1e-13 * curved
        if not self.cost:
            # At a minimum of the cost alone, only its curvature gives it a size.
            return slopes + curved / 20
        # Within an unstable interval, the slopes of the cost cancel each other.
        scale = max(min(slopes, 30 * (felt + total)), min(curved / 2, total))
        if (1e-13 + broken**2 / 20) * curved <= scale:
            return scale
        # A cost of zero will not stay so if the constraints are `broken` by this share.
        # The multipliers grow with the scale, so their curvature must be left out.
        ends, _, gradients = programme.shot(nodes, idle, self.differences)
        curved = _cost_terms(ends, gradients, costates, sizes)[2]
        self._zero = 1e-13 * curved
        return max(scale, (1e-13 + broken**2 / 20) * curved)

    def measure(
        self,
        programme: Transcription,
        nodes: Array,
        costates: Array,
        shot: Shot,
        gap: float,
    ) -> bool:
        """Measure afresh; tell whether that changed the scales enough to keep.

        The least sizes fade with the `gap`, as the path becomes the better guide.
        """
        stages, spread, fading = self.stages, self._spread(nodes), min(gap, 1.0) ** 0.5
        floors = max(fading, 0.01) * self._unit
        pushes = np.zeros((len(spread), stages.chosen + 1))
        _least_sizes(shot.ends, spread, max(fading, 1e-3), stages.given, pushes, floors)
        sizes, found = np.maximum(spread, floors), np.zeros((3, len(self.rows)))
        broken = _row_scales(
            shot.rows, programme.kind, programme.equal, stages.offsets, sizes, found
        )
        rows, tolerances, self.excess = found
        cost = self._of_cost(programme, nodes, costates, shot, sizes, broken)
        cost = cost if stages.has_cost and cost else self.cost or 1.0
        ratios = [*(self.nodes / sizes).tolist(), *(self.rows / rows).tolist()]
        if all(0.25 < ratio < 4 for ratio in (*ratios, self.cost / cost)):
            return False
        self.cost, self.rows, self.tolerances = cost, rows, tolerances
        self._set_sizes(sizes, floors)
        return True

    def allowed(self, programme: Transcription, nodes: Array, shot: Shot) -> Array:
        """By how much a checked path may break each kind of row.

        The `tolerances` may date from a wider path, so this measures the present one.
        """
        sizes = np.maximum(self._spread(nodes), self.nodes / 100)
        found, offsets = np.zeros((3, len(self.rows))), self.stages.offsets
        _row_scales(shot.rows, programme.kind, programme.equal, offsets, sizes, found)
        return np.maximum(10 * found[1], 2 * self.tolerances)

    def accuracy(self, cost: float) -> float:
        """What an error in this `cost` is relative to."""
        return max(min(max(abs(cost), 1e-3 * self.cost), self.cost), self._zero)
