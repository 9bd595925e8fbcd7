"""A committee machine that is trained with momentum (chapter 29)."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from .._sgd.rule import SGD
from ..averages import Averages
from ..overlaps import overlap_matrix, with_velocities
from .saad_solla import Committee


def _parts(Q: Any, M: Any) -> dict[str, Any]:
    """The inverse of `with_velocities`."""
    K = len(Q) // 2
    return {"Q": Q[:K, :K], "M": M[:K], "X": M[K:], "Y": Q[K:, :K], "Z": Q[K:, K:]}


class HeavyBall(Committee):
    """Each student has a velocity m = dw/dt, a running mean of N times its steps.

    The mean is over the last N `momentum` examples. X, Y and Z are the overlaps of the
    velocities with the teachers, the students and each other.
    """

    def __init__(self, shape: tuple[int, ...], activation: str) -> None:
        super().__init__(shape, activation)
        self.x0 |= {"X": np.zeros(shape), "Y": 0 * self.x0["Q"], "Z": 0 * self.x0["Q"]}
        self.symmetric = ["Q", "Z"] if shape else []

    def drift(  # type: ignore[override]
        self,
        x: Any,
        S: Any,
        eta: Any,
        sigma: Any,
        momentum: Any,
        weight_decay: Any = 0.0,
    ) -> dict[str, Any]:
        """The rates of change of the overlaps.

        A velocity has a Gaussian field, like a unit whose head is zero. With F_kb the
        mean step of student k along b, weight decay included, and α_m the `momentum`,

            dQ/dt = Y + Yᵀ,    α_m dX/dt = F_teachers - X,
            dM/dt = X,         α_m dY/dt = F_students - Y + α_m Z,
            α_m dZ/dt = F_velocities + F_velocitiesᵀ - 2 Z + eta² E[δ δᵀ]/α_m.
        """
        K, C = self.K, overlap_matrix(*with_velocities(x), S)
        X, Y, Z = (np.atleast_2d(x[name]) for name in "XYZ")
        mean = Averages(C, self.activation)
        heads = np.concatenate([np.ones(K), np.zeros(K), -self.heads[1][0]])
        pull = np.array([mean.I3_sum(k, heads) for k in range(K)])
        pull = -eta * (pull + weight_decay * C[:K])
        students, velocities, teachers = (
            pull[:, :K],
            pull[:, K : 2 * K],
            pull[:, 2 * K :],
        )
        noise = np.empty_like(students)
        for k, j in itertools.combinations_with_replacement(range(K), 2):
            noise[k, j] = noise[j, k] = mean.I4_sum(k, j, heads) + sigma**2 * mean.J2(
                k, j
            )
        rate = 1 / momentum
        return {
            "Q": Y + Y.T,
            "M": X,
            "X": rate * (teachers - X),
            "Y": rate * (students - Y) + Z,
            "Z": rate * (velocities + velocities.T - 2 * Z + rate * eta**2 * noise),
        }

    def update(  # type: ignore[override]
        self,
        student: Any,
        teacher: Any,
        eta: Any,
        sigma: Any,
        normal: Any,
        N: Any,
        momentum: Any,
        weight_decay: Any = 0.0,
    ) -> dict[str, Any]:
        """m ← β m + (1 - β) N step, and then w ← w + m/N."""
        plain = super().update(
            student[: self.K], teacher, eta, sigma, normal, N, weight_decay
        )
        renewed = -np.expm1(-1 / (N * momentum))
        step, decay = renewed * plain["step"], renewed * plain["mix"]
        mix = np.array([[decay, (1 - renewed) / N], [N * decay, -renewed]])
        return {
            "step": np.concatenate([step, N * step]),
            "mix": np.kron(mix, np.eye(self.K)),
        }

    def rule(self) -> SGD:
        """What ``simulate`` needs; to it, the velocities are further students."""
        return SGD(
            self.update,
            normals=1,
            overlaps=lambda x, S: (*with_velocities(x), S),
            order_parameters=_parts,
        )
