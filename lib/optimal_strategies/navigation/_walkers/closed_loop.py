"""Tabulate a diffusion under a policy, on an even grid, for the kernel in `heun`."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._validate import Array
from ..diffusion import CONTROLLED, Diffusion, Sampler, into_domain
from . import heun
from .decisions import Decisions

# Cells along each coordinate and along time, from the first grid to the finest, by the
# number of coordinates and by whether anything depends on the time.
GRIDS = {
    (1, False): [(2**10, 0), (2**12, 0), (2**14, 0), (2**16, 0), (2**20, 0)],
    (1, True): [(512, 256), (1024, 512), (2048, 1024)],
    (2, False): [(256, 0), (512, 0), (1024, 0)],
    (2, True): [(64, 32), (128, 64), (128, 128)],
}
_SCAN = 2**16
_BISECTIONS = 24
_SLICES = 32  # of the time between two sheets, where a term jumps
_FAR = 1e3  # the gap at a time when the policy resets nowhere


class Tables(NamedTuple):
    """The tables, indexed by term, time, y and x. Absent axes have one entry."""

    motion: Array
    jumps: Array
    kept: tuple[bool, bool]
    low: Array  # the least value of each of the motion's terms
    high: Array
    at_jumps: float  # the longest step beside a jump in D, or 0


class ClosedLoop:
    """A diffusion, the policy that steers it, and how long they run."""

    def __init__(
        self,
        process: Diffusion,
        decisions: Decisions,
        duration: float,
        pause: float = 0.0,
        period: float = math.inf,
        poisson: bool = False,
    ) -> None:
        self.process, self.decisions, self.duration = process, decisions, duration
        self.pause, self.period, self.poisson = pause, period, poisson
        self.sampler = Sampler(process, duration)
        ends = np.reshape(process.domain, (-1, 2))
        self.low, self.high = ends[:, :1], ends[:, 1:]
        self.periodic = np.ravel(process.periodic).tolist()
        self.timed = decisions.timed or any(
            "t" in names
            for name, names in self.sampler.arguments.items()
            if name != "final_reward"
        )
        self.grids = GRIDS[process.dimension, self.timed]
        if process.dimension == 1 and not self.timed:
            least = self._cells_to_resolve()
            self.grids = [grid for grid in self.grids if grid[0] >= least]

    def _cells_to_resolve(self) -> int:
        """The fewest cells that show all that a fine scan of a line does.

        A small table stays in the processor's cache, which makes steps much quicker.
        """
        x = self.to_states(np.linspace(0.0, 1.0, _SCAN + 1)[None])
        resets, *controls = self.decisions(x, 0.0)
        chosen = dict(zip(self.process.controls, controls, strict=True))
        terms = [self.sample(name, x, 0.0, chosen) for name in CONTROLLED]
        narrowest = np.diff(np.flatnonzero(np.diff(resets))).min(initial=_SCAN)
        for cells, _ in self.grids:
            k = _SCAN // cells
            if k == 1 or (
                narrowest > 8 * k
                and all(
                    np.abs(np.interp(x[0], x[0, ::k], term[::k]) - term).max()
                    <= 1e-5 * span
                    for term in terms
                    if (span := np.ptp(term))
                )
            ):
                break
        return cells

    def to_states(self, unit: Array) -> Array:
        """States from coordinates in [0, 1], with a row for each coordinate."""
        return (self.low + unit * (self.high - self.low)).clip(self.low, self.high)

    def to_unit(self, x: Array) -> Array:
        return (x - self.low) / (self.high - self.low)

    def sample(self, name: str, x: Array, t: Any, controls: Any = None) -> Array:
        return self.sampler(name, x if len(x) == 2 else x[0], t, controls)

    def tabulate(self, cells: int, sheets: int, steps: Array | None = None) -> Tables:
        """The tables with `cells` along each coordinate and `sheets` along time.

        `steps` are the lengths of steps at the nodes, if those are chosen already.
        """
        count, size = self.process.dimension, self.high - self.low
        shape = sheets + 1, cells + 1 if count == 2 else 1, cells + 1
        sheet, row, column = np.indices(shape).reshape(3, -1)
        unit = np.array([column, row][:count]) / cells
        x, t = self.to_states(unit), sheet / max(sheets, 1) * self.duration
        repeats = 1 if self.decisions.timed else sheets + 1
        asked = len(t) // repeats
        resets, *controls = np.tile(self.decisions(x[:, :asked], t[:asked]), repeats)
        chosen = dict(zip(self.process.controls, controls, strict=True))
        inside = resets.astype(bool).reshape(shape)

        motion = np.zeros((heun.MOTION_TERMS, len(t)))
        D = self.sample("D", x, t, chosen) / size**2
        integrated = [*range(heun.DRIFT, heun.DRIFT + count), heun.REWARD]
        motion[integrated] = self._drift_and_reward(x, t, chosen)
        motion[heun.NOISE :][:count] = np.sqrt(2 * D)
        sudden, shifts = self._jumps_in_time(motion[integrated], x, t, shape)
        # Any clock is valid. This one is kept from stalling where the noise vanishes.
        rate = D.sum(axis=0) / (D.max() or 1.0)
        motion[heun.PACE] = 1 / np.maximum(rate, 1e-3)

        jumps = np.zeros((heun.JUMP_TERMS, len(t)))
        edge, gap = self._edges(inside, unit, t)
        motion[heun.GAP] = gap.ravel()
        if inside.any():
            slopes = np.array([np.gradient(gap, axis=2 - k) for k in range(count)])
            length = np.sqrt((slopes**2).sum(axis=0))
            normal = slopes / np.where(length > 0, length, 1.0)
            jumps[heun.NORMAL :][:count] = normal.reshape(count, -1)
        # Nodes outside the region and next to it take the values just within its edge,
        # since the price may jump there.
        used = (gap.ravel() < _FAR) | (self.period < math.inf)
        origin = np.where(motion[heun.GAP] > -1 / cells, edge, unit)
        kept = self._fill_jumps(jumps, used, self.to_states(origin[:, used]), t[used])

        if steps is None:
            steps = self._steps(motion.reshape(-1, *shape), inside, sudden)
        motion[heun.STEP] = steps.ravel()
        beside = self._beside_jumps(motion[heun.PACE].reshape(shape))
        for term, shift in zip(integrated, shifts, strict=True):
            _centre_chords(motion[term].reshape(shape))
            motion[term] += shift.ravel()
        return Tables(
            motion.reshape(-1, *shape), jumps.reshape(-1, *shape), kept,
            motion.min(axis=1), motion.max(axis=1), steps[beside].max(initial=0.0),
        )  # fmt: skip

    def _drift_and_reward(self, x: Array, t: Array, controls: Any) -> Array:
        drift = self.sample("drift", x, t, controls) / (self.high - self.low)
        return np.vstack([drift, self.sample("reward", x, t, controls)])

    def _jumps_in_time(
        self, terms: Array, x: Array, t: Array, shape: tuple[int, ...]
    ) -> tuple[Any, Array]:
        """The nodes after which `terms` jump, and shifts that keep their integrals.

        A table alone would put every jump half way between two sheets.
        """
        terms = terms.reshape(-1, *shape)
        rises, span = np.diff(terms, axis=1), np.ptp(terms, (1, 2, 3), keepdims=True)
        sudden, shifts = np.zeros(shape, bool), np.zeros_like(terms)
        sudden[:-1] = (np.abs(rises) > span / 20).any(axis=0)
        if sudden.any():
            nodes, link = np.flatnonzero(sudden), self.duration / (shape[0] - 1)
            mean = np.zeros((len(terms), len(nodes)))
            for fraction in (np.arange(_SLICES) + 0.5) / _SLICES:
                at = x[:, nodes], t[nodes] + fraction * link
                rows = zip(self.process.controls, self.decisions(*at)[1:], strict=True)
                mean += self._drift_and_reward(*at, dict(rows)) / _SLICES
            shifts[:, sudden] = (
                mean - terms[:, sudden] - rises[:, sudden[:-1]] / 2
            ) / 2
            shifts += np.roll(shifts, 1, axis=1)
            shifts[:, [0, -1]] *= 2  # The first and last sheets have half the weight.
        return sudden, shifts

    def _fill_jumps(
        self, jumps: Array, used: Any, x: Array, t: Array
    ) -> tuple[bool, bool]:
        """Enter the cost and target of resets from `x`; say which entries they keep."""
        if not used.any():
            return True, True
        jumps[heun.COST, used] = cost = self.sample("cost", x, t)
        if np.isinf(cost).any():
            where = x[:, np.isinf(cost).argmax()].round(10).tolist()
            raise ValueError(f"policy resets at x = {where}, where the cost is inf")
        target = np.atleast_2d(self.sample("x_reset", x, t))
        landing = self.to_unit(into_domain(self.process, target, "x_reset"))
        jumps[heun.TARGET : heun.TARGET + len(x), used] = landing
        kept = [*(target == x).all(axis=1).tolist(), True]
        return kept[0], kept[1]

    def _distance(self, first: Array, second: Array) -> Array:
        offset = first - second
        offset -= np.array(self.periodic)[:, None] * np.rint(offset)
        return np.asarray(np.sqrt((offset**2).sum(axis=0)))

    def _edges(self, inside: Any, unit: Array, t: Array) -> tuple[Array, Array]:
        """Each node's nearest point on the reset region's edge, and signed distance."""
        from scipy.ndimage import distance_transform_edt

        edge, gap = unit.copy(), np.where(inside, -1.0, _FAR)
        nodes = np.arange(inside.size).reshape(inside.shape)
        # Bisect every link of the grid that has one end inside.
        wraps = [*self.periodic, False][1::-1]
        ends, seams = [], [np.empty((2, 0), int)]
        for axis in (1, 2):
            before, after = np.delete(nodes, -1, axis), np.delete(nodes, 0, axis)
            cut = np.diff(inside, axis=axis)
            ends.append([before[cut], after[cut]])
            if wraps[axis - 1]:  # The edge may also lie where the two ends meet.
                seam = np.array([nodes.take(0, axis), nodes.take(-1, axis)])
                seams.append(seam[:, inside.take(0, axis) != inside.take(-1, axis)])
        links = sum(len(before) for before, _ in ends)
        a, b = np.concatenate([*ends, *seams], axis=1)
        if not len(a):
            return edge, gap
        a, b = np.where(inside.flat[a], [a, b], [b, a])
        inner, outer = unit[:, a], unit[:, b]
        outer[:, links:] = inner[:, links:]
        inwards = inner - outer
        for _ in range(_BISECTIONS):
            middle = (inner + outer) / 2
            resets = self.decisions(self.to_states(middle), t[a])[0] > 0
            inner, outer = np.where(resets, [middle, outer], [inner, middle])
        inner += 1e-5 * inwards  # to be clear of a jump in the price at the very edge
        beside, points = np.concatenate([a, b]), np.tile(inner, 2)
        order = np.argsort(-self._distance(points, unit[:, beside]))
        edge[:, beside[order]] = points[:, order]  # The nearest is written last.
        away = np.ones(inside.shape, bool)
        away.flat[beside] = False

        half = inside.shape[2] // 2
        padding = [(half * wrap, half * wrap) for wrap in wraps]
        core = tuple(
            slice(p, p + n) for (p, _), n in zip(padding, nodes[0].shape, strict=True)
        )
        for sheet in np.flatnonzero(~away.all(axis=(1, 2))):
            here = nodes[sheet].ravel()
            nearest = distance_transform_edt(
                np.pad(away[sheet], padding, "wrap"),
                return_distances=False,
                return_indices=True,
            )
            source = np.pad(nodes[sheet], padding, "wrap")[tuple(nearest)][core]
            edge[:, here] = edge[:, source.ravel()]
            distance = self._distance(edge[:, here], unit[:, here]).reshape(
                source.shape
            )
            gap[sheet] = np.where(inside[sheet], -distance, distance)
        return edge, gap

    def rises(self, table: Array, coordinate: int) -> Array:
        """The size of the change from each node to the next, across a seam too."""
        axis, beyond = -1 - coordinate, [0 if self.periodic[coordinate] else -1]
        return np.abs(np.diff(table, axis=axis, append=table.take(beyond, axis)))

    def _steps(self, motion: Array, inside: Any, sudden: Any) -> Array:
        """At each node, about the longest step that is not grossly wrong."""
        from scipy.ndimage import maximum_filter

        count, cells = self.process.dimension, inside.shape[2] - 1
        drift, spread = motion[heun.DRIFT :][:count], motion[heun.NOISE :][:count]
        modes = ["wrap" if wrap else "nearest" for wrap in self.periodic[::-1]]
        axes = (-2, -1)[-count:]

        def to_cover(distance: Any, noise: Array, speed: Array) -> Array:
            slowest = np.maximum((2 * noise / distance) ** 2, speed / distance)
            return np.asarray(1 / slowest.max(axis=0))

        # The largest values in blocks of 1, 2, 4, ... cells, at any time.
        slopes = [self.rises(drift, k) for k in range(count)]
        pyramid = [np.array([spread, drift, -drift, *slopes]).max(axis=2)]
        for _ in range(cells.bit_length() - 1):
            blocks, stride = pyramid[-1], min(len(pyramid), 2)
            for axis in axes:
                rows = blocks.swapaxes(0, axis)
                blocks = np.maximum(rows[:-1:stride], rows[1::stride]).swapaxes(0, axis)
            pyramid.append(blocks)

        # Of windows of every width, take the one that allows most. A step must stay in
        # it. The drift must vary there by little beside the noise or the domain, or so
        # gently that it takes three steps to relax.
        steps = np.zeros((1, 1))
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            for blocks in pyramid[:0:-1]:
                noise, up, down = blocks[:3]
                covered = to_cover(1 / noise.shape[-1], noise, np.maximum(up, down))
                up, down, *slopes = maximum_filter(blocks[1:], 3, mode=modes, axes=axes)
                change = up + down
                steady = np.fmax((noise / change) ** 2, 0.004 / change).min(axis=0)
                # The rate of relaxation, in a form that no change of units alters.
                rate = np.sqrt(np.multiply(slopes, np.swapaxes(slopes, 0, 1)))
                steady = np.maximum(steady, 1 / (3 * cells) / rate.max(axis=(0, 1)))
                steps = _enlarge(steps, covered.shape)
                steps = np.maximum(steps, np.minimum(covered, steady))
                if (steps >= covered).all():
                    break
            # Near its edge, a step must not span a piece of the region or of the rest.
            table = np.repeat([_enlarge(steps, inside.shape[1:])], len(inside), axis=0)
            for step, region, gap in zip(table, inside, motion[heun.GAP], strict=True):
                if region.any() and not region.all():
                    depth = min(_shallowest(part, gap) for part in (region, ~region))
                    room = np.maximum(gap, max(depth, 1 / cells))
                    noise, up, down = pyramid[0][:3]
                    np.minimum(
                        step, to_cover(room, noise, np.maximum(up, down)), out=step
                    )
        table[np.isinf(table)] = self.duration
        longest = math.inf if len(inside) == 1 else 8 * self.duration / len(inside)
        if self.process.discount:
            longest = min(longest, 0.5 / self.process.discount)
        table = np.minimum(table, min(longest, self.period / 2))
        # Steps must not pass over a jump in time, even where a rough table spreads it.
        if sudden.any():
            near = maximum_filter(sudden, 41, axes=0)
            table[near] = table[near].clip(max=self.duration / len(inside))
        # The trapezoid's errors at a jump in D cancel only if steps are equally long on
        # both sides, by the noise's clock. Otherwise they fall as the root of the step.
        pace = motion[heun.PACE]
        even = (table / pace)[self._beside_jumps(pace)].min(initial=math.inf)
        return np.minimum(table, even * pace)

    def rest_on_a_jump(self, tables: Tables, x: Array) -> bool:
        """Whether any of the states `x` rests, with no noise, where the reward jumps.

        No table can tell on which side it lies.
        """
        from scipy.ndimage import maximum_filter

        motion = tables.motion[:, -1]
        reward, stuck = motion[heun.REWARD], np.zeros(motion.shape[1:], bool)
        for k in range(self.process.dimension):
            if (quiet := motion[heun.NOISE + k] == 0).any():
                drift = motion[heun.DRIFT + k]
                signs = [
                    self.rises(reward, k) > np.ptp(reward) / 4,
                    drift >= 0,
                    drift <= 0,
                ]
                stuck |= quiet & maximum_filter(signs, 5, axes=-1 - k).all(axis=0)
        nodes = np.rint(self.to_unit(x) * (motion.shape[-1] - 1)).astype(int)
        return bool(stuck[nodes[1] if len(x) == 2 else 0, nodes[0]].any())

    def _beside_jumps(self, pace: Array) -> Any:
        """Whether each node is next to a jump in D."""
        rate, beside = 1 / pace, np.zeros(pace.shape, bool)
        for k in range(self.process.dimension):
            jumps = self.rises(rate, k) > 0.1 * rate.max()
            beside |= jumps | np.roll(jumps, 1, axis=-1 - k)
        return beside


def _enlarge(blocks: Array, shape: tuple[int, ...]) -> Array:
    """Each entry repeated, to fill a `shape` of 2ⁿ blocks or 2ⁿ + 1 nodes a side."""
    for axis, size in enumerate(shape):
        sources = np.arange(size) * blocks.shape[axis] // max(size - size % 2, 1)
        blocks = blocks.take(sources, axis, mode="clip")
    return blocks


def _centre_chords(table: Array) -> None:
    """Shift the inner nodes so that linear interpolation is right on average.

    A chord lies above its curve by a twelfth of the second difference, on average.
    """
    for axis in range(table.ndim):
        rows = np.moveaxis(table, axis, 0)
        if len(rows) > 2:
            rows[1:-1] -= np.diff(rows, 2, axis=0) / 12


def _shallowest(region: Any, gap: Array) -> float:
    """The least, over the connected pieces of `region`, of their greatest depth."""
    from scipy.ndimage import label

    labels, pieces = label(region)
    depths = np.zeros(pieces + 1)
    np.maximum.at(depths, labels.ravel(), np.abs(gap).ravel())
    return float(depths[1:].min())
