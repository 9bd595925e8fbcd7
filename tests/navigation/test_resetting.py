import dataclasses
import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special

from optimal_strategies import navigation
from optimal_strategies.navigation import Diffusion, solve_resetting
from optimal_strategies.navigation._bellman import policy_iteration
from optimal_strategies.navigation._bellman.mesh import resolving_mesh

BEETLE = Diffusion(domain=(-np.pi, np.pi), reward=math.cos, periodic=True)


def quadratic(D=1.0, alpha=1.0, beta=1.0, c=1.0):
    return Diffusion(
        domain=(-4, 5), D=D, reward=lambda x: -alpha * x * x, discount=beta, cost=c
    )


@pytest.mark.compiled
@pytest.mark.parametrize("tol", [1e-3, 1e-4, 3e-5])
@pytest.mark.parametrize("z", [0.05, 1.0, 2.5])
def test_reproduces_the_beetle_on_a_finite_journey(z, tol):
    exact = navigation.solve_finite_horizon(navigation.Beetle(x_c=z), 4.0, 1e-9)
    plan = solve_resetting(dataclasses.replace(BEETLE, cost=z), 4.0, tol)
    theta, t = np.linspace(-4, 4, 101)[:, None], np.linspace(0, 4, 57)
    # The hardest place is where the reset region is born.
    theta = np.vstack([theta, np.linspace(3.05, np.pi, 50)[:, None]])
    t = np.append(t, max(4 - exact.tau_f, 1) + np.linspace(-2e-3, 2e-3, 41))
    error = np.abs(plan.value(theta, t) - exact.value(theta, t)).max()
    assert error <= plan.error <= tol * exact.value(0, 0) * (1 + tol)
    for time in (0.0, 3.1):
        a = exact.theta_a(time)
        expected = np.empty((0, 2)) if z > 2 else [[-np.pi, -a], [a, np.pi]]
        np.testing.assert_allclose(plan.reset_region(time), expected, atol=30 * tol)


@pytest.mark.compiled
@pytest.mark.parametrize("z", [1e-4, 0.3, 1.9, 2.5])
def test_reproduces_the_beetle_on_an_endless_journey(z):
    exact = navigation.solve_infinite_horizon(navigation.Beetle(x_c=z))
    plan = solve_resetting(dataclasses.replace(BEETLE, cost=z), tol=1e-7)
    theta = np.linspace(-np.pi, np.pi, 201)
    assert plan.gain == pytest.approx(exact.speed, abs=1e-7)
    np.testing.assert_allclose(plan.value(theta), exact.j(theta), atol=1e-7 * z)
    assert np.array_equal(plan.resets(theta), np.abs(theta) > exact.theta_a)


@pytest.mark.compiled
def test_discounted_quadratic_matches_reference(reference):
    for case in reference["navigation"]["general_resetting_discounted_quadratic"]:
        process = quadratic(*(case[name] for name in ("D", "alpha", "beta", "c")))
        plan, b = solve_resetting(process, tol=1e-9), case["boundary"]
        assert plan.value(0) == pytest.approx(case["J0"], rel=2e-9)
        np.testing.assert_allclose(plan.reset_region(), [[-4, -b], [b, 5]], atol=1e-6)
        assert plan.gain is None
        for t_f in (100, 1e12):
            long = solve_resetting(process, t_f)
            assert long.value(0) == pytest.approx(case["J0"], abs=long.error)


@pytest.mark.compiled
@pytest.mark.parametrize("share", [0.99, 1.01])
def test_a_point_reward_pays_only_above_the_critical_size(reference, share):
    constants = reference["navigation"]["constants"]
    c, x_f, early = 0.5, 1.5, 0.05
    alpha = share * constants["final_reward_critical_alpha_over_c_xf"] * c * x_f

    def spread(x):
        # The point reward, seen a short time before the end.
        return (
            alpha
            * math.exp(-((x - x_f) ** 2) / (4 * early))
            / (4 * np.pi * early) ** 0.5
        )

    process = Diffusion(domain=(-8, 10), final_reward=spread, cost=c)
    plan = solve_resetting(process, t_f=3.0, tol=1e-4)
    x, t = np.linspace(-8, 10, 200)[:, None], np.linspace(0, 3, 200)
    assert plan.resets(x, t).any() == (share > 1)
    assert plan.resets(-7, 3 + early - 0.9 * x_f**2 / 2) == (share > 1)


@pytest.mark.compiled
def test_second_order_in_space_and_time():
    exact = navigation.solve_finite_horizon(navigation.Beetle(), 2.0, 1e-9)
    errors, found, mesh = [], None, resolving_mesh(BEETLE, 2.0)
    for level in range(6):
        found = policy_iteration.backwards(BEETLE, 2.0, mesh, 2**level, found)
        every = 2**level  # the nodes that all the grids share
        expected = exact.value(found.x[::every], 2 - found.tau[:, None])
        errors.append(np.abs(found.value[:, ::every] - expected).max())
    assert -np.polyfit(range(4), np.log2(errors[2:]), 1)[0] == pytest.approx(
        2, abs=0.25
    )


def test_a_cost_that_jumps_in_time():
    # Free of charge at first, then too dear: the beetle leaves t = 1 on course.
    process = dataclasses.replace(BEETLE, cost=lambda x, t: 1e-9 if t < 1 else 3)
    mesh = resolving_mesh(process, 2.0)
    coarse = policy_iteration.backwards(process, 2.0, mesh, 1, None)
    found = policy_iteration.backwards(process, 2.0, mesh, 2, coarse)
    assert found.value[-1, 0] == pytest.approx(2 - math.exp(-1), abs=2e-3)


@pytest.mark.compiled
def test_every_term_may_depend_on_place_and_time():
    """A solution made to order: J lies on the floor for x ≥ 1 + t/2."""

    def D(x, t):
        return 1 + 0.3 * math.sin(x + t)

    def drift(x, t):
        return x * (t - 1)

    def cost(x, t):
        return 1 + t + 0.2 * math.cos(math.pi * x / 2)

    def J(x, t):
        hump = max(1 - (x / (1 + t / 2)) ** 2, 0) ** 3
        return math.sin(t) + cost(0, t) * hump - cost(x, t)

    def reward(x, t, h=1e-4):
        rate = (J(x, t + h) - J(x, t - h)) / (2 * h)
        slope = (J(x + h, t) - J(x - h, t)) / (2 * h)
        curvature = (J(x + h, t) - 2 * J(x, t) + J(x - h, t)) / h**2
        balance = 0.4 * J(x, t) - rate - drift(x, t) * slope - D(x, t) * curvature
        return balance - max(x - 1 - t / 2, 0)

    terms = {"D": D, "drift": drift, "reward": reward, "cost": cost}
    process = Diffusion(domain=(0, 2), discount=0.4, final_reward=J, **terms)
    plan = solve_resetting(process, t_f=1.0, tol=3e-4)
    x, t = np.linspace(0, 2, 31)[:, None], np.linspace(0, 1, 11)
    assert np.abs(plan.value(x, t) - np.vectorize(J)(x, t)).max() <= plan.error


@given(st.integers(0, 10**6), st.booleans())
def test_agrees_with_a_linear_programme_on_rugged_landscapes(seed, periodic):
    """The value is the smallest function that obeys both Bellman inequalities."""
    from scipy.optimize import linprog

    rng = np.random.default_rng(seed)
    a, b, c = rng.uniform(0, 2 * np.pi, 3)
    process = Diffusion(
        domain=(0, 2 * np.pi),
        D=0.05,
        drift=lambda x: 0.2 * math.sin(x + a),
        reward=lambda x: math.sin(3 * x + b),
        cost=lambda x: 0.4 + 0.2 * math.cos(2 * x + c),
        discount=0.5,
        x_reset=rng.choice([0, a, 2 * np.pi]),
        periodic=periodic,
    )
    mesh = resolving_mesh(process, math.inf)
    grid = policy_iteration.Grid(process, mesh, 1)
    down, up, cost, reward = grid.terms(0.0)
    one = np.eye(len(cost))
    hops = up[:, None] * np.roll(one, 1, 1) + down[:, None] * np.roll(one, -1, 1)
    matrix = np.vstack([hops - np.diag(up + down + 0.5), one[0] - one])
    least = linprog(one.sum(0), matrix, np.append(-reward, cost), bounds=(None, None))
    found = policy_iteration.stationary(process, mesh, 1, None).value[0]
    np.testing.assert_allclose(found, least.x[grid.place], atol=1e-7)


def test_the_reset_region_may_have_many_pieces():
    process = Diffusion(domain=(-9, 9), D=0.1, reward=math.cos, cost=0.5, discount=0.3)
    region = solve_resetting(process, tol=1e-5).reset_region()
    assert region.shape == (4, 2)
    np.testing.assert_allclose(region, -region[::-1, ::-1], atol=1e-5)


def test_a_strong_drift_that_never_brings_the_state_back():
    process = Diffusion(
        domain=(-1, 12), drift=lambda x: 5 * (8 - x), reward=lambda x: x, cost=3
    )
    plan = solve_resetting(process)
    assert plan.gain == pytest.approx(8, rel=1e-6)
    assert plan.value(6) == pytest.approx(6 / 5, abs=plan.error)
    assert len(plan.reset_region()) == 0


@pytest.mark.compiled
def test_raises_when_the_long_run_is_out_of_reach():
    # The wells are equally likely, but only after a time of order exp(50).
    process = Diffusion(
        domain=(-2, 2), D=0.005, drift=lambda x: x - x**3, reward=np.tanh, cost=1e40
    )
    with pytest.raises(RuntimeError, match="add a discount"):
        solve_resetting(process)


def test_a_jump_in_the_reward_still_meets_the_tolerance():
    # With a unit reward for |x| < 1 and threshold a, the gain is (2a - 1 - 2c)/a².
    process = Diffusion(domain=(-3, 3.3), reward=lambda x: abs(x) < 1, cost=0.5)
    plan = solve_resetting(process, tol=1e-4)
    assert plan.gain == pytest.approx(0.5, rel=1e-4)


@pytest.mark.parametrize(
    "reward",
    [
        np.cos,
        math.cos,
        lambda x: special.j0(0) * special.cosdg(np.degrees(x)),
        lambda x: 1 - integrate.quad(math.sin, 0, x)[0],
        lambda x, scale=1: scale * math.cos(x) if x else 1,
        np.vectorize(math.cos),
    ],
)
def test_accepts_any_plain_function(reward):
    plan = solve_resetting(dataclasses.replace(BEETLE, reward=reward), tol=1e-4)
    assert plan.gain == pytest.approx(0.25665, rel=1e-4)


@pytest.mark.parametrize("t_f", [2.0, math.inf])
@pytest.mark.parametrize("reward", [0, 3])
def test_a_flat_reward_needs_no_resets(reward, t_f):
    plan = solve_resetting(Diffusion(domain=(0, 1), reward=reward), t_f)
    total = plan.gain if t_f == math.inf else plan.value(0.3) / t_f
    assert total == pytest.approx(reward)
    assert plan.resets(1) is False


@pytest.mark.compiled
def test_broadcasts_and_pickles():
    plan = solve_resetting(quadratic(), t_f=2)
    assert plan.value(np.zeros((4, 1), np.float32), [0, 1, 2]).shape == (4, 3)
    assert plan.resets([[0], [4]], [0, 1]).tolist() == [[False] * 2, [True] * 2]
    assert pickle.loads(pickle.dumps(plan)).value(1, 1) == plan.value(1, 1)
    assert len(repr(plan)) < 80


@pytest.mark.compiled
def test_raises_when_the_grid_cannot_meet_the_tolerance():
    process = Diffusion(domain=(-3, 3.3), reward=lambda x: (abs(x - 1) + 1e-30) ** -0.5)
    with pytest.raises(navigation.ConvergenceError, match="not tol = 1e-09"):
        solve_resetting(process, tol=1e-9)


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        ("domain", (1, -1)),
        ("domain", (0, math.inf)),
        ("domain", 3),
        ("D", 0),
        ("D", lambda x: x),
        ("drift", math.nan),
        ("drift", lambda x, time: x),
        ("reward", "x"),
        ("reward", lambda x: [x, x]),
        ("reward", lambda x: None),
        ("reward", lambda x: 1 / x),
        ("reward", math.log),
        ("reward", lambda x, t: t),
        ("cost", -1),
        ("cost", lambda x: math.nan),
        ("final_reward", math.cos),
        ("discount", -1),
        ("x_reset", 9),
        ("periodic", "yes"),
    ],
)
def test_refuses_a_bad_problem(name, bad):
    with pytest.raises((ValueError, TypeError), match=name):
        solve_resetting(Diffusion(**{"domain": (-1, 1), name: bad}))


@pytest.mark.compiled
def test_refuses_bad_arguments():
    for name in ("t_f", "tol"):
        for bad in (0, -1, math.nan, "1"):
            with pytest.raises((ValueError, TypeError), match=name):
                solve_resetting(BEETLE, **{name: bad})
    with pytest.raises(TypeError, match="Diffusion"):
        solve_resetting(navigation.Beetle())
    plan = solve_resetting(quadratic(), t_f=2)
    for x, t, message in [
        (6, 0, "x must"),
        (0, 3, "t must"),
        ([0] * 2, [0] * 3, "x and t"),
    ]:
        with pytest.raises(ValueError, match=message):
            plan.value(x, t)


@pytest.mark.compiled
@pytest.mark.parametrize("place", [0.3, 0.41, 1.0])
def test_a_kink_in_the_final_reward_is_resolved_or_refused(place):
    process = Diffusion(domain=(-8, 8), final_reward=lambda x: abs(x - place), cost=99)
    plan = solve_resetting(process, t_f=1.0)
    x, t = np.linspace(-2, 2, 4001), plan.t_max - np.append(0, np.geomspace(1e-7, 0.5))
    gap, width = x[:, None] - place, 2 * np.sqrt(1 - t + 1e-30)
    bell = width / np.sqrt(np.pi) * np.exp(-((gap / width) ** 2))
    error = plan.value(x[:, None], t) - bell - gap * special.erf(gap / width)
    assert np.abs(error).max() <= plan.error <= 1e-3 * (8 + place)


def test_times_too_near_a_jump_in_the_final_reward_are_refused():
    process = Diffusion(domain=(-2, 2), final_reward=lambda x: x > 0.3, cost=99)
    plan = solve_resetting(process, t_f=1.0, tol=0.03)
    assert 0.98 < plan.t_max < 1
    x = np.linspace(-1, 1, 2001)
    exact = special.erfc((0.3 - x) / (2 * math.sqrt(1 - plan.t_max))) / 2
    assert np.abs(plan.value(x, plan.t_max) - exact).max() <= plan.error
    for ask in (
        lambda t: plan.value(0, t),
        lambda t: plan.resets(0, t),
        plan.reset_region,
    ):
        with pytest.raises(ValueError, match="t_max"):
            ask(1.0)


@pytest.mark.parametrize("z", [0.01, 1.0])
def test_an_edge_is_where_the_choice_hardly_matters(z):
    exact = navigation.solve_finite_horizon(navigation.Beetle(x_c=z), 4.0)
    plan = solve_resetting(dataclasses.replace(BEETLE, cost=z), 4.0)
    for t in 4 - exact.tau_f - np.geomspace(1e-4, 3, 40):
        loss = exact.value(plan.reset_region(t), t) - (exact.value(0, t) - z)
        assert np.all(loss <= 2 * plan.error)
