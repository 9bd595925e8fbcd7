"""Translate a model and a policy into the numbers that the walking kernels read."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._validate import Array
from ..imperfect import split
from ..models import ExecutionError, Model
from ..policies import AgeThreshold, MovingThreshold, Periodic, Poisson, Policy

# A cycle outlasts this many times its mean with a probability below 1e-10.
_LONGEST_CYCLE = 24.0

# The columns of a rule's pieces. The threshold is straight from one KNOT to the next.
# Extended, that line stays within the threshold UNTIL a later knot.
KNOT, THRESHOLD, SLOPE, UNTIL = range(4)


class Senses(NamedTuple):
    """How the perceived heading diffuses, and how the true one differs from it."""

    D_perceived: float
    share: float  # of the perceived heading in the true one
    D_hidden: float
    max_error: float
    error_time: float


class Rule(NamedTuple):
    """Any policy as a threshold that depends on a clock; a deadline drops it to 0."""

    pieces: Array  # a row for each, and a last one that only holds an infinite knot
    guide_table: NDArray[np.uint32]  # the piece at equally spaced times
    steepest: float  # max(-slope, 1e-10 slope): a rise matters only if it overflows
    by_age: bool  # whether a reorientation restarts the clock
    poisson_rate: (
        float  # if not 0, the clock restarts an exponential time before the end
    )
    cycle: float  # a cautious guess at the time between reorientations
    oldest: float  # in the stationary state, if there is a deadline; otherwise 0


def senses_of(model: Model) -> Senses:
    D_seen, kappa, _, _, share, _ = split(model)
    leg_error = 0.0, 0.0
    if isinstance(model, ExecutionError):
        leg_error = model.delta, model.correlation_time
    return Senses(D_seen / share**2, share, kappa**2 * D_seen, *leg_error)


def _tabulate(
    knots: Array, thresholds: Array, afterwards: float
) -> tuple[Array, NDArray[np.uint32], float]:
    """The first fields of a `Rule` whose threshold ends on the value `afterwards`."""
    pieces = np.full((len(knots) + 1, 4), np.inf)
    pieces[-2, :UNTIL] = knots[-1], afterwards, 0.0
    if len(knots) == 1:
        return pieces, np.zeros(1, np.uint32), 0.0
    finite = np.where(thresholds < np.inf, thresholds, 0.0)
    slopes = (finite[1:] - finite[:-1]) / (knots[1:] - knots[:-1])
    pieces[:-2, :UNTIL].T[:] = knots[:-1], thresholds[:-1], slopes
    # A piece, extended, stays within the threshold for as long as that is convex.
    concave = np.concatenate([slopes[:-1] > slopes[1:], [afterwards == 0]])
    pieces[-3::-1, UNTIL] = np.minimum.accumulate(
        np.where(concave, knots[1:], np.inf)[::-1]
    )
    count = min(32 * len(slopes), 2**16) + 1
    guide_table = knots[1:].searchsorted(np.arange(count) * (knots[-1] / count))
    steepest = max(-slopes.min(), 1e-10 * slopes.max())
    return pieces, guide_table.astype(np.uint32), float(steepest)


def rule_of(policy: Policy, senses: Senses) -> Rule:
    def mean_time(a: Any) -> Any:
        return a * a / (2 * senses.D_perceived)

    def constant(a: float) -> Rule:
        table = _tabulate(np.zeros(1), np.zeros(1), a)
        return Rule(*table, False, 0.0, mean_time(a), 0.0)

    def blind(cycle: float, oldest: float, rate: float) -> Rule:
        if not 0 < cycle < math.inf:
            return constant(cycle)
        table = _tabulate(np.array([0.0, oldest]), np.full(2, np.inf), 0.0)
        return Rule(*table, True, rate, cycle, oldest)

    if isinstance(policy, Periodic):
        # Rounding must not lose a reorientation that is due at the very end.
        return blind(policy.period, policy.period * (1 - 1e-12), 0.0)
    if isinstance(policy, Poisson):
        cycle = 1 / policy.rate if policy.rate else math.inf
        return blind(cycle, _LONGEST_CYCLE * cycle, policy.rate)
    if isinstance(policy, MovingThreshold):
        if len(policy.times) < 2:
            return constant(math.inf)
        table = _tabulate(policy.times, policy.thresholds, math.inf)
        return Rule(*table, False, 0.0, mean_time(float(policy.thresholds.min())), 0.0)
    if isinstance(policy, AgeThreshold):
        last, cycles = float(policy.ages[-1]), mean_time(policy.thresholds)
        table = _tabulate(policy.ages, policy.thresholds, 0.0)
        cycle = min(last, float((policy.ages + cycles).min()))
        oldest = min(last, _LONGEST_CYCLE * float(cycles.max()))
        return Rule(*table, True, 0.0, cycle, oldest)
    return constant(policy.theta_a)
