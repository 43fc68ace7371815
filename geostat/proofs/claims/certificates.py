"""Why geostat's guarantees hold their level: p-values for an error rate, and thresholds from ranks."""

from dataclasses import replace

import sympy as sp

from geostat.proofs import formulas, theorems
from geostat.proofs.claim import Derivation, Number, Whole, chained, guarantee
from geostat.proofs.goal import Goal
from geostat.proofs.kernel import Proof
from geostat.proofs.steps import equal
from geostat.proofs.terms import (
    AtMost,
    Below,
    BinomialCdf,
    Exceeds,
    OrderStatistic,
    Quantile,
    eq,
    functions,
    ge,
    gt,
    i,
    j,
    k,
    le,
    lt,
    omega,
    reals,
)
from geostat.proofs.theorems import K, Theorem, X, Y, n, rank, share, x, y

alpha, theta, delta = reals("alpha theta delta")
_INDEPENDENT = "the rows are independent, and of equal weight"
_WRITTEN_OUT = 5


@guarantee("binomial-p-value", constant=Number("a factor on delta in the chance of certifying", "1", above=0))
def binomial_p_value(constant: sp.Rational) -> Derivation:
    rate = sp.Symbol("alpha", positive=True)
    return chained(
        "If the true error rate theta is at least alpha, the certificate's p-value falls to delta with a "
        "chance of at most delta.",
        valid_p_value(constant),
        also=[
            equal(
                "The code's incomplete beta function is that binomial tail, written out for n = "
                f"{_WRITTEN_OUT}.",
                [formulas.beta_tail(errors, _WRITTEN_OUT, rate) for errors in range(_WRITTEN_OUT)],
                [formulas.binomial_cdf(errors, _WRITTEN_OUT, rate) for errors in range(_WRITTEN_OUT)],
            )
        ],
        assumptions=[
            "K counts the errors among the n cases that one threshold automates",
            "Binomial(j; n, a) is the chance of at most j events in n trials at the rate a",
            _INDEPENDENT,
        ],
        unchecked="The search over thresholds (Wiens's fallback procedure), and the tests for weighted or "
        "grouped rows. Their levels are measured by simulation.",
    )


def valid_p_value(constant: sp.Rational) -> Theorem:
    p = functions("p")(omega)
    level = le(AtMost(p, delta), constant * delta)
    law = eq(AtMost(K, j), BinomialCdf(j, n, theta))
    proof = Proof(
        Goal(
            [ge(alpha, 0), le(alpha, theta), le(theta, 1), ge(delta, 0), law],
            [level],
            where={p: BinomialCdf(K, n, alpha)},
            varying=[n, alpha, theta, delta],
        )
    )
    (tails,) = proof.use("So the p-value is at least the true tail.", tail_falls_with_the_rate())
    proof.at(tails, {j: K, k: n})
    proof.have("theta is a probability.", ge(theta, 0), proof.given[0] + proof.given[1])
    (rarer,) = proof.use(
        "It is small no more often than that tail is.",
        theorems.PROBABILITY_IS_MONOTONE,
        {X: BinomialCdf(K, n, theta), Y: p, x: delta},
    )
    (uniform,) = proof.use(
        "The true tail is a valid p-value.", theorems.PROBABILITY_TRANSFORM, {share: theta, x: delta}
    )
    proof.have("Join the two.", level, rarer + uniform)
    return proof.conclude()


def tail_falls_with_the_rate() -> Theorem:
    F, G = functions("F G")
    falls = le(BinomialCdf(j, k, theta), BinomialCdf(j, k, alpha))
    proof = Proof(
        Goal([ge(alpha, 0), le(alpha, theta), le(theta, 1)], [falls]),
        {F(j, k): BinomialCdf(j, k, alpha), G(j, k): BinomialCdf(j, k, theta)},
    )
    least, order, most = proof.given
    proof.have("alpha is a probability.", le(alpha, 1), order + most)
    proof.have("So is theta.", ge(theta, 0), least + order)
    same, rising = proof.use(
        "With no trials, the rate plays no part.", theorems.NO_TRIALS, {share: alpha, x: theta}
    )
    (next_f,) = proof.use("One more trial is an event or not.", theorems.ONE_MORE_TRIAL, {share: alpha})
    (next_g,) = proof.use("Likewise at the rate theta.", theorems.ONE_MORE_TRIAL, {share: theta})
    rises = proof.induction(
        "The chance of at most j events rises with j.",
        ge(F(j, k), F(j - 1, k)),
        lambda m, before: (
            alpha * proof.at(before, {j: j - 1})
            + (1 - alpha) * before
            + proof.at(next_f, {k: m})
            - proof.at(next_f, {k: m, j: j - 1})
        ),
        base=rising,
    )
    proof.induction(
        "It falls as the rate rises.",
        le(G(j, k), F(j, k)),
        lambda m, before: (
            theta * proof.at(before, {j: j - 1})
            + most * before
            + order * proof.at(rises, {k: m})
            + proof.at(next_f, {k: m})
            - proof.at(next_g, {k: m})
        ),
        base=same,
    )
    return proof.conclude("That orders the two binomial tails.")


@guarantee("subgroup-p-value", constant=Number("a factor on delta in the chance of certifying", "1", above=0))
def subgroup_p_value(constant: sp.Rational) -> Derivation:
    return chained(
        "One threshold is certified for all subgroups if M, the largest of their p-values, falls to delta. "
        "If some subgroup r misses its target, that has a chance of at most delta, with no sharing of delta.",
        largest_p_value(constant),
        assumptions=[
            "p_i is the p-value of subgroup i, and they may depend on each other in any way",
            "the p-value of subgroup r is valid, as binomial-p-value shows for independent rows",
        ],
        unchecked="The search over thresholds, and the p-values for weighted or grouped rows. Their levels "
        "are measured by simulation.",
    )


def largest_p_value(constant: sp.Rational) -> Theorem:
    p, largest = functions("p"), functions("M")(omega)
    level = le(AtMost(largest, delta), constant * delta)
    hypotheses = [ge(delta, 0), le(p(i, omega), largest), le(AtMost(p(rank, omega), delta), delta)]
    proof = Proof(Goal(hypotheses, [level], varying=[rank, delta]))
    _, bounds, valid = proof.given
    proof.at(bounds, {i: rank})
    (rarer,) = proof.use(
        "M is small no more often than the p-value of subgroup r is.",
        theorems.PROBABILITY_IS_MONOTONE,
        {X: p(rank, omega), Y: largest, x: delta},
    )
    proof.have("That p-value is valid.", level, rarer + valid)
    return proof.conclude()


@guarantee("order-statistic", extra=Whole("how many ranks higher the threshold is put", 0, 100, default=0))
def order_statistic(extra: int) -> Derivation:
    return chained(
        "Rule out below T, the r-th smallest risk among n events, where r passes the binomial test. The true "
        "share M of events that are missed then exceeds alpha with a chance of at most delta.",
        sensitivity_threshold(extra),
        assumptions=[
            "X is the risk of a random event, with any law, ties included",
            "in M, X is a new event's risk and T is held fixed",
            "alpha is 1 less the least sensitivity, and specificity is the mirror image",
            _INDEPENDENT,
        ],
        unchecked="The thresholds for weighted or grouped rows. Their levels are measured by simulation.",
    )


def sensitivity_threshold(extra: int) -> Theorem:
    T, M = (each(omega) for each in functions("T M"))
    safe = le(Exceeds(M, alpha), delta)
    proof = Proof(
        Goal(
            [gt(alpha, 0), lt(alpha, 1), le(rank + extra, n), le(BinomialCdf(rank - 1, n, alpha), delta)],
            [safe],
            where={T: OrderStatistic(X, rank + extra, n, omega), M: Below(X, T)},
            varying=[n, rank, alpha, delta],
            witness={n: 1 + extra},
        )
    )
    edge = Quantile(X, alpha)
    _, beyond = proof.use(
        "Too many are missed just when T is above the quantile.", theorems.QUANTILE, {share: alpha, Y: T}
    )
    (law,) = proof.use(
        "That is when fewer than r risks are at or below it.",
        theorems.ORDER_STATISTIC,
        {rank: rank + extra, x: edge},
    )
    proof.use("Each is so with a chance from alpha to 1.", theorems.PROBABILITY_IS_AT_MOST_1, {x: edge})
    (tails,) = proof.use(
        "So the tail at alpha is no smaller.", tail_falls_with_the_rate(), {theta: AtMost(X, edge)}
    )
    tested = proof.given[3] + proof.at(tails, {j: rank - 1, k: n})
    proof.have("The test put that tail within delta.", safe, tested - law - beyond)
    return proof.conclude()


@guarantee("prediction-sets", extra=Whole("how many ranks higher the threshold is put", 0, 100, default=0))
def prediction_sets(extra: int) -> Derivation:
    return chained(
        "Keep the classes whose probability reaches T, the r-th smallest probability of the true class among "
        "n cases, where r passes the binomial test. The true coverage C of these sets is then below its "
        "target c with a chance of at most delta.",
        coverage_of_sets(extra),
        assumptions=[
            "X is the probability given to a random case's true class, with any law, ties included",
            "in C, X is a new case's and T is held fixed",
            "the classifier and its calibration were fixed before these n cases were seen",
            _INDEPENDENT,
        ],
        unchecked="The sets for weighted or grouped rows, and split conformal sets, which have no delta. "
        "Their coverage is measured by simulation.",
    )


def coverage_of_sets(extra: int) -> Theorem:
    (T, C), target = (each(omega) for each in functions("T C")), reals("c")
    safe = le(Below(C, target), delta)
    passes = le(BinomialCdf(rank - 1, n, 1 - target), delta)
    proof = Proof(
        Goal(
            [gt(target, 0), lt(target, 1), le(rank + extra, n), passes],
            [safe],
            where={T: OrderStatistic(X, rank + extra, n, omega), C: 1 - Below(X, T)},
            varying=[n, rank, target, delta],
            witness={n: 1 + extra},
        )
    )
    (missed,) = proof.use(
        "A set misses its case just when X is below T.",
        replace(sensitivity_threshold(extra), name="order-statistic"),
        {alpha: 1 - target},
    )
    (same,) = proof.use(
        "Too few are covered just when too many are missed.",
        theorems.NEGATION,
        {X: Below(X, T), x: 1, y: target},
    )
    proof.have("Join the two.", safe, missed - same)
    return proof.conclude()
