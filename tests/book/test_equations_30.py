"""The boxed results of chapter 30, typed from the page, and its main claims."""

from itertools import product

import numpy as np
import pytest

from optimal_strategies import control, learning

SIGMA, MODES = 0.4, np.arange(1.0, 10_001)


def power_law(zeta, omega, steps, top=0.25, batch=1):
    eta, teacher = control.Bounded(0, top), MODES ** ((zeta - omega) / 2)
    return learning.linear_regression(MODES**-zeta, teacher, SIGMA, eta, steps, batch)


@pytest.mark.parametrize("B", [1, 2])
def test_one_step_by_quadrature_over_the_batch(B):
    delta, psi, eta = np.array([1.3, 0.4]), np.array([0.7, -2.0]), 0.3
    # Three Gauss-Hermite points are exact for the fourth moments.
    points, weights = np.polynomial.hermite_e.hermegauss(3)
    index = np.array(list(product(range(3), repeat=3 * B)))
    draws = points[index].reshape(-1, B, 3)
    x, xi = draws[..., :2] * np.sqrt(delta), draws[..., 2]
    after = psi - eta * ((x @ psi - SIGMA * xi)[..., None] * x).mean(axis=1)
    exact = delta / 2 * np.average(after**2, 0, weights[index].prod(axis=1))

    errors = delta * psi**2 / 2
    noise = eta**2 * delta**2 / B * (errors + errors.sum() + SIGMA**2 / 2)
    assert (1 - eta * delta) ** 2 * errors + noise == pytest.approx(exact)
    problem = learning.linear_regression(delta, -psi, SIGMA, eta, 1, B)
    assert control.evaluate(problem).cost == pytest.approx(exact.sum())


def test_bias_and_variance_add_up_at_small_rates():
    zeta, omega, steps = 2.0, 3.0, 10**6
    schedule = control.Schedule.from_function(
        steps, 2000, eta=lambda mu: 0.004 * (1 - mu / steps) ** 3
    )
    eta, delta = schedule["eta"], MODES[:300] ** -zeta
    areas = eta * schedule.durations
    u = areas[::-1].cumsum()[::-1] - areas / 2
    F = MODES[:300] ** -omega / 2 @ np.exp(-2 * areas.sum() * delta)
    K = np.exp(-2 * np.outer(u, delta)) @ delta**2
    teacher = MODES[:300] ** ((zeta - omega) / 2)
    problem = learning.linear_regression(delta, teacher, SIGMA, schedule, steps, 3)
    assert control.evaluate(problem).cost == pytest.approx(
        F + SIGMA**2 / 2 * (eta / 3 * K) @ areas, rel=0.01
    )


def test_an_easy_task():
    zeta, omega = 2.0, 3.5
    short, long = (
        control.solve(power_law(zeta, omega, steps), starts=1) for steps in (1e7, 1e8)
    )
    assert np.log10(long.cost / short.cost) == pytest.approx(
        -(omega - 1) / omega, abs=0.01
    )
    early, late = long.schedule.sample("eta", [0.105e8, 0.505e8])
    assert np.log10(early / short.schedule.sample("eta", 0.105e7)) == pytest.approx(
        zeta / omega - 1, abs=0.03
    )
    power = np.log(late / early) / np.log(0.495 / 0.895)
    assert power == pytest.approx(2 * zeta - 1, rel=0.1)


def test_a_hard_task():
    zeta, omega = 3.5, 2.0
    short, long, faster = (
        control.solve(power_law(zeta, omega, steps, top), starts=1)
        for steps, top in [(1e5, 0.1), (1e6, 0.1), (1e5, 0.2)]
    )
    exponent = -(omega - 1) / zeta
    assert np.log10(long.cost / short.cost) == pytest.approx(exponent, abs=0.015)
    assert np.log2(faster.cost / short.cost) == pytest.approx(exponent, abs=0.03)
    assert long.schedule.sample("eta", np.linspace(0, 9e5)) == pytest.approx(0.1)
    assert long.schedule["eta"][-1] < 0.01


@pytest.mark.parametrize("omega", [2.0, 4.0])
def test_every_start_finds_the_same_schedule(omega):
    assert control.solve(power_law(2.5, omega, 10**4)).spread < 1e-4


@pytest.mark.compiled
@pytest.mark.parametrize("omega", [2.0, 4.0])
def test_more_starts_find_the_same_minimum(omega):
    problem = power_law(2.5, omega, 10_000)
    one, many = (control.solve(problem, starts=n, progress=False) for n in (1, 4))
    assert one.cost == pytest.approx(many.cost, rel=1e-4)
