"""Simulate many walkers under a policy, free of the bias of naive time stepping."""

from __future__ import annotations

import math
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from .. import _validate
from .._threads import Seed
from ._walkers.beetles import simulate_beetle
from ._walkers.diffusions import as_threshold, simulate_diffusion
from ._walkers.ring import simulate_ring
from .diffusion import Diffusion
from .grid_policy import GridPolicy
from .lattice import LatticePlan
from .models import Beetle, Model
from .policies import MovingThreshold, Policy
from .runs import Paths, Simulation, Trajectories
from .turning import TurningBeetle

__all__ = ["Paths", "Simulation", "Trajectories", "simulate"]

MAX_WALKERS = 10**7
_DISCOUNT_TIMES = 16  # after which 1e-7 of the weight is left


def _horizon(policy: Any) -> float:
    if isinstance(policy, LatticePlan):
        return _validate.positive("the length of policy's journey", policy.tau[-1])
    return policy.t_f if isinstance(policy, MovingThreshold | GridPolicy) else math.inf


def _duration(model: Any, t_f: float, duration: float | None) -> float:
    if t_f < math.inf:
        if duration is None or math.isclose(
            _validate.positive("duration", duration), t_f, rel_tol=1e-12
        ):
            return t_f
        raise ValueError(
            f"duration must be left out or equal the policy's t_f = {t_f:g}, "
            f"got {duration}"
        )
    if duration is None:
        discount = model.discount if isinstance(model, Diffusion) else 0.0
        duration = _DISCOUNT_TIMES / discount if discount else 100.0
    return _validate.number("duration", duration, 1e-100, 1e100)


def simulate(
    model: Model | TurningBeetle | Diffusion,
    policy: Any,
    duration: float | None = None,
    walkers: int = 1000,
    seed: Seed = None,
    *,
    theta0: float | None = None,
    x0: ArrayLike | None = None,
    paths: bool = False,
    dt: float | None = None,
) -> Simulation:
    """Simulate independent walkers that follow `policy`, on all cores.

    Crossings of a threshold between time steps are found with Brownian bridges (chapter
    7), so there is no step size to choose. For a beetle under one of the library's
    rules, the rate is biased by less than 1e-4 of itself. If the walk is so short that
    few walkers reorient, or none, the standard errors allow for what the sample missed.

    A `Diffusion`, a `TurningBeetle`, or a beetle under a function that is no constant
    threshold, is tabulated on a grid and stepped by the stochastic Heun method. Step
    and grid are refined until much coarser ones put the bias of the reward and rate
    below half a standard error. A feature can be missed if it is narrower than 1/65,536
    of the domain in one dimension or 1/256 in two; if the time matters, 1/512 and 1/64.
    Resets that begin abruptly at some time may begin late by 1/256 of the duration, or
    1/32 in two dimensions.

    Parameters
    ----------
    model : Beetle, NoisyCompass, PartialObservation, ExecutionError, TurningBeetle or
        Diffusion
        The walker and its senses.
    policy : a solver's result, its ``.policy``, a rule or a function
        The rules are `Threshold`, `Periodic`, `Poisson` and, for a beetle that resets,
        `MovingThreshold` and `AgeThreshold`. Thresholds apply to the perceived heading,
        before it is wrapped, or to a `Diffusion`'s distance from its reset point.
        A function ``f(x)`` or ``f(x, t)`` returns whether to reset (or turn), or the
        value of the only control, or a dict of the controls and, if it resets, "reset".
        With imperfect senses it must amount to a constant threshold.
    duration : float, optional
        100 by default, or 16/discount. A plan with a horizon runs for exactly that.
    walkers : int
        1 to 1e7. Under a rule, a reorientation takes about six steps; a beetle may take
        1e9, and all together 1e11. Tabulated walks may take 1e10 steps in all. One
        walker has an infinite standard error.
    seed : int or numpy.random.Generator, optional
        A seed gives the same numbers whatever the number of threads.
    theta0 : float, optional
        Start a beetle at this heading, perceived correctly and at age zero. By default
        it starts in the stationary state, or at 0 if the policy depends on the time.
    x0 : float or pair, optional
        Start a `Diffusion` here. By default it starts in the stationary state, so that
        `speed` estimates a plan's gain. With a discount, a final reward or anything
        that depends on the time, it starts at `x_reset` (0 for an entry that is not a
        number), so that `reward` estimates the plan's value there.
    paths : bool
        Keep every walker's path, up to 2e7 points in all.
    dt : float, optional
        The longest time between two looks at the state, and so between points of a
        path, where it defaults to ``duration / 1000``. It does not affect the means.
        It does add variance of order ``dt**2`` per unit time to single rewards, so set
        it small to study their distribution. A `LatticePlan` has its own.

    Returns
    -------
    Simulation
        If a beetle reorients all the time, as the best one does when `x_c` is 0, the
        rate and counts are infinite and the paths list no reorientations.

    Raises
    ------
    ConvergenceError
        If no step and grid within the limits bring the bias below the standard error,
        if a stationary start is wanted and the walkers do not forget their start, or if
        walkers without noise come to rest on a jump in the reward.

    Examples
    --------
    >>> from optimal_strategies import navigation
    >>> beetle = navigation.Beetle(x_c=0.1)
    >>> best = navigation.solve_infinite_horizon(beetle)
    >>> run = navigation.simulate(beetle, best.policy, 100.0, 1000, seed=0)
    >>> run.speed.agrees_with(best.speed)
    True
    >>> line = navigation.Diffusion(domain=(-5, 5), reward=lambda x: -x * x)
    >>> run = navigation.simulate(line, lambda x: abs(x) > 2, 5.0, 100, seed=0)
    >>> run.speed.agrees_with(-2 / 3 - 1 / 2)
    True
    """
    _validate.instance("model", model, *get_args(Model), TurningBeetle, Diffusion)
    policy = getattr(policy, "policy", policy)
    if not callable(policy) and not isinstance(policy, Policy | LatticePlan):
        raise TypeError(
            "policy must be a solver's result, a rule such as Threshold, or a "
            f"function, got {type(policy).__name__}"
        )
    _validate.instance("paths", paths, bool, np.bool_)
    walkers = _validate.integer("walkers", walkers, 1, MAX_WALKERS)
    dt = None if dt is None else _validate.positive("dt", dt)
    t_f = _horizon(policy)
    duration, finite = _duration(model, t_f, duration), t_f < math.inf

    if isinstance(model, Diffusion):
        if theta0 is not None:
            raise ValueError("theta0 is for a beetle; start a Diffusion with x0")
        return simulate_diffusion(
            model, policy, duration, walkers, seed, x0, finite, paths, dt
        )
    if x0 is not None:
        raise ValueError("x0 is for a Diffusion; start a beetle with theta0")
    if theta0 is not None:
        theta0 = math.remainder(_validate.number("theta0", theta0), 2 * math.pi)
    elif finite:
        theta0 = 0.0

    if isinstance(policy, LatticePlan):
        beetle = _validate.instance("model, for a LatticePlan,", model, Beetle)
        if dt is not None and not math.isclose(dt, policy.tau[1]):
            raise ValueError(f"dt must be left out or equal the plan's, got {dt:g}")
        return simulate_ring(beetle, policy, walkers, seed, theta0 or 0.0, paths)
    if not isinstance(model, TurningBeetle):
        if callable(policy):
            policy = as_threshold(model, policy, duration, theta0) or policy
        if not callable(policy):
            return simulate_beetle(
                model, policy, duration, walkers, seed, theta0, paths, dt
            )
        if not isinstance(model, Beetle):
            raise ValueError(
                "policy must amount to one threshold, the same on both sides and at "
                "all times, when the senses are imperfect; or use MovingThreshold or "
                "AgeThreshold"
            )
    return simulate_diffusion(
        model, policy, duration, walkers, seed, theta0, finite, paths, dt
    )
