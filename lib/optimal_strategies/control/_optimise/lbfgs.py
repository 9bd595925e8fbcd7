"""A damped limited-memory BFGS model of the cost's Hessian, in direct form.

From the last `PAIRS` steps s, and the changes y of the gradient over them,

    B = B₀ + Σₖ (bₖ bₖᵀ − aₖ aₖᵀ),   aₖ = Bₖ sₖ / √(sₖ·Bₖ sₖ),   bₖ = yₖ / √(sₖ·yₖ),

where Bₖ is the sum as far as pair k − 1. This is the unrolled BFGS formula (Nocedal and
Wright, Numerical Optimization, 2nd ed., procedure 7.6). Bounds need B itself; the
better-known two-loop recursion gives only its inverse.

The initial matrix is B₀[i, j] = rootᵢ rootⱼ exp(−|tᵢ − tⱼ| / τ) within a control that
enters the equations linearly. The cost feels such a control only through the state, so
changes at nearby times have nearly the same effect. For any other control B₀ is the
diagonal root². Starting from the right form saves most iterations on a singular arc.
"""

from functools import partial
from typing import Any

import numpy as np

from ..._jit import in_place
from ..._validate import Array
from .feasible_set import FeasibleSet
from .projection import project_tangent

PAIRS = 24
# τ, as a share of the horizon.
CORRELATION_TIME = 0.5

# A vector and the gradient there.
Point = tuple[Array, Array]
# (root, decay, columns, updates). decay[i] is exp(−Δt / τ) from entry i − columns to
# entry i, or 0 where B₀ is diagonal. Rows 2k and 2k + 1 of updates are aₖ and bₖ.
Hessian = tuple[Array, Array, int, Array]


class LBFGS:
    """The model B of a cost on `feasible`, starting at `vector` with this `gradient`.

    B₀ has the exponential form in the columns marked `linear`. Of the `count` pairs
    seen so far, pair k is row ``k % PAIRS`` of `steps` and `changes`.
    """

    def __init__(
        self, feasible: FeasibleSet, vector: Array, gradient: Array, linear: Any
    ) -> None:
        self._lay_out(feasible, linear)
        # Scale B₀ so that the first step moves the steepest entry a fifth of its span.
        # A span is capped, because a far bound says little about a control's scale.
        low, high = feasible.box(vector)
        cap = 100 * feasible.magnitude(vector, np.inf)
        span = np.minimum((high - low).reshape(feasible.shape), cap).ravel()
        span[span <= 0] = 1.0
        rate = gradient / feasible.weight
        if feasible.groups:
            rate -= feasible.vertex(gradient, vector)[1]
        rate[feasible.on(np.where(rate > 0, feasible.low, feasible.high), vector)] *= (
            1e-9
        )
        self.root *= (5 * np.maximum.reduce(abs(rate) * span, initial=2e-101)) ** 0.5
        self.root /= span

    def _lay_out(self, feasible: FeasibleSet, linear: Any) -> None:
        self.feasible, self.linear, self.count = feasible, linear, 0
        weight, horizon = feasible.weight, feasible.problem.horizon
        size, columns = len(weight), len(linear)
        # The diagonal of a Hessian goes as Δt, or as Δt² for a linear control.
        self._grid_factor, decay = np.sqrt(weight), np.zeros(size)
        for column in linear.nonzero()[0]:
            durations = feasible.durations
            gaps = (durations[1:] + durations[:-1]) / (2 * CORRELATION_TIME * horizon)
            decay[columns + column :: columns] = np.exp(-gaps)
            self._grid_factor[column::columns] = durations / horizon**0.5
        self.root = self._grid_factor.copy()
        self.steps, self.changes = np.empty((PAIRS, size)), np.empty((PAIRS, size))
        self.hessian: Hessian = self.root, decay, columns, np.empty((2 * PAIRS, size))

    @property
    def pairs(self) -> int:
        """The number of pairs in the model."""
        return min(self.count, PAIRS)

    def reset(self) -> None:
        """Drop every pair, and keep B₀."""
        self.count = 0

    def update(self, old: Point, new: Point) -> None:
        """Add the pair from `old` to `new`, and fit the diagonal of B₀ to it."""
        slot, feasible = self.count % PAIRS, self.feasible
        step = np.subtract(new[0], old[0], self.steps[slot])
        change = np.subtract(new[1], old[1], self.changes[slot])
        if feasible.groups:
            # No feasible step feels a multiple of a group's weights, so remove that.
            ones = np.ones(len(step))
            project_tangent(feasible.groups, ones, feasible.weight, change)
        product = np.empty(len(step))
        predicted = multiply(self.hessian, 0, step, product)
        _update_diagonal(
            self.root, self.linear, step, change, product,
            predicted, dot(step, change), 0.5 if self.count else 1.0,
        )  # fmt: skip
        self.count += 1
        _unroll(self.hessian, self.steps, self.changes, self.count)

    def refined(self, feasible: FeasibleSet) -> "LBFGS":
        """The model on the finer grid of `feasible`.

        Three things vary smoothly in time, and are prolonged: the logarithm of B₀'s
        diagonal without its factor of Δt, each step s, and each (y − B₀ s) / Δt.
        """
        finer, coarse, pairs = LBFGS.__new__(LBFGS), self.feasible, self.pairs
        finer._lay_out(feasible, self.linear)
        steps, products = self.steps[:pairs], np.empty((pairs, len(self.root)))
        for k in range(pairs):
            multiply(self.hessian, 0, steps[k], products[k])
        log_root = np.log(self.root / self._grid_factor)
        misfits = (self.changes[:pairs] - products) / coarse.weight
        smooth = np.concatenate([log_root[None], steps, misfits])
        smooth = feasible.prolong(coarse, smooth.T).T
        finer.root *= np.exp(smooth[0])
        finer.count, finer.steps[:pairs] = self.count, smooth[1 : 1 + pairs]
        for k in range(pairs):
            multiply(finer.hessian, 0, finer.steps[k], finer.changes[k])
        finer.changes[:pairs] += smooth[1 + pairs :] * feasible.weight
        _unroll(finer.hessian, finer.steps, finer.changes, finer.count)
        return finer


@partial(in_place, fastmath={"reassoc", "contract"})
def dot(a: Array, b: Array) -> float:
    """a · b, with no warning if it overflows."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@partial(in_place, fastmath={"reassoc", "contract"})
def multiply(hessian: Hessian, pairs: int, x: Array, out: Array) -> float:
    """Put B x in `out`, for B as far as its first `pairs` pairs, and return x·B x.

    B₀ x takes O(n): with z = root x, the sums over earlier and over later entries obey
    earlierᵢ = decayᵢ earlierᵢ₋₁ + zᵢ and laterᵢ₋₁ = decayᵢ (laterᵢ + zᵢ).
    """
    root, decay, columns, updates = hessian
    n, curvature = len(x), 0.0
    for column in range(columns):
        i, earlier, later = column, 0.0, 0.0
        while i < n:
            out[i] = earlier = decay[i] * earlier + root[i] * x[i]
            i += columns
        while i > column:
            i -= columns
            z, total = root[i] * x[i], out[i] + later
            out[i], later = root[i] * total, decay[i] * (later + z)
            curvature += z * total
    for k in range(pairs):
        ax, bx = 0.0, 0.0
        for i in range(n):
            ax, bx = ax + updates[2 * k, i] * x[i], bx + updates[2 * k + 1, i] * x[i]
        for i in range(n):
            out[i] += bx * updates[2 * k + 1, i] - ax * updates[2 * k, i]
        curvature += bx * bx - ax * ax
    return curvature


@in_place
def _unroll(hessian: Hessian, steps: Array, changes: Array, count: int) -> None:
    """Compute every aₖ and bₖ afresh, oldest first, since B₀ has changed.

    Where s·y ≤ 0, Powell's damping keeps B positive definite: y is replaced by
    θ y + (1 − θ) B s, with θ = 0.8 s·B s / (s·B s − s·y) (Nocedal and Wright,
    procedure 18.2, which damps already below s·y = 0.2 s·B s).
    """
    updates, pairs = hessian[3], min(count, PAIRS)
    for k in range(pairs):
        slot = (count - pairs + k) % PAIRS
        s, y, a, b = steps[slot], changes[slot], updates[2 * k], updates[2 * k + 1]
        sBs, sy = multiply(hessian, k, s, a), dot(s, y)
        theta = 1.0 if sy > 0 else 0.8 * sBs / (sBs - sy)
        sy = theta * sy + (1 - theta) * sBs
        scale_a, scale_b = (sBs**-0.5, sy**-0.5) if sBs > 0 else (0.0, 0.0)
        for i in range(len(s)):
            a[i], b[i] = scale_a * a[i], scale_b * (theta * y[i] + (1 - theta) * a[i])


@in_place
def _update_diagonal(
    root: Array, linear: Any, s: Array, y: Array, Bs: Array,
    sBs: float, sy: float, power: float,
) -> None:  # fmt: skip
    """Scale B₀ by γ = (s·y / s·B₀s)^power, and update its diagonal columns by BFGS:

        dᵢ ← γ dᵢ (1 − dᵢ sᵢ² / s·B₀s) + yᵢ² / s·y,   where d = root².

    Controls and times of very different sensitivity then need no rescaling by the user
    (after Gilbert and Lemaréchal, Math. Program. 45, 407, 1989).
    """
    # Where the cost is not convex, the next step should simply be longer.
    gamma = max(sy / sBs, 1e-4) ** power if sy > 0 and sBs > 0 else 0.5
    for i in range(len(s)):
        diagonal = gamma * root[i] * root[i]
        if sy > 0 and s[i] != 0 and not linear[i % len(linear)]:
            diagonal = diagonal * max(1 - Bs[i] * s[i] / sBs, 0.1) + y[i] * y[i] / sy
        root[i] = np.sqrt(diagonal)
