"""Integrations that check their own result."""

import copy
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


def _pattern(size: int) -> Array:
    """Weights that no symmetry of a model cancels."""
    return np.sin(1.0 + np.arange(size) ** 2)


def resolution(problem: Problem, line: Timeline, path: Path) -> float:
    """The size below which a cost counts as zero, and has no relative accuracy.

    It is the second-order cost of missing by 10⁻⁸ of each state's and input's largest
    size, plus the first-order cost of missing by 10⁻¹³, or by 10⁻¹¹ for each swing of
    an oscillating state, plus 10⁻⁸ of what cancels in the integral of the running cost.
    Only the cost functions are moved, so an instability cannot inflate it.
    """
    flow, final, n = problem._flow, problem._cost, problem._flow.size
    x, lengths = path.states, np.diff(path.times)
    pattern = _pattern(n + len(line.slots))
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
        travel = abs(np.diff(x, axis=0)).sum(axis=0) - abs(x[-1] - x[0])
        swings = np.nan_to_num(travel / abs(x).max(axis=0))[:-2].max()
        parts = 1e-8 * abs(above - 2 * here + below)
        parts += 1e-9 * (1 + 100 * max(swings - 1, 0)) * abs(above - below)
        cancelled = abs(here[:-1]).sum() - abs(here[:-1].sum())
        return float(
            np.nan_to_num(parts + 1e-14 * abs(here), posinf=0.0).sum()
            + 1e-8 * cancelled
        )


def _rounding(problem: Problem, line: Timeline, path: Path) -> float:
    """How much the final cost moves with the last two digits of the state."""
    ends = path.states[-1] * (1 + np.outer([0, 1e-14], _pattern(problem._flow.size)))
    costs = line.apply(problem._cost.forward(), ends, path.intervals[[-1, -1]])[:, 0]
    return float(np.nan_to_num(abs(costs[1] - costs[0]), posinf=0.0))


def _state_error(problem: Problem, path: Path, change: Array) -> float:
    """The largest `change` of a state, relative to the largest size of its entry.

    If there is a cost, only entries that grow from a seed too small for error control
    are counted. Any other tiny entry may be mere noise.
    """
    sizes = np.abs(path.states[:, :-2].T, order="C")
    start, sizes = sizes[:, 0], sizes.max(axis=1)
    floor = 1e-6 * sizes.max() + 1e-300
    grown = (start > 0) & (1e-6 * sizes > start)
    errors = change / np.where(grown, sizes, sizes + floor)
    if problem._has_cost():
        errors *= grown & (start < floor / 10) & (sizes > floor)
    return float(errors.max(initial=0.0))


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
    agree. Unless `rough` is given, so must the states that `_state_error` counts, at
    the edges of `line`. A `tol` above 10⁻⁸ asks for no such accuracy.
    """
    problem, edges = integrator.problem, line.edges
    if integrator.exact:
        path = integrator.integrate(line, tol)
        integrator.check(line)
        return line, path
    line, shown = resolve_forcing(problem._flow, line), None

    def states_moved(path: Path) -> float:
        """Since the last call."""
        nonlocal shown
        before, shown = shown, path.states[path.step_at(line.edge_at(edges)), :-2]
        return 0 if before is None else _state_error(problem, path, abs(shown - before))

    if by_states := rough is None and tol <= 1e-8:
        try:
            path = integrator.integrate(line, ROUGH)
            rough, _ = path.cost, states_moved(path)
        except DivergenceError:
            rough = math.inf
    line, path = _without_pulses(integrator, line, tol)
    if rough is None:
        return line, path
    error, moved = abs(path.cost - rough), by_states and states_moved(path)
    if error <= 10 * ACCURACY * scale(path.cost) and moved <= 10 * ACCURACY:
        return line, path
    error, stalls = math.inf, 0
    for _ in range(2 * MAX_ROUNDS):
        before, earlier = path.cost, (error, moved)
        line = line.cut(subdivide(path.times[:-1], path.times[1:], 2))
        path = integrator.integrate(line, tol)
        error, moved = abs(path.cost - before), by_states and states_moved(path)
        slow = error > earlier[0] / 3 or moved > max(earlier[1] / 3, ACCURACY)
        stalls, dear = stalls + slow, len(path.intervals) > integrator.stride
        noise = error if stalls else error + abs(path.cost)
        if moved <= ACCURACY and (
            error <= ACCURACY * scale(path.cost)
            or abs(path.cost) < _rounding(problem, line, path)
            or ((stalls or dear) and noise <= resolution(problem, line, path))
        ):
            return line, path
        # While steps are cheap, halving goes on: far too long ones converge only late.
        if (dear and slow and stalls > 5) or 2 * len(path.intervals) > integrator.most:
            break
    what = f"the cost, about {path.cost:.6g}, still moves by {error:.2g}"
    if moved > ACCURACY:
        what = f"the state still moves by {moved:.2g} of its size"
    raise ConvergenceError(
        f"{what} when every step is halved: the model is too unstable, or chaotic, for "
        "this horizon"
    )


class Adjoint(NamedTuple):
    """A path, its costates, and the gradient on each interval of its timeline."""

    line: Timeline
    path: Path
    costates: Array
    gradients: Array


def _adjoint(problem: Problem, line: Timeline, tol: float) -> tuple[Adjoint, Array]:
    """One pass forwards and back, and the stops that would halve its unstable steps."""
    integrator = Integrator(problem, len(line.table))
    path = integrator.integrate(line, tol)
    *derivatives, stops = integrator.differentiate(line, tuple(line.slots.tolist()))
    return Adjoint(line, path, *derivatives), stops


def _adjoint_errors(
    problem: Problem, coarse: Adjoint, fine: Adjoint
) -> tuple[float, Array]:
    """How far `coarse` is from `fine`, whose edges include its steps, relative to the
    size of each costate and gradient; and how much of that arises in each step."""
    flow, (line, path, costates, gradients), x = problem._flow, fine, fine.path.states
    # At an optimum the terms of a gradient cancel, so other weights show its size.
    weights = (costates[1:] * _pattern(flow.size)) * np.diff(path.times)[:, None]
    middles, slots = (x[1:] + x[:-1]) / 2, tuple(line.slots.tolist())
    terms = line.pull_back(flow, slots, middles, weights, path.intervals)[2]
    terms = np.nan_to_num(terms, posinf=0, neginf=0)
    totals = np.abs(np.vstack([terms, gradients, coarse.gradients])).sum(axis=0)
    largest = np.abs(np.vstack([costates, coarse.costates])).max(axis=0)[:-2]

    at_steps = costates[path.step_at(line.edge_at(coarse.path.times)), :-2]
    of_costates = at_steps - coarse.costates[:, :-2]
    of_costates /= largest + 1e-3 * largest.max() + 1e-300
    gaps = -coarse.gradients
    np.add.at(gaps, coarse.line.interval_at(line.middles), gradients)
    of_gradients = abs(gaps) / (totals + 1e-3 * totals.max(initial=0) + 1e-300)
    error = np.max([abs(of_costates).max(), of_gradients.sum(axis=0).max(initial=0)])
    local = np.hstack(
        [abs(np.diff(of_costates, axis=0)), of_gradients[coarse.path.intervals]]
    )
    return error, local.max(axis=1)


def _rounding_error(problem: Problem, adjoint: Adjoint, tol: float) -> float:
    """The relative effect of the last digits of x0 and inputs, which no steps beat."""
    line, errors = adjoint.line.cut(adjoint.path.times[:-1]), []
    # A second pass may take other steps, so one with no nudge is the baseline.
    for nudge in (1.0, 1 + 1e-14):
        nudged = copy.copy(problem)
        vars(nudged)["_start"] = problem._start * nudge
        other, _ = _adjoint(nudged, line._replace(table=line.table * nudge), tol)
        errors.append(_adjoint_errors(problem, adjoint, other)[0])
    return abs(errors[1] - errors[0])


@np.errstate(all="ignore")
def costates_vanish(problem: Problem, line: Timeline) -> bool:
    """Whether they are zero up to rounding, as when a target is hit exactly."""
    return _rounding_error(problem, _adjoint(problem, line, 1e-6)[0], 1e-6) > 1e-3


@np.errstate(all="ignore")
def checked_adjoint(
    problem: Problem,
    line: Timeline,
    tol: float,
    costate_tol: float,
) -> Adjoint:
    """Differentiate along `line`, with steps that are short enough for the costate too.

    Steps are chosen for the state. Where that rests, the costate or ∂H/∂u may change
    much in one of them. So the result is compared with that of halved steps, and those
    that make the difference are cut up. Kinks are shut into very short steps.
    """
    if counts_steps(problem):
        # Leaps have no error, but whoever samples the path must see its two ends: fast
        # modes move the state at the very start, and the costate at the very end.
        steps = 2.0 ** np.arange(math.log2(problem.horizon))
        line = line.cut(np.append(steps, problem.horizon - steps))
        return _adjoint(problem, line, 0.0)[0]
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
    error, growth = math.inf, 1.0
    for _ in range(4 * MAX_ROUNDS):
        coarse, stops = _adjoint(problem, line, tol)
        starts, ends = coarse.path.times[:-1], coarse.path.times[1:]
        if np.isfinite(coarse.costates[:, :-2]).all():
            halves, earlier = subdivide(starts, ends, 2), error
            fine, _ = _adjoint(problem, line.cut(halves), tol)
            error, local = _adjoint_errors(problem, coarse, fine)
            allowed, stalls = max(100 * costate_tol, 1e-8), error > 0.75 * earlier
            if error > allowed and (stalls or error > 1e-3):
                allowed += 10 * _rounding_error(problem, coarse, tol)
            if error <= allowed:
                return coarse
            if len(stops) < len(starts):  # Most steps are stable.
                # If cutting the worst steps was no help, the fault is with the state.
                worst = local > local.max() / 100
                stops = np.append(stops, subdivide(starts[worst], ends[worst], 4))
                stops = np.append(stops, halves if stalls and growth < 30 else ())
                growth *= len(np.union1d(starts, stops)) / len(starts)
        if not len(stops) or growth > 300 and len(starts) > 2000:
            break
        line = line.cut(np.append(starts, stops))
    raise no_gradient(problem, coarse.path)


def no_gradient(problem: Problem, path: Path) -> DivergenceError:
    """The error for a path along which the cost cannot be differentiated."""
    return DivergenceError(
        "the cost has no finite gradient at this schedule that finer steps confirm",
        times=path.times,
        states=shaped(problem, path.states),
    )
