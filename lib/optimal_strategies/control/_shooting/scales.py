"""The natural size of each variable, constraint and cost, measured along the path.

All tolerances of the interior-point method are relative to these. They are measured
afresh as the path changes, so neither the units, nor a bad start, nor a constant added
to the cost or a state can change the answer.
"""

import numpy as np

from ..._validate import Array
from .stages import Stages
from .transcription import Shot, Transcription

# The relative size of a finite difference.
DIFFERENCE = 1e-7


class Scales:
    """Begins with the plain sizes of the `nodes`, until it can `measure`.

    Attributes
    ----------
    nodes : array
        The range of each state, and the size of each control and parameter.
    rows, tolerances : arrays
        For each kind of row, how much it varies, and by how much it may be broken.
    cost : float
        How much the cost would change if all the nodes did by their sizes.
    differences : array
        How `shoot` is to move each entry of a node.
    """

    def __init__(self, stages: Stages, nodes: Array) -> None:
        self.stages, self.cost, self._zero = stages, 0.0, 0.0
        self.rows = np.zeros(len(stages.path.value) + len(stages.end.value))
        self._unit = np.minimum(stages.high - stages.low, 1.0)
        sizes = np.abs(nodes).max(axis=0)
        self.nodes = self._floors = np.where(sizes > 0, sizes, self._unit)
        self.nodes[stages.n :] = np.maximum(sizes, self._unit)[stages.n :]
        self._middle = np.nan_to_num(stages.low / 2 + stages.high / 2)
        self._set_differences()

    def _spread(self, nodes: Array) -> Array:
        chosen = self.stages.chosen
        high, low = nodes.max(axis=0), nodes.min(axis=0)
        sizes = np.maximum(high, -low)
        sizes[:chosen] = np.maximum((high - low)[:chosen], 1e-6 * sizes[:chosen])
        return sizes

    def misfit(self, nodes: Array) -> bool:
        """Whether the `nodes` have spread far beyond their scales, or shrunk."""
        ratios = np.maximum(self._spread(nodes), self._floors) / self.nodes
        return bool(ratios.max(initial=1.0) > 5 or ratios.min(initial=1.0) < 0.1)

    def _least_sizes(self, spread: Array, shot: Shot, gap: float) -> Array:
        """A size for what has yet to move, or never will: how far the rest could push.

        It fades with the `gap`, as the path itself becomes the better guide.
        """
        chosen, fading = self.stages.chosen, min(gap, 1.0) ** 0.5
        floors = max(fading, 0.01) * self._unit
        floors[:chosen] = 0.0
        slopes = np.abs(shot.ends[:-1, 1:, :chosen])
        own = np.arange(chosen)
        slopes /= np.maximum(slopes[:, own, own], 1.0)[:, None]
        pushes = min(len(slopes), 100) / 4 * slopes.mean(axis=0)
        pushes[own, own] = 0.0
        for _ in range(min(chosen, 3)):
            # Only what lacks a size of its own takes one from the last round.
            sizes = np.where(spread > 1e-3 * floors, spread, floors)
            sizes[chosen:] = np.maximum(spread, floors)[chosen:]
            floors[:chosen] = max(fading, 1e-3) * sizes @ pushes
        return np.where(np.maximum(spread, floors) > 0, floors, 1.0)

    def _of_cost(
        self, sizes: Array, costates: Array, shot: Shot, broken: float
    ) -> tuple[float, float]:
        """Its scale, and what it costs to miss every node by 3 × 10⁻⁷ of its size."""
        slopes = np.abs(shot.ends[:, 1:, -1]) @ sizes
        curved = float((np.abs(shot.gradients[:, 1:]) @ sizes @ sizes).sum())
        if not self.cost:
            # At a minimum of the cost alone, only its curvature gives it a size.
            return float(slopes.sum() + curved / 20) or 1.0, 1e-13 * curved
        # Within an unstable interval, the slopes of the cost cancel each other.
        felt = np.abs(costates).max(axis=0) @ sizes[: self.stages.n] + slopes[-1]
        total = np.abs(shot.ends[:, 0, -1]).sum()
        # A cost of zero will not stay so if the constraints are `broken` by this share.
        least = max(min(curved / 2, total), (1e-13 + broken**2 / 20) * curved)
        return float(max(min(slopes.sum(), 30 * (felt + total)), least)), 1e-13 * curved

    def measure(
        self,
        programme: Transcription,
        nodes: Array,
        costates: Array,
        shot: Shot,
        gap: float,
    ) -> bool:
        """Measure afresh; tell whether that changed the scales enough to keep."""
        stages, spread = self.stages, self._spread(nodes)
        floors = self._least_sizes(spread, shot, gap)
        sizes = np.maximum(spread, floors)
        bounds = np.abs(np.append(stages.path.offset, stages.end.offset))
        distance = programme.largest(np.abs(shot.rows[:, 0]))
        reach = np.maximum(
            programme.largest(np.abs(shot.rows[:, 1:]) @ sizes), distance
        )
        reach[reach == 0] = 1.0
        # A small bound, as on an error, sets a finer scale than the path's range.
        own = np.where(bounds > 0, np.clip(bounds, 1e-4 * reach, reach), reach)
        rows = np.minimum(reach, 3 * np.maximum(own, distance))
        broken = (programme.largest(programme.excess(shot)) / rows).max(initial=0.0)
        cost, self._zero = self._of_cost(sizes, costates, shot, broken)
        cost = cost if stages.has_cost and cost else self.cost or 1.0
        old = np.concatenate([self.nodes, self.rows, [self.cost]])
        ratios = old / np.concatenate([sizes, rows, [cost]])
        if ratios.min() > 0.25 and ratios.max() < 4:
            return False
        self.nodes, self._floors, self.cost, self.rows = sizes, floors, cost, rows
        self.tolerances = 3e-8 * own + 1e-14 * bounds
        self._set_differences()
        return True

    def accuracy(self, cost: float) -> float:
        """What an error in this `cost` is relative to."""
        return max(min(max(abs(cost), 1e-3 * self.cost), self.cost), self._zero)

    def _set_differences(self) -> None:
        least = np.maximum(self.nodes / 20, self._floors)
        # Differences of a quadratic are exact, so they may be long.
        share = 1.0 if self.stages.is_quadratic else DIFFERENCE
        self.differences = np.array(
            [least, 100 * self.nodes, self._middle, np.full(len(least), share)]
        )
