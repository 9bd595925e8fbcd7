"""Constraints, free horizons and parameters, against published and exact answers."""

import pickle

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.optimize import minimize_scalar

from optimal_strategies import control, learning
from optimal_strategies.control import (
    Always,
    AtEnd,
    Bounded,
    Parameter,
    Problem,
    Schedule,
    evaluate,
    solve,
)

compiled = pytest.mark.compiled


def cart(x, u):
    return [x[1], u]


def clock(x, t):
    return t


def arrive(at=0.0):
    return AtEnd(lambda x: x, at, at)


def bryson_denham(wall=1 / 9, speed=1.0):
    return Problem(
        cart, None, [0.0, speed], 1.0, {"u": Bounded()}, lambda x, u: u**2 / 2,
        constraints={
            "back": arrive([0, -speed]),
            "wall": Always(lambda x: x[0], high=wall * speed),
        },
    )  # fmt: skip


def soonest(x0=(1.0, 0.0), force=1.0, longest=10.0):
    return Problem(
        lambda x, u, mass: [x[1], u / mass], clock, x0, Bounded(0, longest),
        {"u": Bounded(-force, force), "mass": 1.0}, constraints={"rest": arrive()},
    )  # fmt: skip


def brachistochrone():
    return Problem(
        lambda x, u: [x[2] * np.sin(u), x[2] * np.cos(u), 9.81 * np.cos(u)],
        clock, np.zeros(3), Bounded(0.1, 10), {"u": Bounded(0, np.pi)},
        constraints={"end": AtEnd(lambda x: x[:2], [10, 5], [10, 5])},
    )  # fmt: skip


def goddard():
    def drift(x, u):
        h, v, m = x
        return [v, (u - 310 * v**2 * np.exp(500 * (1 - h))) / m - 1 / h**2, -2 * u]

    return Problem(
        drift, lambda x: -x[0], [1, 0, 1], Bounded(0.01, 1), {"u": Bounded(0, 3.5)},
        constraints={
            "empty": AtEnd(lambda x: x[2], 0.6, 0.6),
            "box": Always(lambda x: x, [1, 0, 0.6], [np.inf, np.inf, 1]),
        },
    )  # fmt: skip


def chain():
    return Problem(
        lambda x, u: [u, np.sqrt(1 + u**2)], None, [1, 0], 1.0, {"u": Bounded()},
        lambda x, u: x[0] * np.sqrt(1 + u**2), constraints={"end": arrive([3, 4])},
    )  # fmt: skip


def turnpike():
    return Problem(
        lambda x, u: u - x, None, 1.5, 1000.0, {"u": Bounded()},
        lambda x, u: (x**2 + u**2) / 2, constraints={"end": arrive(1.0)},
    )  # fmt: skip


def least_fuel():
    return Problem(
        cart, None, [1, 0], 3.0, {"u": Bounded(-1, 1)}, lambda x, u: abs(u),
        constraints={"end": arrive()},
    )  # fmt: skip


def round_a_disc():
    return Problem(
        lambda x, u: [np.cos(u), np.sin(u)], clock, [-2, 0], Bounded(1, 20),
        {"u": Bounded(-3, 3)},
        constraints={"disc": Always(lambda x: x @ x, low=1), "end": arrive([2, 0])},
    )  # fmt: skip


def budgeted():
    return Problem(
        lambda x, u: u * (2 - x), clock, 0.0, Bounded(0.1, 20),
        {"u": Bounded(0, 2, mean=0.5)}, constraints={"half": AtEnd(lambda x: x, 1)},
    )  # fmt: skip


def assert_constraints_hold(best):
    """By an independent integration, at many times between the switches."""
    problem = best.problem
    path = evaluate(problem, best.schedule, times=5003)
    states, line = path.states.reshape(5003, -1), problem.timeline(best.schedule)
    for limit in problem.constraints.values():
        values = problem._apply(limit.function, states, line, path.times)
        scale = np.abs(values).max(axis=0)
        values = values if isinstance(limit, Always) else values[-1]
        for bound, sign in ((limit.high, 1), (limit.low, -1)):
            allowed = 1e-6 * np.where(bound == 0, scale, np.abs(bound))
            assert (sign * (values - bound) <= allowed).all()


@compiled
@pytest.mark.parametrize(
    ("make", "right", "error"),
    [
        (bryson_denham, 4.0, 1e-3),
        (soonest, 2.0, 1e-6),
        (brachistochrone, 1.801295, 1e-4),
        (goddard, -1.01284, 1e-5),
        (chain, 5.0685, 1e-5),
        (turnpike, 1.673097, 1e-3),
        (least_fuel, 3 - np.sqrt(5), 1e-3),
        (round_a_disc, 2 * np.sqrt(3) + np.pi / 3, 1e-3),
        (budgeted, 2 * np.log(2), 1e-6),
    ],
)
def test_the_classic_problems(make, right, error):
    best = solve(make())
    assert best.cost == pytest.approx(right, rel=error)
    assert best.cost == pytest.approx(evaluate(make(), best).cost, rel=1e-6)
    assert_constraints_hold(best)


def power(rng, low, high):
    return 10 ** rng.uniform(low, high)


def least_time(rng):
    """The switching curve, in any units."""
    (x, v), length, time = rng.normal(size=2), power(rng, -3, 3), power(rng, -2, 2)
    side = np.sign(x + v * abs(v) / 2)
    right = time * (side * v + 2 * np.sqrt(side * x + v**2 / 2))
    start = [length * x, length * v / time]
    return soonest(start, length / time**2, right * power(rng, 0.3, 3)), right


def wall(rng):
    """Bryson and Denham's three regimes: free, touching, and along the wall."""
    height, speed = rng.uniform(0.03, 0.3), power(rng, -4, 4)
    touching = 2 + 6 * (1 - 4 * min(height, 0.25)) ** 2
    right = 4 / (9 * height) if height < 1 / 6 else touching
    return bryson_denham(height, speed), right * speed**2


def least_energy(rng):
    """To reach zero costs x₀ᵀ W⁻¹ x₀, with W the Gramian of the reversed system."""
    n, horizon = rng.integers(1, 4), rng.uniform(1, 4)
    A, B, x0 = (rng.normal(size=shape) for shape in ((n, n), (n, 2), n))
    E = expm(horizon * np.block([[A, B @ B.T], [0 * A, -A.T]]))
    problem = Problem(
        lambda x, u, A, B: A @ x + B @ u, None, x0, horizon,
        {"u": Bounded(np.full(2, -np.inf)), "A": A, "B": B}, lambda x, u: u @ u,
        constraints={"end": arrive()},
    )  # fmt: skip
    return problem, x0 @ np.linalg.solve(E[n:, n:].T @ E[:n, n:], x0)


def oscillator(start):
    return Problem(
        lambda x, u: [x[1], u - x[0]], clock, start, Bounded(0.1, 50),
        {"u": Bounded(-1, 1)}, constraints={"rest": arrive()},
    )  # fmt: skip


def stop_a_swing(rng):
    """Run the optimum backwards: the force is full, and reverses every half period."""
    right, arc, force = rng.uniform(1, 16), rng.uniform(0, np.pi), rng.choice([-1, 1])
    z, left = 0j, right
    while left > 0:
        z = force + (z - force) * np.exp(1j * min(arc, left))
        left, arc, force = left - arc, np.pi, -force
    return oscillator([z.real, z.imag]), right


@compiled
@pytest.mark.parametrize("seed", [0, 1, 2, 70001, 71078, 90052])
@pytest.mark.parametrize("family", [least_time, wall, least_energy, stop_a_swing])
def test_generated_problems(family, seed):
    problem, right = family(np.random.default_rng(seed))
    best = solve(problem)
    assert best.cost == pytest.approx(right, rel=1e-3)
    assert_constraints_hold(best)


@compiled
@pytest.mark.parametrize("swings", [1, 2, 3, 4])
def test_an_abnormal_minimum_is_right_or_refused(swings):
    try:
        best = solve(oscillator([2.0 * swings, 0.0]))
    except control.ConvergenceError:
        assert swings > 1
    else:
        assert best.cost == pytest.approx(np.pi * swings, rel=1e-3)


@compiled
@pytest.mark.parametrize("unit", [1e-20, 1e-12, 1e7, 1e12])
def test_an_unbounded_control_may_have_any_unit(unit):
    best = solve(bryson_denham(speed=unit), 100, starts=1)
    assert best.cost / unit**2 == pytest.approx(4, rel=1e-3)

    def cubic(size):
        return Problem(
            lambda x, u, size: u - x**3 / size**2, None, size, 10.0,
            {"u": Bounded(), "size": size}, lambda x, u: x**2 + u**2,
            constraints={"end": arrive(1.5 * size)},
        )  # fmt: skip

    costs = [solve(cubic(size), 50, starts=1).cost / size**2 for size in (unit, 1.0)]
    assert costs[0] == pytest.approx(costs[1], rel=1e-5)


@compiled
@pytest.mark.parametrize("rate", [0.0, 9.0])
def test_a_start_on_a_saddle_leaves_it(rate):
    """The second state only makes the cells too coarse for the first answer."""
    problem = Problem(
        lambda x, u: [u, -rate * x[1]], lambda x: (x[0] ** 2 - 1) ** 2, [0.0, 1.0], 1.0,
        {"u": Bounded(-3, 3)}, lambda x, u: u**2,
        constraints={"idle": AtEnd(lambda x: x[1], high=2)},
    )  # fmt: skip
    assert solve(problem, 10, starts=1).cost == pytest.approx(0.75, rel=1e-5)


@compiled
def test_every_start_reports_its_own_minimum():
    def price(k):
        return np.cos(2 * np.pi * k) + k / 4

    problem = Problem(
        lambda x: 0 * x, lambda x, k: price(k), 0.0, 1.0, {"k": Parameter(0.1, 4.9)}
    )
    best = solve(problem, starts=30)
    least = minimize_scalar(price, (0.3, 0.5, 0.7)).fun
    wells = 4 * (best.start_costs - least)
    assert wells == pytest.approx(wells.round(), abs=2e-3)
    assert wells.max() > 1.9


@compiled
def test_a_reward_that_no_start_reaches_is_refused():
    problem = Problem(
        lambda x, u: u, lambda x: np.where(x > 50, -1e4, 0.0), 0.0, 1.0,
        {"u": Bounded()}, lambda x, u: u**2,
        constraints={"forwards": AtEnd(lambda x: x, low=1)},
    )  # fmt: skip
    with pytest.raises(control.SolverError, match="cost jumps"):
        solve(problem)


@compiled
def test_a_forcing_that_all_but_ends_on_a_switch_keeps_the_switches():
    def bumps(t):
        return sum(3 * np.exp(-b * (t - a) ** 2) for a, b in ((3, 12), (6, 10)))

    problem = Problem(
        lambda x, u: u - 2 * x, None, 1.0, 20.0, {"u": Bounded()},
        lambda x, u: x**2 + u**2 / 100,
        constraints={"peaks": Always(lambda x, t: x - bumps(t), low=0.1)},
    )  # fmt: skip
    best = solve(problem, starts=1)
    assert best.schedule.durations.min() > 1e-6
    assert best.cost == pytest.approx(solve(problem, 4000, starts=1).cost, rel=1e-3)


@compiled
@pytest.mark.parametrize("gain", [1e-10, 1e15])
def test_the_gain_of_a_control_only_rescales_its_cost(gain):
    def swing_up(gain):
        return Problem(
            lambda x, u, gain: [x[1], gain * u - np.sin(x[0])], None, [0, 0], 4.0,
            {"u": Bounded(), "gain": gain}, lambda x, u: u**2,
            constraints={"up": arrive([np.pi, 0])},
        )  # fmt: skip

    costs = [solve(swing_up(g), 50).cost * g**2 for g in (gain, 1.0)]
    assert costs[0] == pytest.approx(costs[1], rel=1e-5)


@compiled
@pytest.mark.parametrize("allowed", [Bounded(), Bounded(0, 2)])
@pytest.mark.parametrize("limit", [arrive(), Always(lambda x: x[0], -0.5, 1)])
def test_a_state_at_its_goal_stays_there(allowed, limit):
    problem = Problem(
        cart, None, [0, 0], 2.0, {"u": allowed}, lambda x, u: x @ x + u**2,
        constraints={"limit": limit},
    )  # fmt: skip
    assert solve(problem).cost < 1e-12


def test_a_few_intervals_keep_a_path_constraint_between_their_switches():
    problem = Problem(
        lambda x, u: [x[1], u], lambda x: -x[0], [0.0, 1.0], 1.0, {"u": Bounded(-9, 9)},
        constraints={"wall": Always(lambda x: x[0], high=0.2)},
    )  # fmt: skip
    best = solve(problem, 1, starts=1)
    assert best.schedule["u"] == pytest.approx([-2.5], rel=1e-4)


@compiled
def test_multipliers_are_the_slopes_of_the_least_cost():
    best = solve(bryson_denham(1 / 9), 300)
    assert best.multipliers["wall"].shape == (300,)
    assert best.multipliers["wall"].sum() == pytest.approx(4 * 9, rel=1e-3)
    assert best.multipliers["back"] == pytest.approx([-18, 6], rel=1e-3)
    assert best.costates[-1] == pytest.approx(best.multipliers["back"], abs=0.1)


def test_a_parameter_and_a_horizon_are_chosen_together():
    problem = Problem(
        lambda x, k: -k * x, lambda x, k, t: x + k**2 / 20 + t / 10, 1.0,
        Bounded(0.1, 20), {"k": Parameter(0, 5)},
    )  # fmt: skip
    best = solve(problem, 4, starts=1)
    # For a given product kt, the price is least where t = k².
    right = minimize_scalar(lambda k: np.exp(-(k**3)) + 0.15 * k**2, (1, 1.3, 2))
    assert best.cost == pytest.approx(right.fun, rel=1e-6)
    assert best.parameters["k"] == pytest.approx(right.x, rel=1e-3)
    assert best.horizon == pytest.approx(right.x**2, rel=1e-3)
    assert evaluate(problem, best).cost == pytest.approx(best.cost, rel=1e-9)
    with pytest.raises(ValueError, match="k is a Parameter"):
        evaluate(problem, Schedule([1, 1], k=[1, 2]))
    with pytest.raises(ValueError, match="horizon of schedule must be between"):
        evaluate(problem, Schedule([30], k=1))


@compiled
def test_a_solution_pickles_restarts_and_gives_sensitivities():
    best = pickle.loads(pickle.dumps(solve(soonest(), 50, starts=1)))
    assert best.sensitivity("mass") == pytest.approx(1.0, rel=1e-4)  # of 2 √mass
    along = best.sensitivity(lambda d: soonest((d, 0.0)).replace(mass=d), at=1.0)
    assert along == pytest.approx(2.0, rel=1e-4)
    assert solve(soonest(), 50, start=best).cost <= best.cost
    with pytest.raises(ValueError, match="may differ only in x0"):
        best.sensitivity(lambda force: soonest(force=force), at=1.0)


@compiled
def test_the_sensitivity_to_the_similarity_of_two_tasks():
    def replay(gamma):
        return learning.continual(S=[[1, gamma], [gamma, 1]], horizon=8.0)

    best = solve(replay(0.3), 20, tol=1e-10)
    low, high = (solve(replay(g), 20, start=best, tol=1e-10) for g in (0.299, 0.301))
    slope = (high.cost - low.cost) / 0.002
    assert best.sensitivity(replay, at=0.3) == pytest.approx(slope, rel=2e-3)
    assert best.sensitivity("S").shape == (2, 2)


@compiled
def test_a_built_in_model_takes_a_cap_and_a_new_input_in_one_line():
    keep = Always(lambda q, errors, cap: errors[0] / cap, high=1)
    problem = learning.continual(horizon=10.0).replace(
        inputs={"cap": 0.01}, constraints={"keep": keep}
    )
    best = solve(problem, 25, starts=1)
    assert best.resample(2001)["errors"][:, 0].max() == pytest.approx(0.01, rel=1e-3)
    assert_constraints_hold(best)
    assert best.sensitivity("cap") == pytest.approx(
        -best.multipliers["keep"].sum() / 0.01, rel=1e-4
    )
    assert learning.simulate(problem, best, N=2000).cost.mean == pytest.approx(
        best.cost, rel=0.05
    )
    assert not problem.replace(constraints={"keep": None}).constraints


@compiled
def test_an_infeasible_problem_names_its_constraint():
    slow = Always(lambda x: x[1], high=3)
    problem = soonest().replace(horizon=1.5, constraints={"slow": slow})
    with pytest.raises(control.InfeasibleError, match="misses rest by") as caught:
        solve(problem, 30, starts=1)
    assert list(caught.value.violations) == ["rest"]


@compiled
@pytest.mark.parametrize("height", [-0.1, -1e-5])
def test_a_start_beyond_a_wall_is_named(height):
    with pytest.raises(control.InfeasibleError, match="x0 breaks the constraint wall"):
        solve(bryson_denham(height))


@compiled
def test_a_narrow_obstacle_is_not_stepped_over():
    spike = Always(lambda x: x[1] + np.exp(-(((x[0] - 0.5037) / 3e-4) ** 2)), high=1)
    problem = Problem(
        lambda x, u: [1.0, u], None, [0, 0], 1.0, {"u": Bounded()},
        lambda x, u: (u - 1) ** 2, constraints={"spike": spike},
    )  # fmt: skip
    assert solve(problem, 200, starts=1).resample([0.5037]).states[0, 1] <= 1e-6


@compiled
def test_a_limit_holds_on_a_state_whose_errors_the_cost_does_not_feel():
    """A fishery with a floor on its stock. The value is IPOPT's, on 1,500 intervals."""
    problem = Problem(
        lambda x, u: 0.5 * x * (1 - x / 100) - u, None, 80.0, 40.0,
        {"u": Bounded(0, 50)}, lambda x, u, t: -np.exp(-0.05 * t) * u,
        constraints={"stock": Always(lambda x: x, low=10)},
    )  # fmt: skip
    best = solve(problem)
    assert best.cost == pytest.approx(-251.7423, rel=1e-3)
    assert best.resample(5001).states.min() >= 10 * (1 - 1e-6)


@compiled
def test_starts_that_leave_the_model_undefined_are_shrunk():
    """Ramsey's growth, where most consumption ruins the capital. IPOPT's value."""
    problem = Problem(
        lambda k, u: k**0.3 - 0.05 * k - u, None, 1.0, 50.0, {"u": Bounded(1e-3, 10)},
        lambda k, u, t: -np.exp(-0.03 * t) * np.log(u),
        constraints={"bequest": AtEnd(lambda k: k, low=2)},
    )  # fmt: skip
    assert solve(problem).cost == pytest.approx(-3.99993, rel=1e-3)


@compiled
def test_a_jump_that_moves_with_the_horizon_is_refused():
    problem = soonest().replace(running_cost=lambda x, t: np.where(t > 1, 1.0, 0.0))
    with pytest.raises(control.SolverError, match="running_cost jumps"):
        solve(problem, 20, starts=1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"horizon": Bounded(-1, 2)}, "horizon must be"),
        ({"mass": Schedule([20], mass=1)}, "mass cannot be a Schedule"),
        ({"inputs": {"mas": 2.0}}, "input to replace must be"),
        ({"constraints": {"rst": None}}, "constraint to remove"),
        ({"constraints": {"c": lambda x: x}}, "constraint c must be"),
        ({"constraints": {"c": AtEnd(lambda x, u: u, 0)}}, "make it an Always"),
        ({"constraints": {"c": AtEnd(lambda x: x, [0, 0, 0])}}, "fit the shape"),
        ({"constraints": {"c": Always(lambda x: x[0], 1, 1)}}, "low must be below"),
    ],
)
def test_a_problem_that_makes_no_sense_is_refused(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        solve(soonest().replace(**changes))
