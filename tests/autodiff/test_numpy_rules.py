"""NumPy as people type it: right values and slopes, or advice that works."""

# ruff: noqa: E501

import math

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from scipy import special

from optimal_strategies import control, learning
from optimal_strategies._autodiff.routine import call

A = np.array([[2.0, -1.0, 0.0], [0.5, 1.0, 3.0], [0.0, 0.0, 1.5]])
NAMES = {
    "np": np, "special": special, "scipy": scipy, "math": math, "control": control,
    "learning": learning, "la": np.linalg, "A": A, "S": scipy.sparse.csr_array(A),
}  # fmt: skip
POINTS = [[0.31, 0.52, 0.73], [0.83, -0.46, 0.12], [-1.7, 2.3, -0.6]]

UFUNCS = """
sqrt cbrt exp exp2 expm1 log log1p log2 log10 sin cos tan sinh cosh tanh arcsin arccos
arctan arcsinh arccosh arctanh abs fabs square negative positive reciprocal sign floor
ceil trunc rint round fix deg2rad degrees sinc real conj isnan isinf isfinite signbit
sum prod mean var std max min ptp median sort cumsum cumprod diff gradient trapezoid flip
nanmax nanmin any all nansum nanmean count_nonzero average diag zeros_like ones_like nan_to_num copy
"""
SPECIAL = "erf erfc expit log_expit logit ndtr gamma gammaln digamma entr exp10 cbrt"
BINARY = """
maximum minimum fmax fmin hypot arctan2 logaddexp logaddexp2 copysign heaviside power
float_power mod fmod floor_divide greater less_equal not_equal logical_and logical_xor
"""
# One expression or short program on each line; the last part is the result.
TYPED = """
[1 - a / b, 2 / c + np.float32(3) * a, 7, b, +a, np.float64(2) ** a]
[c**n for n in (0, 1, 3, -2, 0.5, -0.5, 1.5, -1.5, 0.3, 40, b)]
[(9 * a) % 1.0, (9 * b) // 2, 7 % c, 7 // c, *divmod(a, 0.3), round(a, 1), abs(b)]
[math.floor(a), math.ceil(b), math.prod(x), sum(x), pow(a, 2)]
[a.sum(), a.T, a.clip(0, 0.5), a.round(1), np.sum(a), np.max(a), np.size(a)]
np.array([a, 2.0]) * b
np.sqrt(np.array([a * a, b * b]))
np.exp(np.stack([a, 2.0]))
np.maximum(np.hstack([a, 0.4, x]), 0.35)
np.tanh(np.block([[a, 1.0], [0, b]]))
np.cos(np.concatenate([x, [1.0], np.zeros(2)]))
np.sin(np.append(x, 1.0))
np.sin(np.insert(np.ones(2), 1, a))
np.exp(np.pad(x, 1))
np.exp(np.vstack([x, [1, 2, 3]]))
np.exp(np.column_stack([x, [1, 2, 3]]))
np.r_[a, 1.0, x]
np.exp(np.diag(x))
np.exp(np.triu(np.outer(x, x)))
np.roll(x, 1) - np.tile(x[:1], 3) + np.repeat(a, 3)
np.full(3, a) + np.full_like(x, b) + np.full_like(a, 2.0)
np.linspace(a, 1, 4)
np.atleast_1d(a) * np.squeeze(x[:1])
x + [1, 2, 3]
np.where(x > 0.4, x**2, -x)
np.where(a > 0.4, 1, 0)
np.where(a > 0.4, [a, 1.0], [2.0, b])
np.where([True, False, True], x, 0)
np.where(x > 0.5, np.sqrt(x - 0.5), x)
np.where(x > 0, np.where(x < 0.6, np.log(x * (0.6 - x)), 1), 0)
np.where(np.floor(x), x, 2.0)
control.where((x > 0.4) & ~(x >= 0.6) | (x < 0.1), x**2, -x)
control.maximum([a, 0.4], 0.35) * control.minimum(b, np.array([c, 1.0]))
control.erf([a, 1.0])
np.select([x < 0, x < 0.5], [x**2, 3 * x], default=1.0)
np.piecewise(x, [x < 0, x > 0.6], [lambda s: -s, 2.0, np.sin])
np.clip(x, 0, 0.6)
np.clip(x, None, 0.6) + x.clip(min=0.4)
np.clip(0.5, -abs(a), abs(b))
np.clip(a, 0, 1)
(x > 0) + (x > 0.5)
(x > 0) @ (x < 1)
np.dot(x > 0, x < 1)
(x > 0) * 1.0 + (x > 0.5)
(x > 0).astype(float) + (x > 0.5).astype(int) + (3 * x).astype(int)
(x > 0).sum() + np.mean(x > 0.4) + np.cumsum(x > 0)
(x > 0) * x + (x == 0) + (x != a) * x
((x > 0) ^ (x > 0.5)) | np.array([True, False, False])
np.logical_not(x > 0.4) * x
np.where(np.all(x > 0) | (x < -1).any(), a, b)
np.isclose(x, 0.52) * x
np.nan_to_num(np.sqrt(x), nan=2.0)
np.nansum(np.log(x))
np.fmax(np.sqrt(x), 0.6)
y = x.copy(); y[y < 0.4] = 0; y
y = np.outer(x, x); y[x < 0.4] = x; y
y = x.copy(); y[np.array([True, False, True])] *= 2; y
y = np.zeros_like(x); y[0] = b; y[1:] += x[:2]; np.exp(y)
y = np.zeros_like(x, dtype=float); y[2] = a; y
y = np.zeros_like(a, shape=2); y[1] = a; np.cos(y)
y = np.empty_like(x); y[:] = a, 1.0, c; y / 2
y = np.zeros(3); y += x; y *= x; y -= 1; y /= 2; y
y = x * 1; y **= 2; y += a; np.maximum(y, 0.5, out=y); y
y = np.zeros(2, dtype=object); y[0] = a; y
y = np.zeros_like(x); np.add.at(y, [0, 0, 2], x); y
y = np.outer(x, x); np.fill_diagonal(y, 0); y
y = x.copy(); y.sort(); y
np.divide(1, x, out=np.zeros_like(x), where=x > 0)
np.sum(x, where=np.array([True, False, True]))
np.sum(x, where=x > 0.4) + np.max(x, where=x < 0.6, initial=0)
x[~np.zeros_like(x, dtype=bool)]
np.vectorize(lambda s: s * s)(x)
A @ x + x @ A + A.dot(x) + x.dot(A) + np.dot(A, x)
np.maximum(A.dot(x), 0)
A @ np.outer(x, x) @ A.T
np.eye(3)[:2] @ np.sqrt(x)
np.zeros((2, 3)) @ x
x @ S
S.toarray() @ x
[x @ x, np.inner(x, x), np.vdot(x, x), np.vecdot(x, x), np.dot(a, b)]
np.maximum(np.einsum("ij,j->i", A, x), 0)
np.einsum("i,j,ij", x, x, A)
np.tensordot(A, x, 1)
np.kron(x, [1, 2])
np.cross(x, [1.0, 2.0, 3.0]) + np.cross(x, x**2)
np.trace(np.outer(x, x))
np.subtract.outer(x, x) ** 2
np.sin(x[:, None] - x).sum(axis=1)
np.outer(x, x).max(axis=0) + np.outer(x, x).min() + A.dot(x).mean(keepdims=True)
np.median(np.outer(x, [1, 2, 3, 5]), axis=1)
np.maximum.accumulate(x)
np.logaddexp.reduce(x)
np.logaddexp(0, 900 * x) + special.expit(900 * x) + np.logaddexp(a, a)
np.exp(x - x.max()) / np.exp(x - x.max()).sum()
np.average(x, weights=x**2)
np.convolve(x, [1, -2, 1], "same")
np.gradient(x, 0.5)
np.polyval([1, -2, 3], x) + np.polyval(x, 2.0) + np.polyval(x, a)
np.polynomial.Polynomial([1, 2, 3])(x)
np.polynomial.chebyshev.chebval(a, [1, 2, 3])
np.interp(x, [0, 0.5, 1], [1, 3, 2])
np.interp(a, [0, 0.5, 0.5, 1], [1, 3, 5, 2], left=-1, right=7)
np.interp([0.2, 0.7], [0, 0.5, 1], x)
np.interp(x, [0.1, 0.9, 0.5], [1, 3, 2], period=1)
special.xlogy(x, x) + special.rel_entr(x, 2) + special.xlog1py(a, x)
[special.beta(a, c), special.betaln(a, 2)]
[la.norm(x), la.norm(x, 1), la.norm(x, np.inf), la.norm(x, 3), la.norm([a, 1.0])]
la.norm(np.outer(x, x), axis=1) + la.norm(np.outer(x, x), "fro")
la.solve(A, x)
la.solve(A + np.diag(x), [1, 2, 3])
la.solve(np.block([[0, a], [b, 1.0]]), np.array([c, 2.0]))
la.solve(np.array([[2.0, np.cos(a)], [np.cos(a), 1.0]]), x[:2])
la.solve(A * a + np.outer(x, x), A)
la.inv(A + np.outer(x, x))
la.det(A + np.outer(x, x)) + la.det(np.outer(x, [1, 0, 2]))
la.det(np.kron(A + np.diag(x), [[1, 2], [3, 1]]))
la.slogdet(A + np.diag(x))[1]
la.cholesky(np.eye(3) + np.outer(x, x))
la.matrix_power(A * a, 3) + la.matrix_power(A + np.diag(x), -1)
la.multi_dot([A, np.diag(x), A])
np.sqrt(np.diag(learning.overlap_matrix(np.diag(x**2), 0 * A[:, :2], np.eye(2))))
learning.g([a, 1.0]) * learning.g_prime([b, 1.0])
"""
WORKING = [
    *(f"np.{name}(x)" for name in UFUNCS.split()),
    *(f"special.{name}(x)" for name in SPECIAL.split()),
    *(f"[*np.{name}(x, c + 0.2), np.{name}(0.4, a)]" for name in BINARY.split()),
    *TYPED.strip().splitlines(),
]


def typed(source):
    """The function of x = (a, b, c) that `source` spells out."""
    *statements, result = source.split("; ")
    body = "; ".join(["a, b, c = x", *statements, f"return {result}"])
    exec(f"def function(x): {body}", names := dict(NAMES))
    return names["function"]


def observed(function):
    problem = control.Problem(
        lambda x: x, x0=POINTS[0], horizon=1, observables={"f": function}
    )
    return problem._observables["f"]


def agrees_with_numpy(source):
    function = typed(source)
    traced = observed(function)

    def plain(x):
        with np.errstate(all="ignore"):
            return np.array(function(x.copy()), dtype=float).ravel()

    for x in np.array(POINTS):
        row, none, expected = np.zeros(traced.width), np.empty(0), plain(x)
        row[:3], slopes = x, np.empty(traced.size)
        call(traced.forward().address, row, none, row[traced.size :])
        values = row[traced.size :][: traced.count]
        defined = np.isfinite(expected)
        assert (np.isfinite(values) == defined).all()
        np.testing.assert_allclose(values[defined], expected[defined], 1e-11, 1e-14)
        if defined.all():
            weights = row[-traced.count :] = np.linspace(1, 2, traced.count)
            call(traced.backward(()).address, row, none, slopes)
            steps = 1e-6 * np.eye(3)
            differences = [
                weights @ (plain(x + h) - plain(x - h)) / 2e-6 for h in steps
            ]
            np.testing.assert_allclose(slopes[:3], differences, 1e-6, 1e-6)


@pytest.mark.parametrize("source", WORKING)
def test_values_match_numpy_and_slopes_match_differences(source):
    agrees_with_numpy(source)


# What is typed, some words of the advice, and what following the advice gives.
ADVISED = [
    ("x if a > 0 else -x", "np.where", "np.where(a > 0, x, -x)"),
    ("max(a, 0)", "np.maximum", "np.maximum(a, 0)"),
    ("a > 0 and b > 0", "&", "(a > 0) & (b > 0)"),
    ("0 < a < 1", "&", "(0 < a) & (a < 1)"),
    ("math.exp(a)", "np.exp", "np.exp(a)"),
    ("float(a)", "leave out float", "a"),
    ("int(a)", "np.trunc", "np.trunc(a)"),
    ("a in {0.0, 1.0}", "np.where", "np.where((a == 0) | (a == 1), 1, 0)"),
    ("[1, 2][a > 0]", "np.where", "np.where(a > 0, 2, 1)"),
    ("A[0][np.floor(a)]", "np.select", "np.select([a < 1, a < 2], A[0, :2])"),
    ("A[0][x > 0]", "np.where", "np.where(x > 0, A[0], 0)"),
    ("x[x > 0].sum()", "np.where(mask, a, 0)", "np.where(x > 0, x, 0).sum()"),
    ("y = +x; y[y < 0] *= 2; y", "np.where", "np.where(x < 0, 2 * x, x)"),
    ("np.array([a, b], dtype=float)", "np.stack", "np.stack([a, b])"),
    ("np.exp(np.array([a, 2.0]))", "np.stack", "np.exp(np.stack([a, 2.0]))"),
    ("np.exp([1.0, a])", "np.stack", "np.exp(np.stack([1.0, a]))"),
    ("np.hypot(1, np.array([a]))", "np.stack", "np.hypot(1, np.stack([a]))"),
    ("np.max([a, b])", "np.stack", "np.max(np.stack([a, b]))"),
    ("np.array([a, b]) > 0", "np.stack", "np.stack([a, b]) > 0"),
    ("np.sign(np.asarray(x))", "np.stack", "np.sign(np.stack(x))"),
    ("special.erf([a, b])", "np.stack", "special.erf(np.stack([a, b]))"),
    ("la.inv(np.array([[a, 1], [0, b]]))", "np.block", "la.inv(np.block([[a, 1], [0, b]]))"),
    ("y = np.zeros(2); y[0] = a; y", "np.zeros_like", "y = np.zeros_like(x, shape=2); y[0] = a; y"),
    ("y = np.eye(3); y[0] += x; y", "np.zeros_like", "y = np.zeros_like(x, shape=(3, 3)); y[0] += x; y"),
    ("S @ x", "toarray", "S.toarray() @ x"),
    ("scipy.linalg.solve(A, x)", "np.linalg", "la.solve(A, x)"),
    ("special.logsumexp(x)", "np.logaddexp.reduce", "np.logaddexp.reduce(x)"),
    ("special.j0(x)", "no rule for j0", "np.interp(x, [0, 1], special.j0([0, 1]))"),
    ("la.eigvalsh(np.diag(x))", "no rule for this call of numpy.linalg.eigvalsh", "np.sort(x)"),
    ("x[np.argmax(x)]", "no rule", "x.max()"),
    ("x * np.matrix(A)", "np.asarray", "x @ np.asarray(np.matrix(A))"),
    ("np.exp(1j * a).real", "real number", "np.cos(a)"),
]  # fmt: skip


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(("source", "advice", "mended"), ADVISED)
def test_what_cannot_be_traced_gets_advice_that_works(source, advice, mended):
    with pytest.raises(TypeError, match="f cannot be traced") as caught:
        observed(typed(source))
    assert advice in str(caught.value) and len(str(caught.value)) < 300
    agrees_with_numpy(mended)


@pytest.mark.parametrize("source", ["x[0, 0]", "x[5]", "np.ones(2) @ x", "x + [1, 2]"])
def test_a_slip_of_shape_keeps_numpys_own_error(source):
    with pytest.raises((ValueError, IndexError)):
        observed(typed(source))
