import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optimal_strategies import control, learning


@pytest.mark.parametrize("activation", ["erf", "linear"])
@given(rho=st.floats(0.05, 0.95), strong=st.floats(0.2, 9), eta=st.floats(0.1, 1.5))
def test_a_rate_per_block_undoes_the_variances(activation, rho, strong, eta):
    rho, delta = np.array([rho, 1 - rho]), np.array([strong, 0.5])
    shared = {"horizon": 3, "sigma": 0.3, "activation": activation}
    scaled = learning.structured(rho, delta, eta=eta / delta, **shared)
    white = learning.neuron(S=rho @ delta, eta=eta, **shared)
    assert control.evaluate(scaled).cost == pytest.approx(control.evaluate(white).cost)


@pytest.mark.compiled
@pytest.mark.parametrize("activation", ["erf", "linear"])
@pytest.mark.parametrize("method", ["overlaps", "weights"])
def test_sgd_follows_the_equations(activation, method):
    problem = learning.structured(
        [0.2, 0.3, 0.5], [3, 1, 0.2], 4, 0.7, sigma=0.3, activation=activation
    )
    run = learning.simulate(problem, N=600, method=method, times=[2, 4])
    theory = control.evaluate(problem, times=run.times)
    assert all(run[name].agrees_with(theory[name]) for name in ("Q", "M", "error"))


@pytest.mark.compiled
def test_a_schedule_beats_every_constant_even_with_clean_labels():
    problem = learning.structured(eta=control.Bounded(0, 3), activation="linear")
    constant = control.solve(problem, intervals=1, starts=1)
    best = control.solve(problem, intervals=20, start=constant)
    assert best.cost < 0.8 * constant.cost
    assert best.schedule["eta"][-1] < constant.schedule["eta"][0]


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        ({"rho": [0.5, 0.6]}, "add up"),
        ({"rho": [0, 1]}, "rho"),
        ({"rho": np.full(51, 1 / 51)}, "rho"),
        ({"delta": [1, -1]}, "delta"),
        ({"delta": [1, 1, 1]}, "delta"),
        ({"delta": control.Bounded(np.zeros(2), 1)}, "delta"),
        ({"eta": [1, 1, 1]}, "one per block"),
        ({"M": [1, 0]}, "overlaps"),
    ],
)
def test_misuse(arguments, word):
    with pytest.raises(ValueError, match=word):
        learning.structured(**arguments)


@pytest.mark.compiled
def test_a_cost_far_smaller_than_the_overlaps_is_minimised_from_any_start():
    problem = learning.structured(eta=control.Bounded(0, 3), activation="linear")
    constant = control.solve(problem, intervals=1, starts=1)
    found = [control.solve(problem, 20, start=constant, seed=k) for k in range(6)]
    tight = control.solve(problem, 20, start=found[0], tol=1e-9)
    assert [best.cost for best in found] == pytest.approx([tight.cost] * 6, rel=1e-5)
