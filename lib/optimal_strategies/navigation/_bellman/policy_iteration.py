"""Solve the Bellman equation of a `Diffusion` on one grid, by policy iteration.

Finite volumes turn the diffusion into a Markov chain that hops up or down at given
rates (chapter 9). Its nodes are put on a ring that starts at the reset point; a
reflecting end is a link with rate zero. In terms of w = V - V(x_reset), a time step and
a stationary problem both read

    decay w + gain - up (w[i+1] - w[i]) - down (w[i-1] - w[i]) = source

where the state is left alone, and w = -cost where it is reset. The number `gain` is
decay V(x_reset), and is fixed by w[0] = 0. Policy iteration (Bertsekas 2017) solves
these linear equations for one policy, switches every node at which the other action is
better, and repeats until none is.

With controls, partial resets or two dimensions, a `Chain` takes the place of the ring.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._jit import kernel
from ..._validate import Array
from ...errors import ConvergenceError
from ..diffusion import LIMIT, Diffusion, sample, takes_time
from .chain import SHARE, Chain
from .mesh import TIME_INTERVALS, Mesh, precision, subdivide
from .solution import Solution, margin

Mask = NDArray[np.bool_]
MAX_CELLS = {1: 12_000_000, 2: 24_000_000}  # nodes times steps, by dimension
SIGNS = np.array([[-1.0], [1.0]])  # of the two sides of a node
RUNNING_TERMS = ("D", "drift", "reward", "cost")


@kernel
def _evaluate_policy(
    terms: Array, source: Array, decay: float, reset: Mask, w: Array, work: Array
) -> float:
    """Fill `w` for the policy `reset` by the Thomas algorithm, and return its gain."""
    down, up, cost, n = terms[0], terms[1], terms[2], len(w)
    # Going up the ring, w[i] = onward w[i+1] + earned - gain * spent. The pivots are
    # sums of positive rates, so no digits are lost however fine the grid.
    leak, earned, spent = 1.0, 0.0, 0.0
    for i in range(1, n):
        if reset[i]:
            onward, leak, earned, spent = 0.0, 1.0, -cost[i], 0.0
        else:
            escape = decay + down[i] * leak
            pivot = 1 / (up[i] + escape)
            onward, leak = up[i] * pivot, escape * pivot
            earned = (source[i] + down[i] * earned) * pivot
            spent = (1 + down[i] * spent) * pivot
        work[0, i], work[1, i], work[2, i] = onward, earned, spent
    for i in range(n - 2, 0, -1):
        work[1, i] += work[0, i] * work[1, i + 1]
        work[2, i] += work[0, i] * work[2, i + 1]
    gain = source[0] + up[0] * work[1, 1] + down[0] * work[1, n - 1]
    gain /= 1 + up[0] * work[2, 1] + down[0] * work[2, n - 1]
    w[0] = 0.0
    for i in range(1, n):
        w[i] = work[1, i] - gain * work[2, i]
    return gain


@kernel
def _improve_policy(
    terms: Array, source: Array, decay: float, reset: Mask, w: Array, rounds: int
) -> tuple[float, bool]:
    """Improve `reset` in place; return the gain, and whether the policy has settled."""
    down, up, cost, n = terms[0], terms[1], terms[2], len(w)
    work, gain = np.empty((3, n)), 0.0
    for _ in range(rounds):
        gain = _evaluate_policy(terms, source, decay, reset, w, work)
        settled = True
        for i in range(1, n):
            total = decay + up[i] + down[i]
            hops = up[i] * w[i + 1 if i + 1 < n else 0] + down[i] * w[i - 1]
            advantage = (source[i] - gain + hops) / total + cost[i]
            # A tie, to within rounding, changes nothing.
            tie = 1e-14 * (cost[i] + abs(work[1, i]) + abs(gain) / total)
            if (advantage > tie) if reset[i] else (advantage < -tie):
                reset[i], settled = not reset[i], False
        if settled:
            return gain, True
    return gain, False


def _best_policy(
    terms: Array, source: Array, decay: float, reset: Mask
) -> tuple[Array, float]:
    """The best w and gain, starting from the policy `reset`, which is updated."""
    w, rounds = np.empty(len(source)), 100
    # Short calls let Ctrl-C through. An edge moves by at least one node a round.
    for _ in range(2 + 2 * len(w) // rounds):
        gain, settled = _improve_policy(terms, source, decay, reset, w, rounds)
        if settled and math.isfinite(gain):
            return w, gain
    raise ConvergenceError("policy iteration did not converge")


class Grid:
    """The nodes of `mesh`, with each interval cut into `parts`."""

    def __init__(self, process: Diffusion, mesh: Mesh, parts: int) -> None:
        self.process, self.x = process, subdivide(mesh.axes[0], parts)
        self.axes, self.origin = (self.x,), 0
        start = int(np.argmin(np.abs(self.x - process.x_reset)))
        count = len(self.x) - process.periodic
        self.ring = (start + np.arange(count)) % count
        self.place = (np.arange(len(self.x)) - start) % count
        self.changing = [n for n in RUNNING_TERMS if takes_time(getattr(process, n))]
        self.samples: dict[str, Array] = {}

        links = np.diff(self.x)
        above = (links if process.periodic else np.append(links, 0.0))[self.ring]
        self.links = np.array([np.roll(above, 1), above])
        nodes, (low, high) = self.x[self.ring], process.domain
        self.jumps = np.flatnonzero(np.isin(nodes, mesh.jumps))
        sides = nodes[self.jumps] + 8 * precision(self.x) * SIGNS
        if process.periodic:
            sides = np.where(sides < low, sides + (high - low), sides)
        self.points = np.append(nodes, sides.clip(low, high))
        self.u, self.reset = np.empty((0, count)), np.arange(count) > 0

    def sample(self, name: str, t: float) -> Array:
        """The term `name` just below and just above each node of the ring."""
        values, count = sample(self.process, name, self.points, t), len(self.ring)
        sides = np.tile(values[:count], (2, 1))
        sides[:, self.jumps] = values[count:].reshape(2, -1)
        return sides

    def terms(self, t: float) -> Array:
        """The rates down and up, the cost and the reward at time `t`, on the ring.

        The equation, divided by D, is integrated over the half link on each side of a
        node. So the scheme stays of second order where a term jumps at a node.
        """
        for name in self.changing if self.samples else RUNNING_TERMS:
            self.samples[name] = self.sample(name, t)
        D, drift, reward, cost = (self.samples[name] for name in RUNNING_TERMS)
        volumes = self.links / (2 * D)
        total = volumes.sum(axis=0)
        rates = _scharfetter_gummel(SIGNS * drift / D, self.links) / total
        mean_reward = reward[0] + volumes[1] / total * (reward[1] - reward[0])
        return np.array([*rates, cost.min(axis=0).clip(max=LIMIT), mean_reward])

    def set_time(self, t: float) -> None:
        if self.changing or not self.samples:
            self.current = self.terms(t)
            self.cost, self.reward = self.current[2:]

    def start_from(self, coarse: Solution) -> None:
        self.reset = np.interp(self.x[self.ring], coarse.x, coarse.margin[0]) == 0
        self.reset[0] = False

    def final_value(self, t_f: float) -> Array:
        """The final reward, after a last reset if that pays."""
        final = np.average(self.sample("final_reward", t_f), axis=0, weights=self.links)
        self.reset = final < final[0] - self.cost
        return np.maximum(final, final[0] - self.cost)

    def settle(self, decay: float) -> tuple[Array, float]:
        """The w and gain of the stationary problem."""
        # Each pass solves for what is left of the gain, so rounds less than the last.
        gain = self.reward[0]
        for _ in range(4):
            w, correction = self.step(-gain, decay)
            gain += correction
        return w, gain

    def step(self, source: Array, decay: float, *_: object) -> tuple[Array, float]:
        """The w and gain, if `source` is earned besides the reward."""
        return _best_policy(self.current, self.reward + source, decay, self.reset)

    def height(self, w: Array) -> Array:
        """How much better than a reset the best action is."""
        return w + self.cost

    def fastest_rate(self) -> float:
        """The rate at which the state crosses the domain, by noise or by drift."""
        length = self.x[-1] - self.x[0]
        D, drift = self.samples["D"].max(), np.abs(self.samples["drift"]).max()
        return float((40 * D / length + drift) / length)


def _scharfetter_gummel(pull: Array, link: Array) -> Array:
    """The Scharfetter–Gummel flux across a link of length h, per unit difference of J.

    It is B(-pull h)/h, with B(p) = p/(exp(p) - 1) and pull = drift/D. That is exact for
    a constant pull, equals 1/h + pull/2 to second order, and is never negative. A link
    of length zero is a wall.
    """
    from scipy.special import exprel

    length = np.where(link > 0, link, 1.0)
    return np.where(link > 0, 1 / length / exprel(-pull * length), 0.0)


def _grid(process: Diffusion, mesh: Mesh, parts: int, t: float) -> Grid | Chain:
    grid = (Grid if mesh.sampler is None else Chain)(process, mesh, parts)
    grid.set_time(t)
    return grid


def _rows(grid: Grid | Chain, J: Array, w: Array) -> list[Any]:
    """The value, the margin and the controls, laid out on the axes."""
    rows = J, margin(grid.height(w), grid.reset), grid.u
    return [row[..., grid.place] for row in rows]


def _tables(rows: list[list[Array]]) -> tuple[Array, Any, Array]:
    value, margins, controls = zip(*rows, strict=True)
    return np.array(value), np.array(margins), np.stack(controls, axis=1)


def stationary(
    process: Diffusion, mesh: Mesh, parts: int, coarse: Solution | None
) -> Solution:
    """The infinite-horizon solution, starting from the policy of `coarse`."""
    grid = _grid(process, mesh, parts, 0.0)
    if coarse is not None:
        grid.start_from(coarse)
    elif isinstance(grid, Chain):
        grid.start_afresh()
    # Without a discount, a state carried far from the reset point may take forever
    # to return. A trace of one keeps that time, and so the rounding error, bounded.
    decay = process.discount or 1e-11 * grid.fastest_rate()
    w, gain = grid.settle(decay)
    value = w + gain / decay if process.discount else w
    # The trace of a discount biases w by its rate times the time that w takes to earn.
    hidden = (
        0.0 if process.discount else decay * np.ptp(w) ** 2 / (np.ptp(grid.reward) or 1)
    )
    if mesh.sampler is not None:
        kink = _kink(grid.axes, value[grid.place], isolated=True)
        hidden = max(hidden, 2 * SHARE * mesh.tol * np.abs(value).max(), 0.75 * kink)
    tables, spread = _tables([_rows(grid, value, w)]), np.ptp(grid.reward[~grid.reset])
    numbers = float(gain), float(hidden), 0.0, float(spread)
    return Solution(grid.axes, np.zeros(1), *tables, *numbers)


def backwards(
    process: Diffusion, t_f: float, mesh: Mesh, parts: int, coarse: Solution | None
) -> Solution | None:
    """Step back from the end by the second-order backward differentiation formula.

    With ΔV the change in a step h, and m = h/(h + the step before), BDF2 takes
    ∂V/∂τ = (1 + m) ΔV/h - m × (the slope of the step before).

    The value has a kink in time wherever a reset region is born, so the steps adapt:
    each must land near the line through the last two. Returns None if there are too
    many to store.
    """
    grid = _grid(process, mesh, parts, t_f)
    J, origin = grid.final_value(t_f), grid.origin
    tau, rows = [0.0], [_rows(grid, J, J - J[origin])]

    # A `Chain` has a mesh that suits the tolerance, so its steps are made to suit too.
    pace = parts * mesh.pace
    if mesh.sampler is not None:
        pace *= math.sqrt(2.5e-4 / np.clip(mesh.tol, 5e-4, 4e-3))
    size = coarse.size if coarse else 0.0
    curvature_allowed = 2e-3 * size / pace**2 or math.inf
    brief = min(t_f, 1 / (grid.fastest_rate() + process.discount))
    step, ending = 0.01 * brief / pace**2, 0.02 * brief
    if process.dimension == 2 and isinstance(grid, Chain):
        ending = 0.05 * t_f if grid.sharp else ending * callable(process.final_reward)
    ending = max(ending, mesh.ending)
    first, shortest, longest = step, 1e-6 * step, t_f / (TIME_INTERVALS * pace)
    slope, last_step, hidden = np.zeros_like(J), math.inf, 0.0
    missed = np.zeros_like(J)
    starts, ends = mesh.spans.T
    stops = np.union1d(t_f - np.linspace(starts, ends, parts + 1), [t_f])
    leaps = {t_f - end: t_f - start for start, end in mesh.leaps.tolist()}
    stops = np.union1d(stops, [*leaps])
    while tau[-1] < t_f:
        if len(tau) * len(J) > MAX_CELLS[process.dimension]:
            return None
        stop = float(stops[stops.searchsorted(tau[-1], side="right")])
        reached = stop if tau[-1] + 1.01 * step >= stop else tau[-1] + step
        if leaping := leaps.get(tau[-1], 0.0) > tau[-1]:
            reached = leaps[tau[-1]]
        step = reached - tau[-1]
        grid.set_time(t_f - reached)
        memory = step / (step + last_step)
        rate = (1 + memory) / step
        decay, guess = rate + process.discount, J + step * slope
        # The change of level is solved for, so a large V costs no digits of w.
        source = rate * (J - J[origin]) + memory * slope - process.discount * J[origin]
        worth = max(size, np.abs(J).max()) * max(1 / t_f, process.discount, rate / 300)
        w, gain = grid.step(source, decay, guess - J[origin], worth)
        new = w + (J[origin] + gain / decay)
        miss = np.abs(new - guess)
        # In a plane a front always meets some node, whose kink is shared by two steps.
        deviation = float((miss if len(grid.axes) == 1 else (miss + missed) / 2).max())
        curvature = deviation / curvature_allowed / (4 if reached < mesh.ending else 1)
        if curvature > 1.5 and step > max(shortest, 1e-12 * reached) and not leaping:
            step /= 2
            continue
        # After a jump that no step resolves, the past says nothing about the future.
        slope, last_step = (
            (0 * J, math.inf)
            if curvature > 1.5 or leaping
            else ((new - J) / step, step)
        )
        J, step = new, min(longest, step / math.sqrt(min(max(curvature, 0.5), 1.5)))
        tau.append(reached)
        missed = 0 * J if leaping or curvature > 1.5 else miss
        rows.append(_rows(grid, J, w))
        if leaping:
            # The value itself may jump, and be left with a kink between two nodes.
            step = first
            hidden = max(hidden, _kink(grid.axes, rows[-1][0] - rows[-2][0]))
        elif reached >= ending:
            hidden = max(hidden, (0.75 if len(grid.axes) == 1 else 0.4) * deviation)
    rows[0][2] = rows[1][2]  # the controls at the very end earn nothing
    if mesh.sampler is not None:
        hidden = max(hidden, 2 * SHARE * mesh.tol * size)
    return Solution(grid.axes, np.array(tau), *_tables(rows), math.nan, hidden, ending)


def _kink(axes: tuple[Array, ...], table: Array, isolated: bool = False) -> float:
    """The most by which a kink between nodes can escape linear interpolation.

    If `isolated`, only what stands out from the bends nearby counts.
    """
    worst = 0.0
    for axis, links in enumerate(map(np.diff, axes)):
        turns = np.abs(np.diff(np.diff(np.moveaxis(table, axis, -1)) / links))
        shared = np.minimum(turns[..., 1:], turns[..., :-1])
        if isolated:
            spans = links[1:] + links[:-1]
            bends = np.insert(turns / spans, [0, len(spans)], np.inf, axis=-1)
            nearby = np.maximum(bends[..., :-3], bends[..., 3:])
            shared = np.maximum(
                shared - 2 * nearby * np.maximum(spans[1:], spans[:-1]), 0
            )
        worst += float((shared * links[1:-1]).max())
    return worst
