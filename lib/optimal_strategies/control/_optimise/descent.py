"""Projected L-BFGS descent from one start (chapter 11)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._validate import Array
from .._ode.integrator import counts_steps
from .active_set import minimise_model
from .feasible_set import FeasibleSet
from .lbfgs import LBFGS, PAIRS, dot
from .line_search import Iterate, armijo
from .objective import Trial
from .projection import linear_decrease

HUGE = 1e100
UNBOUNDED = "the cost falls without limit"
UNFINISHED = "max_iterations was reached"
# Iterations between checks on the form of the initial Hessian.
CHECK_EVERY = 12
# A control counts as linear if a ripple costs under this share of what was expected.
FLAT = 0.1

Watcher = Callable[[FeasibleSet, Array, float], None]


class Outcome(NamedTuple):
    """Where an optimiser stopped. `trouble` is empty if its stopping rule was met.

    A descent leaves its `model` of the Hessian.
    """

    vector: Array
    cost: float
    trouble: str = ""
    gradient: Array | None = None
    model: LBFGS | None = None


def descend(
    objective: Callable[[Array], Trial],
    feasible: FeasibleSet,
    vector: Array,
    tolerance: Callable[[float], float],
    max_iterations: int,
    watch: Watcher | None = None,
    model: LBFGS | None = None,
) -> Outcome:
    """Minimise the L-BFGS `model` over the feasible set, search that way, and repeat.

    It stops when the decrease that the model predicts is below ``tolerance(cost)``, and
    so is either the Frank-Wolfe gap or the decrease over the last eighth of the
    iterations. A `model` from an earlier descent is updated in place.
    """
    trial = objective(vector)
    here = Iterate(vector, trial.cost, trial.gradient())
    if not math.isfinite(dot(here.gradient, vector)):
        return Outcome(vector, math.inf, "the cost or its gradient is not finite")
    model = model or LBFGS(feasible, vector, here.gradient, feasible.linear)
    costs = [here.cost]
    for _ in range(max_iterations + 1):
        vector, cost, gradient = here
        if watch:
            watch(feasible, vector, cost)
        if cost < -HUGE or not feasible.bounded and np.abs(vector).max() > HUGE:
            return Outcome(vector, cost, UNBOUNDED)
        enough = tolerance(cost)
        target, predicted = minimise_model(model, vector, gradient)
        found: Iterate | str = ""
        window = max(2 if enough > 5e-7 * abs(cost) else 4, len(costs) // 8)
        stalled = len(costs) > window and costs[-window - 1] - cost <= enough
        if predicted > enough or not (
            stalled or feasible.gap(vector, gradient) <= enough
        ):
            found = armijo(objective, here, target)
            if isinstance(found, str) and model.count:
                # Drop the updates before concluding that no step helps.
                model = LBFGS(feasible, vector, gradient, model.linear)
                continue
        if not isinstance(found, str):
            model.update((vector, gradient), (found.vector, found.gradient))
            here = found
            costs.append(here.cost)
            if len(costs) % CHECK_EVERY == 0:
                model = _detect_linear_controls(objective, model, here)
        elif not found and _rescale_slow_controls(objective, model, here, enough):
            costs[1:] = []
        else:
            return Outcome(vector, cost, found, gradient, model)
    return Outcome(here.vector, here.cost, UNFINISHED, here.gradient)


def _detect_linear_controls(
    objective: Callable[[Array], Trial], model: LBFGS, here: Iterate
) -> LBFGS:
    """`model`, or a new one if a control proves to be as good as linear.

    A small charge for effort is an example. The cost then hardly feels a ripple r from
    interval to interval: r·(∇J(u + r) - ∇J(u)) is far below what the diagonal predicts.
    """
    (vector, _, gradient), feasible, diagonal = here, model.feasible, ~model.linear
    # A wrong guess makes the descent crawl, and only Newton's method could end that.
    if not diagonal.any() or counts_steps(feasible.problem):
        return model
    last = model.steps[(model.count - 1) % PAIRS]
    size = np.sqrt(np.mean((last * model.root) ** 2)) / model.root
    ripple = np.outer((-1.0) ** np.arange(feasible.shape[0]), diagonal).ravel() * size
    ripple *= (feasible.low < vector - size) & (vector + size < feasible.high)
    ripple = feasible.project(vector + ripple) - vector
    felt = ripple * (objective(vector + ripple).gradient() - gradient)
    expected = (ripple * model.root) ** 2
    felt, expected = (
        part.reshape(feasible.shape).sum(axis=0) for part in (felt, expected)
    )
    flat = diagonal & (np.abs(felt) < FLAT * expected)
    return (
        LBFGS(feasible, vector, gradient, model.linear | flat) if flat.any() else model
    )


def _rescale_slow_controls(
    objective: Callable[[Array], Trial], model: LBFGS, here: Iterate, enough: float
) -> bool:
    """Whether some control only seemed settled because its steps were far too short.

    That happens when its natural size is much larger than was guessed, which only an
    infinite or very wide range allows. A long gradient step in each control alone shows
    it, and its diagonal in the `model` is then put right.
    """
    (vector, cost, gradient), feasible, rescaled = here, model.feasible, False
    if feasible.bounded and feasible.shape[1] == 1:
        return False
    # The options of a simplex all have the range 1, and cannot move alone.
    for column in feasible.ranged:
        mine = np.arange(len(vector)) % feasible.shape[1] == column
        metric = np.where(mine, 1.0, 1e-30) / model.root**2
        point = feasible.project(vector - metric * gradient, metric)
        predicted = linear_decrease(gradient, vector, point)
        if not 0 < predicted < enough:
            continue
        metric[mine] *= 100 * enough / predicted
        point = feasible.project(vector - metric * gradient, metric)
        predicted = linear_decrease(gradient, vector, point)
        if predicted > 10 * enough < cost - objective(point).cost:
            model.root[mine], rescaled = metric[mine] ** -0.5, True
            model.reset()
    return rescaled
