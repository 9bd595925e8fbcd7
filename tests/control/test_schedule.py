import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure

from optimal_strategies.control import Schedule

STEPS = Schedule([1, 0, 3], eta=[4, 9, 2], task=[[1, 0], [1, 0], [0.25, 0.75]])


def test_sampling_takes_the_new_value_at_a_switch():
    assert STEPS.sample("eta", [0, 0.99, 1, 4]).tolist() == [4, 4, 2, 2]
    assert STEPS.sample("task", 2).tolist() == [0.25, 0.75]
    assert Schedule([1, 0], eta=[1, 2]).sample("eta", 1) == 1


def test_averages():
    assert STEPS.mean("eta") == 2.5
    assert STEPS.averages("eta", [0, 2, 4]) == pytest.approx([3, 2])


@pytest.mark.parametrize("options", [2, 3, 6])
@pytest.mark.parametrize("steps", [1, 7, 500])
def test_rounding_keeps_every_running_total_close(options, steps):
    rng = np.random.default_rng(options)
    schedule = Schedule(rng.random(20), task=rng.dirichlet(np.ones(options), 20))
    counts = np.eye(options)[schedule.round("task", steps)].cumsum(axis=0)
    times = np.linspace(0, schedule.horizon, steps + 1)
    wanted = schedule.averages("task", times).cumsum(axis=0)
    # The known bound of sum-up rounding is 1/2 + 1/3 + ... + 1/options.
    assert np.abs(counts - wanted).max() <= sum(1 / np.arange(2, options + 1)) + 1e-9


def test_rounding_a_probability_and_keeping_the_other_controls():
    assert Schedule([1], hard=0.25).round("hard", 8).tolist() == [0, 1, 0, 0] * 2
    rounded = STEPS.rounded("task", 4)
    assert rounded["task"].tolist() == [[1, 0], [0, 1], [0, 1], [1, 0]]
    assert rounded["eta"] == pytest.approx([4, 2, 2, 2])


def test_plot_draws_one_line_per_entry():
    lines = STEPS.plot(Figure().subplots())
    assert [line.get_label() for line in lines] == ["eta", "task[0]", "task[1]"]
    assert lines[0].get_xydata().tolist() == [[0, 4], [1, 9], [1, 2], [4, 2]]


def test_a_schedule_pickles_and_cannot_be_changed():
    assert pickle.loads(pickle.dumps(STEPS)).replace(eta=1).mean("eta") == 1
    with pytest.raises(ValueError, match="read-only"):
        STEPS["eta"][0] = 1


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: Schedule([], eta=[]), "durations"),
        (lambda: Schedule([1, -1], eta=1), "durations"),
        (lambda: Schedule([1e308, 1e308], eta=1), "durations"),
        (lambda: Schedule([1, 1], eta=[1]), "eta must have one entry"),
        (lambda: Schedule([1], eta=[np.nan]), "eta"),
        (lambda: STEPS["etta"], "'etta'"),
        (lambda: STEPS.sample("eta", 4.1), "t must be"),
        (lambda: STEPS.averages("eta", [2, 1]), "increase"),
        (lambda: STEPS.round("eta", 10), "eta must be between"),
        (lambda: STEPS.round("task", 10**9), "steps"),
        (lambda: STEPS.rounded("task", 10**8), "steps"),
        (lambda: STEPS.plot("eta"), "ax"),
    ],
)
def test_misuse(misuse, message):
    with pytest.raises((ValueError, TypeError), match=message):
        misuse()


def test_rounding_in_pieces_changes_no_choice(monkeypatch):
    rng = np.random.default_rng(0)
    schedule = Schedule([1, 0, 2.5, 0.5, 6], p=rng.dirichlet(np.ones(3), 5))
    whole = schedule.round("p", 100)
    monkeypatch.setattr("optimal_strategies.control.schedule.ROUNDED_PER_CALL", 15)
    np.testing.assert_array_equal(schedule.round("p", 100), whole)
