"""A soft committee machine whose hidden units are dropped at random in training."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ... import _validate, control
from .._model_checks import Dropout, check_size, supplied
from .._sgd.rule import SGD
from ..activations import TINY, check_activation, g, g_prime
from ..averages import Averages
from ..overlaps import checked, matrix, overlap_matrix
from ..problem import Problem

MAX_UNITS = 12


def _drift(x: Any, S: Any, keep: Any, eta: Any, sigma: Any, activation: str) -> Any:
    """The Saad-Solla equations, averaged over the mask as well."""
    mean, (K, P) = Averages(overlap_matrix(x["Q"], x["M"], S), activation), x["M"].shape

    def heads(*kept: int) -> Any:
        """The mean head of each unit in the error, given that some are `kept`."""
        return np.array([1.0 if k in kept else keep for k in range(K)] + [-1.0] * P)

    pull = np.array([-mean.I3_sum(k, heads(k)) * (eta * keep) for k in range(K)])
    dQ = pull[:, :K] + pull[:, :K].T
    for k in range(K):
        for j in range(k, K):
            # The mask of every other student adds its variance to the squared error.
            others = sum(mean.I4(k, j, a, a) for a in range(K) if a not in (k, j))
            noise = mean.I4_sum(k, j, heads(k, j)) + keep * (1 - keep) * others
            noise += sigma**2 * mean.J2(k, j)
            both_kept = keep if j == k else keep**2
            dQ[k, j] = dQ[j, k] = dQ[k, j] + eta**2 * both_kept * noise
    return {"Q": dQ, "M": pull[:, K:]}


def _tested(x: Any, S: Any, rescale: Any, activation: str) -> tuple[Any, Any]:
    """The factor on the student's output, and the error with it.

    If `rescale` is None, the factor fits that output to the teacher's by least squares.
    """
    mean, (K, P) = Averages(overlap_matrix(x["Q"], x["M"], S), activation), x["M"].shape
    if rescale is None:
        shared = sum(mean.I2(k, K + n) for k in range(K) for n in range(P))
        rescale = shared / (mean.I2_sum([1.0] * K + [0.0] * P) + TINY)
    return rescale, mean.I2_sum([rescale] * K + [-1.0] * P) / 2


@functools.lru_cache(maxsize=16)
def _template(K: int, P: int, fixed_rescale: bool, activation: str) -> Problem:
    """The traced model, to be filled in by ``replace``."""

    def best_rescale(x: Any, S: Any) -> Any:
        return _tested(x, S, None, activation)[0]

    def error(x: Any, S: Any, rescale: Any = None) -> Any:
        return _tested(x, S, rescale, activation)[1]

    def update(student: Any, teacher: Any, keep: Any, eta: Any, **given: Any) -> Any:
        kept = np.array([control.where(u < keep, 1.0, 0.0) for u in given["uniform"]])
        label = np.sum(g(teacher, activation)) + given["sigma"] * given["normal"][0]
        miss = label - kept @ g(student, activation)
        return kept * g_prime(student, activation) * (eta * miss)

    inputs = {"keep": control.Bounded(0.0, 1.0), "eta": 1.0, "sigma": 0.0}
    return Dropout(
        functools.partial(_drift, activation=activation),
        error,
        x0={"Q": np.zeros((K, K)), "M": np.zeros((K, P))},
        horizon=1.0,
        inputs=inputs | {"S": np.eye(P)} | ({"rescale": 1.0} if fixed_rescale else {}),
        symmetric=["Q"],
        observables={"error": error, "best_rescale": best_rescale},
        sgd=SGD(update, normals=1, uniforms=K),
    )


def dropout(
    Q: Any = None,
    M: Any = None,
    S: Any = None,
    sigma: Any = 0.2,
    eta: Any = 1.0,
    horizon: float = 5.0,
    *,
    keep: Any = None,
    rescale: float | None = None,
    activation: str = "erf",
) -> Problem:
    """K students learn from P teachers; each student takes part in a step by chance.

    All heads are 1. The control ``"keep"`` is the probability that a student takes
    part, and nothing is rescaled in training. In the test all students take part and
    their sum is multiplied by `rescale`. The cost is half its final mean squared
    difference from the noise-free label. A result gives ``["Q"]``, ``["M"]``, that
    ``["error"]`` at every time, and the ``["best_rescale"]``.

    Parameters
    ----------
    Q, M : arrays, shapes (K, K) and (K, P)
        The start, zero by default; K is 2 if both are left out, and K and P are at most
        12. Students that start alike stay alike in the equations, so give several
        teachers an uneven start.
    S : array, shape (P, P)
        The teachers' overlaps: the identity by default, with P = 1 if `M` is left out.
    sigma : number, Schedule or Bounded
        The standard deviation of the label noise.
    eta : number, Schedule or Bounded
        The learning rate.
    horizon : float
        The number of examples divided by N.
    keep : number, Schedule or Bounded, optional
        Free from 0 to 1 by default; 1 is training without dropout.
    rescale : float, optional
        By default each network gets the factor that is best for it.
    activation : {"erf", "linear", "relu"}
        g(h) = erf(h/√2), h or max(h, 0).

    Returns
    -------
    Problem
        The equations of chapter 20, with their SGD rule.
    """
    check_activation(activation)
    shapes = {k: matrix(k, v).shape for k, v in supplied(Q=Q, M=M, S=S).items()}
    K = shapes.get("Q", shapes.get("M", (2,)))[0]
    P = shapes.get("S", shapes.get("M", (1,)))[-1]
    _validate.integer("the number of students in Q and M", K, 1, MAX_UNITS)
    _validate.integer("the number of teachers in M and S", P, 1, MAX_UNITS)
    check_size(K, np.ones((1, P)), activation)
    Q, M, S = checked(
        np.zeros((K, K)) if Q is None else Q,
        np.zeros((K, P)) if M is None else M,
        S,
    )
    return _template(K, P, rescale is not None, activation).replace(
        x0={"Q": Q, "M": M},
        horizon=horizon,
        S=S,
        sigma=sigma,
        eta=eta,
        **supplied(keep=keep, rescale=rescale),
    )
