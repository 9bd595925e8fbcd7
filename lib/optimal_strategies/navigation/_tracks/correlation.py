"""D and the speed, from the decay of the heading correlation within walks (chapter 28).

Headings are those of chords of duration t_c. Between chords that do not touch, the
correlation at the lag s is G(s) = G_0 exp(-D (s - t_c/3)). Noise and wobble lower only
G_0, so the slope of log G gives D.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, stdtrit

from ..._validate import Array
from .pauses import Walk, ladder

MOST_BLOCKS = 60
WOBBLE_FRAMES = 6
GRID, SUBSTEPS = 47, 4


class Sums(NamedTuple):
    """Sums over pairs of chords, by block of frames and by lag."""

    chord: int
    lags: Array
    by_block: Array  # (block, quantity, lag): pairs, cosines, projected speeds
    by_track: Array


class Motion(NamedTuple):
    """The estimates from one length of chord, per frame."""

    D: float
    D_error: float
    speed: float
    speed_error: float
    noise: float  # σ_θ², the variance that wobble and tracking add to a heading
    apparent: Array  # at each lag, what D would be if there were no such noise


class Choice(NamedTuple):
    """A length of chord, and half of what doubling it would do to D and the speed."""

    sums: Sums
    steers: bool = False
    D_shift: float = 0.0
    speed_shift: float = 0.0


def student(samples: int) -> float:
    """Widens an error from few samples, so that two errors still cover 95%."""
    return float(stdtrit(samples - 1, 0.975)) / 1.96


def _sums(walks: list[Walk]) -> list[Sums]:
    """The sums for each length of chord that the walks have room for."""
    sizes = np.array([len(walk.position) for walk in walks])
    position = np.concatenate([walk.position for walk in walks])
    seen = np.concatenate([walk.seen for walk in walks])
    left = np.concatenate([np.arange(size)[::-1] for size in sizes])
    track = np.repeat([walk.track for walk in walks], sizes)
    found: list[Sums] = []
    for chord in ladder(sizes.max() / 4):
        first = chord + (chord + 1) // 2
        lags = np.unique(np.linspace(first, 2 * first, 7).round().astype(int))
        span = lags[-1] + chord
        room = np.maximum(sizes - span, 0).sum()
        if room < max(1.5 * span, (0.35 if found else 0.1) * len(position)):
            break
        velocity = (position[chord:] - position[:-chord]) / chord
        speed = np.abs(velocity)
        heading = velocity / np.where(speed > 0, speed, 1)
        whole = seen[chord:] & seen[:-chord]
        blocks = int(np.clip(room // (2 * span), 4, MOST_BLOCKS))
        block = np.minimum(np.cumsum(left >= span) * blocks // room, blocks - 1)
        tables = [np.zeros((n, 3, len(lags))) for n in (blocks, track[-1] + 1)]
        for j, lag in enumerate(lags):
            i = np.flatnonzero(
                whole[lag:] & whole[:-lag] & (left[: -lag - chord] >= lag + chord)
            )
            cosine = (heading[i] * heading[i + lag].conj()).real
            projected = cosine * (speed[i] + speed[i + lag]) / 2
            for table, group in zip(tables, (block[i], track[i]), strict=True):
                for k, weights in enumerate((None, cosine, projected)):
                    table[:, k, j] = np.bincount(group, weights, len(table))
        by_block, by_track = (table[table[:, 0, 0] > 0] for table in tables)
        total = by_block.sum(axis=0)
        # Once the correlation has sunk into its own noise, it seems to stop decaying.
        chance = min(2 * math.sqrt(chord / max(total[0].min(), 1)), 0.5) if found else 0
        # Every estimate that leaves out one block needs a positive correlation.
        if (
            len(by_block) > 2
            and ((total - by_block)[:, 1:] > 0).all()
            and (total[1] > max(chance, 0.1) * total[0]).all()
        ):
            found.append(Sums(chord, lags, by_block, by_track))
    return found


def effective_lags(chord: int, lags: Array, D: float, mean_time: float) -> Array:
    """-log G(s)/D, for noiseless chords within walks that a threshold ends.

    Such walks are cut short just when they turn most, so the rest look straighter
    than free diffusion. The triangle (6.15) is propagated by its sine modes between
    absorbing ends, and gathers the phase of each chord on the way (Feynman-Kac).
    """
    if mean_time > 1000 * lags[-1]:
        return lags - chord / 3
    a = math.sqrt(2 * D * mean_time)
    # The grid must resolve the spread within a chord.
    size = min(GRID + 2 * int(2 * math.sqrt(mean_time / chord)), 255)
    n = np.arange(1, size + 1)
    theta = a * (2 * n / (size + 1) - 1)
    modes = math.sqrt(2 / (size + 1)) * np.sin(np.pi * np.outer(n, n) / (size + 1))
    rates = D * (np.pi * n / (2 * a)) ** 2

    def diffuse(density: Array, time: float) -> Array:
        return (density @ modes * np.exp(-rates * time)) @ modes  # type: ignore[no-any-return]

    def along_chord(density: Array, sign: int) -> Array:
        phase = np.exp(sign * 1j * np.outer([1, 0], theta) / SUBSTEPS)
        for _ in range(SUBSTEPS):
            half = chord / SUBSTEPS / 2
            density = diffuse(diffuse(density, half) * phase, half)
        return density

    # Diffusion is symmetric in time, so the second chord is followed backwards.
    first = along_chord(a - np.abs(theta), 1)
    second = along_chord(np.ones(size), -1)
    both = np.array(
        [(diffuse(first, lag - chord) * second).sum(axis=1).real for lag in lags]
    )
    return -np.log(both[:, 0] / both[:, 1]) / D  # type: ignore[no-any-return]


def _line(total: Array, chord: int, lags: Array) -> Array:
    """D, the speed and -log G_0 from sums, which may have leading axes."""
    pairs, cosine, projected = np.moveaxis(total, -2, 0)
    decay, centred = -np.log(cosine / pairs), lags - lags.mean()
    D = decay @ centred / (centred @ centred)
    noise = decay.mean(axis=-1) - D * lags.mean()
    # A heading's noise shortens the projection on it by √G_0, and the correlation by
    # G_0. A chord is shorter than its arc by the share D t_c/6.
    speed = projected[..., 0] / cosine[..., 0] * np.exp(D * chord / 6 - noise / 2)
    return np.array([D, speed, noise])


def _jackknife(groups: Array, chord: int, lags: Array) -> Array:
    rest = groups.sum(axis=0) - groups
    if len(groups) < 3 or (rest <= 0).any():
        return np.zeros(3)
    spread = _line(rest, chord, lags).std(axis=1) * math.sqrt(len(groups) - 1)
    return spread * student(len(groups))  # type: ignore[no-any-return]


def _scatter(sums: Sums, frames: int) -> float:
    """The relative error of D that pure diffusion would leave."""
    return math.sqrt(2.7 * sums.lags[-1] / frames)


def _positive(D: float, error: float) -> float:
    """The mean of a Gaussian estimate, given that the truth is not negative."""
    if error == 0:
        return 0.0
    return D + error * math.sqrt(2 / math.pi) / float(erfcx(-D / error / math.sqrt(2)))


def motion(sums: Sums, frames: int, mean_time: float) -> Motion:
    """Fit the line, for a threshold with this `mean_time`, or a blind rule if inf."""
    total = sums.by_block.sum(axis=0)
    lags = sums.lags - sums.chord / 3
    for _ in range(2):
        guess = _line(total, sums.chord, lags)[0]
        # No threshold lies beyond π, and the lags hardly depend on a small one.
        if math.isfinite(mean_time):
            guess = np.clip(guess, 1e-3 / mean_time, np.pi**2 / 2 / mean_time)
        lags = effective_lags(sums.chord, sums.lags, guess, mean_time)
    D, speed, noise = _line(total, sums.chord, lags)
    errors = _jackknife(sums.by_block, sums.chord, lags)
    # Speeds drift slowly and animals differ, which only larger groups can show.
    merged = np.array([part.sum(axis=0) for part in np.array_split(sums.by_block, 8)])
    for groups in (merged[: len(sums.by_block)], sums.by_track):
        # The largest of several noisy errors is too large, so these are widened less.
        less = math.sqrt(student(max(len(groups), 3)))
        errors = np.maximum(errors, _jackknife(groups, sums.chord, lags) / less)
    D_error = max(errors[0], abs(D) * _scatter(sums, frames))
    # What the expansions leave out, and the part of a frame spent standing.
    neglected = speed * ((abs(D) * sums.chord + abs(noise)) / 40 + 0.2 / mean_time)
    decay = -np.log(total[1] / total[0])
    # A regular gait makes the line ripple, and the ripple can tilt it.
    ripple = np.std(decay - D * lags) / np.ptp(lags)
    D_error = math.hypot(D_error, 2 * ripple)
    apparent = decay / lags
    return Motion(
        _positive(D, D_error),
        D_error,
        speed,
        math.hypot(errors[1], neglected, speed * ripple * lags.mean()),
        max(noise, 0.0),
        apparent,
    )


def _early_decay(rungs: list[Sums], fits: list[Motion]) -> int | None:
    """The first clear decay too slow for a wobble: half survives twice the chord."""
    for i, fit in enumerate(fits[:-2]):
        clear = max(3 * fit.D_error, fit.apparent[0] / 2.5) < fit.D
        lasts = all(other.D > fit.D / 2 for other in fits[i + 1 : i + 3])
        if clear and lasts and rungs[i].chord >= WOBBLE_FRAMES:
            return i
    return None


def choose_chord(walks: list[Walk], mean_time: float, wanted: float | None) -> Choice:
    """The shortest chord that noise does not swamp, and that longer ones bear out.

    Over short lags a wobble looks like fast diffusion, and only longer lags expose
    it. Comparing each estimate with all the coarser ones is Lepski's method.

    If they show next to nothing of a decay that was clear and slow, the animal steers.
    The chord is then that of the early decay.
    """
    rungs = _sums(walks) if walks else []
    if not rungs:
        raise ValueError(
            "tracks must hold longer walks, with several frames in the time that "
            "the heading takes to change"
        )
    if wanted is not None:
        return Choice(min(rungs, key=lambda sums: abs(math.log(sums.chord / wanted))))
    frames = sum(len(walk.position) for walk in walks)
    fits = [motion(sums, frames, mean_time) for sums in rungs]
    # Whatever the rule, the truth lies between these two.
    blind = [motion(sums, frames, math.inf) for sums in rungs]
    scatter = np.array([_scatter(sums, frames) for sums in rungs])
    # Noise only adds to the apparent D, whose cube root is close to Gaussian.
    shrink = np.maximum(1 - scatter * 0.7 * 2 / 3, 0.1) ** 3
    ceiling = np.min([fit.apparent[-1] for fit in fits] / shrink)
    for i, fit in enumerate(fits):
        coarser = zip(fits[i + 1 :], blind[i + 1 :], scatter[i + 1 :], strict=True)
        if fit.apparent[0] <= 1.6 * ceiling and all(
            max(fit.D - high.D, low.D - fit.D) <= 2.5 * max(high.D_error, fit.D * share)
            for high, low, share in coarser
        ):
            break
    early = _early_decay(rungs, fits)
    late = min(fit.D + 2 * fit.D_error for fit in fits)
    if early is not None and late < fits[early].D / 4:
        return Choice(rungs[early], steers=True)
    twice = min(i + 2, len(rungs) - 1)
    shifts = [
        (each[twice].D - each[i].D, each[twice].speed - each[i].speed)
        for each in (fits, blind)
    ]
    return Choice(rungs[i], False, *np.abs(shifts).min(axis=0) / 2)
