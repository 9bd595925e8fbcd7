"""All the inputs of a problem along time, in the form that kernels read."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ... import _validate
from ..._autodiff.layout import Layout
from ..._autodiff.routine import Routine, call, load_row
from ..._jit import in_place
from ..._validate import Array
from .._model import Function
from ..constraints import SLACK, Control
from ..schedule import SAME_TIME, Schedule


class Timeline(NamedTuple):
    """From ``edges[i]`` to ``edges[i + 1]``, ``values[slots]`` is ``table[i]``.

    The free controls come first among the `slots`, in the order of the inputs. Kernels
    write each row into `values` as they reach it.
    """

    edges: Array
    values: Array
    slots: Any
    table: Array

    def interval_at(self, times: Array) -> Any:
        """The interval that holds each time; a switch starts a new one."""
        return np.searchsorted(self.edges[1:-1], times, side="right")

    def edge_at(self, times: Array) -> Any:
        """The index of the edge at each of `times`, which were among the stops."""
        return self.edges[:-1].searchsorted(times * (1 - SAME_TIME))

    @property
    def middles(self) -> Array:
        """The middle of each interval."""
        return (self.edges[1:] + self.edges[:-1]) / 2

    def cut(self, stops: Array) -> "Timeline":
        """The same inputs, on intervals that also end at the `stops`."""
        if not len(stops):
            return self
        finer = self._replace(edges=merged_times([self.edges, stops], self.edges[-1]))
        return finer._replace(table=self.table[self.interval_at(finer.middles)])

    def including(self, slots: tuple[int, ...]) -> "Timeline":
        """The same inputs, with a column of the table for each of these `slots` too."""
        new = np.setdiff1d(slots, self.slots).astype(np.int64)
        table = np.hstack([self.table, np.tile(self.values[new], (len(self.table), 1))])
        return self._replace(slots=np.append(self.slots, new), table=table)

    def apply(self, routine: Routine, rows: Array, intervals: Any) -> Array:
        """The outputs of `routine` for each of `rows`, with its interval's inputs."""
        out = np.empty((len(rows), len(routine.graph.outputs)))
        routine.count(len(rows))
        _apply(routine.address, *self[1:], intervals, np.ascontiguousarray(rows), out)
        return out

    def pull_back(
        self,
        function: Function,
        slots: tuple[int, ...],
        states: Array,
        weights: Array,
        intervals: Any,
    ) -> tuple[Array, Array, Array]:
        """For each row, ``weights · function``, which is H for costates and the flow;
        its derivatives in the extended state; and those in the inputs in `slots`."""
        values, n = self.apply(function.forward(), states, intervals), function.size
        rows = np.hstack([states, values, weights])
        out = self.apply(function.backward(slots), rows, intervals)
        total = np.einsum("ki,ki->k", weights, values[:, : function.count])
        return total, out[:, :n], out[:, n:]


@in_place
def _apply(
    address: int,
    values: Array,
    slots: Any,
    table: Array,
    intervals: Any,
    rows: Array,
    out: Array,
) -> None:
    for i in range(len(rows)):
        load_row(values, slots, table, intervals[i])
        call(address, rows[i], values, out[i])


def subdivide(starts: Array, ends: Array, parts: int) -> Array:
    """The times that cut each interval into equal `parts`."""
    shares = np.arange(parts + 1) / parts
    return (starts[:, None] + (ends - starts)[:, None] * shares).ravel()


def build_timeline(
    inputs: Mapping[str, Any],
    layout: Layout,
    horizon: float,
    schedule: Schedule | None = None,
    stops: Array | None = None,
) -> Timeline:
    """Merge the switches of `schedule` with those of the given inputs.

    A free control that it does not give is left at zero, for an optimiser to fill in.
    """
    sources: dict[str, Schedule | None] = {
        name: None for name, value in inputs.items() if isinstance(value, Control)
    }
    values = np.zeros(layout.size)
    for name, value in inputs.items():
        if schedule is not None and name in schedule:
            sources[name] = schedule
        elif isinstance(value, Schedule):
            sources[name] = value
        elif name not in sources:
            given = value if isinstance(value, float) else value.ravel()
            values[layout.slices[name]] = given

    switches = [source.times for source in set(sources.values()) if source is not None]
    edges = merged_times([*switches, () if stops is None else stops], horizon)
    slots = [slot for name in sources for slot in layout.slots(name)]
    table, column = np.zeros((len(edges) - 1, len(slots))), 0
    for name, source in sources.items():
        first, column = column, column + len(layout.slots(name))
        if source is not None:
            rows = source[name][source.interval_at((edges[:-1] + edges[1:]) / 2)]
            table[:, first:column] = rows.reshape(len(table), -1)
    return Timeline(edges, values, np.array(slots, dtype=np.int64), table)


def merged_times(parts: list[Any], horizon: float) -> Array:
    """Zero, the times in `parts` that differ by more than rounding, and the horizon."""
    times = np.concatenate([[0.0], *parts])
    times.sort()
    later, apart = times[1:], 1 + SAME_TIME
    inside = later[(later > apart * times[:-1]) & (later < horizon / apart)]
    return np.concatenate([[0.0], inside, [horizon]])


def check_schedule(
    inputs: Mapping[str, Any], layout: Layout, horizon: float, schedule: Schedule | None
) -> None:
    """Raise unless `schedule` fits the inputs and gives every free control."""
    if schedule is not None:
        _check_values(inputs, layout, horizon, schedule)
    missing = [
        name
        for name, value in inputs.items()
        if isinstance(value, Control) and (schedule is None or name not in schedule)
    ]
    if missing:
        raise ValueError(f"schedule must give the free control {', '.join(missing)}")


def _check_values(
    inputs: Mapping[str, Any], layout: Layout, horizon: float, schedule: Schedule
) -> None:
    _validate.instance("schedule", schedule, Schedule)
    if abs(schedule.horizon - horizon) > SLACK * horizon:
        raise ValueError(
            f"the durations of schedule must add up to the horizon, {horizon:.10g}, "
            f"got {schedule.horizon:.10g}"
        )
    for name in schedule.names:
        _validate.choice("a control in schedule", name, *inputs)
        values, shape = schedule[name], layout.shapes[name]
        if values.shape[1:] != shape:
            raise ValueError(
                f"{name} in schedule must have shape {(len(values), *shape)}, "
                f"got {values.shape}"
            )
        if isinstance(inputs[name], Control):
            inputs[name].check(name, values)
