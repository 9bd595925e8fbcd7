"""Integrate each interval from its own start, with derivatives.

An interval is made of cells, and a cell of one or two classical Runge-Kutta steps.
From w = (z, u) come the end state F, the cost ℓ and the constraint rows c. The discrete
adjoint gives the exact gradient of ℓ + λ·F + y·c. Jacobians and the Hessian are
differences over one interval, so an unstable model does not magnify their error.

A cell's rows of work are the four stages of each step, and the state at its end.
"""

import math
from typing import Any

import numpy as np

from ..._autodiff.routine import call, load_row
from ..._jit import in_place, subroutine
from ..._validate import Array
from ..schedule import SAME_TIME

# Stage s starts this share of a step along the rate of the stage before.
LEAD = np.array([0.0, 0.5, 0.5, 1.0, 0.0])
WEIGHT = np.array([1 / 6, 1 / 3, 1 / 3, 1 / 6])


@subroutine
def _forward(
    code: int,
    start: float,
    end: float,
    inputs: Array,
    work: Array,
    first: int,
    steps: int,
    calls: int,
    n: int,
) -> None:
    """Fill a cell from its start in row `first`, with the rates in `calls` rows."""
    h, size = (end - start) / max(steps, 1), n + 2
    earliest = start + 2 * SAME_TIME * start + 1e-17 * end
    latest = end - 2 * SAME_TIME * end
    for s in range(4 * steps + 1):
        row, stage = first + s, s % 4
        if stage:
            lead = h * LEAD[stage]
            for i in range(n + 1):
                work[row, i] = work[row - stage, i] + lead * work[row - 1, size + i]
        elif s:
            for i in range(n + 1):
                rate = 0.0
                for j in range(4):
                    rate += WEIGHT[j] * work[row - 4 + j, size + i]
                work[row, i] = work[row - 4, i] + h * rate
        t = start + h * (s // 4 + LEAD[stage])
        work[row, n + 1] = min(max(t, earliest), latest) if steps else end
        if s < calls:
            call(code, work[row], inputs, work[row, size:])


@subroutine
def _backward(
    code: int,
    h: float,
    inputs: Array,
    work: Array,
    first: int,
    calls: int,
    n: int,
    weights: int,
    sums: Array,
) -> None:
    """Carry the gradient ``sums[0]`` back through a cell; `sums` has two more rows.

    The weights of the constraints' samples are already in `work`, after column
    `weights` + n.
    """
    for s in range(calls - 1, -1, -1):
        row, stage = first + s, s % 4
        if stage == 3:
            for i in range(n):
                sums[1, i] = sums[0, i]
        share, lead = h * WEIGHT[stage], h * LEAD[stage + 1]
        if s == calls - 1 and not stage:
            share, lead = 0.0, 0.0
        for i in range(n):
            work[row, weights + i] = share * sums[1, i] + lead * sums[2, i]
        work[row, weights + n] = share if calls > 1 else 1.0
        call(code, work[row], inputs, sums[2])
        for i in range(sums.shape[1]):
            sums[0, i] += sums[2, i]


@in_place
def shoot(
    forward: int,
    backward: int,
    edges: Array,
    inputs: Array,
    slots: Any,
    table: Array,
    firsts: Any,
    value: Any,
    weights: Array,
    offset: Array,
    first_row: int,
    steps: int,
    columns: Any,
    nodes: Array,
    costates: Array,
    y: Array,
    moved: Any,
    differences: Array,
    ends: Array,
    rows: Array,
    gradients: Array,
    work: Array,
    sums: Array,
    outputs: int,
    begin: int,
    stop: int,
    chained: Any,
) -> None:
    """Fill `ends`, `rows` and, given `backward`, `gradients` for these intervals.

    The second axis of each holds the value and then, if there is room, its derivatives
    in w, of which only those in the entries to be `moved` are worked out. Column j of
    `differences` says how: the least and the largest size of entry j, the value towards
    which it moves, and the share of its size. The controls are added to the inputs in
    `columns`. The last node is the end of the path, and is only evaluated. The
    nodes that are `chained` are first put where the interval before ended.
    """
    n, size, per_cell = costates.shape[1], costates.shape[1] + 2, len(value)
    seeds, final = work.shape[1] - outputs, begin == len(nodes) - 1
    steps *= not final
    height, calls = 4 * steps + 1, 4 * steps + (steps != 1)
    for k in range(begin, stop):
        low = firsts[k] - final
        cells = 1 if final else firsts[k + 1] - low
        base = first_row if final else per_cell * low
        for pick in range(1 + len(moved)):
            run, delta = moved[pick - 1] + 1 if pick else 0, 0.0
            if run:
                w, j = nodes[k, run - 1], run - 1
                delta = min(max(abs(w), differences[0, j]), differences[1, j])
                delta = math.copysign(differences[3, j] * delta, differences[2, j] - w)
                delta = (w + delta) - w
            for i in range(n):
                work[0, i] = nodes[k, i] + delta * (i == run - 1)
            work[0, n] = 0.0
            for turn in range(2 * cells if backward else cells):
                c = turn if turn < cells else 2 * cells - 1 - turn
                start, end, top = edges[low + c], edges[low + c + 1], height * c
                place = (low + c == 0) + 2 * (low + c == len(table) - 1)
                load_row(inputs, slots, table, low + c)
                for j in range(len(columns)):
                    inputs[columns[j]] += nodes[k, n + j] + delta * (n + j == run - 1)
                if turn < cells:
                    for i in range((n + 1) * (c > 0)):
                        work[top, i] = work[top - 1, i]
                    _forward(forward, start, end, inputs, work, top, steps, calls, n)
                    for r in range(per_cell):
                        total = -offset[r]
                        for s in range(1 + steps):
                            if weights[r, place, s]:
                                sample = work[top + 4 * s, size + n + 1 + value[r]]
                                total += weights[r, place, s] * sample
                        rows[base + per_cell * c + r, run] = total
                    continue
                if turn == cells:
                    for i in range(sums.shape[1]):
                        sums[0, i] = costates[k + 1, i] if i < n and not final else 0.0
                        sums[1, i] = sums[2, i] = 0.0
                for i in range(seeds + n + 1, work.shape[1]):
                    for s in range(height):
                        work[top + s, i] = 0.0
                for r in range(per_cell):
                    for s in range(1 + steps):
                        term = weights[r, place, s] * y[base + per_cell * c + r]
                        work[top + 4 * s, seeds + n + 1 + value[r]] += term
                h = (end - start) / max(steps, 1)
                _backward(backward, h, inputs, work, top, calls, n, seeds, sums)
            last = height * cells - 1
            for i in range(n + 1):
                ends[k, run, i] = work[0, size + i] if final else work[last, i]
            for i in range(gradients.shape[2] if backward else 0):
                gradients[k, run, i] = sums[0, i + 2 * (i >= n)]
            if run:
                for i in range(n + 1):
                    ends[k, run, i] = _slope(ends[k, run, i], ends[k, 0, i], delta)
                for i in range(gradients.shape[2]):
                    here = gradients[k, 0, i]
                    gradients[k, run, i] = _slope(gradients[k, run, i], here, delta)
                for r in range(base, base + per_cell * cells):
                    rows[r, run] = _slope(rows[r, run], rows[r, 0], delta)
        for i in range(n if k + 1 < len(chained) and chained[k + 1] else 0):
            nodes[k + 1, i] = ends[k, 0, i]


@subroutine
def _slope(moved: float, here: float, delta: float) -> float:
    """A difference may leave the domain of the model, and then counts as zero."""
    slope = (moved - here) / delta
    return slope if math.isfinite(slope) else 0.0
