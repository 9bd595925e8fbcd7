"""The boxed results of chapter 9, typed from the page."""

import numpy as np
import pytest
from scipy.optimize import brentq

from optimal_strategies import navigation


@pytest.fixture(params=range(3))
def draw(request):
    return np.random.default_rng(request.param).uniform(0.4, 1.6, 4)


def test_bellman_equation_and_smooth_pasting(draw):
    D, mu, beta, fare = draw

    def R(x):
        return -(x**2)

    def c(x):
        return 0.5 + 0.05 * fare * x**2

    process = navigation.Diffusion(
        domain=(-4, 4), D=D, drift=mu, reward=R, cost=c, discount=beta, x_reset=0.3
    )
    plan, h = navigation.solve_resetting(process, tol=1e-8), 0.01
    J, x = plan.value, np.linspace(-3.9, 3.9, 80)
    edges = plan.reset_region().ravel()[1:-1]
    x = x[np.abs(x[:, None] - edges).min(axis=1) > h]
    slope, curvature = J(x + h) - J(x - h), J(x + h) - 2 * J(x) + J(x - h)
    LJ = mu * slope / (2 * h) + D * curvature / h**2
    margins = beta * J(x) - LJ - R(x), J(x) - J(0.3) + c(x)
    assert np.abs(np.minimum(*margins)).max() < 1e-3
    inwards = -1e-4 * np.sign(edges)
    slopes = (J(edges + inwards) - J(edges)) / inwards
    np.testing.assert_allclose(slopes, -0.1 * fare * edges, atol=2e-3)


def test_one_last_reset_is_allowed():
    process = navigation.Diffusion(domain=(-2, 2), final_reward=np.sin, cost=0.5)
    x = np.linspace(-2, 2, 9)
    final = navigation.solve_resetting(process, t_f=1).value(x, 1)
    np.testing.assert_allclose(final, np.maximum(np.sin(x), -0.5), atol=1e-12)


def test_quadratic_penalty(draw):
    D, alpha, beta, c = draw
    scaled = brentq(
        lambda scaled: (
            scaled**2 - 2 * scaled * np.tanh(scaled / 2) - beta**2 * c / (alpha * D)
        ),
        0,
        9,
    )
    process = navigation.Diffusion(
        domain=(-5, 5), D=D, reward=lambda x: -alpha * x**2, discount=beta, cost=c
    )
    plan = navigation.solve_resetting(process, tol=1e-8)
    assert plan.reset_region()[1, 0] == pytest.approx(
        scaled * np.sqrt(D / beta), rel=1e-5
    )
    expected = 2 * alpha * D / beta**2 * (scaled / np.sinh(scaled) - 1)
    assert plan.value(0) == pytest.approx(expected, abs=plan.error)


@pytest.mark.parametrize("share", [0.98, 1.02])
def test_point_reward(draw, share):
    D, c, x_f, _ = draw
    B, spread = share * np.sqrt(2 * np.pi * np.e) * c * x_f, 0.1 * x_f**2

    def peak(x):
        return B * np.exp(-((x - x_f) ** 2) / spread) / np.sqrt(np.pi * spread)

    process = navigation.Diffusion(
        domain=(-6 * x_f, 7 * x_f), D=D, final_reward=peak, cost=c
    )
    t_f = x_f**2 / (2 * D)
    plan = navigation.solve_resetting(process, t_f)
    assert plan.resets(-6 * x_f, np.linspace(0, t_f, 100)).any() == (share > 1)


def test_turning_beetle(draw):
    D, v0, omega, a = draw
    beetle, Pe = navigation.TurningBeetle(D, v0, omega), omega / D

    def Z(a):
        return a + (1 - np.exp(-Pe * (np.pi - a))) / Pe

    speed = navigation.turning_speed(beetle, a)
    assert speed == pytest.approx(v0 * np.sin(a) / Z(a), rel=1e-12)
    best = navigation.solve_turning(beetle)
    a, v = best.theta_a, best.speed
    assert best.turning == pytest.approx(1 - a / Z(a), rel=1e-12)
    balance = v * (1 - np.exp(-Pe * (np.pi - a)))
    assert v0 * np.cos(a) == pytest.approx(balance, rel=1e-12)
