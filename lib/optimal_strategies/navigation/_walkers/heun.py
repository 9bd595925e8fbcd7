"""Walk any diffusion whose terms and policy are tabulated.

A step is the stochastic Heun method: the drift and the reward are averaged over its two
ends, with the same noise in both stages. That has weak order two if the noise is
additive, so a varying D is removed by a random time change: on a clock that runs at the
rate D, the noise is constant and the true time is one more integral to average.

Within a step the path is a Brownian bridge. A wall pushes it back by as much as its
extreme overshoots (Lépingle's scheme), and it meets the edge of the reset region with
probability exp(-2 g g'/σ²), where g and g' are the distances of its ends (chapter 7).
A step of length h that ends there after a time τ has reached the edge unusually fast.
Since E ∫ W dt = E τ W(τ) and E W(τ) = 0, the trapezoid then overstates the reward by
(h - τ)/2 times its rise, which is taken off.

Each coordinate is scaled to [0, 1]. Walkers step side by side, each in a SIMD lane and
at its own time. Only those that may have met the edge are then taken one by one.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._jit import inlined, kernel
from ..._sfc64 import GENERATORS, Streams, advance
from ..._validate import Array
from .brownian import (
    Single,
    Words,
    crossing_fraction,
    pasted,
    reach_of,
    tilt_of,
    uniform_of,
)

LANES = 2 * GENERATORS

# The terms in the two tables. Those that count in twos have one for each coordinate.
DRIFT, PACE, NOISE, REWARD, GAP, STEP, MOTION_TERMS = 0, 2, 3, 5, 6, 7, 8
NORMAL, TARGET, COST, JUMP_TERMS = 0, 2, 4, 5
# The walkers' state. ALARM is when a policy that ignores the state will next reset.
X, Y, TIME, WEIGHT, GAIN, RESETS, ALARM, STATE_ROWS = range(8)
# The lanes have those rows, then the motion's terms at both ends of the present step,
# then its END and how far that lies into its cell, each in x, y and time.
HERE, THERE, END = range(STATE_ROWS, STATE_ROWS + 3 * MOTION_TERMS, MOTION_TERMS)
FRACTION = END + 3
# Then, for each coordinate, the noise, its slack, and the noise plus the drift.
KICK, SLACK, SHIFT = range(FRACTION + 3, FRACTION + 9, 2)
(
    LENGTH,
    ROOT,  # of the length
    RATIO,  # of the pace at the end to that at the start
    SHARE,  # of the end in the average over true time
    WORTH,  # the discounted time that the step takes
    DUE,  # 1 if it met the edge
    ROWS,
) = range(SHIFT + 2, SHIFT + 9)

LONGEST_CHAIN = 1000
ENDLESS_CHAIN = -1


class Setting(NamedTuple):
    """What the kernel needs besides the tables."""

    dimension: int
    cells: tuple[int, int, int]  # of the grid: along x, y and time
    across: int  # the stride of y in a table, or 0 if it has no such axis
    later: int  # likewise for the time
    per_time: float  # cells per unit time
    varying: int  # a bit for each of the motion's terms that is not constant
    periodic: tuple[bool, bool]
    kept: tuple[bool, bool]  # whether a reset leaves the coordinate alone
    discount: float
    pause: float
    period: float  # the mean wait for an alarm
    poisson: bool  # whether that wait is exponential
    scale: float  # of a step's length, to the tabulated one
    ceiling: float  # on that length


def lanes_for(state: Array, motion: Array) -> Array:
    """Lanes that hold these walkers, and every term of the motion that is constant."""
    # Rows start on the cache's lines, and an odd number of them apart.
    room = np.zeros((ROWS + 1) * (LANES + 8))
    lanes = room[-room.ctypes.data % 64 // 8 :][: ROWS * (LANES + 8)].reshape(ROWS, -1)
    lanes[:STATE_ROWS, : state.shape[1]], lanes[RATIO], lanes[SHARE] = state, 1, 0.5
    lanes[HERE:THERE] = lanes[THERE:END] = motion[:, :1]
    return lanes


@inlined
def _cell(position: float, cells: int) -> tuple[float, float]:
    index = min(np.floor(position), cells - 1.0)
    return index, min(position - index, 1.0)


@inlined
def _locate(setting: Setting, lanes: Array, point: int, i: int) -> Any:
    """The node before lane i's `point`, and how far that is past it along each axis."""
    node, fx = _cell(lanes[point + X, i] * setting.cells[0], setting.cells[0])
    fy = ft = 0.0
    if setting.across:
        row, fy = _cell(lanes[point + Y, i] * setting.cells[1], setting.cells[1])
        node += row * setting.across
    if setting.later:
        sheet, ft = _cell(lanes[point + TIME, i] * setting.per_time, setting.cells[2])
        node += sheet * setting.later
    return np.uint32(np.int32(node)), fx, fy, ft


@inlined
def _along_x(table: Array, node: Any, fx: float) -> Any:
    first = table[np.uint64(node)]
    return first + fx * (table[np.uint64(node + 1)] - first)


@inlined
def _in_space(table: Array, across: int, node: Any, fx: float, fy: float) -> Any:
    value = _along_x(table, node, fx)
    if across:
        value += fy * (_along_x(table, node + across, fx) - value)
    return value


@inlined
def _interpolate(table: Array, setting: Setting, at: Any) -> Any:
    node, fx, fy, ft = np.int64(at[0]), at[1], at[2], at[3]
    value = _in_space(table, setting.across, node, fx, fy)
    if setting.later:
        then = _in_space(table, setting.across, node + setting.later, fx, fy)
        value += ft * (then - value)
    return value


@inlined
def _read_one(
    motion: Array, setting: Setting, lanes: Array, point: int, i: int
) -> None:
    """Look up the motion at lane i's `point`."""
    at = _locate(setting, lanes, point, i)
    for term in range(MOTION_TERMS):
        if setting.varying >> term & 1:
            lanes[THERE + term, i] = _interpolate(motion[term], setting, at)
            if point == X:
                lanes[HERE + term, i] = lanes[THERE + term, i]


@pasted
def _read_ends(
    motion: Array, setting: Setting, lanes: Array, size: int, nodes: Words, terms: int
) -> None:
    """Look up the first `terms` of the motion at the end of every step."""
    fx, fy, ft = lanes[FRACTION], lanes[FRACTION + Y], lanes[FRACTION + TIME]
    for i in range(size):
        nodes[i], fx[i], fy[i], ft[i] = _locate(setting, lanes, END, i)
    for term in range(terms):
        table, values = motion[term], lanes[THERE + term]
        for i in range(size if setting.varying >> term & 1 else 0):
            at = nodes[i], fx[i], fy[i], ft[i]
            # Any length will do for a step, so that of the node before is taken.
            values[i] = (
                table[at[0]] if term == STEP else _interpolate(table, setting, at)
            )
    for i in range(size if setting.varying >> PACE & 1 else 0):
        lanes[RATIO, i] = lanes[THERE + PACE, i] / lanes[HERE + PACE, i]


@inlined
def _nearest(motion: Array, setting: Setting, lanes: Array, point: int, i: int) -> Any:
    """The node nearest to lane i's `point`, at the time when a reset is nearer."""
    first, fx, fy, ft = _locate(setting, lanes, point, i)
    node = np.int64(first) + (fx > 0.5) + setting.across * (fy > 0.5)
    now, then = motion[GAP, node], motion[GAP, node + setting.later]
    return node + setting.later * (then < now if max(now, then) > 2 else ft > 0.5)


@inlined
def _near_wall(x: float, shift: float, slack: float) -> bool:
    """Whether a step touches a wall. Its reach is sqrt(shift² + slack)."""
    room = min(x * (x + shift), (1 - x) * (1 - x - shift))
    return 4 * room <= slack


@inlined
def _end_of(x: float, shift: float, slack: float, periodic: bool) -> float:
    end = x + shift
    if periodic:
        return end - np.floor(end)
    if _near_wall(x, shift, slack):
        wall = 0.0 if x + end < 1 else 1.0
        end = wall + (shift + (1 - 2 * wall) * math.sqrt(shift * shift + slack)) / 2
    return min(max(end, 0.0), 1.0)


@pasted
def _move(setting: Setting, lanes: Array, size: int, axis: int) -> None:
    """Find the end of every step, with the drift averaged over `HERE` and `THERE`."""
    x, shift, slack = lanes[axis], lanes[SHIFT + axis], lanes[SLACK + axis]
    end, touched = lanes[END + axis], 0
    for i in range(size):
        there = lanes[RATIO, i] * lanes[THERE + DRIFT + axis, i]
        drift = (lanes[HERE + DRIFT + axis, i] + there) / 2
        shift[i] = lanes[KICK + axis, i] + lanes[LENGTH, i] * drift
        end[i] = _end_of(x[i], shift[i], 0.0, True)
    for i in range(0 if setting.periodic[axis] else size):
        touched += _near_wall(x[i], shift[i], slack[i])
    for i in range(size if touched else 0):
        end[i] = _end_of(x[i], shift[i], slack[i], False)


@pasted
def _begin(
    streams: Streams,
    words: Words,
    reaches: Single,
    setting: Setting,
    lanes: Array,
    size: int,
    stop: float,
) -> None:
    """Choose the length of every step, and draw its noise."""
    for i in range(size):
        left = max(min(stop, lanes[ALARM, i]) - lanes[TIME, i], 0.0)
        h = min(setting.scale * lanes[HERE + STEP, i], left, setting.ceiling)
        lanes[LENGTH, i], lanes[ROOT, i] = h, math.sqrt(h)
        lanes[END + TIME, i] = lanes[TIME, i] + h
    for i in range(size if setting.varying >> PACE & 1 else 0):
        lanes[RATIO, i] = 1
    for axis in range(setting.dimension):
        kick, slack, noise = lanes[KICK + axis], lanes[SLACK + axis], NOISE + axis
        if setting.varying >> noise & 1 or lanes[HERE + noise, 0]:
            advance(streams, (size + 1) // 2)
            for i in range(size):
                kick[i] = reach_of(words[i], reaches)
            for i in range(size):
                reach = kick[i] * lanes[ROOT, i] * lanes[HERE + noise, i]
                kick[i] = reach * tilt_of(words[i])
                slack[i] = reach * reach - kick[i] * kick[i]


@inlined
def _normal(word: np.uint32, reaches: Single) -> float:
    return np.float64(reach_of(word, reaches) * tilt_of(word))


@pasted
def _cross(
    streams: Streams,
    words: Words,
    reaches: Single,
    motion: Array,
    jumps: Array,
    setting: Setting,
    lanes: Array,
    i: int,
    uniform: float,
) -> None:
    """If lane i's bridge met the edge, end its step there."""
    before, after = lanes[HERE + GAP, i], lanes[THERE + GAP, i]
    node = _nearest(motion, setting, lanes, X if before < after else END, i)
    spread_x = lanes[ROOT, i] * lanes[HERE + NOISE, i]
    spread_y = lanes[ROOT, i] * lanes[HERE + NOISE + 1, i]
    along_x = jumps[NORMAL, node] * spread_x
    along_y = jumps[NORMAL + 1, node] * spread_y
    variance = max(along_x * along_x + along_y * along_y, 1e-200)
    if after > 0 and uniform > math.exp(-2 * before * after / variance):
        return
    advance(streams, 2)
    noise = math.sqrt(variance) * abs(_normal(words[0], reaches))
    part = crossing_fraction(before, after, noise, uniform_of(words[1]))
    # A free bridge at that instant, conditioned on lying on the edge.
    width = math.sqrt(part * (1 - part))
    u, v = width * _normal(words[2], reaches), width * _normal(words[3], reaches)
    excess = before + part * (after - before) + along_x * u + along_y * v
    excess = excess / variance if variance > 1e-200 else 0.0
    off = spread_x * (u - along_x * excess), spread_y * (v - along_y * excess)
    for axis in range(setting.dimension):
        shift = part * lanes[SHIFT + axis, i] + off[axis]
        lanes[END + axis, i] = _end_of(
            lanes[axis, i], shift, 0.0, setting.periodic[axis]
        )
    unused = lanes[LENGTH, i] * (1 - part)
    lanes[LENGTH, i] -= unused
    lanes[END + TIME, i] -= unused
    _read_one(motion, setting, lanes, END, i)
    rise = lanes[THERE + REWARD, i] - lanes[HERE + REWARD, i]
    lanes[GAIN, i] -= lanes[WEIGHT, i] * unused * rise / 2
    lanes[RATIO, i], lanes[DUE, i] = lanes[THERE + PACE, i] / lanes[HERE + PACE, i], 1


@pasted
def _screen(lanes: Array, size: int, words: Words) -> None:
    """Put in `DUE` a uniform number for each step that may have met the edge, or 0."""
    for i in range(size):
        noise = lanes[HERE + NOISE, i] ** 2 + lanes[HERE + NOISE + 1, i] ** 2
        half = lanes[LENGTH, i] * noise * 4
        # exp(-a) < (1 + a/8)⁻⁸, whatever the direction of the edge.
        gaps = lanes[HERE + GAP, i] * lanes[THERE + GAP, i]
        bound, uniform = half / (half + gaps), uniform_of(words[i])
        near = (gaps <= 0) | (uniform < bound**8)
        lanes[DUE, i] = uniform if near & (lanes[LENGTH, i] > 0) else 0.0


@pasted
def _finish(setting: Setting, lanes: Array, size: int, stop: float) -> int:
    """Add up the time and the reward of every step; return how many walkers go on."""
    going = 0
    for i in range(size):
        h, t = lanes[LENGTH, i], lanes[TIME, i]
        limit, elapsed = (
            max(min(stop, lanes[ALARM, i]), t),
            h * (1 + lanes[RATIO, i]) / 2,
        )
        arrives = max(h, elapsed) >= limit - t
        lanes[WORTH, i] = limit - t if arrives else elapsed
        lanes[TIME, i] = t = limit if arrives else t + elapsed
        going += t < stop
    for i in range(size if setting.varying >> PACE & 1 else 0):
        lanes[SHARE, i] = lanes[RATIO, i] / (1 + lanes[RATIO, i])
    for i in range(size if setting.discount else 0):
        lost = -lanes[WEIGHT, i] * math.expm1(-setting.discount * lanes[WORTH, i])
        lanes[WORTH, i] = lost / setting.discount
        lanes[WEIGHT, i] -= lost
    for i in range(size):
        first, last = lanes[HERE + REWARD, i], lanes[THERE + REWARD, i]
        lanes[GAIN, i] += lanes[WORTH, i] * (first + lanes[SHARE, i] * (last - first))
    for axis in range(setting.dimension):
        _copy(lanes[END + axis], lanes[axis], size)
    for term in range(MOTION_TERMS):
        if setting.varying >> term & 1:
            _copy(lanes[THERE + term], lanes[HERE + term], size)
    return going


@inlined
def _copy(source: Array, target: Array, size: int) -> None:
    """An assignment to a slice, which would be slow to compile."""
    for i in range(size):
        target[i] = source[i]


@pasted
def _reset(
    motion: Array, jumps: Array, setting: Setting, lanes: Array, i: int, log: Array
) -> None:
    node = _nearest(motion, setting, lanes, X, i)
    lanes[GAIN, i] -= lanes[WEIGHT, i] * jumps[COST, node]
    for axis in range(setting.dimension):
        if not setting.kept[axis]:
            lanes[axis, i] = jumps[TARGET + axis, node]
    if lanes[RESETS, i] < log.shape[1]:
        log[i, np.int64(lanes[RESETS, i])] = lanes[TIME, i]
    lanes[RESETS, i] += 1
    lanes[TIME, i] += setting.pause
    lanes[ALARM, i], lanes[DUE, i] = lanes[TIME, i] + setting.period, 0
    _read_one(motion, setting, lanes, X, i)


def walk(streams: Streams, *arguments: Any) -> int:
    """Call `_walk` with the streams' draws as 32-bit words, and its work space."""
    return _walk(
        streams, streams.view(np.uint32), np.empty(LANES, np.uint32), *arguments
    )


@kernel(fastmath={"contract"}, _nrt=False)
def _walk(
    streams: Streams,
    words: Words,
    nodes: Words,
    reaches: Single,
    motion: Array,
    jumps: Array,
    setting: Setting,
    lanes: Array,
    log: Array,
    stop: float,
    budget: int,
) -> int:
    """Walk as many lanes as `log` has rows, until the time `stop`.

    It returns the steps taken, early if they pass `budget`. The times of resets go in
    `log`, while there is room.
    """
    size = going = min(len(log), LANES)
    has_edge = setting.varying >> GAP & 1
    may_reset = has_edge or lanes[HERE + GAP, 0] <= 0 or setting.period < np.inf
    for i in range(size):
        _read_one(motion, setting, lanes, X, i)
    steps = 0
    while True:
        for i in range(size if may_reset else 0):
            chain = 0
            while lanes[DUE, i] or (
                min(lanes[HERE + GAP, i], lanes[ALARM, i] - lanes[TIME, i]) <= 0
                and lanes[TIME, i] < stop
            ):
                _reset(motion, jumps, setting, lanes, i, log)
                if setting.poisson:
                    advance(streams, 1)
                    wait = -setting.period * math.log(uniform_of(words[0]))
                    lanes[ALARM, i] = lanes[TIME, i] + wait
                chain += 1
                if chain > LONGEST_CHAIN:
                    return ENDLESS_CHAIN
        if not going or steps >= budget:
            return steps
        steps += size
        _begin(streams, words, reaches, setting, lanes, size, stop)
        # The predictor, for which `THERE` still holds the start, and the corrector.
        for stage in range(2):
            for axis in range(setting.dimension):
                _move(setting, lanes, size, axis)
            _read_ends(
                motion, setting, lanes, size, nodes, MOTION_TERMS if stage else NOISE
            )
        if has_edge:
            advance(streams, (size + 1) // 2)
            _screen(lanes, size, words)
            for i in range(size):
                if lanes[DUE, i]:
                    uniform, lanes[DUE, i] = lanes[DUE, i], 0
                    _cross(
                        streams,
                        words,
                        reaches,
                        motion,
                        jumps,
                        setting,
                        lanes,
                        i,
                        uniform,
                    )
        going = _finish(setting, lanes, size, stop)
