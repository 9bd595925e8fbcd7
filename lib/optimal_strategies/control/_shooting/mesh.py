"""Choose the cells of a transcription by step doubling, and move between meshes."""

import numpy as np

from ..._validate import Array
from ...errors import ConvergenceError
from .interior_point import Iterate
from .transcription import Transcription

MAX_CELLS = 200_000
# Intervals times the square of the width of a node: about 500 MB of derivatives.
MAX_STORED = 2 * 10**7
# A probe moves each state by this share of its size, and must be followed to 10%.
PROBE = 1e-3


def _parts(errors: Array, allowed: Array | float) -> Array:
    """How finely to cut for fourth-order `errors` to fall well below the `allowed`."""
    excess = np.fmin(errors / allowed, 4e3 / 3)
    excess[np.isnan(errors)] = 1e2
    return np.where(excess > 1, np.ceil((3 * excess) ** 0.25), 1).astype(int)


def cut(programme: Transcription, parts: Array) -> Transcription:
    """`programme` with its cells cut, unless they would be too many."""
    if (parts * programme.counts).sum() > MAX_CELLS:
        raise ConvergenceError(
            f"the model is too stiff, or too rough, for {MAX_CELLS:,} cells of "
            "explicit Runge-Kutta steps"
        )
    return programme.cut(parts) if parts.max() > 1 else programme


def _errors(programme: Transcription, nodes: Array, sizes: Array) -> Array:
    """For each interval, how far halving its cells moves its end, in `sizes`."""
    ends, finer = (p.shot(nodes).ends[:-1, 0] for p in (programme, programme.halved))
    return ((np.abs(ends - finer) - 1e-14 * np.abs(finer)) / sizes).max(axis=1)


def stable(
    programme: Transcription, nodes: Array, sizes: Array
) -> Transcription | None:
    """Cells that follow a small disturbance of the `nodes`, or None if none will.

    Newton's method needs them, and a state at rest would hide a rate too fast for them.
    """
    moved, states = nodes.copy(), programme.stages.problem.state_layout.size
    pattern = PROBE * sizes[:states] * (0.7 + 0.3 * np.sin(np.arange(states) ** 2))
    moved[:, :states] += np.copysign(pattern, nodes[:, :states])
    sizes, undefined = np.append(sizes[: programme.stages.n], np.inf), 0
    for _ in range(8):
        errors = _errors(programme, moved, sizes)
        parts = np.minimum(_parts(errors, 0.1 * PROBE), 4)
        if parts.max() == 1:
            return programme
        undefined += bool(np.isnan(errors).any())
        if undefined > 4 or parts @ programme.counts > MAX_CELLS / 4:
            break
        programme = programme.cut(parts)
    return None


def accurate(
    programme: Transcription, nodes: Array, sizes: Array, tol: float
) -> Transcription:
    """Cells whose errors in the states and cost add up to `tol` of their `sizes`."""
    shares = programme.shares
    allowed = tol * (shares + 1 / len(shares))
    for _ in range(10):
        errors = _errors(programme, nodes, sizes)
        if errors.sum() <= 2 * tol:
            break
        programme = cut(programme, _parts(errors, allowed))
    return programme


def carried(iterate: Iterate, old: Transcription, new: Transcription) -> Iterate:
    """An `iterate` of the `old` programme as a start for the `new` one."""
    nodes, costates, y, gap = iterate
    n, times = old.stages.n, new.times
    if times is not old.times:
        costates = np.vstack([costates[1:2], costates[1:]])
        smooth = np.hstack([nodes[:, :n], costates]).T
        smooth = np.column_stack([np.interp(times, old.times, part) for part in smooth])
        middles = np.append((times[1:] + times[:-1]) / 2, times[-1])
        controls = nodes[old.times[1:-1].searchsorted(middles), n:]
        nodes, costates = np.hstack([smooth[:, :n], controls]), smooth[:, n:].copy()
        costates[0] = 0.0
    # Along the path, a multiplier is in proportion to the length of its cell.
    along, at_end = np.split(y, old.row_firsts[-2:-1])
    densities = along.reshape(len(old.line.table), -1).T / np.diff(old.line.edges)
    along = densities[:, old.line.interval_at(new.line.middles)] * np.diff(
        new.line.edges
    )
    return Iterate(nodes, costates, np.append(along.T, at_end), gap)
