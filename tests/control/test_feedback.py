"""Policies and closed loops, against Riccati equations and closed forms."""

import pickle

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import solve_continuous_are

from optimal_strategies import control
from optimal_strategies.control import Bounded, Problem, Schedule, Simplex

compiled = pytest.mark.compiled
FREE = {"u": Bounded()}
REGULATOR = Problem(lambda x, u: u, None, 1.0, 2.0, FREE, lambda x, u: x**2 + u**2)
UNSTABLE = Problem(lambda x, u: x + u, None, 1.0, 100.0, FREE, lambda x, u: x**2 + u**2)
LINEAR = Problem(
    lambda x, u, A, B: A @ x + B @ u,
    lambda x, C_f: x @ C_f @ x / 2,
    np.ones(3),
    1.0,
    {"u": Bounded([-np.inf] * 2), "B": np.ones((3, 2)), "C_u": np.eye(2)}
    | dict.fromkeys(["A", "C_x", "C_f"], np.eye(3)),
    lambda x, u, C_x, C_u: (x @ C_x @ x + u @ C_u @ u) / 2,
)


def generated(seed):
    """A linear-quadratic problem in random units, with its P(t) and K(t)."""
    rng = np.random.default_rng(seed)
    time, length, force, price = 10.0 ** rng.uniform(-2, 2, 4)

    def positive(n):
        root = rng.normal(size=(n, n))
        return price * (root @ root.T / n + 0.3 * np.eye(n))

    A, B = rng.normal(size=(3, 3)) / time, rng.normal(size=(3, 2)) / time
    B *= length / force
    C_x, C_f = positive(3) / length**2 / time, positive(3) / length**2
    C_u, horizon = positive(2) / force**2 / time, time * rng.uniform(0.5, 2)
    problem = LINEAR.replace(
        x0=length * rng.normal(size=3), horizon=horizon,
        A=A, B=B, C_x=C_x, C_u=C_u, C_f=C_f,
    )  # fmt: skip

    def riccati(t, entries):
        P = entries.reshape(3, 3)
        return -(P @ A + A.T @ P + C_x - P @ B @ np.linalg.solve(C_u, B.T @ P)).ravel()

    accurate = {"rtol": 1e-9, "atol": 1e-12 * C_f.max(), "dense_output": True}
    found = solve_ivp(riccati, (horizon, 0), C_f.ravel(), **accurate).sol

    def P(t):
        return found(t).reshape(3, 3)

    return problem, P, lambda t: -np.linalg.solve(C_u, B.T @ P(t))


def replanning(problem, intervals=40):
    return control.solve(problem, intervals, starts=1).feedback(replan=True)


@compiled
@pytest.mark.parametrize("seed", range(3))
def test_riccati_feedback_as_a_function_costs_its_value(seed):
    problem, P, K = generated(seed)
    run = control.evaluate(problem, lambda x, t: {"u": K(t) @ x})
    assert run.cost == pytest.approx(problem.x0 @ P(0) @ problem.x0 / 2, rel=1e-4)


@compiled
@pytest.mark.parametrize("seed", range(5))
def test_replanning_costs_the_value_of_another_start(seed):
    problem, P, _ = generated(seed)
    policy, x = control.solve(problem).feedback(replan=True), -2 * problem.x0[::-1]
    run = control.evaluate(problem.replace(x0=x), policy, updates=3)
    assert run.cost == pytest.approx(x @ P(0) @ x / 2, rel=1e-3)


@compiled
@pytest.mark.parametrize("gain", [1 + 2**0.5, 4.0])
def test_feedback_tames_a_very_unstable_model(gain):
    run = control.evaluate(UNSTABLE, lambda x, t: {"u": -gain * x})
    assert run.cost == pytest.approx((1 + gain**2) / (2 * gain - 2), rel=1e-4)
    again = pickle.loads(pickle.dumps(run)).resample([0.3, 90.0])
    expected = [np.exp(0.3 * (1 - gain)), 0]
    np.testing.assert_allclose(again.states, expected, rtol=1e-3, atol=1e-6)


@compiled
def test_feedback_that_switches_and_then_chatters():
    inputs = {"u": Bounded(-1, 1)}
    cart = Problem(
        lambda x, u: [x[1], u], None, [1, 0], 2.2, inputs, lambda x: x[0] ** 2
    )
    run = control.evaluate(
        cart, lambda x, t: {"u": -np.sign(x[0] + x[1] * abs(x[1]) / 2)}
    )
    assert run.cost == pytest.approx(23 / 30, rel=1e-4)
    np.testing.assert_allclose(run.final, 0, atol=1e-3)


def test_given_updates_sample_and_hold():
    run = control.evaluate(REGULATOR, lambda x, t: {"u": -x}, updates=4)
    np.testing.assert_allclose(run.states, 0.5 ** np.arange(5))
    np.testing.assert_allclose(run.schedule["u"], -(0.5 ** np.arange(4)))
    assert run.cost == pytest.approx(control.evaluate(REGULATOR, run).cost)


@compiled
def test_a_closed_loop_feels_brief_pulses_in_time_and_in_the_state():
    def drift(x, u, t):
        return [u, np.exp(-(((t - 0.37) / 1e-4) ** 2)) + (abs(x[0] - 0.61) < 1e-4)]

    problem = Problem(drift, lambda x: x[1], [0, 0], 1.0, FREE)
    run = control.evaluate(problem, lambda x, t: {"u": 1.0}, updates=3)
    assert run.cost == pytest.approx((np.sqrt(np.pi) + 2) * 1e-4, rel=1e-5)


def test_the_final_cost_is_read_only_at_the_end():
    problem = Problem(lambda x, u: u, lambda x: np.log(x), -1.0, 3.0, FREE)
    run = control.evaluate(problem, lambda x, t: {"u": 1.0}, updates=6)
    assert run.cost == pytest.approx(np.log(2))


@compiled
@pytest.mark.parametrize("updates", [None, 7])
def test_a_divergence_carries_the_path_from_the_start(updates):
    problem = Problem(lambda x, u: x**2 + u, None, 1.0, 2.0, FREE)
    with pytest.raises(control.DivergenceError, match="diverges") as caught:
        control.evaluate(problem, lambda x, t: {"u": 0.0}, updates=updates)
    t, x = caught.value.times, caught.value.states
    np.testing.assert_allclose(1 / x, 1 - t, atol=1e-6)
    assert t[0] == 0 and t[-1] == pytest.approx(1)


@compiled
def test_replanning_keeps_the_clock_and_the_given_schedules():
    wind = Schedule([0.7, 1.3], wind=[2.0, -1.0])
    problem = Problem(
        lambda x, u, wind, t: u + wind + t**2, lambda x, t: (x - t) ** 2, 0.0, 2.0,
        FREE | {"wind": wind}, lambda x, u: u**2,
    )  # fmt: skip
    policy = replanning(problem)
    for x, t in [(0.0, 0.0), (1.0, 0.33), (-3.0, 1.5)]:
        blown = 2 * max(0.7 - t, 0) - (2 - max(t, 0.7)) + (8 - t**3) / 3
        assert policy(x, t)["u"] == pytest.approx((2 - x - blown) / (3 - t), abs=2e-3)


@compiled
def test_replanning_spends_what_is_left_of_a_budget():
    inputs = {"u": Bounded(0, 1, mean=0.4)}
    problem = Problem(
        lambda x, u: u - x, None, 0.0, 5.0, inputs, lambda x, u: (x - 1) ** 2 + u**2
    )
    policy = replanning(problem, 20)
    run = control.evaluate(problem.replace(x0=3.0), policy)
    assert run.schedule.mean("u") == pytest.approx(0.4, abs=1e-9)
    optimum = control.solve(problem.replace(x0=3.0), 200)
    assert run.cost == pytest.approx(optimum.cost, rel=1e-3)
    assert policy(0.0, 4.0, spent={"u": 2.0})["u"] == 0
    assert policy(0.0, 4.0, spent={"u": 0.0})["u"] == 1
    assert 0 < policy(0.4, 2.0)["u"] < 1


@compiled
def test_replanning_finds_a_singular_arc():
    problem = REGULATOR.replace(u=Bounded(-1, 1), running_cost=lambda x: x**2)
    policy = replanning(problem)
    assert [policy(x, 0.5)["u"] for x in (0.5, -0.5)] == [-1, 1]
    run = control.evaluate(problem.replace(x0=-0.5), policy)
    assert run.cost == pytest.approx(0.5**3 / 3, rel=1e-3)


@compiled
def test_answers_depend_on_neither_order_nor_pickling():
    policy, questions = replanning(REGULATOR), [(3.0, 0.1), (-1.0, 1.9), (0.2, 2.0)]
    answers = [policy(*question) for question in questions]
    copy = pickle.loads(pickle.dumps(policy))
    assert [copy(*question) for question in questions[::-1]] == answers[::-1]


@pytest.mark.parametrize(
    "function, error, words",
    [
        (lambda x, t: 0.5, TypeError, "must return a dict"),
        (lambda x, t: {}, ValueError, "must give the free control u"),
        (lambda x, t: {"v": 0.5}, ValueError, "must be one of 'u'"),
        (lambda x, t: {"u": [0.5, 0.5]}, ValueError, "a single number"),
        (lambda x, t: {"u": t}, ValueError, "at t = 1.5 must be between"),
        (lambda x, t: {"u": np.nan}, ValueError, "finite"),
        (lambda x, t: {} if t else {"u": 0}, ValueError, "must always give u"),
    ],
)
def test_a_function_is_checked(function, error, words):
    with pytest.raises(error, match=words):
        control.evaluate(REGULATOR.replace(u=Bounded(0, 1)), function, updates=4)


@compiled
def test_a_policy_must_fit_the_problem():
    policy = replanning(REGULATOR, 4)
    with pytest.raises(ValueError, match="policy for the horizon 2"):
        control.evaluate(UNSTABLE, policy)
    with pytest.raises(ValueError, match="policy for a state"):
        control.evaluate(LINEAR, policy)
    with pytest.raises(ValueError, match="updates must be None"):
        control.evaluate(REGULATOR, policy.nominal, updates=3)
    with pytest.raises(ValueError, match="updates must be a whole number"):
        control.evaluate(REGULATOR, policy, updates=0)
    with pytest.raises(TypeError, match="must be a Schedule"):
        control.gradient(REGULATOR, policy)
    with pytest.raises(TypeError, match="has no gain"):
        policy.gain(0.0)
    with pytest.raises(ValueError, match="t must be in"):
        policy(1.0, 2.5)
    with pytest.raises(ValueError, match="spent may name only"):
        policy(1.0, 1.0, {"u": 1.0})


@compiled
@pytest.mark.parametrize("seed", range(4))
def test_neighbouring_gains_are_those_of_the_riccati_equation(seed):
    problem, P, K = generated(seed)
    best = control.solve(problem)
    policy = pickle.loads(pickle.dumps(best.feedback()))
    times = problem.horizon * np.array([0.0, 0.31, 0.77])
    for t, gain in zip(times, policy.gain(times), strict=True):
        np.testing.assert_allclose(gain, K(t), atol=0.03 * np.abs(K(t)).max())
    x = -2 * problem.x0[::-1]
    run = control.evaluate(problem.replace(x0=x), policy)
    assert run.cost == pytest.approx(x @ P(0) @ x / 2, rel=1e-3)


@compiled
def test_gains_are_right_where_a_long_schedule_rests_on_long_intervals():
    A, B = np.array([[0.5, 3], [-3, 0.5]]), np.array([0.0, 1.0])
    problem = Problem(
        lambda x, u: A @ x + B * u, None, [1.0, 0.0], 300.0, FREE,
        lambda x, u: x @ x + u**2,
    )  # fmt: skip
    right = -B @ solve_continuous_are(A, B[:, None], np.eye(2), np.eye(1))
    gains = control.solve(problem).feedback().gain([0.0, 40.0, 150.0, 280.0])
    assert np.abs(gains - right).max() < 0.01 * np.abs(right).max()


PENDULUM = Problem(
    lambda x, u: [x[1], u - np.sin(x[0])], lambda x: 2 * x @ x, [2.0, 0.0], 3.0, FREE,
    lambda x, u: u**2 / 2,
)  # fmt: skip


@compiled
def test_on_the_optimal_path_the_policy_is_the_schedule():
    best = control.solve(PENDULUM, 7, starts=1, tol=1e-10)
    policy, path = best.feedback(), best.resample(24)
    for t, x in zip(path.times, path.states, strict=True):
        assert policy(x, t)["u"] == pytest.approx(
            best.schedule.sample("u", t), abs=1e-7
        )
    run = control.evaluate(PENDULUM, policy, updates=3)
    assert run.cost == pytest.approx(best.cost, rel=1e-8)


@compiled
def test_the_loss_is_of_second_order_without_feedback_and_of_fourth_with_it():
    best = control.solve(PENDULUM, 400, starts=1, tol=1e-11)
    policy, losses = best.feedback(), []
    for push in (0.4, 0.2):
        loss = np.zeros(2)
        for sign in (1, -1):  # which cancels the odd orders
            pushed = PENDULUM.replace(x0=[2.0, sign * push])
            least = control.solve(pushed, 400, start=best, tol=1e-11).cost
            loss += [
                control.evaluate(pushed, how).cost - least for how in (best, policy)
            ]
        losses.append(loss)
    np.testing.assert_allclose(np.log2(np.divide(*losses)), [2, 4], atol=0.25)


@compiled
def test_the_policy_keeps_to_bounds_and_simplices():
    problem = Problem(
        lambda x, u, mix: {"a": u - x["a"], "S": np.outer(mix[:2], mix[:2]) - x["S"]},
        lambda x: (x["a"] - 1) ** 2 + (x["S"][0, 1] - 0.2) ** 2,
        {"a": 0.0, "S": np.eye(2)},
        1.0,
        {"u": Bounded(0, 0.5), "mix": Simplex(3)},
        lambda x, u, mix: u**2 + mix @ mix,
        symmetric=["S"],
    )
    best = control.solve(problem, 20)
    policy = best.feedback()
    assert policy.gain(0.2).shape == (4, 4)
    assert policy.gain(0.2)[0, 0] < -0.1 and abs(policy.gain(0.99)[0, 0]) < 1e-2
    far = policy({"a": 50.0, "S": [[1, 900], [900, 1]]}, 0.2)
    assert far["u"] == 0
    np.testing.assert_allclose(far["mix"], [0, 0, 1], atol=1e-12)
    with pytest.raises(ValueError, match="S must be a symmetric"):
        policy({"a": 0.0, "S": [[1, 0], [1, 1]]}, 0.2)


@compiled
def test_a_singular_optimum_has_no_gains():
    problem = REGULATOR.replace(u=Bounded(-1, 1), running_cost=lambda x: x**2)
    with pytest.raises(control.SolverError, match=r"replan=True"):
        control.solve(problem, 10, starts=1).feedback()


PARKING = Problem(
    lambda x, u: [x[1], u], lambda x, t: t, [1.0, 0.0], Bounded(0.1, 10.0),
    {"u": Bounded(-1, 1)},
    constraints={"park": control.AtEnd(lambda x: x, low=0.0, high=0.0)},
)  # fmt: skip


@compiled
@pytest.mark.parametrize("distance", [0.3, 4.0])
def test_replanning_chooses_a_free_horizon_anew(distance):
    policy = replanning(PARKING)
    run = control.evaluate(PARKING.replace(x0=[distance, 0]), policy, 3, updates=4)
    assert run.cost == run.schedule.horizon == run.times[-1]
    assert run.cost == pytest.approx(2 * distance**0.5, rel=2e-3)
    np.testing.assert_allclose(run.final, 0, atol=1e-5)
    assert policy([1.0, 0.0], 5.0)["u"] == pytest.approx(-1, abs=1e-4)
    with pytest.raises(ValueError, match="cannot choose a free horizon"):
        control.evaluate(PARKING, lambda x, t: {"u": 0.0})


@compiled
def test_a_parameter_stays_as_it_was_chosen():
    problem = Problem(
        lambda x, u, bias: u + bias, lambda x: x**2, 1.0, 1.0,
        FREE | {"bias": control.Parameter()}, lambda x, u, bias: u**2 + bias**2,
    )  # fmt: skip
    best = control.solve(problem, 20)
    for policy in (best.feedback(), best.feedback(replan=True)):
        chosen = policy(2.0, 0.5)
        assert chosen["bias"] == best.parameters["bias"] == pytest.approx(-1 / 3, 1e-3)
        assert chosen["u"] == pytest.approx(-(2 - 1 / 6) / 1.5, rel=0.02)


@compiled
def test_replanning_returns_within_a_moving_cap_as_fast_as_it_can():
    cap = control.Always(lambda x, t: x - t / 2, high=1.0)
    problem = REGULATOR.replace(
        u=Bounded(-1, 1), running_cost=lambda x: -x, constraints={"cap": cap}
    )
    run = control.evaluate(problem.replace(x0=1.75), replanning(problem), 5, updates=3)
    np.testing.assert_allclose(run.states, [1.75, 1.25, 1.5, 1.75, 2.0], atol=0.02)


@compiled
@pytest.mark.parametrize("replan", [False, True])
def test_both_policies_hold_a_very_unstable_model(replan):
    problem = UNSTABLE.replace(constraints={"far": control.Always(lambda x: x, high=9)})
    policy = control.solve(problem, starts=1).feedback(replan)
    run = control.evaluate(problem.replace(x0=2.0), policy)
    assert run.cost == pytest.approx(4 * (1 + 2**0.5), rel=1e-3)
