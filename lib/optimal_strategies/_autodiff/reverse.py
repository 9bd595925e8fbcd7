"""Reverse-mode differentiation of a computational graph.

The adjoint of a node is the derivative of the result with respect to it. Going through
the nodes from last to first, each adds its adjoint times its slope to the adjoint of
each operand. Chapter 11 derives the method.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from .graph import Graph, renumbered
from .numpy_rules import digamma
from .tracer import COMPARISONS, LEAVES, Scalar, Tape


def _select(condition: Scalar, a: Any, b: Any) -> Scalar:
    return condition.tape.apply("where", condition, a, b)


# For y = operation(a, b, ...) with the adjoint w: what is added to the adjoint of each
# operand. Comparisons and floor add nothing. A reciprocal is shared between its uses.
RULES: dict[str, tuple[Callable[..., Any], ...]] = {
    "add": (lambda w, y, a, b: w, lambda w, y, a, b: w),
    "subtract": (lambda w, y, a, b: w, lambda w, y, a, b: -w),
    "multiply": (lambda w, y, a, b: w * b, lambda w, y, a, b: w * a),
    "divide": (
        lambda w, y, a, b: w * (1 / b),
        lambda w, y, a, b: -(w * (1 / b) * y),
    ),
    "negate": (lambda w, y, a: -w,),
    "pow": (
        lambda w, y, a, b: w * b * a ** (b - 1 if b.value is None else b.value - 1),
        lambda w, y, a, b: _select(y == 0, 0, w * y * a.log()),
    ),
    "sqrt": (lambda w, y, a: 0.5 * w * (1 / y),),
    "cbrt": (lambda w, y, a: w / (3 * y * y),),
    "fabs": (lambda w, y, a: w * ((a > 0) - (a < 0)),),
    "exp": (lambda w, y, a: w * y,),
    "expm1": (lambda w, y, a: w * (y + 1),),
    "log": (lambda w, y, a: w / a,),
    "log1p": (lambda w, y, a: w / (1 + a),),
    "sin": (lambda w, y, a: w * a.cos(),),
    "cos": (lambda w, y, a: -(w * a.sin()),),
    "tan": (lambda w, y, a: w * (1 + y * y),),
    "sinh": (lambda w, y, a: w * a.cosh(),),
    "cosh": (lambda w, y, a: w * a.sinh(),),
    "tanh": (lambda w, y, a: w * (1 - y * y),),
    "asin": (lambda w, y, a: w / (1 - a * a).sqrt(),),
    "acos": (lambda w, y, a: -(w / (1 - a * a).sqrt()),),
    "atan": (lambda w, y, a: w / (1 + a * a),),
    "asinh": (lambda w, y, a: w / (a * a + 1).sqrt(),),
    "acosh": (lambda w, y, a: w / (a * a - 1).sqrt(),),
    "atanh": (lambda w, y, a: w / (1 - a * a),),
    "atan2": (
        lambda w, y, a, b: w / (a * a + b * b) * b,
        lambda w, y, a, b: -(w / (a * a + b * b) * a),
    ),
    "erf": (lambda w, y, a: w * (2 / math.sqrt(math.pi)) * (-(a * a)).exp(),),
    "erfc": (lambda w, y, a: w * (-2 / math.sqrt(math.pi)) * (-(a * a)).exp(),),
    "lgamma": (lambda w, y, a: w * digamma(a),),
    "tgamma": (lambda w, y, a: w * y * digamma(a),),
}
# For an operation that returns one of its last two operands: whether it is the last.
TAKES_LAST: dict[str, Callable[..., Any]] = {
    "maximum": lambda a, b: a < b,
    "minimum": lambda a, b: b < a,
    "where": lambda condition, a, b: condition == 0,
}
# These are finite where their slope is infinite, as the square root is at zero.
_STEEP = ("sqrt", "cbrt", "pow", "asin", "acos", "acosh")
# The slope of these is finite, but can overflow.
_OVERFLOWING = ("exp", "expm1", "sinh", "cosh")
_PIECEWISE_LINEAR = ("add", "subtract", "negate", "fabs", *TAKES_LAST)


def reverse(graph: Graph, size: int, weights: int, slots: Sequence[int]) -> Graph:
    """The graph of the gradient of ``weights · outputs``.

    Its varying vector holds the `size` varying arguments of `graph`, then all the
    outputs of `graph`, which need not be worked out again, then one weight for each of
    the first `weights` outputs. It returns the derivatives with respect to the varying
    arguments, followed by those with respect to the fixed arguments in `slots`.
    """
    tape = Tape(finite=True)
    nodes, outputs = graph.nodes, graph.outputs
    known = {
        index: tape.write(("argument", 0, size + k))
        for k, index in enumerate(outputs)
        if nodes[index][0] not in LEAVES
    }
    values = graph.replay(tape, known)
    places = [value.index for value in values]
    for index, scalar in known.items():  # A rule that needs one of these reuses it.
        tape.scalars.setdefault(renumbered(nodes[index], places), scalar)
    wanted = [("argument", 0, i) for i in range(size)]
    wanted += [("argument", 1, int(slot)) for slot in slots]
    active = _depending_on(graph, set(wanted))
    norms, linear = norms_in(graph, active), _used_linearly(graph, active)

    # `reached` is 1 where a node affects the result, and 0 in a branch not taken.
    always = tape.lift(1)
    adjoints: dict[int, Scalar] = {}
    reached: dict[int, Scalar] = {}

    def add(index: int, term: Scalar, when: Scalar) -> None:
        if term.value == 0:
            return
        adjoints[index] = adjoints[index] + term if index in adjoints else term
        before = reached.setdefault(index, when)
        if before is not when and before is not always:
            reached[index] = when if when is always else _select(when, 1, before)

    for k, index in enumerate(outputs[:weights]):
        add(index, tape.write(("argument", 0, size + len(outputs) + k)), always)
    for index in range(len(nodes) - 1, -1, -1):
        operation, *operands = nodes[index]
        if index not in adjoints or index not in active or operation in LEAVES:
            continue
        w, y, when = adjoints[index], values[index], reached[index]
        given = [values[i] for i in operands]
        if operation in TAKES_LAST:
            last = TAKES_LAST[operation](*given)
            add(operands[-2], _select(last, 0, w), when * (1 - last))
            add(operands[-1], _select(last, w, 0), when * last)
        for rule, operand in zip(RULES.get(operation, ()), operands, strict=False):
            if operand not in active:
                continue
            term = rule(w, y, *given)
            if index in norms:
                term = _select(y == 0, 0, term)
            elif index in linear or operation in _OVERFLOWING:
                term = _select(w == 0, 0, term)
            if when is not always and term is not w:
                term = _select(when, term, 0)  # The slope may be NaN there.
            add(operand, term, when)
    by_argument = {nodes[index]: adjoint for index, adjoint in adjoints.items()}
    return Graph.of(tape, [by_argument.get(node, 0.0) for node in wanted])


def _depending_on(graph: Graph, sources: set[Any]) -> set[int]:
    """The positions of the nodes that change with the arguments in `sources`."""
    active: set[int] = set()
    for index, node in enumerate(graph.nodes):
        if node in sources if node[0] in LEAVES else not active.isdisjoint(node[1:]):
            active.add(index)
    return active


def _exponent(graph: Graph, node: Any) -> float:
    """The power to which `node` raises its operand, or NaN."""
    if node[0] == "pow" and graph.nodes[node[2]][0] == "constant":
        return graph.nodes[node[2]][1]
    return 0.5 if node[0] == "sqrt" else math.nan


def norms_in(graph: Graph, active: set[int]) -> set[int]:
    """The roots of sums of squares. At zero they get the slope 0, as abs does."""
    squares: set[int] = set()
    norms: set[int] = set()

    def is_weight(index: int) -> bool:
        node = graph.nodes[index]
        return node[1] > 0 if node[0] == "constant" else index not in active

    for index, node in enumerate(graph.nodes):
        operation, a, b = node[0], node[1], node[-1]
        if (
            (operation == "add" and a in squares and b in squares)
            or (operation == "multiply" and (a == b or (b in squares and is_weight(a))))
            or (operation in ("multiply", "divide") and a in squares and is_weight(b))
        ):
            squares.add(index)
        elif _exponent(graph, node) >= 0.5 and a in squares:
            norms.add(index)
    return norms


def _used_linearly(graph: Graph, active: set[int]) -> set[int]:
    """The steep nodes at which a zero adjoint times an infinite slope is zero.

    It is so if the result is linear in the node, with a smooth coefficient: h √h has
    the slope 0 at h = 0. Otherwise the limit may be anything, as the slope 1 of √h √h
    shows, and the product is left as NaN for the caller to refuse.
    """
    steep: set[int] = set()
    rough: set[int] = set()
    for index, node in enumerate(graph.nodes):
        if index in active and node[0] not in LEAVES:
            if node[0] in _STEEP and not _exponent(graph, node) >= 1:
                steep.add(index)
            jumps = node[0] in COMPARISONS or node[0] == "floor"
            if index in steep or jumps or not rough.isdisjoint(node[1:]):
                rough.add(index)
    curved: set[int] = set()
    for index in sorted(rough, reverse=True):
        operation, *operands = graph.nodes[index]
        if operation in COMPARISONS:
            continue
        if operation in ("multiply", "divide") and index not in curved:
            if operands[1] in rough:
                curved.update(operands if operation == "divide" else operands[:1])
            if operands[0] in rough:
                curved.add(operands[1])
        elif operation not in _PIECEWISE_LINEAR or index in curved:
            curved.update(operands)
    return steep - curved
