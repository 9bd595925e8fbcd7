"""The best schedule that can be found for a problem."""

from __future__ import annotations

import dataclasses
import math
import numbers
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _validate
from .._progress import Progress
from .._threads import Seed, generators
from .._validate import Array
from ..errors import ConvergenceError, DivergenceError, SolverError
from ._ode.discrete import whole_steps
from ._optimise.descent import UNBOUNDED, UNFINISHED
from ._optimise.single_shooting import by_single_shooting
from ._request import Request
from ._shooting.multiple_shooting import by_multiple_shooting, fits, is_unstable
from .constraints import SLACK
from .evaluation import Trajectory
from .problem import Problem
from .schedule import Schedule, as_schedule
from .solution import Solution

INTERVALS = 100
STARTS = 8
MAX_UNKNOWNS = 10**5


def _columns(problem: Problem) -> int:
    return sum(math.prod(allowed.shape) for allowed in problem.controls.values())


def _most_intervals(problem: Problem) -> int:
    columns = _columns(problem)
    if columns == 0 and not problem._has_free_horizon():
        raise ValueError(
            "problem has no free control; make an input Bounded or Simplex"
        )
    return max(MAX_UNKNOWNS // max(columns, 1), 1)


def _durations(problem: Problem, intervals: Any) -> Array:
    most = _most_intervals(problem)
    intervals = min(INTERVALS, most) if intervals is None else intervals
    if problem._has_free_horizon():
        problem = Problem.replace(problem, horizon=1.0)
        if not isinstance(intervals, numbers.Number):
            shares = _validate.array("intervals", intervals, 1e-300, shape=(None,))
            intervals = shares / shares.sum()
    if isinstance(intervals, (int, numbers.Number)):
        count = _validate.integer("intervals", intervals, 1, most)
        return np.full(count, problem.horizon / count)
    limits = 1e-10 * problem.horizon, 2 * problem.horizon
    durations = _validate.array("intervals", intervals, *limits, shape=(None,))
    _validate.integer("the number of intervals", len(durations), 1, most)
    if abs(durations.sum() / problem.horizon - 1) > SLACK:
        raise ValueError(
            f"intervals must be a count, or durations that add up to the horizon, "
            f"{problem.horizon:g}; they add up to {durations.sum():g}"
        )
    return durations * (problem.horizon / durations.sum())


def _warm_start(problem: Problem, start: Any) -> Schedule:
    schedule = as_schedule("start", start)
    for name, allowed in problem.controls.items():
        if name not in schedule or schedule[name].shape[1:] != allowed.shape:
            raise ValueError(f"start must give {name}, with shape {allowed.shape}")
    return schedule


def _check_damping(method: str, damping: Any) -> Any:
    if damping is None:
        return None
    if method != "sweep":
        raise ValueError('damping must be None unless method="sweep"')
    if isinstance(damping, str):
        return _validate.choice("damping", damping, "harmonic")
    return _validate.number("damping", damping, 0.0, 1.0, above=True)


def _after_stall(request: Request, error: SolverError) -> Solution:
    """Multiple shooting, from where single shooting met this `error`, if it can help.

    It does not mind an unstable model, a steep penalty or a minimum on a kink.
    """
    problem, history = request.problem, getattr(error, "history", None)
    hopeless = getattr(error, "trouble", "") in (UNBOUNDED, UNFINISHED)
    if isinstance(error, DivergenceError):
        size = max(np.abs(problem._start).max(), 1.0)
        hopeless = np.abs(error.states).max() < 1e3 * size
    if hopeless or not fits(request):
        raise error
    warm = [*request.warm, history._last()] if history else request.warm
    try:
        return by_multiple_shooting(dataclasses.replace(request, warm=warm))
    except SolverError as second:
        raise (error if isinstance(error, DivergenceError) else second) from None


def solve(
    problem: Problem,
    intervals: int | ArrayLike | None = None,
    *,
    starts: int | None = None,
    start: Schedule | Trajectory | None = None,
    seed: Seed = 0,
    tol: float = 1e-6,
    method: str = "direct",
    damping: float | str | None = None,
    max_iterations: int = 5000,
    progress: bool = True,
) -> Solution:
    """Minimise the cost over schedules that are constant on each interval.

    The direct method is single shooting with projected L-BFGS (chapter 11). A problem
    with constraints, parameters or a free horizon goes to multiple shooting with an
    interior-point method (chapter 24). So does a very unstable linear-quadratic one,
    and one on which L-BFGS stalls. That method takes 200 states and controls together.
    The cost is checked by finer steps, and is no higher than a warm start's.
    Constraints hold to 1e-6 of their scale at all times.

    Parameters
    ----------
    problem : Problem
    intervals : int or array, optional
        A number of equal intervals, or their durations; 1 gives the best constant.
        Intervals times entries of the free controls may not pass 10⁵. By default 100,
        which are cut up if that is needed to come within 1e-3 of the cost on a
        continuum. With a free horizon, durations count as shares of it.
    starts : int, optional
        From 1 to 1000: a constant, then extreme orderings and ramps, then random
        schedules. By default 8, or 1 for a warm start or a sweep. With more than one,
        smaller schedules are tried as well, and the best is tried with whole intervals
        switched where that would lower the Hamiltonian.
    start : Schedule or Solution, optional
        A warm start, on any grid. It is stretched to the horizon and moved within the
        bounds, and counts as the first of the `starts`.
    seed : int or numpy.random.Generator
        For the starts after the first.
    tol : float
        The relative accuracy sought in the cost of a local minimum, from 1e-12 to 0.1.
    method : "direct" or "sweep"
        Quasi-Newton descent on the exact gradient, or the forward-backward sweep.
    damping : float or "harmonic", optional
        The share of the way that a sweep goes to the minimum of the Hamiltonian: 1 is
        the plain sweep, and "harmonic" is 2/(k + 3) at sweep k. These may never settle.
        By default the damping adapts so that the sweep converges.
    max_iterations : int
        For each start and grid.
    progress : bool
        Show a progress bar once a run has taken two seconds.

    Returns
    -------
    Solution

    Raises
    ------
    DivergenceError
        If no start can be integrated.
    ConvergenceError
        If the best schedule seen did not settle or fails a check, or the cost has no
        lower bound. It says why, and carries the ``history``.
    InfeasibleError
        If no start leads to a schedule that meets the constraints. It names them.
    SolverError
        If a function has a jump that moves with the state or a free control.

    Examples
    --------
    The least ∫ (x² + u²) dt over one unit of time, for x' = u from x = 1, is tanh 1.

    >>> from optimal_strategies import control
    >>> problem = control.Problem(
    ...     lambda x, u: u, x0=1.0, horizon=1.0, inputs={"u": control.Bounded()},
    ...     running_cost=lambda x, u: x**2 + u**2,
    ... )
    >>> round(control.solve(problem).cost, 4)
    0.7616

    The least time in which a force of at most 1 moves a unit mass by 1 is 2.

    >>> cart = control.Problem(
    ...     lambda x, u: [x[1], u], lambda x, t: t, [1.0, 0.0], control.Bounded(0, 10),
    ...     {"u": control.Bounded(-1, 1)},
    ...     constraints={"rest": control.AtEnd(lambda x: x, low=0, high=0)},
    ... )
    >>> round(control.solve(cart).horizon, 4)
    2.0
    """
    _validate.instance("problem", problem, Problem)
    durations = whole_steps(problem, _durations(problem, intervals))
    method = _validate.choice("method", method, "direct", "sweep")
    damping = _check_damping(method, damping)
    tol = _validate.number("tol", tol, 1e-12, 0.1)
    max_iterations = _validate.integer("max_iterations", max_iterations, 1, 10**7)
    if starts is None:
        starts = STARTS if start is None and method == "direct" else 1
    starts = _validate.integer("starts", starts, 1, 1000)
    schedules = [] if start is None else [_warm_start(problem, start)]
    _validate.instance("progress", progress, bool, np.bool_)
    if method == "sweep" and problem._is_constrained():
        raise ValueError(
            'method must be "direct" with constraints, parameters or a free horizon'
        )

    with closing(Progress(progress)) as bar, np.errstate(all="ignore"):
        request = Request(
            problem, durations, intervals is not None, _most_intervals(problem),
            schedules, starts, tol, max_iterations, bar.tick, *generators(seed, 1),
        )  # fmt: skip
        if problem._is_constrained() or (method == "direct" and is_unstable(request)):
            return by_multiple_shooting(request)
        try:
            return by_single_shooting(request, method, damping)
        except (ConvergenceError, DivergenceError) as error:
            return _after_stall(request, error)
