import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optimal_strategies import control, learning

START = {"Q": np.diag([0.5, 0.3]), "M": [[0.2, 0], [0.1, 0.1]], "V": [[1, 0], [0.3, 1]]}


@given(gamma=st.floats(-0.8, 0.8), p=st.floats(0, 1))
def test_it_is_continual_learning_with_all_the_weight_on_the_new_task(gamma, p):
    shared = START | {"horizon": 2, "eta_head": 0.4, "sigma": 0.2}
    ours = learning.transfer(gamma, eta_source=1, eta_target=0.5, source=p, **shared)
    S = [[1, gamma], [gamma, 1]]
    theirs = learning.continual(
        S=S, eta=[1, 0.5], weights=[0, 1], task=[p, 1 - p], **shared
    )
    assert control.evaluate(ours).cost == pytest.approx(control.evaluate(theirs).cost)


@pytest.mark.compiled
def test_sgd_follows_the_equations():
    problem = learning.transfer(
        horizon=4, eta_source=1, eta_head=0.4, sigma=0.2, **START
    )
    schedule = control.Schedule([2, 2], source=[1, 0.3])
    run = learning.simulate(problem, schedule, N=1000)
    assert run.cost.agrees_with(control.evaluate(problem, schedule).cost)


def test_the_optimum_keeps_its_budget_and_beats_both_simple_orders():
    problem = learning.transfer(sigma=0.5, activation="linear")
    best = control.solve(problem, intervals=20, starts=1)
    assert best.schedule.mean("source") == pytest.approx(0.8)
    for rival in (
        control.Schedule([8, 2], source=[1, 0]),
        control.Schedule([10], source=0.8),
    ):
        assert best.cost < control.evaluate(problem, rival).cost


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        ({"gamma": 1.2}, "gamma"),
        ({"gamma": control.Bounded(0, 1)}, "gamma"),
        ({"target_share": -0.1}, "target_share"),
        ({"source": 2}, "source"),
        ({"eta_target": -1}, "eta_target"),
        ({"M": [[1, 1]]}, "overlaps"),
        ({"V": np.ones((3, 2))}, "V"),
        ({"horizon": np.inf}, "horizon"),
    ],
)
def test_misuse(arguments, word):
    with pytest.raises(ValueError, match=word):
        learning.transfer(**arguments)
