"""A two-layer student with one head per task, and its special cases."""

from __future__ import annotations

import functools
import numbers
from typing import Any

import numpy as np

from ... import _validate, control
from ..._validate import Array
from .._model_checks import TwoLayer, WithMomentum, check_size, rate_shape, supplied
from .._sgd.rule import SGD
from ..activations import check_activation
from ..overlaps import checked, covariance, matrix, overlap_matrix
from ..problem import Problem
from . import saad_solla
from .momentum import HeavyBall


@functools.lru_cache(maxsize=16)
def _continual(K: int, teacher_heads: Any, rates: Any, activation: str) -> Problem:
    """The traced model, to be filled in by ``replace``."""
    U = np.array(teacher_heads)
    T, P = U.shape

    def both_rates(eta: Any, eta_head: Any) -> tuple[Any, Any]:
        return np.ones(T) * eta, np.ones(T) * (eta if eta_head is None else eta_head)

    def drift(
        x: Any, S: Any, task: Any, sigma: Any, eta: Any, eta_head: Any = None
    ) -> Any:
        C = overlap_matrix(x["Q"], x["M"], S)
        eta, eta_head = both_rates(eta, eta_head)
        return saad_solla.drift(C, x["V"], U, task, eta, eta_head, sigma, activation)

    def errors(x: Any, S: Any) -> Any:
        return saad_solla.errors(
            overlap_matrix(x["Q"], x["M"], S), x["V"], U, activation
        )

    def update(**given: Any) -> Any:
        rates = both_rates(given["eta"], given.get("eta_head"))
        return saad_solla.draw_and_update(given, U, given["task"], *rates, activation)

    task = control.Simplex(T) if T > 1 else [1.0]
    inputs = {"task": task, "S": np.eye(P), "sigma": 0.0, "weights": np.full(T, 1 / T)}
    return TwoLayer(
        drift,
        lambda x, S, weights: weights @ errors(x, S),
        x0={"Q": np.eye(K), "M": np.zeros((K, P)), "V": np.zeros((T, K))},
        horizon=1.0,
        inputs=inputs | {name: np.ones(shape) for name, shape in rates},
        symmetric=["Q"],
        observables={"errors": errors},
        sgd=SGD(update, normals=1, uniforms=1),
    )


def continual(
    Q: Any = None,
    M: Any = None,
    V: Any = None,
    S: Any = None,
    horizon: float = 25.0,
    eta: Any = 1.0,
    weights: Any = None,
    *,
    task: Any = None,
    U: Any = None,
    eta_head: Any = None,
    sigma: Any = 0.0,
    activation: str = "erf",
) -> Problem:
    """K shared hidden units and T heads learn T tasks, set by P teacher units.

    On task t the student outputs Σ_k V_tk g(h_k), and the label is Σ_n U_tn g(h*_n)
    plus noise. A result gives ``["Q"]``, ``["M"]``, ``["V"]`` and ``["errors"]``: half
    the mean squared difference from each noise-free label, of shape (times, T). The
    cost is ``weights @ errors`` at the horizon. The next phase of training is
    ``problem.replace(x0=result.final, horizon=...)``.

    Parameters
    ----------
    Q, M, V : arrays, shapes (K, K), (K, P) and (T, K)
        The start. If all three are left out it is ``after_first_task(S[0][1])``.
    S : array, shape (P, P)
        The teachers' overlaps. The default is the identity, or similarity 0.3 with the
        default start.
    horizon : float
        The number of examples divided by N.
    eta : number, array of shape (T,), Schedule or Bounded
        The learning rate, shared or one per task.
    weights : array, shape (T,)
        1/T each by default.
    task : array of shape (T,), Schedule or Simplex
        The probability of each task; free by default.
    U : array, shape (T, P)
        The teachers' heads. By default each task has one teacher unit of its own.
    eta_head : as `eta`
        The heads' rate; zero freezes them. If left out it follows `eta`, and is not an
        input of the problem.
    sigma : number, Schedule or Bounded
        The standard deviation of the label noise.
    activation : {"erf", "linear", "relu"}
        g(h) = erf(h/√2), h or max(h, 0).

    Returns
    -------
    Problem
        The equations of chapters 16 and 17, with their SGD rule.

    Notes
    -----
    With D fields in a task, the drift sums about T (K D)²/4 averages I4. More than
    60,000 are refused, and for ReLU more than 5,000, or 55 sets of four units.
    Another `U`, or another shape, is traced and compiled anew.

    Examples
    --------
    >>> from optimal_strategies import control, learning
    >>> problem = learning.continual(horizon=25.0)
    >>> print(f"{control.evaluate(problem, learning.interleaved(problem)).cost:.5f}")
    0.00236
    """
    check_activation(activation)
    if Q is None and M is None and V is None:
        S = covariance("S", [[1.0, 0.3], [0.3, 1.0]] if S is None else S, 2)
        if abs(np.diag(S) - 1).max() > 1e-6 or U is not None or activation == "linear":
            raise ValueError(
                "Q, M and V must be given, except for two teachers of norm 1 with "
                "erf or ReLU units"
            )
        gamma = min(max(S[0, 1], -1.0), 1.0)
        Q, M, V, _ = after_first_task(gamma, activation=activation).values()
    Q, M, S = checked(Q, M, S)
    K, P = M.shape
    U = np.eye(P) if U is None else matrix("U", U)
    U = _validate.array("U", U, shape=(None, P))
    T = _validate.integer("the number of rows of U", len(U), 1, 100)
    V = _validate.array("V", matrix("V", V), shape=(T, K))
    check_size(K, U, activation)
    rates = {"eta": eta} | supplied(eta_head=eta_head)
    shapes = tuple((name, rate_shape(name, rate, T)) for name, rate in rates.items())
    chosen = supplied(task=task, weights=weights)
    return _continual(K, tuple(map(tuple, U)), shapes, activation).replace(
        x0={"Q": Q, "M": M, "V": V}, horizon=horizon, S=S, sigma=sigma, **rates | chosen
    )


@functools.lru_cache(maxsize=16)
def _committee(
    shape: tuple[int, ...], activation: str, optional: tuple[str, ...]
) -> Problem:
    """The traced model with one task and all heads 1.

    `shape` is that of M, and `optional` names the further inputs that were asked for.
    """
    heavy = "momentum" in optional
    machine = (HeavyBall if heavy else saad_solla.Committee)(shape, activation)
    return (WithMomentum if heavy else TwoLayer)(
        machine.drift,
        machine.error,
        x0=machine.x0,
        horizon=1.0,
        inputs={"eta": 1.0, "sigma": 0.0, "S": machine.S}
        | dict.fromkeys(optional, 1.0),
        symmetric=machine.symmetric,
        observables={"error": machine.error},
        sgd=machine.rule(),
    )


def _posed(
    shape: tuple[int, ...],
    activation: str,
    Q: Any,
    M: Any,
    weight_decay: Any,
    momentum: Any,
    **given: Any,
) -> Problem:
    """A committee or a neuron, with only the inputs and the state that it needs."""
    if (
        isinstance(momentum, numbers.Real)
        and _validate.number("momentum", momentum, 0.0) == 0
    ):
        momentum = None
    optional = supplied(weight_decay=weight_decay, momentum=momentum)
    template = _committee(shape, activation, tuple(optional))
    x0 = template.x0 | {"Q": Q, "M": M}
    return template.replace(x0=x0, **given | optional)


def committee(
    Q: Any,
    M: Any,
    S: Any = None,
    horizon: float = 100.0,
    eta: Any = 1.0,
    *,
    sigma: Any = 0.0,
    weight_decay: Any = None,
    momentum: Any = None,
    activation: str = "erf",
) -> Problem:
    """The soft committee machine: ``continual`` with one task and all heads fixed at 1.

    A result gives ``["Q"]``, ``["M"]`` and ``["error"]``; the cost is the final error.
    Time and memory grow as K⁴. Tracing takes about half a second at K = P = 10, and
    three seconds and 300 MB at the limit, K = P = 15. With ReLU units the limit is
    K = P = 4, or 5 students and 2 teachers.

    Parameters
    ----------
    Q, M : arrays, shapes (K, K) and (K, P)
        The start.
    S : array, shape (P, P), optional
        The teachers' overlaps; the identity by default.
    horizon : float
        The number of examples divided by N.
    eta : number, Schedule or Bounded
        The learning rate.
    sigma : number, Schedule or Bounded
        The standard deviation of the label noise.
    weight_decay : number, Schedule or Bounded, optional
        κ: each step also takes ``eta * κ / N`` of the weights away. If left out, it is
        not an input of the problem.
    momentum : number, Schedule or Bounded, optional
        The time, in examples divided by N, over which the steps are averaged; at least
        0.001. If left out, or 0, it is not an input of the problem. See the notes.
    activation : {"erf", "linear", "relu"}
        g(h) = erf(h/√2), h or max(h, 0).

    Returns
    -------
    Problem
        The Saad–Solla equations of chapters 14 and 29, with their SGD rule.

    Notes
    -----
    `momentum` is not the usual coefficient β, which is exp(-1/(N momentum)). A β that
    stays fixed as N grows, such as 0.9, only multiplies the rate of plain SGD by
    1/(1 - β). Here the velocity is m ← β m + (1 - β) N s, where s is the step of plain
    SGD with its weight decay, and then w ← w + m/N. The state gains the overlaps of the
    velocities with the teachers, ``["X"]``, with the students, ``["Y"]``, and with each
    other, ``["Z"]``. A row belongs to a velocity, and all three start at zero.

    Examples
    --------
    >>> from optimal_strategies import control, learning
    >>> start = [[0.5, 0.0], [0.0, 0.5]], [[0.1, 0.0], [0.0, 0.1]]
    >>> problem = learning.committee(
    ...     *start, horizon=20, activation="relu", weight_decay=0.01, momentum=2.0
    ... )
    >>> learning.simulate(problem).cost.agrees_with(control.evaluate(problem).cost)
    True
    """
    check_activation(activation)
    Q, M, S = checked(Q, M, S)
    return _posed(
        M.shape,
        activation,
        Q,
        M,
        weight_decay,
        momentum,
        horizon=horizon,
        S=S,
        eta=eta,
        sigma=sigma,
    )


def neuron(
    Q: float = 0.0,
    M: float = 0.0,
    S: float = 1.0,
    horizon: float = 10.0,
    eta: Any = 1.0,
    *,
    sigma: Any = 0.0,
    weight_decay: Any = None,
    momentum: Any = None,
    activation: str = "erf",
) -> Problem:
    """One student and one teacher: a ``committee`` whose Q, M and S are numbers.

    Parameters
    ----------
    Q, M, S : float
        The start, and the teacher's overlap with itself; M² ≤ Q S.
    horizon : float
        The number of examples divided by N.
    eta : number, Schedule or Bounded
        The learning rate.
    sigma : number, Schedule or Bounded
        The standard deviation of the label noise.
    weight_decay, momentum : number, Schedule or Bounded, optional
        As for ``committee``.
    activation : {"erf", "linear", "relu"}
        g(h) = erf(h/√2), h or max(h, 0).

    Returns
    -------
    Problem
        The equations of chapter 12, with their SGD rule.

    Examples
    --------
    >>> from optimal_strategies import control, learning
    >>> run = control.evaluate(learning.neuron(horizon=1.0, activation="linear"))
    >>> print(f"{run.cost:.4f}")
    0.1839
    """
    check_activation(activation)
    return _posed(
        (),
        activation,
        Q,
        M,
        weight_decay,
        momentum,
        horizon=horizon,
        S=S,
        eta=eta,
        sigma=sigma,
    )


@functools.lru_cache(maxsize=16)
def _first_phase(duration: float, activation: str) -> dict[str, Array]:
    start = 0.01 * np.eye(2), np.zeros((2, 2)), [[0.1, 0.05], [0.05, 0.1]]
    first = continual(*start, horizon=duration, task=[1, 0], activation=activation)
    return control.evaluate(first).final


def after_first_task(
    gamma: float = 0.3, duration: float = 1000.0, *, activation: str = "erf"
) -> dict[str, Array]:
    """The start of ``continual`` after training on the first of two tasks.

    Two units start from Q = 0.01 I, M = 0 and V = [[0.1, 0.05], [0.05, 0.1]], and
    learn at rate 1.

    Parameters
    ----------
    gamma : float
        The overlap, from -1 to 1, of the two teachers, which have norm 1.
    duration : float
        The number of examples of the first task, divided by N.
    activation : {"erf", "linear", "relu"}
        g(h) = erf(h/√2), h or max(h, 0).

    Returns
    -------
    dict
        Q, M, V and S, to be passed on as ``continual(**start)`` with the same
        `activation`.
    """
    gamma = _validate.number("gamma", gamma, -1.0, 1.0)
    x = _first_phase(
        _validate.positive("duration", duration), check_activation(activation)
    )
    # Training has not met the second teacher, so it knows it only through the first.
    M = np.outer(x["M"][:, 0], [1.0, gamma])
    S = np.array([[1.0, gamma], [gamma, 1.0]])
    return {"Q": x["Q"].copy(), "M": M, "V": x["V"].copy(), "S": S}
