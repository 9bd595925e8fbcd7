"""Slopes where the chain rule meets zero times infinity, and on random expressions."""

import numpy as np
import pytest
from scipy import special

from optimal_strategies import control
from optimal_strategies._autodiff.graph import Graph, arguments
from optimal_strategies._autodiff.reverse import reverse
from optimal_strategies._autodiff.routine import MachineCode, call
from optimal_strategies._autodiff.tracer import Tape


def graph_of(function, size):
    tape = Tape()
    return Graph.of(tape, np.ravel(function(arguments(tape, 0, size))))


def run(graph, varying):
    """The outputs, on which both back ends agree to the bit."""
    outs = np.empty((2, len(graph.outputs)))
    for quick, out in zip((True, False), outs, strict=True):
        code = MachineCode(graph, quick)
        call(code.address, np.array(varying, dtype=float), np.empty(0), out)
    np.testing.assert_array_equal(*outs)
    return outs[0]


def value_and_gradient(function, x):
    graph = graph_of(function, len(x))
    (value,) = run(graph, x)
    return value, run(reverse(graph, len(x), 1, ()), [*x, value, 1.0])


norm = np.linalg.norm
AT_ZERO = {
    "a power above one": (lambda x: (x[0] ** 1.5 - 1) ** 2 + x[1], [0, 1]),
    "a root times its operand": (lambda x: 3 * x[0] * np.sqrt(x[0]), [0, 0]),
    "a signed power": (lambda x: x[0] * abs(x[0]) ** 0.3, [0, 0]),
    "quadratic drag": (lambda x: (norm(x) * x + x).sum(), [1, 1]),
    "a squared speed": (lambda x: np.cos(np.hypot(*x) ** 2) + norm(2 * x) ** 3, [0, 0]),
    "a weighted norm": (lambda x: np.sqrt(x[0] ** 2 / 2 + 3 * x[1] ** 2) ** 2, [0, 0]),
    "a bare root": (lambda x: np.sqrt(x[0]), [np.inf, 0]),
    "an untaken branch": (lambda x: np.where(x[0] > 0, np.log(x[0]), x[1]), [0, 1]),
    "a clipped root": (lambda x: np.sqrt(np.maximum(x[0] - 1, 0)), [0, 0]),
    "an overflow": (lambda x: 1 / (1 + np.exp(1000 - x[0])), [0, 0]),
    "a tie": (lambda x: np.logaddexp(*x) + special.expit(x[0]), [0.75, 0.5]),
    "a table's first knot": (lambda x: np.interp(x[0], [0, 1, 2], [0, 3, 4]), [3, 0]),
    "a knot": (lambda x: np.interp(x[0], [-1, 0, 1], [0, 2, 4]), [2, 0]),
}


@pytest.mark.parametrize(("function", "slopes"), AT_ZERO.values(), ids=AT_ZERO)
def test_slopes_at_zero(function, slopes):
    assert value_and_gradient(function, [0, 0])[1].tolist() == slopes


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.sqrt(x[0]) ** 2,
        lambda x: np.sqrt(x[0]) * np.sqrt(4 * x[0]),
        lambda x: np.maximum(np.cos(np.sqrt(x[0])), 0),
        lambda x: np.sign(x[0]) * np.sqrt(abs(x[0])),
    ],
)
def test_a_limit_that_is_not_zero_is_never_reported_as_zero(function):
    assert not np.isfinite(value_and_gradient(function, [0])[1][0])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: control.maximum(0, np.sqrt(-0.5 + 0 * x)),
        lambda x: np.maximum(np.log(x), 0),
        lambda x: np.minimum(0, np.log(x)),
        lambda x: np.clip(np.log(x), 0, 1),
        lambda x: np.sign(np.log(x)),
        lambda x: 0 * np.log(x),
        lambda x: np.array([[1.0, 0.0]]) @ np.append(x, np.sqrt(x)),
    ],
)
def test_what_is_undefined_stays_undefined(function):
    assert np.isnan(run(graph_of(function, 1), [-1.0])).all()


def test_repeated_and_unused_work_is_dropped():
    def model(x):
        np.cos(x[1])
        return [np.exp(x[0] * x[1]) + 1 * np.exp(x[1] * x[0]) + 0 * np.sin(x[0])]

    assert str(graph_of(model, 2)).splitlines() == [
        "v0 = x[0]",
        "v1 = x[1]",
        "v2 = multiply(v0, v1)",
        "v3 = exp(v2)",
        "v4 = add(v3, v3)",
        "return v4",
    ]


def test_the_zeros_of_a_constant_matrix_cost_nothing():
    band = np.eye(200) * 2 - np.eye(200, k=1)
    assert len(graph_of(lambda x: band @ np.sqrt(x), 200).nodes) < 10 * 200


def test_a_graph_compiled_in_parts_has_the_same_values_and_slopes():
    x = np.linspace(0.1, 1, 40)
    gaps = np.subtract.outer(x, 2 * x)
    value, slopes = value_and_gradient(
        lambda x: np.sin(np.subtract.outer(x, 2 * x)).sum(), x
    )
    assert value == pytest.approx(np.sin(gaps).sum(), rel=1e-12)
    assert slopes == pytest.approx(np.cos(gaps).sum(1) - 2 * np.cos(gaps).sum(0))


EXTREMES = {
    "logaddexp": lambda x: np.logaddexp(np.log(x[0]), np.log(x[1])),
    "interp": lambda x: np.interp(1 / x[0], [-1, 0, 2], [1, 3, -2]),
    "heaviside": lambda x: np.heaviside(1 / x[0], 0.5),
    "rel_entr": lambda x: special.rel_entr(x[0], x[1]),
    "beta": lambda x: special.beta(x[0] + 800, x[1] - 0.5),
}


@pytest.mark.parametrize("function", EXTREMES.values(), ids=EXTREMES)
def test_an_infinite_or_huge_step_on_the_way_leaves_the_value_of_numpy(function):
    with np.errstate(all="ignore"):
        expected = function(np.zeros(2))
    assert run(graph_of(function, 2), [0, 0])[0] == pytest.approx(expected, rel=1e-10)


FORMS = """
{}+{} {}-{} {}*{} {}/{} {}**2 {}**1.5 abs({})**{} {}%0.7 0*{} np.sqrt({}) np.log({})
np.exp(-{}**2) np.sin({}) np.tanh({}) np.arcsin({}) np.arctan2({},{}) np.hypot({},{})
np.maximum({},{}) control.minimum({},{}) control.maximum({},{}) np.clip({},-0.5,{})
np.where({}>{},{},{}) control.where(({}>0)&({}<1),{},{}) ((x>{})+({}>1))*1.0
np.sign({}) np.floor({}) np.round({},1) np.nan_to_num({},posinf=1,neginf=-1)
np.logaddexp({},{}) special.expit({}) control.erf({}) np.interp({},[-1,0,2],[1,3,-2])
np.sum({}*x) np.max({}+x) np.sort({}*x) np.cumsum({}+x) np.linalg.norm({}*x)
np.linalg.solve(4*np.eye(3)+np.outer(np.tanh({}*x),[1,0,2]),x)
"""


def random_expression(rng, depth):
    """An expression in the vector x, whose value is a number or a vector."""
    if depth == 0:
        return rng.choice(["x", "x[::-1]", "x[0]", "x[1]", "(0.3-x[2])", "(x*1.7)"])
    form = rng.choice(FORMS.split())
    parts = [random_expression(rng, rng.integers(depth)) for _ in form.split("{}")[1:]]
    return f"({form.format(*parts)})"


@pytest.mark.parametrize("seed", range(60))
def test_random_expressions_match_numpy_and_differences(seed):
    rng = np.random.default_rng(seed)
    source = f"lambda x: np.sum({random_expression(rng, 4)})"
    function, x = eval(source), rng.uniform(-1, 2, 3)
    control.Problem(lambda x: x, function, x, 1.0)  # the check on numbers accepts it
    value, slopes = value_and_gradient(function, x)
    with np.errstate(all="ignore"):
        expected, steps = function(x), 1e-6 * np.eye(3)
        differences = [(function(x + h) - function(x - h)) / 2e-6 for h in steps]
    np.testing.assert_allclose(value, expected, 1e-10, 1e-12, err_msg=source)
    if np.isfinite(expected):
        np.testing.assert_allclose(slopes, differences, 1e-5, 1e-6, err_msg=source)
