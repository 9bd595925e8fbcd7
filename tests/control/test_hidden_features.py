"""Features of a model that steps chosen for the state alone would not see."""

import numpy as np
import pytest
from scipy.special import expit

from optimal_strategies import control, learning
from optimal_strategies.control import Bounded, Problem, Schedule

pytestmark = pytest.mark.compiled


def gradient(drift, x0, u, horizon=1.0):
    problem = Problem(drift, lambda x: np.ravel(x)[-1], x0, horizon, {"u": Bounded()})
    return control.gradient(problem, Schedule([horizon], u=u))


@pytest.mark.parametrize("power", [0.5, 12, 40])
def test_a_gradient_is_integrated_finely_where_the_state_rests(power):
    found = gradient(lambda x, u, t: u * t**power, 0.0, 0.0)
    assert found.gradient["u"][0] == pytest.approx(1 / (power + 1), rel=1e-7)


def test_a_costate_is_integrated_finely_where_it_changes_little():
    found = gradient(lambda x, t: 1e-3 * x * t**12, 0.0, 0.0)
    assert found.costates[0] == pytest.approx(np.exp(1e-3 / 13), rel=1e-8)


def test_a_costate_that_settles_only_as_a_logarithm_is_followed_to_its_end():
    def drift(x, t):
        return [2 * t, 1e-6 * np.sqrt(x[0] + 1e-30)]

    found = gradient(drift, [0.0, 0.0], 0.0)
    assert found.costates[0, 0] == pytest.approx(5e-7 * np.arcsinh(1e15), rel=1e-5)


def test_rounding_does_not_deny_an_unstable_optimum_its_gradient():
    inputs = {"u": Bounded()}
    problem = Problem(
        lambda x, u: x + u, None, 1.0, 12.0, inputs, lambda x, u: x**2 + u**2
    )
    found = control.gradient(problem, control.solve(problem, 60, progress=False))
    x, right = 1.0, 0.0  # λ(0) = ∫ 2 x exp(t) dt
    for t, u in zip(found.times, found.schedule["u"], strict=False):
        right += np.exp(t) * ((x + u) * np.expm1(0.4) - 2 * u * np.expm1(0.2))
        x = (x + u) * np.exp(0.2) - u
    assert found.costates[0] == pytest.approx(right, abs=0.01)


SIGNS = {
    "over its size": lambda x: x / abs(x),
    "under its size": lambda x: abs(x) / x,
    "over its norm": lambda x: x / np.sqrt(x**2),
    "an angle": lambda x: np.arctan(1 / x),
    "a wrapped angle": lambda x: np.arctan(np.tan(2 * x)),
}


@pytest.mark.parametrize("sign", SIGNS.values(), ids=SIGNS)
def test_a_jump_without_a_comparison_is_refused(sign):
    with pytest.raises(control.SolverError, match="drift jumps.*the state"):
        gradient(lambda x, u: [u, sign(x[0])], [-0.99, 0.0], 1.0, 2.0)


def test_a_quotient_that_does_not_jump_is_differentiated():
    found = gradient(lambda x, u: [u, x[0] ** 3 / abs(x[0])], [-0.99, 0.0], 1.0, 2.0)
    right = 2 * (1.01**3 - 0.99**3) / 3 + 0.99 * (1.01**2 + 0.99**2)
    assert found.gradient["u"][0] == pytest.approx(right, rel=1e-7)


@pytest.mark.parametrize("clock", [False, True])
def test_a_pulse_between_two_smoothed_signs_is_found(clock):
    def drift(x, t):
        s = (x[1] if clock else t) - np.array([4.3, 4.31])
        return [s / np.sqrt(s**2 + 1e-14) @ [1, -1], 1.0]

    problem = Problem(drift, lambda x: x[0], [1.0, 0.0], 10.0)
    assert control.evaluate(problem).cost == pytest.approx(1.02, rel=1e-6)


@pytest.mark.parametrize("cost", [None, lambda x: x[0]])
def test_a_tiny_seed_grows_on_time_though_no_cost_reads_it(cost):
    seed = Problem(lambda x: [0.0, x[1] * (1 - x[1])], cost, [1.0, 1e-15], 70.0)
    found = control.evaluate(seed, times=3)
    assert found.states[1, 1] == pytest.approx(expit(35 + np.log(1e-15)), rel=1e-5)


def test_chaos_is_refused_even_without_a_cost():
    def lorenz(x):
        return [10 * (x[1] - x[0]), x[0] * (28 - x[2]) - x[1], x[0] * x[1] - 3 * x[2]]

    with pytest.raises(control.ConvergenceError, match="state still moves.*chaotic"):
        control.evaluate(Problem(lorenz, None, [1.0, 1.0, 1.0], 60.0))


def test_a_state_may_swing_back_to_zero():
    problem = Problem(lambda x, t: np.sin(2 * np.pi * t), lambda x: x, 0.0, 100.0)
    assert abs(control.evaluate(problem, times=101, tol=1e-12).cost) < 1e-8


def test_a_budget_is_spent_in_less_than_an_interval():
    inputs = {"u": Bounded(0, 1, mean=1e-3)}
    problem = Problem(
        lambda x, u, t: u * (t - 0.5037) ** 2, lambda x: x, 0.0, 1.0, inputs
    )
    found = control.solve(problem, progress=False)
    assert found.cost == pytest.approx(1e-9 / 12, rel=1e-3)


def test_an_error_that_has_vanished_is_reported_as_rounding():
    problem = learning.committee(np.diag([0.2, 0.3]), 1e-3 * np.eye(2), horizon=1000)
    assert abs(control.evaluate(problem, tol=1e-8).cost) < 1e-14


def least(drift, cost, x0, horizon, u, effort=1.0):
    problem = Problem(
        drift, cost, x0, horizon, {"u": u}, lambda x, u: effort * np.sum(u * u)
    )
    return control.solve(problem).cost


def test_two_budgets_of_very_different_ranges_are_both_kept():
    problem = Problem(
        lambda x, u, v: [u - x[0], v - x[1]], lambda x: -x.sum(), [0.0, 0.0], 10,
        {"u": Bounded(0, 1, mean=0.2), "v": Bounded(0, 50, mean=0.01)},
    )  # fmt: skip
    best = control.solve(problem)
    assert best.cost == pytest.approx(np.expm1(-2) + 50 * np.expm1(-0.002), rel=1e-3)
    assert best.schedule.durations @ best.schedule["v"] == pytest.approx(0.1)


def test_an_unbounded_control_that_rests_on_the_first_grid_is_refined():
    def drift(x, u, t):
        return u * np.sin(20 * np.pi * t)

    found = least(drift, lambda x: (x - 1) ** 2, 0.0, 10, Bounded())
    assert found == pytest.approx(1 / 6, rel=1e-3)


@pytest.mark.parametrize("u", [Bounded(0), Bounded(0, 100), Bounded()])
def test_no_interval_is_left_in_a_dead_zone(u):
    found = least(
        lambda x, u: np.maximum(u - 2, 0), lambda x: 10 * (x - 3) ** 2, 0, 1, u
    )
    assert found == pytest.approx(250 / 11, rel=1e-5)


@pytest.mark.parametrize("u", [Bounded(-1, 1), Bounded(-100, 100), Bounded()])
def test_a_well_that_only_a_steady_push_reaches_is_found(u):
    x = np.linspace(5, 7, 20001)
    right = (x**2 / 10 - 10 * np.exp(-((x - 6) ** 2))).min()
    found = least(lambda x, u: u, lambda x: -10 * np.exp(-((x - 6) ** 2)), 0, 10, u)
    assert found == pytest.approx(right, rel=1e-5)


@pytest.mark.parametrize("u", [Bounded(0, 2), Bounded(-100, 1000), Bounded()])
def test_a_minimum_where_the_control_saturates_is_reached(u):
    found = least(lambda x, u: np.clip(u, -1, 1), lambda x: (x - 3) ** 2, 0, 2, u, 0.01)
    assert found == pytest.approx(1.02, rel=1e-5)


@pytest.mark.compiled
@pytest.mark.parametrize("seed", range(24))
def test_a_clipped_control_does_as_well_as_a_bounded_one(seed):
    rng = np.random.default_rng(seed)
    T, beyond, effort = rng.uniform(1, 4), rng.uniform(0.3, 3), rng.uniform(1e-3, 0.1)
    u = [Bounded(0, 2), Bounded(-100, 1000), Bounded()][seed % 3]
    found = least(
        lambda x, u: np.clip(u, -1, 1), lambda x: (x - T - beyond) ** 2, 0, T, u, effort
    )
    assert found == pytest.approx(beyond**2 + effort * T, rel=1e-5)


@pytest.mark.compiled
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("force", [np.tanh, lambda u: u * np.exp(-u * u / 8)])
def test_a_constrained_minimum_is_found_within_a_range_that_is_mostly_flat(seed, force):
    rng = np.random.default_rng(seed)
    goal, (low, high) = rng.uniform(0.1, 0.6), 10 ** rng.uniform(1, 4, 2)
    limit = [control.Always(lambda x: x, high=5), control.AtEnd(lambda x: x, low=goal)]
    problem = Problem(
        lambda x, u: force(u), lambda x: 0 * x, 0.0, 3.0, {"u": Bounded(-low, high)},
        lambda x, u: force(u) ** 2 + (x - goal) ** 2,
        constraints={"limit": limit[seed % 2]},
    )  # fmt: skip
    right = goal**2 * np.tanh(3) ** (-1 if seed % 2 else 1)
    assert control.solve(problem).cost == pytest.approx(right, rel=1e-3)


@pytest.mark.compiled
@pytest.mark.parametrize(
    "goal, size, high",
    [
        (0.3, 0.21, 380),
        (0.3, 0.064, 4.9),
        (0.3, 9, 420),
        (0.445, 1.0388, 900.03),
        (0.3603, 1.9754, 1191.47),
        (0.4368, 0.32154, 4.2125),
        (0.2356, 42.892, 509.99),
    ],
)
def test_the_barrier_does_not_strand_a_control_on_a_plateau(goal, size, high):
    problem = Problem(
        lambda x, u: np.tanh(u / size), lambda x: 0 * x, 0.0, 3.0,
        {"u": Bounded(0, high)}, lambda x, u: np.tanh(u / size) ** 2 + (x - goal) ** 2,
        constraints={"end": control.AtEnd(lambda x: x, low=goal)},
    )  # fmt: skip
    assert control.solve(problem).cost == pytest.approx(goal**2 / np.tanh(3), rel=1e-3)


def test_a_minimum_at_the_tip_of_a_norm_is_reached():
    def distance(x):
        return np.linalg.norm(x - [3, 4])

    found = least(lambda x, u: u, distance, [0, 0], 20, Bounded([-1, -1], 1))
    assert found == pytest.approx(1.25, rel=1e-5)
