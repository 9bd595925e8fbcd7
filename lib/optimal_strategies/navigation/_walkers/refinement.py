"""Run a closed loop with a step and a grid that leave no visible bias.

The bias falls as a known power of the step. So a walk with much longer steps shows the
bias of the fine one many times magnified, at a fraction of its cost, and the fine one
is accepted if that puts its own bias below half its standard error. The long steps also
foretell how short the fine ones must be, and test the grid against one four times as
coarse.
"""

import math
import threading
from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._results import Estimate
from ..._sfc64 import new_streams
from ..._threads import generators, map_threads
from ..._validate import Array
from ...errors import ConvergenceError
from . import heun
from .brownian import reach_table
from .closed_loop import ClosedLoop, Tables
from .heun import ALARM, GAIN, LANES, RESETS, TIME, WEIGHT

MAX_STEPS = 1e10

_GRID_RATIO = 4
# The factor by which the coarse walk magnifies the bias: the least that stands out from
# the noise, the one to aim at, and the most for which the power law is trusted.
_LEAST_GAIN, _BEST_GAIN, _MOST_GAIN = 8, 16, 32
_BIAS_WANTED, _BIAS_ALLOWED = 0.35, 0.5  # in standard errors
_AGREEMENT = 2.5  # in standard errors of a difference
_ROUNDING = 1e-6  # the relative error claimed for a result that has no noise
_FEWEST_STEPS = 8
_STEPS_PER_CALL = 2_000_000  # a fraction of a second, after which Ctrl-C is noticed
_PILOTS = 256
_MOST_PILOT_STEPS = 1e8


class Outcome(NamedTuple):
    """What the walkers did. States have the coordinates along their first axis."""

    rewards: Array
    counts: Array
    least_errors: tuple[float, float]  # of the mean reward and the mean count
    states: Array  # of shape (coordinates, walkers, times), at the start and each stop
    resting: NDArray[np.bool_]  # whether each of those lies in a pause
    log: Array  # the times of resets, if there was room for them
    steps: float


def _fresh(loop: ClosedLoop, unit: Array, rng: np.random.Generator) -> Array:
    """The state of walkers who start at the points `unit`."""
    state = np.zeros((heun.STATE_ROWS, unit.shape[1]))
    state[: len(unit)], state[WEIGHT], state[ALARM] = unit, 1, loop.period
    if loop.poisson:
        state[ALARM] *= rng.exponential(size=unit.shape[1])
    return state


def _restart(state: Array, now: float) -> None:
    state[[TIME, ALARM]] -= now
    state[[GAIN, RESETS]] = 0


def _too_many_steps() -> ConvergenceError:
    return ConvergenceError(
        f"a bias below the standard error needs over {MAX_STEPS:.0e} steps; lower "
        "walkers or duration, or smooth the drift and the policy"
    )


def _advance(
    loop: ClosedLoop,
    tables: Tables,
    state: Array,
    scale: float,
    stops: Array,
    rng: np.random.Generator,
    ceiling: float = math.inf,
    room: int = 0,
) -> tuple[Array, Array, float]:
    """Walk `state` to each of `stops`.

    Returns x, y and the time at each, the log of resets, and the number of steps.
    """
    _, sheets, rows, columns = tables.motion.shape
    wraps, walkers = [*loop.periodic, False], state.shape[1]
    varying = int((1 << np.flatnonzero(tables.high > tables.low)).sum())
    setting = heun.Setting(
        loop.process.dimension, (columns - 1, rows - 1, sheets - 1),
        columns * (rows > 1), rows * columns * (sheets > 1),
        (sheets - 1) / loop.duration, varying, (wraps[0], wraps[1]), tables.kept,
        loop.process.discount, loop.pause, loop.period, loop.poisson, scale, ceiling,
    )  # fmt: skip
    motion, jumps = (a.reshape(len(a), -1) for a in (tables.motion, tables.jumps))
    fixed = reach_table(), motion, jumps, setting
    seen, log = np.empty((3, walkers, len(stops))), np.zeros((walkers, room))
    firsts = range(0, walkers, LANES)
    streams = {first: new_streams(rng) for first in firsts}

    def work(first: int, halt: threading.Event) -> int:
        block, total = slice(first, first + LANES), 0
        lanes, size = heun.lanes_for(state[:, block], motion), len(log[block])
        for k, stop in enumerate(stops):
            steps = _STEPS_PER_CALL
            while steps >= _STEPS_PER_CALL and not halt.is_set():
                # The pace so far foretells the whole.
                done = max(lanes[TIME, 0] / stops[-1], 1e-3)
                if total / size * walkers > 2 * MAX_STEPS * done:
                    raise _too_many_steps()
                steps = heun.walk(
                    streams[first], *fixed, lanes, log[block], stop, _STEPS_PER_CALL
                )
                total += steps
                if steps == heun.ENDLESS_CHAIN:
                    raise ValueError(
                        "policy resets again and again at one instant: it must not "
                        "reset where resets lead"
                    )
            seen[:, block, k] = lanes[: TIME + 1, :size]
        state[:, block] = lanes[: len(state), :size]
        return total

    return seen, log, sum(map_threads(work, firsts))


def _apart(first: Array, second: Array, least: float = 0.0) -> float:
    """By how many standard errors the means of two samples differ."""
    if len(first) < 2:
        return 0.0
    a, b = Estimate.of(first), Estimate.of(second)
    noise = math.hypot(max(a.stderr, least), max(b.stderr, least))
    # The standard error of a small sample is itself uncertain.
    noise *= 1 + 2 / len(first)
    return float(abs(a.mean - b.mean) / max(noise, 1e-300))


def _discrepancy(first: Outcome, second: Outcome) -> float:
    return max(
        _apart(first.rewards, second.rewards, first.least_errors[0]),
        _apart(first.counts, second.counts, first.least_errors[1]),
    )


def _in_step(first: Outcome, few: Outcome) -> bool:
    """Whether a few walkers, on the same noise as the first, prove that all agree."""
    for whole, part, least in zip(first[:2], few[:2], first.least_errors, strict=True):
        change = Estimate.of(whole[: len(part)] - part)
        error = max(Estimate.of(whole).stderr, least)
        if abs(change.mean) + _AGREEMENT * change.stderr > _AGREEMENT * error:
            return False
    return True


def _order(loop: ClosedLoop, tables: Tables, found: Outcome) -> float:
    """The power of the step that the bias can be relied on to fall with."""
    motion, count, span = (
        tables.motion,
        loop.process.dimension,
        tables.high - tables.low,
    )
    jumps = any(
        rises.max(initial=0.0) > span[k] / 20
        for k in (heun.DRIFT, heun.DRIFT + 1, heun.REWARD, heun.PACE)
        if span[k]
        for rises in (
            np.abs(np.diff(motion[k], axis=0)),
            *(loop.rises(motion[k], axis) for axis in range(count)),
        )
    )
    noise = [motion[heun.NOISE + k] ** 2 * motion[heun.PACE] for k in range(count)]
    # In a plane, one clock cannot make both noises constant across a jump in D.
    if count == 2 and any(
        loop.rises(each, k).max() > each.max() / 10 for k, each in enumerate(noise)
    ):
        return 0.5
    varies = any(np.ptp(each) > 1e-9 * each.max() for each in noise)
    ends = loop.to_unit(found.states[..., -1])[~np.array(loop.periodic)]
    at_wall = (np.abs(ends - 0.5) > 0.48).any()
    resets = tables.low[heun.GAP] <= 0
    curved = resets and (count == 2 or loop.timed)
    # A clock cuts the steps short, and restarts them where the reward may have a kink.
    clock = loop.period < math.inf
    if jumps or varies or at_wall or curved or clock or len(found.rewards) < 200:
        return 1.0
    return 1.5 if resets else 2.0


def _harmonics(unit: Array) -> Array:
    """Functions of each coordinate that tell places apart, on a line or a circle."""
    return np.vstack([np.cos(np.pi * unit), np.sin(2 * np.pi * unit)])


def _mixing_time(
    loop: ClosedLoop, tables: Tables, start: Array, rng: np.random.Generator
) -> float:
    """How long until walkers from `start` look like walkers from all over the domain.

    As in the Gelman–Rubin diagnostic, agreement is evidence of mixing and not proof.
    Both groups may fall into two traps in the same shares, so walkers must also have
    forgotten where they were after a fifth of the time.
    """
    spread = rng.random((len(start), _PILOTS))
    state = _fresh(loop, np.hstack([np.repeat(start, _PILOTS, axis=1), spread]), rng)
    window, elapsed, steps = 2 * tables.high[heun.STEP], 0.0, 0.0
    past = deque([_harmonics(state[: len(start)])], maxlen=4)
    while steps < _MOST_PILOT_STEPS:
        steps += _advance(loop, tables, state, 0.5, np.array([window]), rng)[2]
        elapsed += window
        places = _harmonics(state[: len(start)])
        moved = np.abs(np.sin(np.pi * (state[: len(start)] - start)))
        by_past = np.take_along_axis(places, past[0].argsort(kind="stable"), axis=1)
        if all(
            _apart(sign[:_PILOTS], sign[_PILOTS:], _ROUNDING * np.abs(sign).mean()) < 3
            for sign in (*places, *by_past, *moved, state[GAIN], state[RESETS])
        ):
            return elapsed
        past.append(places)
        _restart(state, window)
        window = elapsed / 2
    raise ConvergenceError(
        f"walkers still remember their start after a time {elapsed:.3g}, so there is "
        "no stationary state to start from; give x0, or theta0 for a beetle"
    )


def _refuse_rest_on_a_jump(loop: ClosedLoop, tables: Tables, found: Outcome) -> None:
    if loop.rest_on_a_jump(tables, found.states[..., -1]):
        raise ConvergenceError(
            "walkers come to rest, with no noise, just where the reward jumps, so "
            "rounding decides what they earn; smooth the jump, or give a D above zero"
        )


def run(
    loop: ClosedLoop,
    start: Array,
    stationary: bool,
    walkers: int,
    intervals: int,
    dt: float,
    rng: np.random.Generator,
    paths: bool,
) -> Outcome:
    """Walk from the state `start`, or from the stationary state that follows it.

    The walkers are observed after each of `intervals`, and no step is above `dt`.
    """
    start, duration = loop.to_unit(start[:, None]), loop.duration
    grids = iter(loop.grids)
    cells, sheets = next(grids)
    tables = loop.tabulate(cells, sheets)
    if walkers * duration / min(tables.high[heun.STEP] + loop.pause, dt) > MAX_STEPS:
        raise ValueError(
            f"duration, walkers and dt ask for over {MAX_STEPS:.0e} steps, the limit"
        )
    burn_in = 0.0
    if stationary:  # Each mixing time shrinks what is left about fivefold, or more.
        burn_in = _mixing_time(loop, tables, start, rng) * (1 + math.log(walkers) / 3)

    def walk(
        tables: Tables,
        scale: float,
        seed: int,
        walkers: int = walkers,
        fine: bool = False,
        room: int = 0,
    ) -> Outcome:
        # Whatever limits the fine steps must be relaxed too, or nothing is tested.
        slack = 1 if fine else _MOST_GAIN
        ceiling = min(slack * dt, scale * duration / _FEWEST_STEPS)
        own, noise, early = generators(seed, 3)
        state, steps = _fresh(loop, np.repeat(start, walkers, axis=1), own), 0.0
        if stationary:
            lead = burn_in
            if loop.period < math.inf:
                # A clock never forgets its phase, so the walkers set out in turn.
                cycle = loop.period + loop.pause
                lead += 2 * cycle
                state[[TIME, ALARM]] += cycle * own.random(walkers)
            steps = _advance(loop, tables, state, scale, np.array([lead]), early)[2]
            _restart(state, lead)
        # The ceiling must not shorten the steps on just one side of a jump in D.
        if scale * tables.at_jumps > ceiling:
            scale = ceiling / tables.at_jumps
        stops = np.linspace(0.0, duration, math.ceil(intervals / slack) + 1)
        seen, log, more = _advance(
            loop, tables, state, scale, stops, noise, ceiling, room
        )
        x = loop.to_states(seen[: len(start)].reshape(len(start), -1))
        x = x.reshape(len(start), walkers, -1)
        final = loop.sample("final_reward", x[..., -1], duration)
        rewards = state[GAIN] + state[WEIGHT] * final
        # A sample knows nothing of a reset that none of its walkers met.
        may_reset = tables.low[heun.GAP] <= 0 or loop.poisson
        missed = may_reset / walkers
        cost = float(np.median(tables.jumps[heun.COST])) if may_reset else 0.0
        least = max(cost * missed, _ROUNDING * float(np.abs(rewards).mean()))
        resting = seen[TIME] > stops
        counts = state[RESETS].copy()
        return Outcome(rewards, counts, (least, missed), x, resting, log, steps + more)

    def draw() -> int:
        return int(rng.integers(2**63))

    # The grid first, since the long steps that test it are cheap.
    while True:
        steps = tables.motion[heun.STEP, ::_GRID_RATIO, ::_GRID_RATIO, ::_GRID_RATIO]
        rough = loop.tabulate(cells // _GRID_RATIO, sheets // _GRID_RATIO, steps)
        seed = draw()
        coarse, few = walk(tables, 1.0, seed), LANES * math.ceil(walkers / LANES / 16)
        agree = walkers > 2 * few and _in_step(coarse, walk(rough, 1.0, seed, few))
        apart = 0.0 if agree else _discrepancy(coarse, walk(rough, 1.0, seed))
        if apart <= _AGREEMENT or not (finer := next(grids, None)):
            break
        cells, sheets = finer
        tables = loop.tabulate(cells, sheets)
    _refuse_rest_on_a_jump(loop, tables, coarse)
    if apart > 2 * _AGREEMENT:
        raise ConvergenceError(
            f"a table of {cells} cells along each coordinate is too coarse for the "
            "standard error; narrow the domain, smooth any jump, or lower walkers or "
            "duration"
        )

    def excess(first: Outcome, second: Outcome) -> float:
        """How much more bias one has than the other, in standard errors of either."""
        return math.sqrt(2) * _discrepancy(first, second)

    order, scale = _order(loop, tables, coarse), 1.0
    # A first guess at the bias of `coarse`. So long a step may fall short of the law.
    bias = excess(walk(tables, 2.0, draw()), coarse) / 2 ** (order - 1)
    while True:
        seed, gain = draw(), max(bias / _BIAS_WANTED, _LEAST_GAIN)
        last = gain <= _MOST_GAIN
        if not last:  # Find a finer walk to serve as the coarse one.
            gain = min(gain / _BEST_GAIN, 4**order)
        short = scale / gain ** (1 / order)
        if coarse.steps * scale / short > MAX_STEPS:
            raise _too_many_steps()
        fine = walk(tables, short, seed, fine=last)
        bias = excess(coarse, fine) / (1 - 1 / gain)
        if not last:
            scale, coarse, bias = short, fine, bias / gain
        elif bias / gain <= _BIAS_ALLOWED:
            break
    _refuse_rest_on_a_jump(loop, tables, fine)
    if paths and fine.counts.any():  # The same walk again, with room for its resets.
        return walk(tables, short, seed, fine=True, room=int(fine.counts.max()))
    return fine
