"""A problem rewritten so that only states, controls and limits on values are left.

The state z is x, then the integral of each budgeted control, then the time if the
horizon T is free, then the parameters and T, which have the rate zero and a free start.
With a free horizon the independent variable is s = t/T, so every rate gains a factor T.
A budget becomes an end constraint, and a simplex a path constraint on its sum.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from ..._autodiff.graph import LEAVES, Graph, arguments
from ..._autodiff.tracer import Tape
from ..._validate import Array
from .._dependence import STATE, TIME, VARYING_INPUT, dependence, has_control_kinks
from .._model import Function
from .._ode.jumps import DISCONTINUOUS
from ..constraints import Always, Parameter, Simplex
from ..problem import Problem

# Weights of a value at the start, middle and end of a cell. The inner two rows are the
# control points of the Bézier curves through them, one for each half of the cell. A
# curve lies within the hull of its control points, so it keeps any limit that they do.
# The exact weights are ¼, 1 and −¼; a little more curvature covers the cubic term.
HULL = np.array([[1, 0, 0], [0.22, 1.06, -0.28], [-0.28, 1.06, 0.22], [0, 0, 1]])
# A path may be bound to touch its limit at either end of the horizon, where the error
# of a control point would make that seem impossible, so the middle sample stands in.
# The second axis counts 1 for the first cell, and 2 for the last.
HULL = HULL[:, None].repeat(4, axis=1)
HULL[1, 1::2] = HULL[2, 2:] = 0, 1, 0


class Rows(NamedTuple):
    """Row r, ``weights[r, place] · samples of value[r] − offset[r]``, is ≤ 0 or = 0.

    It stands for one side of entry ``entry[r]`` of the constraint ``names[r]``, and its
    `sign` is 1 for the upper one.
    """

    value: Any
    weights: Array
    offset: Array
    sign: Array
    equal: Any
    entry: Any
    names: list[str]


class _Limit(NamedTuple):
    name: str
    entry: int
    low: float
    high: float


@functools.lru_cache(maxsize=64)
def _rewritten(
    main: Function,
    others: tuple[Function, ...],
    inputs: int,
    chosen: tuple[int, ...],
    budgets: tuple[int, ...],
    sums: tuple[range, ...],
    free: bool,
) -> Function:
    """The rates of z and the running cost, then the values of `others` and the `sums`.

    If `main` is the final cost, the rates are zero and the budgets' means come last.
    """
    tape, n = Tape(), main.size - 2
    first = n + len(budgets) + free
    size = first + len(chosen) + free + 2
    z, fixed = arguments(tape, 0, size), arguments(tape, 1, inputs)
    fixed[list(chosen)] = z[first : first + len(chosen)]
    t, stretch = (z[first - 1], z[-3]) if free else (z[-1], 1.0)

    def results(function: Function) -> list[Any]:
        return function.graph.call(tape, [*z[:n], 0.0, t], fixed)[: function.count]

    own, values = results(main), [v for other in others for v in results(other)]
    if main.shape:
        moving = [*own[:n], *fixed[list(budgets)], *[1.0] * free]
        rates, cost = [stretch * rate for rate in moving], stretch * own[n]
        values += [sum(fixed[i] for i in slots) for slots in sums]
    else:
        rates, cost = [], own[0]
        values += [z[n + i] / t for i in range(len(budgets))]
    outputs = [*rates, *[0.0] * (size - 2 - len(rates)), cost, *values]
    return Function(Graph.of(tape, outputs), size, (len(outputs),))


def free_slots(problem: Problem) -> tuple[int, ...]:
    """The entries of the flat inputs that are controls or parameters."""
    return tuple(i for k in problem.controls for i in problem.input_layout.slots(k))


@functools.lru_cache(maxsize=64)
def is_quadratic(function: Function, slots: tuple[int, ...], cost: int) -> bool:
    """Whether result `cost` is at most quadratic in (z, u), and the others linear."""
    variables = {(0, i) for i in range(function.size - 2)} | {(1, i) for i in slots}
    degrees: list[int] = []
    for operation, *operands in function.graph.nodes:
        given = [] if operation in LEAVES else [degrees[i] for i in operands]
        if operation in ("add", "subtract", "negate"):
            degrees.append(max(given))
        elif operation == "multiply" or (operation == "divide" and not given[1]):
            degrees.append(sum(given))
        elif any(given):
            return False
        else:
            degrees.append(operation == "argument" and tuple(operands) in variables)
    results = function.graph.outputs[: function.count]
    return all(degrees[node] <= 1 + (k == cost) for k, node in enumerate(results))


@functools.lru_cache(maxsize=64)
def entries_read(function: Function, slots: tuple[int, ...]) -> Any:
    """The entries of (z, u) on which `function` depends."""
    read = {node[1:] for node in function.graph.nodes if node[0] == "argument"}
    entries = [(0, i) for i in range(function.size - 2)] + [(1, i) for i in slots]
    return np.flatnonzero([entry in read for entry in entries])


def _rows(limits: list[_Limit], samples: list[Array]) -> Rows:
    rows: list[Any] = [
        (value, sign * weights, sign * bound, sign, limit.low == limit.high, limit)
        for value, (limit, pattern) in enumerate(zip(limits, samples, strict=True))
        for sign, bound in ((1.0, limit.high), (-1.0, limit.low))
        if np.isfinite(bound) and (sign > 0 or limit.low < limit.high)
        for weights in pattern
    ]
    value, weights, offset, sign, equal, owners = (
        [row[i] for row in rows] for i in range(6)
    )
    return Rows(
        np.array(value, np.int64),
        np.array(weights, float).reshape(-1, 4, 3),
        np.array(offset, float),
        np.array(sign, float),
        np.array(equal, bool),
        np.array([limit.entry for limit in owners], np.int64),
        [limit.name for limit in owners],
    )


class Stages:
    """The functions of one interval (`flow`) and of the end (`final`), and their rows.

    Attributes
    ----------
    n, chosen : int
        The size of z, and the first of its entries whose start is free.
    slots : tuple
        The inputs that are the controls u. Those with no room to move are `pinned`.
    low, high : arrays
        Bounds on (z, u), of which those on z hold at the start only.
    wide, unit : arrays
        Whether the bounds say nothing of a control's size, and a first guess of that.
    """

    def __init__(self, problem: Problem, varying: tuple[int, ...]) -> None:
        self.problem, self.free_horizon = problem, problem._has_free_horizon()
        self.smoothing = 0.0
        self.pinned: dict[int, float] = {}
        controls: dict[int, tuple[float, float]] = {}
        parameters: dict[int, tuple[float, float]] = {}
        budgets: dict[int, _Limit] = {}
        sums: dict[range, _Limit] = {}
        for name, allowed in problem.controls.items():
            slots = problem.input_layout.slots(name)
            if isinstance(allowed, Simplex) and allowed.options == 1:
                self.pinned[slots[0]] = 1.0
            elif isinstance(allowed, Simplex):
                controls |= dict.fromkeys(slots, (0.0, np.inf))
                sums[slots] = _Limit(f"the sum of {name}", 0, 1.0, 1.0)
            else:
                entries: Any = np.broadcast(allowed.low, allowed.high, allowed.mean)
                for slot, (low, high, mean) in zip(slots, entries, strict=True):
                    if low == high or mean in (low, high):
                        self.pinned[slot] = low if mean is None else mean
                        continue
                    kind = parameters if isinstance(allowed, Parameter) else controls
                    kind[slot] = low, high
                    if mean is not None:
                        budgets[slot] = _Limit(f"the mean of {name}", 0, mean, mean)
        self.slots, self.parameters = tuple(controls), tuple(parameters)
        self.budgets, self.sums = tuple(budgets), tuple(sums)
        self.chosen = problem.state_layout.size + len(budgets) + self.free_horizon
        bounds = [(-np.inf, np.inf)] * self.chosen + [*parameters.values()]
        if self.free_horizon:
            bounds.append((problem.horizon.low, problem.horizon.high))
        self.n = len(bounds)
        self.low, self.high = np.array(bounds + [*controls.values()], float).T
        middles = self.low / 2 + self.high / 2
        self.middle = np.where(np.isnan(middles), 0.0, middles)

        path, self.flow = self._function(problem._flow, True, self.sums)
        end, self.final = self._function(problem._cost, False, ())
        path, end = path + [*sums.values()], end + [*budgets.values()]
        self.path = _rows(path, self._samples(varying) + [HULL[:1]] * len(sums))
        self.has_cost = any(
            dependence(f, self.slots)[f.graph.outputs[self.n]] & (STATE | VARYING_INPUT)
            for f in (self.flow, self.final)
        )
        self.has_control_kinks = has_control_kinks(self.flow, self.slots)
        self.may_jump = any(
            node[0] in DISCONTINUOUS
            for f in (self.flow, self.final)
            for node in f.graph.nodes
        )
        self.flow_names, self.final_names = (
            ["drift"] * self.n + [cost] + [f"the constraint {a.name}" for a in limits]
            for cost, limits in (("running_cost", path), ("cost", end))
        )
        self.end = _rows(end, [HULL[:1]] * len(end))
        self.equal = np.concatenate([self.path.equal, self.end.equal])
        self.offsets = np.concatenate([self.path.offset, self.end.offset])
        self.wide = (self.high - self.low > 1e4) & (np.arange(len(self.low)) >= self.n)
        self.given = np.abs(np.concatenate([problem._start, self.offsets])).max()
        self.unit = np.minimum(self.high - self.low, 1.0)
        self.unit[self.wide] = min(1e3 * self.given, 1.0) or 1.0
        # Only a constraint on the path needs a sample in the middle of a cell.
        self.steps = 2 if self.path.weights[..., 1].any() else 1
        self.is_quadratic = all(
            is_quadratic(f, self.slots, self.n) for f in (self.flow, self.final)
        )

    def _function(
        self, main: Function, always: bool, sums: tuple[range, ...]
    ) -> tuple[list[_Limit], Function]:
        problem = self.problem
        own = {
            name: constraint
            for name, constraint in problem.constraints.items()
            if isinstance(constraint, Always) == always
        }
        limits = [
            _Limit(name, entry, low, high)
            for name, constraint in own.items()
            for entry, (low, high) in enumerate(
                np.broadcast(constraint.low, constraint.high)
            )
        ]
        functions = tuple(constraint.function for constraint in own.values())
        return limits, _rewritten(
            main, functions, problem.input_layout.size,
            self.parameters, self.budgets, sums, self.free_horizon,
        )  # fmt: skip

    def _samples(self, varying: tuple[int, ...]) -> list[Array]:
        """Where in a cell each entry of each `Always` is imposed."""
        patterns = []
        for name, limit in self.problem.constraints.items():
            if not isinstance(limit, Always):
                continue
            masks = dependence(limit.function, varying)
            equations = np.ravel(limit.low == limit.high)
            for node, equal in zip(
                limit.function.graph.outputs, equations, strict=False
            ):
                if not masks[node] & (STATE | TIME):
                    patterns.append(HULL[:1])
                elif equal:
                    raise ValueError(
                        f"low must be below high in the constraint {name}: controls "
                        "that are constant on intervals cannot hold an equation in the "
                        "state or the time. Eliminate a variable, or allow a band"
                    )
                else:
                    # What cannot jump as a cell starts was checked by the last one.
                    jumps = masks[node] & (VARYING_INPUT | TIME)
                    patterns.append(HULL if jumps else HULL[1:])
        return patterns
