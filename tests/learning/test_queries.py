import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optimal_strategies import control, learning


@given(Q=st.floats(0.1, 9), cosine=st.floats(-0.95, 0.95), s=st.floats(0.05, 1))
def test_the_drift_is_the_mean_step_over_all_candidates(Q, cosine, s):
    M, eta = cosine * np.sqrt(Q), 1.3
    h = np.linspace(-9, 9, 2001) * s * np.sqrt(Q)
    density = np.exp(-(h**2) / (2 * Q)) / np.sqrt(2 * np.pi * Q)
    weight = density * np.exp(-(1 / s**2 - 1) * h**2 / (2 * Q)) * (h[1] - h[0])
    # Given h the teacher's field is Gaussian, so its averages are elementary.
    centre, spread = M / Q * h, np.sqrt(1 - cosine**2)
    y = learning.g(centre / spread)
    size = centre * y + spread * learning.g_prime(centre / spread)
    g, slope = learning.g(h), eta * learning.g_prime(h)
    found = learning.active(eta=eta, query=s, Q=Q, M=M).drift()
    dQ = 2 * h * slope * (y - g) + slope**2 * (1 - 2 * y * g + g**2)
    assert found["Q"] == pytest.approx(weight @ dQ, abs=1e-10)
    assert found["M"] == pytest.approx(
        weight @ (slope * (size - centre * g)), abs=1e-10
    )
    assert found["labels"] == pytest.approx(weight.sum())


@pytest.mark.compiled
@pytest.mark.parametrize("method", ["overlaps", "weights"])
def test_sgd_follows_the_equations_and_buys_the_budgeted_labels(method):
    problem = learning.active(horizon=8)
    schedule = control.Schedule([1, 1, 6], query=[1, 0, 0.25])
    run = learning.simulate(problem, schedule, N=500, method=method, times=[2, 8])
    assert run.cost.agrees_with(control.evaluate(problem, schedule).cost)
    assert run["labels"].mean[0] == pytest.approx(1)
    assert abs(run["labels"].mean[1] - 2.5) < 4 * run["labels"].stderr[1]


@pytest.mark.compiled
def test_selected_labels_beat_as_many_random_ones():
    eta = control.Bounded(0, 10)
    chosen = control.solve(learning.active(50, eta, query=0.2), intervals=1)
    random = control.solve(learning.active(10, eta, query=1), intervals=1)
    assert chosen.cost < 0.7 * random.cost


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        ({"Q": 0}, "Q"),
        ({"M": 1}, "M"),
        ({"query": 1.5}, "query"),
        ({"labels": 51}, "labels"),
        ({"labels": 5, "query": 0.1}, "not both"),
        ({"eta": control.Bounded(-1, 1)}, "eta"),
        ({"horizon": np.nan}, "horizon"),
    ],
)
def test_misuse(arguments, word):
    with pytest.raises(ValueError, match=word):
        learning.active(**arguments)
