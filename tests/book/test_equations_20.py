"""The boxed equations of chapter 20, typed from the page."""

import itertools

import numpy as np
import pytest

from optimal_strategies import learning

K, P = 3, 2


def overlaps(rng):
    rows = rng.normal(size=(K + P, 8)) / 3
    C = rows @ rows.T
    return C, C[:K, :K], C[:K, K:], C[K:, K:]


@pytest.mark.parametrize("seed", range(4))
def test_the_dropout_equations(seed):
    rng = np.random.default_rng(seed)
    C, Q, M, S = overlaps(rng)
    r, eta, sigma = rng.uniform(0.1, 1, 3)
    mean, units = learning.Averages(C), range(K + P)

    def A(a, *kept):
        return 1 if a in kept else r if a < K else -1

    F, noise = np.zeros((K, K + P)), np.zeros((K, K))
    for k, b in np.ndindex(F.shape):
        F[k, b] = -eta * r * sum(A(a, k) * mean.I3(k, b, a) for a in units)
    for k, m in np.ndindex(K, K):
        pairs = itertools.product(units, units)
        braces = sum(A(a, k, m) * A(b, k, m) * mean.I4(k, m, a, b) for a, b in pairs)
        others = sum(mean.I4(k, m, a, a) for a in range(K) if a not in (k, m))
        braces += r * (1 - r) * others + sigma**2 * mean.J2(k, m)
        noise[k, m] = eta**2 * r ** (2 - (k == m)) * braces

    found = learning.dropout(Q, M, S, sigma, eta).drift(keep=r)
    assert np.allclose(found["M"], F[:, K:], 0, 1e-12)
    assert np.allclose(found["Q"], F[:, :K] + F[:, :K].T + noise, 0, 1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_the_denoising_equations_and_their_cost(seed):
    rng = np.random.default_rng(seed)
    C, Q, M, S = overlaps(rng)
    D, eta, beta, first = rng.uniform(0.1, 0.9, 4)
    p, v, N, one = [first, 1 - first], rng.uniform(0, 1, P), 300, np.eye(K)
    G = Q + beta * one
    dM = dQ = dbeta = cost = 0
    for n in range(P):
        Y = np.outer(C[:, n + K], C[:, n + K]) + v[n] * C
        X, Z = np.sqrt(1 - D) * Y, (1 - D) * Y + D * C
        X_star, Z_star, X, Y, Z = X[:K, K:], Z[:K, K:], X[:K, :K], Y[:K, :K], Z[:K, :K]
        xx = (1 - D) * v[n] + D
        ex = beta * xx - np.sqrt(1 - D) * v[n]
        ee = beta**2 * xx - 2 * beta * np.sqrt(1 - D) * v[n] + v[n]
        dM += p[n] * eta * (2 * X_star - (G + beta * one) @ Z_star - Z @ M)
        dQ += p[n] * (eta**2 * ex - 2 * eta) * (G @ Z + Z @ G - 2 * X)
        dQ += p[n] * eta**2 * (xx * (G @ Z @ G - G @ X - X @ G) + xx * Y + ee * Z)
        dbeta += p[n] * -eta * ex
        cost += p[n] * (N * ee + np.trace(Q @ Z + 2 * beta * Z - 2 * X))

    problem = learning.denoising(Q, M, S, D, eta, variance=v, weights=p, skip=beta, N=N)
    found = problem.drift(noise=D)
    for part, expected in {"M": dM, "Q": dQ, "skip": dbeta}.items():
        assert np.allclose(found[part], expected, 0, 1e-12)
    assert problem.cost() == pytest.approx(cost, rel=1e-12)
