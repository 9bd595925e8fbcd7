"""An optimal control problem: equations, a start, a horizon and named inputs."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Mapping
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from .. import _validate
from .._autodiff.calling import check_spelling
from .._autodiff.layout import Layout, Shape
from .._results import read_only, unwrap
from .._validate import Array
from ._model import Function, Recorder
from ._ode.timeline import Timeline, build_timeline, check_schedule
from .constraints import SLACK, Always, Bounded, Control, Parameter, Simplex
from .schedule import Frozen, Schedule

MAX_STATES = 100_000
_OWN_NAMES = (
    "x0",
    "horizon",
    "cost",
    "running_cost",
    "observables",
    "inputs",
    "constraints",
)


class Problem(Frozen):
    """Minimise ``cost`` at the horizon plus the integral of ``running_cost``.

    Each function takes the state first, then whichever inputs and observables it names;
    ``t`` is time. It is traced: called once on stand-ins that write down what is done
    to them. It may use loops, NumPy's operators and common functions, small
    ``np.linalg`` calls and the common ufuncs of ``scipy.special``, but no ``if`` on the
    state or an input. It is then called on ordinary numbers, and refused if it
    disagrees with its trace. A problem keeps and pickles only the traces, so later
    changes to globals do not reach it.

    Parameters
    ----------
    drift : function
        The rate of change of the state, in the form of `x0`.
    cost : function or None
        The final cost, one number. It cannot depend on a free control.
    x0 : number, array or dict of them
        The state at time zero, with at most 100,000 entries.
    horizon : float or Bounded
        The final time. If it is free, `solve` chooses it, and `evaluate` takes that of
        the schedule.
    inputs : dict, optional
        Each is given (a number, an array or a `Schedule`) or free (`Bounded`,
        `Simplex` or `Parameter`).
    running_cost : function, optional
        The cost per unit time.
    symmetric : list of str, optional
        Parts of `x0` that are symmetric matrices. Functions and results show the whole
        matrix, but only its upper triangle is integrated.
    observables : dict of functions, optional
        Quantities to read along a trajectory, as ``result[name]``.
    constraints : dict, optional
        Each is an `AtEnd` or an `Always`. `solve` meets them; `evaluate` does not
        insist on them.

    Attributes
    ----------
    state_layout, input_layout : Layout
        Where each part of the state, and each input, lies in a flat vector.

    Examples
    --------
    A population that decays at a rate of our choosing, which has a price:

    >>> from optimal_strategies import control
    >>> problem = control.Problem(
    ...     drift=lambda x, rate: -rate * x,
    ...     cost=lambda x: x**2,
    ...     x0=2.0,
    ...     horizon=5.0,
    ...     inputs={"rate": control.Bounded(0, 1)},
    ...     running_cost=lambda x, rate: rate**2,
    ... )
    >>> float(problem.drift(rate=0.5)), problem.cost(3.0)
    (-1.0, 9.0)
    >>> problem.replace(x0=1.0).cost()
    1.0
    """

    horizon: Any
    state_layout: Layout
    input_layout: Layout
    _start: Array
    _inputs: dict[str, Any]
    _recorder: Recorder
    _flow: Function
    _cost: Function
    _constraints: dict[str, Any]

    def __init__(
        self,
        drift: Callable[..., Any],
        cost: Callable[..., Any] | None = None,
        x0: Any = None,
        horizon: Any = None,
        inputs: Mapping[str, Any] | None = None,
        running_cost: Callable[..., Any] | None = None,
        *,
        symmetric: Collection[str] = (),
        observables: Mapping[str, Callable[..., Any]] | None = None,
        constraints: Mapping[str, Any] | None = None,
    ) -> None:
        given = _clean_inputs({} if inputs is None else inputs)
        states = _state_layout(x0, symmetric)
        layout = Layout({name: _shape(name, value) for name, value in given.items()})
        named_parts = isinstance(x0, Mapping)
        vars(self).update(
            horizon=_horizon(horizon),
            state_layout=states,
            input_layout=layout,
            _inputs=given,
            _start=_pack("x0", x0, states, named_parts, np.zeros(states.size)),
        )
        recorder = Recorder(states, layout, named_parts, self._typical())
        observables = {} if observables is None else observables
        constraints = {} if constraints is None else constraints
        recorder.add_observables(observables)
        vars(self).update(
            _recorder=recorder,
            _flow=recorder.flow(drift, running_cost),
            _cost=recorder.cost(cost, observables),
            _constraints=_without_none(recorder.constraints(constraints)),
        )
        functions = {"drift": drift, "cost": cost, "running_cost": running_cost}
        functions |= _functions_of(constraints)
        check_spelling({**observables, **functions}, given, complete=True)
        self._check_inputs()

    @property
    def x0(self) -> Any:
        """The state at time zero."""
        return self._recorder.present(self._start)

    @property
    def inputs(self) -> Mapping[str, Any]:
        """All the inputs, given and free."""
        return MappingProxyType(self._inputs)

    @property
    def controls(self) -> dict[str, Control]:
        """The free inputs."""
        return {k: v for k, v in self._inputs.items() if isinstance(v, Control)}

    @property
    def observables(self) -> tuple[str, ...]:
        """The names of the observables."""
        return tuple(self._observables)

    @property
    def constraints(self) -> Mapping[str, Any]:
        """The constraints, each with the trace of its function."""
        return MappingProxyType(self._constraints)

    @property
    def _observables(self) -> dict[str, Function]:
        return self._recorder.known

    def replace(self, **changes: Any) -> Self:
        """A copy with some things changed. The drift is not traced again.

        Parameters
        ----------
        **changes
            ``x0`` (all its parts or some), ``horizon``, ``cost``, ``running_cost``,
            further ``observables`` and ``constraints`` (None removes one), and inputs,
            by name or in a dict ``inputs``. Shapes must stay as they are. That dict may
            add inputs for the new functions to read.

        Returns
        -------
        Problem
            Of the same class. The original is unchanged.
        """
        new = copy.copy(self)
        fields = vars(new)
        inputs = _clean_inputs(changes.get("inputs", {}))
        inputs |= _clean_inputs({k: changes[k] for k in changes if k not in _OWN_NAMES})
        added = [k for k in changes.get("inputs", {}) if k not in self._inputs]
        shapes = self.input_layout.shapes | {k: _shape(k, inputs[k]) for k in added}
        for name, value in inputs.items():
            _validate.choice("the input to replace", name, *shapes)
            if (got := _shape(name, value)) != shapes[name]:
                raise ValueError(f"{name} must have shape {shapes[name]}, got {got}")
        fields["_inputs"] = self._inputs | inputs
        if added:
            # New inputs come last, so the old traces still find theirs.
            fields["input_layout"] = Layout(shapes)
        if "x0" in changes:
            fields["_start"] = self._pack("x0", changes["x0"])
        if "horizon" in changes:
            fields["horizon"] = _horizon(changes["horizon"])
        if changes.keys() & {"cost", "running_cost", "observables", "constraints"}:
            new._trace_changes(changes)
        for name in added:
            if not any(new._uses(function, name) for function in new._functions()):
                raise ValueError(
                    f"the input to replace must be one of {', '.join(self._inputs)}, "
                    f"or a new one that a new function reads, got {name!r}"
                )
        new._check_inputs()
        return new

    def _trace_changes(self, changes: dict[str, Any]) -> None:
        fields = vars(self)
        recorder = fields["_recorder"] = copy.copy(self._recorder)
        recorder.inputs, recorder.typical = self.input_layout, self._typical()
        observables = changes.get("observables", {})
        constraints = changes.get("constraints", {})
        recorder.add_observables(observables)
        if "cost" in changes:
            fields["_cost"] = recorder.cost(changes["cost"], observables)
        if "running_cost" in changes:
            fields["_flow"] = recorder.flow(self._flow, changes["running_cost"])
        traced = recorder.constraints(constraints)
        for name in (name for name, new in traced.items() if new is None):
            _validate.choice("the constraint to remove", name, *self._constraints)
        fields["_constraints"] = _without_none(self._constraints | traced)
        functions = {k: v for k, v in changes.items() if k in ("cost", "running_cost")}
        functions |= _functions_of(constraints)
        check_spelling({**observables, **functions}, self._inputs)

    def drift(self, x: Any = None, t: float = 0.0, **inputs: Any) -> Any:
        """The rate of change of the state.

        Parameters
        ----------
        x : number, array or dict of them, optional
            The state, in the form of ``x0``, which is the default.
        t : float
            The time, from zero to the horizon.
        **inputs
            Values for the free controls that it reads, and for any other input.

        Returns
        -------
        number, array or dict of them
            In the form of ``x0``.
        """
        return self._recorder.present(self._at("drift", self._flow, x, t, inputs))

    def cost(self, x: Any = None, **inputs: Any) -> float:
        """The final cost of a state.

        Parameters
        ----------
        x : number, array or dict of them, optional
            The state, in the form of ``x0``, which is the default.
        **inputs
            Values that replace those of the problem.

        Returns
        -------
        float
            The cost of being at `x` at the horizon.
        """
        if self._has_free_horizon():
            raise ValueError("cost needs a fixed horizon; call replace(horizon=...)")
        return float(self._at("cost", self._cost, x, self.horizon, inputs))

    def observe(self, name: str, x: Any = None, t: float = 0.0, **inputs: Any) -> Any:
        """The value of an observable at a state.

        Parameters
        ----------
        name : str
            One of ``observables``, or "cost".
        x : number, array or dict of them, optional
            The state, in the form of ``x0``, which is the default.
        t : float
            The time, from zero to the horizon.
        **inputs
            Values for the free controls that it reads, and for any other input.

        Returns
        -------
        float or array
            What the function of that name returns.
        """
        return unwrap(self._at(name, self._function(name), x, t, inputs))

    def timeline(
        self, schedule: Schedule | None = None, stops: Array | None = None
    ) -> Timeline:
        """Lay all the inputs out along time, as a simulator reads them.

        Parameters
        ----------
        schedule : Schedule, optional
            As for `evaluate`.
        stops : ndarray, optional
            Times at which an interval must end, besides the switches.

        Returns
        -------
        Timeline
            From ``edges[i]`` to ``edges[i + 1]``, the flat inputs are ``values`` with
            ``table[i]`` in the ``slots``.
        """
        given = self._inputs, self.input_layout, self._over(schedule).horizon, schedule
        check_schedule(*given)
        return build_timeline(*given, stops)

    def measure(self, name: str, states: Any, line: Timeline, times: Any) -> Array:
        """Work out an observable for many states at once.

        Parameters
        ----------
        name : str
            One of ``observables``, or "cost".
        states : array, shape (k, entries)
            Flat states.
        line : Timeline
            The inputs, from `timeline`.
        times : float or array, shape (k,)

        Returns
        -------
        ndarray, shape (k, ...)
        """
        return self._apply(self._function(name), states, line, times)

    def __repr__(self) -> str:
        free = ", ".join(f"{name}={value}" for name, value in self.controls.items())
        horizon = self.horizon if self._has_free_horizon() else f"{self.horizon:g}"
        limits = "".join(f", {name}={c}" for name, c in self._constraints.items())
        return (
            f"{type(self).__name__}({self.state_layout.size} states, "
            f"horizon={horizon}, {free or 'no free control'}{limits})"
        )

    def _has_free_horizon(self) -> bool:
        return isinstance(self.horizon, Bounded)

    def _is_constrained(self) -> bool:
        """Whether it has constraints, parameters or a free horizon."""
        chosen = any(isinstance(value, Parameter) for value in self._inputs.values())
        return bool(self._constraints) or chosen or self._has_free_horizon()

    def _over(self, schedule: Schedule | None) -> Self:
        """The problem, with a free horizon fixed at that of `schedule`."""
        if not self._has_free_horizon():
            return self
        if schedule is None:
            raise ValueError("schedule must be given, since the horizon is free")
        _validate.instance("schedule", schedule, Schedule)
        self.horizon.check("the horizon of schedule", np.array([schedule.horizon]))
        return Problem.replace(self, horizon=schedule.horizon)

    def _functions(self) -> list[Function]:
        traced = [constraint.function for constraint in self._constraints.values()]
        return [self._flow, self._cost, *self._observables.values(), *traced]

    def _function(self, name: str) -> Function:
        _validate.choice("name", name, "cost", *self._observables)
        return self._observables.get(name, self._cost)

    def _apply(
        self, function: Function, states: Any, line: Timeline, times: Any
    ) -> Array:
        extended = np.zeros((len(states), function.size))
        extended[:, :-2], extended[:, -1] = states, times
        results = line.apply(
            function.forward(), extended, line.interval_at(extended[:, -1])
        )
        return results[:, : function.count].reshape(len(states), *function.shape)

    def _at(
        self, label: str, function: Function, x: Any, t: float, inputs: dict[str, Any]
    ) -> Any:
        free = self._has_free_horizon()
        t = _validate.number("t", t, 0.0, self.horizon.high if free else self.horizon)
        for name, allowed in self.controls.items():
            if name not in inputs and self._uses(function, name):
                raise ValueError(f"{label} needs a value for the free control {name}")
            inputs.setdefault(name, np.zeros(allowed.shape))
        horizon = t + 1 if free else self.horizon
        for name in inputs:
            _validate.choice("an input", name, *self._inputs)
        line = Problem.replace(self, inputs=inputs, horizon=horizon).timeline()
        state = self._start if x is None else self._pack("x", x)
        result = self._apply(function, [state], line, t)[0]
        if np.isnan(result).any():
            raise ValueError(f"{label} is not defined at this x and these inputs")
        return result

    def _has_running_cost(self) -> bool:
        graph = self._flow.graph
        return graph.nodes[graph.outputs[self.state_layout.size]] != ("constant", 0)

    def _has_cost(self) -> bool:
        return self._has_running_cost() or self._cost.graph.nodes != (("constant", 0),)

    def _uses(self, function: Function, name: str) -> bool:
        return not function.inputs_read.isdisjoint(self.input_layout.slots(name))

    def _pack(self, label: str, x: Any) -> Array:
        named_parts = self._recorder.named_parts
        return _pack(label, x, self.state_layout, named_parts, self._start)

    def _typical(self) -> tuple[Array, Array]:
        """An extended state and flat inputs at which the functions make sense."""
        values = {name: _typical(name, value) for name, value in self._inputs.items()}
        extended = np.append(self._start, [0.0, _typical("t", self.horizon) / 2])
        return extended, self.input_layout.pack(values)

    def _check_inputs(self) -> None:
        for name, value in self._inputs.items():
            if isinstance(value, Control) and not isinstance(value, Parameter):
                if self._uses(self._cost, name):
                    raise ValueError(
                        f"cost cannot depend on the free control {name}; "
                        "charge for it in running_cost"
                    )
                for key, limit in self._constraints.items():
                    at_end = not isinstance(limit, Always)
                    if at_end and self._uses(limit.function, name):
                        raise ValueError(
                            f"the constraint {key} cannot depend on the free control "
                            f"{name} at one instant; make it an Always"
                        )
            if isinstance(value, Schedule) and self._has_free_horizon():
                raise ValueError(
                    f"{name} cannot be a Schedule while the horizon is free; write it "
                    "as a continuous function of t"
                )
            if isinstance(value, Schedule) and (
                value.horizon < self.horizon * (1 - SLACK)
            ):
                raise ValueError(
                    f"the schedule of {name} ends at {value.horizon:g}, before the "
                    f"horizon, {self.horizon:g}"
                )


def _horizon(value: Any) -> Any:
    if not isinstance(value, Bounded):
        return _validate.positive("horizon", value)
    if value.shape or value.mean is not None or value.low < 0 or value.high <= 0:
        raise ValueError(
            f"horizon must be a positive number, or Bounded(low, high) with two "
            f"numbers and low ≥ 0, got {value}"
        )
    return value if value.low < value.high else value.high


def _without_none(constraints: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in constraints.items() if value is not None}


def _functions_of(constraints: Mapping[str, Any]) -> dict[str, Any]:
    return {
        f"the constraint {name}": constraint.function
        for name, constraint in _without_none(dict(constraints)).items()
    }


def _pack(label: str, x: Any, layout: Layout, named_parts: bool, rest: Array) -> Array:
    """The state `x` as a flat vector; parts left out are those of `rest`."""
    if not named_parts:
        return _validate.array(label, x, shape=layout.shapes["x"]).ravel()
    if not isinstance(x, Mapping):
        raise TypeError(f"{label} must be a dict of {', '.join(layout.shapes)}")
    parts = layout.unpack(rest)
    for name, value in x.items():
        _validate.choice(f"a part of {label}", name, *layout.shapes)
        part = parts[name] = _validate.array(name, value, shape=layout.shapes[name])
        if name in layout.symmetric and (
            abs(part - part.T).max() > SLACK * abs(part).max()
        ):
            raise ValueError(f"{name} must be a symmetric matrix")
    return layout.pack(parts)


def _typical(name: str, value: Any) -> Any:
    """A value that the input may take."""
    if isinstance(value, Schedule):
        return value[name][0]
    if isinstance(value, Simplex):
        return np.full(value.shape, 1 / value.options)
    if isinstance(value, Bounded):
        ends = np.clip([value.low, value.high], -1.0, 2.0)
        return np.clip(ends.mean(axis=0), value.low, value.high)
    return value


def _state_layout(x0: Any, symmetric: Collection[str]) -> Layout:
    parts = x0 if isinstance(x0, Mapping) else {"x": x0}
    shapes = {name: _validate.array("x0", part).shape for name, part in parts.items()}
    _validate.instance("symmetric", symmetric, Collection)  # type: ignore[type-abstract]
    symmetric = [symmetric] if isinstance(symmetric, str) else symmetric
    for name in symmetric:
        shape = shapes[_validate.choice("symmetric", name, *shapes)]
        if len(shape) != 2 or shape[0] != shape[1]:
            raise ValueError(f"{name} must be square to be symmetric, got {shape}")
    layout = Layout(shapes, symmetric)
    if not 1 <= layout.size <= MAX_STATES:
        raise ValueError(f"x0 must have 1 to {MAX_STATES:,} entries, got {layout.size}")
    return layout


def _clean_inputs(inputs: Any) -> dict[str, Any]:
    if not isinstance(inputs, Mapping):
        raise TypeError(f"inputs must be a dict, got {type(inputs).__name__}")
    clean = {}
    for name, value in inputs.items():
        if not isinstance(name, str) or name in ("t", "durations"):
            raise ValueError(f"inputs cannot use the name {name!r}")
        value = getattr(value, "schedule", value)  # a Solution stands for its schedule
        if isinstance(value, Schedule):
            key = value.names[0] if len(value.names) == 1 else name
            value = Schedule(value.durations, **{name: value[key]})
        elif not isinstance(value, Control):
            value = unwrap(read_only(_validate.array(name, value)))
        clean[name] = value
    return clean


def _shape(name: str, value: Any) -> Shape:
    if isinstance(value, Schedule):
        return value[name].shape[1:]
    return () if isinstance(value, float) else value.shape
