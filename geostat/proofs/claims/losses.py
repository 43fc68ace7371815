"""Proper scores, and the surrogate losses of binary classification."""

import sympy as sp

from geostat.proofs import exact, formulas
from geostat.proofs.claim import Choice, Derivation, Number, claim, classes, times
from geostat.proofs.steps import Step, at_least, equal, greater, sum_of_squares, tends_to

p, q, g, odds = sp.symbols("p q g o", positive=True)


@claim("log-proper", constant=Number("the factor on -log q", "1"))
def log_proper(constant: sp.Rational) -> Derivation:
    def expected(forecast: sp.Expr) -> sp.Expr:
        return constant * formulas.log_loss(sp.Matrix([p]), sp.Matrix([forecast]))

    term = expected(q) - expected(p) + constant * (q - p)
    return Derivation(
        statement=f"The loss -{times(constant)}log q_y is strictly proper, on the boundary too.",
        formula=r"\sum_j p_j \log(p_j / q_j) > 0 \text{ unless } q = p",
        assumptions=[
            "0 log 0 = 0",
            "f is one class's excess loss, plus a multiple of q - p, which sums to 0 over the classes",
        ],
        steps=[
            equal("f vanishes at q = p.", term.subs(q, p), 0),
            equal("So does its slope.", term.diff(q).subs(q, p), 0),
            greater("It is strictly convex in q, and so positive elsewhere.", term.diff(q, 2)),
            tends_to("A class with p = 0 adds nothing to the truthful loss.", expected(p), p, 0, 0),
            greater("For such a class, f is positive unless q = 0.", exact.limit(term, p, sp.S.Zero)),
            tends_to("If q = 0 and p > 0, the loss is infinite.", expected(q), q, 0, sp.oo),
        ],
        scope="all c",
        leans_on=["Taylor's theorem"],
    )


@claim("brier-proper", c=classes(most=30), constant=Number("the k in the loss |q|^2 - k q_y + 1", "2"))
def brier_proper(c: int | None, constant: sp.Rational) -> Derivation:
    x, y = sp.symbols("p q", real=True)
    size = c or 3
    forecast, labels = formulas.vector("q", size, real=True), sp.eye(size)
    term = y**2 - constant * x * y
    return Derivation(
        statement=f"The Brier loss |q|^2 - {times(constant)}q_y + 1 is strictly proper, on the boundary too.",
        formula=r"\bar S(p, q) - \bar S(p, p) = \sum_j (p_j - q_j)^2",
        steps=[
            equal(
                f"This is the squared distance from q to the label, written out here for c = {size}.",
                [formulas.brier_loss(labels[:, j], forecast) for j in range(size)],
                [forecast.dot(forecast) - constant * entry + 1 for entry in forecast],
            ),
            sum_of_squares(
                "Each class adds a square to the excess loss, which vanishes only if q = p.",
                term - term.subs(y, x),
                (x - y) ** 2,
            ),
        ],
        scope=f"c = {c}" if c else "all c",
    )


@claim("power-convex", constant=Number("the least s", "1", above=0))
def power_convex(constant: sp.Rational) -> Derivation:
    t, s = sp.symbols("t s", positive=True)
    power = -(t ** (1 / s))
    return Derivation(
        statement=f"-t^(1/s) is convex on t >= 0, for every s >= {constant}.",
        formula=rf"-t^{{1/s}} \text{{ is convex for }} s \ge {sp.latex(constant)}",
        steps=[
            at_least(
                f"With s = {constant} + d, the second derivative is nonnegative for t > 0.",
                power.diff(t, 2).subs(s, constant + sp.Symbol("d", nonnegative=True)),
            ),
            tends_to("The function is continuous at 0.", power, t, 0, 0),
        ],
        scope=f"all s >= {constant}",
        leans_on=["a nonnegative second derivative gives convexity"],
    )


@claim("excess-risk", constant=Number("the factor on the tie term", "1"))
def excess_risk(constant: sp.Rational) -> Derivation:
    regimes = [sp.S.Zero, 1 / (2 + odds), sp.S.Half, 1 - 1 / (2 + odds), sp.S.One]

    def terms(eta: sp.Expr, h: sp.Expr) -> sp.Expr:
        margin = sp.factor(2 * eta - 1)
        tie = formulas.not_positive(h**2) * formulas.bayes_risk(eta)
        return abs(margin) * formulas.not_positive(h * margin) + constant * tie

    return Derivation(
        statement="If a zero score counts as an error, the excess zero-one risk is "
        f"E[|2 eta - 1| 1{{h (2 eta - 1) <= 0}}] + {times(constant)}E[min(eta, 1 - eta) 1{{h = 0}}].",
        formula=r"R - R^* = E[\lvert 2\eta - 1 \rvert 1_{h(2\eta - 1) \le 0}] + "
        rf"{times(constant)}E[\min(\eta, 1 - \eta) 1_{{h = 0}}]",
        assumptions=["eta is the chance of the label +1 given X, and h is a real score"],
        steps=[
            equal(
                f"It holds where {name}, for eta at 0, below 1/2, at 1/2, above it, and at 1.",
                [formulas.zero_one_risk(eta, h) - formulas.bayes_risk(eta) for eta in regimes],
                [terms(eta, h) for eta in regimes],
            )
            for name, h in (("h < 0", -g), ("h = 0", sp.S.Zero), ("h > 0", g))
        ],
        scope="all eta and h, in 15 cases",
        leans_on=["the tower rule"],
    )


@claim(
    "surrogate-bound",
    loss=Choice("the margin loss, by default all four", tuple(formulas.MARGIN_LOSSES)),
    constant=Number("the constant C", above=0),
)
def surrogate_bound(loss: str | None, constant: sp.Rational | None) -> Derivation:
    known = formulas.SURROGATE_CONSTANTS
    chosen = {name: (s, constant or C) for name, (s, C) in known.items() if loss in (None, name)}
    values = "; ".join(f"{name.replace('_', ' ')}, s = {s} and C = {C}" for name, (s, C) in chosen.items())
    u, eta = sp.Symbol("u", nonnegative=True), sp.S.Half + sp.Symbol("e", nonnegative=True)
    return Derivation(
        statement="R - R* <= C (L - L*)^(1/s) + E[min(eta, 1 - eta) 1{h = 0}], for the zero-one risk R and "
        f"the surrogate risk L: {values}.",
        formula=r"R - R^* \le C (L - L^*)^{1/s} + E[\min(\eta, 1 - \eta) 1_{h = 0}]",
        assumptions=[
            "eta >= 1/2, by symmetry, and t = 2 eta - 1",
            "psi is the conditional risk of the score 0 less that of a reference score, which cannot be "
            "below the minimum",
            "the logistic loss is in nats",
        ],
        steps=[
            at_least(
                "A score -u of the wrong sign gives the loss a mean argument of at least 0. So if the loss "
                "is convex and nondecreasing, that score costs at least psi.",
                eta * u - (1 - eta) * u,
            ),
            *(step for name, (s, C) in chosen.items() for step in (*_shape(name), *_gap(name, s, C))),
            greater(
                "The tie term is needed: at eta = 1/2 the score 0 is optimal, yet has an excess risk.",
                formulas.zero_one_risk(sp.S.Half, sp.S.Zero) - formulas.bayes_risk(sp.S.Half),
            ),
        ],
        scope=f"all eta and h; {'the ' + loss.replace('_', ' ') + ' loss' if loss else 'four losses'}",
        leans_on=["excess-risk", "power-convex", "Jensen's inequality", "Taylor's theorem"],
    )


def _shape(loss: str) -> list[Step]:
    """Convex and nondecreasing, on each side of the one possible corner, and across it."""
    left, right = formulas.MARGIN_LOSSES[loss](-1 - g), formulas.MARGIN_LOSSES[loss](-1 + g)
    name = loss.replace("_", " ").capitalize()
    return [
        at_least(f"{name}: the loss does not fall left of -1.", -left.diff(g)),
        at_least(f"{name}: it is convex there.", left.diff(g, 2)),
        at_least(f"{name}: its slope does not drop at -1.", (right.diff(g) + left.diff(g)).subs(g, 0)),
        at_least(f"{name}: it is convex right of -1.", right.diff(g, 2)),
    ]


def _gap(loss: str, s: int, C: sp.Expr) -> list[Step]:
    """``C^s psi >= t^s``. The risk of any one score bounds the minimum from above, which is all it takes."""
    name, phi = loss.replace("_", " ").capitalize(), formulas.MARGIN_LOSSES[loss]
    # Odds of (1 + o)^2 cover 1/2 < eta < 1, and clear the exponential loss of its square root.
    eta = (1 + odds) ** 2 / (1 + (1 + odds) ** 2)
    psi = phi(sp.S.Zero) - formulas.conditional_risk(loss, eta, formulas.minimizer(loss, eta))
    certain = at_least(f"{name}: C^s psi >= 1 at eta = 1.", C**s * (phi(sp.S.Zero) - phi(-sp.oo)), 1)
    if loss != "logistic":
        return [
            at_least(f"{name}: C^s psi >= t^s for 1/2 < eta < 1.", C**s * psi, (2 * eta - 1) ** s),
            certain,
        ]
    entropy = formulas.log_loss(sp.Matrix([p, 1 - p]), sp.Matrix([p, 1 - p]))
    closed = C**s * (sp.log(2) - entropy) - (2 * p - 1) ** s
    return [
        equal(f"{name}: psi is log 2 less the entropy.", psi, sp.log(2) - entropy.subs(p, eta)),
        equal(
            f"{name}: C^s psi - t^s and its slope vanish at eta = 1/2.",
            [closed.subs(p, sp.S.Half), closed.diff(p).subs(p, sp.S.Half)],
            [0, 0],
        ),
        at_least(
            f"{name}: it is convex, and so nonnegative.", closed.diff(p, 2).subs(p, (1 + odds) / (2 + odds))
        ),
        certain,
    ]
