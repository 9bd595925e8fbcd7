"""Gains of neighbouring-optimal feedback, by the Riccati recursion (chapter 25)."""

from typing import Any

import numpy as np

from ..._validate import Array
from ...errors import ConvergenceError, SolverError
from ..constraints import Parameter
from .descent import MAX_WIDTH, Descent
from .failures import raise_if_failed
from .interior_point import InteriorPoint
from .mesh import MAX_CELLS, MAX_STORED
from .riccati import gains
from .starts import WARM_GAP, start_from

# An interval is cut in four until that moves its gains by less than this share.
SETTLED = 0.1
REPLAN = "; feedback(replan=True) solves the problem again from each state instead"


def _refuse_irregular(descent: Descent, solution: Any) -> None:
    """The gain is −H_uu⁻¹ (H_ux + f_uᵀ P), so H must curve in a control that moves."""
    if descent.stages.budgets:
        raise SolverError(
            "no gain on the state alone can keep a budget, which depends on what has "
            f"been spent{REPLAN}"
        )
    for name, allowed in descent.problem.controls.items():
        slots, values = (
            descent.problem.input_layout.slots(name),
            solution.schedule[name],
        )
        if isinstance(allowed, Parameter) or not descent.stages.flow.is_linear(slots):
            continue
        ends = getattr(allowed, "low", 0.0), getattr(allowed, "high", 1.0)
        slack = 1e-4 * np.abs(values).max()
        resting = np.any(
            [(np.abs(values - end) <= slack).all(axis=0) for end in ends], 0
        )
        if not resting.all():
            raise SolverError(
                f"no neighbouring-optimal gain exists: {name} enters linearly, so its "
                f"optimum is bang-bang or singular{REPLAN}"
            )


@np.errstate(all="ignore")
def _gains(method: InteriorPoint) -> Array:
    """δu/δx on each interval, for the stages' controls."""
    stages, n = method.stages, len(method.stages.problem._start)
    Q = method.factors()
    K = gains(Q, stages.n)
    if stages.free_horizon:
        # The time that is left is chosen afresh too: δT = −P_TT⁻¹ P_Tx δx.
        T = stages.n - 1
        K = K - K[:, :, T:] * (
            Q[:-1, T : T + 1, : T + 1] / Q[:-1, T : T + 1, T : T + 1]
        )
    return K[:, :, :n]


def _on_a_boundary_arc(method: InteriorPoint) -> Any:
    """Whether each interval touches the limit of an inequality along the path."""
    programme, count = method.programme, len(method.nodes)
    near = programme.excess(method.shot) > -1e-3 * method.row_scales
    owners = np.arange(count).repeat(np.diff(programme.row_firsts))
    return np.bincount(owners, near & ~programme.equal, count)[:-1] > 0


def _settled_gains(descent: Descent, method: InteriorPoint) -> tuple[Array, Array]:
    """The edges of a fine grid, and the gains on it.

    The gain K(h) for a control that is held for a time h is off by O(h) from that of a
    continuous one. So intervals are cut in four until K(h/4) is near K(h), and
    Richardson's extrapolation then adds [K(h/4) − K(h)] / 3.
    """
    times, K, n = method.programme.times, _gains(method), method.stages.n
    corrections, unsettled = 0 * K, np.ones(len(K), bool)
    most = min(MAX_STORED // len(method.stages.low) ** 2, MAX_CELLS)
    # Beside an end constraint or a junction, the gain has no limit to settle on.
    while (lengths := np.diff(times))[unsettled].sum() > 0.01 * times[-1]:
        parts = np.where(unsettled & (lengths > 1e-10 * times[-1]), 4, 1)
        if parts.sum() > most:
            raise ConvergenceError(
                f"the gains do not settle on {most:,} intervals{REPLAN}"
            )
        ends = np.append(0, parts.cumsum())
        times = np.interp(np.arange(ends[-1] + 1), ends, times)
        method = descent.regrid(method, times, descent.tol)
        raise_if_failed(method, descent.history)
        coarse, K = K, _gains(method)
        fine = np.add.reduceat(K, ends[:-1]) / parts[:, None, None]
        sizes = method.scales.nodes[: K.shape[2]] / method.scales.nodes[n:, None]
        changes, norms = (abs(a * sizes).max((1, 2)) for a in (fine - coarse, fine))
        settled = changes <= SETTLED * norms + 1e-3
        new = settled & (parts > 1)
        corrections[new] = (fine - coarse)[new] / 3
        corrections = corrections.repeat(parts, axis=0)
        unsettled = (~settled & (parts > 1)).repeat(parts) & ~_on_a_boundary_arc(method)
    return times, K + corrections


def neighbouring_gains(solution: Any) -> tuple[Array, Array]:
    """The edges of a fine grid, and the gain of each entry of the controls on it."""
    problem, schedule = solution._posed, solution.schedule
    if (
        len(problem._start) + sum(schedule[k][0].size for k in problem.controls)
        > MAX_WIDTH - 2
    ):
        raise SolverError(
            f"gains need at most {MAX_WIDTH - 2} states and controls{REPLAN}"
        )
    problem = problem.replace(inputs=solution.parameters)
    if not problem.controls:
        raise SolverError("there is no control to adjust, only parameters")
    descent = Descent(problem, 1e-7, 400, lambda: None)
    _refuse_irregular(descent, solution)
    stages, times = descent.stages, schedule.times * (descent.span / schedule.horizon)
    states = solution.states.reshape(len(times), -1)
    method = descent.descend(
        start_from(descent.on_grid(times), schedule, WARM_GAP, states), descent.tol
    )
    raise_if_failed(method, descent.history)
    times, K = _settled_gains(descent, method)
    layout = solution.problem.input_layout
    slots = [i for name in solution.problem.controls for i in layout.slots(name)]
    table = np.zeros((len(K), len(slots), K.shape[2]))
    table[:, [slots.index(i) for i in stages.slots]] = K
    return times * (schedule.horizon / times[-1]), table
