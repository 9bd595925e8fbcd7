"""Integrations that check their own result."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._validate import Array
from ...errors import ConvergenceError, DivergenceError
from ..problem import Problem
from .events import around_kinks, event_functions, missed_by, resolve_forcing
from .failures import shaped
from .integrator import Integrator, Path, counts_steps
from .timeline import Timeline, subdivide

# The relative error of a reported cost.
ACCURACY = 1e-6
# A cost at this tolerance has larger steps, or a lower order, than any that it checks.
ROUGH = 1e-7
MAX_ROUNDS = 12


def _without_pulses(
    integrator: Integrator, line: Timeline, tol: float
) -> tuple[Timeline, Path]:
    """Integrate again with more stops until no step passes over a pulse."""
    before = math.nan
    for _ in range(MAX_ROUNDS):
        path = integrator.integrate(line, tol)
        finer = line.cut(missed_by(integrator.problem._flow, line, path))
        final = path.states[-1].copy()
        if len(finer.edges) == len(line.edges) or np.allclose(
            final, before, 10 * tol, 1e-14 * np.abs(final[:-2]).max()
        ):
            return line, path
        line, before = finer, final
    raise ConvergenceError(
        "the drift changes too sharply with the state to be followed"
    )


def resolution(problem: Problem, line: Timeline, path: Path) -> float:
    """The size below which a cost counts as zero, and has no relative accuracy.

    It is the second-order cost of missing by 10⁻⁸ of each state's and input's largest
    size, plus the first-order cost of missing by 10⁻¹³, plus 10⁻⁸ of what cancels in
    the integral of the running cost. Only the cost functions are moved, and not the
    dynamics, so an instability cannot inflate it.
    """
    flow, final, n = problem._flow, problem._cost, problem._flow.size
    x, lengths = path.states, np.diff(path.times)
    pattern = np.sin(1.0 + np.arange(n + len(line.slots)) ** 2)
    shift = 1e-4 * np.abs(x).max(axis=0) * pattern[:n] * (np.arange(n) < n - 2)
    nudge = 1e-4 * np.abs(line.table).max(axis=0) * pattern[n:]
    terms = []
    for sign in (-1, 0, 1):
        moved, rows = line._replace(table=line.table + sign * nudge), x + sign * shift
        running = moved.apply(flow.forward(), rows[:-1], path.intervals)[:, n - 2]
        end = moved.apply(final.forward(), rows[-1:], path.intervals[-1:])[:, 0]
        terms.append(np.append(running * lengths, end))
    below, here, above = terms
    with np.errstate(all="ignore"):
        parts = 1e-8 * abs(above - 2 * here + below) + 1e-9 * abs(above - below)
        cancelled = abs(here[:-1]).sum() - abs(here[:-1].sum())
        return float(
            np.nan_to_num(parts + 1e-14 * abs(here), posinf=0.0).sum()
            + 1e-8 * cancelled
        )


def checked_path(
    integrator: Integrator,
    line: Timeline,
    tol: float,
    scale: Callable[[float], float] = abs,
    rough: float | None = None,
) -> tuple[Timeline, Path]:
    """A path whose cost is true to `ACCURACY` times its `scale`, and its timeline.

    The cost is compared with a `rough` one. If they differ, as when an instability or a
    penalty magnifies the error of the steps, all steps are halved until two costs
    agree. A `tol` above 10⁻⁸ asks for no such accuracy.
    """
    problem = integrator.problem
    if integrator.exact:
        path = integrator.integrate(line, tol)
        integrator.check(line)
        return line, path
    line = resolve_forcing(problem._flow, line)
    if rough is None and tol <= 1e-8:
        try:
            rough = integrator.integrate(line, ROUGH).cost
        except DivergenceError:
            rough = math.inf
    line, path = _without_pulses(integrator, line, tol)
    if rough is None or abs(path.cost - rough) <= 10 * ACCURACY * scale(path.cost):
        return line, path
    error, stalls = math.inf, 0
    for _ in range(MAX_ROUNDS):
        before, earlier = path.cost, error
        line = line.cut(subdivide(path.times[:-1], path.times[1:], 2))
        path = integrator.integrate(line, tol)
        error = abs(path.cost - before)
        if error <= ACCURACY * scale(path.cost):
            return line, path
        stalls += error > earlier / 3
        if stalls and error <= resolution(problem, line, path):
            return line, path
        if stalls > 3 or 2 * len(path.intervals) > integrator.most:
            break
    raise ConvergenceError(
        f"the cost, about {path.cost:.6g}, still moves by {error:.2g} when every step "
        "is halved: the model is too unstable, or chaotic, for this horizon"
    )


class Adjoint(NamedTuple):
    """A path, its costates, and the gradient on each interval of its timeline."""

    line: Timeline
    path: Path
    costates: Array
    gradients: Array


def _exact_adjoint(problem: Problem, line: Timeline) -> Adjoint:
    """Leaps have no error, but whoever samples the path must see its two ends: fast
    modes move the state just after the start, and the costate just before the end."""
    steps = 2.0 ** np.arange(math.log2(problem.horizon))
    line = line.cut(np.append(steps, problem.horizon - steps))
    integrator = Integrator(problem, len(line.table))
    path = integrator.integrate(line, 0.0)
    costates, gradients, _ = integrator.differentiate(line, tuple(line.slots.tolist()))
    return Adjoint(line, path, costates, gradients)


@np.errstate(all="ignore")
def checked_adjoint(
    problem: Problem,
    line: Timeline,
    tol: float,
    costate_tol: float,
) -> Adjoint:
    """Differentiate along `line`, with steps that are short enough for the costate too.

    Steps are chosen for the state. Where that rests, the costate may change much in one
    of them. Such steps are cut up, and at last all are halved until that changes
    nothing. Kinks are shut into very short steps.
    """
    if counts_steps(problem):
        return _exact_adjoint(problem, line)
    if event_functions(problem._flow, True):
        integrator = Integrator(problem, len(line.table), keep=False)
        shortest = 10 * costate_tol * problem.horizon
        for _ in range(6):
            stops = around_kinks(
                problem._flow, line, integrator.integrate(line, tol), shortest
            )
            if not len(stops):
                break
            line = line.cut(stops)
    # A step's error is about the fifth power of the costate's change, over 3600.
    limit, edges = 2 * (3600 * costate_tol) ** 0.2, line.edges
    before: tuple[Array, ...] = ()
    halved, halvings, moves = False, 0, np.empty(0)
    for _ in range(3 * MAX_ROUNDS):
        integrator = Integrator(problem, len(line.table))
        path = integrator.integrate(line, tol)
        extended, gradients, stops = integrator.differentiate(
            line, tuple(line.slots.tolist())
        )
        costates = extended[:, :-2]
        sizes = np.nan_to_num(np.abs(costates), posinf=0.0)
        largest = sizes.max(axis=0)
        if not (len(stops) or np.isfinite(costates).all()):
            break
        floor = 0.1 * largest + 1e-9 * largest.max() + 1e-300
        scale = np.maximum(sizes[1:], sizes[:-1]) + floor
        long = (np.abs(np.diff(costates, axis=0)) > limit * scale).any(axis=1)
        stops = np.append(
            stops, subdivide(path.times[:-1][long], path.times[1:][long], 4)
        )
        places = line.edge_at(edges)
        at_edges = costates[path.step_at(places)]
        summary = at_edges[0], at_edges[1:], np.add.reduceat(gradients, places[:-1])
        allowed = max(100 * costate_tol, 1e-8) * np.array(
            [largest.max(), largest.max(), np.abs(gradients).sum()]
        )
        earlier, moves = moves, np.full(3, math.inf)
        for k, old in enumerate(before):
            moves[k] = np.abs(summary[k] - old).max(initial=0)
        if halvings == 6 and moves[0] < 0.75 * earlier[0]:
            # Where the drift starts on a root's branch point, as it does for parallel
            # ReLUs, the first costate is finite but settles only as √(step).
            allowed[0] = max(allowed[0], 1e-5 * largest.max())
        agree = bool(((moves <= allowed) & (allowed < math.inf)).all())
        if agree and halved or not (before or len(stops)):
            return Adjoint(line, path, extended, gradients)
        if halved := agree or not len(stops):
            stops = subdivide(path.times[:-1], path.times[1:], 2)
            if (halvings := halvings + 1) > 6:
                break
        line, before = line.cut(stops), summary
    raise no_gradient(problem, path)


def no_gradient(problem: Problem, path: Path) -> DivergenceError:
    """The error for a path along which the cost cannot be differentiated."""
    return DivergenceError(
        "the cost has no finite gradient at this schedule",
        times=path.times,
        states=shaped(problem, path.states),
    )
