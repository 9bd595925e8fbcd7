"""A primal-dual interior-point method for a `Transcription` (chapter 24).

Every inequality gets a slack v > 0, the cost gains the barrier −μ Σ ω log v, and
Newton's method follows the minimum as μ falls. The weights ω are shares of the horizon,
so μ means the same on any grid, and the cost is about μ Σ ω above its minimum.

The rows are elastic: c − r + s = 0 with slacks r and s, where r costs ρ, and so does s
in an equation. The linearised constraints then always have a solution. A violation that
stays however large ρ grows shows a problem to be locally infeasible.

Steps are accepted by the filter of Wächter and Biegler (Math. Program. 106, 25, 2006).
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._validate import Array
from .barrier import (
    Barrier,
    Point,
    advance,
    condense,
    expand,
    merit,
    optimality,
    residuals,
)
from .riccati import factorise, substitute
from .scales import Scales
from .transcription import Transcription

UNBOUNDED = "the cost has no lower bound"
INFEASIBLE = "the constraints cannot be met"
UNDEFINED = "the model, or its gradient, is not finite"
STUCK = "no step improves it; the model may not be smooth there"
# In units of the scales: the price ρ at first, on turning elastic, and at most.
STIFF, ELASTIC, HOPELESS = 1e6, 1e2, 1e8
# A stiffer row than this would drown the curvature of the cost in rounding errors.
COMPLIANCE = 1e-8
HUGE = 1e30
# The share by which a step may shorten a free horizon.
STRETCH = 0.7
# For so many steps at most, a cold start seeks feasibility before a shorter horizon.
HOLDS = 10
# μ falls once the error is within this many times μ Σ ω.
CENTRED = 10
CORRECTORS = 3


class Iterate(NamedTuple):
    """The `nodes`, their multipliers, and the `gap` μ Σ ω over the cost's scale."""

    nodes: Array
    costates: Array
    y: Array
    gap: float


class _Step(NamedTuple):
    """A Newton step, the `slope` of φ along it, and how far it may be taken."""

    change: Point
    slope: float
    length: float
    dual_length: float
    moved: float


class InteriorPoint:
    """Minimises from `start`, calling `watch` with each iterate's nodes and cost."""

    def __init__(
        self,
        programme: Transcription,
        start: Iterate,
        scales: Scales,
        watch: Callable[[Transcription, Array, float], None],
    ) -> None:
        self.programme, self.scales, self.watch = programme, scales, watch
        self.stages = stages = programme.stages
        count, d = start.nodes.shape
        self.shares = np.zeros((count, 1))
        self.shares[:-1, 0] = programme.shares
        weights = np.zeros((count, d))
        weights[:, stages.n :] = self.shares
        weights[0, stages.chosen : stages.n] = 1.0
        limits = np.array([stages.low, stages.high])
        barred = (weights > 0) & np.isfinite(limits)[:, None]
        side, node, entry = np.array(np.nonzero(barred))
        self.limit, self.equal = limits[side, entry], programme.equal
        row_weights = programme.row_weights
        self.weights = np.concatenate([weights[node, entry], row_weights, row_weights])
        bounds, rows = len(node), len(row_weights)
        self.s, self.r = slice(bounds, bounds + rows), slice(bounds + rows, None)
        self.prices, self.leeway, ceiling, self.row_scales = np.full((4, rows), np.inf)
        self.barrier = Barrier(
            node, entry, 1.0 - 2 * side, self.weights, self.equal,
            self.prices, self.leeway, ceiling, self.row_scales, np.empty(d),
        )  # fmt: skip
        self.total = max(float(self.weights.sum()), 1.0)
        self.Q, self._column = np.empty((count, d + 1, d)), np.empty(stages.n)
        self.damping = self.convexity = self.added = self.residual = 0.0
        self.holds = HOLDS * (stages.free_horizon and start.gap > 0.1)
        self.moved, self.short, self.price, self.trouble = math.inf, 0, STIFF, ""
        # The first iterate near a minimum that is still well inside the bounds.
        self.inside: Iterate | None = None
        self.gradient, self.defects = (
            np.empty((count, d)),
            np.empty((count - 1, stages.n)),
        )
        slacks, duals = np.empty((2, len(self.weights)))
        nodes, costates, y = map(np.copy, start[:3])
        self._move_to(Point(nodes, costates, y, slacks, duals))
        self._begin(start.gap)

    def _move_to(self, point: Point) -> None:
        self.point = point
        self.nodes, self.costates, self.y, self.slacks, self.duals = point

    @property
    def iterate(self) -> Iterate:
        """Where the method stands."""
        return Iterate(self.nodes, self.costates, self.y, self.gap)

    @property
    def gap(self) -> float:
        """How far the barrier holds the cost above its minimum, over its scale."""
        return self.mu * self.total / self.scales.cost

    def _begin(self, gap: float) -> None:
        """Move off the bounds, and give every slack a dual on the central path."""
        stages, scales = self.stages, self.scales
        push = min(gap / 10, 0.01)
        room = push * np.minimum(scales.nodes, stages.high - stages.low)
        np.clip(self.nodes, stages.low + room, stages.high - room, out=self.nodes)
        self._linearise()
        if self.trouble:
            return
        self._measure(gap)
        self._adopt_scales()
        # A start that breaks an inequality by much is far from the central path.
        gap = max(gap, min(self._violation(~self.equal), 1.0) ** 2)
        self._set_barrier(gap * scales.cost / self.total, gap < 2e-7)
        self._set_prices()
        targets = self.targets
        room = self.leeway - self.shot.rows[:, 0]
        s = np.maximum(np.abs(room), min(gap, 0.1) * self.row_scales)
        known = ~self.equal & (self.y > 0)
        s[known] = np.clip(targets[self.s] / self.y, room, s)[known]
        y = np.where(self.equal, self.y, targets[self.s] / s)
        self.y[:] = y = np.minimum(np.maximum(y, self.floor / 2), self.prices / 2)
        node, entry, sign = self.barrier[:3]
        self.slacks[: len(sign)] = sign * (self.nodes[node, entry] - self.limit)
        self.slacks[self.s] = np.where(
            self.equal, targets[self.s] / (y - self.floor), s
        )
        self.slacks[self.r] = targets[self.r] / (self.prices - y)
        self.duals[:] = targets / self.slacks
        self._linearise()

    def _measure(self, gap: float) -> bool:
        """Measure the scales afresh, and tell whether they changed."""
        self.travelled, self.measured_gap = 0.0, gap
        return self.scales.measure(
            self.programme, self.nodes, self.costates, self.shot, gap
        )

    def _adopt_scales(self) -> None:
        scales, kind, barrier = self.scales, self.programme.kind, self.barrier
        self.row_scales[:], barrier.sizes[:] = scales.rows[kind], scales.nodes
        self.compliance = COMPLIANCE * self.row_scales**2 / scales.cost
        self.compliance[~self.equal] /= 1000
        self.tolerances = scales.tolerances[kind]
        # Scales may grow, but violations may not, lest the cost fall for ever by them.
        most = 3 * np.maximum(scales.rows, scales.excess)[kind]
        np.minimum(barrier.ceiling, most, out=barrier.ceiling)
        self.curvature = scales.cost * self.shares / scales.nodes**2
        self.filter: list[tuple[float, float]] = []

    def _set_barrier(self, mu: float, is_last: bool = False) -> None:
        """Inequalities get a leeway that falls with μ, as some leave no interior."""
        self.mu, self.targets, self.filter = mu, mu * self.weights, []
        gap = 0.0 if is_last else min(self.gap, 0.01)
        leeway = self.tolerances / 3 + 0.01 * gap * self.row_scales
        self.leeway[:] = leeway * ~self.equal

    def _set_prices(self) -> None:
        self.prices[:] = self.price * self.scales.cost / self.row_scales
        self.floor = -self.prices * self.equal

    def _linearise(self) -> None:
        """Take derivatives. Those of a linear-quadratic problem are taken once."""
        stages, nodes = self.stages, self.nodes
        known = getattr(self, "shot", None) if stages.is_quadratic else None
        self.shot = shot = self.programme.shot(
            nodes, (self.costates, self.y), self.scales.differences, known=known
        )
        self.cost = residuals(
            self.point, *shot, stages.chosen, self.gradient, self.defects
        )
        if math.isnan(self.cost):
            self.trouble = UNDEFINED

    def _merit(self) -> tuple[float, float]:
        return merit(self.point, self.barrier, *self.shot[:2], self.mu)

    def _error(self) -> float:
        """What the unmet optimality conditions could be worth, in units of the cost."""
        stationarity, complementarity = optimality(
            self.point, self.barrier, self.gradient, np.empty_like(self.gradient)
        )
        # What Newton's method no longer moves for is the gradient's rounding error.
        settled = self.moved <= 1e-10 and self.damping + self.added <= 1
        return complementarity + stationarity * (not settled)

    def _violation(self, rows: Any = True) -> float:
        """The largest share of its scale by which any of these `rows` is broken."""
        shares = self.programme.excess(self.shot) / self.row_scales
        return float(shares.max(initial=0.0, where=rows))

    def _is_feasible(self) -> bool:
        per_state = 1 / self.scales.nodes[: self.stages.n]
        drift = (np.abs(self.defects) @ per_state).sum()
        rounding = 1e-14 * (np.abs(self.nodes[:, : self.stages.n]) @ per_state).sum()
        excess = self.programme.excess(self.shot)
        return drift <= 1e-9 + rounding and bool((excess <= self.tolerances).all())

    def _direction(self, targets: Array, diagonal: Array) -> _Step | None:
        """The Newton step to vζ = `targets`, if the model with `diagonal` is convex."""
        point, shot, chosen = self.point, self.shot, self.stages.chosen
        step = Point(*map(np.empty_like, point))
        firsts, linear = self.programme.row_firsts, self.gradient.copy()
        springs = np.empty(len(self.y)), np.empty(len(self.y))
        condense(
            point, self.barrier, shot.rows, targets, self.compliance,
            step.slacks, *springs, diagonal := diagonal.copy(), linear,
        )  # fmt: skip
        if not factorise(
            *shot, firsts, *springs, diagonal, linear,
            self.defects, chosen, self.Q, self._column,
        ):  # fmt: skip
            return None
        substitute(*shot[:2], firsts, self.defects, chosen, self.Q, *step[:3])
        slope, primal, dual, moved = expand(
            point, self.barrier, targets, self.mu, *springs, step
        )
        slope += np.vdot(self.gradient, step.nodes)
        slope += np.vdot(self.costates[1:], self.defects)
        # The fraction-to-the-boundary rule.
        share = max(0.99, 1 - self.mu / self.scales.cost)
        lengths = share / max(primal, share), share / max(dual, share)
        return _Step(step, slope, *lengths, moved)

    def _newton_step(self, hold: bool = False) -> _Step | None:
        """The step of the least convexified model.

        While it `holds`, a free horizon that would shrink is made to `hold` still.
        """
        targets, extra, T = self.targets, 0.0, self.stages.n - 1
        while True:
            diagonal = (self.damping + extra + 1e-11) * self.curvature
            if hold:
                diagonal[0, T] += 1e4 * self.scales.cost / self.nodes[0, T] ** 2
            if step := self._direction(targets, diagonal):
                break
            extra = 8 * extra if extra else max(self.convexity / 4, 1e-7)
            if extra > HUGE:
                return None
        self.convexity, self.added = extra or self.convexity / 4, extra
        if self.holds and not hold and step.change.nodes[0, T] < 0:
            return self._newton_step(True)
        if self.stages.is_quadratic and not extra:
            return self._corrected(step, targets, diagonal)
        return step

    def _corrected(self, step: _Step, targets: Array, diagonal: Array) -> _Step:
        """Gondzio's correctors (Comput. Optim. Appl. 6, 137, 1996) for a short step.

        The products vζ that a longer step would leave far from their `targets` are
        aimed back at them. On a nonlinear model that gains nothing on average.
        """
        aims = targets
        for _ in range(CORRECTORS):
            if step.length > 0.7:
                break
            primal = min(1.0, 1.5 * step.length + 0.3)
            dual = min(1.0, 1.5 * step.dual_length + 0.3)
            products = (self.slacks + primal * step.change.slacks) * (
                self.duals + dual * step.change.duals
            )
            wanted = np.minimum(np.maximum(products, 0.1 * targets), 10 * targets)
            aims = aims + np.maximum(wanted - products, -10 * targets)
            other = self._direction(aims, diagonal)
            if not other or other.length < step.length + 0.03:
                break
            step = other
        return step

    def factors(self) -> Array:
        """The eliminated matrices of the Riccati recursion at this iterate."""
        self.damping = 0.0
        self._newton_step()
        return self.Q

    def is_convex(self) -> bool:
        """Whether the latest Newton step needed no more than a trace of convexity."""
        if self.moved == math.inf:
            self._newton_step()
        return self.added < 1e-4

    def _accepts(
        self, old: tuple[float, float], new: tuple[float, float], fall: float
    ) -> bool:
        """Whether the filter lets the measures change so, where φ should `fall`."""
        (theta, phi), (new_theta, new_phi), scale = old, new, self.scales.cost
        noise = 1e-13 * (abs(phi) + scale)
        # Near the end, the changes of both are mostly the errors of the derivatives.
        slight = 0.1 * self.mu * self.total + theta * scale
        if new_theta <= 1e-6 and new_phi <= phi + slight:
            return True
        if self.stages.smoothing and self.stages.has_control_kinks and self.gap < 3e-3:
            # Where a control saturates, the filter would buy cost with defects for
            # ever, so an exact penalty takes its place.
            prices = np.abs(self.costates) * self.scales.nodes[: self.stages.n]
            rows = np.abs(self.y) * self.row_scales / self.weights[self.s]
            price = 2 * max(prices.max(), rows.max(initial=0.0))
            return new_phi + price * new_theta <= phi + price * theta + noise
        most = max(1.5 * theta, min(2.0, 30 * math.sqrt(self.gap)))
        if not (new_theta <= most and math.isfinite(new_phi)):
            return False
        if any(new_theta >= t and new_phi >= p + noise for t, p in self.filter):
            return False
        if theta < 1e-4 and fall > 10 * theta * scale:
            return new_phi <= phi - 1e-4 * fall + noise
        corner = (1 - 1e-5) * theta, phi - 1e-5 * theta * scale
        if accepted := new_theta <= corner[0] or new_phi <= corner[1]:
            self.filter.append(corner)
        return accepted

    def _line_search(self, step: _Step, measures: tuple[float, float]) -> float:
        """Take a step that the filter accepts, and return its length, or 0."""
        change, slope, length, dual_length, self.moved = step
        if self.stages.free_horizon:
            # The horizon rescales the whole path, so it may not fall far in one step.
            T = self.stages.n - 1
            fall = -change.nodes[0, T] / self.nodes[0, T]
            length = min(length, STRETCH / max(fall, STRETCH))
        if self.added:
            # A model that is barely convex says nothing of how far to go.
            length = min(length, 1 / max(self.moved, 1.0))
        trial = Point(*map(np.empty_like, self.point))
        for _ in range(6 if self.damping < 1 else 25):
            advance(self.point, change, length, dual_length, self.targets, trial)
            ends, rows, _ = self.programme.shot(trial.nodes)
            new = merit(trial, self.barrier, ends, rows, self.mu)
            if self._accepts(measures, new, -length * slope):
                self._move_to(trial)
                self.travelled += length * self.moved
                return length
            length /= 2
        return 0.0

    def _turn_elastic(self, price: float) -> None:
        """Let r and s absorb every violation, at this `price`, and centre them."""
        self._move_to(Point(*map(np.copy, self.point)))  # Others keep the iterate.
        self.costates *= price / self.price if price > self.price else 0
        self.price, self.short = price, 0
        self._set_prices()
        penalty = self.prices @ np.maximum(self.programme.excess(self.shot), 0.0)
        self._set_barrier(max(self.mu, float(penalty) / self.total))
        targets, c = self.targets, self.shot.rows[:, 0] - self.leeway
        least = targets[self.s] / (self.prices - self.floor)
        smaller = least + 2 * least**2 / (np.hypot(c, 2 * least) + np.abs(c))
        self.slacks[self.s] = smaller + np.maximum(-c, 0.0)
        self.slacks[self.r] = smaller + np.maximum(c, 0.0)
        self.duals[:] = targets / self.slacks
        self.y[:] = self.floor + self.duals[self.s]
        self._linearise()

    def _pays_to_violate(self) -> bool:
        """Whether the price paid for violations dwarfs the barrier."""
        paid = self.prices @ self.slacks[self.r] - self.floor @ self.slacks[self.s]
        return bool(paid > 100 * self.mu * self.total)

    def _lower_barrier(self, tol: float, theta: float) -> bool:
        """Lower μ if this iterate is near the central path; tell if that is the end."""
        scales, error, measured = self.scales, self._error(), False
        while (
            theta <= 0.1
            and error + theta * scales.cost <= CENTRED * self.mu * self.total
        ):
            gap = self.gap
            if self._pays_to_violate():
                if self.price >= HOPELESS:
                    self.trouble = INFEASIBLE
                    return True
                self._turn_elastic(100 * self.price)
                return False
            if gap <= 1e-3 and not self.inside:
                self.inside = self.iterate
            stale = self.travelled > 0.1 or 1e-6 < self.measured_gap > 100 * gap
            if stale and not measured and self._measure(gap):
                self._adopt_scales()
                error, measured = self._error(), True
                continue
            least = tol / 10 * scales.accuracy(self.cost) / self.total
            if self.mu <= 1.5 * least:
                self.residual = error / scales.accuracy(self.cost)
                if tol <= 1e-5 and (self.leeway > self.tolerances).any():
                    self._set_barrier(self.mu, True)
                return tol > 1e-5 or self._is_feasible()
            mu = max(self.mu * min(0.1, gap**0.4), least)
            if self.price == STIFF:
                # Slacks that only their price keeps small can follow μ at once.
                idle = self.duals[self.s.start :].reshape(2, -1) > self.prices / 2
                self.slacks[self.s.start :][idle.ravel()] *= mu / self.mu
                error = self._error()
            self._set_barrier(mu, mu == least and tol <= 1e-5)
        return False

    def minimise(self, tol: float, iterations: int) -> bool:
        """Iterate; tell whether that ended within `tol` of a minimum, or in `trouble`.

        Above 10⁻⁵, `tol` asks for a rough minimum, whose constraints may be as rough.
        """
        for _ in range(iterations):
            if self.trouble:
                break
            measures, before = self._merit(), self.filter
            if self._lower_barrier(tol, measures[0]):
                return True
            if self.filter is not before:  # A new barrier problem has a new filter.
                measures = self._merit()
            step = self._newton_step()
            length = self._line_search(step, measures) if step else 0.0
            self._react(length, measures[0])
        return bool(self.trouble)

    def _react(self, length: float, theta: float) -> None:
        """Adjust the damping, the scales and the prices to a step of this `length`."""
        if length:
            self._linearise()
            self.watch(self.programme, self.nodes, self.cost)
            self.damping /= 30 if length > 0.2 else 1
            if length < 0.1 and self.moved > 3 and not self.stages.is_quadratic:
                # Levenberg and Marquardt's remedy for a step that is far too long.
                self.damping = max(10 * self.damping, 0.1)
            if max(-self.cost, np.vdot(self.nodes, self.nodes) ** 0.5) > HUGE:
                self.trouble = UNBOUNDED
            elif self.travelled > 0.1 and self.scales.misfit(self.nodes):
                gap = self.gap
                self._measure(gap)
                self._adopt_scales()
                self._set_barrier(gap * self.scales.cost / self.total)
        elif self.damping > 1e8:
            self.trouble = STUCK
        else:
            self.damping, self.filter = max(100 * self.damping, 1e-4), []
        if self.holds:
            feasible = theta < 0.01 and self._violation() < 0.03
            self.holds = 0 if feasible else self.holds - 1
        jammed = (
            length < 0.1
            and max(theta, self._violation() * (self.price == STIFF)) > 1e-3
        )
        self.short = self.short + 1 if jammed else 0
        if self.short > 3 and not self.trouble and len(self.y):
            self._turn_elastic(ELASTIC if self.price == STIFF else self.price)
