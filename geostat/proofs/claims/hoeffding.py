"""Hoeffding's lemma, and Chernoff's step from a variance proxy to a tail bound."""

import sympy as sp

from geostat.proofs import theorems
from geostat.proofs.claim import Derivation, chained, claim
from geostat.proofs.goal import Goal
from geostat.proofs.kernel import Proof, Theorem
from geostat.proofs.parameters import Number
from geostat.proofs.steps import equal
from geostat.proofs.terms import Exceeds, Expectation, functions, ge, gt, h, le, reals, s
from geostat.proofs.theorems import X, share, take_expectation, x, y

a, w, p, t, V = reals("a w p t V")


@claim("hoeffding-lemma", constant=Number("the factor on w^2 in the variance proxy", "1/4"))
def hoeffding_lemma(constant: sp.Rational) -> Derivation:
    coin = (sp.exp(-s / 2) + sp.exp(s / 2)) / 2
    return chained(
        "A random variable whose range has the width w is sub-Gaussian, with the variance proxy V.",
        bounded_is_sub_gaussian(constant),
        also=[
            equal(
                "No factor below 1/4 will do: for a fair coin, that is the curvature of log E at s = 0, "
                "where the square vanishes.",
                sp.log(coin).diff(s).diff(s),
                (1 - ((sp.exp(s) - 1) / (sp.exp(s) + 1)) ** 2) / 4,
            )
        ],
        scope="all ranges, means and s",
    )


def sub_gaussian(centred: sp.Expr, proxy: sp.Expr) -> sp.Rel:
    return le(Expectation(sp.exp(s * centred)), sp.exp(proxy * s**2 / 2))


def bounded_is_sub_gaussian(constant: sp.Rational) -> Theorem:
    mu, (low, high) = Expectation(X), (each(s) for each in functions("A B"))
    goal = Goal([gt(w, 0), ge(X, a), le(X, a + w)], [sub_gaussian(X - mu, V)], where={V: constant * w**2})
    proof = Proof(goal, {low: sp.exp(s * (a - mu)), high: sp.exp(s * (a + w - mu))})
    take_expectation(proof, "The mean is at least a.", -a, (1, X))
    below = take_expectation(proof, "It is at most a + w.", a + w, (-1, X))
    proof.have("X lies a share of the way up its range.", le((X - a) / w, 1), proof.given[2] / w)
    proof.have("So does the mean.", le((mu - a) / w, 1), below / w)
    proof.use(
        "The exponential lies below its chord.",
        theorems.EXP_IS_CONVEX,
        {share: (X - a) / w, x: s * (a - mu), y: s * (a + w - mu)},
    )
    slope = (high - low) / w
    chord = take_expectation(
        proof, "Take the mean of that.", low - a * slope, (slope, X), (-1, sp.exp(s * (X - mu)))
    )
    (coin,) = proof.use("The chord's mean is that of a coin.", coin_is_sub_gaussian(), {p: (mu - a) / w})
    (weaker,) = proof.use(
        "The stated proxy is no smaller.", theorems.EXP_RISES, {x: (s * w) ** 2 / 8, y: V * s**2 / 2}
    )
    proof.have(
        "Join the three, at h = sw.", sub_gaussian(X - mu, V), chord + proof.at(coin, {h: s * w}) + weaker
    )
    return proof.conclude()


def coin_is_sub_gaussian() -> Theorem:
    D = functions("D")(h)
    bound = le((1 - p) * sp.exp(-p * h) + p * sp.exp((1 - p) * h), sp.exp(h**2 / 8))
    total = 1 - p + p * sp.exp(h)
    proof, L = Proof(Goal([ge(p, 0), le(p, 1)], [bound]), {D: total}), sp.log(total) - p * h
    heads, tails = proof.given
    proof.have(
        "For a coin with 0 <= p <= 1, D is positive. So L = log(D) - ph exists.",
        gt(D, 0),
        (tails + heads * sp.exp(2 * h) + sp.exp(h)) / (1 + sp.exp(h)),
    )
    quarter = sp.Rational(1, 4)
    proof.have("1/4 - L'' is a square.", le(L.diff(h).diff(h), quarter), (p * sp.exp(h) / D - sp.S.Half) ** 2)
    proof.use("L and its slope vanish at 0.", theorems.taylor(L, quarter))
    proof.use("Take the exponential.", theorems.EXP_RISES, {x: L, y: h**2 / 8})
    return proof.conclude(text="That is the bound for a coin.")


def chernoff_bound() -> Theorem:
    tail = le(Exceeds(abs(X), t), 2 * sp.exp(-(t**2) / (2 * V)))
    proof = Proof(Goal([gt(V, 0), gt(t, 0), sub_gaussian(X, V)], [tail]))
    (upper,) = proof.use(
        "For a sub-Gaussian X with the proxy V, bound the upper tail at s = t/V.",
        theorems.MARKOV,
        {x: t / V, y: t},
    )
    (lower,) = proof.use("Likewise the lower tail.", theorems.MARKOV, {X: -X, x: t / V, y: t})
    (either,) = proof.use("A deviation is in one of the two.", theorems.UNION_BOUND, {y: t})
    moments = proof.at(proof.given[2], {s: t / V}) + proof.at(proof.given[2], {s: -t / V})
    proof.have("Add them up.", tail, either + upper + lower + sp.exp(-(t**2) / V) * moments)
    return proof.conclude(text="That is Chernoff's bound.")
