"""The slips that a student makes between solving a model and simulating it."""

import numpy as np
import pytest

from optimal_strategies import control, learning

Q, M, S = 0.5 * np.eye(2), np.array([[0.25, 0.0], [0.125, 0.25]]), np.eye(2)
V = np.array([[1.0, 0.5], [0.5, 1.0]])
MODELS = {
    "task": lambda: learning.continual(
        Q=Q, M=M, V=V, S=S, horizon=25.0, eta=1.0, weights=[0.5, 0.5]
    ),
    "hard": lambda: learning.curriculum(
        rho=0.55,
        delta_easy=0.0,
        delta_hard=2.0,
        hard_share=0.5,
        ridge=0.0,
        eta=2.58,
        horizon=6.0,
    ),
    "keep": lambda: learning.dropout(Q=Q, M=M, S=S, sigma=0.2, eta=1.0, horizon=5.0),
}


@pytest.mark.compiled
@pytest.mark.parametrize("name", MODELS)
def test_solve_then_simulate_and_the_slips_on_the_way(name):
    problem = MODELS[name]()
    best = control.solve(problem, intervals=10, starts=1)
    cost = learning.simulate(problem, best.schedule, N=1000, runs=20, seed=0).cost
    assert abs(cost.mean - best.cost) < 4 * cost.stderr + 0.02 * best.cost

    durations, values = best.schedule.durations, best.schedule[name]
    for slip, message in [
        ({"schedule": None}, name),
        ({"schedule": control.Schedule(durations, tusk=values)}, "tusk"),
        ({"schedule": control.Schedule(durations, **{name: values + 2})}, name),
        ({"schedule": control.Schedule(durations / 2, **{name: values})}, "horizon"),
        ({"schedule": best.schedule, "times": [100.0]}, "times"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            learning.simulate(problem, N=50, runs=2, **slip)


@pytest.mark.parametrize("run", [control.evaluate, learning.simulate])
def test_a_learning_rate_that_diverges_says_so(run):
    with pytest.raises(control.DivergenceError, match="diverge"):
        run(learning.neuron(eta=50.0, activation="linear"))
