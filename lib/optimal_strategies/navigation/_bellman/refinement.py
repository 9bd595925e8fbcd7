"""Refine the grid until the value stops changing, and estimate the error left."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ... import _validate
from ..._validate import Array
from ...errors import ConvergenceError
from ..diffusion import LIMIT, Diffusion, sample, takes_time
from ..grid_policy import corners, stencil
from . import policy_iteration
from .mesh import Mesh, cut, generic_controls, precision, resolving_mesh
from .solution import Solution, resample

MAX_NODES = {1: 300_000, 2: 800_000}  # by dimension
MAX_ADAPTATIONS = 12
# Near the end a reset region may be born with an edge that no grid in a plane resolves.
# This share of the horizon is then given up, rather than the whole answer.
LAST_STRETCH = 0.1


class Answer(NamedTuple):
    """A solution, the latest time at which it meets the tolerance, and its errors."""

    solution: Solution
    t_f: float
    t_max: float
    error: float
    gain_error: float


def _solve(
    process: Diffusion, t_f: float, mesh: Mesh, parts: int, coarse: Solution | None
) -> Solution | None:
    """The solution on one grid, or None if that is too large."""
    intervals = math.prod((len(knots) - 1) * parts for knots in mesh.axes)
    cells = intervals * len(coarse.tau) if coarse else 0
    room = policy_iteration.MAX_CELLS[process.dimension]
    if intervals > MAX_NODES[process.dimension] or cells > room / 1.5:
        return None
    if math.isinf(t_f):
        return policy_iteration.stationary(process, mesh, parts, coarse)
    return policy_iteration.backwards(process, t_f, mesh, parts, coarse)


def _sag(found: Solution, axis: int, periodic: bool) -> Array:
    """The largest error of linear interpolation in each interval of `axis`."""
    links = np.diff(found.axes[axis])
    slopes = np.diff(np.moveaxis(found.value, axis + 1, -1)) / links
    bends = np.abs(np.diff(slopes)) / (links[1:] + links[:-1])
    # In two dimensions, a sharp final reward would claim every node.
    if len(found.axes) == 2:
        bends[found.tau < found.ending, :, 1:-1] = 0.0
    bends = bends.reshape(-1, len(links) - 1)
    # At a kink or a thin layer the error falls only as the first power, so weigh it up.
    beside = np.pad(bends, ((0, 0), (1, 1)), mode="reflect")
    sharp = np.maximum(bends - beside[:, 2:] - beside[:, :-2], 0.0)
    if not periodic:
        sharp[:, [0, -1]] *= 10
        bends[:, [0, -1]] *= 3
    bends = np.pad((bends + 4 * sharp).max(axis=0), 1, mode="edge")
    return np.maximum(bends[1:], bends[:-1]) * links**2 / 4


def _barriers(process: Diffusion, mesh: Mesh) -> Iterator[tuple[int, int, int]]:
    """For each side of a wall or a line of jumps: its axis, its node and the next."""
    for k, knots in enumerate(mesh.axes):
        nodes = {int(np.abs(knots - point).argmin()) for point in mesh.lines[k]}
        if not np.ravel(process.periodic)[k]:
            nodes |= {0, len(knots) - 1}
        for node, side in itertools.product(sorted(nodes), (-1, 1)):
            if 0 <= node + side < len(knots):
                yield k, node, node + side


def _line_walls(process: Diffusion, t_f: float, mesh: Mesh, found: Solution) -> Mesh:
    """Grade the mesh towards each wall, down to the thickness D/|drift| of its layer.

    There is a layer too at a jump in a term, and where a reset from the wall would
    leave the value sloping.
    Grids that all step over a layer agree with each other, and are all wrong.
    """
    axes, x = list(mesh.axes), np.array(np.meshgrid(*mesh.axes, indexing="ij"))
    rows = np.unique(np.linspace(0, len(found.tau) - 1, 8).astype(int))
    slack = mesh.tol if mesh.sampler else mesh.tol / 30
    for k, end, beside in _barriers(process, mesh):
        knots = mesh.axes[k]
        inner = 0 < end < len(knots) - 1
        wall = x.take(beside if inner else end, k + 1).reshape(len(axes), -1)
        link, peclet = knots[beside] - knots[end], 0.0
        for row in rows:
            if mesh.sampler is None:  # Scharfetter and Gummel's rates need no help.
                break
            u = found.controls[:, row].take([beside], k + 1)
            controls = dict(zip(process.controls, map(np.ravel, u), strict=True))
            t = t_f - found.tau[row] if t_f < math.inf else 0.0
            D, drift = (
                np.atleast_2d(
                    mesh.sampler(
                        name, wall.squeeze(0) if len(axes) == 1 else wall, t, controls
                    )
                )[k]
                for name in ("D", "drift")
            )
            peclet = max(peclet, np.max(np.abs(drift * link) / (D + LIMIT**-3)))
        if not inner and (callable(process.cost) or callable(process.x_reset)):
            rise = found.value.take(beside, k + 1) - found.value.take(end, k + 1)
            rise = np.max(rise * (found.margin.take(end, k + 1) == 0))
            peclet = max(peclet, rise / (slack * found.size or 1.0))
        thinnest = max(slack * np.ptp(knots) / 2, 1e4 * precision(knots))
        shrink = max(min(peclet / 4, abs(link) / thinnest), 1.0)
        depths = 3.0 ** -np.arange(1, math.ceil(math.log(shrink, 3)) + 1)
        axes[k] = np.union1d(axes[k], knots[end] + link * depths)
    return mesh._replace(axes=tuple(axes))


def _adapt(process: Diffusion, t_f: float, mesh: Mesh) -> tuple[Mesh, Solution | None]:
    """Add nodes where the value bends most, until two halvings should be enough."""
    found = _solve(process, t_f, mesh, 1, None)
    if found is not None:
        # The walls need a policy, and the time steps need the size of the value.
        mesh = _line_walls(process, t_f, mesh, found)
        lined = found.value[0].size < math.prod(map(len, mesh.axes))
        if lined or (mesh.sampler and t_f < math.inf):
            found = _solve(process, t_f, mesh, 1, found)
    for _ in range(MAX_ADAPTATIONS if mesh.sampler else 0):
        if found is None:
            break
        allowed = 6.5 * max(mesh.tol, 5e-4) * found.size
        # A plane has cubic interpolation, and extrapolation if all is smooth.
        if process.dimension == 2:
            smooth = found.margin.all() and found.hidden < mesh.tol * found.size
            allowed *= 2.5 if t_f < math.inf else 4.0 if smooth else 0.5
        sags = [_sag(found, *pair) for pair in enumerate(np.ravel(process.periodic))]
        if max(sag.max() for sag in sags) <= allowed:
            break
        wanted = [np.ceil(1.1 * np.sqrt(sag / allowed)).clip(2, 4) for sag in sags]
        parts = [np.where(s > allowed, n, 1) for s, n in zip(sags, wanted, strict=True)]
        axes = [*map(cut, mesh.axes, parts)]
        if process.dimension == 2:
            # The scheme errs where the value is all but straight, too.
            axes = [cut(x, np.ceil(np.diff(x) / np.diff(x).mean() / 2)) for x in axes]
        finer = mesh._replace(axes=tuple(axes))
        nodes = math.prod(map(len, finer.axes)) * 4**process.dimension
        stored = 4 * nodes * len(found.tau)
        room = policy_iteration.MAX_CELLS[process.dimension]
        if nodes > MAX_NODES[process.dimension] or stored > room:
            break
        slight = nodes < 1.15 * 4**process.dimension * found.value[0].size
        mesh, found = finer, _solve(process, t_f, finer, 1, found)
        if slight and process.dimension == 2 and t_f < math.inf:
            break
    return mesh, found


def _cut_kinks(process: Diffusion, mesh: Mesh, fine: Solution) -> Mesh | None:
    """Cut the intervals in which `fine` shows a kink that the coarsest grid missed."""
    axes = []
    for k, knots in enumerate(mesh.axes):
        sag = _sag(fine, k, process.periodic[k]).reshape(len(knots) - 1, -1).max(axis=1)
        axes.append(cut(knots, np.ceil(sag / (1.2 * mesh.tol * fine.size)).clip(1, 3)))
    more = math.prod(map(len, axes)) / math.prod(map(len, mesh.axes))
    fits = more * fine.value.size <= policy_iteration.MAX_CELLS[2]
    return mesh._replace(axes=tuple(axes), pace=1.0) if more > 1.2 and fits else None


def _changes(coarse: Solution, fine: Solution) -> Array:
    """The largest difference over the nodes of the finer solution, at its times.

    In two dimensions the coarser solution is read only at its own times, and `hidden`
    stands for what lies between.
    """
    times = coarse.tau if len(fine.axes) == 2 else fine.tau
    chunks, changes = 1 + len(times) * fine.value[0].size // 100_000, []
    for part in np.array_split(times, min(chunks, len(times))):
        old, new = (
            np.asarray(
                sum((s * g.value[k].T).T for k, s in corners([stencil(g.tau, part)]))
            )
            for g in (coarse, fine)
        )
        old = resample(old, coarse.axes, fine.axes, coarse.width)
        changes.extend(np.abs(new - old).reshape(len(part), -1).max(axis=1))
    earlier = times.searchsorted(fine.tau, "right") - 1
    return np.take(changes, [earlier, times.searchsorted(fine.tau)]).max(axis=0)


def _error(before: float, change: float, cautious: bool) -> float:
    """What is left after two successive changes.

    Changes that fall threefold each time add up to half of the last one. With controls
    or in two dimensions they may fall more slowly, or once by luck.
    """
    if not cautious:
        return change / 2 if before >= 3 * change else change
    if before >= 3 * change:
        return max(change / 2, before / 8)
    return 1.5 * change / max(before / change - 1, 0.3)


def _forecast(
    process: Diffusion,
    t_f: float,
    mesh: Mesh,
    coarse: Solution,
    fine: Solution,
    end: float,
) -> tuple[float, int, float, Array]:
    """The cheapest parts and pace that should meet the tolerance, or come nearest.

    A solution with the nodes of `coarse` and the steps of `fine` splits the change
    between them into two, each of second order. Returns the relative error foreseen,
    the parts, the pace, and what that change would have been at that pace. Less
    time left than `end` does not count.
    """
    between = _solve(process, t_f, mesh._replace(pace=2.0), 1, coarse) or coarse
    in_time = np.interp(fine.tau, between.tau, _changes(coarse, between))
    in_space, kept = _changes(between, fine), fine.tau >= end
    growth, found = max(math.log2(len(fine.tau) / len(coarse.tau)), 0.9), []
    choices = itertools.product((4, 6, 8, 10, 12), (3, 4, 5, 6, 8, 10, 12, 16))
    for parts, steps in sorted(choices, key=lambda c: c[0] ** 3 * c[1]):
        change = in_space + in_time * (parts / steps) ** 2
        error = 1.7 * change[kept].max() / parts**2 + 5 * fine.hidden / steps**2
        cells = fine.value.size * (parts / 2) ** 2 * (steps / 2) ** growth
        if cells <= policy_iteration.MAX_CELLS[2]:
            found.append((error / (fine.size or 1.0), parts, steps / parts, change))
    return min(
        found, key=lambda f: max(f[0], mesh.tol), default=(math.inf, 0, 0, in_time)
    )


def _before(changes: dict[int, float], parts: int) -> float:
    """The change at half of `parts`, by a power law if that grid was skipped."""
    earlier = max((n for n in changes if 2 * n <= parts), default=0)
    if not earlier:
        return 0.0
    share = 1 / math.log2(parts / earlier)
    return float(changes[earlier] ** share * changes[parts] ** (1 - share))


def _extrapolate(
    coarse: Solution, fine: Solution, nodes: tuple[Array, ...], fall: int = 4
) -> Solution:
    """Richardson's extrapolation, of an error at `nodes` that has fallen by `fall`."""
    old, new = (resample(g.value, g.axes, nodes) for g in (coarse, fine))
    rest = resample((new - old) / (fall - 1), nodes, fine.axes, 6)
    gain = fine.gain + (fine.gain - coarse.gain) / (fall - 1)
    return fine._replace(value=fine.value + rest, gain=gain, extrapolated=True)


def _stationary_answer(grids: list[Solution], error: float) -> Answer:
    """The last of three solutions, or its extrapolation if that is the better."""
    fine, (before, change) = grids[-1], np.abs(np.diff([g.gain for g in grids]))
    # The gain is one number, so its error can pass through zero between two grids.
    answer = Answer(fine, math.inf, math.inf, error, float(max(2 * change, before / 2)))
    rough, sharp = (_extrapolate(a, b, a.axes) for a, b in itertools.pairwise(grids))
    left = float(_changes(rough, sharp)[0])
    if left > error / 2:
        # The largest change may have fallen threefold while others, at a wall, did not.
        last = float(_changes(*grids[1:])[0])
        return answer._replace(error=max(error, min(last, last / 2 + left)))
    rest = max(2 * abs(sharp.gain - rough.gain), change * left / (error or 1.0))
    # Part of the gain's error depends on where a reset's edge lies among the nodes.
    irregular = 0.0 if fine.margin.all() else change / 2
    gain_error = min(answer.gain_error, max(rest, irregular))
    # The error of fourth order goes the same way, which is Romberg's method.
    error, sharp = (
        max(2 * left, fine.hidden),
        _extrapolate(rough, sharp, grids[0].axes, 16),
    )
    return answer._replace(solution=sharp, error=error, gain_error=float(gain_error))


def _validated(process: Diffusion, t_f: float, tol: float) -> tuple[float, float]:
    if not (isinstance(t_f, float) and t_f == math.inf):
        t_f = _validate.number("t_f", t_f, 1 / LIMIT, LIMIT)
    if math.isinf(t_f):
        for name in (*policy_iteration.RUNNING_TERMS, "x_reset"):
            if takes_time(getattr(process, name)):
                raise ValueError(f"{name} depends on t, so t_f must be finite")
        if process.final_reward != 0:
            raise ValueError("there is a final_reward, so t_f must be finite")
    return t_f, _validate.number("tol", tol, 1e-9, 0.1)


def refine(process: Diffusion, t_f: float, tol: float) -> Answer:
    """Refine the grid, and the time step, until the error is below `tol`."""
    t_f, tol = _validated(process, t_f, tol)
    plain = resolving_mesh(process, t_f, tol)
    mesh, first = _adapt(process, t_f, plain)
    if first is None:
        found: Answer | float = math.inf
    elif process.dimension == 2 and t_f < math.inf:
        found = _aim(process, t_f, mesh, first)
        if not isinstance(found, Answer):
            # Nodes and steps that served only the last stretch are better spent.
            mesh, other = _adapt(
                process, t_f, plain._replace(ending=LAST_STRETCH * t_f)
            )
            if other and other.value.size < 0.6 * first.value.size:
                found = _aim(process, t_f, mesh, other)
    else:
        found = _halve(process, t_f, mesh, first)
    if isinstance(found, Answer):
        return found
    advice = "smooth any jump that moves" if t_f < math.inf else "add a discount"
    if process.dimension == 2 and not np.all(_noise(process, mesh)):
        advice = "add noise: where D is zero, nothing smooths the value's kinks"
    elif process.discount and math.isinf(t_f):
        advice = "smooth any jump"
    raise ConvergenceError(
        f"the finest grid allowed reaches {found:.1e}, not tol = {tol:g}; raise "
        f"tol, narrow the domain, or {advice}"
    )


def _noise(process: Diffusion, mesh: Mesh) -> Array:
    """Each coordinate's largest D on a mesh in the plane."""
    x = np.reshape(np.meshgrid(*mesh.axes), (2, -1))
    return np.asarray(
        sample(process, "D", x, 0.0, generic_controls(process)).max(axis=1)
    )


def _finite_answer(fine: Solution, t_f: float, errors: Array, tol: float) -> Answer:
    """The solution, up to the time at which its `errors` first exceed `tol`."""
    first = np.flatnonzero(errors > tol * fine.size).max(initial=-1) + 1
    t_max = t_f - float(fine.tau[first])
    return Answer(fine, t_f, t_max, float(errors[first:].max()), math.nan)


def _halve(
    process: Diffusion, t_f: float, mesh: Mesh, coarse: Solution
) -> Answer | float:
    """The answer, or else the relative error on the finest grid allowed."""
    general, tol = mesh.sampler is not None, mesh.tol
    answer, older = None, coarse
    change, reached, parts, at_end = 0.0, math.inf, 2, [0.0, 0.0]
    while fine := _solve(process, t_f, mesh, parts, coarse):
        changes, ending = _changes(coarse, fine), fine.tau < fine.ending
        change, before = float(changes[~ending].max()), change
        error = _error(before, change, general)
        # Where a reset region is born, the change is erratic, but `hidden` covers it.
        if general and t_f < math.inf and change <= coarse.hidden:
            error = min(error, 0.75 * change)
        error = max(error, fine.hidden)
        # At the very end, one such fall can be the luck of where a kink lies. Two
        # cannot, and without them a kink may be twice as deep as the change shows.
        at_end.append(float(changes[ending].max(initial=0.0)))
        smooth = at_end[-3] >= 3 * at_end[-2] >= 9 * at_end[-1]
        errors = np.where(ending, changes / 2 if smooth else 2 * changes, error)
        allowed = tol * fine.size
        if general and parts == 2:
            pass
        elif general and math.isinf(t_f):
            found = _stationary_answer([older, coarse, fine], error)
            scale = max(abs(fine.gain), 0.1 * fine.spread)
            gain_error = max(found.gain_error, policy_iteration.SHARE * tol * scale)
            error = found.error
            if not process.discount and scale:
                error = max(error, gain_error / scale * fine.size)
            if error <= allowed:
                return found._replace(gain_error=gain_error)
        elif error <= allowed:
            answer = _finite_answer(fine, t_f, errors, tol)
            answer = answer._replace(gain_error=abs(fine.gain - coarse.gain))
            # At a jump in the final reward, a finer grid is no better.
            if answer.t_max == t_f or at_end[-1] > 0.9 * at_end[-2] > 0:
                break
        reached = error / max(fine.size, error, 1 / LIMIT**4)
        older, coarse, parts = coarse, fine, 2 * parts
    return answer or reached


def _aim(
    process: Diffusion,
    t_f: float,
    mesh: Mesh,
    first: Solution,
    recut: bool = True,
) -> Answer | float:
    """As `_halve`, for a finite horizon in a plane, where a halving costs eightfold.

    So two small grids foretell the one that will do, and that is checked against one
    half as fine. If none that fits will do, the last stretch ceases to count.
    """
    tol, pilot = mesh.tol, _solve(process, t_f, mesh, 2, first)
    if pilot is None:
        return math.inf
    ends: tuple[float, ...] = (pilot.ending, LAST_STRETCH * t_f)
    while (plan := _forecast(process, t_f, mesh, first, pilot, ends[0]))[0] > 2 * tol:
        if not (ends := ends[1:]):
            return plan[0]
    _, parts, pace, change = plan
    reached = float(change[pilot.tau >= ends[0]].max()) / (pilot.size or 1.0)
    mesh, history = mesh._replace(pace=pace), {2: (pilot.tau, change)}
    grids = {2: pilot} if pace == 1 else {}
    while True:
        coarse = grids.get(parts // 2) or _solve(process, t_f, mesh, parts // 2, pilot)
        fine = coarse and (
            grids.get(parts) or _solve(process, t_f, mesh, parts, coarse)
        )
        if not (coarse and fine):
            return reached
        grids, changes = {parts // 2: coarse, parts: fine}, _changes(coarse, fine)
        history[parts] = fine.tau, changes
        worst = {n: c[tau >= ends[0]].max() for n, (tau, c) in history.items()}
        error = 0.8 * _error(_before(worst, parts), worst[parts], True) + fine.hidden
        if error <= tol * fine.size:
            # Near a sharp final reward the error may fall only as the spacing does.
            errors = np.where(fine.tau < ends[0], 1.5 * changes + fine.hidden, error)
            errors[fine.tau < mesh.ending] = math.inf
            return _finite_answer(fine, t_f, errors, tol)
        reached = error / fine.size
        finer = recut and _cut_kinks(process, mesh, fine._replace(ending=ends[0]))
        if finer and (start := _solve(process, t_f, finer, 1, fine)):
            return _aim(process, t_f, finer, start, recut=False)
        more = 2 * min(math.ceil(0.52 * parts * math.sqrt(reached / tol)), parts)
        if fine.value.size * (more / parts) ** 3 <= policy_iteration.MAX_CELLS[2]:
            parts = more
        elif not (ends := ends[1:]):
            return reached
