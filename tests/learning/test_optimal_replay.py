import functools

import numpy as np
import pytest

from optimal_strategies import control, learning


def default(gamma=0.3, **changes):
    return learning.continual(**learning.after_first_task(gamma) | changes)


@functools.cache
def optimum(gamma=0.3):
    return control.solve(default(gamma), intervals=100, starts=1)


def excess(best, schedule):
    return control.evaluate(best.problem, schedule).cost / best.cost


@pytest.mark.compiled
@pytest.mark.parametrize("gamma", [0.0, 0.1, 0.3, 0.6, 0.9, 1.0])
def test_the_optimum_beats_every_baseline(gamma):
    best = optimum(gamma)
    for strategy in (learning.no_replay, learning.interleaved, learning.best_share):
        assert excess(best, strategy(best.problem)) > 1.05


@pytest.mark.compiled
@pytest.mark.parametrize("gamma", [0.0, 0.1, 0.3, 0.6, 0.9, 1.0])
def test_the_crossing_rule_is_nearly_optimal(gamma):
    best = optimum(gamma)
    assert 1 < excess(best, learning.focus_then_revise(best.problem)) < 1.1


@pytest.mark.compiled
@pytest.mark.parametrize("gamma, focus", [(0.1, 14.75), (0.3, 6.0), (0.6, 5.25)])
def test_focus_comes_before_revision(gamma, focus):
    schedule = optimum(gamma).schedule
    assert learning.focus_time(schedule) == pytest.approx(focus, abs=0.5)
    assert 0.4 < schedule.averages("task", [focus, 25])[0, 0] < 0.6


@pytest.mark.compiled
def test_early_replay_costs_as_much_as_a_shorter_horizon():
    best = optimum()
    longer = control.solve(default(horizon=25.25), intervals=101, starts=1)
    price = best.switching["task"][0] @ [1, -1]
    assert price == pytest.approx((best.cost - longer.cost) / 0.25, rel=0.05)


@pytest.mark.compiled
@pytest.mark.parametrize("gamma", [0.1, 0.3, 0.6])
def test_sgd_confirms_the_optimum(gamma):
    best = optimum(gamma)
    run = learning.simulate(best.problem, best.schedule, N=2000, runs=16, seed=1)
    assert run.cost.agrees_with(best.cost) and run.cost.stderr < 0.03 * best.cost


@pytest.mark.compiled
def test_coarse_order_matters():
    best = optimum()
    expected = {"spread": 1.56, "replay_last": 2.0, "reversed": 3.2, "block": 4.5}
    for how, ratio in expected.items():
        other = learning.reordered(best.schedule, how)
        assert excess(best, other) == pytest.approx(ratio, rel=0.03)


@pytest.mark.compiled
@pytest.mark.parametrize("slots, limit", [(100, 1.03), (500, 1.01)])
def test_fine_order_hardly_matters(slots, limit):
    best = optimum()
    sequence = best.schedule.rounded("task", slots)
    orders = [learning.reordered(sequence, "shuffled", seed) for seed in range(15)]
    assert 1 < np.median([excess(best, order) for order in orders]) < limit


@pytest.mark.compiled
def test_most_of_the_joint_gain_is_a_better_constant_rate():
    joint = control.solve(default(eta=control.Bounded(0, 3)), intervals=50, starts=1)
    constant = control.solve(default(eta=2), intervals=50, starts=1)
    assert optimum().cost / joint.cost == pytest.approx(3.8, rel=0.01)
    assert 1.05 < constant.cost / joint.cost < 1.1
    run = learning.simulate(joint.problem, joint.schedule, N=2000, runs=16, seed=1)
    assert run.cost.agrees_with(joint.cost)


@pytest.mark.parametrize("head, low, high", [((0, 1), 2, 3), ((0, 0), 1, 1.02)])
def test_the_start_state_decides_the_gain(head, low, high):
    problem = default(Q=np.eye(2), M=[[1, 0.3], [0, 0]], V=[[1, 0], head])
    best = control.solve(problem, intervals=50, starts=1)
    assert low < excess(best, learning.interleaved(problem)) < high
