"""How to steer, and when to reset, a diffusion in one or two dimensions."""

from __future__ import annotations

import math

from .. import _validate
from .diffusion import Diffusion
from .plans import HJBPlan, best_plan


def solve_hjb(process: Diffusion, t_f: float = math.inf, tol: float = 1e-3) -> HJBPlan:
    """Solve the Hamilton–Jacobi–Bellman equation, for the controls and the resets.

    With H = reward + Σ (drift ∂V/∂x + D ∂²V/∂x²), summed over the coordinates, it is
    min(discount V - ∂V/∂t - max H, V - V(x_reset) + cost) = 0, where the maximum is
    over the controls (chapter 26). The diffusion becomes a Markov chain on a grid,
    which policy iteration solves. The grid gets more nodes where the value bends, and
    is then refined until the value stops changing.

    A function is known only where it is called. In one dimension the terms are scanned
    as in `solve_resetting`. In two, the scan finds any feature wider than 1/200 of the
    domain, or 1/60 if the term depends on time. The best controls are sought from the
    peaks of H on a lattice of 17, 7², 5³ or 3⁴ points, for one to four controls; a
    narrower peak can be missed.

    Parameters
    ----------
    process : Diffusion
        The state, its controls, its rewards and the price of a reset.
    t_f : float
        The horizon, from 1e-50 to 1e50, or infinite (the default). An infinite one
        needs terms that do not depend on time. If it has no discount either, the reward
        per unit time is maximised.
    tol : float
        The error allowed in the value, as a fraction of its largest size; 1e-9 to 0.1.
        It holds at every `x` and at every time up to the plan's `t_max`, as far as
        comparing successive grids can tell. In two dimensions `t_max` falls short of
        `t_f` by up to 5% if the final reward has a jump or kink, and by up to 10% if
        no grid allowed resolves the birth of a reset region. The controls follow from
        the slope of the value, so they can be off by the order of the square root of
        `tol`.

    Returns
    -------
    HJBPlan
        The value, the gain, the policy and an estimate of the error. In one dimension
        it is a `ResettingPlan`, which also has the reset region.

    Raises
    ------
    ConvergenceError
        If `tol` needs more than 300,000 nodes in one dimension or 800,000 in two, or
        more nodes times steps than 1.2e7 and 2.4e7. In two dimensions, expect to reach
        1e-5 with an infinite horizon and 1e-3 with a finite one, or 1e-2 if the price
        of a reset jumps in time or a steered state is paid at a jump in `final_reward`.
        A coordinate with no noise may also need 1e-2, above all if it meets a wall.
        With no discount, it may be raised if the state all but never passes between
        two equally good places.

    Examples
    --------
    >>> import numpy as np
    >>> from optimal_strategies import navigation
    >>> process = navigation.Diffusion(
    ...     domain=(-np.pi, np.pi), periodic=True, D=0.5, cost=np.inf,
    ...     drift=lambda x, u: u, reward=lambda x, u: np.cos(x) - u**2 / 2,
    ...     controls={"u": (-8.0, 8.0)},
    ... )
    >>> plan = navigation.solve_hjb(process)
    >>> round(plan.gain, 3), round(plan.policy(1.0)["u"], 1)
    (0.535, -0.9)
    """
    return best_plan(_validate.instance("process", process, Diffusion), t_f, tol)
