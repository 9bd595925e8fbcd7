"""What ends a walk: the likelihoods of a threshold, a clock and chance (chapter 28).

Each rule predicts how long walks last, and how far off the bearing they end.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from ..._validate import Array
from ..first_passage import reorientation_time
from ..models import Beetle
from .correlation import Motion, student
from .frames import Mask
from .pauses import Walk

# The share of walks allowed to follow no rule, so that one mistake by the tracker
# cannot decide the test.
STRAY = 0.02
# Gamma-distributed durations count as a clock's if their coefficient of variation is
# in the first range, and as following some other rule if it is in the second.
CLOCK_SPREAD, OTHER_SPREAD = (0.01, 0.55), (0.55, 2.0)

Law = Callable[[Array], Array]


class Ends(NamedTuple):
    """For each walk that ends in a pause, its last chord against the bearing."""

    angle: Array
    duration: Array  # NaN if the start was not seen
    doubt: Array  # the variance of the bearing
    slip: float  # that of the heading which a reorientation leaves


def ends(walks: list[Walk], chord: int, motion: Motion) -> Ends:
    """Take each track's bearing from the first chords after its pauses."""
    tracks: dict[int, list[Walk]] = {}
    for walk in walks:
        if len(walk.position) > chord:
            tracks.setdefault(walk.track, []).append(walk)
    rows, squares, freedom = [], 0.0, 0
    for own in tracks.values():
        starts = np.array(
            [
                w.fresh * np.exp(1j * np.angle(w.position[chord] - w.position[0]))
                for w in own
            ]
        )
        total, count = starts.sum(), int(np.count_nonzero(starts))
        if count > 1:
            squares += np.sum(np.angle(starts[starts != 0] * total.conj()) ** 2)
            freedom += count - 1
        for walk, start in zip(own, starts, strict=True):
            # A walk's own start leans towards its end, so it is left out.
            if walk.stops and count > walk.fresh:
                last = walk.position[-1] - walk.position[-1 - chord]
                duration = len(walk.position) - 1 if walk.fresh else np.nan
                rows.append(
                    (
                        np.angle(last * np.conj(total - start)),
                        duration,
                        count - walk.fresh,
                    )
                )
    angles, durations, others = np.array(rows).reshape(-1, 3).T
    expected = motion.noise + 2 * motion.D * chord / 3
    slip = max(squares / freedom - expected, 0.0) if freedom else 0.0
    return Ends(angles, durations, (expected + slip) / others, slip)


def _log_density(angle: Array, centre: Array | float, variance: Array) -> Array:
    """Of an angle that is Gaussian about ±centre, wrapped on the circle."""
    variance = np.clip(variance, 1e-12, 10.0)
    density = sum(
        np.exp(-((angle + side * centre + turns * 2 * np.pi) ** 2) / (2 * variance))
        for side in (-1, 1)
        for turns in (-1, 0, 1)
    ) / np.sqrt(8 * np.pi * variance)
    return np.log((1 - STRAY) * density + STRAY / (2 * np.pi))  # type: ignore[no-any-return]


def lag_behind(D: float, chord: int) -> float:
    """How far the last chord's heading falls short of θ_a, on average.

    Backwards from a first passage, the distance to the threshold is a Bessel process
    of dimension three, with the mean 4 √(D s/π) after a time s.
    """
    return 8 / 3 * math.sqrt(D * chord / math.pi)


class Crossing(NamedTuple):
    """The size of the last chords' headings, if a threshold ends the walks."""

    size: float
    error: float
    log_likelihood: Array


def crossing(found: Ends, chord: int, motion: Motion) -> Crossing:
    """Maximum likelihood for headings of one size and either sign."""
    # The Bessel process's mean over a chord has the variance 0.26 D t_c.
    variance = motion.noise + 0.26 * motion.D * chord + found.doubt

    def loss(size: float) -> float:
        return -float(_log_density(found.angle, size, variance).sum())

    sizes = np.abs(found.angle)
    start = min(np.quantile(sizes, np.linspace(0, 1, 21)), key=loss)
    reach = math.sqrt(variance.mean()) + 1e-9
    bounds = max(start - reach, 0), min(start + reach, np.pi)
    size = optimize.minimize_scalar(loss, bounds=bounds).x
    step = reach / 10
    curvature = (loss(size + step) - 2 * loss(size) + loss(size - step)) / step**2
    count = len(sizes)
    error = max(
        1 / math.sqrt(max(curvature, 1.0)),
        sizes.std(ddof=1) / math.sqrt(count) * student(count) ** 0.5,
    )
    return Crossing(size, error, _log_density(found.angle, size, variance))


def _timing(
    times: Array, stops: Mask, least: float, density: Law, survival: Law
) -> float:
    """The log-likelihood of walks that outlast `least`; the unfinished are censored."""
    mean = times.sum() / stops.sum()
    law = np.empty(len(times))
    law[stops], law[~stops] = density(times[stops]), survival(times[~stops])
    law /= max(survival(np.array([least]))[0], 1e-300)
    stray = np.exp((least - times) / mean) / np.where(stops, mean, 1)
    return float(np.log((1 - STRAY) * law + STRAY * stray + 1e-300).sum())


def _durations(times: Array, stops: Mask, least: float) -> Array:
    """The greatest log-likelihood of the durations under each rule."""

    def threshold(log_mean: float) -> float:
        law = reorientation_time(Beetle(D=math.exp(-log_mean) / 2), 1.0)
        return -_timing(times, stops, least, law.density, law.survival)

    def gamma(log_mean: float, spread: float) -> float:
        shape = spread**-2
        rate = shape * math.exp(-log_mean)
        return -_timing(
            times,
            stops,
            least,
            lambda t: (
                np.exp(shape * np.log(rate * t) - rate * t - special.gammaln(shape)) / t
            ),
            lambda t: special.gammaincc(shape, rate * t),
        )

    mean, median = (
        math.log(times.sum() / stops.sum()),
        math.log(np.median(times[stops])),
    )

    def least_of(
        loss: Callable[..., float], centre: float, reach: float, *args: float
    ) -> float:
        bounds = centre - reach, centre + reach
        options = {"xatol": reach / 300}
        return float(
            optimize.minimize_scalar(
                loss, bounds=bounds, args=args, options=options
            ).fun
        )

    # Walks are timed to a frame at best, and no clock can look sharper than that.
    sharpest, widest = np.clip([math.exp(-median), 1], *CLOCK_SPREAD)
    spreads = np.geomspace(sharpest, widest, 12)
    clock = min(least_of(gamma, median, 2 * spread, spread) for spread in spreads)
    other = min(least_of(gamma, mean, 1.5, s) for s in np.geomspace(*OTHER_SPREAD, 8))
    poisson = least_of(gamma, mean, 1.5, 1.0)
    return -np.array([least_of(threshold, mean, 1.5), clock, poisson, other])


def probabilities(
    walks: list[Walk],
    least: float,
    found: Ends,
    fitted: Crossing,
    chord: int,
    blind: Motion,
) -> Array:
    """Of threshold, clock, Poisson and other, by Schwarz's criterion (BIC).

    The last stands for animals outside the model, such as those that steer as they
    walk: its final headings are Gaussian, whatever the length of the walk.
    """
    timed = [walk for walk in walks if walk.fresh and len(walk.position) - 1 > least]
    times = np.array([len(walk.position) - 1.0 for walk in timed])
    stops = np.array([walk.stops for walk in timed], dtype=bool)
    if stops.sum() < 2:
        return np.full(4, 1 / 4)
    score = _durations(times, stops, least)
    known = ~np.isnan(found.duration)
    spread = 2 * max(blind.D, blind.D_error) * (found.duration[known] - 2 * chord / 3)
    variance = spread + blind.noise + found.slip + found.doubt[known]
    score[0] += fitted.log_likelihood[known].sum()
    angle = found.angle[known]
    score[1:3] += _log_density(angle, 0.0, variance).sum()
    score[3] += _log_density(angle, 0.0, angle @ angle / max(len(angle), 1)).sum()
    # Each parameter besides the mean duration costs half a logarithm.
    score -= np.array([1, 1, 0, 2]) * math.log(stops.sum()) / 2
    return special.softmax(score)  # type: ignore[no-any-return]
