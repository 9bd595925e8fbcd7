"""fit_tracks on films from a simulator that shares nothing with the library."""

import numpy as np
import pytest
from scipy import optimize, signal

from optimal_strategies import navigation

FINE = 4  # steps of the simulation in a frame


def coloured(rng, size, steps):
    """Gaussian noise of unit variance, with a correlation time of so many steps."""
    keep = np.exp(-1 / steps)
    kicks = rng.normal(size=size) * np.sqrt(1 - keep**2)
    return signal.lfilter([1], [1, -keep], kicks, zi=[keep * rng.normal()])[0]


def headings(rng, size, step, D, rule, a, pause, pause_spread):
    """The heading at each fine step, or NaN in a pause. Walks average a²/2D."""
    mean, kick = a**2 / (2 * D) / step, np.sqrt(2 * D * step)
    parts, total = [], 0
    while total < size:
        length = {"clock": mean, "poisson": rng.exponential(mean)}.get(rule, 12 * mean)
        theta = np.cumsum(
            rng.normal(0, kick, size if rule is None else int(length) + 1)
        )
        if rule == "threshold":  # with the continuity correction of chapter 7
            theta = theta[
                : np.argmax(np.append(np.abs(theta), a) > a - 0.5826 * kick) + 1
            ]
        stand = pause * (1 + pause_spread * rng.uniform(-1, 1)) / step
        parts += [theta, np.full(int(stand + rng.random()), np.nan)]
        total += len(theta) + len(parts[-1])
    return np.concatenate(parts)[:size]


def film(
    seed,
    rule="threshold",
    *,
    tracks=6,
    duration=100.0,
    D=0.05,
    v0=30.0,
    a=1.0,
    pause=2.0,
    pause_spread=0.0,
    dt=0.04,
    wobble=0.47,
    wobble_time=0.05,
    steering_time=None,
    sway=0.0,
    surge=0.0,
    jitter=0.3,
    pixels=True,
    lost=0.03,
    burst=1,
    hold=False,
    fidget=0.0,
):
    """Tracks in pixels and seconds. v0 is the mean speed along the smooth heading."""
    rng, step, frames = np.random.default_rng(seed), dt / FINE, round(duration / dt)
    size, found = FINE * frames, []
    for _ in range(tracks):
        theta = headings(rng, size, step, D, rule, a, pause, pause_spread)
        if steering_time:
            theta = coloured(rng, size, steering_time / step) * np.sqrt(
                D * steering_time
            )
        walking = ~np.isnan(theta)
        along = np.exp(1j * (np.nan_to_num(theta) + rng.uniform(0, 7)))
        shake = np.exp(
            1j * wobble * coloured(rng, size, wobble_time / step) + wobble**2 / 2
        )
        pace = np.exp(surge * coloured(rng, size, 2 / step) - surge**2 / 2)
        stride = np.cumsum(2 * np.pi * step + rng.normal(0, np.sqrt(step), size))
        gait = sway * (np.sin(2 * stride) + 1j * np.sin(stride))
        z = np.cumsum(v0 * step * walking * pace * along * (shake + gait))[::FINE]
        if fidget:
            sideways = coloured(rng, frames, 0.2 / dt) + 1j * coloured(
                rng, frames, 0.2 / dt
            )
            z += fidget * sideways * ~walking[::FINE]
        z += 500 + jitter * (rng.normal(size=frames) + 1j * rng.normal(size=frames))
        z = z.round() if pixels else z
        gone = (
            np.convolve(rng.random(frames) < lost / burst, np.ones(burst), "same") > 0
        )
        last_seen = np.maximum.accumulate(np.where(gone, 0, np.arange(frames)))
        z[gone] = z[last_seen[gone]] if hold else complex(np.nan, np.nan)
        found.append((dt * np.arange(frames), z.real, z.imag))
    return found


def best_threshold(D, pause):
    """Maximise progress over time for one cycle, with no use of the library."""
    return optimize.minimize_scalar(
        lambda a: -(1 - np.cos(a)) / (a**2 / 2 + D * pause), bounds=(0, np.pi)
    ).x


def agrees(fit, **truth):
    return all(
        getattr(fit, name).agrees_with(value, 3.5) for name, value in truth.items()
    )


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"v0": 8.0},
        {"v0": 120.0, "wobble_time": 0.15},
        {"wobble": 0.0, "jitter": 0.0, "pixels": False, "lost": 0.0},
        {"jitter": 1.0, "v0": 20.0},
        {"sway": 0.6, "wobble": 0.3, "surge": 0.25, "tracks": 20},
        {"lost": 0.35},
        {"lost": 0.15, "burst": 25},
        {"lost": 0.08, "burst": 15, "hold": True},
        {"fidget": 2.0},
        {"fidget": 1.2, "v0": 40.0},
        {"fidget": 1.5, "v0": 40.0},
        {"tracks": 40, "duration": 20.0},
        {"tracks": 1, "duration": 600.0},
        {"D": 0.4, "a": 1.6, "pause": 1.0, "pause_spread": 0.4},
        {"D": 0.2, "a": 2.6},
    ],
    ids=str,
)
def test_a_threshold_walker_is_recovered(changes):
    model = {"D": 0.05, "v0": 30.0, "pause": 2.0, "a": 1.0} | changes
    fit = navigation.fit_tracks(film(1, **model))
    assert agrees(
        fit, D=model["D"], v0=model["v0"], pause=model["pause"], theta_a=model["a"]
    )
    assert fit.D.stderr < 0.4 * model["D"] and fit.theta_a.stderr < 0.1 * model["a"]
    assert (
        fit.v0.stderr < 0.05 * model["v0"] and fit.pause.stderr < 0.05 * model["pause"]
    )
    assert fit.rule == "threshold"


@pytest.mark.parametrize("rule", ["clock", "poisson"])
def test_blind_rules_are_told_from_a_threshold(rule):
    fit = navigation.fit_tracks(film(2, rule, tracks=12))
    assert fit.rule == rule and "threshold is rejected" in fit.verdict
    assert agrees(fit, D=0.05, v0=30.0, pause=2.0)
    assert fit.best_theta_a is None and fit.p_optimal is None


@pytest.mark.compiled
def test_error_bars_are_calibrated():
    a = best_threshold(0.05, 2.0)
    fits = [
        navigation.fit_tracks(film(seed, a=a, tracks=4, pause_spread=0.4))
        for seed in range(40)
    ]
    for name, truth in {"D": 0.05, "v0": 30.0, "pause": 2.0, "theta_a": a}.items():
        found = [getattr(fit, name) for fit in fits]
        scores = np.array([(each.mean - truth) / each.stderr for each in found])
        assert 0.6 < np.sqrt(np.mean(scores**2)) < 1.35, name
    assert sum(fit.p_optimal < 0.05 for fit in fits) <= 5


def test_a_pause_costs_the_net_speed_and_not_the_walking_speed():
    D, pause = 0.3, 4.0
    a = best_threshold(D, pause)
    mistaken = navigation.solve_infinite_horizon(
        navigation.Beetle(D, 1.0, pause)
    ).theta_a
    right, wrong = (
        navigation.fit_tracks(film(3, D=D, pause=pause, a=each, tracks=12))
        for each in (a, mistaken)
    )
    assert right.best_theta_a.agrees_with(a) and right.p_optimal > 0.01
    assert wrong.p_optimal < 1e-6 and "differs from the optimal" in wrong.verdict


def test_a_further_cost_widens_the_best_threshold():
    beetle = navigation.Beetle(0.05, 30.0, 100.0, pause=2.0)
    a = navigation.solve_infinite_horizon(beetle).theta_a
    tracks = film(4, a=a, duration=300.0)
    assert navigation.fit_tracks(tracks, x_c=100.0).p_optimal > 0.01
    assert navigation.fit_tracks(tracks).p_optimal < 1e-4


@pytest.mark.parametrize(
    "changes", [{}, {"sway": 0.6, "surge": 0.25}, {"v0": 6.0}], ids=str
)
def test_tracks_without_pauses_have_no_threshold(changes):
    fit = navigation.fit_tracks(film(5, None, **changes))
    assert agrees(fit, D=0.05, v0=changes.get("v0", 30.0))
    assert fit.pause is fit.theta_a is fit.rule is fit.p_optimal is None
    assert "no threshold to fit" in fit.verdict


def test_a_correlation_that_has_sunk_into_its_noise_is_not_fitted():
    fit = navigation.fit_tracks(film(6, None, D=0.25))
    assert agrees(fit, D=0.25, v0=30.0) and fit.D.stderr < 0.05


def test_pauses_too_brief_to_see_leave_a_wide_error():
    fit = navigation.fit_tracks(film(1, dt=0.2, pause=0.6, pause_spread=0.5))
    assert agrees(fit, D=0.05) and "probably missed" in fit.verdict


def test_standing_at_the_ends_of_a_track_is_no_pause():
    tracks = [
        (np.arange(len(t) + 200) / 25, np.pad(x, 100, "edge"), np.pad(y, 100, "edge"))
        for t, x, y in film(6, None, lost=0.0)
    ]
    fit = navigation.fit_tracks(tracks)
    assert fit.stops == 0 and agrees(fit, D=0.05, v0=30.0)


def test_an_animal_that_steers_is_not_taken_for_one_without_noise():
    fit = navigation.fit_tracks(
        film(7, None, steering_time=6.0, tracks=12, duration=150.0)
    )
    assert 0.025 < fit.D.mean < 0.06 and "steer" in fit.verdict


def test_halts_of_an_animal_that_steers_are_not_taken_for_a_threshold():
    rng, tracks = np.random.default_rng(0), []
    for t, x, y in film(8, None, steering_time=2.0, D=0.1, tracks=10, lost=0.0):
        repeats = np.ones(len(t), int)
        repeats[np.cumsum(rng.gamma(1.5, 120, 8)).astype(int) % len(t)] = 50
        tracks.append(
            (np.arange(repeats.sum()) / 25, x.repeat(repeats), y.repeat(repeats))
        )
    assert navigation.fit_tracks(tracks).probabilities["threshold"] < 0.01


@pytest.mark.parametrize(("second", "pixel"), [(1e3, 1e-6), (1 / 3600, 1e9)])
def test_units_origin_and_orientation_do_not_matter(second, pixel):
    tracks = film(9, tracks=3)
    fit = navigation.fit_tracks(tracks)
    other = navigation.fit_tracks(
        [(second * (t + 1e4), pixel * y, -pixel * x) for t, x, y in tracks]
    )
    np.testing.assert_allclose(
        [
            other.D.mean * second,
            other.v0.mean * second / pixel,
            other.pause.mean / second,
            other.theta_a.mean,
        ],
        [fit.D.mean, fit.v0.mean, fit.pause.mean, fit.theta_a.mean],
        rtol=1e-3,
    )


def test_lost_frames_may_be_nan_masked_or_left_out():
    tracks = film(10, tracks=2)
    dropped = [np.array(track)[:, ~np.isnan(track[1])] for track in tracks]
    masked = [
        (t, np.ma.array(np.nan_to_num(x), mask=np.isnan(x)), np.nan_to_num(y))
        for t, x, y in tracks
    ]
    fit = navigation.fit_tracks(tracks)
    assert navigation.fit_tracks(dropped) == fit == navigation.fit_tracks(masked)


def test_the_faults_of_a_tracker_are_survived():
    rng, tracks = np.random.default_rng(0), []
    for t, x, y in film(11, dt=1 / 30, tracks=8):
        x[rng.integers(len(t), size=20)] = 0  # stray detections
        y[2000:] += 300  # a lasting jump
        x[1::12], y[1::12] = x[::12], y[::12]  # repeated frames
        t[1000:] += 1e6  # a break in the film
        tracks.append((t.round(2), x, y))
    t, x, y = tracks[0]
    tracks += [
        (t, *rng.normal(0, 0.5, (2, len(t))).round()),
        (t, x * np.nan, y),
        (t[:3], x[:3], y[:3]),
    ]
    fit = navigation.fit_tracks(tracks)
    assert (
        agrees(fit, D=0.05, v0=30.0, pause=2.0, theta_a=1.0) and fit.rule == "threshold"
    )


def test_cameras_and_speeds_may_differ_between_tracks():
    fit = navigation.fit_tracks(film(12, v0=15.0, dt=0.02) + film(13, v0=60.0))
    assert agrees(fit, D=0.05, v0=37.5, pause=2.0, theta_a=1.0)
    assert fit.v0.stderr > 5  # the scatter between the animals


@pytest.mark.parametrize("duration", [3.0, 10.0, 30.0])
def test_one_short_track_gives_wide_errors_and_no_rule(duration):
    for seed in range(8):
        fit = navigation.fit_tracks(film(seed, tracks=1, duration=duration))
        assert agrees(fit, D=0.05, v0=30.0) and fit.D.stderr > 0.01 and fit.rule is None


def test_a_straight_line_has_no_noise():
    t = np.arange(200.0)
    fit = navigation.fit_tracks([(t, 3 * t, 4 * t)])
    assert fit.D.mean < 1e-12 and fit.v0.mean == pytest.approx(5)


def test_the_scales_can_be_set():
    tracks = film(14, "clock")
    assert navigation.fit_tracks(tracks, shortest_pause=3.0).stops == 0
    assert navigation.fit_tracks(tracks, chord=1.0).chord == pytest.approx(1.0, rel=0.2)


T = np.arange(100.0)


@pytest.mark.parametrize(
    ("tracks", "message"),
    [
        ([], "at least 12 positions"),
        ((T, T, T), "even for one track"),
        ([(T, T, T[1:])], "one length"),
        ([(T[::-1], T, T)], "must increase"),
        ([(0 * T, T, T)], "must increase"),
        ([(T, T + np.inf, T)], r"x of tracks\[0\]"),
        ([(T, T, np.ones((100, 2)))], "one-dimensional"),
        ([(T, 0 * T, 0 * T)], "must show walking"),
        ([(T, *np.random.default_rng(0).normal(size=(2, 100)))], "must show walking"),
        ([(np.cumsum(np.tile([1.0, 400.0], 30_000)),) * 3], "at most 10,000,000"),
    ],
)
def test_bad_tracks_are_refused(tracks, message):
    with pytest.raises(ValueError, match=message):
        navigation.fit_tracks(tracks)
