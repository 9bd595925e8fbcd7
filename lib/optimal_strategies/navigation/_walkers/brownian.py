"""One step of Brownian motion, from one 32-bit random word.

By the reflection principle, a step with displacement Δ and variance σ² visits given
levels in a given order with probability exp(-(L² - Δ²)/2σ²), where L is the length of
the shortest route through them. So give the step a reach R = sqrt(Δ² + 2σ²E), with E
exponential: it has taken every route shorter than R.

R²/σ² is chi-squared with three degrees of freedom, and Δ is uniform on ±R. So some bits
of the word look R up in a table, and the rest give the tilt Δ/R.

Constants are in single precision, so that a result has the precision of its arguments.
"""

import functools
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import NDArray

from ..._jit import inlined, kernel

Single = NDArray[np.float32]
Words = NDArray[np.uint32]

# For a part of a kernel that is used once. numba pastes in its source, and so compiles
# it once; an `inlined` function is compiled alone, and then again within its caller.
pasted = kernel(inline="always")

# The threshold is kept this many standard deviations of one step away from zero, so
# that a step feels one side of it only.
CLEARANCE = 2.5
# Single-precision sums over this many steps still round far below any standard error.
STEPS_PER_SUM = 256

# The rows of the walkers' state. The true heading is a share of the perceived one,
# THETA, plus a HIDDEN angle that diffuses independently, plus the LEG_ERROR ε.
# DUE is 1 just after a reorientation, and VERSINE sums 1 - cos θ over the cells,
# plus the time spent in pauses, in cells. PAUSE is what is left of the present one.
THETA, HIDDEN, LEG_ERROR, DUE, COUNT, VERSINE, PAUSE, CLOCK = range(8)

ZERO, HALF, ONE, FOUR = np.array([0, 0.5, 1, 4], np.float32)

_TABLE_BITS = 12
_OTHER_BITS = 32 - _TABLE_BITS
_SPACING = np.float32(2.0 ** (1 - _OTHER_BITS))  # of the values of Δ/R
_LOWEST = np.float32(_SPACING / 2 - 1)

# (1 - cos θ)/θ² in powers of θ², which is accurate at small angles too.
_SERIES = (
    Chebyshev.interpolate(lambda s: (1 - np.cos(s**0.5)) / s, 5, [0, np.pi**2])
    .convert(kind=Polynomial)
    .coef[::-1]
    .astype(np.float32)
)


@functools.cache
def reach_table() -> Single:
    """R/σ in bins of equal probability, each stood for by its root mean square.

    That keeps the variance of a step exact, and with it the mean speed and rate. The
    last entry is 4.6, less than twice the clearance.
    """
    from scipy.special import gammainc, gammaincinv

    bins = 2**_TABLE_BITS
    edges = gammaincinv(1.5, np.arange(bins + 1) / bins)
    return np.sqrt(3 * bins * np.diff(gammainc(2.5, edges))).astype(np.float32)


@inlined
def reach_of(word: np.uint32, reaches: Single) -> Any:
    return reaches[np.uint32(word >> _OTHER_BITS)]


@inlined
def tilt_of(word: np.uint32) -> Any:
    """Δ/R, which is uniform on ±1."""
    return np.float32(np.int32(word & (2**_OTHER_BITS - 1))) * _SPACING + _LOWEST


@inlined
def uniform_of(word: np.uint32) -> Any:
    """A number strictly between 0 and 1."""
    return (word + 0.5) / 2**32


@inlined
def versine(theta: Any) -> Any:
    """1 - cos θ, for θ in [-π, π]."""
    square, series = theta * theta, _SERIES[0]
    for k in range(1, len(_SERIES)):
        series = series * square + _SERIES[k]
    return series * square


@inlined
def crossing_fraction(before: Any, after: Any, noise: Any, uniform: Any) -> Any:
    """How far through a step a Brownian bridge first met a straight barrier.

    Its ends lie `before` and `after` short of the barrier, and `noise` is the size of
    another step with the same variance. The fraction is Y/(1 + Y) with Y inverse
    Gaussian: one of the two roots of a quadratic, between which `uniform` chooses
    (Michael, Schucany and Haas 1976).
    """
    product = before * abs(after)
    root = product + HALF * noise * (noise + np.sqrt(noise * noise + FOUR * product))
    early = uniform * (root + product) <= root
    part = before * before if early else root
    return part / (part + (root if early else after * after))
