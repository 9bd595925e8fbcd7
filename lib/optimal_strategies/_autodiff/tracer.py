"""Tracing by operator overloading: numbers that write what is done to them on a tape.

NumPy hands its calls on them to ``__array_ufunc__`` and ``__array_function__`` (NEP 13
and NEP 18), which look them up in `numpy_rules`.
"""

import functools
import math
import numbers
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from .numpy_rules import FUNCTIONS, PRIMITIVES, UFUNCS, matmul

# (operation, operands...), where an operand is the position of an earlier node. The two
# leaves are ("constant", value) and ("argument", array, index).
Node = tuple[Any, ...]
LEAVES = ("constant", "argument")
COMPARISONS = ("less", "at_most", "equal")
# The operations that are not defined for every real operand.
_PARTIAL = {
    "divide", "sqrt", "pow", "log", "log1p", "asin", "acos", "acosh", "atanh",
    "tgamma", "lgamma",
}  # fmt: skip
BUILD_ADVICE = (
    "build arrays with np.stack, np.block or np.zeros_like(x), not np.array or a list"
)


class TracingError(TypeError):
    """A function did something that a computational graph cannot hold."""


class Tape:
    """The operations met so far, each held once.

    Zero times an undefined value stays undefined, unless the tape is told that all its
    values are `finite`.
    """

    def __init__(self, finite: bool = False) -> None:
        self.nodes: list[Node] = []
        self.scalars: dict[Node, Scalar] = {}
        self._finite = finite
        self._partial: list[bool] = []

    def write(self, node: Node) -> "Scalar":
        """The scalar that stands for `node`."""
        scalar = self.scalars.get(node)
        if scalar is None:
            scalar = self.scalars[node] = Scalar(self, len(self.nodes))
            self.nodes.append(node)
        return scalar

    def lift(self, value: Any) -> "Scalar":
        """`value`, a number or a scalar of this tape, as a scalar."""
        if isinstance(value, Scalar):
            if value.tape is not self:
                raise TracingError(
                    "a value was kept from an earlier call; compute it afresh each time"
                )
            if type(value) is Condition:
                return self.scalars[self.nodes[value.index]]
            return value
        if not isinstance(value, (float, int, numbers.Real, np.bool_)):
            if isinstance(value, np.ndarray) and value.ndim == 0:
                return self.lift(value.item())
            raise TracingError(f"expected a real number, got {value!r:.40}")
        scalar = self.write(("constant", float(value)))
        scalar.value = float(value)
        return scalar

    def apply(self, operation: str, *operands: Any) -> "Scalar":
        """The primitive `operation` of numbers and scalars."""
        return self.write((operation, *[self.lift(x).index for x in operands]))

    def is_defined(self, scalar: "Scalar") -> bool:
        """Whether `scalar` is a real number for all arguments, overflow aside."""
        if self._finite:
            return True
        partial = self._partial
        for node in self.nodes[len(partial) : scalar.index + 1]:
            if node[0] in LEAVES or node[0] in COMPARISONS:
                partial.append(not math.isfinite(node[1]))
            elif node[0] == "divide" and self.scalars[self.nodes[node[2]]].value:
                partial.append(partial[node[1]] or partial[node[2]])
            else:
                partial.append(node[0] in _PARTIAL or any(partial[i] for i in node[1:]))
        return not partial[scalar.index]


def _operator(rule: Callable[[Any, Any], Any], swap: bool = False) -> Any:
    """A method that hands `rule` two scalars, entry by entry for an array."""

    def method(self: "Scalar", other: Any) -> Any:
        if not (type(other) is type(self) is Scalar and other.tape is self.tape):
            if isinstance(other, np.ndarray | list | tuple):
                each = np.frompyfunc(functools.partial(method, self), 1, 1)
                return _traced(each(_plain(other)))
            self, other = self.tape.lift(self), self.tape.lift(other)
        return rule(other, self) if swap else rule(self, other)

    return method


def _operators(rule: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return _operator(rule), _operator(rule, swap=True)


def _add(a: "Scalar", b: "Scalar") -> "Scalar":
    if a.value == 0:
        return b
    if b.value == 0:
        return a
    i, j = a.index, b.index
    return a.tape.write(("add", i, j) if i < j else ("add", j, i))


def _subtract(a: "Scalar", b: "Scalar") -> "Scalar":
    if b.value == 0:
        return a
    return -b if a.value == 0 else a.tape.write(("subtract", a.index, b.index))


def _multiply(a: "Scalar", b: "Scalar") -> "Scalar":
    if a.value is not None or b.value is not None:
        if a.value is not None and b.value is not None:
            return a.tape.lift(a.value * b.value)
        if b.value == 1 or (a.value == 0 and a.tape.is_defined(b)):
            return a
        if a.value == 1 or (b.value == 0 and a.tape.is_defined(a)):
            return b
    i, j = a.index, b.index
    return a.tape.write(("multiply", i, j) if i < j else ("multiply", j, i))


def _divide(a: "Scalar", b: "Scalar") -> "Scalar":
    return a if b.value == 1 else a.tape.write(("divide", a.index, b.index))


def _power(a: "Scalar", b: "Scalar") -> "Scalar":
    """Small whole powers become products, by repeated squaring."""
    n = b.value
    if n is None or abs(n) > 16 or (n % 1 and abs(n) != 0.5):
        return a.tape.write(("pow", a.index, b.index))
    if n < 0:
        return 1 / a**-n
    if n == 0.5:
        return a.tape.apply("sqrt", a)
    if n == 0:
        return a.tape.lift(1)
    half = a ** (n // 2)
    return half * half * a if n % 2 else half * half


def _comparison(operation: str) -> Callable[["Scalar", "Scalar"], "Condition"]:
    return lambda a, b: _condition(a.tape.write((operation, a.index, b.index)))


def _condition(scalar: "Scalar") -> "Condition":
    return Condition(scalar.tape, scalar.index)


def _truth(value: Any) -> Any:
    """Whether `value` is not zero."""
    return value if type(value) is Condition else value != 0


def _logical(rule: Callable[[Any, Any], Any]) -> Any:
    """An operator on conditions, from its `rule` for zeros and ones."""

    def method(self: "Scalar", other: Any) -> Any:
        if isinstance(other, np.ndarray | list | tuple):
            return _entrywise(lambda entry: method(self, entry), other)
        return _condition(rule(*(self.tape.lift(_truth(x)) for x in (self, other))))

    return method


def _array_ufunc(_: Any, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    """Apply `ufunc`, or its `method` such as reduce, to traced and plain `inputs`."""
    single = all(type(x) is Scalar or isinstance(x, float) for x in inputs)
    if single and method == "__call__" and not options and ufunc.__name__ in PRIMITIVES:
        return _entry(ufunc, *inputs)  # by far the commonest call
    out = options.pop("out", [None])[0]
    for name in ("dtype", "casting", "subok", "order"):
        options.pop(name, None)
    operands = [_plain(x) for x in inputs]
    if ufunc is np.matmul:
        result = matmul(*operands)
        result = _traced(result) != 0 if all(map(_is_mask, inputs)) else result
    elif ufunc.__name__ in ("vecdot", "matvec", "vecmat"):
        result = ufunc(*operands, **options)
    elif method == "__call__":
        wanted = options.pop("where", True)
        if ufunc is np.add and all(map(_is_mask, inputs)) and any(map(np.ndim, inputs)):
            ufunc = np.logical_or
        result = _loop(ufunc)(*operands, **options)
        if wanted is not True:
            result = where(wanted, result, math.nan if out is None else out)
    else:
        if ufunc in (np.add, np.multiply) and method != "at":
            operands[0] = np.asarray(operands[0] * 1)  # conditions count as numbers
        if method == "reduce" and ufunc.identity is not None:
            options.setdefault("initial", ufunc.identity)
        if is_traced(options.get("where")):
            neutral = options["initial"] if ufunc.identity is None else ufunc.identity
            operands[0] = _plain(where(options.pop("where"), operands[0], neutral))
        result = getattr(_loop(ufunc), method)(*operands, **options)
    # `total += x` cannot fill an array of floats, but it can rebind the name.
    if out is None or out.dtype != object:
        return _traced(result)
    out[...] = result
    return out.view(TracedArray)


@functools.lru_cache(maxsize=256)
def _loop(ufunc: Any) -> Any:
    """`ufunc` for arrays of objects, each traced or plain."""
    name = ufunc.__name__
    if ufunc in (np.add, np.multiply) or name.endswith("(vectorized)"):
        return ufunc
    if name not in UFUNCS and name not in PRIMITIVES:
        raise _no_rule(name)
    return np.frompyfunc(functools.partial(_entry, ufunc), ufunc.nin, 1, identity=None)


def _entry(ufunc: Any, *values: Any) -> Any:
    """`ufunc` of single values."""
    for value in values:
        if isinstance(value, Scalar):
            rule, lift = _rule(ufunc.__name__), value.tape.lift
            return rule(*[x if isinstance(x, Scalar) else lift(x) for x in values])
    return ufunc(*[x if isinstance(x, bool | np.bool_) else float(x) for x in values])


def _rule(name: str) -> Callable[..., Any]:
    if name in UFUNCS:
        return UFUNCS[name]
    return lambda a, *others: a.tape.apply(PRIMITIVES[name], a, *others)


def _array_function(_: Any, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """Apply NumPy's `func` by its rule, or else by NumPy's own code."""
    try:
        if func is np.where:
            return where(*args)
        if func is np.dot and all(map(_is_mask, args)) and all(map(np.ndim, args)):
            return np.matmul(*args)
        if func in FUNCTIONS:
            return _traced(FUNCTIONS[func](*map(_operand, args), **kwargs))
        return _traced(np.empty(0).__array_function__(func, [np.ndarray], args, kwargs))
    except (TypeError, AttributeError) as error:
        name = f"{func.__module__}.{func.__name__}"
        raise _no_rule(f"this call of {name}") from error


def _no_rule(name: str) -> TracingError:
    return TracingError(
        f"there is no rule for {name}; write it with arithmetic, @, np.where, "
        "np.interp, elementary functions, and np.linalg.solve, det, norm or cholesky"
    )


class Scalar:
    """Stands for a number; its `value` is known only if it is a constant."""

    __slots__ = ("index", "tape", "value")

    def __init__(self, tape: Tape, index: int) -> None:
        self.tape, self.index = tape, index
        self.value: float | None = None

    __array_ufunc__, __array_function__ = _array_ufunc, _array_function
    __add__ = __radd__ = _operator(_add)
    __mul__ = __rmul__ = _operator(_multiply)
    __sub__, __rsub__ = _operators(_subtract)
    __truediv__, __rtruediv__ = _operators(_divide)
    __pow__, __rpow__ = _operators(_power)
    __floordiv__, __rfloordiv__ = _operators(lambda a, b: math.floor(a / b))
    __mod__, __rmod__ = _operators(lambda a, b: a - b * (a // b))
    __divmod__, __rdivmod__ = _operators(lambda a, b: (a // b, a % b))
    __lt__, __gt__ = _operators(_comparison("less"))
    __le__, __ge__ = _operators(_comparison("at_most"))
    __eq__ = _operator(_comparison("equal"))
    __ne__ = _operator(lambda a, b: ~(a == b))
    __and__ = __rand__ = _logical(_multiply)
    __or__ = __ror__ = _logical(lambda a, b: a + b - a * b)
    __xor__ = __rxor__ = _logical(lambda a, b: a + b - 2 * a * b)
    __abs__, __floor__ = _rule("fabs"), _rule("floor")
    __ceil__, __trunc__ = _rule("ceil"), _rule("trunc")
    shape, ndim, size = (), 0, 1
    T = real = property(lambda self: self)

    def __neg__(self) -> "Scalar":
        if self.value is not None:
            return self.tape.lift(-self.value)
        return self.tape.write(("negate", self.index))

    def __pos__(self) -> "Scalar":
        return self

    def __invert__(self) -> "Condition":
        return _condition(1 - _truth(self))

    def __round__(self, decimals: int | None = None) -> Any:
        scale = 10.0 ** (decimals or 0)
        return np.rint(self * scale) / scale

    def __deepcopy__(self, _: Any) -> "Scalar":
        return self

    def __bool__(self) -> NoReturn:
        raise TracingError(
            "Python cannot branch on the state or an input; write np.where(condition, "
            "a, b), np.maximum, np.minimum, & and | for if, max, min, and, or. If it "
            f"was NumPy that branched, {BUILD_ADVICE}"
        )

    def __float__(self) -> NoReturn:
        raise TracingError(
            "the state and inputs cannot become floats; write np.exp for math.exp and "
            f"so on, leave out float and dtype=float, and {BUILD_ADVICE}; for "
            "np.zeros(n), write np.zeros_like(x, shape=n)"
        )

    def __index__(self) -> NoReturn:
        raise TracingError(
            "the state and inputs cannot serve as an index, a key or a count; choose "
            "with np.where, np.select or np.interp, write np.trunc for int, and keep "
            "sizes out of inputs"
        )

    __hash__ = __index__

    def __repr__(self) -> str:
        return f"<traced value {self.index}>"

    def __format__(self, _: str) -> str:
        return repr(self)


class Condition(Scalar):
    """A scalar that stands for False or True, as 0 or 1."""

    __slots__ = ()


class TracedArray(np.ndarray):
    """An array of scalars and plain numbers, on which NumPy's functions are traced."""

    __array_ufunc__, __array_function__ = _array_ufunc, _array_function
    __array_priority__ = 1.0

    def __getitem__(self, key: Any) -> Any:
        try:
            return super().__getitem__(key)
        except IndexError:
            if not is_traced(key):
                raise
        raise TracingError(
            "a mask or an index that depends on the state or an input cannot pick "
            "entries out; write np.where(mask, a, b), and np.where(mask, a, 0).sum() "
            "for a[mask].sum()"
        )

    def __setitem__(self, key: Any, value: Any) -> None:
        if is_traced(key):
            if not _is_mask(key) or np.ndim(value) > self.ndim - np.ndim(key):
                self[key]  # raises, with advice
            mask = np.reshape(key, key.shape + (1,) * (self.ndim - key.ndim))
            key, value = ..., where(mask, value, self)
        super().__setitem__(key, value)

    def __matmul__(self, other: Any) -> Any:
        return np.matmul(self, other)  # SciPy's sparse matrices would take it over

    def astype(self, dtype: Any, *_: Any, **__: Any) -> Any:  # type: ignore[override]
        kind = np.dtype(dtype).kind
        if kind == "b":
            return _entrywise(_truth, self)
        return np.trunc(self) if kind in "iu" and not _is_mask(self) else self * 1.0

    def round(self, decimals: int = 0, out: None = None) -> Any:  # type: ignore[override]
        return _entrywise(lambda entry: round(entry, decimals), self)

    def sort(self, axis: int = -1) -> None:  # type: ignore[override]
        self[...] = np.sort(self, axis)


def _as_array(name: str) -> Callable[..., Any]:
    def method(self: Scalar, *args: Any, **options: Any) -> Any:
        return _traced(getattr(_operand(self, 0), name)(*args, **options))

    return method


# On a plain array of objects np.sqrt calls each entry's method sqrt, and so on.
for _name in {*PRIMITIVES, *UFUNCS}:
    setattr(Scalar, _name, _rule(_name))
# A scalar also has the methods of a NumPy float.
_METHODS = "all any astype clip copy item max mean min prod reshape round squeeze sum"
for _name in _METHODS.split():
    setattr(Scalar, _name, _as_array(_name))


def is_traced(value: Any) -> bool:
    """Whether `value` is, or holds, what a function is given while it is traced."""
    if isinstance(value, list | tuple):
        return any(map(is_traced, value))
    if isinstance(value, np.ndarray):
        return value.dtype == object and any(map(is_traced, value.flat))
    return isinstance(value, Scalar)


def _is_mask(value: Any) -> bool:
    entries = np.asarray(value).flat
    return all(isinstance(entry, Condition | bool | np.bool_) for entry in entries)


def _plain(value: Any) -> Any:
    """`value` as an array that NumPy will not hand back to us."""
    if isinstance(value, np.matrix | np.ma.MaskedArray):
        raise TracingError(
            f"a {type(value).__name__} changes what operators mean; use np.asarray of "
            "it, with @ for a matrix product"
        )
    return value.toarray() if hasattr(value, "toarray") else np.asarray(value)


def _traced(result: Any) -> Any:
    """`result`, with each array of objects as a traced array or a scalar."""
    if type(result) in (list, tuple):
        return type(result)(map(_traced, result))
    if isinstance(result, np.ndarray) and result.dtype == object:
        return result.view(TracedArray) if result.ndim else result.item()
    return result


def _operand(value: Any, dimensions: int = 1) -> Any:
    """A plain array of objects as a traced one; with 0 `dimensions`, a scalar too."""
    if dimensions == 0 or (isinstance(value, np.ndarray) and value.dtype == object):
        return np.asarray(value).view(TracedArray)
    return value


def _entrywise(function: Callable[..., Any], *operands: Any) -> Any:
    return _traced(np.frompyfunc(function, len(operands), 1)(*map(_plain, operands)))


def _choose(condition: Any, a: Any, b: Any) -> Any:
    if not isinstance(condition, Scalar):
        return a if condition else b
    chosen = condition.tape.apply("where", _truth(condition), a, b)
    return _condition(chosen) if type(a) is type(b) is Condition else chosen


def _dispatch(ufunc: Any, *operands: Any) -> Any:
    """`ufunc`, even of traced values that a list or a plain array hides from NumPy."""
    if any(np.asarray(operand).dtype == object for operand in operands):
        return _array_ufunc(None, ufunc, "__call__", *operands)
    return ufunc(*operands)


def erf(x: Any) -> Any:
    """The error function, as ``scipy.special.erf``.

    Parameters
    ----------
    x : number, array or list
        Plain or traced.

    Returns
    -------
    number or array
        (2/√π) times the integral of exp(-s²) from 0 to `x`.
    """
    import scipy.special

    return _dispatch(scipy.special.erf, x)


def maximum(a: Any, b: Any) -> Any:
    """The larger of two values, entry by entry, as ``np.maximum``.

    Parameters
    ----------
    a, b : number, array or list
        Plain or traced.

    Returns
    -------
    number or array
        NaN where either is NaN.
    """
    return _dispatch(np.maximum, a, b)


def minimum(a: Any, b: Any) -> Any:
    """The smaller of two values, entry by entry, as ``np.minimum``.

    Parameters
    ----------
    a, b : number, array or list
        Plain or traced.

    Returns
    -------
    number or array
        NaN where either is NaN.
    """
    return _dispatch(np.minimum, a, b)


def where(condition: Any, a: Any, b: Any) -> Any:
    """Choose between two values, entry by entry, as ``np.where``.

    A NaN in the branch not taken harms neither the value nor its gradient. `solve` and
    `gradient` refuse a jump that moves with the state or a control.

    Parameters
    ----------
    condition : bool or array of bool
        Plain or traced. Conditions combine with ``&``, ``|`` and ``~``.
    a, b : number, array or list
        Plain or traced.

    Returns
    -------
    number or array
        `a` where `condition` holds, and `b` elsewhere.

    Examples
    --------
    >>> where(np.array([1, 5]) > 2, 1.0, -1.0).tolist()
    [-1.0, 1.0]
    """
    if any(np.asarray(operand).dtype == object for operand in (condition, a, b)):
        return _entrywise(_choose, condition, a, b)
    return np.where(condition, a, b)[()]
