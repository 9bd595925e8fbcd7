import numpy as np
import pytest

from optimal_strategies import control, learning

GAMMAS = np.arange(11) / 10


def second_task(gamma, horizon=25, **changes):
    start = learning.after_first_task(gamma) | changes
    return learning.continual(**start, horizon=horizon, task=[0, 1], weights=[1, 0])


def with_new_head(head, horizon):
    def problem(gamma):
        M, V = [[1, gamma], [0, 0]], [[1, 0], head]
        return second_task(gamma, horizon, Q=np.eye(2), M=M, V=V)

    return np.array([control.evaluate(problem(gamma)).cost for gamma in GAMMAS])


def test_training_on_the_new_task_alone_undoes_the_old():
    before, after = control.evaluate(second_task(0.6))["errors"]
    assert before[0] < 1e-5 and after[0] > 0.08 and after[1] < 1e-3


@pytest.mark.parametrize("horizon", [5, 25, 100])
def test_intermediate_similarity_is_worst(horizon):
    forgotten = [control.evaluate(second_task(g, horizon)).cost for g in GAMMAS]
    assert GAMMAS[np.argmax(forgotten)] == 0.6
    assert max(forgotten) > 10 * max(forgotten[0], forgotten[-1])


@pytest.mark.compiled
@pytest.mark.parametrize("gamma", [0.1, 0.6, 0.9])
def test_sgd_forgets_as_predicted(gamma):
    problem = second_task(gamma)
    run = learning.simulate(problem, N=2000, runs=10)
    assert run.cost.agrees_with(control.evaluate(problem).cost)


def test_similar_tasks_borrow_the_old_unit():
    ends = [control.evaluate(second_task(gamma)).final for gamma in GAMMAS]
    assert (np.diff([x["V"][1, 0] for x in ends]) > 0).all()
    alignment = [x["M"][0, 0] / np.sqrt(x["Q"][0, 0]) for x in ends]
    assert GAMMAS[np.argmin(alignment)] == 0.6


@pytest.mark.compiled
def test_the_start_state_decides_where_forgetting_peaks():
    assert GAMMAS[with_new_head([0, 1], 25).argmax()] == 0.7
    assert GAMMAS[with_new_head([0.5, 0.5], 25).argmax()] == 0.1
    assert GAMMAS[with_new_head([0.5, 0.5], 1000).argmax()] == 0.0
    one_unit = 1 / 3 - 2 / np.pi * np.arcsin(GAMMAS / 2)
    assert with_new_head([0, 0], 1000)[1:] == pytest.approx(one_unit[1:], abs=1e-6)
