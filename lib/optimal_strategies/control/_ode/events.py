"""Event location: the times that steps must land on, lest they skip part of the drift.

Error control sees the drift only at the stages, so it misses a pulse that falls between
them. But a pulse is made by a comparison, an exponential or the like, whose *argument*
varies slowly enough to be sampled. Those arguments are the event functions. Each
interval is halved until they are resolved, and their zeros are found by bisection.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._autodiff.graph import Graph
from ..._autodiff.routine import Routine, routine
from ..._autodiff.tracer import Node, Tape
from ..._validate import Array
from ...errors import DivergenceError
from .._dependence import STATE, TIME, dependence
from .._model import Function
from ..schedule import SAME_TIME
from .integrator import Path
from .timeline import Timeline

SWITCH, FLOOR, PERIODIC, SATURATING, DIVISOR = range(5)
KINDS = {
    **dict.fromkeys(("less", "at_most", "maximum", "minimum", "fabs", "atan2"), SWITCH),
    **dict.fromkeys(("sin", "cos", "tan"), PERIODIC),
    **dict.fromkeys(
        ("exp", "expm1", "tanh", "cosh", "sinh", "atan", "erf", "erfc"),
        SATURATING,
    ),
    "floor": FLOOR,
}
MAX_CELLS = 4 * 10**6
NODES = np.linspace(0.0, 1.0, 5)

# From intervals, and a time in each, to rows of the outputs of `EventFunctions`.
Sampler = Callable[[Any, Array], Array]


class EventFunctions(NamedTuple):
    """A routine that returns each function, and then the size of each one's terms."""

    routine: Routine
    kinds: Any

    def side(self, values: Array) -> Array:
        """A label that changes where an event occurs."""
        signs = np.sign(values) * (self.kinds == SWITCH)
        sides = np.where(self.kinds == FLOOR, np.floor(values), signs)
        return np.where(np.isnan(sides), 0.0, sides)

    def progress(self, values: Array) -> Array:
        """The values on a scale on which a step should cover at most one unit."""
        saturating = np.arcsinh(np.clip(values, -700, 700))
        scales = 0 * values, values, values / 2, saturating, np.log(np.abs(values))
        return np.choose(self.kinds, scales)


@functools.lru_cache(maxsize=64)
def event_functions(
    flow: Function, of_state: bool, unknown: tuple[int, ...] = ()
) -> EventFunctions | None:
    """Those that read the state, or else those of time and not of `unknown` inputs."""
    nodes, masks = flow.graph.nodes, dependence(flow, unknown)
    chosen = []
    for node in nodes:
        for kind, places in _events_of(node, nodes, masks):
            mask = functools.reduce(int.__or__, (masks[i] for i in places))
            if mask & STATE if of_state else mask == TIME:
                chosen.append((kind, places, node[0] == "pow" and kind == SATURATING))
    if not chosen:
        return None
    tape = Tape()
    values = flow.graph.replay(tape)

    def size(index: int, depth: int = 3) -> Any:
        if depth and nodes[index][0] in ("add", "subtract"):
            return sum(size(operand, depth - 1) for operand in nodes[index][1:])
        return abs(values[index])

    functions, sizes = [], []
    for _, places, is_power in chosen:
        first, *others = (values[i] for i in places)
        if is_power:
            functions.append(others[0] * tape.apply("log", abs(first)))
        else:
            functions.append(first - sum(others))
        sizes.append(sum(map(size, places)))
    kinds = np.array([kind for kind, *_ in chosen])
    return EventFunctions(routine(Graph.of(tape, functions + sizes)), kinds)


def _has_square(
    index: int, nodes: Sequence[Node], masks: list[int], depth: int
) -> bool:
    """Whether a term of this node is the square of something that varies."""
    operation, a, b = nodes[index][0], nodes[index][1], nodes[index][-1]
    if not (depth and masks[index] and operation in ("add", "multiply", "divide")):
        return False
    return (operation == "multiply" and a == b) or any(
        _has_square(i, nodes, masks, depth - 1) for i in (a, b)
    )


def _events_of(
    node: Node, nodes: Sequence[Node], masks: list[int]
) -> list[tuple[int, Node]]:
    """The kind of each event function of `node`, and the operands that make it."""
    if node[0] == "pow":
        return [(SATURATING, node[1:]), (DIVISOR, node[1:2])]
    if node[0] == "divide":
        if nodes[node[2]][0] != "sqrt":
            return [(DIVISOR, node[2:])]
        # A distance can dip sharply. The many roots that normalise overlaps do not.
        radicand = nodes[node[2]][1:]
        return [(DIVISOR, radicand)] * _has_square(radicand[0], nodes, masks, 4)
    if node[0] in KINDS:
        return [(KINDS[node[0]], node[1:2] if node[0] == "atan2" else node[1:])]
    return []


def _scan(
    events: EventFunctions, sample: Sampler, starts: Array, ends: Array
) -> tuple[Array, list[Any]]:
    """Halve each interval until five samples resolve every event function.

    Returns the cuts that smooth functions need, and brackets round the events: their
    intervals, functions, starts and ends. Between samples, a function is taken to stray
    by at most its largest second difference.
    """
    kinds, count = events.kinds, len(events.kinds)
    waiting: list[Any] = [(np.arange(len(ends)), starts, ends)]
    cuts, brackets = [], []
    budget, batch = MAX_CELLS + len(ends), 1 + 10**5 // count
    while waiting:
        cells = waiting.pop()
        if len(cells[0]) > batch:
            waiting.append(tuple(part[batch:] for part in cells))
        interval, start, end = (part[:batch] for part in cells)
        if (budget := budget - len(interval)) < 0:
            raise DivergenceError(
                f"the model varies too fast near t = {start[0]:.6g} to be followed "
                "over this horizon"
            )
        times = start + (end - start) * NODES[:, None]
        rows = sample(np.tile(interval, 5), times.ravel()).reshape(5, -1, 2, count)
        values, sizes = rows.transpose(2, 0, 1, 3).copy()
        slopes, least, most = np.diff(values, axis=0), values.min(0), values.max(0)
        bend = np.abs(np.diff(slopes, axis=0)).max(axis=0)
        low, high = least - bend, most + bend
        real = high - low > 1e-12 * sizes.max(axis=0)
        fast = np.abs(events.progress(high) - events.progress(low)) > 1
        # A divisor matters where it dips towards zero, and not where it crosses.
        dips = ((least > 0) | (most < 0)) & (fast | (low * high <= 0))
        fast = np.where(kinds == DIVISOR, dips, fast)
        hidden = events.side(low) != events.side(high)
        flips = np.diff(events.side(values), axis=0) != 0
        # A function that is seen to cross, and is monotonic, crosses only once.
        hidden &= (np.abs(slopes).min(axis=0) <= bend) | ~flips.any(axis=0)
        split = ((fast | hidden) & real).any(axis=1)
        split &= end - start > SAME_TIME * (end + 1e-6 * ends[-1])

        middle = times[2]
        cuts.append(middle[split & (fast & real & (kinds > FLOOR)).any(axis=1)])
        k, cell, function = np.nonzero(flips & real & ~split[:, None])
        brackets.append((interval[cell], function, times[k, cell], times[k + 1, cell]))
        if split.any():
            halves = (interval, interval), (start, middle), (middle, end)
            waiting.append(tuple(np.append(a[split], b[split]) for a, b in halves))
    return np.concatenate(cuts), [
        np.concatenate(p) for p in zip(*brackets, strict=True)
    ]


def _inside(edges: Array) -> tuple[Array, Array]:
    """The ends of each interval as the stages see them."""
    start = edges[:-1] * (1 + 2 * SAME_TIME) + 1e-17 * edges[1:]
    return start, np.maximum(edges[1:] * (1 - 2 * SAME_TIME), start)


def _bisect(events: EventFunctions, sample: Sampler, brackets: list[Any]) -> Array:
    """The time of the event in each bracket."""
    interval, function, start, end = brackets
    if not len(end):
        return end

    def side(times: Array) -> Array:
        values = sample(interval, times)[:, : len(events.kinds)]
        return events.side(values)[np.arange(len(times)), function]

    before = side(start)
    for _ in range(60):
        if (end - start <= 4e-16 * end).all():
            break
        middle = (start + end) / 2
        same = side(middle) == before
        start, end = np.where(same, middle, start), np.where(same, end, middle)
    return end


@np.errstate(all="ignore")
def resolve_forcing(
    flow: Function, line: Timeline, unknown: tuple[int, ...] = ()
) -> Timeline:
    """`line`, cut where a comparison of the time flips and where a forcing is quick.

    Forcing that depends on the `unknown` inputs is left out.
    """
    events = event_functions(flow, False, unknown)
    if events is None:
        return line

    def sample(intervals: Any, times: Array) -> Array:
        rows = np.zeros((len(times), flow.size))
        rows[:, -1] = times
        return line.apply(events.routine, rows, intervals)

    cuts, brackets = _scan(events, sample, *_inside(line.edges))
    line = line.cut(_bisect(events, sample, brackets))
    if len(cuts) and len(brackets[0]):
        # A smooth function whose argument jumps seemed quick at each jump.
        cuts, _ = _scan(events, sample, *_inside(line.edges))
    return line.cut(cuts)


def _along(
    events: EventFunctions, flow: Function, line: Timeline, path: Path
) -> tuple[Sampler, Array, list[Any]]:
    """Scan the steps of `path`, with the state by cubic Hermite interpolation."""
    x, lengths = path.states, np.diff(path.times)[:, None]
    rates = []
    for states, times in zip((x[:-1], x[1:]), _inside(path.times), strict=True):
        rows = np.column_stack([states[:, :-1], times])
        rates.append(line.apply(flow.forward(), rows, path.intervals)[:, : flow.size])
    chord = np.diff(x, axis=0)
    early, late = (lengths * rate - chord for rate in rates)

    def sample(steps: Any, times: Array) -> Array:
        s = (times - path.times[steps])[:, None] / lengths[steps]
        bulge = (1 - s) * early[steps] - s * late[steps]
        rows = x[steps] + s * (chord[steps] + (1 - s) * bulge)
        return line.apply(events.routine, rows, path.intervals[steps])

    return sample, *_scan(events, sample, path.times[:-1], path.times[1:])


@np.errstate(all="ignore")
def missed_by(flow: Function, line: Timeline, path: Path) -> Array:
    """Times at which a step of `path` may have passed over a pulse in the state.

    Error control finds a single event by itself, so these lie between events that share
    a step.
    """
    events = event_functions(flow, True)
    if events is None:
        return np.empty(0)
    sample, cuts, brackets = _along(events, flow, line, path)
    shared = np.bincount(brackets[0], minlength=1)[brackets[0]] > 1
    times = _bisect(events, sample, [part[shared] for part in brackets])
    order = np.argsort(times)
    steps, times = brackets[0][shared][order], times[order]
    apart = (np.diff(steps) == 0) & (np.diff(times) > 10 * SAME_TIME * times[1:])
    return np.append(cuts, (times[1:] + times[:-1])[apart] / 2)


@np.errstate(all="ignore")
def around_kinks(flow: Function, line: Timeline, path: Path, shortest: float) -> Array:
    """Times that shut each event of the state into a step a hundred times shorter.

    At a kink the Jacobian jumps, so the costate's error is of the order of that step.
    Steps below the `shortest` are left alone.
    """
    events = event_functions(flow, True)
    if events is None:
        return np.empty(0)
    sample, _, brackets = _along(events, flow, line, path)
    lengths = np.diff(path.times)[brackets[0]]
    long = lengths > shortest
    times = _bisect(events, sample, [part[long] for part in brackets])
    return np.append(times - lengths[long] / 200, times + lengths[long] / 200).clip(0)
