"""Chapter 2's results, typed from the page."""

import numpy as np
import pytest
import sympy
from sympy.stats import E, Normal

from optimal_strategies import navigation
from optimal_strategies.navigation import Beetle, Estimate, Threshold, simulate

NEVER = Threshold(np.inf)
CASES = np.random.default_rng(2).uniform(0.3, 2.5, (3, 3)).tolist()


def test_diffusion_rule_holds_to_second_order_in_the_step():
    theta, D, dt = sympy.symbols("theta D dt", positive=True)
    f = sympy.Poly(sympy.symbols("c:7"), theta).as_expr()
    kicked = f.subs(theta, theta + sympy.sqrt(2 * D * dt) * Normal("xi", 0, 1))
    error = sympy.expand(E(sympy.expand(kicked)) - f - D * f.diff(theta, 2) * dt)
    assert sympy.Poly(error, dt).monoms()[-1] == (2,)


def test_a_mean_changes_with_the_mean_curvature():
    theta, D, t, theta0 = sympy.symbols("theta D t theta0", positive=True)
    f = sympy.Poly(sympy.symbols("c:6"), theta).as_expr()

    def mean(f):
        heading = theta0 + sympy.sqrt(2 * D * t) * Normal("xi", 0, 1)
        return E(sympy.expand(f.subs(theta, heading)))

    assert sympy.expand(mean(f).diff(t) - D * mean(f.diff(theta, 2))) == 0


@pytest.mark.parametrize(("D", "v0", "theta0"), CASES)
def test_mean_cosine_decays_and_progress_levels_off(D, v0, theta0):
    for t in (0.5 / D, 6 / D):
        run = simulate(Beetle(D, v0), NEVER, t, 20_000, seed=0, theta0=theta0)
        cosine = np.exp(-D * t) * np.cos(theta0)
        assert Estimate.of(np.cos(run.headings)).agrees_with(cosine)
        assert run.reward.agrees_with(v0 / D * (1 - np.exp(-D * t)) * np.cos(theta0))


def test_reward_is_progress_less_the_bill():
    beetle = Beetle(0.7, 1.3, 0.4)
    run = simulate(beetle, Threshold(1.0), 5.0, 20, seed=0, paths=True)
    paths = run.paths
    progress = np.trapezoid(beetle.v0 * np.cos(paths.theta), paths.times)
    np.testing.assert_allclose(run.rewards, progress - 0.4 * run.counts, atol=0.02)


def test_fourier_series_is_the_density_of_simulated_headings():
    D, t, k = 0.6, 1.2, np.arange(1, 30)[:, None]
    edges = np.linspace(-np.pi, np.pi, 13)
    terms = np.exp(-(k**2) * D * t) * np.sin(k * edges) / k
    shares = np.diff(edges / (2 * np.pi) + terms.sum(axis=0) / np.pi)
    run = simulate(Beetle(D), NEVER, t, 40_000, seed=1, theta0=0.0)
    bins = np.digitize(run.headings, edges[1:-1])
    assert Estimate.of(np.eye(12)[bins]).agrees_with(shares)


@pytest.mark.parametrize(("D", "v0", "a"), CASES)
def test_exit_problem_gives_the_mean_time_and_progress(D, v0, a):
    theta, first, second = sympy.symbols("theta first second")

    def total_from_centre(f):
        F = sympy.integrate(-f / D, theta, theta) + first * theta + second
        ends = sympy.solve([F.subs(theta, a), F.subs(theta, -a)], [first, second])
        return float(F.subs(ends).subs(theta, 0))

    time, progress = total_from_centre(1), total_from_centre(v0 * sympy.cos(theta))
    assert time == pytest.approx(a**2 / (2 * D), rel=1e-10)
    free = Beetle(D, v0, 0.0)
    speed = navigation.threshold_speed(free, a)
    assert progress / time == pytest.approx(speed, rel=1e-10)
    assert simulate(free, Threshold(a), 50 * time, 500, 0).rate.agrees_with(1 / time)
