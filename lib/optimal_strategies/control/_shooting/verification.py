"""Check a minimum of a transcription with the adaptive integrator."""

import bisect
import contextlib
import functools
from typing import NamedTuple

import numpy as np

from ..._autodiff.graph import Graph
from ..._autodiff.tracer import Tape
from ..._jit import in_place
from ..._validate import Array
from ...errors import SolverError
from .._model import Function
from .._ode.accuracy import checked_path
from .._ode.closed_loop import Checkpoints, Replay
from .._ode.events import missed_by, resolve_forcing
from .._ode.integrator import Integrator, Path
from .._ode.timeline import Timeline, subdivide
from ..constraints import Always
from ..evaluation import TOLERANCE
from ..problem import Problem
from ..schedule import Schedule
from .interior_point import InteriorPoint
from .riccati import gains
from .transcription import Transcription

# Where errors grow by more than this, no open-loop schedule can be followed in floats.
UNSTABLE, HOPELESS = 1e6, 1e13
# The share of the cost that the margin of the path constraints may take.
CAUTION = 1e-4


class Checked(NamedTuple):
    """A `schedule` of a `problem` with a fixed horizon, and its accurate path.

    If `restarted`, the path begins afresh from the node of every interval.
    """

    problem: Problem
    schedule: Schedule
    line: Timeline
    path: Path
    restarted: bool = False


def restarted_path(
    problem: Problem, line: Timeline, times: Array, states: Array
) -> tuple[Path, Array]:
    """The path that is put back on the `states` at these `times`, and its defects."""
    integrator = Replay(problem, len(line.table), Checkpoints(times[:-1], states[:-1]))
    path = integrator.integrate(line, TOLERANCE)
    return path, np.vstack([integrator.reached, path.states[-1, :-2]]) - states


@functools.lru_cache(maxsize=64)
def _together(flow: Function, others: tuple[Function, ...]) -> Function:
    tape = Tape()
    outputs = [v for f in (flow, *others) for v in f.graph.call(tape, None)[: f.count]]
    return Function(Graph.of(tape, outputs), flow.size, (len(outputs),))


@in_place
def _growth(ends: Array, sizes: Array, kick: Array, work: Array) -> float:
    """The most by which the open loop magnifies a steady `kick`, in `sizes`."""
    largest, count = 1.0, len(ends) - 1
    for k in range(count):
        before, after = work[k % 2] if k else kick, work[1 - k % 2]
        for i in range(len(kick)):
            after[i] = kick[i] / count
            for j in range(len(kick)):
                after[i] += before[j] * sizes[j] * ends[k, 1 + j, i] / sizes[i]
            largest = max(largest, abs(after[i]))
    return largest


class Verification:
    """Tries ever more lenient ways to follow `nodes`, whose `cost` the cells gave.

    `method` has reached them or a minimum nearby, and `programme` is its transcription
    with no kink smoothed. Where the cells prove too coarse, `stops` holds the times at
    which to cut them.
    """

    def __init__(
        self,
        method: InteriorPoint,
        programme: Transcription,
        tol: float,
        nodes: Array,
        cost: float,
    ) -> None:
        self.method, self.programme, self.tol = method, programme, tol
        self.nodes, self.cost = nodes, cost
        self.schedule = programme.schedule(nodes)
        self.problem = programme.stages.problem._over(self.schedule)
        self.n, self.stretch = len(self.problem._start), programme.stretch(nodes)
        self.stops: Array = np.empty(0)
        self.step_tol = TOLERANCE

    def result(self) -> Checked | None:
        """The first of the open loop, the closed loop and the restarts to pass."""
        method, kick = self.method, np.sin(1.0 + np.arange(self.n) ** 2)
        growth = _growth(
            method.shot.ends, method.scales.nodes, kick, np.empty((2, self.n))
        )
        if len(self.programme.kind) and growth > 1e3:
            # A constraint feels the magnified errors of the steps, where no cost may.
            self.step_tol = max(1e3 * TOLERANCE / growth, 1e-13)
        # Unless errors grow, the cells' cost can stand in for a rough integration's.
        rough = self.cost if growth < 30 and not method.stages.smoothing else None
        found = self.open_loop(rough=rough) if growth < UNSTABLE else None
        if not found and 30 < growth < HOPELESS:
            found = self._closed_loop()
        if not found and growth > UNSTABLE:
            found = self._restarts()
        return found

    def open_loop(
        self, nodes: Array | None = None, rough: float | None = None
    ) -> Checked | None:
        """The path that `evaluate` would give for the controls of the `nodes`."""
        nodes = self.nodes if nodes is None else nodes
        schedule = (
            self.schedule if nodes is self.nodes else self.programme.schedule(nodes)
        )
        line = self.problem.timeline(schedule)
        integrator = Integrator(self.problem, len(line.table), False)
        with contextlib.suppress(SolverError):
            line, path = checked_path(integrator, line, self.step_tol, rough=rough)
            return self._passes(Checked(self.problem, schedule, line, path), nodes)
        return None

    def _closed_loop(self) -> Checked | None:
        """Let feedback correct the controls for the errors of the integration."""
        programme, problem, n = self.programme, self.problem, self.n
        stages, nodes = programme.stages, self.nodes.copy()
        K, u = gains(self.method.factors(), stages.n), slice(stages.n, None)
        line = resolve_forcing(problem._flow, problem.timeline(self.schedule))
        firsts = line.edge_at(self.schedule.times).tolist()
        columns = np.array([line.slots.tolist().index(slot) for slot in stages.slots])
        budgeted = [stages.n + stages.slots.index(slot) for slot in stages.budgets]
        spent, low, high = slice(n, n + len(budgeted)), stages.low[u], stages.high[u]

        def steer(piece: int, state: Array) -> int:
            k = bisect.bisect_left(firsts, piece)
            row = nodes[k]
            row[:n] = state[:n]
            controls = row[u] + K[k] @ (row - self.nodes[k])[: stages.n]
            row[u] = controls = np.minimum(np.maximum(controls, low), high)
            if budgeted:
                length = self.schedule.durations[k]
                nodes[k + 1, spent] = row[spent] + length * row[budgeted]
            if stages.sums:
                controls = programme.inputs(nodes[[k, k]])[0, stages.slots]
            line.table[piece : firsts[k + 1], columns] = controls
            return firsts[k + 1]

        integrator = Integrator(problem, len(line.table), False)
        with contextlib.suppress(SolverError):
            integrator.integrate(line, self.step_tol, feedback=steer)
            return self.open_loop(nodes)
        return None

    def _restarts(self) -> Checked | None:
        problem, schedule, nodes = self.problem, self.schedule, self.nodes
        line = resolve_forcing(problem._flow, problem.timeline(schedule))
        with contextlib.suppress(SolverError):
            path, defects = restarted_path(
                problem, line, schedule.times, nodes[:, : self.n]
            )
            if (np.abs(defects) <= 1e-7 * self.method.scales.nodes[: self.n]).all():
                return self._passes(Checked(problem, schedule, line, path, True), nodes)
        return None

    def _passes(self, found: Checked, nodes: Array) -> Checked | None:
        """`found`, if it has the cost that was seen and keeps the constraints."""
        method, programme, path = self.method, self.programme, found.path
        stages, nodes = programme.stages, nodes.copy()
        steps = path.step_at(found.line.edge_at(found.schedule.times))
        nodes[:, : self.n] = path.states[steps, :-2]
        allowed = max(self.tol, 1e-6) * method.scales.accuracy(self.cost)
        agrees = abs(path.cost - self.cost) <= allowed + 1e-13 * abs(path.cost)
        if not len(programme.kind):
            return found if agrees else None
        finer = self._finer(found)
        excess = finer.excess(finer.shot(nodes))
        leeway = method.scales.allowed(method.programme, method.nodes, method.shot)
        broken = ~(excess <= leeway[finer.kind])
        if agrees and not broken.any():
            if self.nodes is method.nodes and self._too_cautious(finer, excess):
                return None
            return found
        # More samples help only if the fault is not that the path has left the nodes.
        own = finer.excess(finer.shot(self.nodes))[broken] > excess[broken] / 2
        if agrees and own.any() and not broken[finer.row_firsts[-2] :].any():
            near = ~(excess < -3 * excess[broken].max())[: finer.row_firsts[-2]]
            near &= np.isin(finer.kind[: len(near)], finer.kind[broken])
            cells = np.flatnonzero(near) // len(stages.path.value)
            self.stops = finer.line.edges[np.append(cells, cells + 1)]
        return None

    def _too_cautious(self, finer: Transcription, excess: Array) -> bool:
        """Whether control points cost too much by lying beyond the path itself.

        Each loses its multiplier times its height above the `finer` cells' `excess`.
        """
        method, programme = self.method, self.programme
        rows, cells = programme.stages.path, len(programme.line.table)
        if not len(rows.value):
            return False
        sides = 2 * rows.value + (rows.sign < 0)
        highest = np.full((cells, sides.max() + 1), -np.inf)
        owners = programme.line.interval_at(finer.line.middles)[:, None]
        np.maximum.at(
            highest,
            (owners, sides),
            excess[: finer.row_firsts[-2]].reshape(-1, len(sides)),
        )
        y, c = (
            a[: programme.row_firsts[-2]].reshape(cells, -1)
            for a in (method.y, method.shot.rows[:, 0])
        )
        losses = (y * ~rows.equal * (c - highest[:, sides]).clip(0.0)).sum(axis=1)
        allowed = CAUTION * method.scales.accuracy(self.cost)
        if losses.sum() > allowed:
            edges, costly = programme.line.edges, losses > allowed / cells
            self.stops = subdivide(edges[:-1][costly], edges[1:][costly], 3)
        return bool(losses.sum() > allowed)

    def _finer(self, found: Checked) -> Transcription:
        """Halved cells, shorter still at both ends and where a constraint is quick."""
        finer, problem = self.programme.halved, self.problem
        always = [
            c.function for c in problem.constraints.values() if isinstance(c, Always)
        ]
        if not always:
            return finer
        edges, halvings = finer.line.edges, 0.5 ** np.arange(1, 9)
        pulses = missed_by(_together(problem._flow, (*always,)), found.line, found.path)
        stops = [edges[1] * halvings, edges[-1] - (edges[-1] - edges[-2]) * halvings]
        return finer.stopping_at(np.concatenate([*stops, pulses / self.stretch]))
