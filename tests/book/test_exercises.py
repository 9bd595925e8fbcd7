"""The check of every coding exercise accepts the solution and no likely mistake."""

import ast
import functools
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

from optimal_strategies import teaching
from optimal_strategies.teaching._publish import markup
from optimal_strategies.teaching._publish.lab_markup import read_plain

BOOK = Path(__file__).parents[2] / "book"

# Each mistake replaces some text in the solution.
MISTAKES = {
    "1.2": [
        ("(1 - loss)", "loss"),
        ("good[0], good[-1]", "good[-1], good[0]"),
        ("(1 - loss) * speed.max()", "speed.max() - loss"),
        ("np.pi, 1000", "np.pi, 10"),
        ("speed(beetle,", "speed(navigation.Beetle(x_c=0.1),"),
    ],
    "1.3": [
        ("[[0, 1], [0.5, 0.5]]", "[[0.5, 0.5], [0, 1]]"),
        ("[0, 1]", "[1, 0]"),
        (
            "[focus, problem.horizon - focus], task=[[0, 1], [0.5, 0.5]]",
            "[problem.horizon - focus, focus], task=[[0.5, 0.5], [0, 1]]",
        ),
        (
            "[focus, problem.horizon - focus], task=[[0, 1], [0.5, 0.5]]",
            "[25], task=[[0.5 - focus / 50, 0.5 + focus / 50]]",
        ),
    ],
    "2.2": [
        ("np.unwrap(theta)", "theta"),
        ("(2 * dt)", "0.04"),
        ("kicks**2", "np.abs(kicks)"),
        ("np.mean(kicks**2)", "np.mean(np.abs(kicks)) ** 2"),
    ],
    "2.4": [
        ("1 - np.cos(a)", "np.sin(a)"),
        ("v0 / D", "v0 * D"),
        ("1 - np.cos(a)", "a**2 / 2"),
    ],
    "3.3": [
        ("policy[::-1]", "policy"),
        ("walk_on[0] - x_c,", "values[0] - x_c,"),
        (
            "np.where(reorient, walk_on[0] - x_c, walk_on)",
            "np.where(reorient, np.maximum(walk_on[0] - x_c, walk_on), walk_on)",
        ),
        ("values, hop", "values, 0.25"),
        ("walk_on[0] - x_c,", "walk_on[0] - 2.5,"),
    ],
    "3.4": [
        (
            "success * walk_on[0] + (1 - success) * walk_on",
            "(1 - success) * walk_on[0] + success * walk_on",
        ),
        ("- x_c", "- success * x_c"),
        (" + (1 - success) * walk_on", ""),
        ("np.maximum(walk_on, attempt)", "attempt"),
        ("values, hop", "values, 0.25"),
    ],
    "4.2": [
        ("tick * dt", "tick"),
        ("dtheta**2 / D", "dtheta**2 * D"),
        ("J[0] - x_c", "-x_c"),
    ],
    "5.2": [
        ("return midway +", "return midway -"),
        ("(theta[first - 2] + theta[first - 1]) / 2", "theta[first - 1]"),
        ("return midway +", "return theta[first] + 0 *"),
        ("return midway +", "return theta[first - 1] + 0 *"),
        ("return midway +", "return (theta[first - 1] + theta[first]) / 2 + 0 *"),
    ],
    "5.3": [
        ("2 * fine - coarse", "(4 * fine - coarse) / 3"),
        ("2 * fine - coarse", "2 * coarse - fine"),
        ("2 * fine - coarse", "fine"),
    ],
    "6.2": [
        ("2 * D / a**2", "D / a**2"),
        ("linspace(-a,", "linspace(0,"),
        ("(a - np.abs(theta)) / a**2", "1 / (2 * a)"),
    ],
    "6.4": [
        ("2 * D * mean", "D * mean"),
        ("v0 / D", "D / v0"),
        ("g(theta_a)", "theta_a**4 / 24"),
    ],
    "7.2": [
        ("period * jitter", "period * jitter / 2"),
        ("period * jitter", "jitter"),
        ("v0 / D", "v0"),
    ],
    "7.4": [
        ("2 / 3", "1"),
        ("2 / 3", "5 / 6"),
        ("a**2", "a"),
        ("2 / 3", "(2 / 3) ** 2"),
    ],
    "8.3": [
        ("np.sqrt(r)", "r"),
        ("b / np.sqrt(r)", "b * np.sqrt(r)"),
        (
            "np.max(1 - np.cos(b) / np.cosh(b / np.sqrt(r)))",
            "1 + 1 / np.cosh(np.pi / np.sqrt(r))",
        ),
    ],
    "9.2": [
        ("beta**2", "beta"),
        ("np.sqrt(D / beta)", "np.sqrt(beta / D)"),
        ("scaled / 2)", "scaled)"),
    ],
    "9.3": [
        ("(2 * step)", "step"),
        ("(2 * step)", "0.02"),
        ("(cheaper - dearer) / (2 * step)", "2 * step / (cheaper - dearer)"),
    ],
    "10.2": [
        ("1 - 2 * x", "1 - x"),
        ("costate +=", "costate -="),
        ("(1 - 2 * x)", "(1 - 2 * x0)"),
    ],
    "11.2": [
        ("np.minimum", "np.maximum"),
        ("psi * u - np.minimum(psi, 0)", "psi * u"),
        ("* dt", "* 0.1"),
        ("np.sum", "np.mean"),
    ],
    "11.4": [
        ("owed += row", "owed = row.copy()"),
        ("-= 1", "= 0"),
        ("argmax", "argmin"),
    ],
    "12.2": [
        ("start=current", "start=0.5"),
        ("zip(durations,", "zip(np.cumsum(durations),"),
        ("eta, sigma,", "eta, sigma**2,"),
        ("zip(durations, rates,", "zip(durations[::-1], rates[::-1],"),
    ],
    "13.3": [
        ("np.pi - theta", "theta"),
        ("np.sqrt(C_aa * C_bb)", "(C_aa * C_bb)"),
        ("np.sqrt(C_aa * C_bb)", "1"),
        ("arccos", "arcsin"),
    ],
    "14.2": [
        ("Q**2", "Q @ Q"),
        ("np.outer(V, V)", "V * V"),
        ("(eta * sigma) ** 2", "eta**2 * sigma"),
        ("1 + np.diag(Q)", "np.diag(Q) + 2"),
    ],
    "15.2": [
        ("(2 * jitter)", "jitter"),
        ("np.clip(-pull / (2 * jitter), 0, top)", "max(-pull / (2 * jitter), 0)"),
        ("pull + jitter * top < 0", "pull < 0"),
        ("pull + jitter * top < 0", "True"),
        ("pull + jitter * top < 0", "pull + jitter < 0"),
        ("pull + jitter * top < 0", "pull + 2 * jitter * top < 0"),
        ("(2 * jitter)", "2 * jitter"),
    ],
    "16.3": [
        ("[:, :1]", "[:, 1:]"),
        (
            "np.linalg.solve(I2[:-1, :-1], I2[:-1, -1])",
            "I2[:-1, -1] / np.diag(I2)[:-1]",
        ),
        ("1 + np.diag(C)", "np.diag(C)"),
    ],
    "16.4": [
        ("[slowdown, 1.0]", "[1.0, slowdown]"),
        ("[slowdown, 1.0]", "[slowdown**2, 1.0]"),
        ("rates * head,", "rates,"),
        ("np.sqrt(1 - gamma**2)", "1 - gamma"),
        ("w[0] - old", "w[0] - new"),
        ("range(2000)", "range(3)"),
    ],
    "17.2": [
        ("[[1, 0], [0, 1]]", "[[0, 1], [1, 0]]"),
        ('relaxed["eta"]', 'relaxed["eta"][:, ::-1]'),
        ("np.repeat(slots, periods, axis=0)", "np.tile(slots, (periods, 1))"),
        ("    slots =", "    periods = 1\n    slots ="),
    ],
    "17.4": [
        ("slot**2", "slot"),
        ("new_first, old_first", "old_first, new_first"),
        ("problem.horizon", "25"),
        ("slot**2", "0.05**2"),
    ],
    "18.2": [
        (", ddof=1", ""),
        ("np.subtract", "np.add"),
        ("np.sqrt(len(ours))", "len(ours)"),
        ("len(ours)", "40"),
    ],
    "18.3": [
        ("Sigma @ Sigma", "Sigma * Sigma"),
        ("x.T @ x / len(x)", "np.cov(x.T)"),
        ("np.trace(Sigma) ** 2", "np.trace(Sigma)"),
    ],
    "19.2": [
        ("delta * Q_i", "delta**2 * Q_i"),
        ("R / np.sqrt(rho)", "R"),
        ("Q - M**2", "Q"),
        ("np.sqrt(rho)", "rho"),
    ],
    "19.4": [
        (" * problem.horizon / len(u)", ""),
        ("problem.horizon / len(u)", "problem.horizon / 100"),
        ("lam * slope", "slope"),
        ("eta=eta - 1)) / 2", "eta=eta))"),
    ],
    "20.2": [
        ("I2[:, :K].sum()", "np.trace(I2)"),
        ("I2[:, K:].sum()", "I2[:, K].sum()"),
        ("I2[:, :K].sum()", "np.triu(I2[:, :K]).sum()"),
        ("(Q, M, S), len", "(Q, M, np.eye(len(S))), len"),
    ],
    "21.2": [
        ("(N + 1) / (N + B + 1)", "N / (N + B)"),
        ("(N + 1) /", "B /"),
        ("(N + 1) / (N + B + 1)", "(N + 2) / (N + B + 2)"),
    ],
    "21.4": [
        ("errors[task] + sigma", "errors + sigma"),
        ("sigma**2 / 2", "sigma**2"),
        ("(1 - gamma)", "2 * (1 - gamma)"),
        ("return errors[1]", "return errors[0]"),
    ],
    "22.2": [
        ("[:, None]", "[None, :]"),
        ("delta**2", "delta"),
        ("rho * delta / 2", "rho / 2"),
        ("expm(", "np.exp("),
    ],
    "22.4": [
        ("labels / np.pi", "2 * labels / np.pi"),
        ("np.exp(-labels / np.pi)", "np.exp(-labels / np.pi) / np.sqrt(2)"),
        ("labels / np.pi", "labels / 3"),
    ],
    "23.2": [
        ("Q - M**2 / S", "Q"),
        ("M / S", "M"),
        ("weights / weights.sum()", "weights"),
        ("g(student) - g(teacher)", "np.sin(student) - np.sin(teacher)"),
    ],
    "23.3": [
        ("result.gradient", "result.switching"),
        ("[at_top].sum()", "[at_top].mean()"),
        ("result.problem.controls[name].high", "1.0"),
        ("result.gradient[name]", 'result.gradient["eta"]'),
    ],
    "24.2": [
        ("min(v_max, np.sqrt(u_max * d))", "v_max"),
        ("min(v_max, np.sqrt(u_max * d))", "np.sqrt(u_max * d)"),
        ("u_max * d", "2 * u_max * d"),
        ("+ v_s / u_max", "+ 2 * v_s / u_max"),
    ],
    "25.2": [
        ("dt**2 / 2", "0"),
        ("return K", "return -K"),
        ("(dt + B_step", "(1 + B_step"),
        ("dt * np.outer(K, K) + ", ""),
    ],
    "26.2": [
        ("np.cos(theta) / D", "np.cos(theta) / (2 * D)"),
        ("** 2 / 2", "** 2"),
        ("np.exp(k", "np.exp(-k"),
    ],
    "27.3": [
        ("(dt + pause)", "dt"),
        ("pause if u == 1 else dt", "dt"),
        ("Q[after].max()", "Q[after, 0]"),
    ],
    "27.4": [
        (" + inwards * passage", ""),
        ("inwards + stays + outwards", "inwards + outwards"),
        ("walk[0] - x_c", "walk[0]"),
    ],
    "28.2": [(" - chord / 3", ""), ("G[0] / G[1]", "G[1] / G[0]"), ("/ 3", "/ 2")],
    "28.4": [(" * np.sin(theta_a) / theta_a * pause", " * pause"), ("g / D", "g * D")],
    "29.2": [
        ("length[1] * length[2]", "length[0] * length[1]"),
        ("[r[1], r[0], 1]", "[r[0], r[1], 1]"),
        (" + edges", ""),
        ("(4 * np.pi)", "(2 * np.pi)"),
    ],
    "29.4": [
        ("1 + 4 * memory", "1 + 2 * memory"),
        ("(1 + np.sqrt", "(1 - np.sqrt"),
        ("memory * plain_rate", "plain_rate / memory"),
    ],
    "30.2": [
        ("q / (1 - q)", "q"),
        ("(batch + 1)", "batch"),
        ("(batch + 1)", "2"),
        ("2 * batch", "2"),
        ("sigma**2 / 2", "sigma**2"),
    ],
    "A.3": [
        ("(1 - share)", "1"),
        ("2 * D", "D"),
        ("share * theta_end", "theta_end"),
        ("t * (1 - share)", "t_end * (1 - share)"),
    ],
}


def exercises():
    """For each coding exercise: the code before it, its solution and its check."""
    found = {}
    for path in sorted(BOOK.glob("*/*.ipynb")):
        sources = []
        for cell in read_plain(path).cells:
            if title := markup.EXERCISE.match(cell.source):
                number = title[1]
            if "check" in markup.tags(cell):
                found[number] = sources[:-1], sources[-1], cell.source
            if cell.cell_type == "code" and "remove-cell" not in markup.tags(cell):
                sources.append(cell.source)
    return found


EXERCISES = exercises()


def bound(node):
    """The global names that a statement sets, or whose entries it sets."""
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
            return {name}
        case ast.Subscript(ast.Name(name), _, ast.Store()):
            return {name}
        case ast.alias(name, short):
            return {short or name}
        case ast.comprehension():
            return set()
    return set().union(*map(bound, ast.iter_child_nodes(node)))


def read(node):
    """The global names that some code may read."""
    names = {n.id for n in ast.walk(node) if isinstance(n, ast.Name)}
    if isinstance(node, ast.FunctionDef):
        names -= {n.arg for n in ast.walk(node) if isinstance(n, ast.arg)}
        names -= set().union(*map(bound, node.body))
        names |= set().union(*map(read, node.args.defaults))
    return names


def prepare(earlier, *sources):
    """The names that `sources` need, from as little of `earlier` as will do."""
    wanted = set().union(*(read(s) for code in sources for s in ast.parse(code).body))
    needed = []
    for statement in reversed(ast.parse("\n".join(earlier)).body):
        if bound(statement) & wanted:
            needed.insert(0, statement)
            wanted |= read(statement)
    names = {}
    exec(compile(ast.Module(needed, []), "<chapter>", "exec"), names)
    return names


def scaled(function, factor):
    return lambda *arguments: factor * np.asarray(function(*arguments))


def forgetting(function, position):
    """`function` as written by someone who took one argument to be 1."""
    return lambda *given: function(*given[:position], 1.0, *given[position + 1 :])


@pytest.mark.compiled
@pytest.mark.parametrize("number", EXERCISES)
def test_the_check_tells_the_solution_from_likely_mistakes(number):
    earlier, solution, checking = EXERCISES[number]
    assert all(old in solution for old, _ in MISTAKES[number])
    mistaken = [solution.replace(old, new) for old, new in MISTAKES[number]]
    names = prepare(earlier, solution, checking, *mistaken)

    def define(source):
        scope = dict(names)
        exec(source, scope)
        return scope[ast.parse(source).body[0].name]

    # Keep the cases and their right answers, which may be slow to find.
    calls = []
    names["check"] = lambda _, cases, **options: calls.append((cases, options))
    exec(f"{solution}\n{checking}", names)
    ((cases, options),) = calls
    if callable(options["against"]):
        options["against"] = [options["against"](*case) for case in cases]
    judge = functools.partial(teaching.check, cases=cases, **options)

    right = define(solution)
    assert judge(right), judge(right)
    blank = judge(functools.wraps(right)(lambda *_: None))
    assert re.match(r"Not yet: \w+ returns nothing. Hint: .{10}", repr(blank))
    wrong = dict(zip(MISTAKES[number], map(define, mistaken), strict=True))
    wrong |= {f"times {factor}": scaled(right, factor) for factor in (-1, 0.5, 2)}
    for position, name in enumerate(inspect.signature(right).parameters):
        if isinstance(cases[0][position], float):
            wrong[f"{name} = 1"] = forgetting(right, position)
    with np.errstate(all="ignore"):
        verdicts = {mistake: judge(answer) for mistake, answer in wrong.items()}
    assert not [mistake for mistake, verdict in verdicts.items() if verdict]
    assert "NameError" not in repr(verdicts)
