"""Any `Diffusion` as a controlled Markov chain on a tensor grid (chapter 26).

Along each axis, drift V' + D V'' becomes hops to the two neighbours, by central
differences. Where the drift would make a rate negative, D is raised just enough to
prevent it, which is upwinding (Kushner and Dupuis 2001). That alone is of first order.
So the added diffusion, times a limited estimate of V'', is taken off the reward again:
a deferred correction, which leaves the chain a chain, and policy iteration convergent.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._jit import in_place
from ..._validate import Array
from ...errors import ConvergenceError
from ..diffusion import CONTROLLED, LIMIT, Diffusion, can_reset, into_domain, origin
from ..grid_policy import corners, stencil
from . import maximise, multigrid, relaxation
from .mesh import Mesh, beyond, generic_controls, precision, subdivide
from .multigrid import Index, Matrix
from .solution import Solution, resample

SHARE = 0.02  # of the tolerance, for stopping policy iteration early
MAX_ITERATIONS = 300
SPOT_CHECKS = 200
SIDES = np.array([[-1], [1]])


@in_place
def _hamiltonian(
    nodes: Index, D: Array, drift: Array, local: Array, correction: Array, out: Array
) -> None:
    """Add to the reward in `out` the rate at which the hops change V.

    For each node and axis, `local` has V', V'' and the half links down and up.
    """
    for k in range(len(D)):
        for i in range(len(nodes)):
            j, b = nodes[i], drift[k, i]
            side = 1 if b > 0 else 0
            added = max(abs(b) * local[j, k, 2 + side] - D[k, i], 0.0)
            out[i] += b * local[j, k, 0] + D[k, i] * local[j, k, 1]
            out[i] += added * (local[j, k, 1] - correction[k, side, j])


@in_place
def _differences(
    w: Array, neighbours: Index, first: Array, second: Array, local: Array
) -> None:
    """Put V' and V'' along each axis in `local`."""
    for k in range(len(neighbours)):
        for i in range(len(w)):
            down, up = w[neighbours[k, 0, i]] - w[i], w[neighbours[k, 1, i]] - w[i]
            local[i, k, 0] = first[k, 0, i] * down + first[k, 1, i] * up
            local[i, k, 1] = second[k, 0, i] * down + second[k, 1, i] * up


@in_place
def _limit(
    neighbours: Index, wall: NDArray[np.bool_], local: Array, correction: Array
) -> None:
    """Van Leer's limiter: the harmonic mean of V'' here and downstream.

    A kink between the two nodes bends both, and would pay the state to hop to and fro
    across it. So the mean may not stand far above V'' on either side of the pair.
    """
    for k in range(len(neighbours)):
        for side in range(2):
            for i in range(len(local)):
                j = neighbours[k, side, i]
                here, there = local[i, k, 1], local[j, k, 1]
                alike = ((here > 0) & (there > 0)) | ((here < 0) & (there < 0))
                inside = not (wall[k, 0, i] | wall[k, 0, j])
                mean = 2 * here * (there / (here + there)) if alike & inside else 0.0
                behind, ahead = neighbours[k, 1 - side, i], neighbours[k, side, j]
                most = 4 * min(abs(local[behind, k, 1]), abs(local[ahead, k, 1]))
                correction[k, side, i] = min(max(mean, -most), most)


@in_place
def _rates(
    D: Array,
    drift: Array,
    reach: Array,
    first: Array,
    second: Array,
    added: Array,
    out: Array,
) -> None:
    """The diffusion `added` for a drift down or up, and the rates of the hops."""
    for k in range(len(D)):
        for i in range(D.shape[1]):
            b = drift[k, i]
            added[k, 0, i] = max(-b * reach[k, 0, i] - D[k, i], 0.0)
            added[k, 1, i] = max(b * reach[k, 1, i] - D[k, i], 0.0)
            noise = D[k, i] + added[k, 0, i] + added[k, 1, i]
            for side in range(2):
                rate = noise * second[k, side, i] + b * first[k, side, i]
                out[k, side, i] = max(rate, 0.0)


class Chain:
    """The nodes of `mesh` with each interval cut into `parts`, and a policy."""

    def __init__(self, process: Diffusion, mesh: Mesh, parts: int) -> None:
        assert mesh.sampler is not None
        self.process, self.sampler, self.tol = process, mesh.sampler, mesh.tol
        self.axes = tuple(subdivide(knots, parts) for knots in mesh.axes)
        self.box = np.reshape([*process.controls.values()], (-1, 2))
        self._connect()
        self.u = np.tile(np.clip(0.0, *self.box.T)[:, None], len(self.nodes))
        self.reset = np.zeros(len(self.nodes), dtype=bool)
        self.w, self.gain = np.zeros(len(self.nodes)), 0.0
        self.changing = any("t" in self.sampler.arguments[n] for n in self.terms)
        self.fixed: dict[str, Array] = {}
        self.rough: Index | None = None
        self.rng = np.random.default_rng(0)
        self.solver = multigrid.Solver(direct=len(self.axes) == 1)
        self.searched = parts > 1
        self.spread, self.rate, self.steps = 0.0, 0.0, 0
        self.steered, self.sharp = self.w, False
        self.lag = 0.05 / (parts * mesh.pace) if process.controls else LIMIT

    @property
    def terms(self) -> tuple[str, ...]:
        return CONTROLLED + (("cost", "x_reset") if can_reset(self.process) else ())

    def _connect(self) -> None:
        """Neighbours, links and difference weights, indexed by axis, side and node."""
        periodic = np.ravel(self.process.periodic)
        self.shape = [len(x) - int(p) for x, p in zip(self.axes, periodic, strict=True)]
        self.nodes = np.arange(math.prod(self.shape))
        table = self.nodes.reshape(self.shape)
        indices = np.unravel_index(self.nodes, self.shape)
        rows = zip(self.axes, self.shape, strict=True)
        self.place = table[np.ix_(*(np.arange(len(x)) % n for x, n in rows))]
        self.x = np.array([x[i] for x, i in zip(self.axes, indices, strict=True)])
        start = origin(self.process)[:, None]
        self.origin = int(np.abs(self.x - start).sum(axis=0).argmin())
        neighbours, links = [], []
        for k, (x, n) in enumerate(zip(self.axes, self.shape, strict=True)):
            mode: Any = "wrap" if periodic[k] else "clip"
            beside = [table.take(np.arange(n) + s, k, mode=mode) for s in (-1, 1)]
            neighbours.append(np.reshape(beside, (2, -1)))
            above = np.append(np.diff(x), 0.0)[:n]
            links.append(np.array([np.roll(above, 1), above]).take(indices[k], 1))
        self.neighbours, self.links = np.array(neighbours), np.array(links)
        span, other = self.links.sum(axis=1, keepdims=True), self.links[:, ::-1]
        self.wall = (self.links == 0).any(axis=1, keepdims=True)
        inverse = (self.links > 0) / (np.where(self.links > 0, self.links, 1.0) * span)
        # A term such as x > 0 is sampled just inside the wall, not on it.
        inwards = np.sign(self.links[:, 1]) - np.sign(self.links[:, 0])
        self.inside = self.x + inwards * [[8 * precision(x)] for x in self.axes]
        # At a wall, the equation is integrated over the half link that is left.
        self.first = SIDES * np.where(self.wall, span, other) * inverse
        self.second = 2 * inverse
        self.reach = np.where(self.wall, other, self.links) / 2
        self.volume = (span[:, 0] / span.max(axis=2)).prod(axis=0)
        self.local = np.zeros((len(self.nodes), len(self.axes), 4))
        self.local[..., 2:4] = self.reach.transpose(2, 0, 1)
        self.correction, n = np.zeros_like(self.links), len(self.nodes)
        self.added, self.rates = np.empty((2, *self.links.shape))
        self.moves = relaxation.Moves(
            self.neighbours.reshape(-1, n).T.astype(np.uint32, "C"),
            np.zeros((1, n), np.uint32),
            np.ones((1, n)),
            np.full(n, np.inf),
        )

    def _sample(self, name: str, x: Array, u: Array) -> Array:
        """A term, with a row for each of its entries."""
        if not x.shape[1]:
            return np.empty((1, 0))
        controls = dict(zip(self.process.controls, u, strict=True))
        values = self.sampler(name, x if len(x) == 2 else x[0], self.t, controls)
        return np.ascontiguousarray(np.atleast_2d(values))

    def _cells(self, nodes: Index) -> tuple[Array, Array]:
        """Points and weights for a mean over the cell of each of `nodes`.

        Each quarter of a cell gets a Fibonacci lattice.
        """
        d = len(self.axes)
        lattice = (np.outer([1, 13][:d], np.arange(21)) % 21 + 0.5) / 42
        signs = np.array([*itertools.product((-1, 1), repeat=d)])
        fractions = np.hstack(signs[:, :, None] * lattice)[:, None]
        down, up = self.links[:, 0, nodes, None], self.links[:, 1, nodes, None]
        links: Any = np.where(fractions < 0, down, up)
        x = (self.x[:, nodes, None] + fractions * links).reshape(d, -1)
        return into_domain(self.process, x), links.prod(axis=0)

    def set_time(self, t: float) -> None:
        """Sample whatever the controls do not change."""
        self.t = t
        if not ((first := self.rough is None) or self.changing):
            return
        generic = np.array([*generic_controls(self.process).values()])
        values = {name: self._sample(name, self.inside, generic) for name in CONTROLLED}
        for name in CONTROLLED:
            if set(self.sampler.arguments[name]) <= {"t"}:
                self.fixed[name] = values[name]
        varying = [values[n] for n in CONTROLLED if callable(getattr(self.process, n))]
        self.rough = self._beside_jumps([row for rows in varying for row in rows])
        self.offsets: dict[str, Array] = {}
        self._average_cells()
        if can_reset(self.process):
            self._price_resets(first)

    def _beside_jumps(self, rows: list[Array]) -> Index:
        """The ends of each link whose slope is well outside its neighbours' range."""
        rough = np.zeros(len(self.nodes), dtype=bool)
        for values in rows:
            for (down, up), link in zip(self.neighbours, self.links[:, 1], strict=True):
                slope = (values[up] - values) / np.where(link > 0, link, 1.0)
                excess = beyond(slope, slope[np.array([down, up])]) - np.abs(slope) / 8
                jumps = excess * link > 1e-9 * np.abs(values).max()
                rough[jumps] = rough[up[jumps]] = True
        return np.flatnonzero(rough)

    def _average_cells(self) -> None:
        """Beside a jump, find the offsets that turn the terms into means over a cell.

        As in one dimension, it is the equation divided by D that is averaged: the D
        for motion across the jump.
        """
        nodes = self.rough
        if nodes is None or not len(nodes):
            return
        (x, weights), u = self._cells(nodes), self.u[:, nodes]
        spread, shape = u.repeat(weights.shape[1], axis=1), weights.shape
        values = {name: self._sample(name, x, spread) for name in CONTROLLED}
        D = _across(values["D"].reshape(-1, *shape))
        weights = weights / np.where(D.min(axis=1, keepdims=True) > 0, D, 1.0)
        weights /= weights.sum(axis=1, keepdims=True)
        for name, rows in values.items():
            if callable(getattr(self.process, name)):
                means = (rows.reshape(len(rows), *shape) * weights).sum(axis=2)
                offsets = self.offsets[name] = np.zeros((len(rows), len(self.nodes)))
                offsets[:, nodes] = means - self._sample(name, self.inside[:, nodes], u)

    def _either_side(self, name: str) -> Array:
        """A term just off each node, in the direction of each corner of its cell."""
        places = self._nudged if callable(getattr(self.process, name)) else [self.x]
        return np.array([self._sample(name, x, self.u)[0] for x in places])

    @functools.cached_property
    def _nudged(self) -> list[Array]:
        nudge = 8 * np.array([[precision(x)] for x in self.axes])
        rows = []
        for signs in itertools.product((0, 1), repeat=len(self.axes)):
            links = self.links[np.arange(len(signs)), signs]
            x = self.x + SIDES[list(signs)] * np.minimum(nudge, links)
            rows.append(into_domain(self.process, x))
        return rows

    def _price_resets(self, first: bool) -> None:
        if first or "t" in self.sampler.arguments["cost"]:
            self.cost = self._either_side("cost").min(axis=0).clip(max=LIMIT)
        if first or callable(self.process.x_reset):
            self._aim_resets()
        idle = ((self.corners == self.nodes) | (self.weights == 0)).all(axis=0)
        self.moves = self.moves._replace(
            corners=self.corners.astype(np.uint32),
            weights=self.weights,
            cost=np.where(idle | (self.cost == LIMIT), np.inf, self.cost),
        )

    def _aim_resets(self) -> None:
        """The corners and weights of the cell in which each reset lands."""
        target = self._sample("x_reset", self.x, self.u)
        if callable(self.process.x_reset):
            target = np.where(self.cost < LIMIT, target, self.x)
        target = into_domain(self.process, target, "the values of x_reset")
        cell = [*corners(map(stencil, self.axes, target))]
        ends = np.array([self.place[k] for k, _ in cell])
        weights = np.array([weight for _, weight in cell])
        used = weights.any(axis=1)
        self.corners, self.weights = ends[used], weights[used]

    def _landing(self, w: Array) -> Array:
        """How much higher `w` is where a reset lands."""
        return (self.weights * (w[self.corners] - w)).sum(axis=0)

    def _terms(self, nodes: Index, u: Array) -> list[Array]:
        x, found = self.inside.take(nodes, axis=1), []
        for name in CONTROLLED:
            fixed = self.fixed.get(name)
            rows = self._sample(name, x, u) if fixed is None else fixed.take(nodes, 1)
            if name in self.offsets:
                rows = rows + self.offsets[name].take(nodes, axis=1)
            found.append(rows.clip(0.0) if name == "D" and self.offsets else rows)
        return found

    def _objective(self, nodes: Index, u: Array) -> Array:
        D, drift, (reward,) = self._terms(nodes, u)
        _hamiltonian(nodes, D, drift, self.local, self.correction, reward)
        return reward

    def _differentiate(self, w: Array, correct: bool) -> None:
        _differences(w, self.neighbours, self.first, self.second, self.local)
        if correct:
            _limit(self.neighbours, self.wall, self.local, self.correction)

    def _steer(self, eps: float, thorough: bool) -> None:
        """Improve the controls: by one sweep, or as far as they can be."""
        if thorough:
            self._search(eps)
        else:
            maximise.climb(self._objective, self.nodes, self.u, self.box, eps, 1)

    def _search(self, eps: float) -> None:
        """Improve the controls, and search for higher peaks elsewhere.

        The search covers the places where the controls jump and a few others. If those
        others gain by it, it covers every node.
        """
        f, n = self._objective, len(self.nodes)
        beside = self.neighbours.reshape(-1, n)
        jumps = np.zeros(beside.shape, dtype=bool)
        for row in self.u:
            jumps |= np.abs(row[beside] - row) > np.ptp(row) / 4
        side, edges = np.nonzero(jumps)
        others = self.rng.integers(n, size=SPOT_CHECKS) if self.searched else self.nodes
        where, starts = maximise.peaks(f, np.union1d(edges, others), self.box)
        where = np.concatenate([self.nodes, edges, where])
        u = np.hstack([self.u, self.u[:, beside[side, edges]], starts])
        heights = maximise.climb(f, where, u, self.box, eps)
        gains = heights[n:] - heights[where[n:]] - 1e-14 * np.abs(heights[n:])
        better = n + np.argsort(gains)[np.sort(gains) > eps]
        self.u = u[:, :n].copy()
        self.u[:, where[better]] = u[:, better]
        missed = self.searched and not np.isin(where[better], edges).all()
        self.searched = not missed
        if missed:
            self._search(eps)

    def _evaluate(self, total: Array, residual: Array, reduction: float) -> Array:
        """The change of `w` and of the gain that removes `residual`."""
        n, scale = len(self.nodes), self.volume / total.max()
        hops, ends = self.rates.reshape(-1, n), self.neighbours.reshape(-1, n)
        if self.reset.any():
            rows = np.arange(len(hops)) % len(self.corners)
            share = self.weights[rows] / np.bincount(rows)[rows, None]
            hops = np.where(self.reset, total * share, hops)
            ends = np.where(self.reset, self.corners[rows], ends)
        loops = ends == self.nodes
        entries = np.vstack([total - (hops * loops).sum(axis=0), -hops * ~loops])
        A = Matrix(
            np.arange(n + 1) * len(entries),
            np.vstack([self.nodes, ends]).T.ravel(),
            (entries * scale).T.ravel(),
            self.volume * ~self.reset,
        )
        slow = 1e-4 * self.rate / total.max()
        x = self.solver(A, residual * scale, slow, reduction)
        x[-1] *= total.max()
        return x

    def fastest_rate(self) -> float:
        """The rate at which the state crosses the domain, by noise or by drift."""
        generic = np.array([*generic_controls(self.process).values()])[:, None]
        for u in (self.u, generic + 0 * self.u):
            if rate := self._crossing_rate(*self._terms(self.nodes, u)[:2]):
                return rate
        return 1.0

    def _crossing_rate(self, D: Array, drift: Array) -> float:
        lengths = np.array([np.ptp(x) for x in self.axes])
        speeds = 40 * D.max(axis=1) / lengths + np.abs(drift).max(axis=1)
        return float((speeds / lengths).max())

    def start_from(self, coarse: Solution) -> None:
        def carry(table: NDArray[Any], width: int = 2) -> Array:
            nodes = [x[:n] for x, n in zip(self.axes, self.shape, strict=True)]
            table = resample(table, coarse.axes, nodes, width)
            return table.reshape(len(table), len(self.nodes))

        (w,), self.gain = carry(coarse.value, 4), coarse.gain
        self.w, self.spread = w - w[self.origin], coarse.spread
        self.u = carry(coarse.controls[:, 0]).clip(self.box[:, :1], self.box[:, 1:])
        if can_reset(self.process):
            uphill = _uphill(self._landing(self.w), self.w)
            self.reset = (carry(coarse.margin)[0] == 0) & uphill

    def height(self, w: Array) -> Array:
        """How much better than a reset the best action is."""
        if not can_reset(self.process):
            return np.ones(len(w))
        return self.cost - self._landing(w)

    def final_value(self, t_f: float) -> Array:
        """The final reward, after any last resets that pay."""
        J = self._either_side("final_reward").mean(axis=0)
        if callable(self.process.final_reward):
            nodes = self._beside_jumps([J])
            self.sharp = len(nodes) > 0
            x, weights = self._cells(nodes)
            values = self._sample("final_reward", x, self.u).reshape(weights.shape)
            J[nodes] = np.average(values, axis=1, weights=weights)
        for _ in range(10_000):
            gains = np.maximum(-self.height(J), 0.0)
            if gains.max() <= 1e-12 * np.abs(J).max():
                break
            J, self.reset = J + gains, self.reset | (gains > 0)
        return J

    def start_afresh(self) -> None:
        """Take the policy for a short view: the first may trap the state for ages."""
        generic = np.array([*generic_controls(self.process).values()])[:, None]
        terms = self._terms(self.nodes, generic + 0 * self.u)
        rate = max(self.fastest_rate(), self._crossing_rate(*terms[:2]))
        self.settle(rate / 20 + self.process.discount)

    def settle(self, decay: float) -> tuple[Array, float]:
        """The w and gain of the stationary problem."""
        w, gain = self._iterate(0.0, decay, None)
        # Free resets make the value flat, and its rounding errors are no signal.
        flat = np.ptp(w) * self.rate <= 1e-12 * np.abs(self.reward).max()
        return (0 * w if flat else w), gain

    def step(
        self, source: Array, decay: float, guess: Array, worth: float
    ) -> tuple[Array, float]:
        """The w and gain of `policy_iteration` after a time step.

        `worth` is the reward per unit time of which the tolerance is a fraction.
        """
        eps, w = SHARE * self.tol * worth, guess - guess[self.origin]
        # The guess is so good that one choice of controls will do, or even the last.
        moved = np.ptp(w - self.steered)
        if self.changing or moved > self.lag * np.ptp(w) or not self.steps:
            self._differentiate(w, True)
            if len(self.box):
                self._steer(eps / 4, thorough=self.steps % 4 == 0)
            self._average_cells()
            self._set_rates(decay)
            self.steered, self.steps = w, self.steps + 1
        if len(self.axes) == 2 and (found := self._relax(source, decay, guess, eps)):
            return found
        self.w, self.gain = w, decay * guess[self.origin]
        return self._iterate(source, decay, eps)

    def _relax(
        self, source: Array, decay: float, guess: Array, eps: float
    ) -> tuple[Array, float] | None:
        """The w and gain by over-relaxation, if that converges."""
        earned, upwind = self.reward + source, self.added.any()

        def income(w: Array) -> Array:
            if not upwind:
                return earned
            self._differentiate(w, True)
            return earned - np.einsum("ksi,ksi->i", self.added, self.correction)

        w, reset, rates = guess.copy(), self.reset.copy(), self.rates.reshape(4, -1)
        volume, accuracy = self.volume.reshape(self.shape), 3 * eps / decay
        # A loop of free resets would hold any value up.
        if not self.moves.cost.all() or not relaxation.solve(
            self.moves, rates, income, decay, w, reset, volume, accuracy
        ):
            return None
        self.reset = reset
        return w - w[self.origin], decay * w[self.origin]

    def _iterate(
        self, source: Array | float, decay: float, accuracy: float | None
    ) -> tuple[Array, float]:
        """Policy iteration. A time step gives an `accuracy`, and keeps its controls."""
        stationary, change, excess = accuracy is None, math.inf, math.inf
        bound: Array | float = math.inf
        for turn in range(MAX_ITERATIONS):
            level = np.abs(self.gain + decay * self.w).max()
            worth = min(self.spread / 10, level if self.process.discount else LIMIT)
            eps = SHARE * self.tol * worth if accuracy is None else accuracy
            # The correction is frozen after a few turns, so that the iteration ends.
            self._differentiate(self.w, turn < (6 if stationary else 2))
            if stationary and turn < 6:
                # A poor policy leaves a spike in w for one turn. Its correction would
                # pay the state to hop to and fro there, and so feed the spike.
                limit, bound = bound, 2 * np.abs(self.correction)
                self.correction.clip(-limit, limit, out=self.correction)
            # Only a thorough search may end the iteration, so it waits until one might.
            thorough = excess < 1e3 or turn > 3 or not (self.searched and len(self.box))
            if stationary:
                if len(self.box):
                    self._steer(eps / 4, thorough)
                if turn < 6:
                    self._average_cells()
                self._set_rates(decay)
            before = self.reset
            total, residual = self._balance(source, decay, eps / 4)
            rounding = 1e-15 * total * np.abs(self.w).max() + 1e-14 * abs(self.reward)
            excess = float((np.abs(residual) / (eps + rounding + 1e-300)).max())
            # On fine cells a large residual may stand for a tiny change of the value.
            still = change * max(decay, 10 * self.rate * stationary) <= eps
            if turn and (excess <= 1 or (still and np.array_equal(before, self.reset))):
                if thorough or not stationary:
                    return self.w, self.gain
                excess = 0.0
                continue
            reduction = np.clip(0.2 / (excess or 1), 3e-3 if stationary else 1e-4, 0.1)
            x = self._evaluate(total, residual, reduction)
            step, shift = x[:-1] - x[self.origin], x[-1] + decay * x[self.origin]
            self.w, self.gain = self.w + step, self.gain + shift
            change = max(np.abs(step).max(), abs(shift) / max(decay, self.rate))
            if not math.isfinite(change):
                break
        raise ConvergenceError("policy iteration did not converge")

    def _set_rates(self, decay: float) -> None:
        """The reward, the added diffusion and the rates, under the present controls."""
        D, drift, (self.reward,) = self._terms(self.nodes, self.u)
        self.rate = self._crossing_rate(D, drift) or decay
        self.spread = float(np.ptp(self.reward[~self.reset]))
        _rates(D, drift, self.reach, self.first, self.second, self.added, self.rates)

    def _balance(
        self, source: Array | float, decay: float, tie: float
    ) -> tuple[Array, Array]:
        """Choose the resets; return the total rates and the residual."""
        total, rises = (
            decay + self.rates.sum(axis=(0, 1)),
            self.w[self.neighbours] - self.w,
        )
        residual = (self.rates * rises - self.added * self.correction).sum(axis=(0, 1))
        residual += self.reward + source - self.gain - decay * self.w
        if not can_reset(self.process):
            return total, residual
        # Any positive rate puts the gain from a reset in the units of the residual.
        landing, speed = self._landing(self.w), total + self.rate
        jump = speed * (landing - self.cost)
        self.reset = np.where(
            self.reset,
            jump > residual - tie,
            (jump > residual + tie) & _uphill(landing, self.w),
        )
        return np.where(self.reset, speed, total), np.where(self.reset, jump, residual)


def _across(D: Array) -> Array:
    """D in the direction in which it changes, from D by axis, cell and point."""
    if len(D) == 1:
        return np.asarray(D[0])
    quarters = D.reshape(2, D.shape[1], 2, 2, -1).sum(axis=(0, 4))
    rises = np.abs([np.diff(quarters.sum(axis=k))[:, 0] for k in (2, 1)])
    normal = rises / (quarters.sum(axis=(1, 2)) + LIMIT**-3) + 1e-9
    return np.asarray((normal[..., None] ** 2 * D).sum(axis=0))


def _uphill(landing: Array, w: Array) -> NDArray[np.bool_]:
    """Where a reset would raise `w`. Such resets cannot form a loop."""
    return landing > 1e-12 * np.abs(w).max()
