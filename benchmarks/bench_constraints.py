"""Constrained and unstable problems on 100 intervals, beside IPOPT and fatrop.

Both sides solve from one cold start, to within 1e-5 of their own converged cost. A peer
gets the fewest RK4 steps an interval, and then the loosest tolerance, that reach this.
It holds path constraints at the nodes only, and checks nothing; the library holds them
at all times and checks its answer. "Just typed" adds tracing, differentiating and
compiling on our side, and building the programme on theirs.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from peers.casadi_constrained import Model, build
from timing import best_time, seconds

from optimal_strategies import control
from optimal_strategies._autodiff.routine import routine

INTERVALS, ACCURACY = 100, 1e-5
INF, FREE = math.inf, math.nan
ANY = -INF, INF


def nothing(x: Any, other: Any) -> float:
    return 0.0


def cart(x: Any, u: Any) -> list[Any]:
    return [x[1], u]


def rocket(x: Any, u: Any) -> list[Any]:
    h, v, m = x
    return [v, (u - 310 * v**2 * np.exp(500 * (1 - h))) / m - 1 / h**2, -2 * u]


def bead(x: Any, u: Any) -> list[Any]:
    return [x[2] * np.sin(u), x[2] * np.cos(u), 9.81 * np.cos(u)]


MODELS = {
    "Bryson–Denham": Model(
        cart, lambda x, u: u**2 / 2, nothing, [0, 1], 1.0, ANY, [0, -1],
        high=[1 / 9, INF],
    ),
    "minimum time": Model(
        cart, nothing, lambda x, t: t, [1, 0], (0.1, 10), (-1, 1), [0, 0]
    ),
    "brachistochrone": Model(
        bead, nothing, lambda x, t: t, [0, 0, 0], (0.1, 10), (0, 2), [10, 5, FREE]
    ),
    "Goddard rocket": Model(
        rocket, nothing, lambda x, t: -x[0], [1, 0, 1], (0.01, 1), (0, 3.5),
        [FREE, FREE, 0.6], [1, 0, 0.6], [INF, INF, 1],
    ),
    "hanging chain": Model(
        lambda x, u: [u, np.sqrt(1 + u**2)], lambda x, u: x[0] * np.sqrt(1 + u**2),
        nothing, [1, 0], 1.0, ANY, [3, 4],
    ),
    "unstable, horizon 20": Model(
        lambda x, u: [x[0] + u], lambda x, u: x[0] ** 2 + u**2, nothing, [1], 20.0,
        ANY, [FREE],
    ),
    "horizon 1000": Model(
        lambda x, u: [u - x[0]], lambda x, u: (x[0] ** 2 + u**2) / 2, nothing, [1.5],
        1000.0, ANY, [1],
    ),
}  # fmt: skip


def posed(model: Model) -> control.Problem:
    fixed = np.flatnonzero(np.isfinite(model.end))
    end, constraints = np.take(model.end, fixed), {}
    if len(fixed):
        constraints["end"] = control.AtEnd(lambda x: x[fixed], end, end)
    if np.isfinite(model.high).any():
        constraints["path"] = control.Always(lambda x: x, model.low, model.high)
    free = isinstance(model.horizon, tuple)
    return control.Problem(
        model.drift,
        lambda x, t: model.final(x, t),
        model.x0,
        control.Bounded(*model.horizon) if free else model.horizon,
        {"u": control.Bounded(*model.u)},
        lambda x, u: model.running(x, u),
        constraints=constraints,
    )


def solved(problem: control.Problem, tol: float = ACCURACY) -> float:
    return control.solve(problem, INTERVALS, starts=1, tol=tol, progress=False).cost


def our_times(model: Model) -> tuple[float, float]:
    def afresh() -> None:
        routine.cache_clear()
        solved(posed(model))

    return best_time(partial(solved, posed(model)), 0.5), best_time(afresh, 0.5)


def peer_times(model: Model, solver: str, ours: float) -> tuple[float, float]:
    """The time of a repeated solve, and of one just typed; inf if it fails."""
    low, high = np.broadcast_to(model.horizon, 2)
    make = partial(build, model, INTERVALS, solver=solver, guess=low**0.3 * high**0.7)
    converged = make(128 if high > 100 else 8, tol=1e-10)()
    if not math.isclose(converged, ours, rel_tol=1e-3):
        return INF, INF
    for steps in (1, 2, 3, 4, 8, 16, 24, 32, 40, 48, 64):
        if not math.isclose(make(steps, tol=1e-9)(), converged, rel_tol=ACCURACY):
            continue
        for tol in (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9):
            solve = make(steps, tol=tol)
            if math.isclose(solve(), converged, rel_tol=ACCURACY):
                typed = best_time(lambda: make(steps, tol=tol)(), 0.3)  # noqa: B023
                return best_time(solve, 0.3), typed
    return INF, INF


def main() -> None:
    print("\n| problem | ours | IPOPT | fatrop | just typed: ours | IPOPT | fatrop |")
    print("|---|---|---|---|---|---|---|")
    rows = []
    for name, model in MODELS.items():
        cost = solved(posed(model))
        assert math.isclose(cost, solved(posed(model), 1e-9), rel_tol=ACCURACY), name
        peers = [peer_times(model, solver, cost) for solver in ("ipopt", "fatrop")]
        rows.append(np.transpose([our_times(model), *peers]))
        cells = [seconds(t) if t < INF else "fails" for t in rows[-1].ravel()]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    ratios = np.log(np.array(rows) / np.array(rows)[:, :, :1])
    means = np.exp(np.mean(ratios, axis=0, where=np.isfinite(ratios)))
    cells = [f"{mean:.1f}x" if k % 3 else "" for k, mean in enumerate(means.ravel())]
    print(f"| geometric mean of the ratios | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
