"""The boxed results of chapter 7, typed from the page."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optimal_strategies import navigation

scales = st.floats(0.1, 3)


@given(scales, scales, st.floats(0.03, 3))
def test_time_between_reorientations(D, a, w):
    law = navigation.reorientation_time(navigation.Beetle(D=D), a)
    n = np.arange(40)
    nu = 2 * n + 1
    modes = np.pi * np.sum((-1) ** n * nu * np.exp(-(nu**2) * np.pi**2 * w / 4))
    images = np.sum((-1) ** n * nu * np.exp(-(nu**2) / (4 * w))) / np.sqrt(np.pi * w**3)
    unit = a**2 / D
    np.testing.assert_allclose([modes, images], unit * law.density(unit * w), 1e-10)
    np.testing.assert_allclose([law.mean, law.variance], [unit / 2, unit**2 / 6])


@given(scales, scales, st.floats(1e-3, 0.999))
def test_best_blind_strategies(D, v0, z):
    beetle = navigation.Beetle(D, v0, z * v0 / D)
    clock, dice = navigation.best_periodic(beetle), navigation.best_poisson(beetle)
    P = clock.period
    np.testing.assert_allclose(
        [(1 + D * P) * np.exp(-D * P), clock.speed, dice.rate, dice.speed],
        [
            1 - z,
            v0 * np.exp(-D * P),
            D * (1 / np.sqrt(z) - 1),
            v0 * (1 - np.sqrt(z)) ** 2,
        ],
        rtol=1e-10,
    )


@given(scales, scales, st.floats(1.001, 5))
def test_a_blind_beetle_gives_up_at_unit_cost(D, v0, z):
    beetle = navigation.Beetle(D, v0, z * v0 / D)
    for solve in (navigation.best_periodic, navigation.best_poisson):
        assert (solve(beetle).rate, solve(beetle).speed) == (0, 0)


def test_mean_time_against_noise():
    quiet, loud = navigation.Beetle(D=1e-8), navigation.Beetle(D=4e-8)
    for theta_a, ratio in [(1.0, 4), (None, 2)]:
        long, short = (navigation.reorientation_time(b, theta_a) for b in (quiet, loud))
        assert long.mean / short.mean == pytest.approx(ratio, rel=1e-3)
