"""Round off the kinks of a problem, so that Newton's method can reach a minimum on one.

|g| becomes √(g² + ε²), for a vector g too, and max(a, b) = (a + b + |a - b|)/2 and the
minimum follow. A continuous model may also have a kink where a comparison of g with
zero flips. Within ε of it, the comparison's value becomes ½ + (g² + ε²)/(4εg), which
turns g [g > 0] into the parabola that joins its two branches.
"""

from typing import Any

import numpy as np

from ..._autodiff.graph import LEAVES, Graph
from ..._autodiff.routine import routine
from ..._autodiff.tracer import Tape
from .._dependence import KINKS, kinks
from .._model import Function
from .._ode.timeline import Timeline


def smooth(
    function: Function,
    slots: tuple[int, ...],
    paths: list[tuple[Timeline, Any, Any]],
    share: float,
) -> Function:
    """`function`, with each ε this `share` of the largest |g| on these `paths`.

    Each is a timeline, some states, and the interval of each state.
    """
    graph, found, tape = function.graph, kinks(function, slots), Tape()
    if not found:
        return function
    values = graph.replay(tape)
    arguments = Graph.of(tape, [_argument(graph.nodes[i], values) for i in found])
    seen = [line.apply(routine(arguments), *points) for line, *points in paths]
    sizes = np.nan_to_num(np.abs(np.vstack(seen)), posinf=0.0).max(axis=0)
    widths = dict(zip(found, share * np.where(sizes > 0, sizes, 1.0), strict=True))
    for index, (operation, *places) in enumerate(graph.nodes):
        operands = [] if operation in LEAVES else [values[i] for i in places]
        if index in widths:
            values[index] = _rounded(tape, operation, operands, widths[index])
        elif operation == "where":
            values[index] = _blend(tape, *operands)
        elif operands:
            values[index] = tape.apply(operation, *operands)
    results = [values[i] for i in graph.outputs[: function.count]]
    return Function(Graph.of(tape, results), function.size, function.shape)


def _argument(node: tuple[Any, ...], values: list[Any]) -> Any:
    g = values[node[1]] - sum(values[i] for i in node[2:])
    return g.sqrt() if node[0] == "sqrt" else g


def _rounded(tape: Tape, operation: str, operands: list[Any], width: float) -> Any:
    g = operands[0] - sum(operands[1:])
    if operation == "sqrt":
        return tape.apply("sqrt", g + width**2)
    if operation in ("less", "at_most"):
        near = (abs(g) < width) * (abs(g) > 1e-9 * width)
        share = 0.5 - (g * g + width**2) / (4 * width * g)
        return tape.apply("where", near, share, tape.apply(operation, *operands))
    mean = sum(operands) / 2 if len(operands) == 2 else 0.0
    return mean + KINKS[operation] * tape.apply("sqrt", g * g + width**2)


def _blend(tape: Tape, share: Any, a: Any, b: Any) -> Any:
    """``where``, for a condition that may lie between or beyond 0 and 1."""
    mixed = tape.apply("where", share == 0, b, b + share * (a - b))
    return tape.apply("where", share == 1, a, mixed)
