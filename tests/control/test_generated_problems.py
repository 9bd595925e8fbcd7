"""Seeded families of problems, each with an answer found without the library.

A family maps a seed to a calculation, its right result and the relative error allowed.
"""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.linalg import cholesky, expm
from scipy.optimize import lsq_linear
from scipy.special import erf

from optimal_strategies import control
from optimal_strategies.control import Bounded, Problem, Schedule, Simplex

pytestmark = pytest.mark.compiled


def power(rng, low, high):
    return 10 ** rng.uniform(low, high)


def linear_system(rng, growth):
    """A, B, R, the final weight, x0 and T, such that x grows by up to e^growth."""
    n, m, horizon = rng.integers(1, 5), rng.integers(1, 3), power(rng, 0, 1.3)
    A = rng.normal(size=(n, n)) / np.sqrt(n)
    A += (growth / horizon - np.linalg.eigvals(A).real.max()) * np.eye(n)
    final = power(rng, -1, 5) * rng.integers(2)
    return (
        A,
        rng.normal(size=(n, m)),
        power(rng, -3, 1),
        final,
        rng.normal(size=n),
        horizon,
    )


def discretised(A, B, R, h):
    """Van Loan's exact step of (x, u) with u constant, and the matrix of its cost."""
    n, m = B.shape
    F = np.block([[A, B], [np.zeros((m, n + m))]])
    halvings = max(int(np.log2(h * np.abs(F).sum())) + 2, 0)
    E = expm(
        np.block([[-F.T, np.diag([1.0] * n + [R] * m)], [0 * F, F]]) * h / 2**halvings
    )
    step = E[n + m :, n + m :]
    cost = step.T @ E[: n + m, n + m :]
    for _ in range(halvings):
        step, cost = step @ step, cost + step.T @ cost @ step
    return step[:n], cost


def riccati(A, B, R, final, x0, horizon, intervals):
    (step, cost), n = discretised(A, B, R, horizon / intervals), len(A)
    P = final * np.eye(n)
    for _ in range(intervals):
        Q = cost + step.T @ P @ step
        P = Q[:n, :n] - Q[:n, n:] @ np.linalg.solve(Q[n:, n:], Q[n:, :n])
        P = (P + P.T) / 2
    return x0 @ P @ x0


def regulator(system, bound=np.inf, shift=0.0, price=1.0, units=1.0, pace=1.0):
    """The linear-quadratic problem, in other units of cost, state and time."""
    A, B, R, final, x0, horizon = system
    units = units * np.ones(len(A))
    given = {"A": A, "B": B, "R": R, "final": final, "units": units, "pace": pace}
    return Problem(
        lambda x, u, A, B, units, pace: pace * units * (A @ (x / units) + B @ u),
        lambda x, final, units, price, shift: (
            price * final * ((x / units) ** 2).sum() + shift
        ),
        x0 * units,
        horizon / pace,
        {
            "u": Bounded(np.full(B.shape[1], -bound), bound),
            "price": price,
            "shift": shift,
            **given,
        },
        lambda x, u, R, units, pace, price: (
            pace * price * (((x / units) ** 2).sum() + R * u @ u)
        ),
    )


def least(problem, *intervals):
    return control.solve(problem, *intervals, progress=False).cost


def stable(rng):
    system, intervals = linear_system(rng, rng.uniform(-10, 2)), rng.integers(5, 120)
    return (
        lambda: least(regulator(system), intervals),
        riccati(*system, intervals),
        2e-5,
    )


def unstable(rng):
    system = linear_system(rng, rng.uniform(4, 18))
    return lambda: least(regulator(system), 60), riccati(*system, 60), 2e-5


def default_grid(rng):
    *system, horizon = linear_system(rng, 0.0)
    system[0] -= power(rng, -2, 0) * np.eye(len(system[0]))
    system = *system, horizon * power(rng, 0, 1)
    coarse, fine = (riccati(*system, n) for n in (10_000, 20_000))
    return lambda: least(regulator(system)), (4 * fine - coarse) / 3, 1e-3


def brief_window(rng):
    """A control pays only while its price dips below zero, for part of one interval.

    A second control earns about as much throughout, at a bound or on a singular arc.
    """
    T, width, depth = power(rng, -1, 2), power(rng, -4, -2.5), power(rng, -3, -0.5)
    centre, effort = rng.uniform(0.05, 0.95), depth * rng.integers(2)
    # Each is negative for |s| < 1.
    dip = [
        lambda s: 1 - (1 + depth) ** (1 - s**2),
        lambda s: 1 - (1 + depth) / (1 + depth * s**2),
        lambda s: depth * (s**2 - 1),
        lambda s: depth * (abs(s) - 1),
        lambda s: depth * (np.cos(3 * width) - np.cos(3 * width * s)) / width**2,
    ][rng.integers(5)]

    def best(s):
        u = min(-dip(s) / (2 * effort), 1.0) if effort else 1.0
        return dip(s) * u + effort * u * u

    window = 2 * width * quad(best, 0, 1)[0]
    rest, simplex, singular = -window * power(rng, -1, 1), *rng.integers(2, size=2)

    def drift(x, t, u, v):
        u = u[0] if simplex else u
        spent = dip((t / T - centre) / width) * u + effort * u * u
        return np.array([spent + rest * ((x[1] ** 2 - 1) if singular else v), v]) / T

    inputs = {"u": Simplex(2) if simplex else Bounded(0, 1), "v": Bounded(-1, 1)}
    problem = Problem(drift, lambda x: x[0], [0.0, 0.5], T, inputs)
    return lambda: least(problem), window - rest * (23 / 24 if singular else 1), 1e-3


def other_units(rng):
    system = linear_system(rng, rng.uniform(-5, 3))
    right, price = riccati(*system, 40), power(rng, -9, 9)
    shift = rng.choice([-1, 1]) * power(rng, 1, 8) * price * right
    units = 10 ** rng.uniform(-5, 5, len(system[0]))
    problem = regulator(
        system, power(rng, 5, 30), shift, price, units, power(rng, -5, 5)
    )
    return lambda: (least(problem, 40) - shift) / price, right, 2e-5


def active_bounds(rng):
    """The cost is a sum of squares that are linear in the controls."""
    system = A, B, R, final, x0, horizon = linear_system(rng, rng.uniform(-5, 4))
    m, bound, intervals = B.shape[1], power(rng, -1, 1), 40
    step, cost = discretised(A, B, R, horizon / intervals)
    root, unknowns = cholesky((cost + cost.T) / 2), np.eye(1 + m * intervals)
    x, rows = np.outer(x0, unknowns[0]), []
    for u in unknowns[1:].reshape(intervals, m, -1):
        rows.append(root @ np.vstack([x, u]))
        x = step @ np.vstack([x, u])
    rows = np.vstack([*rows, np.sqrt(final) * x])
    fit = lsq_linear(
        rows[:, 1:], -rows[:, 0], (-bound, bound), "bvls", 1e-14, max_iter=999
    )
    return lambda: least(regulator(system, bound), intervals), 2 * fit.cost, 2e-5


def forced(rng):
    """x' = -a x + f(t) from rest. The forcing may read a state that acts as a clock."""
    T = power(rng, -2, 3)
    a, centre, width = (
        rng.uniform(0.1, 3) / T,
        rng.uniform(0.2, 0.8) * T,
        power(rng, -5, -1.6) * T,
    )
    cycles, duty = rng.integers(1, 200), power(rng, -3, -0.3)
    w, period = 2 * np.pi * cycles / T, T / cycles
    box = np.exp(a * (centre - T)) * 2 * np.sinh(a * width) / a
    bump = np.exp(a * (centre - T) + (a * width) ** 2 / 4) * width * np.sqrt(np.pi)
    bump *= (erf((T - centre) / width - a * width / 2) + 1) / 2
    comb = np.expm1(a * duty * period) / a * -np.expm1(-a * T) / np.expm1(a * period)
    forcings = [
        (
            lambda t: control.where((t > centre - width) & (t < centre + width), 1, 0),
            box,
        ),
        (lambda t: control.where(abs(t - centre) < width, 1, 0), box),
        (lambda t: control.where((t - centre) ** 2 <= width**2, 1, 0), box),
        (lambda t: np.exp(-(((t - centre) / width) ** 2)), bump),
        (
            lambda t: control.maximum(1 - abs(t - centre) / width, 0),
            np.exp(a * (centre - T))
            * 4
            * np.sinh(a * width / 2) ** 2
            / (a * a * width),
        ),
        (
            lambda t: np.sin(w * t) ** 2,
            -np.expm1(-a * T) / 2 * (1 / a - a / (a * a + 4 * w * w)),
        ),
        (lambda t: control.where(t % period < duty * period, 1, 0), comb),
        (
            lambda t: np.exp(a * (T - t)) / (1 + ((t - centre) / width) ** 16),
            2 * width / np.sinc(1 / 16),
        ),
    ]
    (f, right), clock = forcings[rng.integers(len(forcings))], rng.random() < 0.3
    problem = Problem(
        lambda x, t: [f(x[1] if clock else t) - a * x[0], 1.0],
        lambda x: x[0],
        [0.0, 0.0],
        T,
    )
    times = [None, 2, 7, 101][rng.integers(4)]
    return lambda: control.evaluate(problem, times=times).cost, right, 1e-6


def gradient_at_rest(rng):
    """A fast mode that nothing excites, so that only the costate needs short steps."""
    rate, intervals = power(rng, 0, 4), rng.integers(1, 6)
    problem = Problem(
        lambda x, u, rate: rate * (u - x), None, 0.0, 1.0,
        {"u": Bounded(), "rate": rate}, lambda x: x,
    )  # fmt: skip
    schedule = Schedule(np.full(intervals, 1 / intervals), u=0.0)
    right = (
        1 / intervals
        + np.exp(-rate * (1 - 1 / intervals)) * np.expm1(-rate / intervals) / rate
    )
    return lambda: control.gradient(problem, schedule).gradient["u"][0], right, 1e-6


def gradient_of_forcing(rng):
    """At u = 0 nothing moves, so no step is chosen for the factor that u multiplies."""
    T, k, c = power(rng, -2, 2), rng.uniform(0.3, 15), rng.uniform(0.1, 0.9)
    factor = [
        lambda s: s**k,
        lambda s: (s * (1 - s)) ** round(k),
        lambda s: np.sin(k * s) ** 8,
        lambda s: np.sqrt(abs(s - c)),
        lambda s: np.log(s + c**k),
    ][rng.integers(5)]
    rate = rng.uniform(-3, 3)
    problem = Problem(
        lambda x, u, t: (rate * x + u * factor(t / T)) / T,
        lambda x: x, 0.0, T, {"u": Bounded()},
    )  # fmt: skip
    right = quad(
        lambda s: factor(s) * np.exp(rate * (1 - s)),
        0, 1, points=[c], epsabs=0, epsrel=1e-9, limit=200,
    )[0]  # fmt: skip
    schedule = Schedule([T], u=0.0)
    return lambda: control.gradient(problem, schedule).gradient["u"][0], right, 1e-6


FAMILIES = {
    stable: 6,
    unstable: 4,
    default_grid: 3,
    brief_window: 5,
    other_units: 8,
    active_bounds: 6,
    forced: 30,
    gradient_at_rest: 6,
    gradient_of_forcing: 6,
}
# A first grid that only just fails, a window whose price averages zero in a cell, and
# two in which rounding keeps an option just off its bound.
HARD = [(default_grid, 50177), *((brief_window, k) for k in (50098, 60671, 81640))]


@pytest.mark.parametrize(
    "family, seed",
    [(f, seed) for f, count in FAMILIES.items() for seed in range(count)] + HARD,
)
def test_the_answer_is_right(family, seed):
    calculate, right, error = family(np.random.default_rng(seed))
    assert calculate() == pytest.approx(right, rel=error, abs=0)
