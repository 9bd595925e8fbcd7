"""The functions of a problem, traced once and compiled when first needed."""

import functools
import inspect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _validate
from .._autodiff.calling import flatten, invoke
from .._autodiff.codegen import INSTRUCTIONS
from .._autodiff.graph import Graph
from .._autodiff.layout import Layout, Shape
from .._autodiff.reverse import reverse
from .._autodiff.routine import Routine, routine
from .._autodiff.trace import evaluate, trace
from .._autodiff.tracer import LEAVES, Tape, TracedArray
from .._validate import Array
from .constraints import Always, AtEnd, Constraint

_QUICK = {*LEAVES, *INSTRUCTIONS} - {"divide", "sqrt"}


class Function:
    """A traced function of the extended state and the inputs.

    The extended state is the flat state, then the running cost so far, then the time.
    After the `count` results of this `shape`, and any further outputs, the graph
    returns the values that are slow to work out, for its reverse to reuse.
    """

    def __init__(self, graph: Graph, size: int, shape: Shape) -> None:
        slow = [i for i, node in enumerate(graph.nodes) if node[0] not in _QUICK]
        self.size, self.shape, self.count = size, shape, math.prod(shape)
        self.graph = Graph(graph.nodes, (*graph.outputs, *slow))
        self.inputs_read = graph.fixed_arguments()
        # The length of a row of arguments, outputs and weights.
        self.width = size + len(self.graph.outputs) + self.count
        self._routines: dict[tuple[int, ...] | None, Routine] = {}
        self._linear: dict[range, bool] = {}

    def forward(self) -> Routine:
        """The function, for kernels to call."""
        if None not in self._routines:
            # Of two threads that get here together, both must use the one that is kept.
            self._routines.setdefault(None, routine(self.graph))
        return self._routines[None]

    def backward(self, slots: tuple[int, ...]) -> Routine:
        """Its reverse, for the state and the inputs in `slots`."""
        if slots not in self._routines:
            graph = reverse(self.graph, self.size, self.count, slots)
            self._routines.setdefault(slots, routine(graph))
        return self._routines[slots]

    def is_linear(self, slots: range) -> bool:
        """Whether it is linear in the inputs in `slots`."""
        if slots not in self._linear:
            self._linear[slots] = self.graph.is_linear(slots)
        return self._linear[slots]

    def __call__(self, extended: Any, inputs: Any) -> Any:
        """Its result for flat vectors, traced or plain, inside another function."""
        if extended.dtype == object:
            scalars = self.graph.call(extended[0].tape, extended, inputs)
            values: Any = np.array(scalars[: self.count], object).view(TracedArray)
        else:
            extended, inputs = np.asarray(extended)[:, None], np.asarray(inputs)
            values = evaluate(self.graph, extended, inputs)[: self.count, 0]
        return values.reshape(self.shape) if self.shape else values[0]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_routines": {}}


class Recorder:
    """Traces functions that take a state and inputs with the given layouts.

    Each is checked on numbers around `typical`: an extended state, and flat inputs. It
    may name the observables that are `known` by then.
    """

    def __init__(
        self,
        states: Layout,
        inputs: Layout,
        named_parts: bool,
        typical: tuple[Array, Array],
    ) -> None:
        self.states, self.inputs, self.named_parts = states, inputs, named_parts
        self.size, self.typical = states.size + 2, typical
        self.known: dict[str, Function] = {}

    def present(self, flat: Any) -> Any:
        """A flat state in the form in which ``x0`` was given."""
        parts = self.states.unpack(flat)
        return parts if self.named_parts else parts["x"]

    def _trace(
        self, name: str, function: Any, layout: Layout | None = None
    ) -> tuple[Graph, Shape]:
        """The graph and shape of a result with the parts in `layout`, or any array."""
        shapes = []

        def flat(extended: Any, inputs: Any) -> Any:
            named = self.inputs.unpack(inputs) | {"t": extended[-1]}
            derived = {
                key: functools.partial(observable, extended, inputs)
                for key, observable in self.known.items()
            }
            result = invoke(name, function, [self.present(extended)], named, derived)
            if layout is not None:
                result = flatten(name, result, layout)
            values = np.asarray(result, dtype=object)
            shapes.append(values.shape)
            return values.ravel()

        return trace(name, flat, *self.typical), shapes[0]

    def _number(self, name: str, function: Any) -> Graph:
        if function is None:
            return Graph.of(Tape(), [0.0])
        return self._trace(name, function, Layout({"the cost": ()}))[0]

    def flow(self, drift: Any, running_cost: Any) -> Function:
        """The rate of the extended state. `drift` may be an earlier flow."""
        if isinstance(drift, Function):
            tape, count = Tape(), self.states.size
            scalars = drift.graph.replay(tape)
            rates = Graph.of(tape, [scalars[i] for i in drift.graph.outputs[:count]])
        else:
            rates = self._trace("drift", drift, self.states)[0]
        graph = rates.joined(self._number("running_cost", running_cost))
        return Function(graph.joined(Graph.of(Tape(), [1.0])), self.size, (self.size,))

    def cost(self, function: Any, observables: Mapping[str, Any]) -> Function:
        """The final cost; None stands for zero. It may be one of the `observables`."""
        for name, observable in observables.items():
            if observable is function and not self.known[name].shape:
                return self.known[name]
        return Function(self._number("cost", function), self.size, ())

    def add_observables(self, functions: Any) -> None:
        """Functions with results of any shape; each may name those before it."""
        if not isinstance(functions, Mapping):
            raise TypeError("observables must be a dict of functions")
        for name, function in functions.items():
            if name == "cost" or name in self.states.shapes:
                raise ValueError(f"observables cannot reuse the name {name!r}")
            graph, shape = self._trace(name, function)
            self.known = self.known | {name: Function(graph, self.size, shape)}

    def constraints(self, given: Any) -> dict[str, Any]:
        """The constraints with their functions traced; None stays None."""
        if not isinstance(given, Mapping):
            raise TypeError("constraints must be a dict of AtEnd and Always")
        return {
            name: None if constraint is None else self._constraint(name, constraint)
            for name, constraint in given.items()
        }

    def _constraint(self, name: str, constraint: Any) -> Constraint:
        label = f"the constraint {name}"
        _validate.instance(label, constraint, AtEnd, Always)
        if isinstance(constraint.function, Function):
            raise TypeError(f"{label} belongs to another problem; write it afresh")
        first = next(iter(inspect.signature(constraint.function).parameters), None)
        if first in self.known:
            raise TypeError(
                f"{label} must take the state as its first argument, but {first!r} is "
                f"an observable; write lambda state, {first}: ..."
            )
        graph, shape = self._trace(label, constraint.function)
        try:
            low, high = (
                np.broadcast_to(limit, shape)
                for limit in (constraint.low, constraint.high)
            )
        except ValueError:
            raise ValueError(
                f"low and high of {label} must fit the shape of its function, {shape}"
            ) from None
        return type(constraint)(Function(graph, self.size, shape), low, high)
