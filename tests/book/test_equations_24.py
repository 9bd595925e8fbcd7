"""The results of chapter 24, typed from the page."""

import numpy as np
import pytest

from optimal_strategies import control, learning
from optimal_strategies.control import Always, AtEnd, Bounded, Problem

pytestmark = pytest.mark.compiled
seeds = pytest.mark.parametrize("seed", range(3))


def solve(problem, intervals=100, **options):
    return control.solve(problem, intervals, starts=1, tol=1e-8, **options)


def cart(x0, u_max=1.0):
    return Problem(
        lambda x, u, strength: [x[1], strength * u],
        lambda x, t: t,
        x0,
        Bounded(0.01, 50),
        {"u": Bounded(-1, 1), "strength": u_max},
        constraints={"park": AtEnd(lambda x: x, 0, 0)},
    )


def bounce(ell):
    return Problem(
        lambda x, u: [x[1], u], None, [0, 1], 1, {"u": Bounded()},
        lambda x, u: u**2 / 2,
        constraints={
            "return": AtEnd(lambda x: x, [0, -1], [0, -1]),
            "wall": Always(lambda x: x[0], high=ell),
        },
    )  # fmt: skip


@pytest.mark.parametrize("price", [0.0, 0.3])
def test_transversality_and_the_final_hamiltonian(price):
    problem = Problem(
        lambda x, u: [x[1], u],
        lambda x, t: x[1] / 4 + price * t**2,
        [2.0, 0.5],
        Bounded(0.1, 20),
        {"u": Bounded()},
        lambda x, u: 1 + u**2 / 2,
        constraints={"curve": AtEnd(lambda x: x[0] + x[1] ** 2, 0, 0)},
    )
    best = solve(problem, 200)
    x, costate = best.states, best.costates
    normal = np.array([1, 2 * best.final[1]])
    np.testing.assert_allclose(
        costate[-1], [0, 0.25] + best.multipliers["curve"] * normal, atol=1e-5
    )
    H = 1 + costate[:, 0] * x[:, 1] - costate[:, 1] ** 2 / 2
    np.testing.assert_allclose(H, -2 * price * best.horizon, atol=1e-3)


@pytest.mark.parametrize("high, zeta", [(0.25, 0.75), (2.0, 0.0)])
def test_complementary_slackness(high, zeta):
    problem = Problem(
        lambda x, u: u, lambda x: -x, 0.0, 1.0, {"u": Bounded()},
        lambda x, u: u**2 / 2, constraints={"end": AtEnd(lambda x: x, high=high)},
    )  # fmt: skip
    assert solve(problem, 4).multipliers["end"] == pytest.approx(zeta, abs=1e-5)


@seeds
def test_the_fastest_way_to_park(seed):
    rng = np.random.default_rng(seed)
    x, u_max = rng.uniform(-2, 2, 2), rng.uniform(0.5, 2)
    side = np.sign(x[0] + x[1] * abs(x[1]) / (2 * u_max))
    v = np.sqrt(u_max * side * x[0] + x[1] ** 2 / 2)
    t_f = (side * x[1] + 2 * v) / u_max
    switched = control.Schedule([t_f - v / u_max, v / u_max], u=[-side, side])
    parked = control.evaluate(cart(x, u_max).replace(horizon=t_f), switched)
    np.testing.assert_allclose(parked.final, 0, atol=1e-9)
    best = solve(cart(x, u_max), 400)
    assert best.horizon == pytest.approx(t_f, rel=1e-4)
    np.testing.assert_allclose(
        best.multipliers["park"], [side / v, -side / u_max], rtol=0.02
    )


@pytest.mark.parametrize("ell", [0.1, 0.15])
def test_a_boundary_arc_and_the_jumps_of_the_costate(ell):
    best, m = solve(bounce(ell), 200), 2 / (9 * ell**2)
    assert best.cost == pytest.approx(4 / (9 * ell), rel=1e-3)
    t = best.times[:100] + 1 / 400
    force = -2 / (3 * ell) * np.maximum(1 - t / (3 * ell), 0)
    np.testing.assert_allclose(best.schedule["u"][:100], force, atol=0.02)
    np.testing.assert_allclose(
        best.costates[[0, 100, 200], 0] / m, [1, 0, -1], atol=2e-3
    )
    assert best.multipliers["wall"].sum() == pytest.approx(2 * m, rel=1e-3)


@pytest.mark.parametrize("ell", [0.18, 0.23, 0.3])
def test_a_touch_point(ell):
    best, depth = solve(bounce(ell)), max(1 / 4 - ell, 0)
    assert best.cost == pytest.approx(2 + 96 * depth**2, rel=1e-3)
    assert best.multipliers["wall"].sum() == pytest.approx(192 * depth, abs=0.02)


def test_the_envelope_theorem_prices_the_motor_and_the_start():
    d, u_max = 3.0, 2.0
    best = solve(cart([d, 0.0], u_max))
    assert best.sensitivity("strength") == pytest.approx(
        -np.sqrt(d / u_max**3), rel=1e-4
    )
    assert best.costates[0, 0] == pytest.approx(1 / np.sqrt(d * u_max), rel=1e-4)


@pytest.mark.parametrize("sigma, goal", [(0.2, 0.004), (0.8, 0.05)])
def test_the_fastest_way_to_learn(sigma, goal):
    neuron = learning.neuron(eta=Bounded(0, 2), sigma=sigma, activation="linear")
    reach = {"goal": AtEnd(lambda q, error: error, high=goal)}
    best = solve(
        neuron.replace(horizon=Bounded(0.1, 99), cost=lambda q, t: t, constraints=reach)
    )
    t_f = np.log(0.5 / goal) + sigma**2 / 2 * (1 / goal - 2)
    zeta = 1 / goal + sigma**2 / (2 * goal**2)
    assert (best.horizon, best.multipliers["goal"]) == pytest.approx(
        (t_f, zeta), rel=1e-3
    )
    assert solve(neuron.replace(horizon=t_f)).cost == pytest.approx(goal, rel=1e-3)


def test_replay_under_a_cap():
    cap = 0.006
    problem = learning.continual(**learning.after_first_task(0.3), horizon=25, eta=1)
    keep = {"keep": Always(lambda q, errors: errors[0], high=cap)}
    best = solve(problem.replace(constraints=keep), 50)
    old = control.evaluate(problem, best.schedule, times=1001)["errors"][:, 0]
    assert old.max() == pytest.approx(cap, rel=1e-5)

    on_cap = best["errors"][:, 0] > 0.995 * cap
    arc = np.flatnonzero(on_cap[:-1] & on_cap[1:])
    away = np.flatnonzero(~on_cap[:-1] & ~on_cap[1:])
    weights = best.multipliers["keep"]
    assert len(arc) > 10 and abs(weights[away]).sum() < 1e-3 * weights.sum()
    for n in arc[::5]:
        here = best.resample([best.times[n : n + 2].mean()])
        brief = problem.replace(x0={k: here[k][0] for k in problem.x0}, horizon=1e-4)
        runs = [
            control.evaluate(brief, control.Schedule([1e-4], task=[task]), times=2)
            for task in np.eye(2)
        ]
        rho_old, rho_new = (np.diff(run["errors"][:, 0])[0] for run in runs)
        assert rho_old < 0 < rho_new
        u = rho_new / (rho_new - rho_old)
        assert best.schedule["task"][n, 0] == pytest.approx(u, abs=0.01)
