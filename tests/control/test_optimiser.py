"""The parts of the direct method, and what a user sees while it runs."""

import _thread
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from optimal_strategies import _progress as progress
from optimal_strategies._autodiff import routine
from optimal_strategies.control import (
    Bounded,
    Problem,
    Schedule,
    Simplex,
    evaluate,
    gradient,
    solve,
    solver,
)
from optimal_strategies.control._optimise.active_set import minimise_model
from optimal_strategies.control._optimise.feasible_set import FeasibleSet
from optimal_strategies.control._optimise.lbfgs import CORRELATION_TIME, LBFGS, multiply
from optimal_strategies.control._optimise.starts import other_starts


@pytest.fixture(scope="module")
def mixed():
    inputs = {"a": Bounded(0, 2, mean=0.5), "p": Simplex(3), "b": Bounded(-1, 1)}
    return Problem(
        lambda x, a, p, b: np.sin(x) * a / (1 + x * x) + b**2 * p[0] - p[1],
        lambda x: x**2, 1.0, 2.0, inputs,
    )  # fmt: skip


@pytest.fixture(scope="module")
def singular():
    inputs = {"u": Bounded(-1, 1)}
    return Problem(
        lambda x, u: [x[1], u], None, [0, 1], 5.0, inputs, lambda x: x @ x / 2
    )


def test_controls_that_enter_linearly_are_recognised(mixed):
    assert FeasibleSet(mixed, np.array([2.0])).linear.tolist() == [True] * 4 + [False]


@pytest.mark.parametrize("count", [300, 3000])
def test_a_far_point_is_projected_however_many_entries_must_pass_their_bounds(count):
    problem = Problem(lambda x, u: u, lambda x: x, 0, 1, {"u": Bounded(0, 1, mean=0.1)})
    feasible = FeasibleSet(problem, np.full(count, 1 / count))
    nearest = feasible.project(1e6 * np.arange(count))
    np.testing.assert_allclose(nearest, np.arange(count) >= 0.9 * count, atol=1e-6)


@given(st.integers(0, 10**6), st.integers(6, 20))
def test_a_far_point_is_projected_onto_every_total(mixed, seed, digits):
    rng = np.random.default_rng(seed)
    feasible = FeasibleSet(mixed, 2 * rng.dirichlet([5] * 6))
    metric = 10 ** rng.uniform(-1, 1, 30)
    nearest = feasible.project(rng.normal(size=30) * 10.0**digits, metric)
    spent = np.bincount(feasible.group, nearest * feasible.weight)[:-1]
    np.testing.assert_allclose(spent, feasible.totals, rtol=1e-9)


def learnt(problem, rng, steps):
    """A set, a vector in it, and a model that has seen some steps of a quadratic."""
    feasible = FeasibleSet(problem, 2 * rng.dirichlet([5] * 6))
    vector = feasible.project(rng.normal(size=30))
    root = rng.normal(size=(30, 30))
    curvature = LBFGS(feasible, vector, rng.normal(size=30), feasible.linear)
    for _ in range(steps):
        step = feasible.project(rng.normal(size=30)) - vector
        curvature.update((0 * step, 0 * step), (step, root.T @ root @ step))
    return feasible, vector, curvature


def dense(model):
    matrix = np.empty((30, 30))
    for unit, row in zip(np.eye(30), matrix, strict=True):
        multiply(model.hessian, model.pairs, unit, row)
    return matrix


@given(st.integers(0, 10**6), st.sampled_from([1, 5, 30]))
def test_the_model_is_convex_and_fits_its_latest_step(mixed, seed, steps):
    *_, curvature = learnt(mixed, np.random.default_rng(seed), steps)
    matrix, last = dense(curvature), (steps - 1) % len(curvature.steps)
    np.testing.assert_allclose(matrix, matrix.T, atol=1e-8)
    assert np.linalg.eigvalsh(matrix).min() > 0
    np.testing.assert_allclose(
        matrix @ curvature.steps[last], curvature.changes[last], atol=1e-7
    )


@pytest.mark.parametrize("seed", range(20))
def test_the_model_is_minimised_within_the_allowed_set(mixed, seed):
    rng = np.random.default_rng(seed)
    feasible, vector, curvature = learnt(mixed, rng, seed % 6)
    slope, matrix = rng.normal(size=30) * 10 ** rng.uniform(-1, 2), dense(curvature)
    totals = feasible.weight * (feasible.group == np.arange(7)[:, None])

    def value(point):
        return (slope + matrix @ (point - vector) / 2) @ (point - vector)

    bounds = np.column_stack([feasible.low, feasible.high])
    sums = {"type": "eq", "fun": lambda point: totals @ point - feasible.totals}
    exact = minimize(value, vector, method="SLSQP", bounds=bounds, constraints=sums)
    point, promised = minimise_model(curvature, vector, slope)
    np.testing.assert_allclose(feasible.project(point), point, atol=1e-10)
    assert promised == pytest.approx(-value(point))
    assert promised == pytest.approx(-exact.fun, rel=0.02)


def test_the_initial_matrix_is_an_exponential_kernel_in_each_linear_control(mixed):
    feasible, _, model = learnt(mixed, np.random.default_rng(0), 0)
    middles = feasible.times[1:] - feasible.durations / 2
    kernel = np.exp(-abs(middles - middles[:, None]) / (CORRELATION_TIME * 2.0))
    linear = np.diag(feasible.linear)
    correlation = np.kron(kernel, linear) + np.kron(np.eye(6), np.eye(5) - linear)
    expected = np.outer(model.root, model.root) * correlation
    np.testing.assert_allclose(dense(model), expected, rtol=1e-12)


def tracking(low, high):
    """The best control stays within (-1, 1), so wider bounds are inactive."""
    return Problem(
        lambda x, u: u - x, None, -1.0, 2.0, {"u": Bounded(low, high)},
        lambda x, u: x**2 + u**2,
    )  # fmt: skip


REMOTE_BOUNDS = [(0, 1e12), (-1e12, 1e12), (-1e300, 1e300), (-1.7e308, 1.7e308)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("bounds", REMOTE_BOUNDS)
def test_a_remote_bound_does_not_set_the_size_of_the_first_step(bounds):
    feasible = FeasibleSet(tracking(*bounds), np.full(10, 0.2))
    vector, slope = np.full(10, 0.5), np.full(10, -0.2)
    model = LBFGS(feasible, vector, slope, feasible.linear)
    step = minimise_model(model, vector, slope)[0] - vector
    assert (step > 0.05).all() and (step < 11).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("start", [None, 0.0, 0.5])
@pytest.mark.parametrize("bounds", REMOTE_BOUNDS)
def test_a_remote_bound_does_not_change_the_optimum(bounds, start):
    start = None if start is None else Schedule([2.0], u=[start])
    near = solve(tracking(max(bounds[0], -1), 1), 10, starts=1)
    far = solve(tracking(*bounds), 10, starts=1, start=start)
    assert far.cost == pytest.approx(near.cost, rel=1e-6)


@pytest.mark.compiled
def test_iterations_on_a_singular_arc_hardly_grow_with_the_grid(singular):
    few, many = (solve(singular, n, starts=1).iterations for n in (100, 1000))
    assert few < 50 and many < 2 * few


def test_the_cost_falls_at_every_iteration(singular):
    costs = solve(singular, starts=1).history.costs
    assert (np.diff(costs) < 1e-6 * costs[1:]).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_start_close_to_a_bang_bang_optimum_goes_all_the_way(seed):
    problem = Problem(
        lambda x, u: 0.01 - u * x**2 / (x + 0.125), lambda x: x, 0.5, 40.0,
        {"u": Bounded(0, 1, mean=0.2)},
    )  # fmt: skip
    late = 1.0 * (np.arange(40) >= 32)
    near = np.abs(late - np.random.default_rng(seed).uniform(0, 0.03, 40))
    for start in (None, Schedule(np.ones(40), u=near)):
        best = solve(problem, 40, starts=1, start=start, seed=seed)
        np.testing.assert_allclose(best.schedule["u"], late, atol=1e-3)


def test_each_unconstrained_control_is_ramped_among_the_default_starts():
    inputs = {"a": Bounded(0, 1), "b": Bounded(0, 1)}
    feasible = FeasibleSet(
        Problem(lambda x: 0.0, None, 0.0, 1.0, inputs), np.full(20, 0.05)
    )
    starts = other_starts(feasible, solver.STARTS - 1, np.random.default_rng(0))
    for column in range(2):
        for ramp in (np.linspace(0, 1, 20), np.linspace(1, 0, 20)):
            assert any(np.abs(v[column::2] - ramp).max() < 0.1 for v in starts)


@pytest.mark.compiled
@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize("charge", [1e-6, 1e-3])
def test_an_unstable_model_with_a_small_charge_for_effort_is_solved(seed, charge):
    rng = np.random.default_rng(seed)
    A, B = 0.6 * np.eye(3) + 0.4 * rng.normal(size=(3, 3)), rng.normal(size=3)
    problem = Problem(
        lambda x, u: A @ x + B * u, None, 0.1 * rng.normal(size=3), 6.0,
        {"u": Bounded(-50, 50)}, lambda x, u: x @ x + charge * u**2,
    )  # fmt: skip
    # The cost is quadratic, so its gradients at the corners give the exact minimum.
    corners = [Schedule(np.full(60, 0.1), u=u) for u in np.eye(61, 60, -1)]
    level, *slopes = [gradient(problem, u, 1e-13).gradient["u"] for u in corners]
    exact = corners[0].replace(u=np.linalg.solve(np.subtract(slopes, level), -level))
    best = solve(problem, 60, starts=1)
    assert best.cost == pytest.approx(evaluate(problem, exact).cost, rel=1e-5)


def test_a_smooth_control_is_carried_smoothly_to_a_finer_grid(singular):
    fine = FeasibleSet(singular, np.full(50, 0.1))
    coarse, ramp = fine.coarser(4), lambda t: 0.3 * (t[1:] + t[:-1]) / 2 - 0.8
    smooth = fine.refined(coarse, ramp(coarse.times))
    np.testing.assert_allclose(smooth, ramp(fine.times), atol=1e-12)
    switch = np.where(np.arange(13) < 5, -1.0, 1.0)
    np.testing.assert_array_equal(fine.refined(coarse, switch), switch.repeat(4)[:50])


def test_a_result_does_not_depend_on_whether_the_model_has_been_compiled():
    problem = Problem(
        lambda x, u: np.arcsin(u / 3) * x - np.exp(x) / 7.1, None, 1.0, 3.0,
        {"u": Bounded(-1, 1)}, lambda x, u: x**2 + u**2,
    )  # fmt: skip
    fresh, flow = solve(problem, 20, starts=1), problem._flow
    assert flow.forward().calls < routine.OPTIMISED_AFTER
    for calls in (1, routine.OPTIMISED_AFTER):
        flow.forward().count(calls)
        flow.backward((0,)).count(calls)
        again = solve(problem, 20, starts=1)
        np.testing.assert_array_equal(again.history.costs, fresh.history.costs)


@pytest.mark.parametrize("wanted", [True, False])
def test_a_long_run_shows_a_progress_bar(singular, wanted, monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 0.0)
    solve(singular, 10, progress=wanted)
    assert ("solve: 1 steps" in capsys.readouterr().err) == wanted


@pytest.mark.parametrize("method", ["direct", "sweep"])
def test_ctrl_c_stops_a_run_within_a_step(singular, method, monkeypatch):
    steps = []

    def tick(self):
        steps.append(None)
        if len(steps) == 3:
            _thread.interrupt_main()

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(progress.Progress, "tick", tick)
        solve(singular, method=method)
    assert len(steps) == 3
    assert solve(singular, starts=1).cost == pytest.approx(0.377, abs=1e-3)


SMALL = """
from optimal_strategies.control import Bounded, Problem, Simplex, solve
inputs = {"a": Bounded(0, 1, mean=0.3), "p": Simplex(2)}
problem = Problem(
    lambda x, a, p: a - p[0] * x, None, 1.0, 1.0, inputs, lambda x, p: x**2 + p[0] ** 2
)
ways = {"starts": 2}, {"method": "sweep"}
costs = [solve(problem, 4, progress=False, **way).cost for way in ways]
print(*costs)
"""


def test_the_same_optimum_is_found_without_compilation(run):
    compiled = {}
    exec(SMALL, compiled)
    plain = run(sys.executable, "-c", SMALL, NUMBA_DISABLE_JIT="1")
    costs = [float(word) for word in plain.splitlines()[-1].split()]
    assert costs == pytest.approx(compiled["costs"], rel=1e-6)
