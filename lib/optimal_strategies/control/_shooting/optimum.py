"""What a `Solution` shows of a minimum that multiple shooting found."""

from typing import Any, NamedTuple

import numpy as np

from ..._results import read_only, unwrap
from ..._validate import Array
from .._ode.failures import shaped
from ..constraints import Always
from ..evaluation import trajectory_fields
from .descent import Minimum
from .interior_point import InteriorPoint, Iterate
from .transcription import Transcription


class Optimum(NamedTuple):
    """What a solution keeps: the `programme`, its `iterate`, and if it `restarted`."""

    programme: Transcription
    iterate: Iterate
    restarted: bool

    def gradient(self, slots: tuple[int, ...]) -> Array:
        """The derivative of each node's term of the Lagrangian in the given `slots`."""
        old, (nodes, costates, y, _) = self.programme, self.iterate
        line = old.points(nodes)[0].including(slots)
        states = np.hstack(
            [nodes[:, : old.stages.n], np.zeros((len(nodes), len(slots)))]
        )
        programme = Transcription(old.stages, old.times, line)
        shot = programme.shot(states, (costates, y), columns=slots)
        return shot.gradients[:, 0, old.stages.n :]


def _multipliers(method: InteriorPoint) -> dict[str, Any]:
    """Each row's multiplier, signed by its side, summed over each interval."""
    programme, stages = method.programme, method.stages
    # A row that nothing can move, as at the given start, has no price.
    moved = method.shot.rows[:, 1:] != 0
    moved[: programme.row_firsts[1], : stages.chosen] = False
    along, at_end = np.split(method.y * moved.any(axis=1), programme.row_firsts[-2:-1])
    along = along.reshape(len(programme.line.table), -1)
    tables = {True: np.add.reduceat(along, programme.firsts[:-1]), False: at_end}
    found = {}
    for name, limit in stages.problem.constraints.items():
        always = isinstance(limit, Always)
        rows, table = stages.path if always else stages.end, tables[always]
        own = np.array(rows.names) == name
        entries = np.eye(limit.function.count)[rows.entry[own]] * rows.sign[own, None]
        values = table[..., own] @ entries
        found[name] = unwrap(
            read_only(values.reshape(values.shape[:-1] + limit.function.shape))
        )
    return found


def solution_fields(minimum: Minimum) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields of a `Solution`, and those that it has as a `Sensitivity`."""
    method, (problem, schedule, line, path, restarted) = minimum
    stages, layout, n = method.stages, problem.input_layout, len(problem._start)
    fields = trajectory_fields(problem, schedule, line, path, schedule.times)
    fields["multipliers"] = _multipliers(method)
    fields["_optimum"] = Optimum(method.programme, method.iterate, restarted)

    costates = np.zeros((len(method.nodes), n + 2))
    costates[:, :n] = method.costates[:, :n]
    costates[0, :n] = method.shot.gradients[0, 0, :n]
    slots = [*stages.slots, *stages.pinned]
    table = np.zeros((len(schedule.durations), layout.size))
    table[:, stages.slots] = method.gradient[:-1, stages.n :]
    if stages.pinned:
        table[:, [*stages.pinned]] = fields["_optimum"].gradient((*stages.pinned,))[:-1]
    names = [name for name in schedule.names if layout.slots(name)[0] in slots]
    rates = table / schedule.durations[:, None]
    return fields, {
        "costates": shaped(problem, costates),
        "gradient": {name: read_only(layout.part(table, name)) for name in names},
        "switching": {name: read_only(layout.part(rates, name)) for name in names},
        "residual": method.residual,
    }
