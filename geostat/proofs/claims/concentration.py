"""Theorem 2: the reliability score is sub-Gaussian, with its constants."""

from dataclasses import replace

import sympy as sp

from geostat.proofs import exact, formulas, theorems
from geostat.proofs.claim import Derivation, chained, claim
from geostat.proofs.claims import hoeffding
from geostat.proofs.claims.hoeffding import V, sub_gaussian, t
from geostat.proofs.goal import Goal
from geostat.proofs.kernel import Proof, Theorem
from geostat.proofs.parameters import Number, classes
from geostat.proofs.steps import equal, greater
from geostat.proofs.terms import (
    Exceeds,
    Expectation,
    Rounded,
    SampleMean,
    Total,
    count,
    eq,
    functions,
    ge,
    gt,
    i,
    k,
    le,
    lt,
    omega,
    reals,
    s,
)
from geostat.proofs.theorems import X, share, x, y

lam, least, C = reals("lambda l C")
m, R = (each(omega) for each in functions("m R"))
n = count("n")
_DEVIATION = R - Expectation(R)
_PLACES = 5


@claim("theorem-2", constant=Number("the factor on t^2 in the exponent, at lambda = 1", "2.18"))
def theorem_2(constant: sp.Rational) -> Derivation:
    general = concentration()
    return chained(
        "The reliability score R is sub-Gaussian with the variance proxy V, which bounds its tails and those "
        "of a mean of independent cases. The second part is at the default lambda.",
        general,
        default_constants(general, constant),
        assumptions=["m is the largest probability of a random case"],
        scope="all c, lambda, t and n",
    )


def concentration() -> Theorem:
    mean = SampleMean(R, n, omega) - Expectation(R)
    proof = Proof(
        Goal(
            [gt(lam, 0), gt(t, 0), ge(m, 0), le(m, 1)],
            [
                sub_gaussian(_DEVIATION, V),
                le(Exceeds(abs(_DEVIATION), t), formulas.tail_bound(t, 1, V)),
                le(Exceeds(abs(mean), t), formulas.tail_bound(t, n, V)),
            ],
            where={R: formulas.reliability(m, lam), V: formulas.variance_proxy(lam)},
        )
    )
    *_, single = proof.use("The confidence is at least 0.", bounded_score(), {least: 0})
    proof.at(single, {s: s / n})
    proof.use(
        "A mean of n cases has the proxy V/n.",
        theorems.INDEPENDENCE,
        {X: R, share: Expectation(R), x: s / n, y: V * (s / n) ** 2 / 2},
    )
    chernoff = hoeffding.chernoff_bound()
    proof.use("For one case, this is equation (14).", chernoff, {X: _DEVIATION, V: V})
    proof.use("For the mean, it is equation (65).", chernoff, {X: mean, V: V / n})
    return proof.conclude()


def default_constants(general: Theorem, constant: sp.Rational) -> Theorem:
    proxy = formulas.variance_proxy(1)
    tail = le(Exceeds(abs(_DEVIATION), t), 2 * sp.exp(-C * t**2))
    proof = Proof(
        Goal(
            [gt(t, 0), ge(m, 0), le(m, 1)],
            [tail, _digits(V, proxy), _digits(1 / (2 * V), 1 / (2 * proxy))],
            where={R: formulas.reliability(m, 1), V: proxy, C: constant},
        )
    )
    _, single, _ = proof.use("Set lambda = 1.", general, {lam: 1, n: 1})
    margin = proof.have("The stated exponent is no larger than 1/(2V).", le(C, 1 / (2 * V)))
    proof.have("Multiply by t^2.", le(C * t**2, t**2 / (2 * V)), margin * t**2)
    (weaker,) = proof.use("So it is safe.", theorems.EXP_RISES, {x: -(t**2) / (2 * V), y: -C * t**2})
    proof.have("Join the two.", tail, single + 2 * weaker)
    return proof.conclude(text="With the enclosures of V and 1/(2V), that is the goal.")


def bounded_score() -> Theorem:
    """If m is at least l, R lies between its values at l and 1, and Hoeffding's lemma applies."""
    low, proxy = formulas.reliability(least, lam), (1 - formulas.reliability(least, lam)) ** 2 / 4
    proof = Proof(
        Goal(
            [gt(lam, 0), ge(least, 0), lt(least, 1), ge(m, 0), ge(m, least), le(m, 1)],
            [ge(R, low), lt(low, 1), sub_gaussian(_DEVIATION, proxy)],
            where={R: formulas.reliability(m, lam)},
        )
    )
    for text, one, other, falls, rises, relation in [
        (
            "Let m >= l. Then R is at least its value at l.",
            least,
            m,
            theorems.ARCCOS_FALLS,
            theorems.EXP_RISES,
            le,
        ),
        ("R is at most 1.", m, 1, theorems.ARCCOS_FALLS, theorems.EXP_RISES, le),
        (
            "Its range is not a point.",
            least,
            1,
            theorems.ARCCOS_FALLS_STRICTLY,
            theorems.EXP_RISES_STRICTLY,
            lt,
        ),
    ]:
        (angles,) = proof.use(f"{text} First, the angles.", falls, {x: one, y: other})
        powers = [-2 * lam * sp.acos(sp.sqrt(end)) for end in (one, other)]
        proof.have("Multiply by -2 lambda.", relation(*powers), 2 * lam * angles)
        proof.use("Take the exponential.", rises, {x: powers[0], y: powers[1]})
    proof.use(
        "The proxy is a quarter of the squared width.",
        replace(hoeffding.bounded_is_sub_gaussian(sp.Rational(1, 4)), name="hoeffding-lemma"),
        {X: R, hoeffding.a: low, hoeffding.w: 1 - low},
    )
    return proof.conclude(text="That is the proxy for a confidence of at least l.")


@claim("theorem-2-sharp", c=classes(most=10**6), constant=Number("the k in m >= k/c", "1", above=0, below=2))
def theorem_2_sharp(c: int | None, constant: sp.Rational) -> Derivation:
    size, sizes = sp.Integer(c) if c else count("c"), [c] if c else [2, 3]
    low = formulas.least_reliability(lam, size)
    return chained(
        "The largest probability m is at least the mean, which narrows the range of R and so its variance "
        "proxy V. The figures are those of V at the default lambda.",
        sharp_concentration(size, constant),
        sharp_constants(sizes),
        also=[
            equal(
                "No smaller proxy will do: it is the variance of R, if p is uniform or a vertex by a fair "
                "coin.",
                (1 + low**2) / 2 - ((1 + low) / 2) ** 2,
                formulas.variance_proxy(lam, size),
            ),
            *(
                greater(
                    f"For c = {each} and lambda = 1, the proxy is below that of Theorem 2.",
                    formulas.variance_proxy(1),
                    formulas.variance_proxy(1, each),
                )
                for each in sizes
            ),
        ],
        assumptions=["p holds the probabilities of a random case, and i runs over the classes"],
        scope=f"c = {c}; all lambda" if c else "all c and lambda",
    )


def sharp_concentration(c: sp.Expr, constant: sp.Rational) -> Theorem:
    p = functions("p")(i, omega)
    proof = Proof(
        Goal(
            [eq(Total(p, c), 1), le(p, m), ge(m, 0), le(m, 1), gt(lam, 0), *[gt(c, 1)] * c.is_Symbol],
            [ge(m, constant / c), ge(R, formulas.least_reliability(lam, c)), sub_gaussian(_DEVIATION, V)],
            where={R: formulas.reliability(m, lam), V: formulas.variance_proxy(lam, c)},
        )
    )
    total, largest, *_ = proof.given
    partial = proof.induction(
        "No class has more than m.",
        le(Total(p, k), k * m),
        lambda index, before: before + proof.at(largest, {i: index + 1}),
    )
    mean = proof.have("All c classes have 1.", ge(m, 1 / c), (proof.at(partial, {k: c}) + total) / c)
    proof.have("The stated bound on m is no larger.", ge(m, constant / c), mean)
    proof.use("Set l = 1/c.", bounded_score(), {least: 1 / c})
    return proof.conclude()


def sharp_constants(sizes: list[int]) -> Theorem:
    proxies = {reals(f"V_{c}"): formulas.variance_proxy(1, c) for c in sizes}
    goal = Goal([], [_digits(name, value) for name, value in proxies.items()], where=proxies)
    return Proof(goal).conclude(text="Enclosures give the figures.")


def _digits(name: sp.Expr, value: sp.Expr) -> sp.Rel:
    return eq(Rounded(name, _PLACES), sp.Rational(exact.decimal(value, _PLACES)))
