"""The strategies keep their order at the ends of the allowed costs and noises."""

import numpy as np
import pytest

from optimal_strategies import navigation as nav


@pytest.mark.parametrize("D", [1e-20, 1.0, 1e20])
@pytest.mark.parametrize(
    "z", [0, 1e-300, 1e-40, 1e-12, 1 - 1e-16, 1, 2 - 1e-9, 2 - 2e-16, 2, 1e20]
)
def test_extreme_costs_keep_the_strategies_in_order(z, D):
    beetle = nav.Beetle(D=D, x_c=z / D)
    best = nav.solve_infinite_horizon(beetle).speed
    plan = nav.solve_finite_horizon(beetle, 10 / D)
    assert 10 * best - 1e-5 <= D * plan.value(0, 0) <= 10 + 1e-5
    assert not np.isnan(plan.policy.thresholds).any()
    for model in (
        beetle,
        nav.NoisyCompass(beetle, 0.1 * D),
        nav.PartialObservation(beetle, 1e6 * D),
        nav.ExecutionError(beetle, 3),
    ):
        aware = nav.solve_age_aware(model, 1e-3).speed
        assert 0 <= nav.best_threshold(model).speed <= aware + 1e-3 <= best + 2e-3
        clock = nav.best_periodic(model).speed
        assert 0 <= nav.best_poisson(model).speed <= clock + 1e-15 <= aware + 1e-3
