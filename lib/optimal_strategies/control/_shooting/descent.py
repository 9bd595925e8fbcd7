"""Take one start all the way to a minimum that has been checked."""

import copy
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._validate import Array
from ...errors import ConvergenceError
from .._dependence import kinks
from .._ode.events import resolve_forcing
from .._ode.integrator import counts_steps
from .._ode.timeline import build_timeline
from .._optimise.convergence import MAX_WIDTH
from ..history import History
from ..problem import Problem
from . import mesh
from .failures import raise_if_failed, refuse_broken_start, refuse_jumps
from .interior_point import INFEASIBLE, STUCK, UNBOUNDED, InteriorPoint, Iterate
from .smoothing import smooth
from .stages import Stages
from .starts import Start
from .transcription import Transcription
from .verification import Checked, Verification

ITERATIONS = 300
# So many iterations may go by between two checks that the cells still serve.
STRIDE = 6
# A path constraint is imposed on at least this many cells, however coarse the grid.
LEAST_CELLS = 100
UNFINISHED = "Newton's method did not settle"


class Minimum(NamedTuple):
    """A finished run of the `method`, and the `checked` path that follows it."""

    method: InteriorPoint
    checked: Checked


def _has_moved(nodes: Array, method: InteriorPoint) -> bool:
    """Whether cells that suited these `nodes` might no longer suit `method`."""
    moves = np.abs(method.nodes - nodes).mean(axis=0)
    return bool((moves > 0.02 * method.scales.nodes).any())


class Descent:
    """Minimises `problem` to the relative tolerance `tol`, calling `tick` each step."""

    def __init__(
        self,
        problem: Problem,
        tol: float,
        max_iterations: int,
        tick: Callable[[], None],
    ) -> None:
        self.problem, self.tol, self.tick = problem, min(max(tol, 1e-9), 1e-5), tick
        self.max_iterations = min(max_iterations, ITERATIONS)
        if counts_steps(problem):
            raise ValueError(
                "problem counts its time in steps, so it takes no constraints, "
                "parameters or feedback gains; write a penalty, or use control.tune"
            )
        self.span = 1.0 if problem._has_free_horizon() else problem.horizon
        given = build_timeline(problem._inputs, problem.input_layout, self.span)
        self.stages = stages = Stages(problem, tuple(given.slots.tolist()))
        if (width := len(stages.low)) > MAX_WIDTH:
            raise ValueError(
                "with constraints, parameters or a free horizon, the state and the "
                f"controls may have {MAX_WIDTH} entries together, got {width}"
            )
        for column, slot in enumerate(given.slots):
            given.table[:, column] += stages.pinned.get(slot, 0.0)
        self.given = resolve_forcing(stages.flow, given, stages.slots)
        self.has_kinks = any(
            kinks(f, stages.slots) for f in (stages.flow, stages.final)
        )
        self.history = self.new_history()
        # Iterations times cells: so far in this run, and the most that it may take.
        self.work, self.allowance = 0, math.inf
        # Once a kink has stopped one start, the others begin on these smoothed stages.
        self._rounded: Stages | None = None

    def new_history(self) -> History:
        return History(100 * len(self.stages.low) + 1, 0.0)

    def _watch(self, programme: Transcription, nodes: Array, cost: float) -> None:
        self.history._add(programme, nodes, cost)
        self.tick()

    def on_grid(self, times: Array, cells: int = LEAST_CELLS) -> Transcription:
        """The programme on intervals that end at these `times`."""
        programme = Transcription(self.stages, times, self.given.cut(times))
        if self.stages.steps == 1:
            return programme
        parts = np.ceil(0.99 * cells * np.diff(times) / self.span)
        return mesh.cut(programme, parts.astype(int))

    def _run(self, method: InteriorPoint, tol: float, most: int) -> InteriorPoint:
        """Iterate; if cells become too long, cut them, and go back if many were."""
        for left in range(most, 0, -STRIDE):
            if method.trouble:
                return method
            self.work += STRIDE * len(method.programme.line.table)
            if self.work > self.allowance:
                break
            safe, done = method.iterate, method.minimise(tol, min(STRIDE, left))
            old, sizes = method.programme, method.scales.nodes
            # The rates of a linear model, or of a path that stays put, are as before.
            in_doubt = method.trouble or (not done and _has_moved(safe.nodes, method))
            finer = None
            if in_doubt and not self.stages.is_quadratic:
                finer = mesh.stable(old, method.nodes, sizes)
            if finer and finer is not old:
                few = len(finer.line.table) < 1.5 * len(old.line.table)
                safe = method.iterate if few and not method.trouble else safe
                method = InteriorPoint(
                    finer, mesh.carried(safe, old, finer), method.scales, self._watch
                )
            elif done:
                return method
        method.trouble = UNFINISHED
        return method

    def descend(
        self, start: Start, tol: float, most: int = ITERATIONS
    ) -> InteriorPoint:
        """Run the interior-point method; if a kink stops it, on a smoothed problem."""
        programme, iterate, scales = start
        if self._rounded and not programme.stages.smoothing:
            programme = Transcription(self._rounded, programme.times, programme.line)
        method = InteriorPoint(programme, iterate, copy.copy(scales), self._watch)
        plain = self.has_kinks and not programme.stages.smoothing
        method = self._run(method, tol, min(self.max_iterations, 48 if plain else most))
        if plain and method.trouble not in ("", UNBOUNDED, INFEASIBLE):
            rounded = self._smoothed(method, 1e-2)
            iterate, self._rounded = (
                mesh.carried(iterate, programme, rounded),
                rounded.stages,
            )
            iterate = iterate._replace(gap=max(iterate.gap, 1e-3))
            return self.descend((rounded, iterate, scales), tol, most)
        return method

    def _smoothed(self, method: InteriorPoint, share: float) -> Transcription:
        stages, programme = copy.copy(self.stages), method.programme
        # A path that stays on a kink shows no size of its argument; one beside it does.
        beside = method.nodes + 0.1 * method.scales.nodes
        paths = [programme.points(nodes) for nodes in (method.nodes, beside)]
        stages.flow, stages.final = (
            smooth(function, stages.slots, paths, share)
            for function in (stages.flow, stages.final)
        )
        stages.smoothing = share
        return Transcription(stages, programme.times, programme.line)

    def _resume(
        self,
        method: InteriorPoint,
        programme: Transcription,
        gap: float = 0.0,
        tol: float = 0.0,
    ) -> InteriorPoint:
        """Go on with other cells, or other smoothing, from at least this `gap`."""
        iterate = mesh.carried(method.iterate, method.programme, programme)
        iterate = iterate._replace(gap=max(iterate.gap, gap))
        return self.descend((programme, iterate, method.scales), tol or self.tol)

    def regrid(self, method: InteriorPoint, times: Array, tol: float) -> InteriorPoint:
        """Descend on another grid, from where `method` was still well inside.

        If the barrier there carries it off to no minimum, from where `method` ended.
        """
        if method.inside:
            moved = self._regrid(method, method.inside, times, tol)
            if method.trouble or moved.trouble not in (UNFINISHED, STUCK):
                return moved
        return self._regrid(method, method.iterate, times, tol)

    def _regrid(
        self, method: InteriorPoint, inside: Iterate, times: Array, tol: float
    ) -> InteriorPoint:
        old = method.programme
        new = Transcription(old.stages, times, self.on_grid(times).line)
        start = mesh.carried(inside, old, new)
        if finer := mesh.stable(new, start.nodes, method.scales.nodes):
            new, start = finer, mesh.carried(inside, old, finer)
            # A new node goes on the path from the old one before it.
            gaps = times - old.times[old.times.searchsorted(times * (1 + 1e-12)) - 1]
            nodes = start.nodes.copy()
            if math.isfinite(new.shot(nodes, chained=gaps > 1e-12 * times).cost):
                start = start._replace(nodes=nodes)
        return self.descend((new, start, method.scales), tol)

    def _off_saddle(self, method: InteriorPoint) -> InteriorPoint:
        """A symmetric start can end on a saddle point, which a shaken one leaves."""
        for _ in range(5):
            if method.trouble or method.is_convex():
                break
            nodes, scales = method.nodes.copy(), method.scales
            phases = np.add.outer(
                3 * method.programme.times / self.span, np.arange(nodes.shape[1]) ** 2
            )
            shake = 0.02 * scales.nodes * np.cos(phases)
            n, chosen = self.stages.n, self.stages.chosen
            nodes[:, n:] += shake[:, n:]
            nodes[:, chosen:n] += shake[0, chosen:n]
            iterate = Iterate(nodes, method.costates, method.y, 1e-4)
            other = self.descend((method.programme, iterate, scales), self.tol)
            margin = 10 * self.tol * scales.accuracy(method.cost)
            if other.cost > method.cost - margin or other.trouble == INFEASIBLE:
                break
            method = other
        return method

    def _accurate(self, method: InteriorPoint, error: float) -> Transcription:
        """Cells whose errors add up to this share of the scales."""
        scales = method.scales
        sizes = np.append(scales.nodes[: self.stages.n], scales.accuracy(method.cost))
        return mesh.accurate(method.programme, method.nodes, sizes, error)

    def _with_accurate_cells(
        self, method: InteriorPoint, error: float
    ) -> InteriorPoint:
        """The minimum, on cells with no more than this `error`."""
        for turn in range(8):
            raise_if_failed(method, self.history)
            finer = self._accurate(method, error * (3 if turn else 1))
            before = method.nodes
            if finer is not method.programme:
                method = self._resume(method, finer)
            elif turn:
                break
            else:
                method = self._run(method, self.tol, self.max_iterations)
                if method.trouble and self.has_kinks:
                    method = self._resume(method, method.programme, 1e-4)
            method = self._off_saddle(method)
            if not _has_moved(before, method):
                break
        raise_if_failed(method, self.history)
        return method

    def finish(self, method: InteriorPoint) -> Minimum:
        """Go on from a rough minimum, with cells as fine as its checks demand."""
        error = min(self.tol, 1e-6) / 10
        for _ in range(14):
            method = self._with_accurate_cells(method, error)
            refuse_jumps([method])
            refuse_broken_start(self.problem, method.programme.schedule(method.nodes))
            old, smoothing = method.programme, method.stages.smoothing
            exact = (
                Transcription(self.stages, old.times, old.line) if smoothing else old
            )
            check = Verification(
                method,
                exact,
                max(self.tol, 1e-5 * bool(smoothing)),
                method.nodes,
                method.cost,
            )
            if checked := check.result():
                return Minimum(method, checked)
            if len(check.stops):
                method = self._resume(method, old.stopping_at(check.stops), 1e-6)
            elif smoothing > 1e-9:
                method = self._resume(
                    method, self._smoothed(method, smoothing / 10), smoothing / 100
                )
            else:
                error /= 16
                method = self._resume(
                    method, mesh.cut(old, np.full(len(old.times) - 1, 2))
                )
        raise ConvergenceError(
            "the best schedule found fails its check however fine the steps: the "
            "model is too rough",
            history=self.history,
        )
