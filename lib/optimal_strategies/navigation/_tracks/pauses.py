"""Split tracks into walks and pauses, at a resolution that their own noise sets."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..._validate import Array
from .frames import MAX_FRAMES, Clip, Mask, Points

# Shares of the walking speed.
SLOW = 0.33  # below which a frame may belong to a pause
STILL = 0.2  # the most that a pause may drift as a whole
UNSTEADY = 0.3  # the median change between successive speeds, once smoothed
JITTER = 0.13  # the error that tracking noise may leave in a smoothed velocity

PERSISTENT = 0.8  # the least median cosine between successive smoothed headings
RESOLUTION = 1.5  # the shortest pause that smoothing leaves visible, in its widths


class Walk(NamedTuple):
    """The frames between two pauses, or between a pause and a break in the film."""

    track: int
    position: Points
    seen: Mask
    fresh: bool  # it starts from a pause
    stops: bool  # it ends in one


class Split(NamedTuple):
    """The walks, the lengths of the pauses seen whole, and the typical smoothing."""

    walks: list[Walk]
    pauses: Array
    width: float
    shortest: float


def ladder(longest: float) -> Iterator[int]:
    """The whole numbers 1, 2, 3, 4, 6, 8, 11, ... up to `longest`."""
    rung = 1
    while rung <= longest:
        yield rung
        rung = max(rung + 1, round(rung * math.sqrt(2)))


def _runs(mask: Mask) -> list[list[int]]:
    """The start and the end, exclusive, of each run of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges.reshape(-1, 2).tolist()  # type: ignore[no-any-return]


def _velocity(position: Points, width: int) -> Points:
    """At each step, from the means of `width` positions after it and before it."""
    padded = np.pad(position, width - 1, "reflect", reflect_type="odd")
    total = np.concatenate([[0], np.cumsum(padded - padded[0])])
    second = total[2 * width :] - 2 * total[width:-width] + total[: -2 * width]
    return second / width**2  # type: ignore[no-any-return]


def _median_by_distance(values: Array, speed: Array) -> float:
    """A median in which frames count by the ground they cover, so pauses hardly do."""
    return float(np.quantile(values, 0.5, weights=speed, method="inverted_cdf"))


def _resolution(width: int, unsteady: float) -> tuple[int, float]:
    """A width and its shortest pause. Unsteady walkers falter for frames on end."""
    return width, max(RESOLUTION * width, 50 * min(unsteady, UNSTEADY), 2)


def _width(clips: list[Clip]) -> tuple[int, float] | None:
    """The least smoothing that makes a track's walking steady; None if it stands."""
    if not clips:
        return None
    kinks = np.concatenate([np.abs(np.diff(clip.position, 2)) for clip in clips])
    # For white noise of unit variance, nine tenths of the kinks are below 5.26.
    noise = np.quantile(kinks, 0.9) / 5.26
    best, least = None, math.inf
    for width in ladder(max(len(clip.position) for clip in clips) / 4):
        speeds = [np.abs(_velocity(clip.position, width)) for clip in clips]
        # A gait shows only across several frames, however precise the tracker is.
        apart = max(2 * width, 6)
        before = np.concatenate([speed[:-apart] for speed in speeds])
        after = np.concatenate([speed[apart:] for speed in speeds])
        speed = (before + after) / 2
        if not speed.any():
            return None
        if noise * math.sqrt(2 / width**3) > JITTER * _median_by_distance(speed, speed):
            continue
        change = np.abs(after - before) / np.where(speed > 0, speed, np.inf)
        unsteady = _median_by_distance(change, speed)
        if unsteady < UNSTEADY:
            return _resolution(width, unsteady)
        if unsteady < 0.8 * least:
            best, least = width, unsteady
        elif best is not None and width > 6 * best:
            break
    return None if best is None else _resolution(best, least)


def _stands(position: Points, slow: Mask, reach: float) -> list[list[int]]:
    """The runs of slow steps, joined where the animal has not moved between them."""
    stands: list[list[int]] = []
    for start, end in _runs(slow):
        if stands:
            first, last = stands[-1]
            place = position[first : last + 1].mean()
            since = position[last : start + 1], position[start : end + 1]
            if all(abs(points.mean() - place) < reach for points in since):
                stands[-1][1] = end
                continue
        stands.append([start, end])
    return stands


def _pauses(
    clip: Clip, slow: Mask, speed: float, width: int, shortest: float
) -> list[tuple[float, float]]:
    """When each pause starts and ends; infinite if that is outside the clip.

    Smoothing blurs the edges. So each is found from a frame that is safely outside,
    and the time needed to walk from there to the place of the pause.
    """
    position, seen = clip.position, np.flatnonzero(clip.seen)
    last = len(position) - 1
    stands = _stands(position, slow, speed * width)
    bounds = [0, *((a[1] + b[0]) // 2 for a, b in pairwise(stands)), last]
    pauses = []
    for (start, end), (low, high) in zip(stands, pairwise(bounds), strict=False):
        inside = position[start : end + 1]
        half = len(inside) // 2
        early, late = inside[:half].mean(), inside[-half:].mean()
        before = seen[np.searchsorted(seen, max(start - width, low), "right") - 1]
        after = seen[np.searchsorted(seen, min(end + width, high))]
        arrives = before + abs(early - position[before]) / speed
        leaves = after - abs(late - position[after]) / speed
        still = abs(late - early) < STILL * speed * (len(inside) - half)
        # A brief pause is told from a dip in speed by the brisk walking around it.
        clear = end - start > 4 * width or leaves - arrives < end - start + 0.9 * width
        if still and clear and leaves - arrives >= shortest:
            # Within a width of the clip's ends, jitter can pass for walking.
            begun, ended = start > width, end < last - width
            pauses.append(
                (arrives if begun else -math.inf, leaves if ended else math.inf)
            )
    return pauses


def _unbroken(clip: Clip, speed: float, width: int) -> Iterator[slice]:
    """Cut a clip at each gap through which the animal neither walked nor stood."""
    start = 0
    for first, end in _runs(~clip.seen):
        walked = abs(clip.position[end] - clip.position[first - 1]) / speed
        if end - first > 2 * width and width < walked < 0.6 * (end - first):
            yield slice(start, first)
            start = end
    yield slice(start, None)


def _walking_speed(clips: list[Clip], width: int) -> float:
    """The mean over chords like those that time a pause, whose noise it shares."""
    steps = np.concatenate([np.diff(clip.position) for clip in clips])
    position = np.cumsum(np.append(0, steps))
    smooth = np.abs(_velocity(position, width))
    typical = _median_by_distance(smooth, smooth)
    speeds = np.abs(position[width:] - position[:-width]) / width
    slowest = ndimage.minimum_filter1d(smooth, 2 * width + 1)[width // 2 :]
    clear = slowest[: len(speeds)] > SLOW * typical
    return float(speeds[clear].mean()) if clear.any() else typical


def _walks(track: int, clip: Clip, pauses: list[tuple[float, float]]) -> Iterator[Walk]:
    edges = np.array([0.0, *np.ravel(pauses), len(clip.position) - 1.0])
    for i, (start, end) in enumerate(edges.reshape(-1, 2)):
        if math.isfinite(start) and math.isfinite(end) and end > start:
            frames = slice(round(start), round(end) + 1)
            fresh, stops = i > 0, i < len(pauses)
            yield Walk(track, clip.position[frames], clip.seen[frames], fresh, stops)


def _split_at(tracks: list[list[Clip]], scales: dict[int, tuple[int, float]]) -> Split:
    """Split each track that has a scale: a width, and a shortest pause."""
    usual, brief = np.median(list(scales.values()), axis=0).tolist()
    walks: list[Walk] = []
    lengths = []
    for track, (width, least) in scales.items():
        # One short track may look steadier than it is.
        room = max(len(clip.seen) for clip in tracks[track]) // 4
        width, least = min(max(width, int(usual)), room), max(least, brief)
        speed = _walking_speed(tracks[track], width)
        for whole in tracks[track]:
            for part in _unbroken(whole, speed, width):
                clip = Clip(whole.position[part], whole.seen[part])
                slow = np.abs(_velocity(clip.position, width)) < SLOW * speed
                pauses = _pauses(clip, slow, speed, width, least)
                lengths += [b - a for a, b in pauses if math.isfinite(b - a)]
                walks += _walks(track, clip, pauses)
    return Split(walks, np.array(lengths), usual, brief)


def _persists(walks: list[Walk], width: int) -> bool:
    """Whether walking is still straight at this width, so cannot pass for a pause."""
    smooth = [_velocity(w.position, width) for w in walks if len(w.seen) > 4 * width]
    turns = np.concatenate(
        [[], *(v[2 * width :] * v[: -2 * width].conj() for v in smooth)]
    )
    return len(turns) > 4 * width and np.median(np.cos(np.angle(turns))) > PERSISTENT


def split(tracks: list[list[Clip]], shortest: float | None) -> Split:
    """Find the pauses of at least `shortest` frames, or else all that can be seen.

    An animal that fidgets or turns on the spot looks still only once it is smoothed
    more than its walking needs. So the width is doubled up to three times, if that
    finds clearly more time spent in pauses, or mends pauses that were in pieces.
    """
    scales = {i: found for i, clips in enumerate(tracks) if (found := _width(clips))}
    if not scales:
        raise ValueError("tracks must show walking that stands out from the jitter")
    widest = MAX_FRAMES
    if shortest is not None:
        widest = max(int(min(shortest / RESOLUTION, widest)), 1)
        scales = {i: (min(width, widest), shortest) for i, (width, _) in scales.items()}
    best = finest = _split_at(tracks, scales)
    frames = sum(len(walk.seen) for walk in finest.walks)
    for width in (factor * int(finest.width) for factor in (2, 4, 8)):
        if width > widest or not _persists(finest.walks, width):
            break
        wider = _split_at(
            tracks,
            {
                i: (max(own, width), max(least, RESOLUTION * width))
                for i, (own, least) in scales.items()
            },
        )
        gained = wider.pauses.sum() - best.pauses.sum()
        fewer = len(wider.pauses) < len(best.pauses)
        if gained > (0 if fewer else best.pauses.sum() / 10 + frames / 100):
            best = wider
    return best
