"""The boxed results of chapter 8, typed from the page."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optimal_strategies import navigation

scales = st.floats(0.1, 3)


@given(scales, scales, scales, st.floats(0.01, 0.9), st.floats(0.1, 10))
def test_constant_threshold_on_a_noisy_compass(D, D_n, v0, z, a):
    model = navigation.NoisyCompass(navigation.Beetle(D, v0, z * v0 / D), D_n)
    r = D / D_n
    rho = r / (1 + r)
    bracket = 1 - z - np.cos(rho * a) / np.cosh(rho * a / np.sqrt(r))
    found = navigation.perceived_threshold_speed(model, a)
    assert found == pytest.approx(v0 * 2 / (rho * a**2) * bracket, rel=1e-10)
    best = navigation.best_threshold(model)
    assert best.mean_time == pytest.approx(best.theta_a**2 / (2 * (D + D_n)), rel=1e-10)
    assert 0 < best.theta_a < np.pi / rho


@given(scales, scales, scales, st.floats(0.01, 0.9))
def test_a_noisy_compass_is_partial_observation(D, D_n, v0, x_c):
    rho = D / (D + D_n)
    compass = navigation.NoisyCompass(navigation.Beetle(D, v0, x_c), D_n)
    seen = navigation.Beetle(rho * D, v0, x_c)
    partial = navigation.PartialObservation(seen, (1 - rho) * D)
    one, other = navigation.best_threshold(compass), navigation.best_threshold(partial)
    np.testing.assert_allclose(
        [rho * one.theta_a, one.speed], [other.theta_a, other.speed], rtol=1e-9
    )


@pytest.mark.parametrize(("D_n", "a"), [(0.3, 1.5), (3.0, 3.5)])
def test_heading_and_error_followed_separately_give_the_same_cycle(D_n, a):
    rng, dt, walkers = np.random.default_rng(0), 0.005, 20_000
    theta, theta_n, progress, time = np.zeros((4, walkers))
    going = np.arange(walkers)
    while going.size:
        old, pace = theta[going] + theta_n[going], np.cos(theta[going])
        theta[going] += rng.normal(0, np.sqrt(2 * dt), going.size)
        theta_n[going] += rng.normal(0, np.sqrt(2 * D_n * dt), going.size)
        new = theta[going] + theta_n[going]
        near = np.copysign(a, old + new)
        chance = np.exp(-(near - old) * (near - new) / ((1 + D_n) * dt))
        stops = rng.random(going.size) < chance
        walked = np.where(stops, dt / 2, dt)
        progress[going] += (pace + np.cos(theta[going])) / 2 * walked
        time[going] += walked
        going = going[~stops]
    model = navigation.NoisyCompass(navigation.Beetle(x_c=0.2), D_n)
    v = navigation.perceived_threshold_speed(model, a)
    assert navigation.Estimate.of(progress - v * time).agrees_with(0.2)
    assert navigation.Estimate.of(time).agrees_with(a**2 / (2 * (1 + D_n)))


@pytest.mark.parametrize(("D_1", "D_2", "x_c"), [(1, 1, 0.4), (0.3, 0.7, 1.1)])
def test_age_aware_strategy(D_1, D_2, x_c):
    v0, kappa = 2.0, np.sqrt(D_2 / D_1)
    theta, h = np.linspace(-np.pi, np.pi, 400, endpoint=False, retstep=True)
    U, u, du = np.zeros(400), 0.0, 0.3 * kappa**2 * h**2
    while U[200] < D_1 * x_c / v0:
        second = (np.roll(U, 1) - 2 * U + np.roll(U, -1)) / h**2
        U = np.maximum(
            U + du * ((second + np.cos(theta) - np.exp(-u)) / kappa**2 - U), 0
        )
        u += du
    model = navigation.PartialObservation(navigation.Beetle(D_1, v0, x_c), D_2)
    aware = navigation.solve_age_aware(model)
    assert aware.speed == pytest.approx(v0 * np.exp(-u), rel=2 * du)
    assert aware.theta_a(0) == pytest.approx(theta[U > 0].max(), abs=2 * h)
