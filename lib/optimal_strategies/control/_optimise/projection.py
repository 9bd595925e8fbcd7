"""Projection onto the feasible set, and its Frank–Wolfe vertex.

The set is a box, low ≤ x ≤ high, cut by one equality Σ wᵢ xᵢ = total for each *group*
of entries: a budget or a simplex. Groups do not overlap, so each is a continuous
knapsack problem of its own.
"""

from functools import partial
from typing import Any

import numpy as np

from ..._jit import in_place
from ..._validate import Array

# (members, ends, totals): group g is members[ends[g]:ends[g + 1]]. A plain box has
# None instead, and numba then compiles none of the code for groups.
Groups = tuple[Any, Any, Array] | None
# Enough to double across the range of a float, and to bisect back.
MAX_STEPS = 5000


@in_place
def project(
    low: Array, high: Array, weight: Array, groups: Groups,
    point: Array, mobility: Array, out: Array,
) -> None:  # fmt: skip
    """Put in `out` the feasible x that minimises Σ wᵢ (xᵢ − pointᵢ)² / mobilityᵢ.

    This is the continuous quadratic knapsack problem. Its solution is
    x(λ) = clip(point − λ mobility), with a multiplier λ for each group. The excess
    Σ wᵢ xᵢ(λ) − total is piecewise linear and decreasing, so Newton's method,
    safeguarded by bisection, ends on its exact root (Cominetti, Mascarenhas and Silva,
    "A Newton's method for the continuous quadratic knapsack problem").
    `point` may be overwritten.
    """
    for i in range(len(point)):
        out[i] = min(max(point[i], low[i]), high[i])
    if groups is None:
        return
    members, ends, totals = groups
    for g in range(len(totals)):
        multiplier, below, above, stride = 0.0, -np.inf, np.inf, 0.0
        for _ in range(MAX_STEPS):
            excess, size, slope = -totals[g], abs(totals[g]), 0.0
            left, right = -np.inf, np.inf  # the nearest breakpoints that free an entry
            for k in range(ends[g], ends[g + 1]):
                i = members[k]
                x, w, m, least, most = point[i], weight[i], mobility[i], low[i], high[i]
                value = x - multiplier * m
                out[i] = clipped = min(max(value, least), most)
                excess, size = excess + w * clipped, size + w * abs(clipped)
                if m == 0 or least == most:
                    continue
                if value < least:
                    left = max(left, (x - least) / m)
                elif value > most:
                    right = min(right, (x - most) / m)
                else:
                    slope += w * m
            if abs(excess) <= 1e-14 * size:
                break
            # On a flat piece, go past the next breakpoint, and further each time: a far
            # point has as many such pieces as entries.
            nudge = 1e-15 * abs(right if excess > 0 else left) + 1e-300 + stride
            if excess > 0:
                below, past = multiplier, right + nudge
            else:
                above, past = multiplier, left - nudge
            stride = stride if slope > 0 else stride + abs(past - multiplier)
            multiplier = multiplier + excess / slope if slope > 0 else past
            if not below < multiplier < above:
                multiplier = (below + above) / 2
            if not below < multiplier < above:
                if abs(excess) <= 1e-11 * size:
                    break
                # For a far point, x − λm has lost its digits: restart from x(λ).
                for k in range(ends[g], ends[g + 1]):
                    point[members[k]] = out[members[k]]
                multiplier, below, above, stride = 0.0, -np.inf, np.inf, 0.0


@in_place
def project_tangent(groups: Groups, normal: Array, along: Array, x: Array) -> None:
    """The oblique projection x ← x − along (normal·x) / (normal·along), in each group.

    Afterwards normal·x = 0. A group in which normal·along = 0 is left as it is.
    """
    if groups is None:
        return
    members, ends, totals = groups
    for g in range(len(totals)):
        excess, norm = 0.0, 0.0
        for k in range(ends[g], ends[g + 1]):
            i = members[k]
            excess, norm = excess + normal[i] * x[i], norm + normal[i] * along[i]
        multiplier = excess / norm if norm > 0 else 0.0
        for k in range(ends[g], ends[g + 1]):
            x[members[k]] -= multiplier * along[members[k]]


@in_place
def fill_knapsacks(
    low: Array, high: Array, weight: Array, groups: tuple[Any, Any, Array],
    prices: Array, vertex: Array, multipliers: Array,
) -> None:  # fmt: skip
    """Put in `vertex` the minimiser of Σ pricesᵢ wᵢ xᵢ over each group.

    This is the greedy solution of the continuous linear knapsack problem: start from
    `low`, and fill the cheapest entries first until the total is spent. The members of
    each group must come in order of price. The price of the last one filled is the
    group's Lagrange multiplier, which goes in `multipliers` for each of its members.
    """
    members, ends, totals = groups
    for g in range(len(totals)):
        left, marginal = totals[g], prices[members[ends[g]]]
        for k in range(ends[g], ends[g + 1]):
            left -= weight[members[k]] * low[members[k]]
        for k in range(ends[g], ends[g + 1]):
            i = members[k]
            capacity = weight[i] * (high[i] - low[i])
            spent = min(max(left, 0.0), capacity)
            vertex[i], left = low[i] + spent / weight[i], left - spent
            if spent > 1e-9 * capacity:
                marginal = prices[i]
        for k in range(ends[g], ends[g + 1]):
            multipliers[members[k]] = marginal


@partial(in_place, fastmath={"reassoc", "contract"})
def linear_decrease(gradient: Array, start: Array, end: Array) -> float:
    """gradient · (start − end): the first-order fall of the cost between two points."""
    total = 0.0
    for i in range(len(gradient)):
        total += gradient[i] * (start[i] - end[i])
    return total
