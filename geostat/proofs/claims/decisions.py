"""What geostat does with calibrated probabilities: move them to a new class mix, and act on them."""

import sympy as sp

from geostat.proofs import formulas, theorems
from geostat.proofs.claim import Derivation, chained, guarantee
from geostat.proofs.goal import Goal
from geostat.proofs.kernel import Proof, Theorem
from geostat.proofs.parameters import Number
from geostat.proofs.terms import Expectation, Total, count, eq, functions, ge, gt, i, k, le, lt, omega, reals
from geostat.proofs.theorems import n, take_expectation, x, y

t = reals("t")


@guarantee("prior-shift", constant=Number("a factor on the term Az under the new shares", "1"))
def prior_shift(constant: sp.Rational) -> Derivation:
    return chained(
        "If only the class shares change, from s to t, the calibrated map keeps its A, and its b moves by "
        "the change in the log-ratios of the shares.",
        only_the_intercept_moves(constant),
        assumptions=[
            "L is the likelihood of one case in each class, which the change leaves alone",
            "q and u are its class probabilities before and after, by Bayes's rule, with the normalisers Y "
            "and Z",
            "r is the reference class, and Az is A times the case's log-ratios",
        ],
        scope="all c, A, b and positive shares",
        unchecked="That only the shares change, and that the map is calibrated before, are assumptions about "
        "the data.",
    )


def only_the_intercept_moves(constant: sp.Rational) -> Theorem:
    L, source, target, q, u, moved, b = functions("L s t q u Az b")
    (Y, Z), r = reals("Y Z"), count("r")
    shifted = formulas.shifted_intercept(b(i), (source(i), source(r)), (target(i), target(r)))
    after = eq(sp.log(u(i) / u(r)), constant * moved(i) + shifted)
    positive = [gt(each, 0) for each in (L(i), source(i), target(i), L(r), source(r), target(r), Y, Z)]
    proof = Proof(
        Goal(
            [*positive, eq(sp.log(q(i) / q(r)), moved(i) + b(i))],
            [after],
            where={q(i): source(i) * L(i) / Y, u(i): target(i) * L(i) / Z},
        )
    )
    (first,) = proof.use(
        "Multiply the old odds by the change in the class's share.",
        theorems.LOG_OF_PRODUCT,
        {x: q(i) / q(r), y: target(i) / source(i)},
    )
    (second,) = proof.use(
        "That is the new odds, times the change in the reference's share.",
        theorems.LOG_OF_PRODUCT,
        {x: u(i) / u(r), y: target(r) / source(r)},
    )
    proof.have("The case has dropped out of the difference.", after, proof.given[-1] + first - second)
    return proof.conclude()


@guarantee("bayes-rule", constant=Number("a factor on the cost of a false positive", "1", above=0))
def bayes_rule(constant: sp.Rational) -> Derivation:
    return chained(
        "No rule has a lower mean cost than taking, in each case, the action of least expected cost. With "
        "two classes, that is to treat from the risk t on. A rule's mean cost is then the event rate less "
        "its net benefit.",
        least_cost_is_best(),
        treat_from_the_threshold(constant),
        cost_is_net_benefit(constant),
        assumptions=[
            "L_i is the expected cost of action i given the case, and deferring is one of the n actions",
            "the cost rule's is B, and w_i is the chance that another rule takes action i",
            "q is the case's risk, Y is 1 for an event, and D is 1 if the case is treated",
            "a missed event costs 1, and a false positive C",
        ],
        scope="all c, costs and rules, randomised ones included",
        unchecked="The costs computed from a classifier's probabilities are the expected ones only if those "
        "are calibrated. The rival rules see no more than those probabilities.",
    )


def least_cost_is_best() -> Theorem:
    L, w = (each(i, omega) for each in functions("L w"))
    best, rival = functions("B")(omega), Total(w * L, n)
    proof = Proof(
        Goal([le(best, L), ge(w, 0), eq(Total(w, n), 1)], [le(Expectation(best), Expectation(rival))])
    )
    least, chance, total = proof.given
    partial = proof.induction(
        "No action costs less than B.",
        ge(Total(w * L, k), best * Total(w, k)),
        lambda m, before: before + proof.at(chance, {i: m + 1}) * proof.at(least, {i: m + 1}),
    )
    proof.have("So no mixture does.", le(best, rival), proof.at(partial, {k: n}) + best * total)
    take_expectation(proof, "Average over the cases.", 0, (1, rival), (-1, best))
    return proof.conclude()


def treat_from_the_threshold(constant: sp.Rational) -> Theorem:
    q, C = reals("q C")
    saving = eq(q - (1 - q) * C, (q - t) / (1 - t))
    proof = Proof(Goal([gt(t, 0), lt(t, 1)], [saving], where={C: constant * formulas.threshold_odds(t)}))
    proof.have("Treating saves the chance of a miss, less the cost of a false positive.", saving)
    return proof.conclude()


def cost_is_net_benefit(constant: sp.Rational) -> Theorem:
    (Y, D), (C, benefit) = (each(omega) for each in functions("Y D")), reals("C NB")
    true, false = D * Y, D * (1 - Y)
    cost = (1 - D) * Y + C * false
    proof = Proof(
        Goal(
            [gt(t, 0), lt(t, 1)],
            [eq(Expectation(cost), Expectation(Y) - benefit)],
            where={
                C: constant * formulas.threshold_odds(t),
                benefit: formulas.net_benefit(Expectation(true), Expectation(false), t),
            },
        )
    )
    terms = [(1, cost), (-1, Y), (1, true), (-C, false)]
    take_expectation(proof, "Every event is missed, unless it is a true positive.", 0, *terms, relation=eq)
    return proof.conclude()
