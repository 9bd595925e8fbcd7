"""The allowed schedules on a grid, as vectors: bounds, budgets and simplices alike.

A vector holds one row of all free controls per interval. A budget fixes a weighted sum
down a column, and a simplex a sum along part of a row.
"""

from typing import Any

import numpy as np

from ..._jit import in_place
from ..._validate import Array
from ..constraints import Simplex
from ..problem import Problem
from ..schedule import Schedule
from .projection import Groups, fill_knapsacks, linear_decrease, project

# A bound of this size is still enforced, but says nothing of a control's scale.
REMOTE = 1e20


class FeasibleSet:
    """The free controls of `problem`, constant on intervals of the given `durations`.

    Attributes
    ----------
    low, high, weight : arrays, like a vector
        Each entry's bounds, and the duration of its interval.
    group, totals : arrays
        The entries with ``group == g`` obey Σ weight · x = ``totals[g]``. Those in no
        budget or simplex have ``group == len(totals)``.
    columns : dict
        The slice of columns of each control.
    ranged : list
        The columns that belong to no simplex.
    linear : array
        Whether the equations are linear in each column.
    bounded : bool
        Whether every bound is nearer than `REMOTE`.
    """

    def __init__(self, problem: Problem, durations: Array) -> None:
        self.problem = problem
        self.columns: dict[str, slice] = {}
        self.ranged: list[int] = []
        # The columns of each budget with its mean, and of each simplex with None.
        self._sums: list[tuple[slice, float | None]] = []
        bounds: list[tuple[float, float]] = []
        linear: list[bool] = []
        for name, allowed in problem.controls.items():
            slots, first = problem.input_layout.slots(name), len(bounds)
            self.columns[name] = slice(first, first + len(slots))
            linear += [problem._flow.is_linear(slots)] * len(slots)
            if isinstance(allowed, Simplex):
                bounds += [(0.0, 1.0)] * len(slots)
                self._sums.append((self.columns[name], None))
                continue
            entries: Any = np.broadcast(allowed.low, allowed.high, allowed.mean)
            for column, (low, high, mean) in enumerate(entries, first):
                bounds.append((low, high))
                self.ranged.append(column)
                if mean is not None:
                    self._sums.append((slice(column, column + 1), mean))
        self.bounded = all(low > -REMOTE and high < REMOTE for low, high in bounds)
        self._bounds, self.linear = np.array(bounds, float).T, np.array(linear)
        self._lay_out(durations)

    def _lay_out(self, durations: Array) -> None:
        rows, columns = self.shape = len(durations), len(self.linear)
        self.durations, self.times = durations, np.zeros(rows + 1)
        np.add.accumulate(durations, out=self.times[1:])
        bounds = self._bounds[:, None].repeat(rows, axis=1)
        self.low, self.high = bounds[0].ravel(), bounds[1].ravel()
        self.weight = durations.repeat(columns)
        self.group, self.totals = np.zeros(rows * columns, int), durations[:0]
        self.groups: Groups = None
        if self._sums:
            self._number_groups()

    def _number_groups(self) -> None:
        totals = [
            self.durations if mean is None else mean * self.times[-1:]
            for _, mean in self._sums
        ]
        self.totals = np.concatenate(totals)
        self.group[:], first = len(self.totals), 0
        for (columns, _), part in zip(self._sums, totals, strict=True):
            numbers = np.arange(first, first := first + len(part))
            self.group.reshape(self.shape)[:, columns] = numbers[:, None]
        members = self.group.argsort(kind="stable")
        ends = self.group[members].searchsorted(np.arange(first + 1))
        # Unsigned indices spare the kernels a test for negative ones.
        self.groups = members.view(np.uintp), ends.view(np.uintp), self.totals

    def _copy(self) -> "FeasibleSet":
        other = FeasibleSet.__new__(FeasibleSet)
        vars(other).update(vars(self))
        return other

    def coarser(self, merged: int) -> "FeasibleSet":
        """The set on a grid in which this many intervals at a time are one."""
        other, firsts = self._copy(), np.arange(0, self.shape[0], merged)
        other._lay_out(np.add.reduceat(self.durations, firsts))
        return other

    def separate(self) -> "FeasibleSet":
        """The same set, for a function in which intervals do not interact."""
        other = self._copy()
        other.linear = np.zeros_like(self.linear)
        return other

    def within(self, low: Array, high: Array) -> "FeasibleSet":
        """The same set with other, finite, bounds."""
        other = self._copy()
        other.low, other.high, other.bounded = low, high, True
        return other

    def holding(self, held: Any, vector: Array) -> "FeasibleSet":
        """The box in which the `held` entries, and all groups, stay at `vector`."""
        other, held = self._copy(), held | (self.group < len(self.totals))
        other.low, other.high = np.where(held, vector, [self.low, self.high])
        other.group, other.totals = 0 * self.group, self.totals[:0]
        if self.groups:
            # Empty groups rather than None, so that the same kernels serve.
            other.groups = *self.groups[:2], other.totals
        return other

    def project(self, point: Array, metric: Array | None = None) -> Array:
        """The feasible x that minimises Σ (x − point)² / metric."""
        out = np.empty(len(point))
        mobility = np.ones(len(point)) if metric is None else metric * self.weight
        project(
            self.low, self.high, self.weight, self.groups, point.copy(), mobility, out
        )
        return out

    def magnitude(self, vector: Array, default: float) -> Array:
        """The largest size in each column of `vector`; `default` if that is about 0."""
        size = np.maximum.reduce(np.abs(vector.reshape(self.shape)))
        size[size <= 1e-8] = default
        return size

    def box(self, around: Array, times: float = 1.0) -> tuple[Array, Array]:
        """Finite bounds; a remote one is put at `times` the magnitude of `around`."""
        if self.bounded:
            return self.low, self.high
        reach = times * np.tile(self.magnitude(around, 1.0), self.shape[0])
        low, high = self.low, self.high
        return (
            np.where(low > -REMOTE, low, np.maximum(low, around - reach)),
            np.where(high < REMOTE, high, np.minimum(high, around + reach)),
        )

    def keeps_totals(self, vector: Array) -> bool:
        """Whether `vector` meets every budget, and every simplex adds up to one."""
        spent, sizes = (
            np.bincount(self.group, self.weight * v)[: len(self.totals)]
            for v in (vector, abs(vector))
        )
        return bool((abs(spent - self.totals) <= 1e-9 * sizes).all())

    def on(self, bound: Array, vector: Array) -> Any:
        """Which entries lie on `bound`; projection leaves a group's just beside it."""
        if not self.groups:
            return vector == bound
        grouped = self.group < len(self.totals)
        return abs(vector - bound) <= 1e-14 * grouped * abs(vector[grouped]).max(
            initial=0
        )

    def on_bound(self, vector: Array) -> Any:
        """Which entries lie on either of their bounds."""
        return self.on(self.low, vector) | self.on(self.high, vector)

    def vertex(self, gradient: Array, around: Array) -> tuple[Array, Array]:
        """The Frank–Wolfe vertex, which minimises gradient · x within `box`, and the
        Lagrange multiplier of each entry's group (0 if it has none)."""
        low, high = self.box(around)
        vertex, multipliers = np.where(gradient > 0, low, high), np.zeros(len(low))
        if self.groups:
            prices = gradient / self.weight
            by_price = np.lexsort((prices, self.group)).view(np.uintp), *self.groups[1:]
            fill_knapsacks(
                low, high, self.weight, by_price, prices, vertex, multipliers
            )
        return vertex, multipliers

    def gap(self, vector: Array, gradient: Array) -> float:
        """The Frank–Wolfe gap, gradient · (vector − vertex), of chapter 11.

        It is zero exactly where the first-order conditions for a minimum hold.
        """
        vertex, _ = self.vertex(gradient, vector)
        return max(linear_decrease(gradient, vector, vertex), 0.0)

    def named(self, vector: Array) -> dict[str, Array]:
        """Each control's part of `vector`, with one entry or row per interval."""
        table = vector.reshape(self.shape)
        return {
            name: table[:, self.columns[name]].reshape(len(table), *allowed.shape)
            for name, allowed in self.problem.controls.items()
        }

    def schedule(self, vector: Array) -> Schedule:
        return Schedule._unchecked(self.durations, self.times, self.named(vector))

    def vector(self, schedule: Schedule) -> Array:
        """The feasible vector nearest to `schedule`, stretched to this horizon."""
        edges = self.times * (schedule.horizon / self.times[-1])
        parts = [schedule.averages(name, edges) for name in self.columns]
        return self.project(np.hstack([p.reshape(len(p), -1) for p in parts]).ravel())

    def refined(self, coarser: "FeasibleSet", vector: Array) -> Array:
        """A `vector` of the `coarser` set, prolonged and projected into this one."""
        return self.project(self.prolong(coarser, vector))

    def prolong(self, coarser: "FeasibleSet", values: Array) -> Array:
        """Carry `values`, a vector or one in each column, from a `coarser` grid.

        Each coarse interval is given the slope minmod(2 left, (left + right) / 2,
        2 right), where left and right are the slopes to its neighbours. This is the
        monotonised central limiter (van Leer, J. Comput. Phys. 23, 276, 1977). It
        follows a smooth control closely, and neither blurs a switch nor overshoots.
        The grids are the same, or the coarse one has at least three intervals.
        """
        if coarser.shape == self.shape:
            return values.copy()
        out = np.empty((len(self.weight), *values.shape[1:]))
        _prolong(coarser.times, self.times, values.ravel(), out.ravel())
        return out


@in_place
def _prolong(coarse: Array, fine: Array, values: Array, out: Array) -> None:
    rows, row = len(coarse) - 1, 0
    columns = len(values) // rows
    for k in range(len(fine) - 1):
        middle = (fine[k] + fine[k + 1]) / 2
        row += middle > coarse[row + 1]
        offset = middle - (coarse[row] + coarse[row + 1]) / 2
        # An interval at either end takes the slope of its neighbour.
        m = min(max(row, 1), rows - 2)
        to_left = (coarse[m + 1] - coarse[m - 1]) / 2
        to_right = (coarse[m + 2] - coarse[m]) / 2
        for j in range(columns):
            i = m * columns + j
            left = (values[i] - values[i - columns]) / to_left
            right = (values[i + columns] - values[i]) / to_right
            limit = 2 * min(abs(left), abs(right)) if left * right > 0 else 0.0
            slope = min(max((left + right) / 2, -limit), limit)
            out[k * columns + j] = values[row * columns + j] + slope * offset
