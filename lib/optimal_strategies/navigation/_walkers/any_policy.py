"""Walk any beetle under any policy (chapter 7).

A walker's barrier is the present piece of the threshold, extended for as long as it
stays within the threshold. So one step can pass many knots of a convex threshold.

The distance is found by systematic sampling. Time is cut into cells of length dt, and
∫ cos θ dt over a cell is estimated by dt cos θ(t*), where t* is uniform in the cell, so
the mean is exact. A stretch of cells shares one offset t*, so that a walker goes from
one observation to the next in a single step.

A pause is taken off the wait before a step. If it outlasts the wait, the step is empty.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._jit import inlined, kernel
from ..._sfc64 import Streams, advance
from ..._validate import Array
from . import brownian
from .bridge_step import (
    BARRIER,
    BARRIER_SLOPE,
    COUNT,
    DUE,
    ELAPSED,
    EXACT_FOR,
    HEADING,
    HIDDEN_LAG,
    LANES,
    LAST_WAIT,
    LEG_ERROR,
    OBSERVING,
    PAUSE,
    SIZE,
    STOPS,
    VALID_FOR,
    VERSINE,
    WAIT,
    diffuse,
    observe,
    stop_at_barriers,
)
from .brownian import (
    CLOCK,
    STEPS_PER_SUM,
    Single,
    Words,
    pasted,
    tilt_of,
    uniform_of,
    versine,
)
from .tables import KNOT, SLOPE, THRESHOLD, UNTIL, Rule, Senses

# A barrier falls by no more than this share of itself before it is replaced.
FASTEST_FALL = 0.1


class Log(NamedTuple):
    """What paths are made from, with a row per walker; empty if none are kept."""

    observed: Array  # the heading that stands for each cell; NaN for a pause
    headings: Array  # at the edges of the cells
    reorientations: Array  # their times, with room to spare


def workspace(streams: Streams, rule: Rule, real: Any) -> tuple[Any, ...]:
    """The arrays that `walk` works in, with lanes of the floating-point type `real`."""
    lanes, places = np.zeros(SIZE, real), np.empty((2, LANES), np.uint32)
    lanes[BARRIER:BARRIER_SLOPE] = rule.pieces[0, THRESHOLD]
    lanes[EXACT_FOR:WAIT] = np.inf
    return lanes, streams.view(np.uint32), np.zeros(LANES), np.empty(LANES), places


@inlined
def _renew_barriers(
    rule: Rule, lanes: Any, size: int, words: Words, clocks: Array, places: Words
) -> None:
    """Read off the clock a new barrier for each walker whose own has expired.

    The first row of `places` holds each walker's piece, and the second is spare.
    """
    pieces, guide_table, expired = rule.pieces, rule.guide_table, np.uint64(0)
    density = len(guide_table) / max(pieces[-2, KNOT], 1e-300)
    # To stop a rounding error short of a knot would cost another step.
    overshoot = 1 + (2.0**-22 if lanes.itemsize == 4 else 2.0**-51)
    for i in range(size):
        places[1, expired] = i
        expired += np.uint64(lanes[VALID_FOR + i] <= 0)  # A jump would be mispredicted.
    for n in range(expired):
        i = places[1, n]
        k, clock = places[0, i], clocks[i]
        if rule.by_age and lanes[DUE + i]:
            k, clock = np.uint32(0), 0.0
            if rule.poisson_rate > 0:
                clock = rule.oldest + math.log(uniform_of(words[i])) / rule.poisson_rate
        k = max(k, guide_table[np.uint32(min(clock * density, len(guide_table) - 1.0))])
        k = np.uint32(k + (pieces[k + 1, KNOT] <= clock))  # which is usually enough
        while pieces[k + 1, KNOT] <= clock:
            k = np.uint32(k + 1)
        slope, valid_for = pieces[k, SLOPE], overshoot * (pieces[k, UNTIL] - clock)
        barrier = pieces[k, THRESHOLD] + slope * (clock - pieces[k, KNOT])
        if slope < 0:
            # However steep the threshold, a step has to move the clock.
            valid_for = min(
                valid_for, max(FASTEST_FALL * barrier / -slope, 1e-15 * clock)
            )
        lanes[BARRIER + i], lanes[BARRIER_SLOPE + i] = barrier, slope
        lanes[EXACT_FOR + i], lanes[VALID_FOR + i] = (
            pieces[k + 1, KNOT] - clock,
            valid_for,
        )
        clocks[i], places[0, i] = clock, k


@pasted
def _redraw_leg_errors(senses: Senses, lanes: Any, size: int, words: Words) -> None:
    for i in range(size):
        if -senses.error_time * math.log(uniform_of(words[i])) < lanes[ELAPSED + i]:
            lanes[LEG_ERROR + i] = senses.max_error * tilt_of(words[size + i])


@pasted
def _stand_still(
    lanes: Any, size: int, dt: Any, clocks_run: bool, clocks: Array, times: Array
) -> None:
    """Sit out each pause, or as much of it as comes before the next stop."""
    for i in range(size):
        rest = min(lanes[PAUSE + i], max(lanes[WAIT + i], 0.0))
        lanes[PAUSE + i] -= rest
        lanes[WAIT + i] -= rest
        lanes[VERSINE + i] += rest / dt
        times[i] += rest
        if rest > 0 and clocks_run:
            clocks[i] += rest
            lanes[VALID_FOR + i] = 0


@pasted
def _begin_pauses(lanes: Any, size: int, pause: float) -> None:
    """Take back what was observed of walkers at rest, and stop those who are due."""
    for i in range(size):
        if lanes[PAUSE + i] > 0:
            lanes[VERSINE + i] -= lanes[OBSERVING + i] * versine(lanes[HEADING + i])
        lanes[PAUSE + i] += lanes[DUE + i] * pause


@pasted
def _load(state: Array, first: int, size: int, lanes: Any) -> None:
    # All but the clock. LLVM would unroll a loop whose length it knew.
    for row in range(len(state) - 1):
        for i in range(size):
            lanes[row * LANES + i] = state[row, np.uint64(first + i)]
    for i in range(size):
        lanes[COUNT + i] = lanes[VERSINE + i] = lanes[HIDDEN_LAG + i] = 0


@pasted
def _store(state: Array, first: int, size: int, lanes: Any) -> None:
    for i in range(size):
        lanes[DUE + i] = 0
    for row in range(len(state) - 1):
        is_sum = (row == brownian.COUNT) | (row == brownian.VERSINE)
        for i in range(size):
            walker = np.uint64(first + i)
            earlier = state[row, walker] if is_sum else 0.0
            state[row, walker] = earlier + lanes[row * LANES + i]


@pasted
def _record(
    log: Log, state: Array, first: int, size: int, lanes: Any, cell: int, times: Array
) -> None:
    for i in range(size):
        walker = first + i
        times[i] += lanes[ELAPSED + i]
        count = np.int64(state[brownian.COUNT, walker] + lanes[COUNT + i])
        if lanes[DUE + i] and count <= log.reorientations.shape[1]:
            log.reorientations[walker, count - 1] = times[i]
        if lanes[OBSERVING + i]:
            resting = lanes[PAUSE + i] > 0
            log.observed[walker, cell] = np.nan if resting else lanes[HEADING + i]
        log.headings[walker, cell + 1] = lanes[HEADING + i]


@kernel(fastmath={"contract"}, _nrt=False)
def walk(
    streams: Streams,
    reaches: Single,
    state: Array,
    walkers: tuple[int, int],
    cells: tuple[int, int],
    dt: Any,
    senses: Senses,
    rule: Rule | None,
    pause: float | None,
    log: Log,
    burn_in: bool,
    work: tuple[Any, ...],
) -> None:
    """Walk the range of `walkers` through the range of `cells`, in `dt`'s precision.

    `rule` is None if the threshold is the constant in `work`; numba then leaves out the
    branches that need a clock, and likewise for `pause`. If `burn_in`, a reorientation
    begins the cell again, and the observation ends it. This is rejection sampling of
    the stationary state, where the density of an age is proportional to the probability
    of reaching it. No cycle may outlast the cell.
    """
    lanes, words, clocks, times, places = work
    logging = log.observed.shape[0] > 0
    by_age = False if rule is None else rule.by_age
    by_time = False if rule is None else not rule.by_age
    stretch = 1 if logging else STEPS_PER_SUM
    for first in range(walkers[0], walkers[1], LANES):
        size = np.minimum(LANES, walkers[1] - first)
        for cell in range(cells[0], cells[1], stretch):
            advance(streams, size)
            _load(state, first, size, lanes)
            for i in range(size):
                lanes[STOPS + i] = np.minimum(stretch, cells[1] - cell) + 1
                lanes[WAIT + i] = dt * uniform_of(words[np.uint64(size + i)])
                lanes[LAST_WAIT + i] = 0 if burn_in else dt - lanes[WAIT + i]
                times[i] = cell * np.float64(dt)
            if rule is not None:
                for i in range(size):
                    lanes[VALID_FOR + i] = places[0, i] = 0
                    clocks[i] = state[CLOCK, first + i] if by_age else times[i]
                _renew_barriers(rule, lanes, size, words, clocks, places)
            going = size
            while going:
                if pause is not None:
                    _stand_still(lanes, size, dt, by_time, clocks, times)
                    if rule is not None and by_time:
                        _renew_barriers(rule, lanes, size, words, clocks, places)
                advance(streams, (3 * size + 1) // 2)
                diffuse(senses, lanes, size, words, reaches)
                stop_at_barriers(lanes, size, words, by_age)
                if senses.max_error > 0:
                    advance(streams, size)
                    _redraw_leg_errors(senses, lanes, size, words)
                going = observe(senses, lanes, size, dt)
                if rule is not None:
                    if by_age:
                        advance(streams, size)
                    for i in range(size):
                        clocks[i] += lanes[ELAPSED + i]
                    _renew_barriers(rule, lanes, size, words, clocks, places)
                    for i in range(size if burn_in else 0):
                        if lanes[DUE + i] and lanes[STOPS + i] > 1:
                            lanes[WAIT + i] = dt * uniform_of(words[size + i])
                if logging:
                    _record(log, state, first, size, lanes, cell, times)
                if pause is not None:
                    _begin_pauses(lanes, size, pause)
            _store(state, first, size, lanes)
            if rule is not None:
                for i in range(size):
                    state[CLOCK, first + i] = clocks[i]
