"""Check a user's tracks, and put them on one grid of equally spaced frames."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ... import _validate
from ..._validate import Array

Points = NDArray[np.complex128]
Mask = NDArray[np.bool_]

MAX_FRAMES = 10**7
FEWEST_FRAMES = 12
LONGEST_GAP = 500


class Clip(NamedTuple):
    """An unbroken stretch of film: x + iy, interpolated where it was not `seen`."""

    position: Points
    seen: Mask


def _columns(name: str, track: Any) -> tuple[Array, Points]:
    """The times and positions of the frames that were not lost."""
    try:
        t, x, y = track
    except (TypeError, ValueError):
        raise ValueError(
            f"{name} must be three arrays (t, x, y); "
            "tracks is a list of them, even for one track"
        ) from None
    t, x, y = (
        _column(f"{c} of {name}", v) for c, v in zip("txy", (t, x, y), strict=True)
    )
    if not len(t) == len(x) == len(y):
        raise ValueError(
            f"t, x and y of {name} must have one length, "
            f"got {len(t)}, {len(x)} and {len(y)}"
        )
    kept = ~np.isnan(t + x + y)
    t, position = t[kept], x[kept] + 1j * y[kept]
    if (np.diff(t) < 0).any():
        raise ValueError(f"t of {name} must increase; give each track its own arrays")
    new = np.diff(t, prepend=-np.inf) > 0
    if 2 * new.sum() < len(t):
        raise ValueError(f"t of {name} must increase, but most of its times repeat")
    return t[new], position[new]


def _column(name: str, values: Any) -> Array:
    clean = _validate._floats(name, values)
    if clean.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, got shape {clean.shape}")
    clean[np.ma.getmaskarray(values) if np.ma.isMA(values) else False] = np.nan
    _validate.array(name, clean[~np.isnan(clean)], -1e50, 1e50)
    return clean


def _interval(t: Array) -> float:
    """The time between frames, though some are lost and the times are rounded."""
    steps = np.diff(t)
    usual = np.quantile(steps, 0.25, method="lower")
    return float(steps[steps < 1.75 * usual].mean())


def _leaps(t: Array, position: Points) -> Mask:
    """The steps that are far too fast for the animal, and so are the tracker's."""
    speed = np.abs(np.diff(position)) / np.diff(t)
    moving = speed[speed > 0]
    return speed > (6 * np.quantile(moving, 0.9) if len(moving) else 0)


def _clips(t: Array, position: Points) -> list[Clip]:
    """Drop stray and held points, cut at leaps and very long gaps, and resample."""
    x, y = (
        ndimage.median_filter(c, 7, mode="nearest")
        for c in (position.real, position.imag)
    )
    stray = np.abs(position - (x + 1j * y))
    steps = np.abs(np.diff(position))
    if steps.any():
        far = 4 * np.quantile(steps[steps > 0], 0.75)
        # A tracker that has lost the animal may repeat a position, and then catch up.
        moves = np.flatnonzero(steps)
        following = steps[moves].take(
            moves.searchsorted(np.arange(len(steps))), mode="clip"
        )
        held = np.append(False, (steps == 0) & (following > far))
        kept = (stray <= far) & ~held
        t, position = t[kept], position[kept]
    cuts = 1 + np.flatnonzero(_leaps(t, position) | (np.diff(t) > LONGEST_GAP))
    clips = []
    for times, points in zip(np.split(t, cuts), np.split(position, cuts), strict=True):
        frames = np.rint(times - times[0]).astype(int)
        if min(len(times), frames[-1] + 1) >= FEWEST_FRAMES:
            seen = np.bincount(frames) > 0
            grid = times[0] + np.arange(len(seen))
            clips.append(Clip(np.interp(grid, times, points), seen))
    return clips


def read(tracks: Any) -> tuple[float, list[list[Clip]]]:
    """The time between frames, that of the slowest camera, and each track's clips."""
    if isinstance(tracks, (str, bytes, dict)) or not np.iterable(tracks):
        raise TypeError(
            f"tracks must be a list of (t, x, y), got {type(tracks).__name__}"
        )
    columns = [_columns(f"tracks[{i}]", track) for i, track in enumerate(tracks)]
    columns = [(t, position) for t, position in columns if len(t) >= FEWEST_FRAMES]
    if not columns:
        raise ValueError(
            f"tracks must hold a track with at least {FEWEST_FRAMES} positions"
        )
    dt = max(_interval(t) for t, _ in columns)
    frames = sum(np.minimum(np.diff(t) / dt, LONGEST_GAP).sum() for t, _ in columns)
    if frames > MAX_FRAMES:
        raise ValueError(
            f"tracks must span at most {MAX_FRAMES:,} frames, got {frames:,.0f}"
        )
    return dt, [_clips((t - t[0]) / dt, z - z[0]) for t, z in columns]
