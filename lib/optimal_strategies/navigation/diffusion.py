"""A diffusion of the reader's own, to be steered, reset or both."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _validate
from .._validate import Array

Term = float | tuple[float, float] | Callable[..., Any]

LIMIT = 1e50
MAX_CONTROLS = 4
LOWEST = {
    "D": 1 / LIMIT,
    "drift": -LIMIT,
    "reward": -LIMIT,
    "final_reward": -LIMIT,
    "cost": 0.0,
}
CONTROLLED = ("D", "drift", "reward")
PER_COORDINATE = ("D", "drift", "x_reset")


@dataclass(frozen=True, kw_only=True)
class Diffusion:
    """A state that obeys dx = drift dt + sqrt(2D) dW, earns, and is steered or reset.

    Each of `D`, `drift`, `reward`, `cost` and `final_reward` is a number or a plain
    Python function of one state, ``f(x)``. It is also given the time if it has a
    parameter named ``t``, and the first three are given any control that they name, as
    in ``f(x, u, t)``. Values may be up to 1e50 in size. With controls or in two
    dimensions, a function that also works on arrays is solved faster.

    In two dimensions the coordinates are ``x[0]`` and ``x[1]``. Then `D`, `drift`,
    `x_reset` and `periodic` have two entries, or one that serves for both, and the
    noises of the two coordinates are independent.

    Parameters
    ----------
    domain : (low, high), or two such pairs
        The ends reflect, unless `periodic`. For a problem on the whole line, put them
        where the state hardly ever goes.
    D : float or function
        Diffusion coefficient; 1 by default. It is above zero in one dimension, and may
        be zero in two.
    drift : float or function
        Mean velocity; 0 by default.
    reward : float or function
        Earned per unit time; 0 by default.
    cost : float or function
        Price of a reset from x, zero or more; 1 by default. ``inf`` forbids resets.
    final_reward : float or function
        Earned at the end of a finite horizon; 0 by default.
    discount : float
        Rewards and costs a time t ahead count for exp(-discount t); 0 by default.
    x_reset : float or function
        Where a reset puts the state; 0 by default. For a partial reset, give a function
        of x, or a pair with None for the coordinate that is kept.
    periodic : bool
        Whether the two ends of `domain` are the same point.
    controls : dict
        The bounds (low, high) of each of up to four controls, by name.
    """

    domain: Any
    D: Term = 1.0
    drift: Term = 0.0
    reward: Term = 0.0
    cost: Term = 1.0
    final_reward: Term = 0.0
    discount: float = 0.0
    x_reset: Any = 0.0
    periodic: Any = False
    controls: Mapping[str, tuple[float, float]] = field(
        default_factory=dict, hash=False
    )

    def __post_init__(self) -> None:
        def keep(name: str, value: Any) -> None:
            object.__setattr__(self, name, value)

        keep("domain", _domain(self.domain))
        keep("discount", _validate.number("discount", self.discount, 0.0, LIMIT))
        keep("controls", _controls(self))
        for name in ("periodic", *LOWEST, "x_reset"):
            if name == "periodic" or not callable(getattr(self, name)):
                keep(name, self._constant(name))

    @property
    def dimension(self) -> int:
        """The number of coordinates, 1 or 2."""
        return 2 if isinstance(self.domain[0], tuple) else 1

    def _constant(self, name: str) -> Any:
        """The argument `name`, cleaned: a pair if each coordinate has an entry."""
        value = getattr(self, name)
        if self.dimension == 1 or name not in ("periodic", *PER_COORDINATE):
            return self._entry(name, value, 0)
        if isinstance(value, np.ndarray):
            value = value.tolist()
        pair = value if isinstance(value, (tuple, list)) else (value, value)
        if len(pair) != 2:
            raise ValueError(f"{name} must have one entry or two, got {len(pair)}")
        return tuple(self._entry(name, entry, axis) for axis, entry in enumerate(pair))

    def _entry(self, name: str, value: Any, axis: int) -> float | None:
        if name == "periodic":
            return _validate.instance(name, value, bool)
        if name != "x_reset":
            return float(_checked(self, name, name, value, ()))
        if value is None and self.dimension == 2:
            return None
        ends = np.reshape(self.domain, (-1, 2))[axis] if can_reset(self) else ()
        return _validate.number(name, value, *ends)


def _domain(domain: Any) -> Any:
    ends = _validate.array("domain", domain, -LIMIT, LIMIT)
    if ends.shape not in ((2,), (2, 2)):
        raise ValueError(
            f"domain must be (low, high) or two such pairs, got shape {ends.shape}"
        )
    pairs = tuple(map(tuple, ends.reshape(-1, 2).tolist()))
    for low, high in pairs:
        if high - low <= max(1e-8 * abs(low), 1 / LIMIT):
            raise ValueError(
                "domain must be (low, high), with high above low by more than 1e-8 of "
                f"its size, got {(low, high)}"
            )
    return pairs if ends.ndim == 2 else pairs[0]


def _controls(process: Diffusion) -> dict[str, tuple[float, float]]:
    if not isinstance(process.controls, Mapping):
        raise TypeError('controls must be a dict such as {"u": (-1, 1)}')
    _validate.integer("the number of controls", len(process.controls), 0, MAX_CONTROLS)
    read = {n for term in CONTROLLED for n in parameters(getattr(process, term))}
    clean = {}
    for name, bounds in process.controls.items():
        label = f"controls[{name!r}]"
        if name in ("t", "reset"):
            raise ValueError(f"{label} needs another name: 't' and 'reset' are taken")
        if name not in read:
            raise ValueError(f"{label} must be a parameter of drift, reward or D")
        low, high = _validate.array(label, bounds, -LIMIT, LIMIT, shape=(2,)).tolist()
        if low > high:
            raise ValueError(f"{label} must be (low, high), got {(low, high)}")
        clean[name] = (low, high)
    return clean


def _range(process: Diffusion, name: str) -> tuple[float, float]:
    """The values that the term `name` may take."""
    if name == "cost":
        return 0.0, math.inf
    if name == "D" and process.dimension == 2:
        return 0.0, LIMIT
    return LOWEST.get(name, -LIMIT), LIMIT


def _checked(
    process: Diffusion, name: str, label: str, values: Any, shape: tuple[int, ...]
) -> Array:
    ends = _range(process, name)
    return _validate.array(label, values, *ends, infinite=name == "cost", shape=shape)


def can_reset(process: Diffusion) -> bool:
    """Whether the price of a reset may be finite."""
    return callable(process.cost) or process.cost != math.inf


def origin(process: Diffusion) -> Array:
    """The reset point, or where it is not fixed the point of the domain nearest 0."""
    fixed = () if callable(process.x_reset) else np.ravel(process.x_reset)
    point = [entry or 0.0 for entry in fixed] or 0.0
    return np.clip(point, *np.reshape(process.domain, (-1, 2)).T)


def parameters(term: Any) -> list[str]:
    """The names of the parameters of `term` after the first, which is the state."""
    if not callable(term) or isinstance(term, np.ufunc) or inspect.isbuiltin(term):
        return []
    return list(inspect.signature(term).parameters)[1:]


def takes_time(term: Term) -> bool:
    """Whether `term` is a function with a parameter named t."""
    return "t" in parameters(term)


def arguments(process: Diffusion, name: str) -> list[str]:
    """Which of t and the controls the term `name` is given, by keyword."""
    known = {"t", *(process.controls if name in CONTROLLED else ())}
    return [n for n in parameters(getattr(process, name)) if n in known]


def _in_order(term: Callable[..., Any], names: list[str]) -> bool:
    """Whether `term` takes `names` by position too, which makes for a quicker call."""
    if not names:
        return True
    taken = [*inspect.signature(term, follow_wrapped=False).parameters.values()]
    found = [(p.name, p.kind) for p in taken[1 : 1 + len(names)]]
    return found == [(n, inspect.Parameter.POSITIONAL_OR_KEYWORD) for n in names]


def into_domain(process: Diffusion, x: Array, name: str = "x") -> Array:
    """`x`, one row a coordinate, wrapped where periodic and checked elsewhere."""
    rows = []
    for row, (low, high), periodic in zip(
        x, np.reshape(process.domain, (-1, 2)), np.ravel(process.periodic), strict=True
    ):
        rows.append(wrapped(name, row, low, high, periodic))
    return np.array(rows)


def wrapped(name: str, x: Any, low: float, high: float, periodic: bool) -> Array:
    """One coordinate, which must lie from `low` to `high` unless it is `periodic`."""
    if periodic:
        return low + (_validate.array(name, x) - low) % (high - low)
    slack = 2e-9 * (high - low)
    return _validate.array(name, x, low - slack, high + slack).clip(low, high)


def sample(
    process: Diffusion,
    name: str,
    x: Array,
    t: Array | float,
    controls: Mapping[str, Any] | None = None,
) -> Array:
    """The term `name` at each state, by one call of its function for each.

    In two dimensions `x` has two rows, and so has the answer for `PER_COORDINATE`
    terms. The time and each control are one number, or one for each state.
    """
    term, count = getattr(process, name), x.shape[-1]
    paired = process.dimension == 2 and name in PER_COORDINATE
    if not callable(term):
        if not paired:
            return np.full(count, term)
        return np.array(
            [x[k] if term[k] is None else np.full(count, term[k]) for k in (0, 1)]
        )
    given, names = {"t": t, **(controls or {})}, arguments(process, name)
    states = x.tolist() if process.dimension == 1 else x.T.copy()
    columns = [np.broadcast_to(given[n], count).tolist() for n in names]
    try:
        if _in_order(term, names):
            values = list(map(term, states, *columns))
        else:
            rows = zip(states, zip(*columns, strict=True), strict=True)
            values = [term(a, **dict(zip(names, b, strict=True))) for a, b in rows]
    except (ArithmeticError, IndexError, TypeError, ValueError) as error:
        named = process.controls and name in CONTROLLED
        raise ValueError(
            f"{name} must be a function f(x) or f(x, t)"
            f"{', with any controls by name,' if named else ''} that works on the "
            f"whole domain, but it raised {error!r}"
        ) from error
    label = f"the values of {name}"
    if name == "D" and paired and count and np.ndim(values[0]) == 0:
        return np.tile(_checked(process, name, label, values, (count,)), (2, 1))
    return _checked(process, name, label, values, (count, 2) if paired else (count,)).T


class Sampler:
    """`sample`, but in one call on arrays for each function that allows it.

    A function written for one state may do something else on arrays without failing,
    as a sum does. So each is first tried both ways, at `TRIALS` scattered points.
    """

    TRIALS = 400

    def __init__(self, process: Diffusion, t_f: float) -> None:
        self.process = process
        self.arguments = {n: arguments(process, n) for n in (*LOWEST, "x_reset")}
        self.on_arrays: dict[tuple[str, bool], bool] = {}
        rng = np.random.default_rng(0)
        ends = np.reshape(process.domain, (-1, 2))
        x = rng.uniform(ends[:, :1], ends[:, 1:], (len(ends), self.TRIALS))
        self._trial = (
            x if len(x) == 2 else x[0],
            rng.uniform(0, t_f if t_f < math.inf else 0.0, self.TRIALS),
            {n: rng.uniform(*b, self.TRIALS) for n, b in process.controls.items()},
        )

    def __call__(
        self,
        name: str,
        x: Array,
        t: Array | float,
        controls: Mapping[str, Any] | None = None,
    ) -> Array:
        if callable(getattr(self.process, name)):
            # A function may take an array of states but only one time, as with `if t`.
            key = name, "t" in self.arguments[name] and np.ndim(t) == 0
            if key not in self.on_arrays:
                self.on_arrays[key] = self._agrees(*key)
            if self.on_arrays[key]:
                values = self._at_once(name, x, t, controls or {})
                if values is not None:
                    return values
        return sample(self.process, name, x, t, controls)

    def _agrees(self, name: str, one_time: bool) -> bool:
        """Whether calls on arrays give what calls on states do."""
        x, times, controls = self._trial
        for part in np.split(np.arange(self.TRIALS), 20 if one_time else 1):
            t = float(times[part[0]]) if one_time else times[part]
            given = x[..., part], t, {n: u[part] for n, u in controls.items()}
            slow, fast = sample(self.process, name, *given), self._at_once(name, *given)
            scale = 1e-12 * np.abs(slow[np.isfinite(slow)]).max(initial=0.0)
            if fast is None or not np.allclose(fast, slow, 1e-12, min(scale, 1e-12)):
                return False
        return True

    def _at_once(
        self, name: str, x: Array, t: Array | float, controls: Mapping[str, Any]
    ) -> Array | None:
        """The values from one call, or None if it fails in any way."""
        given, count = {"t": t, **controls}, x.shape[-1]
        paired = self.process.dimension == 2 and name in PER_COORDINATE
        # Each argument is a copy, which the function is free to change.
        keywords: Any = {n: np.full(count, given[n]) for n in self.arguments[name]}
        if "t" in keywords and np.ndim(t) == 0:
            keywords["t"] = t
        values = np.empty(x.shape if paired else count)
        try:
            with np.errstate(all="ignore"):
                found = getattr(self.process, name)(x.copy(), **keywords)
            if paired and isinstance(found, (tuple, list)):
                for row, entry in zip(values, found, strict=True):
                    np.copyto(row, entry)
            else:
                np.copyto(values, found)
        except Exception:
            return None
        low, high = _range(self.process, name)
        return (
            values if not count or low <= values.min() <= values.max() <= high else None
        )
