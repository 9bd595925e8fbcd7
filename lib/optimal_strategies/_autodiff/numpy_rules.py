"""What NumPy's and SciPy's functions mean on traced values.

A primitive is a node of the graph, with machine code and a rule in `reverse`. All else
is written here in terms of primitives, and so needs neither. The only primitives that
jump are the comparisons, floor and atan2; the only ones with a kink are fabs, maximum
and minimum. At a tie, maximum and minimum take the slope of their first operand.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

_SAME_NAME = (
    "add subtract multiply divide less equal maximum minimum fabs floor sqrt cbrt exp "
    "expm1 log log1p sin cos tan sinh cosh tanh erf erfc"
)
# The primitives, by the name of their ufunc in NumPy or scipy.special.
PRIMITIVES = {name: name for name in _SAME_NAME.split()} | {
    "negative": "negate",
    "less_equal": "at_most",
    "where": "where",
    "power": "pow",
    "arcsin": "asin",
    "arccos": "acos",
    "arctan": "atan",
    "arctan2": "atan2",
    "arcsinh": "asinh",
    "arccosh": "acosh",
    "arctanh": "atanh",
    "gamma": "tgamma",
    "gammaln": "lgamma",
}


def _sign(a: Any) -> Any:
    return np.where(a > 0, 1.0, np.where(a < 0, -1.0, 0 * a))


def _trunc(a: Any) -> Any:
    return np.where(a < 0, np.ceil(a), np.floor(a))


def _rint(a: Any) -> Any:
    """The nearest whole number; a half goes to the even one."""
    up = np.floor(a + 0.5)
    return up - ((up - a == 0.5) & (up % 2 == 1))


def _logaddexp(a: Any, b: Any) -> Any:
    # At a tie, one of these must follow a and the other b.
    high, low = np.maximum(a, b), np.minimum(b, a)
    gap = low - high  # NaN for equal infinities
    return high + np.log1p(np.exp(np.where(gap <= 0, gap, 0)))


def _beta(a: Any, b: Any) -> Any:
    """By logarithms, as Γ overflows long before the ratio does."""
    signs = (np.where((z < 0) & (z % 2 > 1), -1, 1) for z in (a, b, a + b))
    return math.prod(signs) * np.exp(UFUNCS["betaln"](a, b))


def _expit(a: Any) -> Any:
    rising = np.exp(np.minimum(a, 0))
    return rising / (rising + np.exp(-np.maximum(0, a)))


def digamma(a: Any) -> Any:
    """ψ(a), by reflection, recurrence and its asymptotic series.

    See Abramowitz and Stegun, Handbook of Mathematical Functions, 6.3.5, 7 and 18.
    """
    z = np.where(a < 0, 1 - a, a)
    s = 1 / (z + 12) ** 2
    series = s * np.polyval([1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12], s)
    psi = np.log(z + 12) - 0.5 / (z + 12) - series - sum(1 / (z + k) for k in range(12))
    return np.where(a < 0, psi - math.pi / np.tan(math.pi * a), psi)


_OPERATORS = {
    "add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv",
    "negative": "neg", "positive": "pos", "absolute": "abs",
    "power": "pow", "float_power": "pow", "floor_divide": "floordiv",
    "remainder": "mod", "less": "lt", "less_equal": "le", "greater": "gt",
    "greater_equal": "ge", "equal": "eq", "not_equal": "ne", "invert": "invert",
    "logical_not": "invert", "logical_and": "and_", "bitwise_and": "and_",
    "logical_or": "or_", "bitwise_or": "or_", "logical_xor": "xor",
    "bitwise_xor": "xor",
}  # fmt: skip
# Ufuncs by name, as functions of single traced values.
UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, symbol) for name, symbol in _OPERATORS.items()},
    "conjugate": lambda a: a,
    "square": lambda a: a * a,
    "reciprocal": lambda a: 1 / a,
    "exp2": lambda a: 2**a,
    "exp10": lambda a: 10**a,
    "log2": lambda a: np.log(a) / math.log(2),
    "log10": lambda a: np.log(a) / math.log(10),
    "hypot": lambda a, b: np.sqrt(a * a + b * b),
    "logaddexp": _logaddexp,
    "logaddexp2": lambda a, b: (
        _logaddexp(a * math.log(2), b * math.log(2)) / math.log(2)
    ),
    **dict.fromkeys(("deg2rad", "radians"), lambda a: a * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda a: a * (180 / math.pi)),
    "clip": lambda a, low, high: np.minimum(np.maximum(a, low), high),
    "fmax": lambda a, b: np.where((a >= b) | np.isnan(b), a, b),
    "fmin": lambda a, b: np.where((a <= b) | np.isnan(b), a, b),
    "sign": _sign,
    "signbit": lambda a: a < 0,
    "copysign": lambda a, b: np.where(b < 0, -abs(a), abs(a)),
    "heaviside": lambda a, b: np.where(a == 0, b, (_sign(a) + 1) / 2),
    "ceil": lambda a: -np.floor(-a),
    "trunc": _trunc,
    "rint": _rint,
    "fmod": lambda a, b: a - b * _trunc(a / b),
    "isnan": lambda a: a != a,
    "isinf": lambda a: abs(a) == math.inf,
    "isfinite": lambda a: abs(a) < math.inf,
    "expit": _expit,
    "log_expit": lambda a: -_logaddexp(0, -a),
    "logit": lambda a: np.log(a / (1 - a)),
    "ndtr": lambda a: (a * -math.sqrt(0.5)).erfc() / 2,
    "psi": digamma,
    "beta": _beta,
    "betaln": lambda a, b: a.gammaln() + b.gammaln() - (a + b).gammaln(),
    "xlogy": lambda a, b: np.where((a == 0) & (b <= 0), 0, a * np.log(b)),
    "xlog1py": lambda a, b: np.where((a == 0) & (b <= -1), 0, a * np.log1p(b)),
    "entr": lambda a: -UFUNCS["xlogy"](a, a),
    "rel_entr": lambda a, b: np.where((a == 0) & (b >= 0), 0, a * np.log(a / b)),
}


def _objects(a: Any) -> Any:
    return np.array(a, dtype=object)


def _is_constant(a: Any) -> bool:
    return np.asarray(a).dtype != object


def matmul(a: Any, b: Any) -> Any:
    """``a @ b``, in a time that the zeros of a constant matrix do not add to."""
    a, b = np.asarray(a), np.asarray(b)
    if _is_constant(b) and b.ndim == 2 and a.ndim in (1, 2):
        return matmul(b.T, a.T).T
    sparse = _is_constant(a) and a.ndim == 2 and not a.all()
    if not sparse or b.ndim not in (1, 2) or a.shape[1] != len(b):
        return a @ b
    rows = [(row[row != 0] * b[row != 0].T).sum(-1) for row in a]
    # An undefined entry of b spoils every row, as it does on numbers.
    return _objects(rows) + np.zeros(len(b)) @ b


def _dot(a: Any, b: Any, out: None = None) -> Any:
    if np.ndim(a) in (1, 2) and np.ndim(b) in (1, 2):
        return matmul(a, b)
    return np.dot(_objects(a), _objects(b))


def _like(value: float) -> Callable[..., Any]:
    return lambda a, dtype=None, shape=None: _full_like(a, value, dtype, shape)


def _full_like(a: Any, fill_value: Any, dtype: Any = None, shape: Any = None) -> Any:
    shape = np.shape(a) if shape is None else shape
    if np.dtype(dtype).kind in "biu":  # for masks and indices, which are never traced
        return np.full(shape, fill_value, dtype)
    return np.broadcast_to(_objects(fill_value), shape).copy()


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


def _piecewise(x: Any, condlist: Any, funclist: Any) -> Any:
    conditions = condlist if isinstance(condlist, list | tuple) else [condlist]
    pieces = [piece(x) if callable(piece) else piece for piece in funclist]
    rest = pieces.pop() if len(pieces) > len(conditions) else 0.0
    return _select(conditions[::-1], pieces[::-1], rest)


def _interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    """fp[0], plus each segment's slope times the length of it that lies below x."""
    if period is not None:
        order = np.argsort(np.mod(xp, period))
        x, xp, fp = x % period, np.mod(xp, period)[order], np.take(fp, order)
        xp, fp = [xp[-1] - period, *xp, xp[0] + period], [fp[-1], *fp, fp[0]]
    if len(xp) != len(fp) or (_is_constant(xp) and np.any(np.diff(xp) < 0)):
        raise ValueError("in np.interp, xp must increase and be as long as fp")
    inside, reached = np.maximum(x, xp[0]), xp[0]
    y = fp[0] + 0 * np.minimum(inside, xp[-1])
    for k in range(1, len(xp)):
        width, rise = xp[k] - xp[k - 1], fp[k] - fp[k - 1]
        if _is_constant(width) and width == 0:
            y = y + rise * np.greater_equal(x, xp[k])
        else:
            before, reached = reached, np.minimum(inside, xp[k])
            y = y + rise / width * (reached - before)
    y = y if left is None else np.where(np.less(x, xp[0]), left, y)
    return y if right is None else np.where(np.greater(x, xp[-1]), right, y)


def _sort(a: Any, axis: int | None = -1, kind: Any = None) -> Any:
    """Odd-even transposition sort, whose comparisons do not depend on the data."""
    a, axis = (a.flatten(), 0) if axis is None else (a.copy(), axis)
    rows = np.moveaxis(a, axis, 0)
    for sweep in range(len(rows)):
        low, high = rows[sweep % 2 : -1 : 2], rows[sweep % 2 + 1 :: 2]
        low[:], high[:] = np.minimum(low, high), np.maximum(high, low)
    return a


def _median(a: Any, axis: int | None = None) -> Any:
    rows = np.moveaxis(_sort(a, axis), axis or 0, 0)
    return (rows[(len(rows) - 1) // 2] + rows[len(rows) // 2]) / 2


def _average(a: Any, axis: int | None = None, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(a, axis)
    if axis is not None and np.ndim(weights) == 1:
        return np.moveaxis(a, axis, -1) @ weights / np.sum(weights)
    return np.sum(np.multiply(a, weights), axis) / np.sum(weights, axis)


def _gradient(f: Any, *spacing: Any, edge_order: Any = 1) -> Any:
    if f.ndim != 1:
        raise TypeError("only a vector has a rule")
    return np.gradient(np.eye(len(f)), *spacing, axis=0, edge_order=edge_order) @ f


def _linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    shares = np.linspace(0, 1, num, endpoint)
    return start + np.multiply.outer(shares, np.subtract(stop, start))


def _nan_to_num(x: Any, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    largest = np.finfo(float).max
    high = largest if posinf is None else posinf
    low = -largest if neginf is None else neginf
    return _select([x != x, x == math.inf, x == -math.inf], [nan, high, low], x)


def _copyto(dst: Any, src: Any, casting: Any = None, where: Any = True) -> None:
    dst[...] = np.where(where, src, dst)


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    over = {"axis": axis, "keepdims": keepdims}
    if ord in (None, "fro"):
        return np.sqrt(np.sum(x * x, **over))
    if np.size(axis) != 1 or (axis is None and x.ndim != 1):
        raise TypeError("of matrix norms, only that of Frobenius has a rule")
    if ord == 2:
        return _norm(x, **over)
    if abs(ord) == math.inf:
        return (np.max if ord > 0 else np.min)(abs(x), **over)
    if ord == 0:
        return np.sum(x != 0, **over)
    return np.sum(abs(x) ** ord, **over) ** (1 / ord)


def _size(a: Any) -> int:
    if np.ndim(a) != 2 or len(a) != len(a[0]):
        raise ValueError(f"np.linalg needs one square matrix, got shape {np.shape(a)}")
    return len(a)


def _eliminate(rows: list[Any]) -> Any:
    """Gaussian elimination with partial pivoting, in place; the sign of the swaps."""
    sign: Any = 1.0
    for k in range(len(rows)):
        for i in range(k + 1, len(rows)):
            if _is_constant(rows[i][k]) and rows[i][k] == 0:
                continue
            swap, upper, lower = abs(rows[i][k]) > abs(rows[k][k]), rows[k], rows[i]
            rows[k], rows[i] = np.where(swap, [lower, upper], [upper, lower])
            sign = np.where(swap, -sign, sign)
        for row in rows[k + 1 :]:
            if not (_is_constant(row[k]) and row[k] == 0):
                row[k + 1 :] -= np.divide(row[k], rows[k][k]) * rows[k][k + 1 :]
    return sign


def _solve(a: Any, b: Any) -> Any:
    n = _size(a)
    if _is_constant(a):
        return np.linalg.inv(a) @ b
    rows = list(np.column_stack([a, b]))
    _eliminate(rows)
    x = np.zeros_like(a, shape=(n, len(rows[0]) - n))
    for k in reversed(range(n)):
        x[k] = (rows[k][n:] - (rows[k][k + 1 : n] * x[k + 1 :].T).sum(1)) / rows[k][k]
    return x.reshape(np.shape(b))


def _det(a: Any) -> Any:
    n = _size(a)
    if n == 1:
        return a[0, 0]
    if n <= 4:  # Laplace's expansion needs no pivot, so holds at a singular matrix too.
        return sum((-1) ** j * a[0, j] * _det(np.delete(a[1:], j, 1)) for j in range(n))
    rows = list(a.copy())
    return _eliminate(rows) * math.prod(rows[k][k] for k in range(n))


def _cholesky(a: Any, upper: bool = False) -> Any:
    a, factor = a.T if upper else a, np.zeros_like(a)
    for j in range(_size(a)):
        column = a[j:, j] - (factor[j:, :j] * factor[j, :j]).sum(1)
        factor[j, j] = np.sqrt(column[0])
        factor[j + 1 :, j] = column[1:] / factor[j, j]
    return factor.T if upper else factor


# Functions of whole arrays. Any other runs NumPy's own code, which suits those that
# only move entries about or call ufuncs.
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.zeros_like: _like(0.0),
    np.empty_like: _like(0.0),
    np.ones_like: _like(1.0),
    np.full_like: _full_like,
    np.copyto: _copyto,
    np.insert: lambda arr, obj, values, axis=None: np.insert(
        _objects(arr), obj, _objects(values), axis
    ),
    np.dot: _dot,
    np.vdot: lambda a, b: matmul(np.ravel(a), np.ravel(b)),
    np.select: _select,
    np.piecewise: _piecewise,
    np.interp: _interp,
    np.sort: _sort,
    np.median: _median,
    np.average: _average,
    np.gradient: _gradient,
    np.linspace: _linspace,
    np.nan_to_num: _nan_to_num,
    np.nanmax: lambda a, axis=None: np.fmax.reduce(a, axis),
    np.nanmin: lambda a, axis=None: np.fmin.reduce(a, axis),
    np.nanmean: lambda a, axis=None: np.nansum(a, axis) / np.sum(a == a, axis),
    np.count_nonzero: lambda a, axis=None: np.sum(1.0 * (a != 0), axis),
    np.isclose: lambda a, b, rtol=1e-5, atol=1e-8: (
        abs(np.subtract(a, b)) <= atol + rtol * np.abs(b)
    ),
    np.linalg.norm: _norm,
    np.linalg.solve: _solve,
    np.linalg.inv: lambda a: _solve(a, np.eye(len(a))),
    np.linalg.det: _det,
    np.linalg.slogdet: lambda a: (np.sign(det := _det(a)), np.log(abs(det))),
    np.linalg.cholesky: _cholesky,
}
