"""The results of chapter 29, typed from the page."""

import itertools

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import fsolve

from optimal_strategies import control, learning

RELU = {"activation": "relu"}


def random_covariance(seed, size):
    W = np.random.default_rng(seed).normal(size=(size, size + 2)) + 0.3
    return W @ W.T / size


def face(r, i, j):
    held, rest = [i, j], [x for x in range(4) if x not in (i, j)]
    across = r[np.ix_(held, rest)]
    left = r[np.ix_(rest, rest)] - across.T @ np.linalg.solve(
        r[np.ix_(held, held)], across
    )
    phi = np.arccos(left[0, 1] / np.sqrt(left[0, 0] * left[1, 1]))
    return (np.pi - phi) / (2 * np.pi) / (2 * np.pi * np.sqrt(1 - r[i, j] ** 2))


@pytest.mark.parametrize("seed", range(3))
def test_the_averages_of_two_and_three_rectified_units(seed):
    C = random_covariance(seed, 3)
    length, mean = np.sqrt(np.diag(C)), learning.Averages(C, "relu")
    phi = np.arccos(C[0, 2] / (length[0] * length[2]))
    wedge, sin = (np.pi - phi) / (2 * np.pi), np.sin(phi) / (2 * np.pi)
    assert mean.J2(0, 2) == pytest.approx(wedge)
    assert mean.I2(0, 2) == pytest.approx(
        length[0] * length[2] * (sin + wedge * np.cos(phi))
    )
    assert mean.I3(0, 1, 2) == pytest.approx(
        C[1, 2] * wedge + C[0, 1] * length[2] / length[0] * sin
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_four_unit_average_for_relu(seed):
    C = random_covariance(seed, 4)
    length = np.sqrt(np.diag(C))
    r = C / np.outer(length, length)

    def slope(rho):
        weakened = rho * r + (1 - rho) * np.eye(4)
        return sum(
            r[p] * face(weakened, *p) for p in itertools.combinations(range(4), 2)
        )

    total = r[2, 3] * (1 / 16 + quad(slope, 0, 1)[0]) + sum(
        r[2, i] * (r[3, j] - r[3, i] * r[i, j]) * face(r, i, j)
        for i, j in itertools.permutations(range(4), 2)
    )
    found = learning.I4(C, 0, 1, 2, 3, **RELU) / (length[2] * length[3])
    assert found == pytest.approx(total, abs=1e-7)


def test_the_relu_plateau():
    def imbalance(unknowns):
        length, phi, phi_star = unknowns
        return [
            length * (phi + np.sin(phi)) - 2 * np.sin(phi_star),
            2 * length * (np.pi - phi) * np.cos(phi_star) - (np.pi - phi_star),
            np.cos(phi_star) - np.cos(phi / 2) / np.sqrt(2),
        ]

    (length, phi, phi_star), eta, chi = fsolve(imbalance, [1, 1, 1]), 1e-8, 1e-4
    Q = length**2 * np.array([[1, np.cos(phi)], [np.cos(phi), 1]])
    M = np.full((2, 2), length * np.cos(phi_star))
    problem = learning.committee(Q, M, eta=eta, **RELU)
    assert all(
        abs(rate).max() < 1e-6 * eta for rate in problem.drift(problem.x0).values()
    )
    tilted = problem.drift({"Q": Q, "M": M + chi * (np.eye(2) - 0.5)})["M"]
    growth = 1 / (2 * np.pi * length * np.sin(phi_star))
    assert tilted[0] @ [1, -1] / (eta * chi) == pytest.approx(growth, rel=1e-5)


def test_two_relus_learn_one_as_the_inverse_cube_of_time():
    eta, horizon = 0.01, 2e5
    pair = learning.committee(np.eye(2) / 4, [[0], [0]], None, horizon, eta, **RELU)
    scaled = control.evaluate(pair).cost * (eta * horizon) ** 3
    assert scaled == pytest.approx(np.pi**2 / 6, rel=0.03)


@pytest.mark.parametrize("activation", ["erf", "relu"])
def test_the_equations_with_momentum(activation):
    C, (eta, sigma, kappa, memory) = random_covariance(0, 6), (0.7, 0.3, 0.2, 1.5)
    w, m, teacher = slice(0, 2), slice(2, 4), slice(4, 6)
    x = {
        "Q": C[w, w],
        "M": C[w, teacher],
        "X": C[m, teacher],
        "Y": C[m, w],
        "Z": C[m, m],
    }
    problem = learning.committee(
        x["Q"], x["M"], C[teacher, teacher], eta=eta, sigma=sigma, weight_decay=kappa,
        momentum=memory, activation=activation,
    )  # fmt: skip
    mean, A, found = (
        learning.Averages(C, activation),
        [1, 1, 0, 0, -1, -1],
        problem.drift(x),
    )
    F = -eta * (np.array([mean.I3_sum(k, A) for k in (0, 1)]) + kappa * C[w])
    noise = np.array(
        [
            [mean.I4_sum(k, j, A) + sigma**2 * mean.J2(k, j) for j in (0, 1)]
            for k in (0, 1)
        ]
    )
    assert found["M"] == pytest.approx(x["X"])
    assert found["Q"] == pytest.approx(x["Y"] + x["Y"].T)
    assert memory * found["X"] == pytest.approx(F[:, teacher] - x["X"])
    assert memory * found["Y"] == pytest.approx(F[:, w] - x["Y"] + memory * x["Z"])
    assert memory * found["Z"] == pytest.approx(
        F[:, m] + F[:, m].T - 2 * x["Z"] + eta**2 * noise / memory
    )


def test_momentum_leaves_the_noise_floor_where_it_was():
    given = {"Q": 1.0, "horizon": 200, "eta": 0.5, "sigma": 0.3} | RELU
    plain, heavy = (
        control.evaluate(learning.neuron(**given, momentum=memory)) for memory in (0, 3)
    )
    assert heavy.cost == pytest.approx(plain.cost, rel=1e-6)


def test_decay_leaves_a_neuron_short_of_its_teacher():
    problem = learning.neuron(1.0, horizon=3e4, eta=1e-3, weight_decay=0.4, **RELU)
    assert control.evaluate(problem).final["M"] == pytest.approx(1 / 1.8, rel=1e-3)


def test_a_relu_neuron_converges_only_below_the_rate_two():
    def growth(eta):
        near = learning.neuron(1 + 1e-6, 1.0, horizon=1, eta=eta, **RELU)
        return np.log(control.evaluate(near).cost / 0.25e-6)

    for eta in (1.0, 2.0, 2.5):
        assert growth(eta) == pytest.approx(eta**2 / 2 - eta, abs=5e-3)


def test_relus_forget_most_at_intermediate_similarity_and_much_at_none():
    def forgotten(gamma, activation):
        start = learning.after_first_task(gamma, activation=activation)
        posed = learning.continual(
            **start, horizon=100, task=[0, 1], activation=activation
        )
        return control.evaluate(posed)["errors"][-1, 0]

    none, some, full = (forgotten(gamma, "relu") for gamma in (0, 0.4, 1))
    assert some > none > 10 * max(full, forgotten(0, "erf"))


@pytest.mark.parametrize("gamma", [0.0, 0.6])
def test_relus_focus_and_then_revise(gamma):
    problem = learning.continual(S=[[1, gamma], [gamma, 1]], **RELU)
    best = control.solve(problem, 25, starts=2, progress=False)
    assert 3 <= learning.focus_time(best) <= 10
    assert (abs(best.schedule["task"][12:22, 0] - 0.5) < 0.2).all()
    assert (
        control.evaluate(problem, learning.focus_then_revise(problem)).cost
        < 1.1 * best.cost
    )
