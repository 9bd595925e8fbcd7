"""The Hamiltonian H = L + λ·f as a function of the controls alone (chapter 10)."""

import math

import numpy as np

from ..._validate import Array
from .objective import Objective, Trial


class Hamiltonian:
    """The integral of H over each interval, states and costates being `vector`'s.

    H is taken at the middle of each piece of the timeline. A linear term makes up for
    that, so that at `vector` the `gradient` is exactly that of the `cost`. A call
    returns the change of the total from `vector`.
    """

    def __init__(self, objective: Objective, vector: Array) -> None:
        trial = objective(vector)
        self.cost, self.gradient = trial.cost, trial.gradient()
        self.feasible, self.slots = objective.feasible.separate(), objective.slots
        self.line = objective.line._replace(table=objective.line.table.copy())
        self.owner = objective.owner
        steps = objective.integrator.path.step_at(np.arange(len(self.line.edges)))
        states = objective.integrator.states[steps]
        costates = objective.costates[steps]
        self.states = (states[1:] + states[:-1]) / 2
        self.weights = (costates[1:] + costates[:-1]) / 2
        self.weights *= np.diff(self.line.edges)[:, None]
        self.weights[:, -1] = 0.0
        self.correction, self.level = 0 * vector, np.zeros(self.feasible.shape[0])
        self.correction = self.gradient - self.terms(vector)[1]
        self.level = self.terms(vector)[0]

    def terms(self, vector: Array) -> tuple[Array, Array]:
        """The change on each interval, and the gradient of their sum."""
        flow, (intervals, columns) = self.feasible.problem._flow, self.feasible.shape
        line, pieces = self.line, np.arange(len(self.owner))
        line.table[:, :columns] = vector.reshape(-1, columns)[self.owner]
        H, _, dH = line.pull_back(flow, self.slots, self.states, self.weights, pieces)
        firsts = self.owner.searchsorted(np.arange(intervals))
        H, dH = np.add.reduceat(H, firsts), np.add.reduceat(dH, firsts)
        linear = (self.correction * vector).reshape(-1, columns).sum(axis=1)
        return H + linear - self.level, dH.ravel() + self.correction

    def __call__(self, vector: Array) -> Trial:
        values, gradient = self.terms(vector)
        total = float(values.sum())
        return Trial(total if math.isfinite(total) else math.inf, lambda: gradient)
