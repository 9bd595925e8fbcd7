"""Multiple shooting: an optimal control problem as a nonlinear programme.

Each interval k has its own start z_k and controls u_k, which make row k of the `nodes`.
The programme is to minimise Σ ℓ_k, subject to z_{k+1} = F_k(z_k, u_k), to the rows of
the constraints, and to the bounds. No error can grow for longer than one interval.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from ..._validate import Array
from .._ode.timeline import Timeline
from ..schedule import Schedule
from .segments import shoot
from .stages import Stages, entries_read

# Kernels return after about this many operations, so that Ctrl-C is heard.
OPERATIONS_PER_CALL = 10**8
UNCHAINED = np.empty(0, bool)


class Shot(NamedTuple):
    """What `shoot` gives: (F, ℓ) for each node, the rows c, and the gradients."""

    ends: Array
    rows: Array
    gradients: Array

    @property
    def cost(self) -> float:
        return float(self.ends[:, 0, -1].sum())


class Transcription:
    """The programme of `stages` on intervals that end at `times`.

    The edges of `line` cut them into cells. Its table holds zero for the controls.

    Attributes
    ----------
    firsts, row_firsts : arrays
        The first cell, and the first row, of each node.
    counts, shares : arrays
        The number of cells in each interval, and its share of the horizon.
    kind : array
        For each row, its place among the rows of one cell followed by those of the end.
    """

    def __init__(self, stages: Stages, times: Array, line: Timeline) -> None:
        """`line` must have an edge at each of the `times`."""
        self.stages, self.times, self.line = stages, times, line
        self.firsts = line.edge_at(times)
        self.counts = self.firsts[1:] - self.firsts[:-1]
        self.shares = (times[1:] - times[:-1]) / times[-1]
        each, at_end = len(stages.path.value), len(stages.end.value)
        along = each * len(line.table)
        self.kind = np.arange(along + at_end)
        self.kind[:along] %= max(each, 1)
        self.kind[along:] += each - along
        self.equal = stages.equal[self.kind]
        self.row_firsts = np.concatenate([each * self.firsts, [len(self.kind)]])
        self._columns = np.array(stages.slots, np.int64)

    @property
    def row_weights(self) -> Array:
        """A third of its cell's share of the horizon for a row, or 1 at the end."""
        edges, weights = self.line.edges, np.ones(len(self.kind))
        shares = (edges[1:] - edges[:-1]) / (3 * edges[-1])
        weights[: self.row_firsts[-2]] = shares.repeat(len(self.stages.path.value))
        return weights

    def cut(self, parts: Any) -> "Transcription":
        """The same, with every cell of interval k cut into ``parts[k]``."""
        counts = (parts + 0 * self.counts).repeat(self.counts)
        ends = np.concatenate([[0], counts.cumsum()])
        edges = np.interp(np.arange(ends[-1] + 1), ends, self.line.edges)
        line = self.line._replace(edges=edges, table=self.line.table.repeat(counts, 0))
        return Transcription(self.stages, self.times, line)

    def stopping_at(self, stops: Array) -> "Transcription":
        """The same, with cells that also end at the `stops`."""
        # A stop can take the place of an edge that is all but equal to it.
        line = self.line.cut(stops).cut(self.times)
        return Transcription(self.stages, self.times, line)

    @functools.cached_property
    def halved(self) -> "Transcription":
        """The same, with every cell cut in two."""
        return self.cut(2)

    def points(self, nodes: Array) -> tuple[Timeline, Array, Any]:
        """A timeline with the controls in it, and each node's row and piece on it."""
        line, stages = self.line, self.stages
        table = line.table.copy()
        columns = [line.slots.tolist().index(slot) for slot in stages.slots]
        table[:, columns] = nodes[:-1, stages.n :].repeat(self.counts, axis=0)
        states = np.column_stack([nodes[:, : stages.n], 0 * self.times, self.times])
        return line._replace(table=table), states, self.firsts.clip(0, len(table) - 1)

    def shot(
        self,
        nodes: Array,
        multipliers: tuple[Array, Array] | None = None,
        differences: Array | None = None,
        chained: Any = UNCHAINED,
        columns: tuple[int, ...] | None = None,
        known: Shot | None = None,
    ) -> Shot:
        """Shoot from the `nodes`; the states of `chained` ones are overwritten.

        With `multipliers`, the costates and y, there are gradients. With `differences`
        there are Jacobians and Hessians too, which may be `known` from another shot.
        Other `columns` than the controls' must be among the slots of the timeline.
        """
        stages, (count, d), n = self.stages, nodes.shape, self.stages.n
        runs = 1 if differences is None else 1 + d
        costates, y = multipliers or (np.empty((0, n)), self.times)
        if known:
            shot = Shot(*map(np.copy, known))
        else:
            shot = Shot(
                np.zeros((count, runs, n + 1)),
                np.zeros((len(self.kind), runs)),
                np.zeros((count, runs, d if multipliers else 0)),
            )
        if runs > 1 and not known:
            # A state that nothing reads passes through unchanged.
            shot.ends.reshape(count, -1)[:-1, n + 1 : (n + 1) ** 2 : n + 2] = 1.0
        differ = differences is not None and not known
        for first, stop, function, moved, given, work in self._calls:
            forward = function.forward()
            back = function.backward(columns or stages.slots) if multipliers else None
            arguments: Any = (
                forward.address, back.address if back else 0, *given,
                self._columns if columns is None else np.array(columns),
                nodes, costates, y, moved if differ else moved[:0],
                nodes if differences is None else differences, *shot,
                work, np.empty((3, d + 2)), function.count, first, stop, chained,
            )  # fmt: skip
            shoot(*arguments)
            if not first:
                calls = 4 * stages.steps * len(self.line.table)
                for routine in (forward, back) if back else (forward,):
                    routine.count(calls * (1 + differ * len(moved)))
        return shot

    @functools.cached_property
    def _calls(self) -> list[tuple[Any, ...]]:
        """For each call of `shoot`, the arguments that no shot changes."""
        stages, count, calls = self.stages, len(self.times), []
        along = self.row_firsts[-2]
        for function, rows, begin, stop, cells in (
            (stages.flow, stages.path, 0, count - 1, self.counts.max()),
            (stages.final, stages.end, count - 1, count, 1),
        ):
            moved = entries_read(function, stages.slots)
            given = *self.line, self.firsts, *rows[:3], along, stages.steps
            work = np.empty((9 * cells, function.width))
            operations = 27 * cells * (1 + len(moved)) * len(function.graph.nodes)
            stride = 1 + OPERATIONS_PER_CALL // operations
            calls += [
                (first, min(first + stride, stop), function, moved, given, work)
                for first in range(begin, stop, stride)
            ]
        return calls

    def excess(self, shot: Shot) -> Array:
        """By how much each row is broken; negative where it has room."""
        rows = shot.rows[:, 0]
        return np.where(self.equal, np.abs(rows), rows)

    def horizon(self, nodes: Array) -> float:
        """The final time of the real problem."""
        stages = self.stages
        return float(nodes[0, stages.n - 1] if stages.free_horizon else self.times[-1])

    def stretch(self, nodes: Array) -> float:
        """The real time that passes in one unit of `times`."""
        return self.horizon(nodes) / self.times[-1]

    def inputs(self, nodes: Array) -> Array:
        """A row of flat inputs for each interval, right in the free ones."""
        stages = self.stages
        table = np.zeros((len(nodes) - 1, stages.problem.input_layout.size))
        table[:, [*stages.pinned]] = [*stages.pinned.values()]
        table[:, stages.slots] = nodes[:-1, stages.n :]
        chosen = nodes[0, stages.chosen :]
        table[:, stages.parameters] = chosen[: len(stages.parameters)]
        for slots in stages.sums:
            table[:, slots] /= table[:, slots].sum(axis=1, keepdims=True)
        return table

    def schedule(self, nodes: Array) -> Schedule:
        """The controls and parameters of the `nodes`, in real time."""
        problem, table = self.stages.problem, self.inputs(nodes)
        values = {k: problem.input_layout.part(table, k) for k in problem.controls}
        times = self.times * self.stretch(nodes)
        return Schedule._unchecked(np.diff(times), times, values)
