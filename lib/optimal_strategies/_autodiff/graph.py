"""A computational graph: a straight list of scalar operations."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .tracer import LEAVES, Node, Scalar, Tape, TracedArray


def renumbered(node: Node, places: Sequence[int]) -> Node:
    """`node`, now that each earlier node has a new place."""
    if node[0] in LEAVES:
        return node
    if len(node) == 3:  # by far the commonest, and quicker when spelt out
        return node[0], places[node[1]], places[node[2]]
    return node[0], *[places[i] for i in node[1:]]


@dataclass(frozen=True, repr=False)
class Graph:
    """A function of two flat vectors, one varying and one fixed, to a third.

    Attributes
    ----------
    nodes : tuple
        ``(operation, operands...)``, each operand the position of an earlier node.
    outputs : tuple of int
        The positions of the results.
    """

    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]

    @classmethod
    def of(cls, tape: Tape, results: Iterable[Any]) -> "Graph":
        """The part of `tape` on which `results` depend."""
        outputs = [tape.lift(result).index for result in results]
        written = tape.nodes
        needed = [False] * len(written)
        for index in outputs:
            needed[index] = True
        for index in range(len(written) - 1, -1, -1):
            if needed[index] and written[index][0] not in LEAVES:
                for operand in written[index][1:]:
                    needed[operand] = True
        moved = list(itertools.accumulate(needed, initial=0))
        nodes = [
            renumbered(node, moved) for node in itertools.compress(written, needed)
        ]
        return cls(tuple(nodes), tuple(moved[index] for index in outputs))

    def replay(self, tape: Tape, known: Mapping[int, Scalar] = {}) -> list[Scalar]:
        """Every node as a scalar of `tape`; those in `known` are not worked out."""
        scalars: list[Scalar] = []
        places: list[int] = []
        for index, node in enumerate(self.nodes):
            if index in known:
                scalar = known[index]
            elif node[0] == "constant":
                scalar = tape.lift(node[1])
            else:
                scalar = tape.write(renumbered(node, places))
            scalars.append(scalar)
            places.append(scalar.index)
        return scalars

    def call(self, tape: Tape, varying: Any, fixed: Any = None) -> list[Scalar]:
        """The outputs on `tape`, for these vectors; `fixed` may stay as it is."""
        vectors = varying, fixed
        known = {
            index: tape.lift(vectors[node[1]][node[2]])
            for index, node in enumerate(self.nodes)
            if node[0] == "argument" and vectors[node[1]] is not None
        }
        scalars = self.replay(tape, known)
        return [scalars[index] for index in self.outputs]

    def joined(self, other: "Graph") -> "Graph":
        """The outputs of this graph and then the `other`'s, with shared nodes once."""
        known, places = dict(zip(self.nodes, itertools.count())), list[int]()
        for node in other.nodes:
            places.append(known.setdefault(renumbered(node, places), len(known)))
        return Graph(tuple(known), (*self.outputs, *(places[i] for i in other.outputs)))

    def fixed_arguments(self) -> set[int]:
        """The entries of the fixed vector that the results depend on."""
        return {n[2] for n in self.nodes if n[0] == "argument" and n[1] == 1}

    def is_linear(self, slots: range) -> bool:
        """Whether every node is linear in these entries of the fixed vector."""
        degrees: list[int] = []
        for node in self.nodes:
            operation = node[0]
            if operation == "multiply":
                degree = degrees[node[1]] + degrees[node[2]]
            elif operation in ("add", "subtract", "negate"):
                degree = max(degrees[node[1]], degrees[node[-1]])
            elif operation == "divide":
                degree = degrees[node[1]] + 2 * degrees[node[2]]
            elif operation in LEAVES:
                degree = int(node[:2] == ("argument", 1) and node[2] in slots)
            else:
                degree = 2 * any(degrees[i] for i in node[1:])
            if degree > 1:
                return False
            degrees.append(degree)
        return True

    def __repr__(self) -> str:
        return f"Graph({len(self.nodes)} operations, {len(self.outputs)} outputs)"

    def __str__(self) -> str:
        lines = []
        for index, (operation, *operands) in enumerate(self.nodes):
            if operation == "constant":
                text = f"{operands[0]:g}"
            elif operation == "argument":
                text = f"{('x', 'inputs')[operands[0]]}[{operands[1]}]"
            else:
                text = f"{operation}({', '.join(f'v{i}' for i in operands)})"
            lines.append(f"v{index} = {text}")
        return "\n".join([*lines, f"return {', '.join(f'v{i}' for i in self.outputs)}"])


def arguments(tape: Tape, vector: int, size: int) -> Any:
    """Scalars that stand for the varying (0) or the fixed (1) vector."""
    scalars = [tape.write(("argument", vector, index)) for index in range(size)]
    return np.array(scalars, dtype=object).view(TracedArray)
