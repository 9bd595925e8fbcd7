"""From several starts to the best local minimum: coarse grids first, then needles."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._validate import Array
from ...errors import ConvergenceError, DivergenceError, SolverError
from .._ode.integrator import MAX_STORED
from .._ode.jumps import may_jump, points_on, refuse_distant_drops, refuse_jumps
from ..history import History
from .convergence import SLOW, Confirmed, Optimiser, Run
from .descent import UNBOUNDED, Outcome
from .feasible_set import FeasibleSet
from .hamiltonian import Hamiltonian
from .lbfgs import LBFGS
from .needle import needle_variations
from .objective import Objective
from .optimality import control_sizes
from .starts import constants, shaken, smaller_starts, tamed
from .sweep import sweep

# A grid with this many intervals is first solved with a quarter of them.
FINE = 40
COARSE_TOLERANCE = 1e-4
MAX_NEEDLES = 50


def _meet(feasible: FeasibleSet, a: Outcome, b: Outcome, scale: float) -> bool:
    """Whether two loose descents ended in the same place.

    The ripples on a singular arc settle last, so running totals are compared.
    """
    if b.trouble or abs(a.cost - b.cost) > 10 * COARSE_TOLERANCE * scale:
        return False
    sizes = (
        np.maximum(*np.abs([a.vector, b.vector])).reshape(feasible.shape).max(axis=0)
    )
    apart = ((a.vector - b.vector) * feasible.weight).reshape(feasible.shape)
    totals = apart.cumsum(axis=0) / np.where(sizes > 0, sizes, 1.0)
    return bool(np.abs(totals).mean() < 0.003 * feasible.problem.horizon)


def _cost(run: Run) -> float:
    return run.outcome.cost


class Multistart(Optimiser):
    """An `Optimiser` that also has `coarse` grids; cold starts use the `first`."""

    def __init__(self, *arguments: Any, coarsen: bool) -> None:
        super().__init__(*arguments)
        self.coarse: list[Objective] = []
        feasible = self.feasible
        while coarsen and feasible.shape[0] >= FINE:
            feasible = feasible.coarser(4)
            loose = COARSE_TOLERANCE if feasible.shape[0] < FINE else 0.0
            self.coarse.insert(0, self.objective_on(feasible, max(self.tol, loose)))
        self.first = [*self.coarse, self.objective][0]
        self._walks: list[Array] = []

    def check_for_jumps(self, objective: Objective, vectors: list[Array]) -> None:
        """Raise if the model jumps on the paths of `vectors`, or between any seen."""
        problem = self.scale.problem
        if not may_jump(problem, objective.slots):
            return
        for vector in vectors:
            line = objective.timeline(vector, exact=True)
            with contextlib.suppress(DivergenceError):
                self.integrator.integrate(
                    line, objective.tol, 20 * len(line.table) + 10**4
                )
            if self.integrator.count:
                self._walks.append(points_on(line, self.integrator.path))
        if self._walks:
            refuse_jumps(problem, objective.line, objective.slots, self._walks, True)

    def sweep(self, vector: Array, damping: float | str | None) -> Run:
        """The forward-backward sweep from `vector`."""
        history, fine = self.new_history(), self.objective

        def tolerance(cost: float) -> float:
            return self.tol / 10 * self.scale(cost)

        if fine(vector).cost == math.inf:
            vector = tamed(fine, vector, self.scale)
        watch = self.watcher(history)
        return Run(
            sweep(fine, vector, tolerance, self.max_iterations, watch, damping), history
        )

    def _start(
        self,
        objective: Objective,
        vector: Array,
        history: History,
        tol: float,
        model: LBFGS | None = None,
        is_tamed: bool = False,
    ) -> Run:
        """A descent from `vector`; if that fails, from a tamed or a shaken one."""
        run = self.descend(objective, vector, history, tol, model)
        if run.outcome.cost == math.inf:
            gentler = vector if is_tamed else tamed(objective, vector, self.scale)
            if gentler is vector:  # its cost may be finite, and only its gradient not
                gentler = shaken(objective.feasible, vector)
            run = self.descend(objective, gentler, history, tol)
        return run

    def warm(self, vector: Array) -> Run:
        """A descent from `vector`, and a short one from beside its end.

        A symmetric start can end on a saddle point, which the second then leaves.
        """
        run = self._start(self.objective, vector, self.new_history(), self.tol)
        vector, cost, trouble, gradient, *_ = run.outcome
        if not trouble and gradient is not None:
            feasible = self.feasible
            # A control that the gradient presses against its bound is on no saddle.
            move = shaken(feasible, vector) - vector
            pressed = feasible.on_bound(vector)
            reduced = gradient - feasible.vertex(gradient, vector)[1] * feasible.weight
            pressed &= np.abs(reduced * move) > 1e-9 * self.size(run) / len(vector)
            beside = feasible.project(
                vector + move * ~pressed, np.where(pressed, 1e-30, 1.0)
            )
            history, tol = self.new_history(), self.tol / 1000
            self.descend(self.objective, beside, history, tol, rival=cost, most=12)
        return run

    def _finish(self, scouted: Run) -> Run:
        """Go on from a loose minimum on the `first` grid through all the finer ones.

        Each is solved in full, since a switch moves only a few intervals in a step.
        """
        run, feasible = scouted, self.first.feasible
        for objective in [*self.coarse[1:], self.objective]:
            end, model = run.outcome, None
            vector = objective.feasible.refined(feasible, end.vector)
            feasible = objective.feasible
            if end.model and not end.trouble:
                model = end.model.refined(feasible)
            run = self._start(objective, vector, run.history, self.tol, model)
            if (
                run.outcome.trouble not in ("", SLOW)
                and objective is not self.objective
            ):
                run = run._replace(outcome=run.outcome._replace(vector=vector))
        return run

    def cold(self, vectors: list[Array]) -> list[Run]:
        """Descend loosely from each vector of the `first` grid, and then finish.

        Starts that have met by then go on as one.
        """
        runs: list[Run] = []
        met: list[tuple[Outcome, Run]] = []
        first, alone = self.first, len(vectors) == 1 and not self.coarse
        tol = self.tol if alone else max(self.tol, COARSE_TOLERANCE)
        for vector in vectors:
            start = tamed(first, vector, self.scale)
            run = self._start(first, start, self.new_history(), tol, is_tamed=True)
            end, scale = run.outcome, self.size(run)
            twins = [
                twin for other, twin in met if _meet(first.feasible, other, end, scale)
            ]
            if twins:
                runs.append(twins[0])
                continue
            if end.cost < math.inf and (self.coarse or not (alone or end.trouble)):
                if end.trouble not in ("", SLOW):
                    run = run._replace(outcome=end._replace(vector=start))
                run = self._finish(run)
            # A model of the Hessian is too large to keep for every start.
            runs.append(run._replace(outcome=run.outcome._replace(model=None)))
            if not (end.trouble or run.outcome.trouble):
                met.append((end._replace(model=None), runs[-1]))
        return runs

    def _agree(self, run: Run, other: Run) -> bool:
        """Whether `run` ended just above `other`, and that is a checked minimum."""
        near = max(self.tol, COARSE_TOLERANCE) * self.size(other)
        return not other.outcome.trouble and 0 <= _cost(run) - _cost(other) <= near

    def settle(self, runs: list[Run]) -> list[Run]:
        """Each of `runs` taken to a checked minimum, or marked with its trouble."""
        ends = [run.outcome.vector for run in runs if _cost(run) < math.inf]
        if may_jump(self.scale.problem, self.objective.slots):
            beside = [
                shaken(self.feasible, v, sign) for v in ends[:8] for sign in (1, -1)
            ]
            self.check_for_jumps(self.objective, ends + beside)
        done: dict[int, Run] = {}
        for run in sorted(runs, key=_cost):
            if id(run) in done:
                continue
            agrees = any(self._agree(run, other) for other in done.values())
            if agrees and run.outcome.trouble in ("", SLOW):
                done[id(run)] = run._replace(outcome=run.outcome._replace(trouble=""))
            else:
                done[id(run)] = self.converge(run)
        return [done[id(run)] for run in runs]

    def best(self, runs: list[Run]) -> Run:
        """The lowest of the settled `runs`, provided that nothing seen is lower."""
        lowest = min(runs, key=_cost)
        if _cost(lowest) == math.inf:
            if error := self.first.failure or self.objective.failure:
                raise type(error)(f"every start fails: {error}", **vars(error))
            raise ConvergenceError(lowest.outcome.trouble, history=lowest.history)
        settled = [run for run in runs if not run.outcome.trouble]
        best = min(settled, key=_cost, default=lowest)
        for _ in range(10):
            margin = max(self.tol, 1e-8) * self.size(best)
            if (
                _cost(lowest) < _cost(best) - 10 * margin
                or lowest.outcome.trouble == UNBOUNDED
            ):
                best = lowest
            if best.outcome.trouble:
                break
            for coarse in self.coarse:
                cost, vector = coarse.lowest
                if cost < _cost(best) - margin:
                    self.objective(
                        self.feasible.vector(coarse.feasible.schedule(vector))
                    )
            cost, vector = self.objective.lowest
            if cost >= _cost(best) - margin or not self._is_lower(vector, best, margin):
                return best
            best = lowest = self.converge(
                self.descend(self.objective, vector, best.history, self.tol)
            )
        trouble = best.outcome.trouble or "lower ones keep turning up"
        raise ConvergenceError(
            f"the best schedule found, of cost {_cost(best) + self.scale.offset:.6g}, "
            f"is not known to be a minimum: {trouble}",
            history=best.history,
            trouble=trouble,
        )

    def _is_lower(self, vector: Array, run: Run, margin: float) -> bool:
        """Whether `vector` beats `run` by the `margin` with accurate steps too."""
        other = run._replace(outcome=run.outcome._replace(vector=vector))
        try:
            excess = self.accurately(run).path.cost - self.accurately(other).path.cost
        except SolverError:
            return False  # `confirm` refuses `run` if the fault is its own
        return excess > max(margin, self.resolution(run))

    def from_a_constant(self, runs: list[Run]) -> list[Run]:
        """A settled descent from the best of the `constants`, if that beats `runs`."""
        best = min(runs, key=_cost)
        if _cost(best) == math.inf:
            return []
        sizes = control_sizes(self.feasible, best.outcome.vector)
        ladder = constants(self.first.feasible, sizes)
        costs = [self.first(vector).cost for vector in ladder]
        if not costs or min(costs) >= _cost(best) - COARSE_TOLERANCE * self.size(best):
            return []
        return self.settle(self.cold([ladder[np.argmin(costs)]]))

    def widen(self, best: Run, rng: np.random.Generator) -> Run:
        """`best`, or a lower minimum from starts on the scale of its own controls.

        Starts that span a wide range can all lie on a plateau, or in one far basin.
        """
        sizes = control_sizes(self.feasible, best.outcome.vector)
        runs = self.cold(smaller_starts(self.first.feasible, sizes, rng))
        margin = COARSE_TOLERANCE * self.size(best)
        lower = [run for run in runs if _cost(run) < _cost(best) - margin]
        return self.best([best, *self.settle(lower)]) if lower else best

    def check_for_distant_jumps(self, run: Run) -> None:
        """Raise if a cost drops somewhere that no start has reached."""
        fine, m = self.objective, self.feasible.shape[1]
        if may_jump(self.scale.problem, fine.slots):
            line = fine.timeline(run.outcome.vector)
            walk = points_on(line, self.integrator.integrate(line, fine.tol))
            bounds = np.array([self.feasible.low[:m], self.feasible.high[:m]])
            refuse_distant_drops(self.scale.problem, line, fine.slots, walk, bounds)

    def improve(self, run: Run) -> Run:
        """Try the needle variations that the Hamiltonian suggests, while they pay."""
        for _ in range(MAX_NEEDLES):
            vector, cost, *_ = run.outcome
            enough, fine = self.tol * self.size(run), self.objective
            fine.max_steps = MAX_STORED
            for start in needle_variations(Hamiltonian(fine, vector), vector, enough):
                found = self.descend(
                    fine, start, run.history._copy(), self.tol, rival=cost
                )
                if _cost(found) < cost - enough:
                    run = self.converge(found)
                    break
            else:
                break
            if run.outcome.trouble:
                break
        return run

    def no_worse_than(self, vector: Array, found: Confirmed) -> Confirmed:
        """`found`, unless the warm start `vector` costs less by accurate steps."""
        run = found.run._replace(outcome=found.run.outcome._replace(vector=vector))
        try:
            warm = self.accurately(run)
        except SolverError:
            return found
        excess = found.path.cost - warm.path.cost
        if excess <= 0:
            return found
        slight = 10 * max(self.tol, 1e-6) * self.size(run)
        if excess <= slight or excess <= self.resolution(found.run):
            return warm
        self.objective.cut(warm.path.times)
        again = self.descend(self.objective, vector, self.new_history(), self.tol)
        return self.confirm(self.best(self.settle([again])))

    def resume(
        self, earlier: Optimiser, found: Confirmed, sweep: Callable[[Array], Run] | None
    ) -> Confirmed:
        """The minimum next to one `found` on a grid that this one refines."""
        middles = self.feasible.times[:-1] + self.feasible.durations / 2
        table = found.run.outcome.vector.reshape(earlier.feasible.shape)
        vector = table[earlier.feasible.times[1:-1].searchsorted(middles)].ravel()
        if sweep:
            run = sweep(vector)
        else:
            history = found.run.history._copy()
            run = self.descend(self.objective, vector, history, self.tol)
        return self.confirm(self.best(self.settle([run])))
