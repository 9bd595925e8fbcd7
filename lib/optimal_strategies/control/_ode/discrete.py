"""Models whose time counts steps, and which can take many steps in one exact leap.

The drift of such a model is the change of its state in one step, so the Hamiltonian is
that of discrete time. A switch, or a time at which the state is reported, moves to the
nearest step.
"""

import math
from typing import Any, Protocol

import numpy as np

from ..._validate import Array
from ...errors import DivergenceError
from .._dependence import STATE, TIME, dependence
from .failures import explain_failure, shaped
from .integrator import MAX_STORED, Integrator, Path, counts_steps
from .timeline import Timeline


class Propagator(Protocol):
    """What such a problem holds as ``_propagator``. `inputs` has a row of flat inputs,
    and `counts` a number of steps, for each interval."""

    def forward(self, inputs: Array, counts: Any, most: int) -> tuple[Array, Any, Any]:
        """The state at the start and after each leap, and each leap's interval and
        length. Every interval has a leap, unless they pass `most` or overflow."""

    def backward(
        self, inputs: Array, states: Array, leaps: Any, costates: Array
    ) -> Array:
        """Add to each row of `costates` what the later ones pass back to it; return
        each leap's derivatives in its own row of `inputs`."""

    def check(self, inputs: Array, counts: Any, states: Array) -> None:
        """Raise unless `states`, those at the ends of the intervals, are accurate."""


def whole_steps(problem: Any, durations: Array) -> Array:
    """`durations`, with every switch moved to a whole step if time counts steps."""
    if not counts_steps(problem):
        return durations
    return np.diff(np.union1d(0.0, np.rint(np.cumsum(durations))))


def refuse_feedback(problem: Any) -> None:
    """Raise if time counts steps: a policy would take the drift for a derivative."""
    if counts_steps(problem):
        raise ValueError(
            "problem counts whole steps, so it takes a schedule and no feedback policy"
        )


def _inputs(line: Timeline) -> Array:
    rows = np.tile(line.values, (len(line.table), 1))
    rows[:, line.slots] = line.table
    return rows


class DiscreteIntegrator(Integrator):
    """Leaps in place of Runge-Kutta steps; `methods` holds their lengths.

    A running cost is summed by the trapezoidal rule, one step at a time if it reads the
    state or the time.
    """

    exact = True

    def __init__(self, problem: Any, intervals: int, keep: bool = True) -> None:
        self.problem, flow = problem, problem._flow
        self.propagator: Propagator = problem._propagator
        self.most, self.count = MAX_STORED // flow.size, 0
        self.running = problem._has_running_cost()
        charge = flow.graph.outputs[flow.size - 2]
        self.singly = bool(dependence(flow, ())[charge] & (STATE | TIME))
        if self.singly and problem.horizon >= self.most:
            raise ValueError(
                "a running_cost that reads the state or the time is summed step by "
                f"step, so horizon must be below {self.most:,}"
            )

    @property
    def path(self) -> Path:
        """The latest path, as far as it went."""
        return Path(self.states, self.intervals, self.methods, self.cost)

    @np.errstate(all="ignore")
    def integrate(
        self, line: Timeline, tol: float, most: int = MAX_STORED, feedback: Any = None
    ) -> Path:
        """Follow the timeline exactly, whatever `tol` is."""
        if feedback:
            refuse_feedback(self.problem)
        fine = line.cut(np.arange(line.edges[-1])) if self.singly else line
        ends = np.rint(fine.edges).astype(np.int64)
        x, pieces, self.methods = self.propagator.forward(
            _inputs(fine), np.diff(ends), self.most
        )
        self.count, self.cost = len(pieces), math.nan
        self.intervals = line.interval_at(fine.middles)[pieces]
        self.states = states = np.zeros((len(x), x.shape[1] + 2))
        taken = np.cumsum(self.methods)
        states[:, :-2] = x
        states[1:, -1] = np.where(
            taken == ends[pieces + 1], fine.edges[pieces + 1], taken
        )
        if not np.isfinite(x[-1]).all() or states[-1, -1] < line.edges[-1]:
            t = states[-1, -1]
            raise DivergenceError(
                f"the state diverges by t = {t:.6g}"
                if self.count < self.most
                else f"the schedule, or times, has too many intervals: {self.most:,} "
                f"states reach only t = {t:.6g}",
                times=states[:-1, -1],
                states=shaped(self.problem, states[:-1]),
            )
        if self.running:
            rates: Any = sum(
                line.apply(self.problem._flow.forward(), rows, self.intervals)
                for rows in self._ends()
            )
            charges = rates[:, x.shape[1]] / 2 * np.diff(states[:, -1])
            states[1:, -2] = np.cumsum(charges)
        final = self.problem._cost.forward()
        last = line.apply(final, states[-1:], self.intervals[-1:])
        self.cost = float(last[0, 0] + states[-1, -2])
        if not math.isfinite(self.cost):
            raise explain_failure(self.problem, line, self.path, None)
        return self.path

    def _ends(self) -> tuple[Array, Array]:
        """The states before and after each leap, both with the time of its middle."""
        before, after = self.states[:-1].copy(), self.states[1:].copy()
        before[:, -1] = after[:, -1] = (before[:, -1] + after[:, -1]) / 2
        return before, after

    @np.errstate(all="ignore")
    def differentiate(
        self, line: Timeline, slots: tuple[int, ...]
    ) -> tuple[Array, Array, Array]:
        """As for `Integrator`; no leap is unstable."""
        problem, n, intervals = self.problem, self.states.shape[1], self.intervals
        costates = np.zeros_like(self.states)
        slopes = np.zeros((self.count, len(slots)))
        _, costates[-1:], slopes[-1:] = line.pull_back(
            problem._cost, slots, self.states[-1:], np.ones((1, 1)), intervals[-1:]
        )
        if self.running:
            weights = np.outer(np.diff(self.path.times) / 2, np.arange(n) == n - 2)
            for side, rows in enumerate(self._ends()):
                found = line.pull_back(problem._flow, slots, rows, weights, intervals)
                costates[side : side + self.count] += found[1]
                slopes += found[2]
        sources = costates[:, :-2].copy()
        x = np.ascontiguousarray(self.states[:, :-2])
        inputs = _inputs(line)[intervals]
        slopes += self.propagator.backward(inputs, x, self.methods, sources)[:, slots]
        costates[:, :-2], costates[:, -2:] = sources, (1.0, 0.0)
        firsts = self.path.step_at(np.arange(len(line.table)))
        return costates, np.add.reduceat(slopes, firsts), np.empty(0)

    def check(self, line: Timeline) -> None:
        """Have the model check the latest path."""
        rows = self.path.step_at(np.arange(1, len(line.edges)))
        counts = np.diff(np.rint(line.edges).astype(np.int64))
        self.propagator.check(_inputs(line), counts, self.states[rows, :-2])
