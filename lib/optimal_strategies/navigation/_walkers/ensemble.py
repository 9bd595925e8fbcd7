"""Share the walkers out among threads, in blocks with their own random streams."""

import math
import threading

import numpy as np

from ..._sfc64 import Streams, new_streams
from ..._threads import Seed, generators, map_threads
from ..._validate import Array
from .any_policy import Log, walk, workspace
from .bridge_step import LANES
from .brownian import (
    CLEARANCE,
    CLOCK,
    COUNT,
    DUE,
    HIDDEN,
    LEG_ERROR,
    PAUSE,
    THETA,
    VERSINE,
    reach_table,
)
from .constant_threshold import WIDE_LANES, walk_constant
from .tables import THRESHOLD, Rule, Senses

Range = tuple[int, int]

# The longest step that keeps the clearance, as a share of the mean cycle.
STEPS_PER_CYCLE = CLEARANCE**2

_STEPS_PER_CALL = 4e6  # a fraction of a second, after which Ctrl-C is noticed
_STEPS_WORTH_A_BLOCK = 2e5
_BLOCKS_WANTED = 16
_LARGEST_BLOCK = 4096

# One walker in 5000 goes this many cycles without reorienting, and even its hidden
# angle has by then gained nine tenths of the variance that it should have.
_BURN_IN_CYCLES = 7

_NO_LOG = Log(*np.zeros((3, 0, 0)))


class Ensemble:
    """The state of all walkers, a column for each, and their log if paths are kept."""

    def __init__(
        self,
        senses: Senses,
        rule: Rule,
        pause: float,
        walkers: int,
        cells: int,
        dt: float,
        paths: bool,
    ) -> None:
        self.senses, self.rule, self.cells, self.dt = senses, rule, cells, dt
        self.pause = pause
        self.state, self.log = np.zeros((CLOCK + 1, walkers)), _NO_LOG
        if paths:
            # A cycle spans several cells on average, so there is room for each one.
            self.log = Log(*(np.zeros((walkers, cells + n)) for n in (0, 1, 32)))
        self.constant = len(rule.pieces) == 2 and rule.cycle < math.inf
        # Single precision doubles the pace, and serves when no scale is extreme.
        single = (
            not (paths or rule.by_age or pause)
            and senses.D_perceived * dt > 1e-8
            and 1e-12 < dt < 1e12
            and rule.steepest * dt < 100
            and (rule.cycle < 1e4 * dt or rule.cycle == math.inf)
        )
        self.real = np.float32 if single else np.float64

    def headings(self, block: slice = slice(None)) -> Array:
        state = self.state[:, block]
        return self.senses.share * state[THETA] + state[HIDDEN] + state[LEG_ERROR]

    def run(self, theta0: float | None, steps_per_cell: float, seed: Seed) -> None:
        """Walk through all cells, from `theta0` or from the stationary state."""
        (rng,) = generators(seed, 1)
        self._draw_start(theta0, rng)
        stationary, senses, cells = theta0 is None, self.senses, self.cells
        plain = self.constant and senses.D_hidden == senses.max_error == 0
        # The quick kernel does not wrap the heading, and `versine` needs |θ| ≤ π.
        within_pi = self.rule.pieces[0, THRESHOLD] <= np.pi
        quick = plain and within_pi and stationary and self.real is np.float32
        move = self._walk_constant if quick else self._walk

        walkers, burst = self.state.shape[1], self._longest_burst(stationary)
        total = walkers * (cells * steps_per_cell + burst) / (4 if quick else 1)
        wanted = 2 ** int(math.log2(1 + total / _STEPS_WORTH_A_BLOCK))
        if quick:  # A block narrower than a full row is slower for each walker.
            wanted = min(wanted, max(4, walkers // WIDE_LANES))
        size = LANES * math.ceil(walkers / min(wanted, _BLOCKS_WANTED) / LANES)
        size = min(size, walkers, _LARGEST_BLOCK, math.ceil(_STEPS_PER_CALL / burst))
        # A lone walker's step takes about as long as those of several side by side.
        cells_per_call = math.ceil(_STEPS_PER_CALL / ((size + 8) * steps_per_cell))
        streams = [new_streams(rng) for _ in range(0, walkers, size)]

        def work(n: int, stop: threading.Event) -> None:
            block = n * size, min((n + 1) * size, walkers)
            # Lanes also compute what they then discard, which may be NaN.
            with np.errstate(all="ignore"):
                if stationary and not stop.is_set():
                    self._burn_in(streams[n], block)
                if self.log.headings.size:
                    self.log.headings[slice(*block), 0] = self.headings(slice(*block))
                for first in range(0, cells, cells_per_call):
                    if stop.is_set():
                        return
                    move(streams[n], block, (first, min(first + cells_per_call, cells)))

        map_threads(work, range(len(streams)))

    def _longest_burst(self, stationary: bool) -> float:
        """Roughly the most steps that a walker takes within one call of a kernel."""
        rule = self.rule
        tries = max(rule.oldest / rule.cycle, 1.0) if stationary else 1.0
        if tries > 1e5:
            raise ValueError(
                "theta0 must be given: the policy's cycles vary too much in length "
                "to start in the stationary state"
            )
        return tries * (STEPS_PER_CYCLE + len(rule.pieces))

    def _draw_start(self, theta0: float | None, rng: np.random.Generator) -> None:
        """Give the walkers what is known in closed form of their first state."""
        state, senses, walkers = self.state, self.senses, self.state.shape[1]
        state[DUE] = 1  # which starts the clocks
        if senses.max_error:
            state[LEG_ERROR] = rng.uniform(-senses.max_error, senses.max_error, walkers)
        if theta0 is not None:
            state[THETA], state[HIDDEN] = theta0, (1 - senses.share) * theta0
        elif self.rule.cycle == math.inf:
            state[THETA] = rng.uniform(-np.pi, np.pi, walkers) / senses.share
        elif self.constant:
            a = self.rule.pieces[0, THRESHOLD]
            state[THETA] = rng.triangular(-a, 0.0, a, walkers)
            if self.pause:
                left = self.pause - rng.random(walkers) * (self.pause + self.rule.cycle)
                state[THETA, left > 0], state[PAUSE] = 0.0, np.maximum(left, 0.0)
        else:
            state[PAUSE] = self.pause  # The burn-in starts with a reorientation.

    def _burn_in(self, streams: Streams, block: Range) -> None:
        """Walk into the stationary state, where `_draw_start` gave only a part."""
        rule = self.rule
        if rule.by_age:
            cells, dt = 1, rule.oldest + self.pause
        elif self.constant and self.senses.D_hidden:
            cells = math.ceil(_BURN_IN_CYCLES * STEPS_PER_CYCLE)
            dt = (rule.cycle + self.pause) / STEPS_PER_CYCLE
        else:
            return
        self._walk(streams, block, (0, cells), burn_in_dt=dt)
        self.state[[COUNT, VERSINE], slice(*block)] = 0

    def _walk(
        self, streams: Streams, block: Range, cells: Range, burn_in_dt: float = 0.0
    ) -> None:
        dt, log = (burn_in_dt, _NO_LOG) if burn_in_dt else (self.dt, self.log)
        rule = self.rule if len(self.rule.pieces) > 2 else None
        walk(
            streams, reach_table(), self.state, block, cells, self.real(dt),
            self.senses, rule, self.pause or None, log,
            self.rule.by_age and burn_in_dt > 0,
            workspace(streams, self.rule, self.real),
        )  # fmt: skip

    def _walk_constant(self, streams: Streams, block: Range, cells: Range) -> None:
        a = np.float32(self.rule.pieces[0, THRESHOLD])
        sigma = np.float32(math.sqrt(2 * self.senses.D_perceived * self.dt))
        walk_constant(streams, reach_table(), self.state, block, cells, a, sigma)
