"""The optimality conditions of the barrier problem, and Newton's equations for them.

A bound has one slack v and a row c has two, s and r, with c − r + s = 0. Each slack has
a dual ζ, and the central path is vζ = μω. A row's multiplier y is ρ − ζ_r, and also ζ_s
(less ρ in an equation). The slacks lie in one vector: the bounds', every s, every r.
"""

import math
from typing import Any, NamedTuple

from ..._jit import in_place
from ..._validate import Array


class Point(NamedTuple):
    """All the unknowns, or a step in them."""

    nodes: Array
    costates: Array
    y: Array
    slacks: Array
    duals: Array


class Barrier(NamedTuple):
    """What the barrier problem adds to a transcription.

    Attributes
    ----------
    node, entry, sign : arrays
        Where each bound acts; a lower one has the sign 1.
    weights : array
        The ω of each slack.
    equal, prices : arrays
        For each row, whether it is an equation, and its ρ.
    leeway, ceiling : arrays
        For each row, how far it is relaxed, and how far a step may break it.
    row_scales, sizes : arrays
        The scale of each row, and of each entry of a node.
    """

    node: Any
    entry: Any
    sign: Array
    weights: Array
    equal: Any
    prices: Array
    leeway: Array
    ceiling: Array
    row_scales: Array
    sizes: Array


@in_place
def residuals(
    point: Point,
    ends: Array,
    rows: Array,
    gradients: Array,
    chosen: int,
    gradient: Array,
    defects: Array,
) -> float:
    """Fill the Lagrangian's `gradient`, and by how much each interval misses the next.

    Returns the cost, or NaN if anything is not finite.
    """
    n, cost, check = defects.shape[1], 0.0, 0.0
    for k in range(len(gradient)):
        cost += ends[k, 0, n]
        for i in range(gradient.shape[1]):
            gradient[k, i] = gradients[k, 0, i] if k or i >= chosen else 0.0
            if k and i < n:
                gradient[k, i] -= point.costates[k, i]
                defects[k - 1, i] = ends[k - 1, 0, i] - point.nodes[k, i]
                check += defects[k - 1, i]
            check += gradient[k, i]
    for r in range(len(rows)):
        check += rows[r, 0]
    return cost + 0 * (cost + check)


@in_place
def merit(
    point: Point, barrier: Barrier, ends: Array, rows: Array, mu: float
) -> tuple[float, float]:
    """The filter's measures: the infeasibility θ, and φ, the cost with its barriers.

    θ is infinite if a row is above its ceiling. An inequality with more room than its
    slack first gives that room to the slack, which lowers both.
    """
    nodes, slacks, n = point.nodes, point.slacks, ends.shape[2] - 1
    theta = phi = 0.0
    for k in range(len(nodes)):
        phi += ends[k, 0, n]
        for i in range(n if k else 0):
            theta += abs(ends[k - 1, 0, i] - nodes[k, i]) / barrier.sizes[i]
    for i in range(len(rows)):
        s = len(barrier.sign) + i
        r, c, equal = s + len(rows), rows[i, 0], barrier.equal[i]
        residual = c - barrier.leeway[i] + slacks[s] - slacks[r]
        if residual < 0 and not equal:
            slacks[s], residual = slacks[s] - residual, 0.0
        theta += abs(residual) * barrier.weights[s] / barrier.row_scales[i]
        phi += barrier.prices[i] * (slacks[r] + equal * slacks[s])
        if not (abs(c) if equal else c) <= barrier.ceiling[i]:
            theta = math.inf
    for i in range(len(slacks)):
        phi -= mu * barrier.weights[i] * math.log(slacks[i])
    return theta, phi


@in_place
def optimality(
    point: Point, barrier: Barrier, gradient: Array, work: Array
) -> tuple[float, float]:
    """What the unmet stationarity, and complementarity, could be worth in the cost."""
    stationarity = complementarity = 0.0
    for k in range(len(work)):
        for i in range(work.shape[1]):
            work[k, i] = gradient[k, i]
    for b in range(len(barrier.sign)):
        work[barrier.node[b], barrier.entry[b]] -= barrier.sign[b] * point.duals[b]
    for k in range(len(work)):
        for i in range(work.shape[1]):
            stationarity += abs(work[k, i]) * barrier.sizes[i]
    for i in range(len(point.slacks)):
        complementarity += point.slacks[i] * point.duals[i]
    for i in range(len(point.y)):
        s, floor = len(barrier.sign) + i, -barrier.prices[i] * barrier.equal[i]
        complementarity += abs(point.y[i] - floor - point.duals[s]) * point.slacks[s]
    return stationarity, complementarity


@in_place
def condense(
    point: Point,
    barrier: Barrier,
    rows: Array,
    targets: Array,
    compliance: Array,
    moves: Array,
    stiffness: Array,
    force: Array,
    diagonal: Array,
    linear: Array,
) -> None:
    """Eliminate the slacks and duals, whose products are to become the `targets`.

    A bound adds ζ/v to the `diagonal` and ∓target/v to the `linear` term. A row gets
    δy = force + stiffness δc. `moves` are the changes of s and r if y were to stay.
    """
    slacks, duals, y = point.slacks, point.duals, point.y
    for b in range(len(barrier.sign)):
        k, i = barrier.node[b], barrier.entry[b]
        diagonal[k, i] += duals[b] / slacks[b]
        linear[k, i] -= barrier.sign[b] * targets[b] / slacks[b]
    for i in range(len(y)):
        s, price = len(barrier.sign) + i, barrier.prices[i]
        r, floor = s + len(y), -price * barrier.equal[i]
        moves[s] = (targets[s] - slacks[s] * (y[i] - floor)) / duals[s]
        moves[r] = (targets[r] - slacks[r] * (price - y[i])) / duals[r]
        give = slacks[s] / duals[s] + slacks[r] / duals[r] + compliance[i]
        residual = rows[i, 0] - barrier.leeway[i] + slacks[s] - slacks[r]
        stiffness[i] = 1 / give
        force[i] = (residual + moves[s] - moves[r]) / give


@in_place
def expand(
    point: Point,
    barrier: Barrier,
    targets: Array,
    mu: float,
    stiffness: Array,
    force: Array,
    step: Point,
) -> tuple[float, float, float, float]:
    """Complete a `step` that holds δw, the `moves` of `condense`, and δc in its y.

    Returns what the slacks and rows add to the slope of φ; the largest shares that the
    step takes off a slack and off a dual; and its largest entry over that one's size.
    """
    slacks, duals, moves = point.slacks, point.duals, step.slacks
    slope = primal = dual = moved = 0.0
    for b in range(len(barrier.sign)):
        moves[b] = barrier.sign[b] * step.nodes[barrier.node[b], barrier.entry[b]]
    for i in range(len(point.y)):
        s = len(barrier.sign) + i
        r, change = s + len(point.y), step.y[i]
        step.y[i] = force[i] + stiffness[i] * change
        moves[s] -= slacks[s] / duals[s] * step.y[i]
        moves[r] += slacks[r] / duals[r] * step.y[i]
        slope += barrier.prices[i] * (moves[r] + barrier.equal[i] * moves[s])
        slope -= point.y[i] * change
    for i in range(len(slacks)):
        share = moves[i] / slacks[i]
        step.duals[i] = targets[i] / slacks[i] - duals[i] * (1 + share)
        slope -= mu * barrier.weights[i] * share
        primal, dual = max(primal, -share), max(dual, -step.duals[i] / duals[i])
    for k in range(len(step.nodes)):
        for i in range(len(barrier.sizes)):
            moved = max(moved, abs(step.nodes[k, i]) / barrier.sizes[i])
    return slope, primal, dual, moved


@in_place
def advance(
    point: Point,
    step: Point,
    length: float,
    dual_length: float,
    targets: Array,
    new: Point,
) -> None:
    """Take the `step`, keeping each vζ within a factor of 10⁸ of its target."""
    for k in range(len(new.nodes)):
        for i in range(new.nodes.shape[1]):
            new.nodes[k, i] = point.nodes[k, i] + length * step.nodes[k, i]
        for i in range(new.costates.shape[1]):
            new.costates[k, i] = point.costates[k, i] + length * step.costates[k, i]
    for i in range(len(new.y)):
        new.y[i] = point.y[i] + length * step.y[i]
    for i in range(len(new.slacks)):
        new.slacks[i] = point.slacks[i] + length * step.slacks[i]
        central = targets[i] / new.slacks[i]
        dual = point.duals[i] + dual_length * step.duals[i]
        new.duals[i] = min(max(dual, 1e-8 * central), 1e8 * central)
