"""Starts for a control whose range is far wider than the part in which it acts.

A force tanh u on [−100, 1000] is an example. Every usual start lies where the force is
flat, and the barrier, which favours the middle of a range, drives other starts there.
"""

import copy

import numpy as np

from ..._validate import Array
from .._optimise.feasible_set import FeasibleSet
from .._optimise.starts import small_start
from ..schedule import Schedule
from .descent import Descent
from .starts import COLD_GAP, start_from
from .transcription import Transcription

# The half-widths of the narrower ranges, as shares of the whole one or of `WIDEST`.
SHARES, WIDEST = 10.0 ** np.arange(-5, 0), 1e4


def smallest_schedule(programme: Transcription, horizon: float) -> Schedule | None:
    """Nearly the smallest controls, or None if the model has no plateau in them."""
    problem, times = programme.stages.problem, programme.times
    if not problem.controls or programme.stages.is_quadratic:
        return None
    feasible = FeasibleSet(problem, np.diff(times))
    if feasible.linear.all():
        return None
    sizes = (feasible.high - feasible.low)[: feasible.shape[1]]
    values = feasible.named(small_start(feasible, sizes))
    times = times * (horizon / times[-1])
    return Schedule._unchecked(np.diff(times), times, values)


def _nonlinear(programme: Transcription) -> list[int]:
    """The entries of a node that hold controls which enter nonlinearly."""
    stages, flow = programme.stages, programme.stages.problem._flow
    slots = enumerate(stages.slots, stages.n)
    return [k for k, slot in slots if not flow.is_linear(range(slot, slot + 1))]


def on_a_plateau(programme: Transcription, nodes: Array) -> bool:
    """Whether on some interval a control acts, but its last tenth all but does not."""
    stages, ends = programme.stages, programme.shot(nodes).ends
    for entry in _nonlinear(programme):
        least, changes = np.clip(0.0, stages.low[entry], stages.high[entry]), []
        for share in (0.1, 1.0):
            moved = nodes.copy()
            moved[:, entry] += share * (least - nodes[:, entry])
            changes.append(np.abs(programme.shot(moved).ends - ends)[:-1, 0])
        slight, whole = changes
        if ((slight <= 1e-3 * whole).all(axis=1) & whole.any(axis=1)).any():
            return True
    return False


def _bounds(programme: Transcription, share: float) -> Array:
    """Those of the nodes, narrowed for each control that enters nonlinearly."""
    stages = programme.stages
    bounds = np.array([stages.low, stages.high])
    for entry in _nonlinear(programme):
        low, high = bounds[:, entry]
        reach = share * min(high - low, WIDEST) * np.array([-1, 1])
        bounds[:, entry] = np.clip(np.clip(0.0, low, high) + reach, low, high)
    return bounds


def best_in_narrower_ranges(
    descent: Descent, programme: Transcription, schedule: Schedule, tol: float
) -> Schedule | None:
    """The best minimum from `schedule` within ever wider bounds, while they gain."""
    best = None
    for share in SHARES:
        narrow, stages = copy.copy(descent), copy.copy(descent.stages)
        stages.low, stages.high = _bounds(programme, share)
        stages.unit = np.minimum(stages.unit, stages.high - stages.low)
        narrow.stages, narrow._rounded = stages, None
        narrow.history = narrow.new_history()
        grid = Transcription(stages, programme.times, programme.line)
        method = narrow.descend(start_from(grid, schedule, COLD_GAP), tol, 60)
        if method.trouble:
            continue
        if best and method.cost > best.cost - tol * best.scales.accuracy(best.cost):
            break
        best = method
    return best.programme.schedule(best.nodes) if best else None
