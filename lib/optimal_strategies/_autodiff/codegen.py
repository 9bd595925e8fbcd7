"""Translate a computational graph to LLVM IR, one instruction for each node.

LLVM cannot be interrupted, and its time grows faster than the length of a function. So
a long graph is cut into parts that are compiled one by one, with Ctrl-C heard between
them. A value that a later part needs waits in a work array on the stack.
"""

import struct
from collections.abc import Iterator

from .graph import Graph, renumbered
from .tracer import LEAVES

NODES_PER_PART = 4000
# The quick back end is quadratic in the length of a basic block.
LINES_PER_BLOCK = 250

_TEST = "{y}c = fcmp %s double {0}, {1}\n{y} = uitofp i1 {y}c to double"
# The second operand if it wins or is NaN, and otherwise the first, which may be NaN.
_EXTREME = """{y}w = fcmp %s double {1}, {0}
{y}n = fcmp uno double {1}, {1}
{y}e = select i1 {y}w, double {1}, double {0}
{y} = select i1 {y}n, double {1}, double {y}e"""
# Any other operation calls the function of that name in the C library.
INSTRUCTIONS = {
    "add": "{y} = fadd contract double {0}, {1}",
    "subtract": "{y} = fsub contract double {0}, {1}",
    "multiply": "{y} = fmul contract double {0}, {1}",
    "divide": "{y} = fdiv double {0}, {1}",
    "negate": "{y} = fneg double {0}",
    "sqrt": "{y} = call double @llvm.sqrt.f64(double {0})",
    "fabs": "{y} = call double @llvm.fabs.f64(double {0})",
    "less": _TEST % "olt",
    "at_most": _TEST % "ole",
    "equal": _TEST % "oeq",
    "maximum": _EXTREME % "ogt",
    "minimum": _EXTREME % "olt",
    "where": "{y}c = fcmp une double {0}, 0.0\n"
    "{y} = select i1 {y}c, double {1}, double {2}",
}
_ARRAYS = "double* noalias %a0, double* noalias %a1, double* noalias %out"
_PARAMETERS = f"{_ARRAYS}, double* noalias %work"


def modules(graph: Graph, quick: bool) -> Iterator[str]:
    """LLVM modules, of which the last defines ``model(varying, fixed, out)``."""
    graph = graph if quick else _calls_together(graph)
    nodes = graph.nodes
    starts = range(0, len(nodes), NODES_PER_PART)
    work: dict[int, int] = {}
    for start in starts[1:]:
        for node in nodes[start : start + NODES_PER_PART]:
            if node[0] not in LEAVES:
                for i in node[1:]:
                    if i < start and nodes[i][0] not in LEAVES:
                        work.setdefault(i, len(work))
    stores = {index: [("%work", k)] for index, k in work.items()}
    for k, index in enumerate(graph.outputs):
        stores.setdefault(index, []).append(("%out", k))
    if len(starts) <= 1:
        yield _part(graph, 0, work, stores, quick, f"@model({_ARRAYS})")
        return
    parts = [f"@part{start}({_PARAMETERS})" for start in starts]
    for start, part in zip(starts, parts, strict=True):
        yield _part(graph, start, work, stores, quick, part)
    yield "\n".join(
        [
            f"define void @model({_ARRAYS}) nounwind {{",
            f"%work = alloca double, i64 {len(work)}",
            *(f"call void {part}" for part in parts),
            "ret void\n}",
            *(f"declare void {part}" for part in parts),
        ]
    )


def _calls_together(graph: Graph) -> Graph:
    """`graph` in rounds of arithmetic and of calls, as each call spills registers."""
    rounds: list[int] = []
    for node in graph.nodes:
        last = 0 if node[0] in LEAVES else max(rounds[i] for i in node[1:])
        is_call = node[0] not in INSTRUCTIONS and node[0] not in LEAVES
        rounds.append(last + (last + is_call) % 2)
    order = sorted(range(len(rounds)), key=rounds.__getitem__)
    places = sorted(range(len(order)), key=order.__getitem__)
    nodes = tuple(renumbered(graph.nodes[i], places) for i in order)
    return Graph(nodes, tuple(places[i] for i in graph.outputs))


def _part(
    graph: Graph,
    start: int,
    work: dict[int, int],
    stores: dict[int, list[tuple[str, int]]],
    quick: bool,
    signature: str,
) -> str:
    """The function that works out the nodes from `start`, and makes their `stores`."""
    nodes = graph.nodes
    lines: list[str] = []
    names: dict[int, str] = {}
    called: dict[str, str] = {}

    def pointer(array: str, offset: int) -> str:
        name = f"%p{len(lines)}"
        lines.append(f"{name} = getelementptr double, double* {array}, i64 {offset}")
        return name

    def value(index: int) -> str:
        """The name of a node; one that lies in memory is loaded when first needed."""
        if index not in names:
            node = nodes[index]
            if node[0] == "constant":
                names[index] = "0x" + struct.pack(">d", node[1]).hex()
            else:
                if node[0] == "argument":
                    source = pointer(f"%a{node[1]}", node[2])
                else:
                    source = pointer("%work", work[index])
                names[index] = f"%v{index}"
                lines.append(f"%v{index} = load double, double* {source}")
        return names[index]

    next_block = LINES_PER_BLOCK
    for index in range(start, min(start + NODES_PER_PART, len(nodes))):
        operation, *operands = nodes[index]
        if quick and len(lines) > next_block:
            lines.append(f"br label %b{index}\nb{index}:")
            next_block = len(lines) + LINES_PER_BLOCK
        if operation not in LEAVES:
            given = [value(i) for i in operands]
            y = names[index] = f"%v{index}"
            if operation in INSTRUCTIONS:
                lines.append(INSTRUCTIONS[operation].format(*given, y=y))
            else:
                called[operation] = ", ".join(["double"] * len(given))
                listed = ", ".join(f"double {name}" for name in given)
                lines.append(f"{y} = call double %{operation}({listed})")
        for place in stores.get(index, ()):
            lines.append(f"store double {value(index)}, double* {pointer(*place)}")
    return "\n".join(
        [
            f"define void {signature} nounwind {{",
            # The quick back end is twice as quick if it calls through a register.
            *(f"%{f} = freeze double ({kinds})* @{f}" for f, kinds in called.items()),
            *lines,
            "ret void\n}",
            *(f"declare double @{f}({kinds}) nounwind" for f, kinds in called.items()),
            *(f"declare double @llvm.{f}.f64(double)" for f in ("sqrt", "fabs")),
        ]
    )
