"""Needle variations (chapter 10), to leave a minimum that does not minimise H.

A descent makes H stationary, but the principle asks for its least value. Where another
option would lower H, though every mixture on the way to it would not, whole
intervals are switched to it.
"""

from collections.abc import Iterator

import numpy as np

from ..._validate import Array
from ..constraints import Simplex
from .descent import descend
from .feasible_set import FeasibleSet
from .hamiltonian import Hamiltonian

MAX_OPTIONS = 16


def _best_given(H: Hamiltonian, vector: Array, columns: slice, values: Array) -> Array:
    """The table that minimises H when `columns` are held at `values`."""
    feasible = H.feasible
    table = vector.reshape(feasible.shape).copy()
    table[:, columns] = values
    held = (feasible.group < len(feasible.totals)).reshape(feasible.shape).copy()
    held[:, columns] = True
    if held.all():
        return table
    rest = feasible.holding(held.ravel(), table.ravel())
    return descend(
        H, rest, table.ravel(), lambda change: 1e-4 * abs(change), 30
    ).vector.reshape(feasible.shape)


def _choices(feasible: FeasibleSet, table: Array) -> Iterator[tuple[slice, Array]]:
    """Each set of columns that has extreme options, and those options as rows.

    The largest value in the `table` stands in for a bound that is infinite.
    """
    for name, columns in feasible.columns.items():
        if isinstance(feasible.problem.controls[name], Simplex):
            yield columns, np.eye(columns.stop - columns.start)
            continue
        for column in range(columns.start, columns.stop):
            ends = np.array([[feasible.low[column]], [feasible.high[column]]])
            largest = np.abs(table[:, column]).max()
            ends = np.where(np.isfinite(ends), ends, np.sign(ends) * largest)
            if ends[0] < ends[1]:
                yield slice(column, column + 1), ends


def needle_variations(H: Hamiltonian, vector: Array, enough: float) -> Iterator[Array]:
    """Vectors that, by the Hamiltonian at `vector`, gain more than `enough`."""
    feasible, tried = H.feasible, 0
    table, now = vector.reshape(feasible.shape), H.terms(vector)[0]
    intervals = np.arange(len(table))
    for columns, options in _choices(feasible, table):
        if (tried := tried + len(options)) > MAX_OPTIONS:
            return
        tables = np.array([_best_given(H, vector, columns, row) for row in options])
        gains = np.array([now - H.terms(other.ravel())[0] for other in tables])
        distance = np.abs(options[:, None] - table[:, columns]).max(axis=2)
        gains[~(np.isfinite(gains) & (distance > 0.5 * np.ptp(options)))] = -np.inf

        # A budget lets intervals change only in pairs, one up and one down.
        if options.shape[1] == 1 and feasible.group[columns.start] < len(
            feasible.totals
        ):
            where = np.argsort(-gains, axis=1)
            which = np.indices(where.shape)[0]
        else:
            where = np.argsort(-gains.max(axis=0))[None]
            which = gains.argmax(axis=0)[intervals][where]
        count = int((gains[which, where].sum(axis=0) > enough).sum())
        while count > 0:
            moved, rows = table.copy(), where[:, :count]
            moved[rows] = tables[which[:, :count], rows]
            yield feasible.project(moved.ravel())
            count //= 2
