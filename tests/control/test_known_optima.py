"""Problems whose optimum is published or can be found by hand."""

import numpy as np
import pytest
from scipy.integrate import solve_bvp, solve_ivp

from optimal_strategies import control
from optimal_strategies.control import Bounded, Problem, Simplex, solve

methods = pytest.mark.parametrize("method", ["direct", "sweep"])


def extrapolated(problem, intervals=100, **options):
    """The cost on a continuum, given that the grid's error is of second order."""
    coarse, fine = (
        solve(problem, n, **options).cost for n in (intervals, 2 * intervals)
    )
    return (4 * fine - coarse) / 3


@pytest.mark.compiled
@methods
@pytest.mark.parametrize("seed", range(3))
def test_linear_quadratic_control_matches_riccati(method, seed):
    rng = np.random.default_rng(seed)
    A, B, x0 = rng.normal(size=(3, 3)) / 2, rng.normal(size=(3, 2)), rng.normal(size=3)
    problem = Problem(
        lambda x, u, A, B: A @ x + B @ u,
        lambda x: x @ x,
        x0,
        2.0,
        {"u": Bounded([-np.inf] * 2, np.inf), "A": A, "B": B},
        lambda x, u: x @ x + u @ u,
    )

    def riccati(_, P):
        P = P.reshape(3, 3)
        return (A.T @ P + P @ A - P @ B @ B.T @ P + np.eye(3)).ravel()

    flat = solve_ivp(riccati, (0, 2), np.eye(3).ravel(), rtol=1e-11, atol=1e-12).y
    P = flat[:, -1].reshape(3, 3)
    assert extrapolated(problem, method=method) == pytest.approx(x0 @ P @ x0, rel=1e-6)
    best = solve(problem, 400, method=method)
    np.testing.assert_allclose(best.costates[0], 2 * P @ x0, rtol=2e-3, atol=2e-3)


def cart(u, cost, horizon, running_cost=None):
    return Problem(
        lambda x, u: [x[1], u], cost, [1.0, 0.0], horizon, {"u": u}, running_cost
    )


@pytest.mark.compiled
@pytest.mark.parametrize("penalty", [1.0, 1e3, 1e6])
def test_minimum_effort_double_integrator(penalty):
    problem = cart(Bounded(), lambda x: penalty * x @ x, 1.0, lambda x, u: u**2)
    gramian = np.array([[1 / 3, 1 / 2], [1 / 2, 1]])
    exact = np.linalg.inv(gramian + np.eye(2) / penalty)[0, 0]
    assert extrapolated(problem) == pytest.approx(exact, rel=1e-6)


@pytest.mark.compiled
@methods
def test_bang_bang_double_integrator(method):
    # Too little time to stop at the origin: push back until s, then brake.
    s = np.linspace(0, 1.5, 150_001)
    exact = (1 - 3 * s + s**2 + 1.5**2 / 2) ** 2 + (1.5 - 2 * s) ** 2
    best = solve(cart(Bounded(-1, 1), lambda x: x @ x, 1.5), 300, method=method)
    assert best.cost == pytest.approx(exact.min(), rel=1e-4)
    assert (np.abs(best.schedule["u"]) < 1).sum() <= 2
    assert best.schedule.mean("u") == pytest.approx(
        1 - s[exact.argmin()] / 0.75, abs=1e-3
    )


@pytest.mark.compiled
def test_a_cost_that_can_reach_zero():
    best = solve(cart(Bounded(-1, 1), lambda x: x @ x, 3.0))
    assert best.cost < 1e-12 and best.residual < 1


@pytest.mark.compiled
@pytest.mark.parametrize("seed", range(30))
def test_a_cart_with_time_to_spare_parks_exactly_on_the_first_grid(seed):
    rng = np.random.default_rng(seed)
    x, v = rng.uniform(-3, 3, 2)
    side = np.sign(x + v * abs(v) / 2)
    least_time = side * v + 2 * np.sqrt(side * x + v**2 / 2)
    goal = [0, 100][seed % 2]
    problem = Problem(
        lambda x, u: [x[1], u],
        lambda x: (x[0] - goal) ** 2 + x[1] ** 2,
        [x + goal, v],
        least_time * rng.uniform(1.1, 2),
        {"u": Bounded(-1, 1)},
    )
    best = solve(problem)
    assert best.cost < 1e-16 and len(best.schedule["u"]) == 100
    assert np.abs(best.costates).max() < 1e-7


@pytest.mark.compiled
@methods
def test_lotka_volterra_fishing(method):
    problem = Problem(
        lambda x, u: [x[0] * (1 - x[1] - 0.4 * u), x[1] * (x[0] - 1 - 0.2 * u)],
        x0=[0.5, 0.7],
        horizon=12.0,
        inputs={"u": Bounded(0, 1)},
        running_cost=lambda x: (x[0] - 1) ** 2 + (x[1] - 1) ** 2,
    )
    assert solve(problem, 600, method=method).cost == pytest.approx(1.34408, abs=1e-5)


@pytest.mark.compiled
@methods
def test_catalyst_mixing(method):
    problem = Problem(
        lambda x, u: [u * (10 * x[1] - x[0]), u * (x[0] - 10 * x[1]) - (1 - u) * x[1]],
        lambda x: x[0] + x[1] - 1,
        [1.0, 0.0],
        1.0,
        {"u": Bounded(0, 1)},
    )
    best = solve(problem, 200, method=method)
    assert best.cost == pytest.approx(-0.0480557, abs=1e-7)
    assert best.schedule.sample("u", 0.4) == pytest.approx(0.227, abs=5e-3)


@pytest.mark.compiled
@pytest.mark.parametrize(
    "allowed", [Bounded(0, 5), Bounded(0, 10), Bounded(0, 1000), Bounded()]
)
def test_stirred_tank_has_two_minima_and_the_better_is_found(allowed):
    def drift(x, u):
        reaction = (x[1] + 0.5) * np.exp(25 * x[0] / (x[0] + 2))
        return [reaction - (2 + u) * (x[0] + 0.25), 0.5 - x[1] - reaction]

    problem = Problem(
        drift, None, [0.09, 0.09], 0.78, {"u": allowed},
        lambda x, u: x @ x + 0.1 * u**2,
    )  # fmt: skip
    best = solve(problem)
    trapped = solve(problem, start=control.Schedule([0.78], u=0.0))
    assert best.cost < 0.14 and trapped.cost > 0.24
    assert best.spread > 0.5 and best.residual < 1e-3


@pytest.mark.compiled
def test_fuller_chattering_is_approached():
    problem = cart(Bounded(-1, 1), None, 4.0, lambda x: x[0] ** 2)
    # Fuller's value function at (1, 0), from the switching curve x = -k v|v|.
    k = np.sqrt((np.sqrt(33) - 1) / 24)
    t = np.sqrt(1 / (k + 0.5))
    first_arc = t - t**3 / 3 + t**5 / 20
    ratio = np.sqrt((1 - 2 * k) / (1 + 2 * k))
    x, span = k * t * t, t * (1 + ratio)
    next_arc = np.polyval(np.polyint(np.polymul(*[[0.5, -t, x]] * 2)), span)
    exact = first_arc + next_arc / (1 - ratio**5)
    assert solve(problem, 400).cost == pytest.approx(exact, rel=2e-5)


@pytest.mark.compiled
def test_several_budgets_a_simplex_and_a_bound_together():
    def running_cost(x, spend, pick, free, t):
        quadratic = (spend[0] - t) ** 2 + (spend[1] + t) ** 2 + (free - 2) ** 2
        return quadratic + pick @ [t, 1 - t, 0.4]

    inputs = {
        "spend": Bounded(mean=[0.0, 1.0]),
        "pick": Simplex(3),
        "free": Bounded(0, 1),
    }
    best = solve(Problem(lambda x: 0.0, None, 0.0, 1.0, inputs, running_cost), 50)
    assert best.cost == pytest.approx(0.25 + 2.25 + 1 + 0.24 + 2 / 12 / 50**2, rel=1e-6)
    np.testing.assert_allclose(best.schedule.mean("spend"), [0, 1], atol=1e-12)
    assert np.abs(best.switching["spend"]).max() < 1e-2


@pytest.mark.compiled
@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
@pytest.mark.parametrize("price", [1e-9, 1e9])
def test_the_units_of_controls_and_cost_do_not_matter(unit, price):
    problem = Problem(
        lambda x, u, w, unit: u / unit + w,
        None,
        1.0,
        1.0,
        {"u": Bounded(), "w": Bounded(), "unit": unit, "price": price},
        lambda x, u, w, unit, price: price * (x**2 + 2 * (u / unit) ** 2 + 2 * w**2),
    )
    assert extrapolated(problem) / price == pytest.approx(np.tanh(1), rel=1e-5)


@pytest.mark.compiled
def test_an_infinite_slope_at_the_bound():
    problem = Problem(
        lambda x: 0.0, None, 0.0, 1.0, {"u": Bounded(0, np.inf, mean=1.0)},
        lambda x, u, t: -np.exp(-3 * t) * np.sqrt(u),
    )  # fmt: skip
    exact = -np.sqrt((1 - np.exp(-6)) / 6)
    assert extrapolated(problem) == pytest.approx(exact, rel=1e-5)


@pytest.mark.compiled
def test_a_fast_mode_cannot_be_exploited():
    problem = Problem(
        lambda x, u: [500 * (u - x[0]), x[0]], None, [0.0, 1.0], 2.0,
        {"u": Bounded(-3, 3)}, lambda x, u: x[1] ** 2 + u**2,
    )  # fmt: skip
    best = solve(problem, 20, starts=2)
    assert best.history.costs[-1] == pytest.approx(best.cost, rel=1e-6)
    assert best.cost == pytest.approx(np.tanh(2), rel=5e-3)


@pytest.mark.compiled
def test_a_fast_mode_at_rest_does_not_spoil_the_gradient():
    # The best control is zero at first, so the fast state stays exactly at rest.
    problem = Problem(
        lambda x, u: 300 * (u - x), None, 0.0, 1.0, {"u": Bounded(0, 1)},
        lambda x, u, t: x * (0.5 - t) + u**2 / 2,
    )  # fmt: skip
    best = solve(problem, 10, start=control.Schedule([1.0], u=0.0))
    middles = np.arange(0.05, 1, 0.1)
    np.testing.assert_allclose(
        best.schedule["u"], np.maximum(middles - 0.5, 0), atol=0.02
    )
    assert best.costates[0] == pytest.approx((0.5 - 1 / 300) / 300, rel=1e-6)


@pytest.mark.compiled
def test_jacobson_singular_double_integrator():
    problem = cart(Bounded(-1, 1), None, 5.0, lambda x: x @ x / 2).replace(x0=[0, 1])
    # Full braking until x + v = 0, then the singular arc, on which both decay as e⁻ᵗ.
    t = np.sqrt(2)
    braking = (t - t**2 + 2 * t**3 / 3 - t**4 / 4 + t**5 / 20) / 2
    # With no end to the arc that is an upper bound; the horizon cuts off about e⁻⁷.
    endless = braking + (t - 1) ** 2 / 2
    best = solve(problem, 200)
    assert endless * (1 - 1e-3) < best.cost < endless
    arc = slice(60, 100)
    np.testing.assert_allclose(best.states[arc].sum(axis=1), 0, atol=5e-3)


@pytest.mark.compiled
def test_van_der_pol_matches_its_boundary_value_problem():
    def drift(x, u):
        return [x[1], (1 - x[0] ** 2) * x[1] - x[0] + u]

    def extremal(_, y):
        x, v, p, q = y
        costates = [q * (2 * x * v + 1) - 2 * x, -p - q * (1 - x * x) - 2 * v]
        return [*drift(y, -q / 2), *costates]

    problem = Problem(
        drift, None, [1.0, 0.0], 5.0, {"u": Bounded()}, lambda x, u: x @ x + u**2
    )
    best = solve(problem, 200)
    exact = solve_bvp(
        extremal,
        lambda start, end: [start[0] - 1, start[1], *end[2:]],
        best.times,
        np.hstack([best.states, best.costates]).T,
        tol=1e-6,
    )
    assert exact.success
    np.testing.assert_allclose(best.states, exact.sol(best.times)[:2].T, atol=2e-3)


@pytest.mark.compiled
def test_bryson_denham_by_penalties():
    wall = 1 / 9
    problem = cart(
        Bounded(),
        lambda x: 1e6 * (x[0] ** 2 + (x[1] + 1) ** 2),
        1.0,
        lambda x, u: u**2 / 2 + 1e8 * control.maximum(x[0] - wall, 0) ** 2,
    ).replace(x0=[0, 1])
    best = solve(problem, starts=1)
    assert best.cost == pytest.approx(4 / (9 * wall), rel=5e-4)
    assert best.states[:, 0].max() == pytest.approx(wall, abs=1e-4)


@pytest.mark.compiled
def test_goddard_rocket_with_its_fuel_as_a_budget():
    def drift(x, thrust):
        height, speed, mass = x
        drag = 310 * speed**2 * np.exp(-500 * (height - 1))
        return [speed, (thrust - drag) / mass - 1 / height**2, -2 * thrust]

    inputs = {"thrust": Bounded(0, 3.5, mean=0.2 / 0.1989)}
    best = solve(Problem(drift, lambda x: 1 - x[0], [1, 0, 1], 0.1989, inputs))
    assert 1 - best.cost == pytest.approx(1.01283, abs=1e-5)
    full, singular, off = best.schedule.sample("thrust", [0.01, 0.05, 0.15])
    assert full == 3.5 and 1 < singular < 3 and off == 0


def test_a_switch_is_moved_off_the_coarse_grid():
    # The budget is best spent at the very end, and its switch is no coarse edge.
    problem = Problem(
        lambda x, u: 0.01 - 2 * u * x**2 / (2 * x + 0.25), lambda x: x, 0.5, 40.0,
        {"u": Bounded(0, 1, mean=0.2)},
    )  # fmt: skip
    last = control.evaluate(problem, control.Schedule([32, 8], u=[0, 1]))
    for intervals in (40, 100):
        assert solve(problem, intervals).cost == pytest.approx(last.cost, rel=1e-7)
