"""Compile a computational graph to machine code, and call that code from a kernel."""

import ctypes
import functools
import weakref
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from .._jit import subroutine
from .._validate import Array
from .codegen import modules
from .graph import Graph

# Values wait on the stack, which a longer graph could overflow.
MAX_OPERATIONS = 750_000
# LLVM's quick back end compiles three times faster than its optimising one, into code
# a quarter slower. After this many calls it has lost the time that optimising takes.
OPTIMISED_AFTER = 400_000
# Optimising a graph longer than this would hold up a first call for half a second.
LONG_GRAPH = 12_000

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
_TARGET = llvm.Target.from_triple(llvm.get_process_triple())
_HOST = {
    "cpu": llvm.get_host_cpu_name(),
    "features": llvm.get_host_cpu_features().flatten(),
}


class MachineCode:
    """A graph compiled for this processor. Its `address` is valid while it lives.

    With `fuse`, a product and the sum that uses it may be rounded only once. Without,
    the `quick` and the optimising back end give the same bits.
    """

    def __init__(self, graph: Graph, quick: bool, fuse: bool = False) -> None:
        if len(graph.nodes) > MAX_OPERATIONS:
            raise ValueError(
                f"the model, or its derivative, takes {len(graph.nodes):,} operations; "
                f"the limit is {MAX_OPERATIONS:,}"
            )
        machine = _TARGET.create_target_machine(**_HOST, opt=int(not quick), jit=True)
        context = llvm.create_context()
        parts = (
            llvm.parse_assembly(
                text if fuse else text.replace(" contract", ""), context
            )
            for text in modules(graph, quick)
        )
        engine = llvm.create_mcjit_compiler(next(parts), machine)
        # The engine must go before its context, and the collector frees a cycle in any
        # order, so a finaliser owns both. At exit a thread may still be in the code.
        weakref.finalize(self, _dispose, engine, context).atexit = False
        engine.finalize_object()
        for part in parts:
            engine.add_module(part)
            engine.finalize_object()
        self.address: int = engine.get_function_address("model")


def _dispose(engine: Any, context: Any) -> None:
    engine.close()
    context.close()


@functools.lru_cache(maxsize=64)
def compile_graph(graph: Graph) -> MachineCode:
    """The fastest code for `graph`. Keep it for as long as its address is in use."""
    return MachineCode(graph, quick=len(graph.nodes) > LONG_GRAPH, fuse=True)


class Routine:
    """A graph that is compiled quickly at first, and optimised once it is much used.

    Run it by ``call(routine.address, ...)``. Every address that it has had is valid
    while it lives, and all give the same bits, so no result depends on what ran before.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph, self.calls = graph, 0
        self._codes = [MachineCode(graph, quick=True)]

    @property
    def address(self) -> int:
        """Where the best code so far lies."""
        return self._codes[-1].address

    def count(self, calls: int) -> None:
        """Note that it has been called this many more times."""
        self.calls += calls
        if self.calls >= OPTIMISED_AFTER and len(self._codes) == 1:
            self._codes.append(MachineCode(self.graph, quick=False))


@functools.lru_cache(maxsize=64)
def routine(graph: Graph) -> Routine:
    """The routine that equal graphs share. Keep it while its address is in use."""
    return Routine(graph)


@subroutine
def load_row(values: Array, slots: Any, table: Array, row: int) -> None:
    """``values[slots] = table[row]``: set the inputs that change with time."""
    for j in range(len(slots)):
        values[slots[j]] = table[row, j]


_SIGNATURE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)


def call(address: int, varying: Array, fixed: Array, out: Array) -> None:
    """Run machine code on contiguous float64 arrays, from Python or from a kernel.

    Nothing is checked. The code must not read the entries of `out` that it writes.
    """
    _SIGNATURE(int(address))(varying.ctypes.data, fixed.ctypes.data, out.ctypes.data)


@type_callable(call)
def _type_call(context: Any) -> Any:
    return lambda address, varying, fixed, out: types.void


@lower_builtin(call, types.Integer, types.Array, types.Array, types.Array)
def _lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointers = [
        context.make_array(kind)(context, builder, value).data
        for kind, value in zip(signature.args[1:], values[1:], strict=True)
    ]
    function = ir.FunctionType(ir.VoidType(), [p.type for p in pointers])
    builder.call(builder.inttoptr(values[0], function.as_pointer()), pointers)
    return context.get_dummy_value()
