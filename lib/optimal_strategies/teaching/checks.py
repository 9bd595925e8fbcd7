"""Self-checks for exercises, and a guard on the numbers quoted in prose."""

import copy
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Context, Decimal
from typing import Any

import numpy as np

from .. import _validate


@dataclass(frozen=True)
class Verdict:
    """The outcome of `check`: true or false, and shown as its message."""

    passed: bool
    message: str

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"{'Correct' if self.passed else 'Not yet'}: {self.message}"


def check(
    function: Callable[..., Any],
    cases: Sequence[tuple[Any, ...]],
    *,
    against: Callable[..., Any] | Sequence[Any],
    hint: str,
    mistakes: Mapping[str, Callable[..., Any]] | None = None,
    rtol: float = 1e-6,
    atol: float = 1e-12,
) -> Verdict:
    """Try a reader's function and say what is probably wrong with it.

    A wrong answer raises nothing, so a notebook with exercises left to do still runs.

    Parameters
    ----------
    function : callable
        The reader's answer. It returns a number or an array.
    cases : list of tuples
        The arguments to try.
    against : callable or list
        The right answers: a function of the same arguments, or one answer per case.
    hint : str
        Shown when the answer is blank, or wrong in a way not foreseen.
    mistakes : dict, optional
        Maps a diagnosis to ``wrong(right, *arguments)``, the answer of someone who
        made that mistake.
    rtol, atol : float
        Tolerances, as in ``numpy.allclose``.
    """
    name = getattr(_validate.function("function", function), "__name__", "function")
    cases = [_items("each of cases", case) for case in _items("cases", cases)]
    if not cases:
        raise ValueError("cases must hold at least one tuple of arguments")
    if not callable(against) and len(_items("against", against)) != len(cases):
        raise ValueError(f"against must hold {len(cases)} answers, one for each case")
    _validate.instance("hint", hint, str)
    mistakes = {} if mistakes is None else mistakes
    if not isinstance(mistakes, Mapping) or not all(map(callable, mistakes.values())):
        raise TypeError("mistakes must be a dict from a diagnosis to a function")
    rtol = _validate.number("rtol", rtol, 0.0, 1e100)
    atol = _validate.number("atol", atol, 0.0)

    def agree(answer: Any, right: Any) -> bool:
        try:
            answer = _validate.array("answer", answer, infinite=True)
        except (TypeError, ValueError):
            return False
        return answer.shape == np.shape(right) and np.allclose(
            answer, right, rtol, atol
        )

    for index, case in enumerate(cases):
        call = f"{name}({', '.join(map(reprlib.repr, case))})"
        right = against(*case) if callable(against) else against[index]
        _validate.array("each answer of against", right, infinite=True)
        try:
            answer = function(*copy.deepcopy(case))
        except Exception as error:
            return Verdict(False, f"{call} raised {error!r}. Hint: {hint}")
        if answer is None or answer is ...:
            return Verdict(False, f"{name} returns nothing. Hint: {hint}")
        if not agree(answer, right):
            advice = next(
                (
                    diagnosis
                    for diagnosis, wrong in mistakes.items()
                    if agree(answer, wrong(right, *case))
                ),
                f"Hint: {hint}",
            )
            found = f"{call} gave {_short(answer)}, not {_short(right)}."
            return Verdict(False, f"{found} {advice}")
    return Verdict(True, f"{name} passes every case.")


def _items(name: str, value: Any) -> tuple[Any, ...]:
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        raise TypeError(f"{name} must be a list or a tuple, got {value!r:.60}")
    return tuple(value)


def _short(value: Any) -> str:
    if isinstance(value, float | np.ndarray):
        return np.array2string(np.asarray(value), precision=6, threshold=8)
    return reprlib.repr(value)


def as_quoted(value: float, text: str) -> None:
    """Assert that `value` rounds to `text`, such as ``"0.257"`` or ``"29%"``."""
    digits = _validate.instance("text", text, str).replace("−", "-").replace(",", "")
    # Without traps, what is no number is read as NaN.
    quoted = Decimal(digits.removesuffix("%"), Context(traps=[]))
    if not quoted.is_finite():
        raise ValueError(f"text must be a number or a percentage, got {text!r:.60}")
    try:
        actual = float(value) * (100 if text.endswith("%") else 1)
    except (TypeError, ValueError, OverflowError):
        raise TypeError(f"value must be one number, got {value!r:.60}") from None
    last_place = 10.0 ** int(quoted.as_tuple().exponent)
    if not abs(actual - float(quoted)) <= last_place / 2 * (1 + 1e-9):
        raise AssertionError(f"the text says {text}, but the code gives {actual:.8g}")
