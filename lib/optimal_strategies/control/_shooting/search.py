"""From several starts to the best minimum, and on to a grid that is fine enough."""

import math
from typing import NamedTuple

import numpy as np

from ..._validate import Array
from ...errors import ConvergenceError
from .._optimise.grid import GRID_ERROR, MAX_INTERVALS
from ..history import History
from ..schedule import Schedule
from .descent import UNFINISHED, Descent, Minimum
from .failures import raise_if_failed, refuse_jumps
from .feasibility import nearer_feasible
from .interior_point import (
    INFEASIBLE,
    STUCK,
    UNBOUNDED,
    UNDEFINED,
    InteriorPoint,
    Iterate,
)
from .mesh import MAX_STORED
from .plateaus import best_in_narrower_ranges, on_a_plateau, smallest_schedule
from .stages import entries_read
from .starts import (
    COLD_GAP,
    WARM_GAP,
    at_rest,
    cold_schedules,
    start_from,
)
from .transcription import Transcription
from .verification import Verification

# Starts are compared at this tolerance, on a grid of about this many intervals.
ROUGH, COARSE = 1e-4, 25
# So many starts must fail before a problem is given up.
LEAST_FAILURES = 8
# Operations that any start may take, about half a second's worth.
SLIGHT = 10**9
# A model is large if that pays for fewer iterations times cells than this.
LARGE = 20_000
# An iteration of more operations than this outweighs the fixed costs of one.
DEAR = 150_000
# So many different minima of the coarse grid are compared on the fine one.
RIVALS = 2


class _Run(NamedTuple):
    method: InteriorPoint
    history: History
    work: int = 0

    @property
    def cost(self) -> float:
        """That of its minimum, or infinity if it reached none."""
        return math.inf if self.method.trouble else self.method.cost

    @property
    def rank(self) -> tuple[int, float]:
        """Minima by their cost, then the infeasible by their violation, then others."""
        method = self.method
        if method.trouble in ("", UNBOUNDED):
            return 0, method.cost
        if method.trouble == UNDEFINED:
            return 3, 0.0
        excess = method.programme.excess(method.shot).max(initial=0.0)
        return 1 + (method.trouble != INFEASIBLE), excess


def most_intervals(width: int) -> int:
    """The most that a grid may have, if a node has this many entries."""
    return min(MAX_STORED // max(width, 1) ** 2, MAX_INTERVALS)


def _agree(a: InteriorPoint, b: InteriorPoint) -> bool:
    return abs(a.cost - b.cost) <= 2 * ROUGH * a.scales.accuracy(a.cost)


def _gain(coarse: InteriorPoint, fine: InteriorPoint) -> float:
    return (coarse.cost - fine.cost) / fine.scales.accuracy(fine.cost)


def _gains_at_switches(method: InteriorPoint) -> Array:
    """∫ (H − min H) dt on each interval, for the bounded controls, over the cost.

    Halving gains little for a switch that lies near an edge, so this takes ∂H/∂u to be
    linear between the middles of the intervals, and looks inside them.
    """
    stages, times = method.stages, method.programme.times
    lengths = np.diff(times)[:, None]
    samples = times[:-1, None] + lengths * np.arange(1, 32, 2) / 32
    middles, total = samples.mean(axis=1), np.zeros(len(lengths))
    for j in range(stages.n, len(stages.low)):
        if np.isfinite(stages.high[j] - stages.low[j]):
            slope = np.interp(samples, middles, method.gradient[:-1, j] / lengths[:, 0])
            u = method.nodes[:-1, j, None]
            # A bound far beyond the control's size would only magnify noise.
            reach = 2 * method.scales.nodes[j]
            down, up = (u - stages.low[j]).clip(max=reach), stages.high[j] - u
            gains = np.maximum(slope * down, -slope * up.clip(max=reach))
            total += (lengths * gains).mean(axis=1)
    return total / method.scales.accuracy(method.cost)


def _where_it_varies(coarse: Array, fine: InteriorPoint) -> Array:
    """The `coarse` times, and those of `fine` in the intervals that gain from them.

    Cutting an interval gains in proportion to the variance of its controls. A switch
    on an edge shows no variance, but may still be in the wrong place.
    """
    times, n = fine.programme.times, fine.stages.n
    firsts, lengths = times.searchsorted(coarse * (1 - 1e-12)), np.diff(times)[:, None]
    u, owner = (
        fine.nodes[:-1, n:] / fine.scales.nodes[n:],
        np.arange(len(coarse) - 1).repeat(np.diff(firsts)),
    )
    means = np.add.reduceat(lengths * u, firsts[:-1]) / np.diff(coarse)[:, None]
    gains = np.bincount(owner, (lengths * (u - means[owner]) ** 2).sum(axis=1))
    order = np.argsort(gains)
    cut = np.ones(len(gains), bool)
    cut[order] = gains[order].cumsum() >= 0.003 * gains.sum()
    cut |= np.bincount(owner, _gains_at_switches(fine)) > GRID_ERROR / 100
    cut[1:] |= cut[:-1].copy()
    cut[:-1] |= cut[1:].copy()
    return np.union1d(
        coarse, times[:-1][cut[owner] & ~np.isin(np.arange(len(owner)), firsts)]
    )


class Search(Descent):
    """A `Descent` that chooses its starts and its grid."""

    @property
    def most(self) -> int:
        """The most intervals that a grid may have."""
        return most_intervals(len(self.stages.low))

    @property
    def _operations(self) -> int:
        """About how many an iteration takes on each cell."""
        stages = self.stages
        runs = 1 + len(entries_read(stages.flow, stages.slots))
        return 13 * stages.steps * runs * len(stages.flow.graph.nodes)

    def _try(
        self,
        programme: Transcription,
        schedule: Schedule,
        gap: float,
        runs: list[_Run],
    ) -> None:
        """Add a run from `schedule`, which may not take far longer than a good one.

        Where an iteration is dear, later runs share less than that between them.
        """
        good = min((run.work for run in runs if not run.method.trouble), default=0)
        slight = SLIGHT // self._operations
        at_end = len(self.stages.end.value) > len(self.stages.budgets)
        if gap == COLD_GAP and slight < LARGE and at_end:
            schedule, gap = nearer_feasible(self.problem, schedule, self.tick), 1e-3
        start = start_from(programme, schedule, gap)
        shared = (
            max(slight, good / 2) * (len(runs) + 1)
            - sum(run.work for run in runs)
            + good
        )
        self.allowance = max(10 * slight, 300 * len(start[0].line.table))
        if good:
            self.allowance = min(4 * good + 1000, shared)
        self.history, self.work = self.new_history(), 0
        method = self.descend(start, ROUGH, 150)
        runs.append(_Run(method, self.history, self.work))
        self.allowance = math.inf

    def scout(
        self,
        times: Array,
        warm: list[Schedule],
        count: int,
        rng: np.random.Generator,
        coarsen: bool = True,
    ) -> tuple[InteriorPoint, list[float]]:
        """The best rough minimum on this grid, and the cost that each start reached.

        There are `count` cold starts, after the `warm` ones.
        """
        grid = coarse = self.on_grid(times)
        if (merged := len(times) // COARSE * coarsen) > 1:
            coarse = self.on_grid(np.append(times[:-1:merged], times[-1]), COARSE)
        # For one start with cheap steps, a second grid would cost more than it saves.
        dear = self._operations * len(grid.line.table) > DEAR
        dear = merged > 8 or (dear and not self.stages.is_quadratic)
        cold = coarse if count > 1 or dear else grid
        runs: list[_Run] = []
        for schedule in warm:
            self._try(grid, schedule, WARM_GAP, runs)
        for schedule in cold_schedules(cold, count, rng):
            self._try(cold, schedule, COLD_GAP, runs)
        asked = len(runs)
        if asked > 1 or runs[0].method.trouble:
            extra = self._off_plateaus(coarse, runs)
            least = min(run.cost for run in runs)
            # No part of a coarse interval can leave a plateau, so begin afresh.
            if coarse is not grid and any(run.cost < least for run in extra):
                extra += self._off_plateaus(grid, runs)
            runs += extra
        refuse_jumps([run.method for run in runs])
        scouted, (runs, costs) = runs, self._carried_to(times, runs)
        # Minima of the coarse grid that did not settle on this one.
        lost = [
            (max(before.cost, run.method.cost), run)
            for before, run in zip(scouted, runs, strict=True)
            if run.method.trouble in (UNFINISHED, STUCK)
        ]
        # Give up only after enough starts, and after some on the grid itself.
        retries = [(coarse, count, LEAST_FAILURES), (grid, 0, 3 * (cold is not grid))]
        for programme, first, last in retries:
            if min(run.rank for run in runs)[0]:
                more: list[_Run] = []
                for schedule in cold_schedules(programme, last, rng)[first:]:
                    self._try(programme, schedule, COLD_GAP, more)
                runs += self._carried_to(times, more)[0]
        runs = [run for run in runs if run.method.programme.times is times] or runs
        best, self.history, _ = min(runs, key=lambda run: run.rank)
        for cost, run in lost:
            if not best.trouble and cost < best.cost - 0.01 * best.scales.accuracy(
                cost
            ):
                best, self.history, _ = run
        return best, costs[:asked]

    def _off_plateaus(self, programme: Transcription, runs: list[_Run]) -> list[_Run]:
        """A run from the smallest controls, and more if it casts doubt on `runs`."""
        best = min(runs, key=lambda run: run.rank).method
        horizon = best.programme.horizon(best.nodes)
        if (small := smallest_schedule(programme, horizon)) is None:
            return []
        more = list(runs)
        self._try(programme, small, WARM_GAP, more)
        other = more[-1].method
        agreed = not (best.trouble or other.trouble) and _agree(best, other)
        if agreed and not on_a_plateau(best.programme, best.nodes):
            return []
        if narrow := best_in_narrower_ranges(self, programme, small, ROUGH):
            fresh: list[_Run] = []  # The work of the others says nothing of this one's.
            self._try(programme, narrow, WARM_GAP, fresh)
            # Of equal minima, the narrow one has no interval stranded on a plateau.
            if not fresh[0].method.trouble and _agree(fresh[0].method, other):
                return fresh
            more += fresh
        return [run for run in more[len(runs) :] if not run.method.trouble]

    def _carried_to(
        self, times: Array, runs: list[_Run]
    ) -> tuple[list[_Run], list[float]]:
        """The best minima, carried to these `times`, and the cost of each run.

        Equal minima go on as one. Those beyond the `RIVALS` stay where they are, and
        keep their distance from the last that was carried.
        """
        carried, costs = list(runs), [run.cost for run in runs]
        leader, left = None, RIVALS
        for k in sorted(range(len(runs)), key=lambda k: runs[k].rank):
            method, self.history, _ = runs[k]
            if method.programme.times is times or (
                method.trouble and leader is not None
            ):
                continue
            if leader is not None and _agree(runs[leader].method, method):
                carried[k], costs[k] = carried[leader], costs[leader]
            elif leader is not None and not left:
                costs[k] += costs[leader] - runs[leader].cost
            elif method.trouble != UNDEFINED:
                self.work = 0
                carried[k] = _Run(self.regrid(method, times, ROUGH), self.history)
                if not carried[k].method.trouble:
                    self.allowance = 2 * self.work + 1000
                costs[k] = carried[k].cost
                leader, left = k, left - (not carried[k].method.trouble)
        self.allowance = math.inf
        return carried, costs

    def no_worse_than(self, schedule: Schedule, found: Minimum) -> Minimum:
        """`found`, unless `schedule` keeps the constraints and costs less."""
        method, programme = found.method, found.method.programme
        if programme.stages.smoothing:
            programme = Transcription(self.stages, programme.times, programme.line)
        nodes = at_rest(programme, schedule)
        shot = programme.shot(nodes, chained=np.ones(len(nodes), bool))
        slight = 10 * max(self.tol, 1e-6) * method.scales.accuracy(method.cost)
        if not shot.cost < method.cost + slight:
            return found
        rival = Verification(method, programme, 1e-5, nodes, shot.cost).open_loop()
        if not rival or rival.path.cost >= found.checked.path.cost:
            return found
        if rival.path.cost < found.checked.path.cost - slight:
            start = Iterate(nodes, 0 * method.costates, 0 * method.y, 1e-7)
            found = self.finish(
                self.descend((programme, start, method.scales), self.tol)
            )
        # Between its samples a path constraint is held with a margin, which costs.
        if rival.path.cost < found.checked.path.cost - 30 * slight:
            raise ConvergenceError(
                f"a schedule of cost {rival.path.cost:.6g} is lower than any "
                "minimum that was found from it",
                history=self.history,
            )
        lower = rival.path.cost < found.checked.path.cost
        return Minimum(found.method, rival) if lower else found

    def shorter_intervals(self, method: InteriorPoint) -> Array | None:
        """A finer grid, if errors grow too much within one interval."""
        n, times = self.stages.n, method.programme.times
        growth = np.abs(
            np.diagonal(method.shot.ends[:-1, 1 : n + 1, :n], 0, 1, 2)
        ).max()
        parts = math.ceil(math.log(np.nan_to_num(growth, nan=1.0).clip(1.0)) / 2)
        if parts < 3 or parts * len(times) > self.most:
            return None
        return np.interp(
            np.arange(parts * (len(times) - 1) + 1) / parts,
            np.arange(len(times)),
            times,
        )

    def feasible_if_finer(self, method: InteriorPoint) -> InteriorPoint:
        """Refine the grid of an infeasible run, while that cuts its violation."""
        while (
            method.trouble == INFEASIBLE and (times := self._finer(method)) is not None
        ):
            before = _Run(method, self.history)
            after = _Run(self.regrid(method, times, ROUGH), self.history)
            if after.rank > (1, 0.8 * before.rank[1]):
                break
            method = after.method
        return method

    def _finer(self, method: InteriorPoint) -> Array | None:
        """The halves of the cells, or as many of them as seem of use.

        Cells resolve the dynamics and any forcing, so this grid does not share the
        blindness of a coarser one to a boundary layer.
        """
        own, halved = method.programme.times, method.programme.halved
        for parts in (8, 2):
            picks = halved.counts[:, None] * np.arange(parts) // parts
            edges = np.unique(halved.line.edges[halved.firsts[:-1, None] + picks])
            # An edge of the forcing may all but coincide with another, or with a node.
            after = own.searchsorted(edges, "right")
            earlier = np.maximum(own[after - 1], np.append(0.0, edges[:-1]))
            room = np.minimum(edges - earlier, own[after] - edges)
            times = np.union1d(own, edges[room > 1e-9 * own[-1]])
            if len(times) <= self.most + 1:
                return times
        return None

    def _sharpened(self, method: InteriorPoint) -> InteriorPoint:
        """A rough minimum, on cells that are accurate enough to judge its grid."""
        cells = self._accurate(method, GRID_ERROR / 30)
        if cells is not method.programme:
            method = self._resume(method, cells, tol=ROUGH)
        raise_if_failed(method, self.history)
        return method

    def refine(self, method: InteriorPoint) -> InteriorPoint:
        """`method`, or a rough minimum on a grid within `GRID_ERROR` of the limit."""
        raise_if_failed(method, self.history)
        gains = [math.inf, math.inf]
        while (times := self._finer(method)) is not None:
            history, self.history = self.history, self.history._copy()
            finer = self.regrid(method, times, ROUGH)
            raise_if_failed(finer, self.history)
            if _gain(method, finer) < 30 * GRID_ERROR:
                method, finer = self._sharpened(method), self._sharpened(finer)
            gains.append(_gain(method, finer))
            # At worst the error is of first order, and so twice what halving gains.
            # At an abnormal minimum a switch gains twice what the multipliers say.
            beyond = max(gains[-1], 2 * _gains_at_switches(finer).sum())
            if gains[-1] + beyond <= 0.8 * GRID_ERROR:
                self.history = history
                return method
            times = _where_it_varies(method.programme.times, finer)
            method = finer
            if len(times) < 0.8 * len(finer.nodes):
                method = self.regrid(finer, times, ROUGH)
                raise_if_failed(method, self.history)
        # With no room for a finer grid, extrapolate the gains, at second order at most.
        ratio = min(gains[-2] / gains[-1], 4.0) if gains[-2] < math.inf else 2.0
        if gains[-1] <= 0.8 * GRID_ERROR * (ratio - 1):
            return method
        raise ConvergenceError(
            f"on {len(method.nodes) - 1:,} intervals the cost still falls with finer "
            "grids; give intervals to choose a grid yourself",
            history=self.history,
        )

    def finish_on_a_fine_grid(self, method: InteriorPoint) -> Minimum:
        """`refine` and `finish`, again if the rough minimum proves too low."""
        for _ in range(3):
            rough = self.refine(method)
            cost, found = rough.cost, self.finish(rough)
            method = found.method
            if method.cost - cost <= 0.2 * GRID_ERROR * method.scales.accuracy(cost):
                return found
        raise ConvergenceError(
            "the cost depends too much on the grid; give intervals to choose one",
            history=self.history,
        )
