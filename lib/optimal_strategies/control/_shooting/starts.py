"""Where the interior-point method begins."""

import numpy as np

from ..._validate import Array
from .._optimise.feasible_set import FeasibleSet
from .._optimise.starts import middle, other_starts
from ..schedule import Schedule
from .interior_point import Iterate
from .mesh import stable
from .scales import Scales
from .transcription import Transcription

# Where each start's horizon lies between its bounds, on a logarithmic scale.
HORIZONS = (0.7, 0.5, 0.9, 0.3, 0.8, 0.6, 0.97, 0.1)
OPEN_HORIZONS = (3.0, 1.0, 30.0, 0.3, 1e3, 1e-2, 1e5, 1e-4)
COLD_GAP, WARM_GAP = 1.0, 1e-4

Start = tuple[Transcription, Iterate, Scales]


def cold_schedules(
    programme: Transcription, count: int, rng: np.random.Generator
) -> list[Schedule]:
    """The starts of single shooting, each with a horizon of its own if that is free."""
    problem, times = programme.stages.problem, programme.times
    values: list[dict[str, Array]] = [{}] * count
    if problem.controls and count:
        feasible = FeasibleSet(problem, np.diff(times))
        others = other_starts(feasible, count - 1, rng) if count > 1 else []
        values = [feasible.named(vector) for vector in (middle(feasible), *others)]
    stretches = np.ones(count)
    if programme.stages.free_horizon:
        low, high = problem.horizon.low, problem.horizon.high
        if high < 1e20:
            low = low or high / 100
            stretches = low * (high / low) ** np.resize(HORIZONS, count)
        else:
            stretches = low + max(low, 1.0) * np.resize(OPEN_HORIZONS, count)
    return [
        Schedule._unchecked(stretch * np.diff(times), stretch * times, named)
        for stretch, named in zip(stretches, values, strict=True)
    ]


def at_rest(programme: Transcription, schedule: Schedule) -> Array:
    """Nodes with the controls of `schedule`, and with the state held at its start."""
    stages, times = programme.stages, programme.times
    problem, n = stages.problem, stages.n
    table = np.zeros((len(times), problem.input_layout.size))
    for name in problem.controls:
        values = schedule[name]
        if (
            len(values) != len(times) - 1
            or np.abs(schedule.times / schedule.horizon - times / times[-1]).max()
            > 1e-9
        ):
            values = schedule.averages(name, times * (schedule.horizon / times[-1]))
        table[:-1, problem.input_layout.slices[name]] = values.reshape(len(values), -1)
    table[-1] = table[-2]
    nodes = np.zeros((len(times), len(stages.low)))
    nodes[:, : len(problem._start)], nodes[:, n:] = (
        problem._start,
        table[:, stages.slots],
    )
    chosen = [*table[:, stages.parameters].mean(axis=0), schedule.horizon]
    nodes[:, stages.chosen : n] = chosen[: n - stages.chosen]
    nodes = nodes.clip(stages.low, stages.high)
    clock = times * programme.stretch(nodes)
    totals = [clock * table[:, slot].mean() for slot in stages.budgets]
    for i, total in enumerate(
        totals + [clock] * stages.free_horizon, len(problem._start)
    ):
        nodes[:, i] = total
    return nodes


def _followed(programme: Transcription, rest: Array) -> tuple[Array, bool]:
    """The path of the controls in `rest`, and whether it is tame enough to start on."""
    nodes = rest.copy()
    cost = programme.shot(nodes, chained=np.ones(len(nodes), bool)).cost
    moved = np.abs(nodes - nodes[0])[:, : programme.stages.chosen].max(axis=1)
    early = moved[: len(moved) // 2 + 1].max()
    return nodes, bool(np.isfinite(cost) and moved.max() <= 30 * early)


def _to_scale(programme: Transcription, rest: Array) -> Array:
    """`rest`, with controls in their unit, or as large as a broken row needs them."""
    stages, everywhere = programme.stages, np.ones(len(rest), bool)
    wide = stages.wide * stages.unit
    rest = np.where(stages.wide, rest * stages.unit, rest).clip(stages.low, stages.high)
    if not (wide.any() and len(programme.kind)):
        return rest
    shot = programme.shot(rest.copy(), chained=everywhere)
    excess, enough, last = programme.excess(shot), rest, rest
    # Of the rows along the path, only the worst is sure to be in the controls' reach.
    unmoved, along = excess > 0, programme.row_firsts[-2]
    unmoved[:along] &= excess[:along] == excess[:along].max(initial=0.0)
    for size in 1e3 * 100.0 ** np.arange(10):
        if not unmoved.any():
            break
        larger = (rest + size * wide).clip(stages.low, stages.high)
        rows = programme.shot(larger.copy(), chained=everywhere).rows
        still = unmoved & (np.abs(rows - shot.rows)[:, 0] < excess / 10)
        enough = last if (still != unmoved).any() else enough
        unmoved, last = still, larger
    return enough


def _defined(programme: Transcription, rest: Array) -> Array:
    """`rest`, with its controls shrunk until every interval can be integrated."""
    stages, calm = programme.stages, rest.copy()
    calm[:, stages.n :] = np.clip(0.0, stages.low, stages.high)[stages.n :]
    for share in 0.2 ** np.arange(8):
        nodes = rest if share == 1 else calm + share * (rest - calm)
        if np.isfinite(programme.shot(nodes).ends).all():
            return nodes
    return rest


def start_from(
    programme: Transcription,
    schedule: Schedule,
    gap: float,
    states: Array | None = None,
) -> Start:
    """Begin on the path of `schedule`, or at rest if that path runs away.

    Known `states` of the problem at the nodes take the place of both.
    """
    nodes = at_rest(programme, schedule)
    sizes = 30 * np.maximum(np.abs(nodes[0]), 1e-3)
    given, programme = programme, stable(programme, nodes, sizes) or programme
    if gap == COLD_GAP:
        nodes = _defined(programme, _to_scale(programme, nodes))
    if states is None:
        path, tame = _followed(programme, nodes)
    else:
        path, tame = nodes.copy(), True
        path[1:, : states.shape[1]] = states[1:]
    spread = np.maximum(sizes / 30, np.ptp(path, axis=0))
    if tame and given.stages.is_quadratic:
        nodes = path
    elif tame and (finer := stable(given, path, spread)):
        programme, nodes = finer, path
    costates = np.zeros((len(nodes), programme.stages.n))
    iterate = Iterate(nodes, costates, np.zeros(len(programme.kind)), gap)
    return programme, iterate, Scales(programme.stages, nodes)
