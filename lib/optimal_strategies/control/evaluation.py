"""The trajectory and cost of a given schedule or policy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _validate
from .._results import Brief, ByName, read_only
from .._validate import Array
from ._ode.accuracy import checked_path
from ._ode.closed_loop import Run, closed_loop, replay
from ._ode.failures import shaped
from ._ode.integrator import Integrator, Path
from ._ode.timeline import Timeline
from .policy import as_policy
from .problem import Problem
from .schedule import Schedule, as_schedule

TOLERANCE = 1e-10


@dataclass(frozen=True, repr=False, eq=False)
class Trajectory(Brief, ByName):
    """What a schedule leads to.

    ``result[name]`` gives a part of the state, or an observable, at all the `times`,
    and ``result.keys()`` lists the names. It serves wherever its schedule would.

    Attributes
    ----------
    problem : Problem
    schedule : Schedule or None
        Under a policy, the controls that it chose.
    cost : float
        The final cost plus the integral of the running cost.
    times : ndarray, shape (k,)
    states : ndarray, shape (k, ...)
        One state per time, flattened if it has named parts.
    final : array or dict
        The state at the horizon, in the form of ``x0``.
    """

    problem: Problem = field(repr=False)
    schedule: Any
    cost: float
    times: Array = field(repr=False)
    states: Array
    final: Any = field(repr=False)

    def keys(self) -> tuple[str, ...]:
        """List what can be read as ``result[name]``.

        Returns
        -------
        tuple of str
            The parts of the state, then the observables.
        """
        return (*self.problem.state_layout.shapes, *self.problem.observables)

    def __getitem__(self, name: str) -> Array:
        problem, layout = self.problem, self.problem.state_layout
        _validate.choice("name", name, *self.keys())
        flat = self.states.reshape(len(self.times), -1)
        if name in layout.shapes:
            return layout.part(flat, name)
        values = problem.measure(
            name, flat, problem.timeline(self.schedule), self.times
        )
        undefined = np.isnan(values.reshape(len(values), -1)).any(axis=1)
        if undefined.any():
            raise ValueError(
                f"{name} is not defined at t = {self.times[undefined][0]:g}; "
                "resample at other times"
            )
        return values

    def resample(self, times: int | ArrayLike) -> Trajectory:
        """Report the same trajectory at other times.

        Parameters
        ----------
        times : int or array
            As for `evaluate`.

        Returns
        -------
        Trajectory
        """
        return evaluate(self.problem, self.schedule, times=times)


@dataclass(frozen=True, repr=False, eq=False)
class ClosedLoop(Trajectory):
    """What a policy leads to. In an unstable model its schedule alone may not."""

    _run: Run = field(repr=False)

    def resample(self, times: int | ArrayLike) -> Trajectory:
        """See `Trajectory.resample`; the policy is not consulted again."""
        stops = _validate.times(times, self.problem.horizon)
        line, path, _ = replay(self._run, stops, TOLERANCE)
        fields = trajectory_fields(self.problem, self.schedule, line, path, stops)
        return ClosedLoop(**fields, _run=self._run)


def trajectory_fields(
    problem: Problem, schedule: Any, line: Timeline, path: Path, times: Array
) -> dict[str, Any]:
    """The fields of a `Trajectory` at `times`, which are edges of the timeline."""
    return {
        "problem": problem,
        "schedule": schedule,
        "cost": path.cost,
        "times": read_only(times),
        "states": shaped(
            problem, path.states.take(path.step_at(line.edge_at(times)), 0)
        ),
        "final": problem._recorder.present(path.states[-1]),
    }


def evaluate(
    problem: Problem,
    schedule: Schedule | Trajectory | Callable[..., Any] | None = None,
    times: int | ArrayLike | None = None,
    tol: float = TOLERANCE,
    *,
    updates: int | None = None,
) -> Trajectory:
    """Integrate a problem under a given schedule, or under feedback.

    Dormand-Prince steps land on every switch and resolve any forcing. The cost is
    checked against a second integration, and is true to one part in 10⁶. If there is no
    cost, the states are checked instead, each relative to its largest size.

    Parameters
    ----------
    problem : Problem
    schedule : Schedule, Solution, Policy or function, optional
        Holds every free control, and may override given inputs. Bounds are checked;
        budgets and constraints are not, so that a rival may break them. It fixes a
        free horizon, and a policy that re-plans chooses that anew as it goes. A
        function takes ``(x, t)``, with x in the form of ``x0``, and returns a dict of
        controls. It may be asked about any state and time, in any order.
    times : int or array, optional
        Where to report the state: a number of equally spaced times (at most 10⁶), or
        the times themselves. By default, at the start, the switches and the end.
    tol : float
        The relative error allowed in each step, from 1e-14 to 1e-2. Above 1e-8 it asks
        for a rough cost, without the second integration.
    updates : int, optional
        At how many equally spaced times, up to 10⁶, a policy sees the state. In
        between, a function's controls are held, and a `Policy` follows its latest plan.
        By default one that re-plans does so ten times, and other feedback is
        continuous: updates are refined until they move the cost by under 1e-4 of it.

    Returns
    -------
    Trajectory

    Raises
    ------
    DivergenceError
        If the state diverges, a function is undefined, or the model is so stiff that
        its steps would fill 160 MB. The message says which.
    ConvergenceError
        If the model is too unstable for that check, or continuous feedback would need
        more than 200,000 updates.

    Examples
    --------
    >>> from optimal_strategies import control
    >>> inputs = {"rate": control.Bounded(0, 1)}
    >>> decay = control.Problem(lambda x, rate: -rate * x, None, 1.0, 2.0, inputs)
    >>> run = control.evaluate(decay, control.Schedule([1.0, 1.0], rate=[1.0, 0.5]))
    >>> run.states.round(4).tolist()
    [1.0, 0.3679, 0.2231]

    Under the feedback rate = x, the state is 1/(1 + t).

    >>> round(float(control.evaluate(decay, lambda x, t: {"rate": x}).final), 3)
    0.333
    """
    _validate.instance("problem", problem, Problem)
    tol = _validate.number("tol", tol, 1e-14, 1e-2)
    if policy := as_policy(problem, schedule, updates):
        count = policy._updates if updates is None else int(updates)
        run, line, path = closed_loop(problem, policy, count, tol)
        fields = trajectory_fields(
            run.problem, run.schedule, line, path, run.schedule.times
        )
        found = ClosedLoop(**fields, _run=run)
        return found if times is None else found.resample(times)
    schedule = None if schedule is None else as_schedule("schedule", schedule)
    problem = problem._over(schedule)
    stops = None if times is None else _validate.times(times, problem.horizon)
    line = problem.timeline(schedule, stops)
    shown = line.edges if stops is None else stops
    line, path = checked_path(Integrator(problem, len(line.table), False), line, tol)
    return Trajectory(**trajectory_fields(problem, schedule, line, path, shown))
