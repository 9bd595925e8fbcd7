"""The results of chapter 28, typed from the page."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optimal_strategies import navigation
from optimal_strategies.navigation import Estimate


def diffusing(D, dt, shape, seed):
    kicks = np.random.default_rng(seed).normal(0, np.sqrt(2 * D * dt), shape)
    return np.cumsum(kicks, axis=1)


def test_noise_adds_to_the_obvious_estimate():
    D, dt, variance = 0.3, 0.05, 0.02
    theta_hat = diffusing(D, dt, (50, 1000), 0)
    theta_hat += np.random.default_rng(1).normal(0, np.sqrt(variance), theta_hat.shape)
    found = Estimate.of(np.mean(np.diff(theta_hat) ** 2, axis=1) / (2 * dt))
    assert found.agrees_with(D + variance / dt) and not found.agrees_with(D)


@pytest.mark.parametrize("lag", [20, 50])
def test_heading_correlation_of_noisy_chords(lag):
    D, dt, steps, slip = 0.4, 0.01, 20, 0.3
    t_c, s = steps * dt, lag * dt
    path = np.cumsum(dt * np.exp(1j * diffusing(D, dt, (200, 4000), 2)), axis=1)
    chords = path[:, steps:] - path[:, :-steps]
    theta_hat = np.angle(chords) + np.random.default_rng(3).uniform(
        -slip, slip, chords.shape
    )
    G = Estimate.of(np.cos(theta_hat[:, lag:] - theta_hat[:, :-lag]).mean(axis=1))
    G_0 = (np.sin(slip) / slip) ** 2
    assert G.agrees_with(G_0 * np.exp(-D * (s - t_c / 3)))
    assert not G.agrees_with(G_0 * np.exp(-D * s))
    assert 1 - np.abs(chords).mean() / t_c == pytest.approx(D * t_c / 6, rel=0.05)


def test_the_last_chord_falls_short_of_the_threshold():
    D, dt, steps, theta_a = 0.5, 1e-3, 100, 1.0
    theta = diffusing(D, dt, (1000, 5000), 4)
    stops = np.argmax(np.abs(theta) > theta_a - 0.5826 * np.sqrt(2 * D * dt), axis=1)
    last = [
        abs(row[n - steps : n + 1].mean())
        for row, n in zip(theta, stops, strict=True)
        if n > steps
    ]
    shortfall = 8 / 3 * np.sqrt(D * steps * dt / np.pi)
    assert theta_a - np.mean(last) == pytest.approx(shortfall, rel=0.06)


@given(st.floats(0.01, 3), st.floats(0.1, 50), st.floats(0.01, 10))
def test_best_threshold_with_a_pause(D, v0, t_p):
    best = navigation.solve_infinite_horizon(navigation.Beetle(D, v0, 0.0, pause=t_p))
    theta_a = np.append(np.linspace(0.01, np.pi, 500), best.theta_a)
    speed = v0 * (1 - np.cos(theta_a)) / (theta_a**2 / 2 + D * t_p)
    np.testing.assert_allclose([speed.max(), speed[-1]], best.speed, rtol=1e-9)
    theta_a = best.theta_a
    assert 1 - np.cos(theta_a) - theta_a / 2 * np.sin(theta_a) == pytest.approx(
        D * t_p * np.sin(theta_a) / theta_a
    )
