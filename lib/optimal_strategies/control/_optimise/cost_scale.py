"""What a tolerance on the cost is relative to, whatever constant is added to it."""

import copy
import functools
import math
from typing import Any

import numpy as np

from ..._autodiff.graph import Graph
from ..._autodiff.tracer import Tape
from ..._validate import Array
from .._dependence import dependence
from .._model import Function
from .._ode.integrator import Path
from .._ode.timeline import Timeline
from ..problem import Problem


@functools.lru_cache(maxsize=64)
def _without_constants(
    function: Function, result: int, slots: tuple[int, ...]
) -> tuple[Function, int]:
    """`function` with the constant terms of one `result` as further outputs instead,
    and the number of those.

    The result is expanded as a weighted sum of nodes, going back through additions and
    through products with constants. The inputs in `slots` are not constant.
    """
    graph, varies = function.graph, dependence(function, slots)
    paths: dict[int, list[tuple[Any, ...]]] = {graph.outputs[result]: []}
    for index in range(graph.outputs[result], -1, -1):
        if index in paths and varies[index]:
            for operand, power, factor in _terms(graph.nodes[index], varies):
                paths.setdefault(operand, []).append((index, power, factor))
    if all(varies[i] or graph.nodes[i] == ("constant", 0) for i in paths):
        return function, 0

    tape = Tape()
    values = graph.replay(tape)
    weights: dict[int, Any] = {}
    rest: Any = 0.0
    constants = []
    for index in sorted(paths, reverse=True):
        weight: Any = 0.0 if paths[index] else 1.0
        for parent, power, factor in paths[index]:
            weight += weights[parent] * (
                power if factor is None else values[factor] ** power
            )
        weights[index] = weight
        if not varies[index]:
            constants.append(weight * values[index])
        elif not _terms(graph.nodes[index], varies):
            rest += weight * values[index]
    results = [values[i] for i in graph.outputs[: function.count]]
    results[result] = rest
    graph = Graph.of(tape, results + constants)
    return Function(graph, function.size, function.shape), len(constants)


def _terms(node: tuple[Any, ...], varies: list[int]) -> list[tuple[Any, ...]]:
    """The operands in which `node` is linear: each with a sign and None, or with a
    power and the constant node that is raised to it."""
    operation, first, last = node[0], node[1], node[-1]
    if operation in ("add", "subtract"):
        return [(first, 1, None), (last, 1 if operation == "add" else -1, None)]
    if operation == "negate":
        return [(first, -1, None)]
    if operation in ("multiply", "divide") and not varies[last]:
        return [(first, 1 if operation == "multiply" else -1, last)]
    if operation == "multiply" and not varies[first]:
        return [(last, 1, first)]
    return []


class CostScale:
    """Splits the cost into a constant `offset` and the cost of a leaner `problem`.

    The optimisers see only that problem. A constant that cancels part of its cost, as
    in ½ - arcsin(…)/π, shows how small the cost really is, so it counts towards the
    scale; a constant that inflates the cost does not.
    """

    def __init__(self, problem: Problem, line: Timeline) -> None:
        slots, n = tuple(line.slots.tolist()), problem._flow.size
        self.problem = copy.copy(problem)
        constants: list[float] = []
        for name, result, length in (
            ("_cost", 0, 1),
            ("_flow", n - 2, problem.horizon),
        ):
            function, terms = _without_constants(getattr(problem, name), result, slots)
            vars(self.problem)[name] = function
            if terms:
                origin = np.zeros((1, n)), np.zeros(1, np.int64)
                values = line.apply(function.forward(), *origin)[0, function.count :]
                constants += (length * values[:terms]).tolist()
        if not math.isfinite(sum(constants)):
            self.problem, constants = problem, []
        self._partial_sums = [0.0]
        for constant in sorted(constants, key=abs):
            self._partial_sums.append(self._partial_sums[-1] + constant)
        self.offset = self._partial_sums[-1]

    def __call__(
        self, cost: float, variation: float = math.inf, floor: float = 1e-6
    ) -> float:
        """The scale of a `cost` of the leaner problem.

        Constants may cancel it down to `floor` times its size. Its `variation` caps it.
        """
        least = min([abs(cost + offset) for offset in self._partial_sums])
        return max(min(max(least, floor * abs(cost)), variation), 1e-9 * abs(cost))


def variation(path: Path, costates: Array) -> float:
    """How much the cost feels the motion along `path`: Σ max|λ| range(x) + T range(L).

    No constant changes that, even one that is hidden in a state.
    """
    x, costates = path.states.T.copy(), np.abs(costates.T[:-2], order="C")
    running = (x[-2, 1:] - x[-2, :-1]) / (x[-1, 1:] - x[-1, :-1])
    felt = costates.max(axis=1) @ (x.max(axis=1) - x.min(axis=1))[:-2]
    total = felt + x[-1, -1] * (running.max() - running.min())
    return float(total) if total >= 0 else math.inf
