"""Put seeded random claims to ``gs.proofs.prove``, and try each verdict on numerical models.

Most families start from something true and then move a constant or drop an assumption, so that many claims
are barely true or barely false. The judge is mpmath, and shares no code with the prover.
"""

import operator
import random
from collections import Counter

import mpmath
import sympy as sp

from geostat.proofs import prove

x, y = sp.symbols("x y")
SEED, CLAIMS, MODELS, TIMEOUT = 1, 1000, 200, 10.0
NUMBERS = mpmath.mp.clone()
NUMBERS.dps = 300
TIE = NUMBERS.mpf(10) ** -280
SPECIAL = [sp.Rational(each) for each in ("0", "1", "-1", "2", "-2", "3", "1/2", "-1/2", "1/4", "1/1000")]
HOLDS = {
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
    "<=": operator.le,
    "<": operator.lt,
}


def relation(left, sign, right):
    return sp.Rel(left, right, sign, evaluate=False)


def term(rng, depth, functions=()):
    if depth == 0:
        return sp.S(rng.choice([x, x, x, y, y, 1, 2, -1, sp.S.Half]))
    one, other = term(rng, depth - 1, functions), term(rng, depth - 1, functions)
    if functions and one.free_symbols and rng.random() < 0.4:
        return rng.choice(functions)(one)
    return rng.choice([one + other, one + other, one - other, one * other, one**2])


def ranges(rng):
    found = []
    for symbol in (x, y):
        low = rng.choice([0, 0, 0, 1, -1, sp.S.Half])
        above = relation(symbol, rng.choice([">", ">="]), low)
        below = relation(symbol, rng.choice(["<", "<="]), low + rng.choice([1, 1, 2, 3]))
        found += rng.choice([[], [above], [above], [above, below], [above, below]])
    extra = [
        [relation(x, "<", y)],
        [relation(x, "!=", y)],
        [relation(y, "==", 1 - x)],
        [relation(x * y, ">=", 1)],
    ]
    return found + rng.choice([[]] * 8 + extra)


def nudge(rng):
    return rng.choice([0, 0, 0, 1, -1]) * sp.Rational(1, 10 ** rng.choice([1, 3, 9]))


ALGEBRAIC = (sp.sqrt, sp.Abs, lambda u: 1 / u, lambda u: sp.Max(u, 0, evaluate=False))
ANALYTIC = (sp.exp, sp.log, lambda u: sp.log(1 + u), lambda u: 1 / (1 + sp.exp(-u)), sp.sqrt)


def any_algebraic(rng):
    return relation(term(rng, 3, ALGEBRAIC), rng.choice(list(HOLDS)), term(rng, 1)), ranges(rng)


def any_analytic(rng):
    return relation(term(rng, 2, ANALYTIC), rng.choice(list(HOLDS)), term(rng, 1, ANALYTIC)), ranges(rng)


def squares(rng):
    total = sp.expand(term(rng, 2, ALGEBRAIC) ** 2 + rng.choice([1, x]) * term(rng, 1) ** 2)
    return relation(total, rng.choice([">=", ">=", ">"]), nudge(rng)), ranges(rng)


def laws(rng):
    """Laws that are true only for some signs, offered with any signs."""
    u, v = (rng.choice([symbol, symbol, 1 - symbol, symbol**2, 1 + symbol]) for symbol in (x, y))
    left, right = rng.choice(
        [
            (sp.log(u * v), sp.log(u) + sp.log(v)),
            (sp.log(u**2), 2 * sp.log(u)),
            (sp.log(u / v), -sp.log(v / u)),
            (sp.sqrt(u * v), sp.sqrt(u) * sp.sqrt(v)),
            (sp.sqrt(sp.expand(u**2)), u),
            (sp.expand(u**2 - v**2) / (u - v + 0 * x) if u != v else u, u + v),
            (sp.exp(sp.log(u), evaluate=False), u),
            (sp.log(1 + sp.exp(u)) - sp.log(1 + sp.exp(-u)), u),
            ((u * v) ** y, u**y * v**y),
        ]
    )
    return relation(left, "==", right + nudge(rng)), ranges(rng)


def taylor(rng):
    """A function against its Taylor polynomial, which it touches."""
    function = rng.choice(
        [
            sp.exp(x),
            sp.log(1 + x),
            sp.log(1 + sp.exp(x)),
            (1 + x) * sp.log(1 + x),
            x * sp.exp(-x),
            sp.sqrt(1 + x),
        ]
    )
    centre, order = rng.choice([0, 0, 1]), rng.choice([1, 1, 2, 3])
    terms = [
        function.diff(x, n).subs(x, centre) * (x - centre) ** n / sp.factorial(n) for n in range(order + 1)
    ]
    polynomial = sum(terms) + nudge(rng) * rng.choice([1, x - centre])
    return relation(function, rng.choice([">=", "<=", ">=", "<=", ">"]), polynomial), ranges(rng)


def classical(rng):
    factor = 1 + nudge(rng)
    unit = [x > 0, x < 1, y > 0, y < 1]
    divergence = x * sp.log(x / y) + (1 - x) * sp.log((1 - x) / (1 - y))
    left, right, assuming = rng.choice(
        [
            (divergence, 2 * (x - y) ** 2, unit),
            ((x - y) ** 2 / (y * (1 - y)), divergence, unit),
            (sp.log(2), -x * sp.log(x) - (1 - x) * sp.log(1 - x), unit[:2]),
            (x * sp.log(x) + sp.exp(y - 1), x * y, [x > 0]),
            ((x + y) / 2, sp.sqrt(x * y), [x >= 0, y >= 0]),
            ((1 + x) ** y, 1 + x * y, [x > -1, y >= 1]),
            (abs(x - y) / 4, abs(1 / (1 + sp.exp(-x)) - 1 / (1 + sp.exp(-y))), []),
            ((sp.exp(x) + sp.exp(y)) / 2, sp.exp((x + y) / 2), []),
            (y**2 / 8 + x * y, sp.log(1 - x + x * sp.exp(y)), [x >= 0, x <= 1]),
            (abs(x - y), abs(sp.log(x) - sp.log(y)), [x >= 1, y >= 1]),
        ]
    )
    kept = [each for each in assuming if rng.random() < 0.9]
    return relation(left, rng.choice([">=", ">=", ">=", ">"]), factor * right), kept


def boxes(rng):
    """A function against a constant near its least value on a coarse grid of the box."""
    function, ends = term(rng, 2, ANALYTIC), [sp.Rational(1, 4), sp.S(2)]
    grid = [ends[0] + (ends[1] - ends[0]) * step / 6 for step in range(7)]
    values = [value(function, {x: one, y: other}) for one in grid for other in grid]
    least = min((each for each in values if each is not None), default=0)
    bound = sp.Rational(round(100 * float(least)) + rng.choice([-10, -2, -1, 0, 1]), 100)
    return relation(function, ">=", bound), [x >= ends[0], x <= ends[1], y >= ends[0], y <= ends[1]]


FAMILIES = {
    "Random, algebraic": any_algebraic,
    "Random, with log and exp": any_analytic,
    "Sums of squares": squares,
    "Laws of logarithms and roots": laws,
    "Taylor bounds": taylor,
    "Classical inequalities": classical,
    "Bounds on a box": boxes,
}


def value(node, point):
    """A term in real arithmetic, or None where it does not exist."""
    if node.is_Symbol:
        return value(point[node], {})
    if node.is_Rational:
        return NUMBERS.mpf(node.p) / node.q
    if node in (sp.E, sp.pi):
        return +NUMBERS.e if node == sp.E else +NUMBERS.pi
    parts = [value(part, point) for part in node.args]
    if any(part is None for part in parts):
        return None
    if node.is_Add:
        total = NUMBERS.fsum(parts)
        return total if abs(total) > TIE * max(map(abs, parts)) else NUMBERS.zero
    if node.is_Pow:
        base, power = parts
        is_real = base > 0 or (base == 0 and power > 0) or (base < 0 and node.exp.is_Integer)
        return base**power if is_real else None
    if isinstance(node, sp.log):
        return NUMBERS.log(parts[0]) if parts[0] > 0 else None
    if node.is_Mul:
        return NUMBERS.fprod(parts)
    return {sp.exp: NUMBERS.exp, sp.Abs: abs, sp.Max: max, sp.re: NUMBERS.re}[node.func](*parts)


def truth(claim, point):
    """Whether a relation is true at a point, or None if one of its sides does not exist there."""
    left, right = (value(side, point) for side in claim.args)
    if left is None or right is None:
        return None
    is_tied = abs(left - right) <= TIE * max(1, abs(left), abs(right))
    return HOLDS[claim.rel_op](0 if is_tied else left - right, 0)


def models(assuming, rng):
    """Points that meet the assumptions, with ends, ties and near ties among them."""
    found = []
    for _ in range(10 * MODELS):
        scale = rng.choice([1, 1, 4])
        one, other = (
            rng.choice([rng.choice(SPECIAL), sp.Rational(rng.randint(-997, 997) * scale, 997)]) for _ in "xy"
        )
        one += rng.choice([0, 0, 0, 0, 1, -1]) * sp.Rational(1, 10 ** rng.choice([2, 5, 12]))
        point = {x: one, y: rng.choice([other, other, other, one, 1 - one, one + sp.Rational(1, 10**6)])}
        if all(truth(each, point) for each in assuming):
            found.append(point)
        if len(found) == MODELS:
            break
    return found


def is_wrong(claim, assuming, found, rng):
    """A claim that holds is wrong if a model breaks it, lacks one of its terms, or cannot be found at all."""
    if found.verdict == "refuted":
        point = found.counterexample
        return not all(truth(each, point) for each in assuming) or truth(claim, point) is not False
    if found.verdict == "holds":
        points = models(assuming, rng)
        return not points or not all(truth(claim, point) for point in points)
    return False


def trial(number, seed=SEED, decide=prove):
    """A claim's family, its result, and whether that is wrong."""
    rng = random.Random(f"{seed} {number}")
    family = list(FAMILIES)[number % len(FAMILIES)]
    claim, assuming = FAMILIES[family](rng)
    found = decide(claim, assuming, timeout=TIMEOUT)
    return family, found, is_wrong(claim, assuming, found, rng)


def is_ill_posed(found):
    return found.verdict == "undecided" and any(
        words in found.reason for words in ("does not exist", "assumptions contradict")
    )


def row(name, trials):
    n = Counter(found.verdict for _, found, _ in trials)
    ill_posed = sum(is_ill_posed(found) for _, found, _ in trials)
    wrong = sum(is_wrong for _, _, is_wrong in trials)
    return [name, len(trials), n["holds"], n["refuted"], ill_posed, n["undecided"] - ill_posed, wrong]


if __name__ == "__main__":
    from study import write

    trials = [trial(number) for number in range(CLAIMS)]
    for _, found, is_mistaken in trials:
        if is_mistaken:
            print(found)
    rows = [row(name, [each for each in trials if each[0] == name]) for name in FAMILIES]
    stopped = sum("timeout=" in found.reason for _, found, _ in trials)
    undecided = sum(found.verdict == "undecided" for _, found, _ in trials)
    header = ["Family", "Claims", "Hold", "Refuted", "Undecided: ill-posed", "Undecided: other", "Wrong"]
    note = (
        f"{undecided / CLAIMS:.1%} of these generated claims are undecided. An ill-posed claim has "
        "contradictory assumptions, or a term that does not exist at some values that they allow. A claim "
        f"that holds is tried at up to {MODELS} points, and each counterexample is evaluated again, in "
        f"{NUMBERS.dps}-digit arithmetic. Of the undecided, {stopped} stopped at `timeout={TIMEOUT:g}`, a "
        "number that depends on the machine and its load."
    )
    write("generated-claims", header, [*rows, row("All", trials)], note)
