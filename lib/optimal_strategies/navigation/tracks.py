"""Fit the beetle to filmed tracks, and test the rule by which it stops."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from .. import _validate
from .._results import Brief, Estimate
from ._tracks import correlation, frames, pauses, rules
from .infinite_horizon import solve_infinite_horizon
from .models import Beetle

RULES = {
    "threshold": "A threshold",
    "clock": "A clock",
    "poisson": "The Poisson rule",
    "other": "A rule outside the model",
}
DECISIVE = 0.99
FEWEST_STOPS = 3


@dataclass(frozen=True, repr=False)
class TrackFit(Brief):
    """What tracks say about a walker, in the tracks' own units and in radians.

    What the tracks cannot give is None, and `verdict` says why. Errors from few
    samples are widened, so that two of them cover the truth about 95% of the time.

    Attributes
    ----------
    D : Estimate
        Diffusion coefficient of the heading, without its fast wobble.
    v0 : Estimate
        Speed along that heading while walking. The path's own length grows faster,
        since it includes the wobble.
    pause : Estimate or None
        Mean length t_p of a pause, with any time lost in slowing down and setting off.
    theta_a : Estimate or None
        The threshold θ_a that fits best. It means little if `rule` is another.
    stops : int
        The number of pauses that were seen from start to end.
    rule : str or None
        "threshold", "clock", "poisson" or "other", if its probability exceeds 0.99.
    probabilities : dict or None
        Of those four, from equal odds. Under "other" the stops come irregularly, at
        Gaussian headings that do not spread with time, as for an animal that steers.
    best_theta_a : Estimate or None
        The best threshold θ_a* for this `D`, `v0` and `pause`, unless a threshold has
        a probability below 0.01.
    p_optimal : float or None
        Two-sided p-value of the hypothesis that `theta_a` is that best threshold.
    chord : float
        The time t_c over which each heading was measured. Lags run from 1.5 to 3 t_c.
    shortest_pause : float
        Shorter halts were counted as walking.
    verdict : str
        The conclusion in words; `print` shows it.
    """

    D: Estimate
    v0: Estimate
    pause: Estimate | None
    theta_a: Estimate | None
    stops: int
    rule: str | None
    probabilities: dict[str, float] | None = field(repr=False)
    best_theta_a: Estimate | None = field(repr=False)
    p_optimal: float | None = field(repr=False)
    chord: float = field(repr=False)
    shortest_pause: float = field(repr=False)
    verdict: str = field(repr=False)

    def __str__(self) -> str:
        return f"{self!r}\n{self.verdict}"


def _blend(
    sighted: correlation.Motion,
    blind: correlation.Motion,
    weight: float,
    choice: correlation.Choice,
) -> tuple[Estimate, Estimate]:
    """D and the speed, averaged over a threshold, of this probability, and the rest."""
    weights = np.array([weight, 1 - weight])
    means = np.array([(each.D, each.speed) for each in (sighted, blind)])
    errors = np.array([(each.D_error, each.speed_error) for each in (sighted, blind)])
    D, speed = mean = weights @ means
    D_error, speed_error = np.sqrt(weights @ (errors**2 + (means - mean) ** 2))
    # The correction for walks cut short is itself good to about a fifth.
    return (
        Estimate(float(D), math.hypot(D_error, choice.D_shift, (D - blind.D) / 5)),
        Estimate(float(speed), math.hypot(speed_error, choice.speed_shift)),
    )


def _scaled(estimate: Estimate, unit: float) -> Estimate:
    return Estimate(estimate.mean * unit, estimate.stderr * unit)


def _mean_pause(found: pauses.Split, hidden: float) -> Estimate:
    """`hidden` is the share of walks too brief to part one pause from the next."""
    count, mean = len(found.pauses), float(found.pauses.mean())
    if count == 1:
        return Estimate(mean, mean)
    scatter = found.pauses.std(ddof=1) * correlation.student(count)
    scatter = max(scatter, mean * math.sqrt(hidden)) / math.sqrt(count)
    # Averaging does not remove the graininess of the frames or of the smoothing.
    return Estimate(
        mean * (1 - hidden), math.hypot(scatter, 12**-0.5, found.width / 20)
    )


def _best_threshold(
    D: Estimate, v0: Estimate, pause: Estimate, x_c: float
) -> tuple[Estimate, float]:
    """The best threshold, with its error by the delta method, and D's part of that."""

    def best(D: float, v0: float, pause: float) -> float:
        beetle = Beetle(max(D, 1e-50), v0, x_c, pause=pause)
        return min(solve_infinite_horizon(beetle).theta_a, math.pi)

    means = np.array([D.mean, v0.mean, pause.mean])
    centre = best(*means)
    shifts = [
        best(*(means + step)) - centre
        for step in np.diag([D.stderr, v0.stderr, pause.stderr])
    ]
    return Estimate(centre, math.hypot(*shifts)), shifts[0]


def _verdict(
    stops: int, probabilities: dict[str, float] | None, p_optimal: float | None
) -> str:
    if stops == 0:
        return "No pauses were found, so there is no threshold to fit."
    if probabilities is None:
        return "There are too few pauses to fit a threshold."
    likeliest = max(probabilities, key=probabilities.__getitem__)
    name = RULES[likeliest]
    if probabilities[likeliest] <= DECISIVE:
        return f"{name} fits best, but these pauses do not tell the rules apart."
    if p_optimal is None:
        return f"{name} fits best, and a threshold is rejected."
    agrees = "is consistent with" if p_optimal >= 0.05 else "differs from"
    return f"{name} fits best, and it {agrees} the optimal one (p = {p_optimal:.2g})."


def _caution(D: Estimate, steers: bool, swamped: bool, brief: bool) -> str:
    if brief:
        return (
            " The pauses are hardly longer than the shortest that can be seen, so "
            "others were probably missed, and every estimate may be biased."
        )
    if steers:
        return " The animal seems to steer as it walks, so D is only an early decay."
    if swamped or D.mean < 2 * D.stderr:
        return " The heading correlation hardly decays, so D is poorly determined."
    return ""


def fit_tracks(
    tracks: Iterable[tuple[ArrayLike, ArrayLike, ArrayLike]],
    *,
    x_c: float = 0.0,
    shortest_pause: float | None = None,
    chord: float | None = None,
) -> TrackFit:
    """Estimate a walker's noise, speed, pause and threshold from its positions.

    Tracks are split into walks and pauses. Within walks the correlation of headings
    at the lag s is G(s) ∝ G_0 exp(-D s). Tracking noise and a fast wobble change only
    G_0, so the slope of log G gives D; errors come from a block jackknife. The headings
    that follow pauses give each track's bearing, and those before pauses give the
    threshold θ_a. The likelihood of those headings and of the walks' durations compares
    a threshold with a clock and a Poisson rule. Chapter 28 derives all of this.

    The animal is taken to reorient in every pause and at no other time, and its walks
    to last many strides; otherwise the wobble passes for diffusion. If it also steers
    as it walks, D describes only the lags that were used; see `TrackFit.chord`.
    A pause is missed if the tracked point drifts through it at over a fifth of the
    walking speed, or circles at over half. Cut each track where it meets a wall, since
    following one counts as walking.

    Parameters
    ----------
    tracks : list of (t, x, y)
        Three arrays for each track, with t increasing, in any units that all tracks
        share. A lost frame is NaN or left out. Each track may have its own bearing.
        At most 10 million frames in all.
    x_c : float
        Distance that a reorientation costs besides its pause, for the best threshold.
    shortest_pause : float, optional
        Shorter halts count as walking. The default is the shortest that stands out
        from the noise and the gait.
    chord : float, optional
        The time over which to measure a heading; the nearest that the walks allow is
        used. The default is the shortest that outlasts the wobble.

    Returns
    -------
    TrackFit
        The estimates, the comparison of the rules, and a verdict in words.

    Examples
    --------
    Ten minutes of a walker with D = 0.05 that never stops, in whole pixels:

    >>> import numpy as np
    >>> from optimal_strategies import navigation
    >>> t = np.arange(15_000) / 25
    >>> kicks = np.random.default_rng(0).normal(0, np.sqrt(2 * 0.05 / 25), len(t))
    >>> path = np.cumsum(30 / 25 * np.exp(1j * np.cumsum(kicks))).round()
    >>> fit = navigation.fit_tracks([(t, path.real, path.imag)])
    >>> print(f"D = {fit.D.mean:.2f}, v0 = {fit.v0.mean:.0f}.", fit.verdict)
    D = 0.05, v0 = 30. No pauses were found, so there is no threshold to fit.
    """
    x_c = _validate.number("x_c", x_c, 0.0, 1e50)
    if shortest_pause is not None:
        shortest_pause = _validate.positive("shortest_pause", shortest_pause)
    if chord is not None:
        chord = _validate.positive("chord", chord)
    dt, clips = frames.read(tracks)
    found = pauses.split(clips, shortest_pause and shortest_pause / dt)
    walks, stops = found.walks, len(found.pauses)
    walked = sum(len(walk.position) for walk in walks)
    mean_time = (
        walked / max(sum(walk.stops for walk in walks), 1) if stops else math.inf
    )
    choice = correlation.choose_chord(walks, mean_time, chord and chord / dt)
    sums = choice.sums
    sighted = correlation.motion(sums, walked, mean_time)
    blind = correlation.motion(sums, walked, math.inf)

    ends = rules.ends(walks, sums.chord, sighted)
    odds, crossing = np.full(4, 1 / 4), None
    if min(stops, len(ends.angle)) >= FEWEST_STOPS:
        crossing = rules.crossing(ends, sums.chord, sighted)
        odds = rules.probabilities(
            walks, 2 * found.width, ends, crossing, sums.chord, blind
        )
    D, v0 = (_scaled(each, 1 / dt) for each in _blend(sighted, blind, odds[0], choice))
    swamped = chord is None and sighted.noise > 5 * sighted.D * sums.chord
    brief = stops > 0 and bool(np.median(found.pauses) < 1.4 * found.shortest)
    if swamped or brief:
        # What passed for a wobble may be diffusion, cut short by unseen reorientations.
        D = Estimate(D.mean, math.hypot(D.stderr, sighted.noise / sums.chord / dt))
    hidden = -odds[2] * math.expm1(-found.width / mean_time)
    pause = _scaled(_mean_pause(found, hidden), dt) if stops else None

    theta_a = best = p_optimal = probabilities = None
    if crossing is not None and pause is not None:
        probabilities = dict(zip(RULES, odds.tolist(), strict=True))
        behind = rules.lag_behind(sighted.D, sums.chord)
        from_D = rules.lag_behind(sighted.D + sighted.D_error, sums.chord) - behind
        # A pause is timed to a frame, which shifts the last chord.
        own = math.hypot(crossing.error, behind * (0.05 + 0.25 / sums.chord))
        theta_a = Estimate(float(crossing.size + behind), math.hypot(own, from_D))
        if odds[0] >= 1 - DECISIVE:
            best, best_from_D = _best_threshold(D, v0, pause, x_c)
            # An error in D moves both thresholds the same way.
            variance = theta_a.stderr**2 + best.stderr**2 - 2 * from_D * best_from_D
            p_optimal = math.erfc(
                abs(theta_a.mean - best.mean) / math.sqrt(2 * variance)
            )
    caution = _caution(D, choice.steers, swamped, brief)
    return TrackFit(
        D,
        v0,
        pause,
        theta_a,
        stops,
        list(RULES)[odds.argmax()] if odds.max() > DECISIVE else None,
        probabilities,
        best,
        p_optimal,
        sums.chord * dt,
        found.shortest * dt,
        _verdict(stops, probabilities, p_optimal) + caution,
    )
