"""Ask a reader's function what to do, at many states at once."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ... import _validate
from ..._validate import Array
from ..diffusion import Diffusion, can_reset, takes_time
from ..grid_policy import GridPolicy

_TRIALS = 200
_TRIALS_OF_TIME = 20_000


def _wants_time(policy: Callable[..., Any]) -> bool:
    """Whether it has a parameter named t, or needs a second argument by any name."""
    try:
        inspect.signature(policy).bind(0.0)
    except TypeError:
        return True
    except ValueError:  # A built-in function may have no signature.
        return False
    return takes_time(policy)


class Decisions:
    """A policy as a function of arrays, with its answers checked.

    Attributes
    ----------
    timed : bool
        Whether the answers depend on the time.
    """

    def __init__(
        self, process: Diffusion, policy: Callable[..., Any], duration: float
    ) -> None:
        self.process, self.policy = process, policy
        self.names = ("reset", *process.controls)
        self.timed, self.on_arrays = _wants_time(policy), isinstance(policy, GridPolicy)
        self.by_keyword = takes_time(policy)
        self.wants_time = self.timed
        if isinstance(policy, GridPolicy):
            self.timed = len(policy.tau) > 1
            return
        rng, ends = np.random.default_rng(0), np.reshape(process.domain, (-1, 2))
        x = rng.uniform(ends[:, :1], ends[:, 1:], (len(ends), _TRIALS_OF_TIME))
        t = rng.uniform(0.0, duration, _TRIALS_OF_TIME)
        trial = x[:, :_TRIALS], t[:_TRIALS]
        slow = self._one_by_one(*trial)
        if not np.array_equal(slow, self._one_by_one(*trial), equal_nan=True):
            raise ValueError(
                "policy must give the same answer whenever it is asked the same; for "
                "resets at random, use Poisson"
            )
        # A function written for one state may do something else on arrays, as a sum
        # does.
        fast = self._at_once(*trial)
        self.on_arrays = fast is not None and np.allclose(fast, slow, 1e-12, 0.0)
        if self.timed:
            self.timed = not np.array_equal(self(x, t), self(x, 0.0))

    def __call__(self, x: Array, t: Array | float) -> Array:
        """A row for each of `names`. `x` has a row for each coordinate."""
        t = np.broadcast_to(t, x.shape[1])
        rows = self._at_once(x, t) if self.on_arrays else None
        rows = self._one_by_one(x, t) if rows is None else rows
        if not np.isin(rows[0], (0, 1)).all():
            raise ValueError("policy must say whether to reset with True or False")
        for row, (name, (low, high)) in zip(
            rows[1:], self.process.controls.items(), strict=True
        ):
            slack = 1e-9 * (high - low)
            _validate.array(f"{name} of policy", row, low - slack, high + slack)
            row.clip(low, high, out=row)
        return rows

    def _ask(self, x: Any, t: Any) -> list[Any]:
        if self.by_keyword:
            answer = self.policy(x, t=t)
        else:
            answer = self.policy(x, t) if self.wants_time else self.policy(x)
        if not isinstance(answer, Mapping):
            is_reset = can_reset(self.process) and np.asarray(answer).dtype == bool
            answer = {"reset" if is_reset else self.names[-1]: answer}
        if {"reset", *answer} != set(self.names):
            raise ValueError(f"it must name {self.names}, and names {tuple(answer)}")
        return [
            answer.get("reset", np.zeros(np.shape(t))),
            *(answer[name] for name in self.names[1:]),
        ]

    def _one_by_one(self, x: Array, t: Array) -> Array:
        states = x[0].tolist() if len(x) == 1 else x.T.copy()
        try:
            answers = [self._ask(a, b) for a, b in zip(states, t.tolist(), strict=True)]
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise ValueError(
                "policy must be a function f(x) or f(x, t) that works on the whole "
                "domain and returns whether to reset, the only control, or a dict of "
                f'the controls and "reset", but it raised {error!r}'
            ) from error
        if not answers:
            return np.empty((len(self.names), 0))
        shape = len(t), len(self.names)
        return _validate.array("the answers of policy", answers, shape=shape).T

    def _at_once(self, x: Array, t: Array) -> Array | None:
        """The answers from one call, or None if it fails in any way."""
        try:
            with np.errstate(all="ignore"):
                rows = self._ask(x[0].copy() if len(x) == 1 else x.copy(), t.copy())
            return _validate.array("policy", rows, shape=(len(self.names), len(t)))
        except Exception:
            return None
