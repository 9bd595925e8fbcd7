"""Call a user's function with the arguments that it names, and explain a failure."""

import contextlib
import difflib
import inspect
import pickle
import random
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from .. import _validate
from .layout import Layout
from .tracer import BUILD_ADVICE, TracingError

UNREPEATABLE = (
    "it draws random numbers, or its calls differ for another reason. A drift or a "
    "cost is an average and has none; an SGD rule asks for them, as in SGD(lambda "
    "student, normal: ..., normals=1), or likewise for uniform"
)
_GENERATORS = np.random.Generator, np.random.RandomState, random.Random


def _random_states(function: Any) -> bytes:
    """The states of the generators that `function` names.

    A rare draw, as for a flipped label, would pass a check on a few numbers.
    """
    if not inspect.isfunction(function):
        return b""
    names = function.__code__.co_names
    values = [function.__globals__.get(name) for name in names]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # not assigned yet
            values.append(cell.cell_contents)
    states: list[Any] = [x for x in values if isinstance(x, _GENERATORS)]
    if "random" in names or "rvs" in names:
        states += np.random.get_state(), random.getstate()  # noqa: NPY002
    return pickle.dumps(states)


def _parameters(name: str, function: Any) -> list[inspect.Parameter]:
    found = inspect.signature(_validate.function(name, function)).parameters
    return list(found.values())


def invoke(
    name: str,
    function: Any,
    leading: Sequence[Any],
    named: Mapping[str, Any],
    derived: Mapping[str, Callable[[], Any]] = {},
) -> Any:
    """Call `function` on the state, if `leading` holds it, and what it names.

    A `derived` value is worked out only for a parameter that would otherwise have none.
    """
    parameters = _parameters(name, function)
    if leading and not parameters:
        raise TypeError(f"{name} must take the state as its first argument")
    if leading and (first := parameters[0].name) in named:
        meaning = "the time" if first == "t" else "an input"
        raise TypeError(
            f"{name} must take the state as its first argument, but {first!r} is "
            f"{meaning}; write {name}(state, {first})"
        )
    wanted: dict[str, Any] = {}
    for parameter in parameters[len(leading) :]:
        if parameter.kind is parameter.VAR_KEYWORD:
            wanted.update(named)
        elif parameter.name in named:
            wanted[parameter.name] = named[parameter.name]
        elif parameter.default is parameter.empty and parameter.name in derived:
            wanted[parameter.name] = derived[parameter.name]()
        elif parameter.default is parameter.empty:
            listed = ", ".join({**named, **derived})
            raise ValueError(
                f"{name} asks for {parameter.name!r}, which is not among the inputs"
                f"{' and observables' if derived else ''}: "
                f"{listed}{'. The state comes first' if leading else ''}"
            )
    try:
        before = _random_states(function)
        result = function(*leading, **wanted)
        if _random_states(function) != before:
            raise TracingError(UNREPEATABLE)
        return result
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        advice = _advice(error)
        if advice is None:
            raise
        failure = TracingError(f"{name} cannot be traced: {advice}")
        raise failure.with_traceback(error.__traceback__) from None


def _advice(error: Exception) -> str | None:
    """What to write instead, if `error` comes from tracing and not from a slip."""
    cause = error if isinstance(error, TracingError) else error.__cause__
    frames = traceback.walk_tb(error.__traceback__)
    modules = [frame.f_globals.get("__name__", "") for frame, _ in frames]
    if scipy := [module for module in modules if module.startswith("scipy.")]:
        if scipy[0].startswith("scipy.sparse"):
            return "a sparse matrix needs floats; use A.toarray(), whose zeros are free"
        return (
            "of SciPy, only the common ufuncs of scipy.special can be; write np.linalg "
            "for scipy.linalg, np.interp for a spline, np.logaddexp.reduce for "
            "logsumexp and special.ndtr for norm.cdf, and spell out other formulas"
        )
    if isinstance(cause, TracingError):
        return str(cause)
    text = str(error)
    if "valid indices" in text or "used as indices" in text:
        return (
            "the state and inputs cannot serve as an index or a mask here; choose with "
            "np.where, np.select or np.interp"
        )
    signs = "ufunc", "dtype('O')", "object arr", "type object"
    if (isinstance(error, TypeError) and any(sign in text for sign in signs)) or (
        isinstance(error, AttributeError) and error.name in ("arctan2", "hypot", "fmod")
    ):
        return f"NumPy did not see the traced values in an array; {BUILD_ADVICE}"
    if "'Scalar' object is not" in text or "'Scalar' has no len" in text:
        return "a single number was used as an array; check the shapes of x0 and inputs"
    return None


def check_spelling(
    functions: Mapping[str, Any], inputs: Collection[str], complete: bool = False
) -> None:
    """Refuse a parameter whose default would stand in for a misspelt input.

    Names must be nearly the same, unless `functions` are `complete` and none of them
    asks for the input: then a loose likeness is enough.
    """
    signatures = {
        name: {p.name: p for p in _parameters(name, function)}
        for name, function in functions.items()
        if function is not None
    }
    asked = {key for parameters in signatures.values() for key in parameters}
    for name, parameters in signatures.items():
        defaults = [k for k, p in parameters.items() if p.default is not p.empty]
        for key in (k for k in defaults if k not in inputs and k != "t"):
            for given in (k for k in inputs if k not in parameters):
                a, b = key.lower(), given.lower()
                likeness = difflib.SequenceMatcher(None, a, b).ratio()
                same = likeness > 0.88 or sorted(a) == sorted(b)
                alike = likeness >= 0.5 or a.startswith(b) or b.startswith(a)
                unused = complete and given not in asked
                if (same and len(a) > 3) or (unused and (same or alike)):
                    raise ValueError(
                        f"{name} would use its default for {key!r} and ignore the "
                        f"input {given!r}; spell them alike, or rename one"
                    )


def flatten(name: str, result: Any, layout: Layout) -> Any:
    """What the function `name` returned, as a flat vector of objects."""
    names = list(layout.shapes)
    if result is None:
        raise TypeError(f"{name} returned None; is its return statement missing?")
    if not isinstance(result, Mapping):
        if len(names) == 1:
            result = {names[0]: result}
        elif isinstance(result, tuple) and len(result) == len(names):
            result = dict(zip(names, result, strict=True))
    if not isinstance(result, Mapping) or set(result) != set(names):
        raise ValueError(f"{name} must return a dict with the keys {', '.join(names)}")
    try:
        return layout.pack(result, dtype=object)
    except ValueError as error:
        raise ValueError(f"in what {name} returns, {error}") from None
