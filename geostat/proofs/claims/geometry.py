"""The Fisher-Rao geometry of the simplex, and the two bounds that the paper conjectures from it."""

from itertools import combinations, combinations_with_replacement, product
from typing import Any

import sympy as sp
from sympy.polys.matrices import DomainMatrix

from geostat.proofs import formulas
from geostat.proofs.claim import Derivation, Number, claim, classes, listed, over, times
from geostat.proofs.steps import Step, at_least, different, equal, greater, refuting, sum_of_squares, tends_to

p, odds = sp.symbols("p o", positive=True)
# The supremum of (distance / |v|)^2, where v is the difference of the log-ratios.
_STRETCH = {"c = 2": sp.Rational(1, 4), "c >= 3": sp.S.Half}


@claim("lemma-3", constant=Number("the k in the metric k/p", "1", above=0))
def lemma_3(constant: sp.Rational) -> Derivation:
    x, y = sp.symbols("x y", nonnegative=True)
    first, second = sp.Matrix([1, 0]), sp.Matrix([0, 1])
    return Derivation(
        statement=f"Under the metric {over(constant, 'p')}, the distance is 2 arccos(sum of sqrt(p_i q_i)), "
        "and the simplex has the diameter pi.",
        formula=r"\operatorname{diam} \Delta^{c-1} = \pi",
        steps=[
            *_sphere(constant),
            at_least(
                "Each class adds sqrt(pq) to the cosine of the angle, so that is at least 0.", sp.sqrt(x * y)
            ),
            sum_of_squares(
                "It is at most (p + q)/2, so the cosine is at most 1.",
                (x + y) / 2 - sp.sqrt(x * y),
                (sp.sqrt(x) - sp.sqrt(y)) ** 2 / 2,
            ),
            greater("The arc shortens as its cosine rises.", -sp.acos(x).diff(x).subs(x, odds / (1 + odds))),
            equal(
                "Two vertices have the cosine 0, and are pi apart.", formulas.distance(first, second), sp.pi
            ),
        ],
        scope="all c",
        leans_on=["the shortest paths on a sphere are arcs of great circles"],
    )


@claim("curvature", c=classes(least=3, most=6), constant=Number("the sectional curvature", "1/4"))
def curvature(c: int | None, constant: sp.Rational) -> Derivation:
    sizes = [c] if c else [3, 4]
    tensors = [
        equal(
            f"For c = {size}, every component of the Riemann tensor has this K.", _curvature(size), constant
        )
        for size in sizes
    ]
    sphere = [*_sphere(sp.S.One), equal("A sphere of radius 2 has this K.", sp.Integer(2) ** -2, constant)]
    return Derivation(
        statement=f"Under the metric 1/p, the simplex has the constant sectional curvature K = {constant}.",
        formula=f"K = {sp.latex(constant)}",
        assumptions=["c >= 3, since a curve has no sectional curvature"],
        steps=tensors if c else [*sphere, *tensors],
        scope=listed(sizes) if c else f"all c >= 3; the Riemann tensor for {listed(sizes)}",
        leans_on=[] if c else ["a sphere of radius r has the curvature 1/r^2"],
    )


@claim("definition-1", constant=Number("the k in the metric k/p", "1/4", above=0))
def definition_1(constant: sp.Rational) -> Derivation:
    x = sp.Symbol("x", real=True)
    speed = 2 * sp.sqrt(constant)
    # On the edge, p = sin(x)^2, whose derivative has the square 4p(1 - p).
    squared_speed = (_metric(sp.Matrix([p]), constant)[0] * 4 * p * (1 - p)).subs(p, odds / (1 + odds))
    length, K = sp.integrate(speed, (x, 0, sp.pi / 2)), _curvature(3, constant)
    return Derivation(
        statement=f"The metric g = {times(constant)}diag(1/p) gives the distance of equation (3), the "
        "diameter pi and the curvature 1/4.",
        formula=rf"g_{{ij}} = {sp.latex(constant / sp.Symbol('p_i'))} \delta_{{ij}}",
        steps=[
            equal(
                "The edge p = sin(x)^2, for x from 0 to pi/2, has a constant speed.", squared_speed, speed**2
            ),
            refuting(
                different(
                    "Its length is not the distance that (3) gives its ends.",
                    length,
                    formulas.distance(sp.Matrix([1, 0]), sp.Matrix([0, 1])),
                )
            ),
            refuting(different("For c = 3, the Riemann tensor does not give 1/4.", K, sp.Rational(1, 4))),
            equal("The metric 1/p does.", _curvature(3), sp.Rational(1, 4)),
        ],
        scope="counterexamples at c = 2 and 3",
        quote='Definition 1: "The Fisher information metric at p [...] is g_ij(p) = delta_ij/(4 p_i) [...] '
        'This induces the Fisher-Rao distance".',
        finding="slip in a constant",
        correction=f"That metric has the curvature {K} and the diameter {length}. Equation (3), and "
        "everything built on it, needs g = diag(1/p).",
    )


@claim("equation-18", c=classes(most=10**6), constant=Number("the constant C", above=0))
def equation_18(c: int | None, constant: sp.Rational | None) -> Derivation:
    x = sp.Symbol("x", nonnegative=True)
    cases = {name: k for name, k in _STRETCH.items() if c is None or (c == 2) == (name == "c = 2")}
    constants = {name: constant or 2 / sp.sqrt(k) for name, k in cases.items()}
    values = " and ".join(f"C <= {value} if {name}" for name, value in constants.items()).replace("*", " ")
    slope = (sp.atanh(x) - x).diff(x).subs(x, odds / (1 + odds))
    return Derivation(
        statement="Where it is defined, d(p, q) <= 2 artanh(|ALR(p) - ALR(q)|/C) holds for "
        f"{values}{'' if constant else ', and for no larger C'}.",
        formula=r"d(p, q) \le 2 \operatorname{artanh}(\lVert \mathrm{ALR}\,p - \mathrm{ALR}\,q \rVert / C)",
        assumptions=["the log-ratios move at the velocity v, and w is an entry of (v, 0), whose mean is mu"],
        steps=[
            *_speed_in_log_ratios(),
            equal("artanh(0) = 0, with the slope 1.", [sp.atanh(0), sp.atanh(x).diff(x).subs(x, 0)], [0, 1]),
            greater("artanh(x) - x rises on 0 < x < 1, so the bound is at least 2|v|/C.", slope),
            *(
                at_least(f"For {name}, 2|v|/C is at least the distance.", 4 / constants[name] ** 2, k)
                for name, k in cases.items()
            ),
        ],
        scope=f"c = {c}" if c else "all c",
        leans_on=["a distance is at most the length of any path", "the mean value theorem"],
        quote='Section 5.1 conjectures (18) "for some constant C > 0, with the sublinear tanh^-1 growth '
        'suggesting tighter bounds".',
        correction="artanh grows faster than linearly, so the linear bounds are tighter: d <= |v|/2 if "
        "c = 2, and d <= |v|/sqrt(2) if c >= 3, where v is the difference of the log-ratios.",
    )


def _speed_in_log_ratios() -> list[Step]:
    w, mu, s, high, low = sp.symbols("w mu s a b", real=True)
    (up, down), rest = sp.symbols("g h", nonnegative=True), sp.Symbol("r", positive=True)
    # To first order in s, the normalising sum is 1 + s mu.
    velocity = (p * sp.exp(s * w) / (1 + s * mu)).diff(s).subs(s, 0)
    middle, v = (high + low) / 2, sp.Matrix([1, -1])
    near_edge = formulas.softmax_hessian(sp.Matrix([1 - rest, 1 - rest]) / 2)
    return [
        equal(
            "The squared speed is the variance of (v, 0), class by class.", velocity**2 / p, p * (w - mu) ** 2
        ),
        sum_of_squares(
            "With a = w + g and b = w - h the extreme entries, the variance is at most (a - b)^2/4.",
            ((high - low) ** 2 / 4 - (w - middle) ** 2).subs({high: w + up, low: w - down}),
            up * down,
        ),
        sum_of_squares(
            "That is at most (a^2 + b^2)/2, and so at most |v|^2/2.",
            _STRETCH["c >= 3"] * (high**2 + low**2) - (high - low) ** 2 / 4,
            (high + low) ** 2 / 4,
        ),
        equal(
            "For c = 2, a or b is 0, so it is at most |v|^2/4. The centre attains that.",
            formulas.softmax_hessian(sp.Matrix([sp.S.Half]))[0],
            _STRETCH["c = 2"],
        ),
        tends_to(
            "For c >= 3, 1/2 is approached with v = (1, -1, 0, ...), as the other classes' mass r vanishes.",
            v.dot(near_edge * v) / v.dot(v),
            rest,
            0,
            _STRETCH["c >= 3"],
        ),
    ]


@claim("equation-19", constant=Number("a factor on the bound", "1", above=0))
def equation_19(constant: sp.Rational) -> Derivation:
    a, b, divergence = sp.symbols("a b KL", nonnegative=True)
    ratio, M = 1 + a, 1 + a + b
    printed = constant**2 * (a**2 + 2 * ratio * divergence)
    return Derivation(
        statement="If dQ/dP <= M, the mean distances under Q and P differ by at most "
        f"{times(constant)}pi sqrt((M - 1)^2 + 2 M KL).",
        formula=rf"\lvert E_Q d - E_P d \rvert \le {sp.latex(constant * sp.pi)} \sqrt{{(M-1)^2 + 2M\,KL}}",
        assumptions=["KL is the divergence of Q from P", "TV is their total variation distance"],
        steps=[
            at_least(
                "Where dQ/dP = 1 + a, with M = 1 + a + b, the excess a is at most (1 - 1/M) dQ/dP. "
                "So TV <= 1 - 1/M.",
                ratio * (1 - 1 / M),
                a,
            ),
            at_least(
                "Writing M = 1 + a, the square of the printed root is at least (1 - 1/M)^2.",
                printed,
                (1 - 1 / ratio) ** 2,
            ),
            at_least("It is also at least KL/2.", printed, divergence / 2),
        ],
        scope="all c, M and KL; the algebraic steps",
        leans_on=[
            "lemma-3",
            "means of a function of range pi differ by at most pi TV",
            "Pinsker's inequality",
        ],
        correction="It is true but loose. The difference is at most pi min(1 - 1/M, sqrt(KL/2)).",
    )


def _sphere(constant: sp.Rational) -> list[Step]:
    root = 2 * sp.sqrt(p)
    return [
        equal(
            "Class by class, x = 2 sqrt(p), on the sphere of radius 2, pulls dx^2 back to the metric.",
            root.diff(p) ** 2,
            constant / p,
        ),
    ]


def _metric(probs: sp.Matrix, constant: sp.Rational) -> sp.Matrix:
    """``constant / p``, in the coordinates of the first c - 1 probabilities."""
    full = sp.Matrix([*probs, 1 - sum(probs)])
    jacobian = full.jacobian(probs)
    return jacobian.T * sp.diag(*(constant / entry for entry in full)) * jacobian


def _curvature(c: int, constant: sp.Rational = sp.S.One) -> sp.Expr:
    """The sectional curvature if all components agree on it, and otherwise NaN, which fails any step."""
    probs = formulas.vector("p", c - 1, positive=True)
    ratios = curvature_ratios(_metric(probs, constant), probs)
    return ratios[0] if len(ratios) == 1 else sp.nan


def curvature_ratios(metric: sp.Matrix, coordinates: sp.Matrix) -> list[sp.Expr]:
    """The distinct values of K that the components ask for in ``R_ijkl = K (g_ik g_jl - g_il g_jk)``.

    The metric has constant sectional curvature exactly when this is one constant. A component that no K
    can satisfy gives complex infinity.
    """
    # Arithmetic in the field of fractions is far quicker than on expressions.
    field = sp.QQ.frac_field(*coordinates)
    matrix = DomainMatrix.from_Matrix(metric).convert_to(field)
    g, inverse, x = matrix.to_list(), matrix.inv().to_list(), field.gens
    axes = range(len(x))
    slope = {(i, j, k): g[i][j].diff(x[k]) for i, j, k in product(axes, repeat=3)}
    lower = {(m, i, j): (slope[m, i, j] + slope[m, j, i] - slope[i, j, m]) / 2 for m, i, j in slope}
    upper = {(m, i, j): sum(inverse[m][n] * lower[n, i, j] for n in axes) for m, i, j in slope}

    def component(i: int, j: int, k: int, h: int) -> Any:
        linear = lower[i, j, h].diff(x[k]) - lower[i, j, k].diff(x[h])
        return linear + sum(lower[m, i, h] * upper[m, j, k] - lower[m, i, k] * upper[m, j, h] for m in axes)

    ratios = set()
    # The tensor's symmetries give every other component from these.
    for (i, j), (k, h) in combinations_with_replacement(list(combinations(axes, 2)), 2):
        value, area = component(i, j, k, h), g[i][k] * g[j][h] - g[i][h] * g[j][k]
        if area or value:
            ratios.add((value / area).as_expr() if area else sp.zoo)
    return sorted(ratios, key=sp.default_sort_key)
