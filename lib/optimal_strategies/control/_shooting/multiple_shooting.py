"""Direct multiple shooting, from the starts to a `Solution`."""

import math

import numpy as np

from ..._results import read_only
from .._ode.integrator import counts_steps
from .._ode.timeline import build_timeline
from .._optimise.convergence import MAX_WIDTH
from .._request import Request
from ..solution import Solution
from .failures import refuse_drops
from .optimum import solution_fields
from .search import ROUGH, Search, most_intervals
from .stages import free_slots, is_quadratic

# Where errors grow by more than e to this power, single shooting stalls.
STALLS = 10


def fits(request: Request) -> bool:
    """Whether multiple shooting can take a problem that has no constraints."""
    problem = request.problem
    width = problem._flow.size + len(free_slots(problem))
    room = width <= MAX_WIDTH and len(request.durations) <= most_intervals(width)
    return room and not counts_steps(problem)


def is_unstable(request: Request) -> bool:
    """Whether it is linear-quadratic, and grows too much for single shooting."""
    problem, n = request.problem, len(request.problem._start)
    flow, slots = problem._flow, free_slots(problem)
    if not (is_quadratic(flow, slots, n) and is_quadratic(problem._cost, slots, 0)):
        return False
    if not fits(request):
        return False
    line = build_timeline(problem._inputs, problem.input_layout, problem.horizon)
    rows = np.eye(n + 1, n + 2, -1)
    rates = line.apply(flow.forward(), rows, np.zeros(n + 1, np.int64))[:, :n]
    jacobian = np.nan_to_num(rates[1:] - rates[0])
    return bool(np.linalg.eigvals(jacobian).real.max() * problem.horizon > STALLS)


def by_multiple_shooting(request: Request) -> Solution:
    """Compare the starts roughly, finish the best, and refine the grid."""
    search = Search(request.problem, request.tol, request.max_iterations, request.tick)
    if len(request.durations) > search.most:
        raise ValueError(
            f"intervals must be at most {search.most:,} for a constrained problem of "
            f"this width, got {len(request.durations):,}"
        )
    times = np.append(0.0, request.durations.cumsum())
    times[-1] = search.span
    cold = max(request.starts - len(request.warm), 0)
    best, costs = search.scout(times, request.warm, cold, request.rng)
    if not request.own_grid and (finer := search.shorter_intervals(best)) is not None:
        best, costs = search.scout(finer, request.warm, cold, request.rng, False)
    if not request.own_grid:
        best = search.feasible_if_finer(best)
    rough, grid = best.cost, best.programme.times
    found = (search.finish if request.own_grid else search.finish_on_a_fine_grid)(best)
    if search.stages.may_jump:
        refuse_drops(request.problem, found.checked)
    for schedule in request.warm:
        found = search.no_worse_than(schedule, found)
    # The starts were compared roughly, and those near the best count as equal to it.
    scale = found.method.scales.accuracy(found.method.cost)
    least = found.checked.path.cost if found.method.programme.times is grid else rough
    costs = costs[-request.starts :]
    costs = [least if abs(c - rough) <= 3 * ROUGH * scale else c for c in costs]
    spread = max(max(costs) - least, 0.0) / scale if request.starts > 1 else math.inf
    fields, derivatives = solution_fields(found)
    solution = Solution(
        **fields,
        start_costs=read_only(np.array(costs)),
        spread=spread,
        iterations=len(search.history),
        history=search.history,
        _posed=request.problem,
        _own_grid=request.own_grid,
    )
    vars(solution).update(derivatives)
    return solution
