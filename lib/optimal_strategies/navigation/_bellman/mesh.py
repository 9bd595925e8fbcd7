"""The coarsest grid that sees every feature of a `Diffusion`'s terms.

Two grids that both step over a narrow feature agree, and are both wrong. So each term
is first scanned far more finely than the grid. An interval is then bisected until a
quartic fits the term, as in adaptive quadrature, and each jump gets a node of its own.
In two dimensions, a cell is bisected until its corners span the values inside it,
and a jump that runs along an axis gets a line of nodes.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyvander
from numpy.typing import NDArray

from ..._validate import Array
from ...errors import ConvergenceError
from ..diffusion import (
    CONTROLLED,
    LIMIT,
    LOWEST,
    PER_COORDINATE,
    Diffusion,
    Sampler,
    can_reset,
    origin,
    sample,
    takes_time,
)

INTERVALS = 128
TIME_INTERVALS = 32
PROBES = 512  # in each of those intervals
MAX_BISECTIONS = 14
MAX_NODES = 30_000
MAX_SCANS = 6  # of a term that depends on time

PLANE_INTERVALS = 16  # on each axis, in two dimensions
GOLDEN = (math.sqrt(5) - 1) / 2

Function = Callable[[Array], Array]
Field = Callable[[Array, Array | float], Array]  # one entry of a term, at x and t


class Mesh(NamedTuple):
    """The nodes of each axis, those at which a term `jumps`, and the times to resolve.

    Each row of `spans` is a stretch (start, end) that time steps must not pass over,
    and each row of `leaps` a tiny one in which a term jumps. There is a `sampler`
    unless the process is uncontrolled, on a line, and reset to a fixed point. The
    `pace` multiplies the number of time steps, and with less time left than `ending`
    the value is not wanted. In a plane, `lines` has the places of jumps on each axis.
    """

    axes: tuple[Array, ...]
    jumps: Array
    spans: Array
    leaps: Array
    sampler: Sampler | None
    tol: float
    lines: tuple[Array, ...]
    pace: float = 1.0
    ending: float = 0.0


def cut(knots: Array, parts: NDArray[Any]) -> Array:
    """`knots` with each interval in its number of `parts`, if rounding leaves room."""
    counts = np.where(np.diff(knots) > 1e4 * precision(knots), parts, 1).astype(int)
    ends = np.append(0, counts.cumsum())
    return np.interp(np.arange(ends[-1] + 1), ends, knots)


def generic_controls(process: Diffusion) -> dict[str, float]:
    """Controls at which no term is likely to vanish."""
    generic = {}
    for k, (name, (low, high)) in enumerate(process.controls.items(), 1):
        generic[name] = low + (high - low) * (k * GOLDEN % 1)
    return generic


def subdivide(knots: Array, parts: int) -> Array:
    """`knots` with each interval cut into equal `parts`."""
    places = np.arange((len(knots) - 1) * parts + 1) / parts
    return np.interp(places, np.arange(len(knots)), knots)


def precision(knots: Array) -> float:
    """How closely a jump between the ends of `knots` is located."""
    return float(max(1e-13 * np.ptp(knots), 2 * np.spacing(np.abs(knots).max())))


@functools.cache
def _interpolation(probes: int, degree: int) -> Array:
    """The matrix from degree + 1 equally spaced values to those at all the probes."""
    powers = polyvander(np.linspace(-1, 1, probes + 1), degree)
    return powers @ np.linalg.inv(powers[:: probes // degree])


def _misfit(values: Array, degree: int) -> float:
    """The largest error of the interpolating polynomial of this `degree`."""
    probes = len(values) - 1
    fitted = _interpolation(probes, degree) @ values[:: probes // degree]
    return float(np.abs(values - fitted).max())


def _locate_jump(f: Function, x: Array, values: Array, width: float) -> float | None:
    """Bisect the steepest gap between probes; None if its rise vanishes on the way."""
    rises = np.diff(values)
    trend = np.median(rises)
    k, slope = int(np.argmax(np.abs(rises - trend))), trend / (x[1] - x[0])
    low, high, left, right = x[k], x[k + 1], values[k], values[k + 1]
    while abs(right - left - slope * (high - low)) > abs(rises[k] - trend) / 2:
        middle = (low + high) / 2
        if high - low <= width:
            return float(middle)
        (value,), expected = f(np.array([middle])), slope * (middle - low)
        if abs(value - left - expected) > abs(right - value - expected):
            high, right = middle, value
        else:
            low, left = middle, value
    return None


def _scan(name: str, f: Function, knots: Array) -> tuple[list[float], list[float]]:
    """The nodes that `f` needs between the `knots`, and the places where it jumps."""
    x = np.linspace(knots[:-1], knots[1:], PROBES + 1, axis=1)
    values, width = f(x.ravel()).reshape(x.shape), precision(knots)
    spread, rounding = np.ptp(values), 1e-13 * np.abs(values).max()
    finest = np.diff(knots).max() / 2**MAX_BISECTIONS
    nodes: list[float] = []
    jumps: list[float] = []
    pending = [(*row, 0.0) for row in zip(x, values, strict=True)]
    while pending:
        x, values, enough = pending.pop()
        low, high, misfit = x[0], x[-1], _misfit(values, 4)
        # What is far below the error of a straight line is left to grid refinement.
        noise = rounding + 1e-6 * min(spread, np.abs(values).max())
        if misfit <= max(noise, enough, 0.05 * _misfit(values, 1)):
            continue
        if (jump := _locate_jump(f, x, values, width)) is not None:
            jumps.append(jump)
            parts, enough = [(low, jump - 2 * width), (jump + 2 * width, high)], 0.0
        elif high - low > max(finest, 1e3 * width):
            nodes.append((low + high) / 2)
            # No quartic fits a kink, so settle for a hundredth of the first misfit.
            parts = [(low, nodes[-1]), (nodes[-1], high)]
            enough = max(enough, misfit / 100)
        else:
            continue
        if len(nodes) + len(jumps) > MAX_NODES:
            raise _too_rough(name)
        for start, end in parts:
            if end - start > 16 * width:
                density = (len(x) - 1) * (end - start) / (high - low)
                probes = 2 ** max(4, math.ceil(math.log2(density) - 1e-6))
                part = np.linspace(start, end, probes + 1)
                pending.append((part, f(part), enough))
    return nodes, jumps


def _too_rough(name: str) -> ConvergenceError:
    return ConvergenceError(
        f"{name} has more detail than a first grid of {MAX_NODES:,} nodes can resolve; "
        "smooth it, or narrow the domain"
    )


def beyond(values: Array, neighbours: Array) -> Array:
    """How far each of `values` lies outside the range of its column of `neighbours`."""
    return np.abs(values - np.clip(values, neighbours.min(0), neighbours.max(0)))


class _Axis:
    """The nodes in space, or in time, that the scans so far have asked for."""

    def __init__(self, knots: Array) -> None:
        self.knots, self.nodes, self.jumps = knots, knots, np.empty(0)

    def scan(self, name: str, f: Function) -> bool:
        """Add the nodes that `f` needs, and say whether there were any."""
        nodes, jumps = _scan(name, f, self.knots)
        count, close = len(self.nodes), 4 * precision(self.knots)
        for point in jumps + nodes:
            nearest = self.nodes[np.argmin(np.abs(self.nodes - point))]
            if abs(nearest - point) > close:
                nearest, self.nodes = point, np.append(self.nodes, point)
            if point in jumps:
                self.jumps = np.append(self.jumps, nearest)
        self.nodes = np.sort(self.nodes)
        return len(self.nodes) > count


def _cell(nodes: Array, points: Array) -> NDArray[np.intp]:
    """The indices of the nodes below and above each point, as two rows."""
    return nodes[1:-1].searchsorted(points) + np.array([[0], [1]])


def _scan_in_time(name: str, field: Field, space: _Axis, time: _Axis) -> None:
    """Scan f(x, t) along both axes, through the points that the grid misses most."""

    def f(x: Array | float, t: Array | float) -> Array:
        return field(*map(np.ravel, np.broadcast_arrays(x, t)))

    # A golden-ratio lattice, in which no two probes share a place or a time.
    count = INTERVALS * PROBES // 2
    x = np.linspace(space.knots[0], space.knots[-1], count)
    t = time.knots[-1] * (np.arange(count) * GOLDEN % 1)
    values, worst = f(x, t), count // 3
    for scan in range(MAX_SCANS):
        in_space = space.scan(name, functools.partial(f, t=t[worst]))
        if not (time.scan(name, functools.partial(f, x[worst])) or in_space) and scan:
            break
        if len(space.nodes) * len(time.nodes) > 100 * MAX_NODES:
            raise _too_rough(name)
        table = f(space.nodes[:, None], time.nodes).reshape(len(space.nodes), -1)
        corners = table[_cell(space.nodes, x)[:, None], _cell(time.nodes, t)]
        missed = beyond(values, corners.reshape(4, -1))
        worst = int(np.argmax(missed))
    # A narrow feature that moves has no nodes of its own, so all must be close enough.
    moving = np.argsort(missed)[-100:]
    moving = moving[missed[moving] > 0.02 * np.ptp(values)]
    while True:
        sides = f(space.nodes[_cell(space.nodes, x[moving])], t[moving]).reshape(2, -1)
        if np.all(beyond(values[moving], sides) <= 0.1 * missed[moving]):
            return
        space.nodes = subdivide(space.nodes, 2)
        if len(space.nodes) > MAX_NODES:
            raise _too_rough(name)


@functools.cache
def _lattice(count: int, shift: float = 0.0) -> Array:
    """A golden-ratio lattice in the unit square: no two points share a coordinate."""
    steps = np.arange(count) + shift
    return np.array([steps / count, steps * GOLDEN % 1])


def _scan_plane(name: str, field: Field, axes: list[Array], times: Array) -> None:
    """Bisect, in place, the cells whose corners miss a feature of the term."""
    count = INTERVALS * PROBES // len(times)
    for shift, t in enumerate(times):
        lattice = _lattice(count, shift / len(times))
        x = np.array([a[0] + np.ptp(a) * s for a, s in zip(axes, lattice, strict=True)])
        values = field(x, t)
        varies = np.ptp(values) > 0
        slight = 0.02 * np.ptp(values) + 1e-13 * np.abs(values).max()
        while len(values) and varies:
            if len(axes[0]) * len(axes[1]) > MAX_NODES:
                raise _too_rough(name)
            nodes = np.reshape(np.meshgrid(*axes, indexing="ij"), (2, -1))
            table = field(nodes, t).reshape(len(axes[0]), -1)
            rows, columns = (
                a[1:-1].searchsorted(p) for a, p in zip(axes, x, strict=True)
            )
            corners = [table[:-1, :-1], table[:-1, 1:], table[1:, :-1], table[1:, 1:]]
            low, high = np.min(corners, axis=0), np.max(corners, axis=0)
            # The tip of a wider feature, or of a thin line, is not worth pursuing.
            least, most = _around(table)[:, :-1, :-1]
            least = np.minimum(least, low - (high - low) / 2) - slight
            most = np.maximum(most, high + (high - low) / 2) + slight
            cell = rows * low.shape[1] + columns
            missed = (values < least.take(cell)) | (values > most.take(cell))
            x, values, before = x[:, missed], values[missed], sum(map(len, axes))
            for k, cells in enumerate((rows[missed], columns[missed])):
                axes[k] = cut(axes[k], 1 + np.isin(np.arange(len(axes[k]) - 1), cells))
            if sum(map(len, axes)) == before:
                break


def _straight_jumps(field: Field, axes: list[Array], k: int, times: Array) -> Array:
    """The values of coordinate `k` at which the term jumps, along a line at rest."""
    knots, others = axes[k], axes[1 - k]
    low, other = map(np.ravel, np.meshgrid(knots[:-1], (others[:-1] + others[1:]) / 2))
    ends = np.array([low, np.tile(knots[1:], len(others) - 1)])

    def f(x: Array, other: Array, t: float = times[0]) -> Array:
        return field(np.roll([x, other], k, axis=0), t)

    values = np.array([f(x, other) for x in ends])
    least = np.abs(values[1] - values[0]) / 8 + 1e-9 * np.abs(values).max()
    # Follow the steeper half of each link, for as long as the rise persists.
    while len(other) and (ends[1] - ends[0]).max() > precision(knots):
        middle = ends.mean(axis=0)
        value = f(middle, other)
        flatter = np.abs(values - value).argmin(axis=0), np.arange(len(other))
        ends[flatter], values[flatter] = middle, value
        kept = np.abs(values[1] - values[0]) > least
        ends, values, other, least = (
            a[..., kept] for a in (ends, values, other, least)
        )
    if not len(other):
        return other
    aside = other + np.diff(others).min() / 4
    rise = f(ends[1], aside, times[-1]) - f(ends[0], aside, times[-1])
    return np.unique(ends.mean(axis=0)[np.abs(rise) > least])


def _seam(field: Field, axes: list[Array], k: int, t: float) -> list[float]:
    """Both ends of the periodic coordinate `k`, if the term jumps where they meet."""
    table = field(np.reshape(np.meshgrid(*axes, indexing="ij"), (2, -1)), t)
    first, last = table.reshape(len(axes[0]), -1).take([0, -1], k).swapaxes(0, k)
    jumps = np.abs(last - first).max() > 1e-6 * np.abs(table).max()
    return [axes[k][0], axes[k][-1]] if jumps else []


def _through(knots: Array, points: list[float], fixed: Array) -> Array:
    """`knots` with `points`, which displace any close knot that is not `fixed`."""
    for point in points:
        gaps = np.abs(knots - point)
        if gaps.min() > 4 * precision(knots):
            close = (gaps < np.gradient(knots) / 3) & ~np.isin(knots, fixed)
            knots = np.union1d(knots[~close], point)
        fixed = np.append(fixed, knots[np.abs(knots - point).argmin()])
    return knots


def _around(table: Array) -> Array:
    """The least and the greatest value at the corners of each cell's neighbours."""
    from scipy.ndimage import maximum_filter, minimum_filter

    filters = (minimum_filter, maximum_filter)
    return np.array([f(table, 4, mode="nearest", origin=-1) for f in filters])


def _fields(process: Diffusion, sampler: Sampler | None) -> list[tuple[str, Field]]:
    """Each entry of each term that is a function."""
    call = sampler or functools.partial(sample, process)
    controls = generic_controls(process)

    def entry(name: str, row: int, x: Array, t: Array | float) -> Array:
        return np.atleast_2d(call(name, x, t, controls))[row].clip(max=LIMIT)

    return [
        (name, functools.partial(entry, name, row))
        for name in (*LOWEST, *["x_reset"] * can_reset(process))
        if callable(getattr(process, name))
        for row in range(process.dimension if name in PER_COORDINATE else 1)
    ]


def _knots(low: float, point: float, high: float, intervals: int) -> Array:
    """Even nodes that include `point`, unless it is too near an end to tell apart."""
    pieces = [
        np.linspace(a, b, math.ceil(intervals * share) + 1)
        for a, b in ((low, point), (point, high))
        if (share := (b - a) / (high - low)) > 1e-9
    ]
    return np.unique(np.concatenate(pieces))


def _leaps(process: Diffusion, time: _Axis, x: Array) -> Array:
    """A very short step across each jump in time, as rows (start, end).

    The value jumps with the cost. So if that happens at a round time, the step ends or
    starts there, according to the side that the time itself belongs to.
    """
    margin, end = 8 * precision(time.knots), time.knots[-1]
    leaps = np.unique(time.jumps)[:, None] + [-margin, margin]
    for leap in leaps:
        t = float(f"{leap.mean():.10g}")
        if leap[0] < t < leap[1] and takes_time(process.cost):
            early, now, late = (
                sample(process, "cost", x, s).clip(max=LIMIT)
                for s in np.clip([leap[0], t, leap[1]], 0, end)
            )
            later = np.abs(now - late).max() < np.abs(now - early).max()
            leap[:] = (t - 2 * margin, t) if later else (t, t + 2 * margin)
    return leaps.clip(0, end)


def resolving_mesh(process: Diffusion, t_f: float, tol: float = 1e-3) -> Mesh:
    """Equal intervals, cut further where a term needs it."""
    plane = process.dimension == 2
    general = plane or process.controls or callable(process.x_reset)
    sampler = Sampler(process, t_f) if general else None
    ends = np.reshape(process.domain, (-1, 2))
    axes = [
        _knots(low, point, high, PLANE_INTERVALS if plane else INTERVALS)
        for (low, high), point in zip(ends, origin(process), strict=True)
    ]
    space = _Axis(axes[0])
    time = _Axis(np.linspace(0, t_f if t_f < math.inf else 1.0, TIME_INTERVALS + 1))
    # A few scattered states, at which to watch the terms change in time.
    spots = np.random.default_rng(0).uniform(ends[:, 0], ends[:, 1], (12, len(ends))).T
    lines: list[list[float]] = [[] for _ in axes]
    for name, field in _fields(process, sampler):
        changing = name != "final_reward" and takes_time(getattr(process, name))
        if plane:
            times = time.knots[::4] if changing else time.knots[-1:]
            _scan_plane(name, field, axes, times)
            for k, line in enumerate(lines):
                line.extend(_straight_jumps(field, axes, k, times))
                if process.periodic[k] and name in CONTROLLED:
                    line.extend(_seam(field, axes, k, times[0]))
            if changing:
                time.scan(name, functools.partial(_mean_over, field, spots))
        elif changing:
            _scan_in_time(name, field, space, time)
        else:
            space.scan(name, functools.partial(_at_time, field, t_f))
    # A term may also jump where a periodic domain closes.
    jumps = np.append(space.jumps, space.knots[[0, -1] if process.periodic else []])
    # One very short step crosses each jump in time, and none straddles it.
    leaps = _leaps(process, time, spots if plane else space.nodes)
    added = np.setdiff1d(time.nodes, np.append(time.knots, time.jumps))
    added = np.append(added, leaps)
    times = np.union1d(np.setdiff1d(time.nodes, time.jumps), added)
    spans = np.column_stack([times[:-1], times[1:]])
    wide = np.diff(times) > 256 * precision(time.knots)
    spans = spans[np.isin(spans, added).any(axis=1) & wide]
    fixed = np.column_stack([ends, origin(process)])
    nodes = tuple(map(_through, axes, lines, fixed)) if plane else (space.nodes,)
    return Mesh(nodes, jumps, spans, leaps, sampler, tol, tuple(map(np.array, lines)))


def _at_time(field: Field, t: float, x: Array) -> Array:
    return field(x, t)


def _mean_over(field: Field, x: Array, t: Array) -> Array:
    values = field(np.tile(x, len(t)), t.repeat(x.shape[1]))
    return values.reshape(len(t), -1).mean(axis=1)
