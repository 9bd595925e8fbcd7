"""Tell why multiple shooting failed: a jump, an undefined model, or the constraints."""

import numpy as np

from ...errors import ConvergenceError, DivergenceError, InfeasibleError
from .._dependence import VARYING_INPUT, dependence
from .._ode.jumps import points_on, refuse_distant_drops, refuse_jumps_between
from .._optimise.feasible_set import FeasibleSet
from ..constraints import Always
from ..history import History
from ..problem import Problem
from ..schedule import Schedule
from .interior_point import INFEASIBLE, UNDEFINED, InteriorPoint
from .stages import free_slots
from .verification import Checked


def refuse_jumps(methods: list[InteriorPoint]) -> None:
    """Raise if a function jumps along one of these paths, or between their ends."""
    stages, ends = methods[0].stages, []
    if not stages.may_jump:
        return
    for method in methods:
        line, states, pieces = method.programme.points(method.nodes)
        points = np.hstack([states, line.table[pieces]])
        refuse_jumps_between(
            stages.problem, stages.flow, line, stages.slots, points, stages.flow_names
        )
        ends += [points[-1]]
    refuse_jumps_between(
        stages.problem, stages.final, line, stages.slots,
        np.array([*ends, points[0]]), stages.final_names,
    )  # fmt: skip


def refuse_drops(problem: Problem, found: Checked) -> None:
    """Raise if a cost drops somewhere that no start has reached."""
    slots = free_slots(problem)
    if slots:
        feasible = FeasibleSet(found.problem, np.ones(1))
        walk, bounds = points_on(found.line, found.path), (feasible.low, feasible.high)
        refuse_distant_drops(problem, found.line, slots, walk, np.array(bounds))


def refuse_broken_start(problem: Problem, schedule: Schedule) -> None:
    """Raise if x0 breaks a path constraint, whatever the controls are."""
    fixed = problem._over(schedule)
    free = free_slots(problem)
    for name, limit in problem.constraints.items():
        if not isinstance(limit, Always):
            continue
        function = limit.function
        line, masks = fixed.timeline(schedule), dependence(function, free)
        values = fixed._apply(function, [problem._start], line, 0.0)[0]
        given = [
            not masks[i] & VARYING_INPUT
            for i in function.graph.outputs[: function.count]
        ]
        excess = np.ravel(np.maximum(limit.low - values, values - limit.high)) * given
        if (
            excess
            > 6e-7 * np.abs(np.ravel(values)) + 1e-12 * np.abs(problem._start).max()
        ).any():
            raise InfeasibleError(
                f"x0 breaks the constraint {name}, by {excess.max():.3g}",
                schedule=schedule,
                violations={name: float(excess.max())},
            )


def violations(method: InteriorPoint) -> dict[str, float]:
    """By how much each constraint is broken, the worst for its scale first."""
    names, kind = (
        method.stages.path.names + method.stages.end.names,
        method.programme.kind,
    )
    excess = method.programme.excess(method.shot)
    found: dict[str, float] = {}
    for row in np.argsort(-excess / method.row_scales):
        if excess[row] > 20 * method.tolerances[row] + method.leeway[row]:
            found.setdefault(names[kind[row]], float(excess[row]))
    return found


def raise_if_failed(method: InteriorPoint, history: History) -> None:
    """Raise the error for the trouble that `method` met, if any."""
    programme, nodes = method.programme, method.nodes
    if not method.trouble:
        return
    if method.trouble == UNDEFINED:
        raise DivergenceError(
            f"every start fails: {UNDEFINED}",
            times=programme.times * programme.stretch(nodes),
            states=nodes[:, : method.stages.problem.state_layout.size],
        )
    refuse_jumps([method])
    refuse_broken_start(method.stages.problem, programme.schedule(nodes))
    broken = violations(method)
    listed = ", ".join(f"{name} by {by:.3g}" for name, by in broken.items())
    if method.trouble == INFEASIBLE:
        raise InfeasibleError(
            "no schedule was found that meets the constraints; the nearest misses "
            + (listed or "them narrowly"),
            schedule=programme.schedule(nodes),
            violations=broken,
        )
    # While the intervals do not join up, their cost is that of no schedule.
    gaps = np.abs(method.defects) / method.scales.nodes[: method.stages.n]
    cost = f", of cost {method.cost:.6g}," * bool(gaps.sum() < 1e-4)
    raise ConvergenceError(
        f"the best schedule found{cost} is not known to be a "
        f"minimum: {method.trouble}{listed and '. It misses ' + listed}"
        + f". Its horizon is {programme.horizon(nodes):.3g}"
        * method.stages.free_horizon
        + ". If the model clips a control, give the limits as its bounds instead"
        * method.stages.has_control_kinks,
        history=history,
    )
