"""Direct single shooting, from the starts to a `Solution`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..._results import read_only
from ..._validate import Array
from ...errors import ConvergenceError, SolverError
from .._ode.accuracy import resolution
from .._ode.timeline import build_timeline
from .._request import Request
from ..evaluation import TOLERANCE, trajectory_fields
from ..solution import Solution
from .convergence import Confirmed, Optimiser, Run
from .cost_scale import CostScale
from .feasible_set import FeasibleSet
from .grid import refine
from .multistart import Multistart
from .starts import middle, other_starts


def _search(
    search: Multistart,
    warm: list[Array],
    cold: list[Array],
    sweep: Callable[[Array], Run] | None,
    request: Request,
) -> tuple[list[Run], Confirmed]:
    """What became of each start, and the best minimum."""
    search.check_for_jumps(search.objective, warm)
    search.check_for_jumps(search.first, cold)
    if sweep:
        runs = search.settle([*map(sweep, warm + cold)])
    else:
        runs = search.settle([*map(search.warm, warm), *search.cold(cold)])
    thorough = len(runs) > 1 and not sweep
    best = search.best(runs + search.from_a_constant(runs) if thorough else runs)
    search.check_for_distant_jumps(best)
    if thorough:
        best = search.best([search.improve(search.widen(best, request.rng))])
    try:
        found = search.confirm(best)
    except SolverError as error:
        failure = f"the best schedule found fails its check: {error}"
        raise ConvergenceError(failure, history=best.history) from None
    for vector in warm:
        found = search.no_worse_than(vector, found)
    return runs, found


def _yardstick(search: Optimiser, found: Confirmed) -> float:
    """What the diagnostics are relative to; a cost of zero would make them noise."""
    scale = search.size(found.run, 1e-3)
    if scale < 1e-6 * abs(found.run.history.costs[0] - search.scale.offset):
        zero = resolution(search.scale.problem, found.line, found.path)
        return (1e9 * zero or 1.0) if scale <= zero else scale
    return scale or 1.0


def by_single_shooting(request: Request, method: str, damping: Any) -> Solution:
    """Descend from every start, by L-BFGS or by the sweep, and refine the grid."""
    problem, starts, tol = request.problem, request.starts, request.tol
    given = build_timeline(problem._inputs, problem.input_layout, problem.horizon)
    scale = CostScale(problem, given)

    def search_on(durations: Array, coarsen: bool) -> tuple[Multistart, Any]:
        feasible = FeasibleSet(scale.problem, durations)
        options = scale, tol, request.max_iterations, request.tick
        search = Multistart(feasible, given, *options, coarsen=coarsen)
        sweep = partial(search.sweep, damping=damping)
        return search, sweep if method == "sweep" else None

    def solve_on(durations: Array, earlier: tuple[Any, Confirmed]) -> Any:
        search, sweep = search_on(durations, False)
        return search, search.resume(*earlier, sweep)

    coarsen = method == "direct" and starts > len(request.warm)
    search, sweep = search_on(request.durations, coarsen)
    warm = [search.feasible.vector(schedule) for schedule in request.warm]
    cold = [middle(search.first.feasible)] if starts > len(warm) else []
    if others := starts - len(warm) - len(cold):
        cold += other_starts(search.first.feasible, others, request.rng)
    runs, found = _search(search, warm, cold, sweep, request)
    costs = [math.inf if run.outcome.trouble else run.outcome.cost for run in runs]
    excess = max(costs) - min(*costs, found.run.outcome.cost)
    spread = excess / _yardstick(search, found) if starts > 1 else math.inf
    last: Optimiser = search
    if not request.own_grid:
        last, found = refine((search, found), solve_on, request.most)

    (outcome, history, _), line, path, accuracy = found
    schedule = last.feasible.schedule(outcome.vector)
    path = path._replace(cost=path.cost + scale.offset)
    return Solution(
        **trajectory_fields(problem, schedule, line, path, schedule.times),
        start_costs=read_only(np.add(costs, scale.offset)),
        spread=spread,
        iterations=len(history) - 1,
        history=history,
        _posed=problem,
        _own_grid=request.own_grid,
        _stops=read_only(line.edges),
        _tolerances=(accuracy, min(max(tol, TOLERANCE), 1e-5)),
        _scale=_yardstick(last, found),
    )
