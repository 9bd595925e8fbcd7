"""`simulate` for every model and plan, against answers found without it."""

import math
import pickle
import threading

import numpy as np
import pytest
from scipy import integrate, linalg, special

from optimal_strategies import _threads
from optimal_strategies import navigation as nav
from optimal_strategies.navigation import Diffusion, simulate
from optimal_strategies.navigation._walkers import heun, refinement

CIRCLE = {"domain": (-np.pi, np.pi), "periodic": True}
LINE = Diffusion(domain=(-5, 5), reward=lambda x: -x * x)
STEERED = Diffusion(
    **CIRCLE,
    D=0.5,
    cost=np.inf,
    drift=lambda x, u: u,
    reward=lambda x, u: np.cos(x),
    controls={"u": (-2.0, 2.0)},
)
compiled = pytest.mark.compiled


def outside(x):
    return abs(x) > 2


def random_line(seed):
    """A process in random units, a policy, and its gain and rate by quadrature.

    The walker is reset at the right, and at the left either reset or reflected.
    """
    rng = np.random.default_rng(seed)
    length, time, money = 10 ** rng.uniform(-4, 4, 3)
    origin = length * rng.uniform(-50, 50)
    c, varied, stepped = rng.normal(size=6), *(rng.random(2) < 0.4)
    low, high = rng.choice([-1.0, -rng.uniform(0.3, 0.9)]), rng.uniform(0.3, 0.9)

    def D(s):
        return 0.3 * np.exp(varied * 0.7 * np.sin(3 * s + c[0]))

    def drift(s):
        return c[1] / 2 - abs(c[2]) * s + stepped * c[3] / 2 * np.sign(s - 0.1)

    def reward(s):
        return np.cos(2 * s + c[4]) + c[5] * s

    def cost(s):
        return 0.2 + 0.1 * s

    def scaled(term, unit):
        return lambda x: unit * term((x - origin) / length)

    process = Diffusion(
        domain=(origin - length, origin + length),
        D=scaled(D, length**2 / time),
        drift=scaled(drift, length / time),
        reward=scaled(reward, money / time),
        cost=scaled(cost, money),
        x_reset=origin,
    )
    policy = scaled(lambda s: (s > high) | (s < low - 1e-9), True)

    s = np.linspace(low, high, 20_001)

    def integral(f):
        return integrate.cumulative_trapezoid(f, s, initial=0)

    def until_reset(rate, at_low, at_high):
        """J(0), where D J'' + drift J' = -rate."""
        factor = np.exp(integral(drift(s) / D(s)))
        J = -integral(integral(factor * rate / D(s)) / factor)
        if low > -1:
            free = integral(1 / factor)
            J += free / free[-1] * (at_high - at_low - J[-1])
        return np.interp(0, s, J - J[-1] + at_high)

    cycle = time * until_reset(1.0, 0, 0)
    gain = money * until_reset(reward(s), -cost(low), -cost(high)) / cycle
    return process, policy, time, gain, 1 / cycle


@compiled
@pytest.mark.parametrize("seed", range(10))
def test_generated_lines_in_any_units(seed):
    process, policy, time, gain, rate = random_line(seed)
    run = simulate(process, policy, 10 * time, 600, seed)
    assert run.speed.agrees_with(gain) and run.rate.agrees_with(rate)


@compiled
@pytest.mark.parametrize(
    "process, policy, exact",
    [
        (STEERED, lambda x: -math.sin(x), special.i1(2) / special.i0(2)),
        (STEERED, lambda x, t: {"u": -np.sign(x)}, 0.8 / np.tanh(np.pi)),
        (LINE, nav.Threshold(2.0), -2 / 3 - 1 / 2),
        (LINE, nav.Periodic(0.5), -1 / 2 - 2),
        (LINE, nav.Poisson(9.0), -2 / 9 - 9),
        # A region far thinner than a step, which the walker must not jump.
        (LINE, lambda x: abs(abs(x) - 2.002) < 0.002, -2 / 3 - 1 / 2),
        (
            Diffusion(domain=(0, 1), drift=-3.0, reward=lambda x: x),
            lambda x: False,
            1 / 3 - 1 / math.expm1(3),
        ),
        (
            Diffusion(
                domain=(0, 2), D=lambda x: 1 if x < 1 else 4, reward=lambda x: x > 1
            ),
            lambda x: False,
            1 / 5,
        ),
        (  # The price is low only within the region.
            Diffusion(domain=(-5, 5), cost=lambda x: 1 if outside(x) else np.inf),
            outside,
            -1 / 2,
        ),
        (  # From ±2 to ±1, so a cycle lasts 3/2.
            Diffusion(domain=(-5, 5), x_reset=lambda x: x / 2),
            outside,
            -2 / 3,
        ),
    ],
)
def test_stationary_rewards_in_one_dimension(process, policy, exact):
    assert simulate(process, policy, 10.0, 500, 0).speed.agrees_with(exact)


def mean_score(estimates, exact):
    return np.mean([(each.mean - exact) / each.stderr for each in estimates])


@compiled
def test_a_start_on_the_ridge_between_two_wells_is_not_yet_stationary():
    """At first it fills both wells equally, and so does an even spread of walkers."""
    wells = Diffusion(
        domain=(-2, 2), D=0.08, drift=lambda x: x - x**3 + 0.05, reward=lambda x: x
    )
    x = np.linspace(-2, 2, 4001)
    exact = np.average(x, weights=np.exp((x**2 / 2 - x**4 / 4 + 0.05 * x) / 0.08))
    for seed in range(3):
        assert simulate(wells, lambda x: False, 5.0, 1000, seed).speed.agrees_with(
            exact
        )


@compiled
def test_a_clock_that_resets_to_a_kink_of_the_reward_leaves_little_bias():
    line = Diffusion(domain=(-15, 15), D=0.5, reward=np.abs, cost=0.3)
    speeds = [simulate(line, nav.Poisson(2.0), 30.0, 1000, n).speed for n in range(25)]
    assert abs(mean_score(speeds, 0.5 - 0.6)) < 0.8


@compiled
def test_steps_are_even_across_a_jump_in_the_noise():
    line = Diffusion(
        domain=(0, 1),
        D=lambda x: np.where(x < 0.5, 0.5, 0.02),
        reward=lambda x: x < 0.5,
    )
    speeds = [simulate(line, lambda x: False, 2.0, 1000, n).speed for n in range(10)]
    assert abs(mean_score(speeds, 1 / 26)) < 0.8


@compiled
def test_a_jump_in_one_of_two_noises_leaves_little_bias():
    plane = Diffusion(
        domain=[(-1, 1), (-2, 2)],
        D=lambda x: (np.where(x[0] > 0, 0.1, 1.0), 0.3),
        reward=lambda x: x[0] > 0,
        discount=2.0,
    )
    left, right = (k * math.tanh(k) for k in (math.sqrt(2), math.sqrt(20)))
    run = simulate(plane, lambda x: False, 4.0, 1000, 0, x0=(0, 0))
    assert run.reward.agrees_with(right / (left + right) / 2, 2.5)


@compiled
def test_a_pulse_between_the_sheets_of_the_table_has_its_true_length():
    line = Diffusion(
        domain=(-6, 6), D=0.01, reward=lambda x, t: x * x + 10 * ((t > 3.3) & (t < 3.4))
    )
    assert simulate(line, lambda x: False, 10.0, 3000, 0).reward.agrees_with(2.0)


@compiled
def test_the_bias_is_a_fraction_of_the_standard_error():
    """The longest step is biased by several standard errors here."""
    trap = Diffusion(domain=(-8, 8), drift=lambda x: -x, reward=lambda x: x * x)
    speeds = [simulate(trap, lambda x: x > 9, 100.0, 1000, n).speed for n in range(30)]
    scores = [(speed.mean - 1) / speed.stderr for speed in speeds]
    assert abs(np.mean(scores)) < 0.5 + 2.5 / math.sqrt(len(scores))


@compiled
def test_a_flow_with_no_noise_is_followed_to_rounding():
    flow = Diffusion(
        domain=(-2, 2), D=1e-30, drift=lambda x: -x, reward=lambda x: x * x
    )
    run = simulate(flow, lambda x: x > 5, 3.0, 10, 0, x0=1.0)
    assert run.reward.mean == pytest.approx(-math.expm1(-6) / 2, rel=2e-6)


@compiled
def test_two_dimensions():
    box = ((-3, 3), (-2, 2))
    disc = Diffusion(domain=box, D=(1.0, 0.5))
    run = simulate(disc, lambda x: x[0] ** 2 + x[1] ** 2 > 1, 4.0, 600, 0)
    assert run.rate.agrees_with(3.0)

    partial = Diffusion(
        domain=box,
        drift=lambda x: (-4 * x[0], 0),
        x_reset=(None, 0.0),
        reward=lambda x: -(x[0] ** 2),
        cost=0.0,
    )
    run = simulate(partial, lambda x: abs(x[1]) > 0.5, 4.0, 600, 0)
    assert run.speed.agrees_with(-1 / 4) and run.rate.agrees_with(8.0)

    # A damped oscillator, with no noise on its position.
    A = np.array([[0, 1], [-2, -1.5]])
    covariance = linalg.solve_continuous_lyapunov(A, -np.diag([0, 0.4]))
    spring = Diffusion(
        domain=box,
        D=(0.0, 0.2),
        drift=lambda x, u: (x[1], u),
        reward=lambda x: x[0] ** 2,
        controls={"u": (-20, 20)},
    )
    run = simulate(spring, lambda x: A[1] @ x, 20.0, 600, 0, paths=True)
    assert run.speed.agrees_with(covariance[0, 0])
    assert run.paths.x.shape == (2, 600, 1001) and run.states.shape == (2, 600)


@compiled
def test_plans_earn_what_they_promise():
    plan = nav.solve_resetting(LINE)
    assert simulate(LINE, plan, 2.0, 4000, 0).speed.agrees_with(plan.gain)

    discounted = Diffusion(domain=(-5, 5), reward=lambda x: -x * x, discount=0.7)
    plan = nav.solve_resetting(discounted)
    for x0 in 0.0, 1.5, 4.0:
        run = simulate(discounted, plan.policy, seed=0, x0=x0)
        assert run.reward.agrees_with(plan.value(x0))

    finite = Diffusion(
        domain=(-4, 4),
        drift=lambda x, t: np.sin(3 * t),
        final_reward=lambda x: 5 * np.exp(-x * x),
        discount=0.3,
    )
    plan = nav.solve_resetting(finite, t_f=2.0)
    assert simulate(finite, plan, seed=0).reward.agrees_with(plan.value(0.0))
    with pytest.raises(ValueError, match="t_f = 2"):
        simulate(finite, plan, 3.0)


@compiled
def test_every_result_for_a_beetle_is_a_policy():
    beetle = nav.Beetle(0.5, 2.0, 0.6)
    compass = nav.NoisyCompass(beetle, 0.2)
    for model, solve in [
        (beetle, nav.solve_infinite_horizon),
        (compass, nav.best_threshold),
        (compass, nav.solve_age_aware),
        (compass, nav.best_periodic),
        (compass, nav.best_poisson),
        (nav.TurningBeetle(0.5, 2.0, 1.5), nav.solve_turning),
    ]:
        plan = solve(model)
        assert simulate(model, plan, 30.0, seed=0).speed.agrees_with(plan.speed)
    plan = nav.solve_finite_horizon(beetle, 5.0)
    assert simulate(beetle, plan, seed=0).reward.agrees_with(plan.value(0, 0))

    twin = Diffusion(**CIRCLE, D=0.5, reward=lambda x: 2 * np.cos(x), cost=0.6)
    run = simulate(beetle, nav.solve_resetting(twin, t_f=5.0), seed=0)
    assert run.reward.agrees_with(plan.value(0, 0))


def test_the_lattice_plan_earns_its_value():
    beetle = nav.Beetle(x_c=0.3)
    plan = nav.solve_lattice(beetle, 12, 0.1, 30)
    run = simulate(beetle, plan, walkers=4000, seed=0, theta0=-np.pi / 3, paths=True)
    assert run.reward.agrees_with(plan.values[-1, -2])
    assert run.paths.x[:, -1] - 0.3 * run.counts == pytest.approx(run.rewards)
    assert list(map(len, run.paths.reorientations)) == run.counts.tolist()


def test_a_function_that_is_a_threshold_walks_as_one():
    model = nav.NoisyCompass(nav.Beetle(x_c=0.2), 0.3)
    rule, function = (
        simulate(model, policy, 3.0, 20, 0).rewards
        for policy in (nav.Threshold(1.25), lambda theta: abs(theta) >= 1.25)
    )
    assert function == pytest.approx(rule, abs=1e-4)


@compiled
@pytest.mark.parametrize("left, right", [(-0.7, 1.9), (-np.pi, 1.0)])
def test_a_lopsided_beetle_that_pauses(left, right):
    beetle = nav.Beetle(0.5, 2.0, 0.1, pause=0.8)
    chord = np.interp(0, [left, right], np.cos([left, right]))
    cycle = -left * right / (2 * beetle.D) + beetle.pause
    speed = (beetle.v0 / beetle.D * (1 - chord) - beetle.x_c) / cycle
    run = simulate(beetle, lambda x: not left <= x <= right, 20.0, 400, 0, paths=True)
    assert run.speed.agrees_with(speed) and run.rate.agrees_with(1 / cycle)
    paths = run.paths
    assert paths.x[:, -1] - 0.1 * run.counts == pytest.approx(run.rewards, abs=0.5)
    assert list(map(len, paths.reorientations)) == run.counts.tolist()
    assert min(np.diff(t).min(initial=9) for t in paths.reorientations) > beetle.pause


@compiled
def test_threads_do_not_change_a_result(monkeypatch):
    runs = []
    for threads in 1, 3:
        monkeypatch.setattr(_threads, "thread_count", lambda n=threads: n)
        runs.append(simulate(LINE, outside, 5.0, 700, 3))
    assert np.array_equal(runs[0].rewards, pickle.loads(pickle.dumps(runs[1])).rewards)


@compiled
def test_a_long_walk_comes_up_for_air(monkeypatch):
    walk, calls = heun.walk, []

    def interrupted(*arguments):
        calls.append(walk(*arguments))
        if len(calls) == 2:
            assert threading.current_thread() is threading.main_thread()
            raise KeyboardInterrupt
        return calls[-1]

    monkeypatch.setattr(heun, "walk", interrupted)
    with pytest.raises(KeyboardInterrupt):
        simulate(LINE, outside, 1e7, 4, 0, x0=0.0)
    assert max(calls) < 3e6


@compiled
def test_what_cannot_be_made_accurate_is_refused(monkeypatch):
    monkeypatch.setattr(refinement, "_MOST_PILOT_STEPS", 1e5)
    wells = Diffusion(domain=(-2, 2), D=0.005, drift=lambda x: x - x**3, x_reset=1.0)
    with pytest.raises(nav.ConvergenceError, match="x0"):
        simulate(wells, lambda x: False)
    monkeypatch.setattr(refinement, "MAX_STEPS", 1e6)
    with pytest.raises(nav.ConvergenceError, match="steps"):
        simulate(LINE, outside, 100.0, 2000, 0)


@pytest.mark.parametrize(
    "model, policy, options, message",
    [
        (LINE, "never", {}, "policy must be a solver's result"),
        (LINE, outside, {"theta0": 0.0}, "x0"),
        (LINE, outside, {"x0": 7.0}, "x0 must be in"),
        (LINE, outside, {"duration": 1e12}, "duration"),
        (LINE, outside, {"walkers": 10**6, "paths": True}, "paths"),
        (LINE, lambda x: x, {}, "True or False"),
        (LINE, lambda x: 1 / 0, {}, "ZeroDivisionError"),
        (LINE, lambda x: np.random.default_rng().random() < 0.5, {}, "Poisson"),
        (LINE, lambda x: x > -1, {"walkers": 1, "x0": 0.0}, "again and again"),
        (LINE, nav.AgeThreshold([0, 1], [1, 1]), {}, "AgeThreshold"),
        (STEERED, lambda x: -x, {}, "u of policy must be in"),
        (STEERED, lambda x: {"v": 0.0}, {}, "must name"),
        (STEERED, lambda x: {"u": 0.0, "reset": x > 1}, {}, "cost is inf"),
        (nav.Beetle(), outside, {"x0": 0.0}, "theta0"),
        (nav.NoisyCompass(nav.Beetle(), 1.0), lambda x: x > 1, {}, "one threshold"),
        (nav.TurningBeetle(), nav.Periodic(1.0), {}, "TurningBeetle"),
    ],
)
def test_misuse_is_named(model, policy, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        simulate(model, policy, **options)


@compiled
def test_an_instant_is_enough_from_the_stationary_state():
    assert simulate(LINE, outside, 1e-6, 2000, 0).speed.agrees_with(-7 / 6)
    run = simulate(STEERED, lambda x: -np.sin(x), 1e-6, 2000, 0)
    assert run.speed.agrees_with(special.i1(2) / special.i0(2))


@compiled
def test_a_plan_does_not_spill_over_a_jump_in_the_price():
    process = Diffusion(
        domain=(-5, 5),
        reward=lambda x: -x * x,
        cost=lambda x: 0.3 if abs(x - 2.5) < 0.3 else 6.0,
    )
    plan = nav.solve_resetting(process)
    assert simulate(process, plan, 20.0, seed=0).speed.agrees_with(plan.gain)


@pytest.mark.compiled
def test_walkers_that_rest_on_a_jump_in_the_reward_are_refused():
    process = Diffusion(
        domain=[(-2, 3), (0, 1)], D=(0, 0.1), drift=lambda x, u: (u, 0), cost=np.inf,
        reward=lambda x: 1.0 * (abs(x[0]) < 0.4), controls={"u": (-1, 1)}, discount=1.0,
    )  # fmt: skip

    def stopping_at(edge, start):
        return simulate(process, lambda x: -1.0 * (x[0] > edge), x0=(start, 0), seed=0)

    with pytest.raises(nav.ConvergenceError, match="just where the reward jumps"):
        stopping_at(0.4, 1.0)
    assert stopping_at(0.1, 0.3).reward.mean == pytest.approx(1, rel=1e-6)
