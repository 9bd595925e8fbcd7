"""Embedded Runge-Kutta steps with error control.

A step of length h from x has the stages k_s = f(x + h Σ_j a_sj k_j), and ends at
x + h Σ_j b_j k_j. Each of the `TABLES` is a Butcher tableau, a with b as its last row:
the 5(4) pair of Dormand and Prince, and Kutta's 3/8 rule with a third-order estimate.
The rate at the end of a step is the first stage of the next.

A stage works in one row: its state, its rate, then the values that the adjoint reuses.
"""

import math
from typing import Any

import numpy as np

from ..._autodiff.routine import call, load_row
from ..._jit import in_place, subroutine
from ..._validate import Array
from ..schedule import SAME_TIME

# `sizes` holds each method's next step, and the largest entry so far.
DORMAND_PRINCE, THREE_EIGHTHS, PEAK = range(3)
STAGES = (6, 4)
TABLES: Any = np.zeros((2, 7, 6))
TABLES[DORMAND_PRINCE] = [
    [0, 0, 0, 0, 0, 0],
    [1 / 5, 0, 0, 0, 0, 0],
    [3 / 40, 9 / 40, 0, 0, 0, 0],
    [44 / 45, -56 / 15, 32 / 9, 0, 0, 0],
    [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0],
    [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0],
    [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
]
TABLES[THREE_EIGHTHS, 1:5, :4] = [
    [1 / 3, 0, 0, 0],
    [-1 / 3, 1, 0, 0],
    [1, -1, 1, 0],
    [1 / 8, 3 / 8, 3 / 8, 1 / 8],
]
# b less the weights of the embedded method, whose order is one lower.
_ERRORS = np.array(
    [
        [71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40],
        [-1 / 24, 1 / 8, -1 / 8, -1 / 8, 1 / 6, 0, 0],
    ]
)
# Below this tolerance a fourth-order step is seldom worth trying.
FOURTH_ORDER = 5e-8


@subroutine
def step(
    method: int,
    flow: int,
    x: Array,
    h: float,
    start: float,
    end: float,
    inputs: Array,
    stages: Array,
    first: Any,
) -> None:
    """Fill `stages` from row `first` to the row of the state that ends the step.

    Their times stay just inside the interval from `start` to `end`, so that a forcing
    which jumps at either is read on the right side.
    """
    n = len(x)
    earliest, latest = (
        start + 2 * SAME_TIME * start + 1e-17 * end,
        end - 2 * SAME_TIME * end,
    )
    for s in range(first, STAGES[method] + 1):
        row = stages[s]
        for i in range(n):
            change = 0.0
            for j in range(s):
                change += TABLES[method, s, j] * stages[j, n + i]
            row[i] = x[i] + h * change
        row[n - 1] = min(max(row[n - 1], earliest), latest)
        call(flow, row, inputs, row[n:])


@in_place
def advance(
    flow: int,
    final: int,
    edges: Array,
    inputs: Array,
    slots: Any,
    table: Array,
    states: Array,
    intervals: Any,
    methods: Any,
    kept: Array,
    sizes: Array,
    last_row: Array,
    tol: float,
    count: int,
    stop: int,
) -> int:
    """Go on from step `count` to step `stop` or the last edge; return the new count.

    A step is accepted if each entry's error is below tol (|x_i| + floor), and the next
    has the length 0.9 h (tol / error)^(1/order). Where a switch forces a step short
    enough for the 3/8 rule, that is used. ``sizes[0]`` becomes zero if no step is short
    enough. The final cost of the state reached goes into `last_row`.
    """
    n, first = states.shape[1], np.int64(0)
    interval = intervals[count - 1] if count else 0
    interval += states[count, n - 1] >= edges[interval + 1]
    while interval < len(table) and count < stop:
        x, stages = states[count], kept[count % len(kept)]
        t, end = x[n - 1], edges[interval + 1]
        load_row(inputs, slots, table, interval)
        pieces = max(np.ceil((end - t) / sizes[DORMAND_PRINCE]), 1.0)
        h = (end - t) / pieces
        cheap = pieces == 1 and h <= sizes[THREE_EIGHTHS]
        method = THREE_EIGHTHS if cheap else DORMAND_PRINCE
        step(method, flow, x, h, edges[interval], end, inputs, stages, first)
        first, last = np.int64(1), STAGES[method]

        # An entry near zero is judged against the others, since it may be mere noise.
        largest, shortest = 1e-100, 4e-15 * max(t, 1e-6 * end)
        for i in range(n - 2):
            largest = max(largest, abs(x[i]))
        # A state that leaves zero with a jolt has no relative accuracy to keep.
        floor = 1.0 if h < 2 * shortest else 1e-3 * min(largest, 1.0)
        error = 1e-30
        for i in range(n - 1):
            local = 0.0
            for s in range(last + 1):
                local += _ERRORS[method, s] * stages[s, n + i]
            size = max(abs(x[i]), abs(stages[last, i])) + floor
            # No shorter step helps an entry that passes zero within the blur of time.
            blur = SAME_TIME * t * abs(stages[last, n + i] - stages[0, n + i])
            allowed = tol * size + min(blur, tol * sizes[PEAK])
            finite = math.isfinite(local + stages[last, i])
            error = max(error, abs(h * local) / allowed if finite else math.inf)
        growth = 0.9 * math.pow(error, -0.25 if cheap else -0.2)
        sizes[method] = max(h * min(max(growth, 0.1), 10.0), 0.0 if cheap else shortest)
        if error > 1:
            if not cheap and h < 2 * shortest:
                sizes[DORMAND_PRINCE] = 0.0
                break
            continue
        if pieces == 1 and not cheap:
            sizes[THREE_EIGHTHS] *= 1.1  # now and then, try the cheaper method again
        intervals[count], methods[count] = interval, method
        count, sizes[PEAK] = count + 1, max(sizes[PEAK], largest, abs(x[n - 2]))
        stages[last, n - 1] = end if pieces == 1 else t + h
        for i in range(n):
            states[count, i] = last_row[i] = stages[last, i]
        if stages[last, n - 1] >= end:
            interval, first = interval + 1, np.int64(0)
        else:
            for i in range(stages.shape[1]):
                kept[count % len(kept), 0, i] = stages[last, i]
    call(final, last_row, inputs, last_row[n:])
    return count
