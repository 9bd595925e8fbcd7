"""Integrate a problem forwards along a timeline, and its costates backwards."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._validate import Array
from ..problem import Problem
from .adjoint import backpropagate
from .failures import explain_failure, is_hopeless
from .runge_kutta import FOURTH_ORDER, advance
from .timeline import Timeline, subdivide

# Steps times entries of the state: 160 MB.
MAX_STORED = 2 * 10**7
# Kernels return after about this many operations, so that Ctrl-C is heard.
OPERATIONS_PER_CALL = 10**7


def counts_steps(problem: Problem) -> bool:
    """Whether the time of `problem` counts the steps of a recursion."""
    return hasattr(problem, "_propagator")


class Path(NamedTuple):
    """The steps of an integration, and the `cost` that they lead to.

    `states` holds the extended state at the start and after every step. Each step has
    one of the timeline's `intervals`, and one of the Runge-Kutta `methods`.
    """

    states: Array
    intervals: Any
    methods: Any
    cost: float

    @property
    def times(self) -> Array:
        """The start, and the end of every step."""
        return self.states[:, -1]

    def copy(self) -> "Path":
        """One that the next integration will not write over."""
        return Path(
            self.states.copy(), self.intervals.copy(), self.methods.copy(), self.cost
        )

    def step_at(self, edges: Any) -> Any:
        """The row of `states` at each of the timeline's `edges`, given by index."""
        return self.intervals.searchsorted(edges)


class Integrator:
    """Integrates `problem` along timelines of up to about this many `intervals`.

    Each path is written over the one before. To `keep` the stages of its steps spares
    `differentiate` their cost. A problem whose time counts steps gets the integrator of
    `discrete`, which is `exact`.
    """

    exact = False

    def __new__(cls, problem: Problem, *_: Any, **__: Any) -> "Integrator":
        if not counts_steps(problem):
            return super().__new__(cls)
        from .discrete import DiscreteIntegrator

        return super().__new__(DiscreteIntegrator)  # type: ignore[arg-type]

    def __init__(self, problem: Problem, intervals: int, keep: bool = True) -> None:
        self.problem, flow = problem, problem._flow
        self.flow, self.final = flow.forward(), problem._cost.forward()
        self.most = MAX_STORED // flow.size
        work = max(len(flow.graph.nodes) + 10 * flow.size, 5000)
        self.stride = 1 + OPERATIONS_PER_CALL // work
        room = min(4 * intervals + 256, self.most)
        depth = room + 1 if keep and 7 * room * flow.width < MAX_STORED else 1
        self.states: Any = np.empty((room + 1, flow.size))
        self.states[0, :-2], self.states[0, -2:] = problem._start, 0.0
        self.intervals: Any = np.empty(room, np.int64)
        self.methods: Any = np.empty(room, np.int64)
        self.stages = np.empty((depth, 7, flow.width))
        self.sizes, self.last_row = np.empty(3), np.zeros(problem._cost.width)
        self.count = 0

    @property
    def path(self) -> Path:
        """The latest path, as far as it went."""
        count, n = self.count, self.states.shape[1]
        cost = self.last_row.item(n) + self.last_row.item(n - 2)
        steps = self.intervals[:count], self.methods[:count]
        return Path(self.states[: count + 1], *steps, cost)

    def integrate(
        self,
        line: Timeline,
        tol: float,
        most: int = MAX_STORED,
        feedback: Callable[[int, Array], int] | None = None,
    ) -> Path:
        """Follow the timeline under error control, in at `most` this many steps.

        ``feedback(interval, state)`` fills in the table from that interval on, and
        returns the interval at which it is to be asked again.
        """
        horizon, most = line.edges[-1], min(most, self.most)
        self.count, self.sizes[:] = 0, (horizon, horizon * (tol > FOURTH_ORDER), 0)
        reached = 0
        while feedback and reached < len(line.table):
            reached = feedback(reached, self.states[self.count])
            self._advance(line, reached, tol, most)
        if not feedback:
            self._advance(line, len(line.table), tol, most)
        path = self.path
        if not math.isfinite(path.cost):
            raise explain_failure(self.problem, line, path, None)
        return path

    def check(self, line: Timeline) -> None:
        """Raise if an `exact` path along `line` fails the model's own check."""

    def _advance(self, line: Timeline, until: int, tol: float, most: int) -> None:
        while True:
            first = self.count
            self.count = count = advance(
                self.flow.address, self.final.address,
                line.edges, line.values, line.slots, line.table[:until],
                self.states, self.intervals, self.methods, self.stages,
                self.sizes, self.last_row,
                tol, first, min(first + self.stride, len(self.intervals)),
            )  # fmt: skip
            self.flow.count(6 * (count - first))
            if self.states[count, -1] >= line.edges[until]:
                return
            if not self.sizes[0]:
                rejected = self.stages[count % len(self.stages)]
                raise explain_failure(self.problem, line, self.path, rejected)
            if count >= most or is_hopeless(
                self.states[: count + 1, -1], line.edges[-1], self.most
            ):
                raise explain_failure(self.problem, line, self.path, None)
            if count == len(self.intervals):
                more = min(count, most - count)
                self.states, self.intervals, self.methods = (
                    np.concatenate([part, part[:more]])
                    for part in (self.states, self.intervals, self.methods)
                )
                self.stages = self.stages[:1]

    def differentiate(
        self, line: Timeline, slots: tuple[int, ...]
    ) -> tuple[Array, Array, Array]:
        """Run the discrete adjoint back along the latest path.

        Returns the costates after every step; on each interval, the derivatives of the
        cost in the inputs in `slots`; and the stops that would halve each step in which
        the adjoint is unstable.
        """
        flow, stop = self.problem._flow, self.count
        adjoint, final = flow.backward(slots), self.problem._cost.backward(slots)
        costates = np.empty((stop + 1, flow.size))
        gradients = np.zeros((len(line.table), len(slots)))
        work = np.empty((7, flow.size + len(slots)))
        unstable = np.empty(stop, np.bool_)
        terminal = final.address
        for first in reversed(range(0, stop, self.stride)):
            backpropagate(
                self.flow.address, adjoint.address, terminal, *line,
                self.states, self.intervals, self.methods, self.stages, self.last_row,
                first, stop, costates, gradients, work, unstable,
            )  # fmt: skip
            adjoint.count(6 * (stop - first))
            stop, terminal = first, 0
        if not np.count_nonzero(unstable):
            return costates, gradients, np.empty(0)
        # Before an overflow nothing is known, so all steps there are halved too.
        unstable |= ~np.isfinite(costates[:-1, :-2]).all(axis=1)
        times = self.path.times
        return (
            costates,
            gradients,
            subdivide(times[:-1][unstable], times[1:][unstable], 2),
        )
