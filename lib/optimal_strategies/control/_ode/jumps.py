"""Refuse to differentiate across a jump that moves with the state or an input.

The discrete adjoint holds the time of every step fixed, so it does not see such a jump
shift. A comparison alone proves nothing, since a piecewise model may be continuous.
So wherever one flips, its switching surface is found by bisection, and the function is
compared on the two sides.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._autodiff.graph import Graph
from ..._autodiff.routine import Routine, routine
from ..._autodiff.tracer import Node, Tape
from ..._validate import Array
from ...errors import SolverError
from .._dependence import STATE, TIME, VARYING_INPUT, dependence
from .._model import Function
from ..problem import Problem
from .integrator import Path
from .timeline import Timeline

DISCONTINUOUS = ("less", "at_most", "equal", "floor", "atan2")
# Crossings looked at for each comparison, since a jump may vanish at some of them.
CROSSINGS = 12
# Comparisons that no path has flipped, and whose surfaces are searched for.
MAX_SOUGHT = 32


class _Switches(NamedTuple):
    """A routine that returns each comparison, its argument, and the results."""

    routine: Routine
    nodes: list[int]
    moving: Any

    def read(self, line: Timeline, points: Array) -> list[Array]:
        """Those three tables, for `points` like the rows of `points_on`."""
        n, count = points.shape[1] - len(line.slots), len(self.nodes)
        moved = line._replace(table=np.ascontiguousarray(points[:, n:]))
        out = moved.apply(self.routine, points[:, :n], np.arange(len(points)))
        return [out[:, :count], out[:, count : 2 * count], out[:, 2 * count :]]


def _is_magnitude(nodes: Sequence[Node], index: int) -> bool:
    """Whether this node is |g|, or the root of g²."""
    operation, operand = nodes[index][:2]
    if operation == "sqrt":
        return nodes[operand] == ("multiply", *nodes[operand][-1:] * 2)
    return operation == "fabs"


def _factors(nodes: Sequence[Node], index: int, depth: int = 6) -> set[int]:
    """The nodes whose change of sign makes this one vanish."""
    operation, *operands = nodes[index]
    if not depth or not (
        operation in ("multiply", "divide", "negate") or _is_magnitude(nodes, index)
    ):
        return set() if operation == "sqrt" else {index}
    operands = operands[:1] if operation == "divide" else operands
    return set().union(*(_factors(nodes, i, depth - 1) for i in set(operands)))


def _poles(nodes: Sequence[Node]) -> set[int]:
    """The nodes at whose change of sign an infinite quotient may leave a finite jump,
    as in x / |x| or arctan(1 / x)."""
    folded, poles = set[int](), set[int]()
    for index, (operation, first, *_) in enumerate(nodes):
        if _is_magnitude(nodes, index):
            folded |= _factors(nodes, first)
        elif operation in ("atan", "tanh", "erf") and nodes[first][0] == "divide":
            poles |= _factors(nodes, nodes[first][2])
        elif operation == "atan":
            poles |= {i for i in _factors(nodes, first) if nodes[i][0] == "tan"}
    divisors = {node[2] for node in nodes if folded and node[0] == "divide"}
    return poles.union(*(_factors(nodes, index) & folded for index in divisors))


@functools.lru_cache(maxsize=64)
def _switches(function: Function, slots: tuple[int, ...]) -> _Switches | None:
    graph, masks = function.graph, dependence(function, slots)
    poles = _poles(graph.nodes)
    nodes = [
        i
        for i, node in enumerate(graph.nodes)
        if masks[i] and (node[0] in DISCONTINUOUS or i in poles)
    ]
    moving = np.array([masks[i] != TIME for i in nodes])
    if not moving.any():
        return None
    tape = Tape()
    values = graph.replay(tape)
    sides, arguments = [], []
    for i in nodes:
        operation, *operands = graph.nodes[i]
        compares = operation in DISCONTINUOUS
        # The branch cut of an arctangent is where the angle changes sign.
        sides.append(values[i] if compares and operation != "atan2" else values[i] < 0)
        arguments.append(
            values[operands[0]] - values[operands[-1]] if compares else values[i]
        )
    results = [values[i] for i in graph.outputs[: function.count]]
    return _Switches(
        routine(Graph.of(tape, sides + arguments + results)), nodes, moving
    )


def may_jump(problem: Problem, slots: tuple[int, ...]) -> bool:
    """Whether the problem compares the state, or an input in `slots`, with anything."""
    return any(_switches(f, slots) for f in (problem._flow, problem._cost))


def points_on(line: Timeline, path: Path) -> Array:
    """Both ends of every step, each as its extended state and its row of the table."""
    ends = np.stack([path.states[:-1], path.states[1:]], axis=1)
    rows = line.table[path.intervals.repeat(2)]
    return np.hstack([ends.reshape(len(rows), -1), rows])


def refuse_jumps(
    problem: Problem,
    line: Timeline,
    slots: tuple[int, ...],
    walks: Sequence[Array],
    across: bool,
) -> None:
    """Raise if a function jumps between the two ends of a step in one of `walks`.

    Each walk comes from `points_on`. If `across`, a jump anywhere between two points
    counts, since an optimiser moves from one schedule to another.
    """
    points = np.concatenate(walks)
    pairs = np.arange(0, len(points) - 1, 1 if across else 2)
    _refuse(problem, problem._flow, line, slots, points[pairs], points[pairs + 1])
    if across:
        finals = np.array([walk[-1] for walk in walks])
        _refuse(problem, problem._cost, line, slots, finals[:-1], finals[1:])


def refuse_jumps_between(
    problem: Problem,
    function: Function,
    line: Timeline,
    slots: tuple[int, ...],
    points: Array,
    names: Sequence[str],
) -> None:
    """Raise if a result of `function`, with these `names`, jumps along the `points`."""
    _refuse(problem, function, line, slots, points[:-1], points[1:], names=names)


@np.errstate(all="ignore")
def refuse_distant_drops(
    problem: Problem, line: Timeline, slots: tuple[int, ...], walk: Array, bounds: Array
) -> None:
    """Raise if a cost drops at a surface that `walk` never reaches.

    Nothing draws a descent towards such a reward. From a point of the walk, each
    comparison of some g with zero is flipped in turn, by Newton steps on g that
    overshoot by half. The inputs in `slots` stay within their `bounds`.
    """
    n = problem._flow.size
    free = np.r_[: n - 2, n : n + len(slots)]
    for function, point in (
        (problem._flow, walk[len(walk) // 2]),
        (problem._cost, walk[-1]),
    ):
        switches = _switches(function, slots)
        if switches is None:
            continue
        sizes = np.maximum(np.abs(walk).max(axis=0), 1e-3)[free]
        route = [point]
        for k in np.flatnonzero(switches.moving)[:MAX_SOUGHT]:
            point = route[-1].copy()
            side = switches.read(line, point[None])[0][0, k]
            for _ in range(40):
                probes = np.tile(point, (1 + len(free), 1))
                probes[1 + np.arange(len(free)), free] += 1e-6 * sizes
                sides, g, _ = switches.read(line, probes)
                if sides[0, k] != side:
                    route.append(point)
                    break
                slope = (g[1:, k] - g[0, k]) / 1e-6
                point[free] -= 1.5 * g[0, k] * sizes * slope / (slope @ slope)
                if not np.isfinite(point).all():
                    break
                point[n : n + len(slots)] = np.clip(point[n : n + len(slots)], *bounds)
        legs = np.array(route)
        _refuse(problem, function, line, slots, legs[:-1], legs[1:], drops_only=True)


@np.errstate(all="ignore")
def _refuse(
    problem: Problem,
    function: Function,
    line: Timeline,
    slots: tuple[int, ...],
    start: Array,
    end: Array,
    drops_only: bool = False,
    names: Sequence[str] = (),
) -> None:
    switches, n = _switches(function, slots), function.size
    if switches is None:
        return

    def read(points: Array) -> list[Array]:
        return switches.read(line, points)[::2]

    flips = (read(start)[0] != read(end)[0]) & switches.moving
    found = [np.flatnonzero(column) for column in flips.T]
    found = [rows[:: 1 + len(rows) // CROSSINGS] for rows in found]
    which = np.repeat(np.arange(len(found)), [len(rows) for rows in found])
    start, end = (part[np.concatenate(found)] for part in (start, end))
    own = np.arange(len(which)), which
    (first, at_start), at_end = read(start), read(end)[1]
    if not len(which):
        return
    gaps = []
    for halving in range(1, 51):
        middle = (start + end) / 2
        same = (read(middle)[0][own] == first[own])[:, None]
        start, end = np.where(same, middle, start), np.where(same, end, middle)
        if halving in (30, 50):
            (left, below), (right, above) = read(start), read(end)
            # An end that lies on the surface itself may give 0/0.
            margin = 100 * (end - start)
            below = np.where(np.isnan(below), read(start - margin)[1], below)
            above = np.where(np.isnan(above), read(end + margin)[1], above)
            gaps.append(np.abs(above - below))
    # A jump keeps its size as the bracket shrinks, and a steep slope does not.
    jumps = (gaps[1] > gaps[0] / 2) & (gaps[1] > 1e-7 * (abs(at_start) + abs(at_end)))
    jumps &= ((left == right) | switches.moving).all(axis=1)[:, None]
    if drops_only:
        jumps &= above < below
        jumps[:, : n - 2] &= function is problem._cost
    for row, result in np.argwhere(jumps)[:1]:
        name = "running_cost" if result == n - 2 else "drift"
        name = "cost" if function is problem._cost else name
        cause = _causes(problem, function, switches.nodes[which[row]], slots)
        raise SolverError(
            f"{names[result] if names else name} jumps near t = "
            f"{start[row, n - 1]:.6g}, at a place that moves with {cause}. No gradient "
            "sees that; smooth the jump, for example with np.tanh"
        )


def _causes(
    problem: Problem, function: Function, node: int, slots: tuple[int, ...]
) -> str:
    causes = ["the state"] * bool(dependence(function, slots)[node] & STATE)
    for name in problem.inputs:
        own = tuple(i for i in problem.input_layout.slots(name) if i in slots)
        causes += [name] * bool(own and dependence(function, own)[node] & VARYING_INPUT)
    return " and ".join(causes)
