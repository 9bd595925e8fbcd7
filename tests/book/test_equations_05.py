"""The boxed results of chapter 5, typed from the page."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import brentq

from optimal_strategies import navigation


@pytest.mark.parametrize("share", [0.3, 0.999, 1.001, 3.0])
def test_stability_of_the_explicit_scheme(share):
    D, m = 0.7, 12
    dtheta = np.pi / m
    dt = share * dtheta**2 / (2 * D)
    h = D * dt / dtheta**2
    mirrored = np.pad(np.eye(m + 1), ((1, 1), (0, 0)), mode="reflect")
    step = np.eye(m + 1) + h * np.diff(mirrored, 2, axis=0)
    factors = np.sort(np.linalg.eigvals(step).real)[::-1]
    printed = 1 - 4 * h * np.sin(np.arange(m + 1) * dtheta / 2) ** 2
    np.testing.assert_allclose(factors, printed, atol=1e-12)
    assert (np.abs(factors).max() < 1 + 1e-12) == (share <= 1)


@pytest.mark.parametrize("seed", range(4))
def test_departure_from_pi(seed):
    D, v0, z = np.random.default_rng(seed).uniform(0.1, 1.9, 3)

    def integral(n, root):
        return quad(lambda zeta: zeta**n * np.exp(-((root + zeta) ** 2) / 4), 0, 30)[0]

    def equation(root):
        return root**2 + root * integral(2, root) / integral(1, root) - 4 * (2 - z) / z

    plan = navigation.solve_finite_horizon(
        navigation.Beetle(D, v0, z * v0 / D), 4 / D, 1e-8
    )
    since = 1e-8 / D
    gap = np.pi - plan.theta_a(plan.t_f - plan.tau_f - since)
    assert gap == pytest.approx(brentq(equation, 0, 9) * np.sqrt(D * since), rel=1e-5)


@pytest.mark.parametrize("theta0", [0.0, 1.0, 3.0])
def test_simulated_beetles_earn_the_value_and_reorient_as_predicted(theta0):
    beetles = [navigation.Beetle(0.6, 1.5, x_c) for x_c in (0.999, 1.0, 1.001)]
    low, plan, high = (navigation.solve_finite_horizon(b, 4.0) for b in beetles)
    run = navigation.simulate(
        beetles[1], plan.policy, walkers=20_000, seed=0, theta0=theta0
    )
    assert run.reward.agrees_with(plan.value(theta0, 0))
    count = (low.value(theta0, 0) - high.value(theta0, 0)) / 0.002
    assert navigation.Estimate.of(run.counts).agrees_with(count)
