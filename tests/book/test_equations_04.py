"""The boxed results of chapter 4, typed from the page."""

import numpy as np
import pytest

from optimal_strategies import navigation


@pytest.fixture(params=range(4))
def journey(request):
    D, v0, z = np.random.default_rng(request.param).uniform(0.2, 1.8, 3)
    beetle = navigation.Beetle(D, v0, z * v0 / D)
    return D, v0, beetle.x_c, navigation.solve_finite_horizon(beetle, 4 / D, 1e-10)


def test_bellman_equation(journey):
    D, v0, x_c, plan = journey
    rng, h = np.random.default_rng(0), 1e-4
    theta, tau = rng.uniform(-np.pi, np.pi, 500), rng.uniform(0.01, 3.99, 500) / D

    def J(theta, tau):
        return plan.value(theta, plan.t_f - tau)

    rate = (J(theta, tau + h / D) - J(theta, tau - h / D)) / (2 * h / D)
    curvature = (J(theta + h, tau) - 2 * J(theta, tau) + J(theta - h, tau)) / h**2
    walking = rate - D * curvature - v0 * np.cos(theta)
    reorienting = J(theta, tau) - J(0, tau) + x_c
    assert np.abs(np.minimum(walking, reorienting)).max() < 1e-5
    assert np.all(J(theta, 0) == 0)
    inside = np.abs(theta) < plan.theta_a(plan.t_f - tau)
    assert np.array_equal(reorienting > 1e-12, inside)


def test_last_reorientation(journey):
    D, v0, x_c, plan = journey
    tau_f = -np.log(1 - D * x_c / (2 * v0)) / D
    assert plan.tau_f == pytest.approx(tau_f, rel=1e-12)
    theta, tau = np.linspace(-3, 3, 7), 0.999 * tau_f
    free = v0 / D * (1 - np.exp(-D * tau)) * np.cos(theta)
    np.testing.assert_allclose(plan.value(theta, plan.t_f - tau), free, rtol=1e-10)
    assert plan.theta_a(plan.t_f - tau) == np.inf
    assert plan.theta_a(plan.t_f - 1.001 * tau_f) < np.pi


@pytest.mark.parametrize("z", [2.0, 3.5])
def test_at_a_high_cost_the_last_stretch_is_the_whole_journey(z):
    D, v0, tau = 0.5, 2.0, 30.0
    plan = navigation.solve_finite_horizon(navigation.Beetle(D, v0, z * v0 / D), tau)
    theta = np.linspace(-3, 3, 7)
    free = v0 / D * (1 - np.exp(-D * tau)) * np.cos(theta)
    np.testing.assert_allclose(plan.value(theta, 0), free, rtol=1e-10)
    assert plan.theta_a(0) == np.inf


def test_value_matching_and_smooth_pasting(journey):
    D, v0, x_c, plan = journey
    t, h = np.linspace(0, 0.99, 20) * (plan.t_f - plan.tau_f), 1e-5
    edge, inner = (plan.value(plan.theta_a(t) - k * h, t) for k in (1e-3, 1))
    np.testing.assert_allclose(edge, plan.value(0, t) - x_c, atol=1e-9 * v0 / D)
    assert np.abs(edge - inner).max() / h < 2 * h * v0 / D
