"""Two policies built on an optimum: neighbouring-optimal feedback, and re-planning."""

from __future__ import annotations

import copy
import functools
from typing import Any

import numpy as np

from .._autodiff.graph import Graph, arguments
from .._autodiff.layout import Layout
from .._autodiff.tracer import Tape
from .._validate import Array
from ..errors import InfeasibleError, SolverError
from ._model import Function
from ._ode.accuracy import checked_path
from ._ode.closed_loop import Checkpoints, Replay
from ._optimise.feasible_set import FeasibleSet
from .constraints import Always, Bounded
from .evaluation import TOLERANCE, evaluate
from .policy import Policy, budgets
from .problem import Problem
from .schedule import Schedule
from .solution import Solution
from .solver import solve

REPLANS = 10
# With fewer intervals left, a plan might be unable to meet its end conditions.
FEWEST_INTERVALS = 8
# The hidden input that holds the time at which a remaining problem starts.
START = "start of the plan"


class NeighbouringPolicy(Policy):
    """Neighbouring-optimal feedback (chapter 25): u = u*(t) + K(t) (x − x*(t)).

    The result is projected onto the bounds and simplices. A control that the optimum
    holds on a bound stays there, and so do parameters. A run lasts as long as the
    optimum, even if the horizon was free.
    """

    _middles: Array
    _places: Array
    _gains: Array
    _steps: Array
    _points: Array
    _feasible: FeasibleSet

    def __init__(self, best: Solution, edges: Array, gains: Array) -> None:
        problem, schedule = best.problem, best.schedule
        feasible = FeasibleSet(problem, np.ones(1))
        known = Checkpoints(best.times, best.states.reshape(len(best.times), -1))
        line = problem.timeline(schedule, edges)
        line, path = checked_path(
            Replay(problem, len(line.table), known), line, TOLERANCE
        )
        # The Bézier points of the cubic that has each step's states and rates.
        x, thirds = path.states[:, :-2], np.diff(path.times) / 3
        inside = path.times[:-1] + 1e-9 * thirds, path.times[1:] - 1e-9 * thirds
        early, late = (
            problem._apply(problem._flow, ends, line, t)[:, :-2] * thirds[:, None]
            for ends, t in zip((x[:-1], x[1:]), inside, strict=True)
        )
        vars(self).update(
            problem=problem,
            nominal=schedule,
            _middles=(edges[1:] + edges[:-1]) / 2,
            _places=np.arange(len(gains), dtype=float),
            _gains=np.concatenate([gains, gains[-1:]]),
            _steps=path.times.copy(),
            _points=np.stack([x[:-1], x[:-1] + early, x[1:] - late, x[1:]], axis=1),
            _feasible=feasible,
        )

    def _gain(self, t: Any) -> Array:
        """Interpolated linearly between the middles of the intervals."""
        place = np.interp(t, self._middles, self._places)
        below = place.astype(np.intp)
        share = (place - below)[..., None, None]
        return (1 - share) * self._gains[below] + share * self._gains[below + 1]

    def _optimal_state(self, t: float) -> Array:
        step = self._steps[1:-1].searchsorted(t, side="right")
        start, end = self._steps[step : step + 2]
        s = (t - start) / (end - start)
        weights = (1 - s) ** 3, 3 * s * (1 - s) ** 2, 3 * s * s * (1 - s), s**3
        return np.dot(weights, self._points[step])

    def _plan(self, state: Array, t: float, until: float, *_: Any) -> Schedule:  # type: ignore[override]
        nominal, feasible = self.nominal, self._feasible
        correction = self._gain(t) @ (state - self._optimal_state(t))
        first, last = nominal.interval_at(np.array([t, until]))
        rows = slice(first, last + 1)
        parts = (nominal[name][rows] for name in feasible.columns)
        table = np.hstack([part.reshape(len(part), -1) for part in parts]) + correction
        table = np.array([feasible.project(row) for row in table])
        values = {name: nominal[name][rows] for name in nominal.names}
        for name, columns in feasible.columns.items():
            values[name] = table[:, columns].reshape(values[name].shape)
        return _stretched(nominal.times[first + 1 : last + 1], nominal.horizon, values)


class ReplanningPolicy(Policy):
    """Model-predictive control (chapter 25): solve what remains of the problem.

    Each plan is a local minimum, found from the plan before it. Parameters keep their
    values, a free horizon is chosen anew, and a budget is what is left of it. If the
    constraints can no longer be met, the plan is the one that violates them least.
    """

    _updates = REPLANS
    _remainder: Problem
    _own_grid: bool

    def __init__(self, best: Solution) -> None:
        problem = best._posed
        vars(self).update(
            problem=problem,
            nominal=best.schedule,
            _remainder=_with_start(Problem.replace(problem, inputs=best.parameters)),
            _own_grid=best._own_grid,
        )

    def _plan(
        self,
        state: Array,
        t: float,
        until: float,
        latest: Schedule,
        spent: dict[str, Any],
        horizon: Any,
    ) -> Schedule:
        start = self.problem._start
        if t == 0 and np.array_equal(state, start):
            return self.nominal
        # A budget is a mean over the whole horizon, so that must then stay as it is.
        if not self.problem._has_free_horizon() or spent:
            horizon = latest.horizon
        end = horizon.high if isinstance(horizon, Bounded) else horizon
        if t >= end * (1 - 1e-8):
            return latest
        problem = self._remaining(state, t, spent, horizon)
        if not (problem.controls or problem._has_free_horizon()):
            return latest
        found, feasible = self._solve(problem, _tail(latest, t), t)
        values = {
            name: found[name]
            if name in problem.controls
            else latest[name][[0] * len(found.durations)]
            for name in latest.names
        }
        end = t + found.horizon if isinstance(horizon, Bounded) else end
        plan = _stretched(t + found.times[1:-1], end, values)
        if feasible or until <= t:
            return plan
        # That plan ignores the cost, so it serves only until the state is back inside.
        row, state = _return(problem, found)
        if not row or plan.times[row] >= until:
            return plan
        spent = {
            name: amount + np.tensordot(found.durations[:row], found[name][:row], 1)
            for name, amount in spent.items()
        }
        back = plan.times[row]
        rest = self._plan(state, back, back, plan, spent, horizon)
        first = rest.interval_at(back)
        return _stretched(
            np.append(plan.times[1 : row + 1], rest.times[first + 1 : -1]),
            rest.horizon,
            {k: np.concatenate([plan[k][:row], rest[k][first:]]) for k in plan.names},
        )

    def _remaining(
        self, state: Array, t: float, spent: dict[str, Any], horizon: Any
    ) -> Problem:
        """The problem from `state` at the time `t`, on a clock that starts there."""
        whole = self._remainder
        inputs: dict[str, Any] = {START: t}
        for name, value in whole.inputs.items():
            if isinstance(value, Schedule):
                inputs[name] = _tail(value, t)
        for name in budgets(whole):
            allowed = whole.inputs[name]
            left = (allowed.mean * horizon - spent[name]) / (horizon - t)
            mean = np.clip(left, allowed.low, allowed.high)
            inputs[name] = Bounded(allowed.low, allowed.high, mean)
        if isinstance(horizon, Bounded):
            shortest = 1e-6 * min(self.nominal.horizon, horizon.high - t)
            rest: Any = Bounded(max(horizon.low - t, shortest), horizon.high - t)
        else:
            rest = horizon - t
        # A model's own check could refuse a state that noise has reached.
        problem = Problem.replace(whole, horizon=rest, inputs=inputs)
        vars(problem)["_start"] = state
        return problem

    def _intervals(self, problem: Problem, start: Schedule) -> Array | None:
        """What is left of the grid, if that was given; otherwise `solve` chooses."""
        if not self._own_grid:
            return None
        count, free = len(self.nominal.durations), problem._has_free_horizon()
        fewest = max(min(FEWEST_INTERVALS, count), free * count // 2)
        starts, ends = _without_sliver(start)
        parts = -(-fewest // len(starts))
        durations = ((ends - starts) / parts).repeat(parts)
        return durations if free else durations * (problem.horizon / durations.sum())

    def _solve(
        self, problem: Problem, start: Schedule, t: float
    ) -> tuple[Schedule, bool]:
        """The plan, and whether it meets the constraints.

        It is sought from `start`, and if that fails, from the usual starts.
        """
        intervals = self._intervals(problem, start)
        nearest, outside = None, _starts_outside(problem, start)
        for warm in (start, None):
            try:
                found = solve(problem, intervals, start=warm, progress=False)
            except InfeasibleError as error:
                nearest = error.schedule
            except SolverError as error:
                failure = error
                # With no feasible plan the cost hardly counts, and need not settle.
                if outside and len(getattr(error, "history", ())):
                    nearest = vars(error)["history"].schedules[-1]
            else:
                return found.schedule, True
            if outside and nearest:
                break  # no other start can mend the state given
        if nearest:
            return nearest, False
        message = f"re-planning at t = {t:.6g} fails: {failure}"
        raise type(failure)(message, **vars(failure))


def _excess(problem: Problem, plan: Schedule, states: Array, times: Array) -> Array:
    """By how much each of the flat `states` breaks a state constraint, or zero."""
    line, excess = problem.timeline(plan), np.zeros(len(times))
    for limit in problem._constraints.values():
        function: Any = limit.function
        steered = any(problem._uses(function, name) for name in problem.controls)
        if isinstance(limit, Always) and not steered:
            values = problem._apply(function, states, line, times)
            beyond = np.maximum(limit.low - values, values - limit.high)
            excess = np.maximum(excess, beyond.reshape(len(times), -1).max(axis=1))
    return excess


def _starts_outside(problem: Problem, plan: Schedule) -> bool:
    """Whether the start itself breaks a state constraint."""
    if not problem.constraints:
        return False
    fixed = Problem.replace(problem, horizon=plan.horizon)
    first = {name: plan[name][0] for name in problem.controls}
    held = Schedule.constant(plan.horizon, **first)
    return bool(_excess(fixed, held, problem._start[None], np.zeros(1))[0] > 0)


def _return(problem: Problem, plan: Schedule) -> tuple[int, Array]:
    """The first interval that starts within the state constraints, and its state.

    It is interval zero if there is none.
    """
    try:
        path = evaluate(problem, plan, plan.times[:-1], tol=1e-7)
    except SolverError:
        return 0, problem._start
    states = path.states.reshape(len(path.times), -1)
    excess = _excess(path.problem, plan, states, path.times)
    row = int(np.argmax(excess <= 1e-3 * excess[0]))
    return row, states[row]


def _without_sliver(schedule: Schedule) -> tuple[Array, Array]:
    """The starts and ends of the intervals, with a very short first one merged."""
    times, durations = schedule.times, schedule.durations
    if len(durations) > 1 and durations[0] < 0.1 * durations[1]:
        times = np.delete(times, 1)
    return times[:-1], times[1:]


def _stretched(switches: Array, horizon: float, values: dict[str, Array]) -> Schedule:
    """The schedule with these `switches`, whose first row goes back to time zero."""
    times = np.concatenate([[0.0], switches, [horizon]])
    return Schedule._unchecked(np.diff(times), times, values)


def _tail(schedule: Schedule, t: float) -> Schedule:
    """What follows the time `t`, moved to start at zero; at least the last row."""
    first = schedule.interval_at(t)
    values = {name: schedule[name][first:] for name in schedule.names}
    left = schedule.horizon - t if t < schedule.horizon else schedule.durations[first]
    return _stretched(schedule.times[first + 1 : -1] - t, left, values)


@functools.lru_cache(maxsize=64)
def _delayed(function: Function, slot: int) -> Function:
    """`function`, with the input in `slot` added to the time that it reads."""
    if ("argument", 0, function.size - 1) not in function.graph.nodes:
        return function
    tape = Tape()
    *state, clock = arguments(tape, 0, function.size)
    now = clock + tape.write(("argument", 1, slot))
    results = function.graph.call(tape, [*state, now])[: function.count]
    return Function(Graph.of(tape, results), function.size, function.shape)


def _with_start(problem: Problem) -> Problem:
    """`problem` with the input `START`, so that every remainder shares its code."""
    layout, new = problem.input_layout, copy.copy(problem)
    vars(new).update(
        input_layout=Layout({**layout.shapes, START: ()}),
        _inputs={**problem._inputs, START: 0.0},
        _flow=_delayed(problem._flow, layout.size),
        _cost=_delayed(problem._cost, layout.size),
        _constraints={
            name: type(limit)(
                _delayed(limit.function, layout.size), limit.low, limit.high
            )
            for name, limit in problem._constraints.items()
        },
    )
    return new
