"""The HJB equation in two dimensions, against sparse policy iteration in SciPy.

Two headings diffuse on a torus. Both are steered, or one is steered and the other
reset. The exact value is a sum of two known ones, which neither solver is told, and the
error is the largest at 2,000 points. The library runs as a user calls it: it searches
for the controls, chooses its grid and checks its error. The peer does none of that, and
is handed the coarsest grid on which it is as accurate, or else its largest. Where the
value is smooth, it is also timed with Richardson's extrapolation. Both use one thread.
"""

import functools

import numpy as np
from peers import hjb_scipy as peer
from scipy import special
from timing import best_time, report

from optimal_strategies import navigation

D = (0.5, 1.0)
CASES = [
    ("steering", np.inf, 1e-3),
    ("steering", np.inf, 1e-4),
    ("with resets", 1.0, 1e-3),
]
SIZES = [48, 64, 80, 96, 104, 112, 128, 160, 192, 224, 256, 288, 320, 384]
X = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, 2000))


def steered(x: np.ndarray, D: float) -> np.ndarray:
    """The relative value of one steered heading: the log of a Mathieu function."""
    psi = special.mathieu_cem(0, -1 / D**2, np.degrees(np.append(0, x)) / 2)[0]
    return 2 * D * np.log(psi[1:] / psi[0])


def problem(cost: float) -> tuple[navigation.Diffusion, np.ndarray]:
    """The process, and its exact value at `X`."""
    if cost == np.inf:
        controls, second = "uv", steered(X[1], D[1])
    else:
        beetle = navigation.Beetle(D=D[1], x_c=cost)
        controls, second = "u", navigation.solve_infinite_horizon(beetle).j(X[1])
    process = navigation.Diffusion(
        domain=[(-np.pi, np.pi)] * 2,
        periodic=True,
        D=D,
        drift=lambda x, u, v=0.0: (u, v),
        reward=lambda x, u, v=0.0: np.cos(x[0]) + np.cos(x[1]) - (u * u + v * v) / 2,
        controls=dict.fromkeys(controls, (-8.0, 8.0)),
        cost=cost,
        x_reset=(None, 0.0),
    )
    return process, steered(X[0], D[0]) + second


def main() -> None:
    for name, cost, tol in CASES:
        process, exact = problem(cost)
        ours = functools.partial(navigation.solve_hjb, process, tol=tol)
        error = np.abs(ours().value(X) - exact).max()
        time = best_time(ours)
        for extrapolate in (False, True) if cost == np.inf else (False,):
            for n in SIZES:
                theirs = functools.partial(peer.value, n, D, cost, error, extrapolate)
                if enough := np.abs(theirs().ev(*X) - exact).max() <= error:
                    break
            label = f"SciPy, {n}²" + ", extrapolated" * extrapolate
            label += "" if enough else ", less accurate"
            work = f"HJB in two dimensions, {name}, error {error:.0e}"
            report(work, label, best_time(theirs), time, time)


if __name__ == "__main__":
    main()
