import itertools
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optimal_strategies.navigation import Beetle, solve_finite_horizon, solve_lattice


def lattice(headings, hop, x_c, steps):
    """A lattice on which a step takes unit time and covers unit distance."""
    D = hop * (2 * np.pi / headings) ** 2
    return solve_lattice(Beetle(D, 1.0, x_c), headings, 1.0, steps)


def reward_of(policy, hop, x_c, start):
    """Push the probabilities forwards, which backward induction never does."""
    headings = len(policy[0])
    p, reward = np.eye(headings)[start], 0.0
    for reorient in policy:
        moved = p @ reorient
        p = np.where(reorient, 0.0, p)
        p[0] += moved
        reward += p @ np.cos(2 * np.pi * np.arange(headings) / headings) - x_c * moved
        p = (1 - 2 * hop) * p + hop * (np.roll(p, 1) + np.roll(p, -1))
    return reward


@pytest.mark.parametrize(
    ("headings", "hop", "x_c", "steps"),
    [(4, 0.25, 1.6, 2), (3, 0.1, 1.7, 3), (2, 0.3, 2.5, 4), (4, 0.5, 0.4, 2)],
)
def test_no_policy_beats_backward_induction(headings, hop, x_c, steps):
    plan = lattice(headings, hop, x_c, steps)
    tables = itertools.product([False, True], repeat=headings * steps)
    policies = np.reshape(list(tables), (-1, steps, headings))
    for start in range(headings):
        best = max(reward_of(policy, hop, x_c, start) for policy in policies)
        assert plan.values[-1, start] == pytest.approx(best, abs=1e-13)


@given(st.integers(2, 15), st.floats(0.01, 0.5), st.floats(0, 6), st.integers(1, 20))
def test_policy_earns_the_value_and_is_a_symmetric_threshold(headings, hop, x_c, steps):
    plan = lattice(headings, hop, x_c, steps)
    for start in {0, 1, headings // 2}:
        earned = reward_of(plan.reorient[:0:-1], hop, x_c, start)
        assert earned == pytest.approx(plan.values[-1, start], abs=1e-11)
    mirror = -np.arange(headings)
    np.testing.assert_array_equal(plan.values, plan.values[:, mirror])
    assert (plan.values >= plan.values[:, :1] - x_c).all()
    assert not plan.reorient[:, 0].any() and not plan.reorient[0].any()
    if hop <= 0.25:
        outwards = plan.reorient[:, : headings // 2 + 1].astype(int)
        assert (np.diff(outwards) >= 0).all()


def test_ties_are_broken_as_in_exact_arithmetic():
    for x_c in (Fraction(1), Fraction(3, 2), Fraction(2), Fraction(3)):
        plan, J = lattice(4, 0.25, float(x_c), 8), [Fraction(0)] * 4
        for row in plan.reorient[1:]:
            K = [
                cos + J[k] / 2 + (J[k - 1] + J[k - 3]) / 4
                for k, cos in enumerate([1, 0, -1, 0])
            ]
            assert row.tolist() == [K[0] - x_c > value for value in K]
            J = [max(value, K[0] - x_c) for value in K]


@pytest.mark.compiled
def test_fine_lattices_approach_the_continuous_beetle_at_second_order():
    beetle = Beetle(D=0.5, v0=2.0, x_c=1.5)
    exact = solve_finite_horizon(beetle, 4.0, tol=1e-8).value(0.0, 0.0)
    sizes, errors = [16, 32, 64, 128, 256], []
    for headings in sizes:
        steps = headings**2 // 4
        plan = solve_lattice(beetle, headings, 4.0 / steps, steps)
        errors.append(abs(plan.values[-1, 0] - exact))
    assert np.polyfit(np.log(sizes), np.log(errors), 1)[0] == pytest.approx(-2, abs=0.3)
    assert errors[-1] < 2e-3


def test_result_is_frozen_picklable_and_brief():
    plan = solve_lattice(Beetle(), np.int32(6), np.float32(0.25), 3)
    np.testing.assert_allclose(plan.theta * 3 / np.pi, [0, 1, 2, 3, -2, -1])
    np.testing.assert_array_equal(plan.tau, [0, 0.25, 0.5, 0.75])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(plan)).values, plan.values)
    assert len(repr(plan)) < 80
    for table in (plan.values, plan.reorient):
        with pytest.raises(ValueError, match="read-only"):
            table[0, 0] = 1


def test_longest_step_and_empty_journey_are_allowed():
    plan = solve_lattice(Beetle(D=0.3), 7, 0.5 / 0.3 * (2 * np.pi / 7) ** 2, 0)
    assert plan.hop == pytest.approx(0.5) and plan.hop <= 0.5
    np.testing.assert_array_equal(plan.values, np.zeros((1, 7)))


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("beetle", 1.0, TypeError),
        ("headings", 1, ValueError),
        ("headings", 4.5, ValueError),
        ("headings", "4", TypeError),
        ("dt", 0, ValueError),
        ("dt", math.nan, ValueError),
        ("dt", 1.3, ValueError),
        ("steps", -1, ValueError),
        ("steps", math.inf, ValueError),
        ("steps", 10**7, ValueError),
    ],
)
def test_misuse_names_the_argument(name, value, error):
    arguments = {"beetle": Beetle(), "headings": 4, "dt": 0.1, "steps": 3, name: value}
    with pytest.raises(error, match=f"^{name} "):
        solve_lattice(**arguments)
