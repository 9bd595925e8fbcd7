"""Take a descent on one grid all the way to a minimum that has been checked."""

import contextlib
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._validate import Array
from ...errors import ConvergenceError, DivergenceError
from .._ode.accuracy import ACCURACY, checked_path, resolution
from .._ode.events import missed_by, resolve_forcing
from .._ode.integrator import MAX_STORED, Integrator, Path
from .._ode.runge_kutta import FOURTH_ORDER
from .._ode.timeline import Timeline
from ..history import History
from .cost_scale import CostScale, variation
from .descent import UNBOUNDED, UNFINISHED, Outcome, Watcher, descend
from .feasible_set import FeasibleSet
from .lbfgs import LBFGS
from .objective import Objective
from .optimality import local_gap

# A descent that needs more iterations than this hands over to Newton's method.
SLOW_AFTER = 300
SLOW = "the descent is slow"
# The most states and controls that Newton's method takes, as each costs it a gradient.
MAX_WIDTH = 200


class Run(NamedTuple):
    """What became of one start. `variation` is that of its cost."""

    outcome: Outcome
    history: History
    variation: float = math.inf


class Confirmed(NamedTuple):
    """A minimum with its accurate path, and the tolerance of that path's steps."""

    run: Run
    line: Timeline
    path: Path
    tol: float


class Optimiser:
    """Minimises over `feasible` to the relative tolerance `tol`.

    `given` is the timeline of the given inputs, and `tick` is called at every iterate.
    """

    def __init__(
        self,
        feasible: FeasibleSet,
        given: Timeline,
        scale: CostScale,
        tol: float,
        max_iterations: int,
        tick: Callable[[], None],
    ) -> None:
        self.feasible, self.given, self.scale, self.tick = feasible, given, scale, tick
        self.tol, self.max_iterations = tol, max_iterations
        self.integrator = Integrator(
            scale.problem, feasible.shape[0] + len(given.table)
        )
        self.objective = self.objective_on(feasible, tol)
        self.has_newton = scale.problem._flow.size + feasible.shape[1] <= MAX_WIDTH
        self.has_newton &= not self.integrator.exact

    def objective_on(self, feasible: FeasibleSet, tol: float) -> Objective:
        """The cost on a grid. Its steps have the tolerance `tol`, and as their error is
        estimated one order below their own, the cost is far more accurate than that."""
        return Objective(feasible, self.given, min(tol, 1e-3), self.integrator)

    def new_history(self) -> History:
        """An empty history, for iterates on this grid or coarser ones."""
        return History(len(self.feasible.weight), self.scale.offset)

    def watcher(self, history: History) -> Watcher:
        """Adds each iterate to `history`."""

        def watch(feasible: FeasibleSet, vector: Array, cost: float) -> None:
            history._add(feasible, vector, cost)
            self.tick()

        return watch

    def size(self, run: Run, floor: float = 1e-6) -> float:
        """What an error in the cost of `run` is relative to."""
        return self.scale(run.outcome.cost, run.variation, floor)

    def descend(
        self,
        objective: Objective,
        vector: Array,
        history: History,
        tol: float,
        model: LBFGS | None = None,
        rival: float = math.inf,
        most: float = SLOW_AFTER,
    ) -> Run:
        """L-BFGS, for at `most` this many iterations if Newton's method can go on.

        While the cost is above a `rival`, a hundredth of the excess is tolerance
        enough. If the cost's `variation` proves to be its true scale, the descent goes
        on.
        """
        most = min(most if self.has_newton else math.inf, self.max_iterations)
        cap, watch = math.inf, self.watcher(history)

        has_running_cost = self.scale.problem._has_running_cost()

        def tolerance(cost: float) -> float:
            enough = max(tol / 10 * self.scale(cost, cap), 0.01 * (cost - rival))
            if has_running_cost:
                # The error of an integral goes with what cancels in it.
                steps = np.diff(self.integrator.path.states[:, -2])
                cancelled = np.abs(steps).sum() - abs(steps.sum())
                enough = max(enough, 1e-3 * min(tol, objective.tol) * cancelled)
            return enough

        for _ in range(4):
            objective.max_steps = MAX_STORED
            end = descend(
                objective,
                objective.feasible,
                vector,
                tolerance,
                int(most),
                watch,
                model,
            )
            if end.trouble or objective is not self.objective:
                break
            used = self.scale(end.cost, cap)
            cap = variation(self.integrator.path, objective.costates)
            if self.scale(end.cost, cap) > 0.1 * used:
                break
            vector, model = end.vector, end.model
        if end.trouble == UNFINISHED and most < self.max_iterations:
            end = end._replace(trouble=SLOW)
        return Run(end, history, cap)

    def is_stationary(self, run: Run) -> bool:
        """Whether a descent that met its stopping rule also has a small gradient.

        Within tol of a well-conditioned minimum the Frank-Wolfe gap is about √tol. A
        descent that only crawls leaves a larger one, and so does a stiff minimum.
        """
        vector, _, trouble, gradient, _ = run.outcome
        if trouble or gradient is None:
            return not trouble
        allowed = 3 * math.sqrt(max(self.tol, 1e-8)) * self.size(run, 1e-3)
        return (
            self.feasible.gap(vector, gradient) <= allowed
            or local_gap(self.feasible, vector, gradient) <= allowed
            or self.scale(run.outcome.cost) <= self.resolution(run)
        )

    def resolution(self, run: Run) -> float:
        """The size below which a cost near that of `run` cannot be told from zero."""
        line = self.objective.timeline(run.outcome.vector)
        try:
            path = self.integrator.integrate(line, self.objective.tol)
        except DivergenceError:
            return 0.0
        return resolution(self.scale.problem, line, path)

    def _meets_new_events(self, run: Run) -> bool:
        """Make the steps land on pulses that move with the controls; tell if any do."""
        fine, flow = self.objective, self.scale.problem._flow
        line = fine.timeline(run.outcome.vector)
        finer = resolve_forcing(flow, line)
        with contextlib.suppress(DivergenceError):
            finer = finer.cut(
                missed_by(flow, finer, self.integrator.integrate(finer, fine.tol))
            )
        if len(finer.edges) > len(line.edges):
            fine.cut(finer.edges)
        return len(finer.edges) > len(line.edges)

    def converge(self, run: Run) -> Run:
        """`run` if it is stationary; or else go on, and mark it if that is no help."""
        end, fine = run.outcome, self.objective
        if end.cost == math.inf or end.trouble in (UNBOUNDED, UNFINISHED):
            return run
        if self.is_stationary(run):
            return run
        if self._meets_new_events(run):
            run = self.descend(fine, end.vector, run.history, self.tol)
            if self.is_stationary(run):
                return run
            end = run.outcome
        if not end.trouble:
            tight = self.tol / 1000
            run = self.descend(fine, end.vector, run.history, tight, end.model, most=60)
            if run.outcome.trouble in ("", SLOW):
                checked = run._replace(outcome=run.outcome._replace(trouble=""))
                if self.is_stationary(checked):
                    return checked
        stalls = "the descent stalls while the gradient is large"
        return run._replace(
            outcome=run.outcome._replace(trouble=run.outcome.trouble or stalls)
        )

    def accurately(self, run: Run, rough: bool = False) -> Confirmed:
        """The path of `run`, whose own cost may be the `rough` one that checks it."""
        fine = self.objective
        tol = min(max(fine.tol / 1e4, 1e-13), 1e-8)
        rough &= fine.tol > FOURTH_ORDER
        line, path = checked_path(
            self.integrator,
            fine.timeline(run.outcome.vector, exact=True),
            tol,
            partial(self.scale, variation=run.variation),
            run.outcome.cost if rough else None,
        )
        line = line._replace(table=line.table.copy())
        return Confirmed(run, line, path.copy(), tol)

    def confirm(self, run: Run) -> Confirmed:
        """`run`, once far more accurate steps give the cost that was seen.

        If they do not, the optimiser was chasing the error of its steps, and it goes on
        with the accurate ones.
        """
        fine, allowed = self.objective, max(10 * self.tol, 1e-8)
        for _ in range(6):
            if not self.feasible.keeps_totals(run.outcome.vector):
                raise ConvergenceError("rounding errors have broken a budget")
            found = self.accurately(run, rough=True)
            error = abs(found.path.cost - run.outcome.cost)
            if error <= allowed * self.size(run):
                return found
            if error <= resolution(self.scale.problem, found.line, found.path):
                return found
            fine.cut(found.path.times)
            fine.tol, allowed = max(fine.tol / 100, 1e-12), max(allowed, 2 * ACCURACY)
            run = self.converge(
                self.descend(fine, run.outcome.vector, run.history, self.tol)
            )
            if run.outcome.trouble:
                raise ConvergenceError(f"with finer steps, {run.outcome.trouble}")
        raise ConvergenceError(
            "the minimum moves whenever the steps are refined: the model is too "
            "unstable, or too rough, for this horizon"
        )
