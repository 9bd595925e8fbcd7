"""The results of chapter 25, typed from the page."""

import numpy as np
import pytest
from scipy.integrate import quad, solve_ivp
from scipy.linalg import expm, solve_continuous_are

from optimal_strategies import control, learning
from optimal_strategies.control import Bounded, Problem

seeds = pytest.mark.parametrize("seed", range(3))
ACCURATE = {"rtol": 1e-10, "atol": 1e-12, "dense_output": True}
T_F = 1.5


def model(seed):
    """A, B, and the positive matrices C_x, C_u, C_f and D."""
    rng = np.random.default_rng(seed)
    roots = [rng.normal(size=(n, n)) for n in (3, 2, 3, 3)]
    positive = [root @ root.T + 0.2 * np.eye(len(root)) for root in roots]
    return rng.normal(size=(3, 3)), rng.normal(size=(3, 2)), *positive


def riccati(A, B, C_x, C_u, C_f, t_f=T_F):
    def rate(t, entries):
        P = entries.reshape(A.shape)
        return -(C_x + P @ A + A.T @ P - P @ B @ np.linalg.inv(C_u) @ B.T @ P).ravel()

    found = solve_ivp(rate, (t_f, 0), C_f.ravel(), **ACCURATE).sol
    return lambda t: found(t).reshape(A.shape)


@seeds
def test_bellman_and_pontryagin_give_the_same_riccati_matrix(seed):
    A, B, C_x, C_u, C_f, _ = model(seed)
    flow = np.block([[A, -B @ np.linalg.inv(C_u) @ B.T], [-C_x, -A.T]])
    X, Y = np.split(expm(-flow * T_F) @ np.vstack([np.eye(3), C_f]), 2)
    P = riccati(A, B, C_x, C_u, C_f)
    np.testing.assert_allclose(P(0), Y @ np.linalg.inv(X), rtol=1e-6)


@seeds
def test_a_long_horizon_gives_the_algebraic_equation(seed):
    A, B, C_x, C_u, C_f, _ = model(seed)
    P = riccati(A, B, C_x, C_u, C_f, 40.0)
    np.testing.assert_allclose(P(0), solve_continuous_are(A, B, C_x, C_u), rtol=1e-6)


@seeds
def test_noise_adds_a_trace_and_leaves_the_best_gain_alone(seed):
    A, B, C_x, C_u, C_f, D = model(seed)
    P, P_0 = (riccati(A, motor, C_x, C_u, C_f) for motor in (B, 0 * B))

    def mean_cost(factor):
        """From the origin, by the equation of the state's covariance."""

        def rate(t, z):
            K, S = -factor * np.linalg.inv(C_u) @ B.T @ P(t), z[1:].reshape(3, 3)
            moved = (A + B @ K) @ S
            running = np.trace((C_x + K.T @ C_u @ K) @ S) / 2
            return np.append(running, moved + moved.T + 2 * D)

        end = solve_ivp(rate, (0, T_F), np.zeros(10), **ACCURATE).y[:, -1]
        return end[0] + np.trace(C_f @ end[1:].reshape(3, 3)) / 2

    for factor, matrix in ((1, P), (0, P_0)):
        trace = quad(lambda t, matrix=matrix: np.trace(D @ matrix(t)), 0, T_F)[0]
        assert mean_cost(factor) == pytest.approx(trace, rel=1e-6)
    assert mean_cost(1) < min(mean_cost(0.95), mean_cost(1.05))


@pytest.mark.compiled
def test_the_neighbouring_gain_has_the_hamiltonians_curvatures():
    problem = Problem(
        lambda x, u: np.sin(x) + u * (1 + x / 2), lambda x: x**4 / 4, 1.0, T_F,
        {"u": Bounded()}, lambda x, u: (x**2 + u**2) / 2,
    )  # fmt: skip
    best = control.solve(problem, 200, starts=1, tol=1e-10)

    def terms(t, P):
        x, costate = (np.interp(t, best.times, z) for z in (best.states, best.costates))
        B, H_xx, H_ux = 1 + x / 2, 1 - costate * np.sin(x), costate / 2
        A, K = np.cos(x) - costate * B / 2, -(H_ux + B * P)
        return K, -(H_xx + 2 * P * A - K**2)

    end = [3 * best.final**2]
    P = solve_ivp(
        lambda t, P: terms(t, P)[1], (T_F, 0), end, rtol=1e-7, dense_output=True
    )
    times = np.array([0.0, 0.6, 1.2])
    K = terms(times, P.sol(times)[0])[0]
    np.testing.assert_allclose(best.feedback().gain(times).ravel(), K, rtol=0.01)
    moved = [
        control.solve(problem.replace(x0=x), 200, start=best, tol=1e-11).schedule["u"][
            0
        ]
        for x in (0.98, 1.02)
    ]
    assert np.diff(moved)[0] / 0.04 == pytest.approx(K[0], rel=0.01)


@pytest.mark.parametrize("D", [0.1, 2.0])
def test_noise_that_grows_with_the_control_lowers_the_gain(D):
    K = -np.linspace(0.01, 0.99 / D, 20_000)
    # The mean of x² decays at the rate -2 (K + D K²).
    costs = (1 + K**2) / (-4 * (K + D * K**2))
    P = D + np.sqrt(1 + D**2)
    assert K[costs.argmin()] == pytest.approx(-1 / P, rel=1e-3)
    assert costs.min() == pytest.approx(P / 2)


def test_the_gain_of_a_cart_that_must_park_exactly():
    A, B = np.array([[0.0, 1.0], [0.0, 0.0]]), np.array([[0.0], [1.0]])
    P = riccati(A, B, 0 * A, np.eye(1), 1e6 * np.eye(2))
    np.testing.assert_allclose(P(0)[1], [6 / T_F**2, 4 / T_F], rtol=1e-4)


@pytest.mark.compiled
def test_replanning_helps_a_small_network():
    replay = learning.continual()
    best = control.solve(replay, 25, starts=1)
    options = {"N": 10, "runs": 100, "seed": 5, "times": 2}
    blind = learning.simulate(replay, best, **options)
    seeing = learning.simulate(replay, best.feedback(replan=True), updates=3, **options)
    saved = learning.Estimate.of(np.log(blind.costs / seeing.costs))
    assert saved.mean > 3 * saved.stderr


@pytest.mark.compiled
def test_a_larger_network_breaks_the_cap_by_less_but_about_as_often():
    replay, cap = learning.continual(), 0.01
    keep = control.Always(lambda q, errors: errors[0], high=cap)
    best = control.solve(replay.replace(constraints={"keep": keep}), 25, starts=1)
    excess = []
    for N in (250, 4000):
        runs = learning.simulate(replay, best, N, runs=60, times=501)
        excess.append(runs.samples["errors"][:, :, 0].max(axis=1) - cap)
    assert all(0.5 < np.mean(each > 0) < 0.95 for each in excess)
    assert excess[0].std() / excess[1].std() == pytest.approx(4, rel=0.4)
