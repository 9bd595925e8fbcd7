"""`solve_hjb` against answers that are found without it."""

import dataclasses
import math
import pickle

import numpy as np
import pytest
from scipy import integrate, linalg, special

from optimal_strategies import navigation
from optimal_strategies.navigation import Diffusion, solve_hjb, solve_resetting
from optimal_strategies.navigation._bellman import maximise, multigrid, refinement
from optimal_strategies.navigation.diffusion import Sampler

CIRCLE = (-np.pi, np.pi)
STEERING = Diffusion(
    domain=CIRCLE,
    periodic=True,
    D=0.5,
    cost=np.inf,
    drift=lambda x, u: u,
    reward=lambda x, u: np.cos(x) - u**2 / 2,
    controls={"u": (-8.0, 8.0)},
)


def scattered(process, count=2000):
    """Random states, and the corners of the domain."""
    ends = np.reshape(process.domain, (-1, 2))
    x = np.random.default_rng(0).uniform(*ends.T, (count, len(ends))).T
    x = np.hstack([x, ends, np.vstack([ends[:1], ends[1:, ::-1]])])
    return x if len(x) == 2 else x[0]


def mathieu(D):
    """The gain and value of `STEERING`, by the logarithmic transform."""
    q = -1 / D**2

    def J(x):
        psi = special.mathieu_cem(0, q, np.degrees(x) / 2)[0]
        return 2 * D * np.log(psi / special.mathieu_cem(0, q, 0)[0])

    return -special.mathieu_a(0, q) * D**2 / 2, J


# Each family returns a process, a horizon, the value J(x, t) and the gain or None.


def made_to_order(rng, dimension, horizon):
    """Choose J, and give the process the reward that makes it the value.

    The controls saturate, the noises differ and may be tiny, and the units are odd.
    """
    length, rate, prize = 10 ** rng.uniform(-3, 3, 3)
    periodic = rng.random(dimension) < 0.5
    # Every peak of J has the same gain, so in the long run noise must connect them.
    D = 10 ** rng.uniform(-0.5 if horizon == "average" else -3, 0.3, dimension)
    wind, bound = rng.uniform(-1, 1, dimension), rng.uniform(0.3, 3, dimension)
    a, b, c = rng.uniform(-1, 1, 3)
    discount = 0.0 if horizon == "average" else rng.uniform(0.2, 1)
    fading, gain = float(horizon == "finite"), rng.uniform(-1, 1) * (not discount)

    def shape(x, t):
        """J, its slopes and its curvatures, in the natural units."""
        p, q = (x / length, 0.0) if dimension == 1 else (x[0] / length, x[1] / length)
        size, along = np.exp(-fading * rate * t), a + c * np.cos(q)
        J = along * np.cos(p) + b * np.cos(2 * q)
        across = c * np.cos(p)
        slopes = -along * np.sin(p), -across * np.sin(q) - 2 * b * np.sin(2 * q)
        bends = -along * np.cos(p), -across * np.cos(q) - 4 * b * np.cos(2 * q)
        return size * J, [size * s for s in slopes], [size * s for s in bends]

    def reward(x, u, v=0.0, t=0.0):
        J, slopes, bends = shape(x, t)
        total = gain + (discount + fading) * J - (u * u + v * v) / 2
        for k in range(dimension):
            best = np.minimum(np.maximum(slopes[k], -bound[k]), bound[k])
            total = total - (wind[k] + best) * slopes[k] + best**2 / 2 - D[k] * bends[k]
        return prize * rate * total

    def drift(x, u, v=0.0):
        speeds = [length * rate * (w + e) for w, e in zip(wind, (u, v), strict=False)]
        return speeds if dimension == 2 else speeds[0]

    def value(x, t):
        level = 0.0 if discount else shape(0 * x, t)[0]
        return prize * (shape(x, t)[0] - level)

    ends = [(-np.pi * length * p, np.pi * length) for p in periodic]
    pick = (lambda pair: pair[0]) if dimension == 1 else tuple
    process = Diffusion(
        domain=pick(ends),
        periodic=pick(periodic.tolist()),
        D=pick(D * length**2 * rate),
        drift=drift,
        reward=reward if fading else lambda x, u, v=0.0: reward(x, u, v),
        final_reward=value if fading else 0.0,
        cost=np.inf,
        discount=discount * rate,
        controls={name: (-m, m) for name, m in zip("uv", bound, strict=False)},
    )
    t_f = 1 / rate if fading else math.inf
    return process, t_f, value, None if discount else gain * prize * rate


def against_a_wall(rng, dimension, _):
    """Full speed towards the better end of (0, 1), with a thin layer at each wall."""
    D, top = 10 ** rng.uniform(-4, -0.5, 2), rng.uniform(0.3, 3, 2)
    discount = 10 ** rng.uniform(-1, 1)

    def J(x, k):
        root = math.sqrt(top[k] ** 2 + 4 * D[k] * discount)
        fast, slow = -(top[k] + root) / (2 * D[k]), 2 * discount / (top[k] + root)
        slopes = [[fast, slow * math.exp(-slow)], [fast * math.exp(fast), slow]]
        A, B = np.linalg.solve(slopes, [-1 / discount] * 2)
        layers = A * np.exp(fast * x) + B * np.exp(slow * (x - 1))
        return x / discount + top[k] / discount**2 + layers

    terms = {"cost": np.inf, "discount": discount}
    if dimension == 1:
        terms |= {"drift": lambda x, u: u, "controls": {"u": (-1, top[0])}}
        process = Diffusion(domain=(0, 1), D=D[0], reward=lambda x: x, **terms)
        return process, math.inf, lambda x, t: J(x, 0), None
    terms |= {"drift": lambda x, u: (u, top[1]), "controls": {"u": (-1, top[0])}}
    process = Diffusion(domain=[(0, 1)] * 2, D=D, reward=lambda x: x[0] + x[1], **terms)
    return process, math.inf, lambda x, t: J(x[0], 0) + J(x[1], 1), None


def steered_and_stopped(rng, dimension=2, horizon="average"):
    """Two beetles in one: the first steers, and resets turn only the second."""
    D, beetle = rng.uniform(0.3, 2), navigation.Beetle(x_c=rng.uniform(0.1, 2.2))
    process = dataclasses.replace(
        STEERING,
        domain=(CIRCLE, CIRCLE),
        D=(D, 1.0),
        drift=lambda x, u: (u, 0.0),
        reward=lambda x, u: np.cos(x[0]) + np.cos(x[1]) - u**2 / 2,
        cost=beetle.x_c,
        x_reset=(None, 0.0),
    )
    if horizon == "average":
        (gain, J), best = mathieu(D), navigation.solve_infinite_horizon(beetle)
        return process, math.inf, lambda x, t: J(x[0]) + best.j(x[1]), gain + best.speed
    # exp(J/2D) obeys a linear equation, which a Fourier series solves.
    t_f, n = rng.uniform(0.5, 4), np.arange(-20, 21)
    rates, modes = linalg.eigh_tridiagonal(-D * n**2, np.full(40, 1 / (4 * D)))
    second = navigation.solve_finite_horizon(beetle, t_f)

    def value(x, t):
        series = (np.exp(np.outer(t_f - t, rates)) * modes[20]) @ modes.T
        psi = (series * np.cos(np.outer(x[0], n))).sum(axis=1)
        return 2 * D * np.log(psi) + second.value(x[1], t)

    return process, t_f, value, None


def inertial(rng, _, horizon):
    """As `made_to_order`, but control and noise act on the velocity alone."""
    D, bound, a, b = rng.uniform(0.2, 1.5, 4)
    discount, fading = 0.5 * (horizon != "average"), float(horizon == "finite")

    def J(x, t):
        return np.exp(-fading * t) * (a * np.cos(x[0] + x[1]) + b * np.cos(x[1]))

    def reward(x, u, t=0.0):
        along = -np.exp(-fading * t) * a * np.sin(x[0] + x[1])
        across = along - np.exp(-fading * t) * b * np.sin(x[1])
        best = np.clip(across, -bound, bound)
        rest = np.sin(x[1]) * along + best * across - best**2 / 2
        return (discount + fading + D) * J(x, t) - rest - u * u / 2

    process = dataclasses.replace(
        STEERING,
        domain=(CIRCLE, CIRCLE),
        D=(0.0, D),
        drift=lambda x, u: (np.sin(x[1]), u),
        reward=reward if fading else lambda x, u: reward(x, u),
        final_reward=J if fading else 0.0,
        discount=discount,
        controls={"u": (-bound, bound)},
    )
    if discount:
        return process, 1.0 if fading else math.inf, J, None
    return process, math.inf, lambda x, t: J(x, t) - (a + b), 0.0


def round_home(rng, _, horizon):
    """Resets to the centre of a round hill, in odd units: a problem in the radius."""
    length, rate, prize = 10 ** rng.uniform(-3, 3, 3)
    centre = length * rng.uniform(-0.5, 0.5, 2)
    D = rng.uniform(0.1, 0.4) * length**2 * rate
    t_f = rng.uniform(0.5, 1.5) / rate if horizon == "finite" else math.inf
    terms = {"D": D, "cost": prize * rng.uniform(0.03, 0.3)}
    terms["discount"] = rate * (horizon == "discounted")

    def hill(r):
        return prize * rate * np.exp(-((r / length) ** 2))

    def radius(x):
        return np.hypot(x[0] - centre[0], x[1] - centre[1])

    small, ends = 1e-4 * length, (-4.5 * length, 4.5 * length)
    line = Diffusion(
        domain=(small, 8 * length),
        drift=lambda r: D / r,
        reward=hill,
        x_reset=small,
        **terms,
    )
    process = Diffusion(
        domain=(ends, ends), reward=lambda x: hill(radius(x)), x_reset=centre, **terms
    )
    known = solve_resetting(line, t_f, 1e-4 if t_f < math.inf else 1e-6)
    return process, t_f, lambda x, t: known.value(radius(x).clip(small), t), known.gain


def round_prize(rng, *_):
    """A disc of reward, off the axes of the grid: Bessel functions of the distance."""
    k, radius = rng.uniform(3, 5), 10 ** rng.uniform(-1.2, 0)
    centre = rng.uniform(-0.5, 0.5, 2)

    def distance(x):
        return np.hypot(x[0] - centre[0], x[1] - centre[1])

    def J(x, t):
        r, edge = k * distance(x), k * radius
        inside = 1 - edge * special.k1(edge) * special.i0(r)
        return np.where(r < edge, inside, edge * special.i1(edge) * special.k0(r))

    process = Diffusion(
        domain=[(-5, 5)] * 2,
        D=1 / k**2,
        discount=1.0,
        reward=lambda x: distance(x) < radius,
        cost=np.inf,
    )
    return process, math.inf, J, None


def beside_a_circle(value, domain, drift, reward, D=np.zeros_like):
    """A discounted problem in x[0], of this `value`, while x[1] diffuses and earns."""
    process = Diffusion(
        domain=(domain, CIRCLE),
        periodic=(False, True),
        D=lambda x: (D(x[0]), 0.5),
        drift=lambda x, u: (drift * u, 0.0),
        reward=lambda x: reward(x[0]) + 0.3 * np.cos(x[1]),
        controls={"u": (-1, 1)},
        cost=np.inf,
        discount=1.0,
    )
    return process, math.inf, lambda x, t: value(x[0]) + 0.2 * np.cos(x[1]), None


def into_a_band(*_):
    """With no noise, run to the band that pays."""
    return beside_a_circle(
        lambda x: np.exp(-np.maximum(abs(x) - 0.4, 0)),
        (-2, 3),
        drift=1.0,
        reward=lambda x: abs(x) < 0.4,
    )


def either_way(*_):
    """With no noise, run to one wall or the other: the value has a kink between."""

    def towards(wall, x):
        behind = np.minimum(x, 0)
        return x + 1 - np.exp(x - wall) + 2 * (np.expm1(behind) - behind)

    return beside_a_circle(
        lambda x: np.maximum(towards(1.5, x), towards(1.0, -x)),
        (-1, 1.5),
        drift=1.0,
        reward=abs,
    )


def two_media(*_):
    """D and the reward jump together, at a place that no even grid has a node on."""
    k = math.sqrt(10)
    slopes = math.tanh(1.2), k * math.tanh(0.8 * k)
    middle = slopes[1] / sum(slopes)

    def value(x):
        left = middle * np.cosh(x + 1) / np.cosh(1.2)
        right = 1 + (middle - 1) * np.cosh(k * (1 - x)) / np.cosh(0.8 * k)
        return np.where(x > 0.2, right, left)

    return beside_a_circle(
        value,
        (-1, 1),
        drift=0.0,
        reward=lambda x: x > 0.2,
        D=lambda x: np.where(x > 0.2, 0.1, 1.0),
    )


def off_the_wall(*_):
    """A reward that is the same everywhere but on the wall itself."""
    return beside_a_circle(np.ones_like, (0, 1), 0.0, lambda x: x > 0, np.ones_like)


def sawtooth(*_):
    """With no noise, ride round a circle whose reward jumps where it closes."""
    process, t_f, value, _ = beside_a_circle(
        lambda x: x + 1 - np.exp(x) / math.expm1(1), (0, 1), 0.0, lambda x: x
    )
    changes = {"periodic": True, "drift": (1.0, 0.0), "controls": {}}
    return dataclasses.replace(process, **changes), t_f, value, None


def miss(family, dimension, horizon, seed, tol=1e-3):
    """The true errors of the value and the gain, as fractions of those claimed."""
    process, t_f, J, gain = family(np.random.default_rng(seed), dimension, horizon)
    plan, x = solve_hjb(process, t_f, tol), scattered(process)
    t = np.linspace(0, plan.t_max, x.shape[-1]) if t_f < math.inf else 0.0
    assert plan.error <= 1.2 * tol * np.abs(plan._solution.value).max()
    in_gain = 0.0 if gain is None else abs(plan.gain - gain) / plan.gain_error
    return np.abs(plan.value(x, t) - J(x, t)).max() / plan.error, in_gain


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("family", "dimension", "horizon", "tol"),
    [
        (made_to_order, 1, "average", 1e-6),
        (made_to_order, 1, "discounted", 1e-3),
        (made_to_order, 1, "finite", 1e-3),
        (made_to_order, 2, "average", 1e-3),
        (made_to_order, 2, "discounted", 1e-3),
        (made_to_order, 2, "finite", 1e-2),
        (against_a_wall, 1, "discounted", 1e-4),
        (against_a_wall, 2, "discounted", 1e-3),
        (steered_and_stopped, 2, "average", 1e-3),
        (steered_and_stopped, 2, "finite", 1e-3),
        (inertial, 2, "average", 1e-3),
        (inertial, 2, "finite", 3e-3),
        (round_home, 2, "finite", 1e-3),
        (round_prize, 2, "discounted", 3e-3),
        (into_a_band, 2, "discounted", 1e-3),
        (either_way, 2, "discounted", 1e-3),
        (two_media, 2, "discounted", 1e-3),
        (off_the_wall, 2, "discounted", 1e-3),
        (sawtooth, 2, "discounted", 1e-3),
    ],
)
def test_the_error_estimate_holds(family, dimension, horizon, tol):
    assert max(miss(family, dimension, horizon, 0, tol)) <= 1


@pytest.mark.compiled
@pytest.mark.parametrize(("D", "tol"), [(0.5, 1e-3), (0.2, 1e-7), (3.0, 1e-5)])
def test_the_steering_beetle_is_a_mathieu_function(D, tol):
    (gain, J), x = mathieu(D), np.linspace(-3, 3, 61)
    plan = solve_hjb(dataclasses.replace(STEERING, D=D), tol=tol)
    assert abs(plan.gain - gain) <= plan.gain_error <= tol
    assert np.abs(plan.value(x) - J(x)).max() <= plan.error
    slope = (J(x + 1e-5) - J(x - 1e-5)) / 2e-5
    np.testing.assert_allclose(plan.policy(x)["u"], slope, atol=2e-3)
    assert not plan.resets(x).any()


@pytest.mark.compiled
def test_with_little_noise_the_value_has_a_kink():
    plan = solve_hjb(dataclasses.replace(STEERING, D=1e-6, controls={"u": (-1e3, 1e3)}))
    x = scattered(STEERING)
    assert np.abs(plan.value(x) - 4 * (np.cos(x / 2) - 1)).max() <= plan.error
    assert abs(plan.gain - (1 - 1e-6)) <= plan.gain_error


@pytest.mark.compiled
def test_with_little_noise_hopping_across_a_kink_earns_nothing():
    process = Diffusion(
        domain=(-2, 3),
        D=1e-8,
        drift=lambda x, u: u,
        reward=lambda x: abs(x) < 0.4,
        controls={"u": (-1, 1)},
        cost=np.inf,
        discount=1.0,
    )
    plan, x = solve_hjb(process), scattered(process)
    exact = np.exp(-np.maximum(abs(x) - 0.4, 0))
    assert np.abs(plan.value(x) - exact).max() <= plan.error


@pytest.mark.compiled
def test_a_noiseless_coordinate_may_be_steered_against_a_random_wind():
    A, B = np.array([[0, 1], [0, -0.5]]), np.array([[1], [0]])
    P = linalg.solve_continuous_are(A, B, np.diag([1, 0]), [[1]])
    process = Diffusion(
        domain=[(-4, 4)] * 2,
        D=(0, 0.2),
        drift=lambda x, u: (x[1] + u, -x[1] / 2),
        reward=lambda x, u: -(x[0] ** 2) - u * u,
        controls={"u": (-30, 30)},
        cost=np.inf,
    )
    plan = solve_hjb(process, tol=1e-2)
    assert abs(plan.gain + 0.4 * P[1, 1]) <= plan.gain_error


@pytest.mark.compiled
def test_linear_quadratic_with_coupled_controls_and_one_quiet_coordinate():
    A, B = np.array([[-0.5, 1], [-1, 0]]), np.array([[1, 0.5], [0, 1]])
    C_u, D = np.array([[1, 0.6], [0.6, 1]]), np.array([0.0, 0.2])
    P = linalg.solve_continuous_are(A, B, np.eye(2), C_u)
    process = Diffusion(
        domain=[(-3, 3)] * 2,
        D=D,
        drift=lambda x, u, v: A @ x + B @ [u, v],
        reward=lambda x, u, v: -(x[0] ** 2 + x[1] ** 2 + u * u + 1.2 * u * v + v * v),
        controls={"u": (-10, 10), "v": (-10, 10)},
        cost=np.inf,
    )
    plan, x = solve_hjb(process, tol=1e-2), scattered(process) / 3
    assert abs(plan.gain + 2 * D @ np.diag(P)) <= plan.gain_error
    assert np.abs(plan.value(x) + (x * (P @ x)).sum(axis=0)).max() <= plan.error
    action = plan.policy(x)
    best = -np.linalg.solve(C_u, B.T @ P) @ x
    np.testing.assert_allclose([action["u"], action["v"]], best, atol=0.02)


@pytest.mark.compiled
def test_an_inertial_particle_has_the_gain_of_the_riccati_equation():
    A, B = np.array([[0, 1], [0, -1]]), np.array([[0], [1]])
    P = linalg.solve_continuous_are(A, B, np.diag([1, 0]), [[0.5]])
    process = Diffusion(
        domain=[(-3, 3)] * 2,
        D=(0, 0.5),
        drift=lambda x, u: (x[1], u - x[1]),
        reward=lambda x, u: -(x[0] ** 2) - u * u / 2,
        controls={"u": (-5, 5)},
        cost=np.inf,
    )
    plan = solve_hjb(process)
    assert abs(plan.gain + P[1, 1]) <= plan.gain_error


@pytest.mark.compiled
@pytest.mark.parametrize("dimension", [1, 2])
@pytest.mark.parametrize("name", ["cost", "x_reset"])
def test_the_policy_never_resets_past_a_jump_that_spoils_the_reset(dimension, name):
    def spoilt(x):
        return np.linalg.norm(x) > 1.77

    jump = {
        "cost": lambda x: 50.0 if spoilt(x) else 0.3,
        "x_reset": lambda x: x * spoilt(x),
    }
    process = Diffusion(
        domain=np.squeeze([(-3, 3)] * dimension),
        reward=lambda x: -np.sum(np.square(x)),
        discount=1.0,
        **{"cost": 0.3, name: jump[name]},
    )
    policy = pickle.loads(pickle.dumps(solve_hjb(process, tol=0.01).policy))
    angles = np.linspace(0, 2 * np.pi, 1001)
    directions = np.array([np.cos(angles), np.sin(angles)])
    directions = directions if dimension == 2 else np.array([-1, 1])
    assert not policy(1.7701 * directions)["reset"].any()
    assert policy(1.7 * directions)["reset"].all()


def test_a_control_that_jumps_between_nodes_is_not_averaged():
    angles = np.array([[[2.9, 3.1, -3.1]]])
    policy = navigation.GridPolicy(
        ("angle",),
        math.inf,
        (np.arange(3.0),),
        (False,),
        np.zeros(1),
        angles,
        angles[0] > 9,
    )
    assert policy([0.5, 1.4, 1.6])["angle"] == pytest.approx([3.0, 3.1, -3.1])


@pytest.mark.compiled
def test_a_heading_as_the_control_has_a_rotationally_symmetric_value():
    """Running inwards at unit speed, the distance has the density r exp(-r/D)."""
    D = 0.2
    process = Diffusion(
        domain=[(-4, 4)] * 2,
        D=D,
        drift=lambda x, angle: (np.cos(angle), np.sin(angle)),
        reward=lambda x: -np.hypot(x[0], x[1]),
        controls={"angle": CIRCLE},
        cost=np.inf,
    )
    plan, x = solve_hjb(process, tol=3e-3), scattered(process) / 2
    assert abs(plan.gain + 2 * D) <= plan.gain_error
    # D (J'' + J'/r) - J' = r - 2D has the solution J' = -r.
    assert np.abs(plan.value(x) + (x**2).sum(axis=0) / 2).max() <= plan.error


@pytest.mark.compiled
@pytest.mark.parametrize("t_f", [math.inf, 1.5])
def test_a_useless_control_leaves_the_answer_of_solve_resetting(t_f):
    terms = {
        "domain": (-2, 3),
        "D": lambda x: 0.3 if x < 0.71 else 1.1,
        "drift": math.sin,
        "cost": lambda x: 0.3 + 0.2 * (x > 1.9),
        "x_reset": 0.2,
    }
    tol = 1e-4 if t_f == math.inf else 1e-2
    plain = Diffusion(reward=lambda x: abs(x) < 0.93, **terms)
    steered = Diffusion(
        reward=lambda x, u: (abs(x) < 0.93) - abs(u), controls={"u": (-1, 2)}, **terms
    )
    known, plan = solve_resetting(plain, t_f, tol / 10), solve_hjb(steered, t_f, tol)
    x = scattered(plain)
    assert np.abs(plan.value(x) - known.value(x)).max() <= plan.error + known.error
    np.testing.assert_allclose(plan.reset_region(), known.reset_region(), atol=0.03)


@pytest.mark.compiled
def test_a_reset_that_goes_half_way():
    """J is a parabola and a cosh, with J(b) = J(b/2) - cost and the same slope."""
    from scipy.optimize import fsolve

    def J(x, A):
        return A * np.cosh(x) - x * x - 2

    def pasting(unknowns):
        A, b = unknowns
        slope = A * (math.sinh(b) - math.sinh(b / 2) / 2) - 1.5 * b
        return J(b, A) - J(b / 2, A) + 0.5, slope

    A, b = fsolve(pasting, [1.2, 1.8])
    process = Diffusion(
        domain=(-5, 5),
        reward=lambda x: -x * x,
        discount=1.0,
        cost=0.5,
        x_reset=lambda x: x / 2,
    )
    plan, x = solve_hjb(process, tol=1e-5), np.linspace(-b, b, 41)
    assert np.abs(plan.value(x) - J(x, A)).max() <= plan.error
    assert plan.value(4.8) == pytest.approx(J(1.2, A) - 1.0, abs=plan.error)


@pytest.mark.compiled
@pytest.mark.parametrize("dimension", [1, 2])
def test_a_price_that_slopes_at_a_wall_leaves_a_thin_layer_there(dimension):
    """The wall pushes towards a lower price, so it pays to wait beside it."""
    D, slope, k = 0.1, 0.4, 2.0
    process = Diffusion(
        domain=[(-3, 3), (0, 1)] if dimension == 2 else (-3, 3),
        D=D,
        reward=lambda x: -k * (x[0] if dimension == 2 else x) ** 2,
        cost=lambda x: 0.3 + slope * abs(x[0] if dimension == 2 else x),
    )
    plan = solve_hjb(process)
    # In the layer D J'' = gain + 9 k, and J' falls from `slope` to zero.
    height = D * slope**2 / (2 * (plan.gain + 9 * k))
    found = plan.value([3.0, 0.5] if dimension == 2 else 3.0)
    assert abs(found - (height - 0.3 - 3 * slope)) <= plan.error


@pytest.mark.compiled
def test_the_noise_may_be_the_control():
    """Be quiet where the reward is high: the density is proportional to 1/D."""

    def gain(edge):
        return 3 * math.sin(edge) / (4 * edge + np.pi - edge)

    process = dataclasses.replace(
        STEERING, D=lambda x, u: u, drift=0.0, reward=np.cos, controls={"u": (0.5, 2)}
    )
    plan = solve_hjb(process, tol=1e-4)
    best = max(map(gain, np.linspace(0, np.pi, 5001)))
    assert abs(plan.gain - best) <= plan.gain_error + 1e-7
    assert plan.policy([0.0, 3.0])["u"] == pytest.approx([0.5, 2])


@pytest.mark.compiled
@pytest.mark.parametrize("controls", [{}, {"u": (0, 0)}])
def test_a_cost_that_jumps_up_at_a_fixed_time(controls):
    """Until t = 1 a reset costs 0.3; after that none pays, and J is a single mode."""
    process = dataclasses.replace(
        STEERING,
        D=1.0,
        drift=0.0,
        reward=lambda x, u=0.0: np.cos(x),
        cost=lambda x, t: 0.3 if t < 1 else 5.0,
        controls=controls,
    )
    plan, x = solve_hjb(process, 2.0, 1e-2 if controls else 1e-3), scattered(process)
    late = -math.expm1(-1) * np.cos(x)
    early = np.maximum(late, -math.expm1(-1) - 0.3)
    assert np.abs(plan.value(x, 1.0) - late).max() <= plan.error
    assert np.abs(plan.value(x, 1 - 1e-10) - early).max() <= plan.error
    first_half = dataclasses.replace(
        process, cost=0.3, controls={}, final_reward=lambda x: 0.632120559 * math.cos(x)
    )
    known = solve_resetting(first_half, 1.0)
    assert np.abs(plan.value(x) - known.value(x)).max() <= plan.error + known.error


@pytest.mark.compiled
def test_a_function_that_means_something_else_on_arrays_is_called_on_states():
    process = Diffusion(
        domain=[(-1, 1)] * 2, reward=lambda x: np.sum(x**2), cost=np.inf
    )
    plan = solve_hjb(process, tol=0.01)
    mean = integrate.quad(lambda x: x * x, -1, 1)[0]
    assert abs(plan.gain - mean) <= plan.gain_error


def test_a_function_that_branches_on_the_time_is_still_called_on_arrays():
    shapes = []

    def reward(x, t):
        shapes.append(np.shape(x))
        return np.sin(x) if t < 1 else np.cos(x)

    sampler, x = Sampler(Diffusion(domain=(0, 1), reward=reward), 2.0), np.zeros(7)
    assert sampler("reward", x, 1.5).tolist() == [1] * 7
    assert shapes[-1] == (7,)
    assert sampler("reward", x[:2], np.array([0.5, 1.5])).tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_the_highest_of_several_peaks_and_kinks(seed):
    a, b, c = np.random.default_rng(seed).uniform(-1, 1, (3, 50))
    nodes, box = np.arange(50), np.array([[-2.0, 3.0]])

    def f(i, u):
        return np.sin(2 * u[0] + 3 * a[i]) + b[i] * u[0] - np.abs(u[0] - c[i]) / 2

    where, starts = maximise.peaks(f, nodes, box)
    best = np.full(50, -np.inf)
    np.maximum.at(best, where, maximise.climb(f, where, starts, box, 1e-9))
    brute = f(nodes[:, None], np.linspace(-2, 3, 5001)[None]).max(axis=1)
    assert np.all(best >= brute - 1e-8)


@pytest.mark.compiled
def test_multigrid_needs_no_help_from_sparse_lu(monkeypatch):
    sizes, factorise = [], multigrid._Direct.__init__

    def record(self, A):
        sizes.append(len(A.mass))
        factorise(self, A)

    monkeypatch.setattr(multigrid._Direct, "__init__", record)
    plan = solve_hjb(steered_and_stopped(np.random.default_rng(1))[0], tol=3e-3)
    assert max(sizes) <= 2 * multigrid.COARSEST < plan.policy.resets.size / 2


@pytest.mark.compiled
def test_a_plan_in_two_dimensions_broadcasts_and_pickles():
    plan = solve_hjb(steered_and_stopped(np.random.default_rng(2))[0], tol=0.03)
    x = np.zeros((4, 1)), np.array([0.0, 1.0, 3.0])
    assert plan.value(x).shape == plan.policy(x)["u"].shape == (4, 3)
    assert plan.policy([1.0, 3.0])["reset"] is True
    assert pickle.loads(pickle.dumps(plan)).value([1, 9]) == plan.value([1, 9])
    for bad in (1.0, [1, 2, 3], [1, math.nan]):
        with pytest.raises(ValueError, match=r"^x"):
            plan.value(bad)


@pytest.mark.compiled
def test_free_resets_keep_the_beetle_on_course():
    plan = solve_hjb(dataclasses.replace(STEERING, cost=0.0))
    assert plan.gain == pytest.approx(1)
    assert plan.value(2.0) == pytest.approx(0, abs=1e-12)


def test_raises_when_the_grid_would_be_too_large(monkeypatch):
    monkeypatch.setitem(refinement.MAX_NODES, 1, 200)
    with pytest.raises(navigation.ConvergenceError, match="tol"):
        solve_hjb(STEERING)


def test_a_refusal_points_to_a_coordinate_with_no_noise(monkeypatch):
    monkeypatch.setitem(refinement.MAX_NODES, 2, 200)
    with pytest.raises(navigation.ConvergenceError, match="D is zero"):
        solve_hjb(either_way()[0])


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        ("controls", [(-1, 1)]),
        ("controls", {"u": (1, -1)}),
        ("controls", {"u": (0, math.inf)}),
        ("controls", {"u": 1}),
        ("controls", {"u": (0, 1), "unused": (0, 1)}),
        ("controls", {"u": (0, 1), "reset": (0, 1)}),
        ("domain", [(0, 1)] * 3),
        ("D", (1, -1)),
        ("D", (1, 1, 1)),
        ("periodic", (True, 1)),
        ("drift", lambda x, u: u),
        ("drift", lambda x, u, v: (u, v)),
        ("drift", lambda x, u: (u, x[2])),
        ("reward", lambda x: x),
        ("reward", lambda x, u: math.log(u)),
        ("cost", lambda x, u: u),
        ("x_reset", (0, 9)),
        ("x_reset", lambda x: x + 1),
    ],
)
def test_refuses_a_bad_problem(name, bad):
    good = {
        "domain": [(-1, 1)] * 2,
        "drift": lambda x, u: (u, 0),
        "controls": {"u": (-1, 1)},
    }
    with pytest.raises((ValueError, TypeError), match=name):
        solve_hjb(Diffusion(**{**good, name: bad}))


def test_solve_resetting_points_to_solve_hjb():
    with pytest.raises(ValueError, match="solve_hjb"):
        solve_resetting(STEERING)
