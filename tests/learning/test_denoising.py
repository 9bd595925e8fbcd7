import pickle

import numpy as np
import pytest

from optimal_strategies import control, learning


@pytest.fixture
def cases(reference):
    both = reference["curriculum"]["dae"]
    return {case["name"]: case for case in both["fixed"] + both["optimal"]}


def build(case):
    params = case["params"]
    durations, noise = np.transpose(case["segments"])
    problem = learning.denoising(
        params["Q0"],
        np.transpose(params["M0"]),
        params["Omega"],
        params["delta_test"],
        params["eta"],
        case.get("alpha_F", durations.sum()),
        variance=np.square(params["sigma"]),
        weights=params["weights"],
        skip=params["b0"],
        N=params["N"],
    )
    return problem, control.Schedule(durations, noise=noise)


def uneven(**options):
    """Two units and three unlike clusters, with nothing symmetric."""
    rows = np.random.default_rng(1).normal(size=(5, 12)) / 4
    C = rows @ rows.T
    return learning.denoising(
        C[:2, :2],
        C[:2, 2:],
        C[2:, 2:],
        variance=[0.05, 0.2, 0.1],
        weights=[0.5, 0.2, 0.3],
        skip=0.1,
        complete=True,
        **options,
    )


def test_every_reference_schedule_gives_its_error_and_state(cases):
    assert len(cases) == 4
    for name, case in cases.items():
        result = control.evaluate(*build(case))
        assert result.cost == pytest.approx(case["error"], abs=1e-8), name
        assert np.allclose(result.final["Q"], case["Q"], 0, 1e-8), name
        assert np.allclose(result.final["M"].T, case["M"], 0, 1e-8), name
        assert result.final["skip"] == pytest.approx(case["b"], abs=1e-9), name


def test_defaults_are_those_of_the_authors(cases):
    cost = control.evaluate(learning.denoising(noise=0.3)).cost
    assert cost == pytest.approx(cases["constant_0.3"]["error"], abs=1e-8)


@pytest.mark.compiled
@pytest.mark.parametrize("name", ["notebook_0.1", "notebook_0.3"])
def test_default_solve_reaches_the_reference_optimum(cases, name):
    case = cases[name]
    problem = build(case)[0]
    assert case["best"] - 1e-6 <= control.solve(problem).cost <= case["error"]
    expected = case["baselines"]["best_constant"]["error"]
    # The reference stops 6e-6 short of the lower bound of the noise in one case.
    assert expected - 1e-5 <= control.solve(problem, 1).cost <= expected + 1e-8


@pytest.mark.compiled
def test_the_best_noise_starts_high_only_when_there_is_time_to_spare():
    long, short = (control.solve(learning.denoising(horizon=h), 20) for h in (0.8, 0.4))
    assert long.schedule["noise"][0] > 0.7 and long.schedule["noise"][-1] < 0.1
    assert short.schedule["noise"][0] < 0.02


def test_the_complete_cost_is_the_squared_error_of_a_real_network():
    N, rng = 20, np.random.default_rng(0)
    problem = uneven(N=N, test_noise=0.4)
    x0, inputs = problem.x0, problem.inputs
    C = learning.overlap_matrix(x0["Q"], x0["M"], inputs["S"])
    rows = learning.weights_with(C, N, rng)
    W, centroids = rows[:2], rows[2:] / np.sqrt(N)
    n = rng.choice(3, size=50_000, p=inputs["weights"])
    scatter, noise = rng.normal(size=(2, len(n), N))
    clean = centroids[n] + np.sqrt(inputs["variance"])[n, None] * scatter
    noisy = np.sqrt(0.6) * clean + np.sqrt(0.4) * noise
    miss = clean - x0["skip"] * noisy - noisy @ W.T @ W / N
    assert learning.Estimate.of((miss**2).sum(axis=1)).agrees_with(problem.cost())


@pytest.mark.compiled
def test_sgd_follows_the_complete_equations():
    problem = uneven(eta=1.5, horizon=0.6, N=1500)
    schedule = control.Schedule([0.2, 0.4], noise=[0.6, 0.1])
    theory = control.evaluate(problem, schedule)
    run = learning.simulate(problem, schedule, N=1500, runs=20, times=2)
    assert run.cost.agrees_with(theory.cost)
    for part in ("Q", "M", "skip"):
        final = learning.Estimate.of(run.samples[part][:, -1])
        assert final.agrees_with(theory.final[part]), part


@pytest.mark.compiled
def test_sgd_resolves_the_terms_that_the_default_leaves_out():
    problem = learning.denoising(noise=0.3)
    run = learning.simulate(problem, runs=10, times=2)
    skip = learning.Estimate.of(run.samples["skip"][:, -1])
    assert skip.agrees_with(control.evaluate(problem.replace(complete=1)).final["skip"])
    assert not skip.agrees_with(control.evaluate(problem).final["skip"])


def test_sgd_repeats_after_pickling():
    problem = learning.denoising(noise=0.3, N=200)
    copy = pickle.loads(pickle.dumps(problem))
    runs = [learning.simulate(p, N=200, runs=2).costs for p in (problem, copy)]
    assert np.array_equal(*runs)


def test_sgd_refuses_another_dimension_and_reports_divergence():
    problem = learning.denoising(noise=0.3, N=100)
    with pytest.raises(ValueError, match="N must be the problem's own, 100"):
        learning.simulate(problem, N=200)
    with pytest.raises(control.DivergenceError):
        learning.simulate(problem.replace(eta=500), N=100, runs=2)


@pytest.mark.parametrize(
    "bad",
    [
        {"noise": 1.5},
        {"noise": control.Bounded(0, 1)},
        {"test_noise": -0.1},
        {"eta": -1},
        {"horizon": np.inf},
        {"variance": -1},
        {"variance": [1, 2, 3]},
        {"weights": [0.5, 0.6]},
        {"skip": np.nan},
        {"N": 0},
        {"N": 10.5},
        {"complete": "yes"},
        {"Q": np.eye(2)},
        {"M": [[2, 0], [0, 2]], "Q": np.eye(2)},
        {"M": np.zeros((17, 1)), "Q": np.eye(17)},
    ],
    ids=lambda bad: next(iter(bad)),
)
def test_a_bad_argument_is_named(bad):
    with pytest.raises((ValueError, TypeError), match=next(iter(bad))):
        learning.denoising(**bad)
