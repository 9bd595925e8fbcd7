import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optimal_strategies import control, learning

PARTS = ("Q_r", "Q_i", "R")
OPTIMAL = [
    "notebook",
    "slide",
    "slide_bang_bang",
    "slide_short",
    "notebook_with_eta",
    "slide_with_eta",
    "long_with_eta",
]


@pytest.fixture
def cases(reference):
    both = reference["curriculum"]["curriculum"]
    return {case["name"]: case for case in both["fixed"] + both["optimal"]}


def build(case):
    params = case["params"]
    durations, hard, eta = np.transpose(case["segments"])
    bounds = case.get("eta_bounds")
    problem = learning.curriculum(
        params["rho"],
        params["delta_easy"],
        params["delta_hard"],
        case.get("hard_share", 0.5),
        params["ridge"],
        control.Bounded(*bounds) if bounds else case.get("eta", 1.0),
        case.get("alpha_F", durations.sum()),
        test_share=params["test_hard"],
        **dict(zip(PARTS, params["state0"], strict=True)),
    )
    return problem, control.Schedule(durations, hard=hard, eta=eta)


def block_cost(problem, before):
    return control.evaluate(problem, learning.hard_block(problem, before)).cost


def test_every_reference_schedule_gives_its_error_and_state(cases):
    assert len(cases) == 13
    for name, case in cases.items():
        result = control.evaluate(*build(case))
        assert result.cost == pytest.approx(case["error"], abs=1e-8), name
        state = [result.final[part] for part in PARTS]
        assert state == pytest.approx(case["state"], abs=1e-7), name


def test_defaults_are_those_of_the_seminar(cases):
    problem, expected = learning.curriculum(), cases["slide"]["baselines"]
    assert block_cost(problem, 1) == pytest.approx(expected["easy_to_hard"], abs=1e-8)
    assert block_cost(problem, 0) == pytest.approx(expected["hard_to_easy"], abs=1e-8)
    mixed = control.evaluate(learning.curriculum(hard=0.5))
    assert mixed.cost == pytest.approx(expected["mixed"], abs=1e-8)


@pytest.mark.compiled
@pytest.mark.parametrize("name", OPTIMAL)
def test_default_solve_reaches_the_reference_optimum(cases, name):
    problem = build(cases[name])[0]
    best = control.solve(problem)
    # The reference is an upper bound; the longest case has a better optimum.
    assert best.cost <= cases[name]["error"] + 1e-6
    assert control.evaluate(problem, best.schedule).cost == pytest.approx(best.cost)
    assert best.schedule.mean("hard") == pytest.approx(0.5, abs=1e-12)


def test_easy_to_hard_is_best_only_for_short_or_gentle_training():
    def gain(**options):
        problem = learning.curriculum(**options)
        return block_cost(problem, 1) - control.solve(problem, starts=1).cost

    assert gain() > 0.007 and gain(horizon=2.5) > 1e-5
    assert abs(gain(horizon=2.3)) < 1e-8 and abs(gain(eta=0.5)) < 1e-8


def test_the_best_order_is_easy_hard_easy_with_a_short_mixed_stretch():
    problem = learning.curriculum()
    best = control.solve(problem, starts=1)
    start, hard, mixed, end = best.schedule.sample("hard", [1.3, 2.5, 4.1, 4.7])
    assert (start, hard, end) == pytest.approx((0, 1, 0), abs=1e-6)
    assert 0.7 < mixed < 0.95
    assert 0 < block_cost(problem, 1.418 / 3) - best.cost < 1e-5


@pytest.mark.compiled
def test_easy_to_hard_is_best_once_the_rate_is_free():
    best = control.solve(learning.curriculum(eta=control.Bounded(0, 10)))
    assert np.allclose(best.schedule["hard"], np.arange(100) >= 50, 0, 1e-6)


@pytest.mark.compiled
def test_a_long_run_with_a_free_rate_beats_easy_to_hard_slightly():
    problem = learning.curriculum(eta=control.Bounded(0, 10), horizon=20)
    school = problem.replace(hard=learning.hard_block(problem, 1))
    gain = (
        1 - control.solve(problem, 40).cost / control.solve(school, 40, starts=1).cost
    )
    assert 0.001 < gain < 0.005


@pytest.mark.compiled
def test_sgd_resolves_the_ranking_of_the_orders():
    problem = learning.curriculum()
    orders = [learning.hard_block(problem, before) for before in (0, 1, 0.47)]
    orders.insert(2, control.Schedule([6], hard=0.5))
    costs = [learning.simulate(problem, s, 2000, 60, times=2).costs for s in orders]
    gains = learning.Estimate.of(-np.diff(costs, axis=0).T)
    assert (gains.mean > 4 * gains.stderr).all()


@pytest.mark.compiled
def test_sgd_follows_the_equations_with_ridge_and_changing_rates(cases):
    problem, schedule = build(cases["ridge_three_rates"])
    theory = control.evaluate(problem, schedule, times=6)
    run = learning.simulate(problem, schedule, N=4000, runs=30, times=6)
    for name in (*PARTS, "errors"):
        found = learning.Estimate.of(run.samples[name][:, 1:])
        assert found.agrees_with(theory[name][1:]), name


@pytest.mark.compiled
def test_sgd_on_the_weights_agrees_too():
    problem = learning.curriculum(horizon=2.0, hard=0.5, eta=1.0, ridge=0.05)
    run = learning.simulate(problem, N=400, runs=20, method="weights", times=2)
    assert run.cost.agrees_with(control.evaluate(problem).cost)


@given(
    rho=st.floats(0.05, 0.95),
    delta=st.floats(0, 5),
    eta=st.floats(0, 6),
    ridge=st.floats(0, 0.3),
    hard=st.floats(0, 1),
)
def test_overlaps_stay_possible(rho, delta, eta, ridge, hard):
    problem = learning.curriculum(rho, 0, delta, ridge=ridge, eta=eta, hard=hard)
    path = control.evaluate(problem, times=7)
    assert (path["Q_i"] > 0).all() and (path["R"] ** 2 <= rho * path["Q_r"]).all()
    easy, difficult = path["errors"].T
    assert (easy <= difficult + 1e-12).all() and (difficult <= 0.5 + 1e-12).all()


def test_only_hard_examples_move_the_irrelevant_weights():
    problem = learning.curriculum()
    assert problem.drift(hard=0)["Q_i"] == 0
    assert problem.drift(hard=1, eta=0.5)["Q_i"] < 0 < problem.drift(hard=1)["Q_i"]


def test_a_student_without_weights_guesses_and_a_perfect_one_is_right():
    assert learning.curriculum(Q_r=0, Q_i=0).cost() == 0.5
    assert learning.curriculum(Q_r=0.55, Q_i=0, R=0.55).cost() < 1e-7


@given(share=st.floats(0, 1), before=st.floats(0, 1))
def test_a_hard_block_spends_the_budget(share, before):
    schedule = learning.hard_block(learning.curriculum(hard_share=share), before)
    assert schedule.mean("hard") == pytest.approx(share, abs=1e-12)
    assert schedule.horizon == pytest.approx(6.0)


def test_the_problem_pickles_with_its_rule():
    problem = learning.curriculum(hard=0.5, horizon=1)
    copy = pickle.loads(pickle.dumps(problem))
    runs = [learning.simulate(p, N=100, runs=2).costs for p in (problem, copy)]
    assert np.array_equal(*runs)


@pytest.mark.parametrize(
    "bad",
    [
        {"rho": 0},
        {"rho": 1},
        {"rho": np.nan},
        {"delta_easy": -1},
        {"delta_hard": np.inf},
        {"hard_share": 1.2},
        {"test_share": -0.1},
        {"ridge": -0.1},
        {"eta": -1},
        {"eta": [1, 2]},
        {"eta": "fast"},
        {"eta": control.Bounded(-1, 1)},
        {"eta": control.Schedule([6], eta=[-1])},
        {"hard": 2},
        {"hard": control.Bounded(0, 2)},
        {"horizon": 0},
        {"Q_r": -1},
        {"Q_i": -1},
        {"R": 0.6},
    ],
    ids=str,
)
def test_a_bad_argument_is_named(bad):
    with pytest.raises((ValueError, TypeError), match=next(iter(bad))):
        learning.curriculum(**bad)


def test_later_changes_are_checked_too():
    problem = learning.curriculum()
    with pytest.raises(ValueError, match="rho"):
        problem.replace(rho=2)
    with pytest.raises(ValueError, match="rho must be given, and constant"):
        control.evaluate(problem, control.Schedule([6], hard=0.5, rho=0.3))
    with pytest.raises(ValueError, match="delta_hard"):
        control.evaluate(problem, control.Schedule([6], hard=0.5, delta_hard=-1))
    with pytest.raises(ValueError, match="before"):
        learning.hard_block(problem, 1.5)
    with pytest.raises(ValueError, match="budget"):
        learning.hard_block(problem.replace(hard=0.5), 1)
    with pytest.raises(TypeError, match="problem"):
        learning.hard_block(learning.dropout(), 1)
