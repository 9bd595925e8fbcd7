"""One step of many walkers, each in a SIMD lane and at its own time.

A walker steps towards a straight barrier that stays within the threshold. A Brownian
bridge of variance σ², whose ends lie g and g' short of the barrier, meets it with
probability exp(-2 g g'/σ²) (chapter 7). If it does, the step ends at that instant. The
walker reorients if the barrier is the threshold there, and otherwise goes on towards a
new barrier.

The loops over lanes are short and have no branches, so the processor takes several
lanes at once. The price is that every lane computes both sides of every choice.
"""

from typing import Any

import numpy as np

from .brownian import (
    CLEARANCE,
    FOUR,
    HALF,
    ONE,
    ZERO,
    Single,
    Words,
    crossing_fraction,
    pasted,
    reach_of,
    tilt_of,
    versine,
)
from .tables import Senses

LANES = 64

# Where each row of the lanes starts. One flat array compiles sooner than a matrix.
(
    # These come in the order of the walkers' state, which `brownian` describes.
    THETA,
    HIDDEN,
    LEG_ERROR,
    DUE,
    COUNT,
    VERSINE,
    PAUSE,
    BARRIER,
    BARRIER_SLOPE,
    EXACT_FOR,  # for how much longer the barrier is the threshold itself
    VALID_FOR,  # and for how much longer it may be used
    WAIT,  # until the next stop, an observation of the heading or the end
    STOPS,  # still to come
    LAST_WAIT,  # from the last observation to the end
    HIDDEN_LAG,  # the time for which the hidden angle has yet to diffuse
    # The rest describe the present step.
    REACH,
    NORMAL,  # a random number: for the time of a crossing, or else for the hidden angle
    SPREAD,
    ELAPSED,
    END,
    GAP,  # to the barrier, before and after
    NEXT_GAP,
    SIDE,  # ±1 if the barrier was met, and otherwise 0
    FRACTION,
    OBSERVING,
    HEADING,
    SIZE,
) = range(0, 27 * LANES, LANES)


@pasted
def diffuse(
    senses: Senses, lanes: Any, size: int, words: Words, reaches: Single
) -> None:
    """Step to the next stop, or as far as is safe, and see if the barrier was met."""
    diffusion = lanes.dtype.type(2 * senses.D_perceived)
    # The margin keeps rounding from cutting a step of the full length in two.
    safe = lanes.dtype.type((1 + 1e-6) / CLEARANCE**2) / diffusion
    for i in range(size):
        lanes[REACH + i] = reach_of(words[i], reaches)
        lanes[NORMAL + i] = reach_of(words[np.uint64(size + i)], reaches)
    for i in range(size):
        barrier = lanes[BARRIER + i]
        step = min(lanes[WAIT + i], lanes[VALID_FOR + i], safe * barrier * barrier)
        lanes[ELAPSED + i], lanes[SPREAD + i] = step, np.sqrt(diffusion * step)
        lanes[NORMAL + i] *= tilt_of(words[np.uint64(size + i)])
    for i in range(size):
        here, barrier = lanes[THETA + i], lanes[BARRIER + i]
        reach = lanes[SPREAD + i] * lanes[REACH + i]
        shift = reach * tilt_of(words[i])
        end, later = (
            here + shift,
            barrier + lanes[BARRIER_SLOPE + i] * lanes[ELAPSED + i],
        )
        side = np.copysign(ONE, here * later + end * barrier)
        gap, next_gap = barrier - side * here, later - side * end
        # With R² = Δ² + 2σ²E, this is E > 2 g g'/σ².
        met = FOUR * gap * next_gap < reach * reach - shift * shift
        lanes[END + i], lanes[GAP + i], lanes[NEXT_GAP + i] = end, gap, next_gap
        lanes[SIDE + i] = side if met else ZERO


@pasted
def stop_at_barriers(lanes: Any, size: int, words: Words, by_age: bool) -> None:
    """Cut short the steps that met the barrier, and mark who is due to reorient."""
    for i in range(size):
        before, after = lanes[GAP + i], lanes[NEXT_GAP + i]
        noise = lanes[SPREAD + i] * abs(lanes[NORMAL + i])
        uniform = HALF + HALF * tilt_of(words[np.uint64(2 * size + i)])
        lanes[FRACTION + i] = crossing_fraction(before, after, noise, uniform)
    for i in range(size):
        side, fraction, end = lanes[SIDE + i], lanes[FRACTION + i], lanes[END + i]
        beyond = (abs(lanes[THETA + i]) >= lanes[BARRIER + i]) & (lanes[STOPS + i] > 0)
        met = beyond | (side != 0)
        elapsed = lanes[ELAPSED + i] * (ZERO if beyond else fraction if met else ONE)
        due = met & (elapsed <= lanes[EXACT_FOR + i])
        barrier = lanes[BARRIER + i] + lanes[BARRIER_SLOPE + i] * elapsed
        valid_for, outdated = lanes[VALID_FOR + i] - elapsed, met & (by_age | (not due))
        lanes[THETA + i] = ZERO if due else side * barrier if met else end
        lanes[ELAPSED + i], lanes[DUE + i] = elapsed, ONE if due else ZERO
        lanes[BARRIER + i], lanes[VALID_FOR + i] = (
            barrier,
            ZERO if outdated else valid_for,
        )
        lanes[EXACT_FOR + i] -= elapsed


@pasted
def observe(senses: Senses, lanes: Any, size: int, dt: Any) -> Any:
    """Count resets, move the hidden angle, add up 1 - cos θ; return how many go on."""
    real = lanes.dtype.type
    diffusion, share = real(2 * senses.D_hidden), real(senses.share)
    turn, per_turn, going = real(2 * np.pi), real(0.5 / np.pi), np.int32(0)
    for i in range(size):
        wait, last_wait = lanes[WAIT + i] - lanes[ELAPSED + i], lanes[LAST_WAIT + i]
        stopped = ONE if (wait <= 0) & (lanes[STOPS + i] > 0) else ZERO
        lanes[STOPS + i] = stops = lanes[STOPS + i] - stopped
        lanes[OBSERVING + i] = observing = stopped if stops > 0 else ZERO
        lanes[WAIT + i] = wait + observing * (dt if stops > 1 else last_wait)
        lanes[COUNT + i] += lanes[DUE + i]
        going = np.int32(going + (stops > 0))
    for i in range(size if diffusion > 0 else 0):
        lag = (ONE - lanes[DUE + i]) * (lanes[HIDDEN_LAG + i] + lanes[ELAPSED + i])
        diffused = ZERO if lanes[SIDE + i] != 0 else lag
        noise = np.sqrt(diffusion * diffused) * lanes[NORMAL + i]
        lanes[HIDDEN + i] = noise if lanes[DUE + i] else lanes[HIDDEN + i] + noise
        lanes[HIDDEN_LAG + i] = lag - diffused
    for i in range(size):
        heading = share * lanes[THETA + i] + lanes[HIDDEN + i] + lanes[LEG_ERROR + i]
        lanes[HEADING + i] = heading - turn * np.rint(heading * per_turn)
    for i in range(size):
        lanes[VERSINE + i] += lanes[OBSERVING + i] * versine(lanes[HEADING + i])
    return going
