"""What geostat does with calibrated probabilities: move them to a new class mix, act on them, watch them."""

import sympy as sp

from geostat.proofs import formulas, theorems
from geostat.proofs.claim import Derivation, Number, chained, guarantee
from geostat.proofs.goal import Goal
from geostat.proofs.kernel import Proof, take_expectation
from geostat.proofs.terms import (
    Expectation,
    GivenPast,
    Peak,
    Reaches,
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
)
from geostat.proofs.theorems import Theorem, X, Y, Z, n, process, share, time, x, y, z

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
            varying=[i, r],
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
        unchecked="The costs computed from a classifier's probabilities are the expected ones only if those "
        "are calibrated. The rival rules see no more than those probabilities.",
    )


def least_cost_is_best() -> Theorem:
    L, w = (each(i, omega) for each in functions("L w"))
    best, rival = functions("B")(omega), Total(w * L, n)
    proof = Proof(
        Goal(
            [le(best, L), ge(w, 0), eq(Total(w, n), 1)],
            [le(Expectation(best), Expectation(rival))],
            varying=[n],
        )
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


@guarantee("e-detector", mean=Number("the bound on each factor's conditional mean", "1", above=0))
def e_detector(mean: sp.Rational) -> Derivation:
    return chained(
        "While nothing changes, the detector's statistic R grows on average by at most one a case. So an "
        "alarm within the horizon n has a chance of at most delta.",
        false_alarms_are_rare(mean),
        assumptions=[
            "f_k is the factor of case k, and F_k is all that is known after it",
            "E[R_k | F_k] = R_k says that R_k is known by then",
            "there is one detector, and its factors are bounded",
        ],
        unchecked="That the monitor's ranks are uniform and independent while nothing changes, and that its "
        "average of several such statistics keeps the bound. Its false alarms are measured by simulation.",
    )


def false_alarms_are_rare(mean: sp.Rational) -> Theorem:
    (statistic, factor), delta = functions("R f"), reals("delta")
    now, then, f = statistic(k, omega), statistic(k + 1, omega), factor(k + 1, omega)
    level = formulas.alarm_level(n, delta)
    rare = le(Reaches(Peak(statistic(i, omega), n), level), delta)
    hypotheses = [
        gt(delta, 0),
        eq(statistic(0, omega), 0),
        eq(then, formulas.shiryaev_roberts(now, f)),
        ge(f, 0),
        le(GivenPast(f, k, omega), mean),
        eq(GivenPast(now, k, omega), now),
    ]
    proof = Proof(Goal(hypotheses, [le(Expectation(now), k), rare], varying=[n, delta]))
    _, start, recursion, nonnegative, fair, _ = proof.given
    positive = proof.induction(
        "R is never negative.",
        ge(now, 0),
        lambda m, before: (before + 1) * proof.at(nonnegative, {k: m}) + proof.at(recursion, {k: m}),
        base=start,
    )
    (known,) = proof.use(
        "R_k + 1 is known before case k + 1.", theorems.KNOWN_FACTOR, {X: now, Y: f, Z: then, x: 1, time: k}
    )
    expected = GivenPast(then, k, omega)
    proof.have("So R is expected to grow by at most 1.", le(expected, now + 1), (positive + 1) * fair - known)
    growth = take_expectation(proof, "Take the mean of that.", 1, (1, now), (-1, expected))
    (tower,) = proof.use("The mean of the forecast is the mean.", theorems.TOWER_RULE, {X: then, time: k})
    origin = take_expectation(proof, "The mean starts at 0.", 0, (1, statistic(0, omega)), relation=eq)
    proof.induction(
        "The mean of R_k is at most k.",
        le(Expectation(now), k),
        lambda m, before: before + proof.at(growth, {k: m}) + proof.at(tower, {k: m}),
        base=-origin,
    )
    (stopped,) = proof.use(
        "Stop at the first alarm.", theorems.MAXIMAL_INEQUALITY, {process(k, omega): now, x: level, y: 1}
    )
    proof.have("The level is the horizon over delta.", rare, stopped - origin / level)
    return proof.conclude()


@guarantee("limit-factor", constant=Number("the bound on the stake times the largest loss", "1", above=0))
def limit_factor(constant: sp.Rational) -> Derivation:
    return chained(
        "A limit says that a quantity X has no positive mean. While it is kept, the factor f that bets "
        "against it is never negative and has a mean of at most one, as e-detector requires. That stays so "
        "if a smaller Z is counted in place of X, as for a lost label. The second part finds X for a limit L "
        "on a ratio of two means, such as observed over expected events.",
        fair_bet(constant),
        ratio_of_means(),
        assumptions=[
            "F_t is all that is known before the case, and the stake lambda is a constant",
            "for observed over expected events, Y is the case's outcome and q is its risk",
        ],
        unchecked="That a limit is kept given the past is an assumption about the data, and is more than "
        "that it is kept on average over a period. False alarms are measured by simulation.",
    )


def fair_bet(constant: sp.Rational) -> Theorem:
    (stake, loss), factor = reals("lambda b"), functions("f")(omega)
    fair = le(GivenPast(factor, time, omega), 1)
    hypotheses = [
        ge(stake, 0),
        le(stake * loss, constant),
        ge(Z, -loss),
        le(Z, X),
        le(GivenPast(X, time, omega), 0),
    ]
    proof = Proof(
        Goal(hypotheses, [ge(factor, 0), fair], where={factor: 1 + stake * Z}, varying=[stake, loss])
    )
    positive, affordable, floor, counted, kept = proof.given
    proof.have("No case loses more than the whole stake.", ge(factor, 0), affordable + positive * floor)
    proof.have(
        "Counting Z in place of X only lowers the factor.", le(factor, 1 + stake * X), positive * counted
    )
    (mean,) = proof.use(
        "Take the mean of that, given the past.",
        theorems.LINEARITY_GIVEN_PAST,
        {share: 1, x: stake, y: -1, Y: factor, z: 0},
    )
    proof.have("The limit is kept.", fair, mean + positive * kept)
    return proof.conclude()


def ratio_of_means() -> Theorem:
    limit, risk = reals("L"), functions("q")(omega)
    observed, expected = GivenPast(Y, time, omega), GivenPast(risk, time, omega)
    proof = Proof(
        Goal(
            [ge(limit, 0), ge(Y, 0), le(risk, 1), le(observed, limit * expected)],
            [ge(X, -limit), le(GivenPast(X, time, omega), 0)],
            where={X: Y - limit * risk},
        )
    )
    positive, outcome, at_most_one, kept = proof.given
    proof.have("X is least where Y is 0 and q is 1.", ge(X, -limit), outcome + positive * at_most_one)
    (mean,) = proof.use(
        "Its mean is that of Y, less L times that of q.",
        theorems.LINEARITY_GIVEN_PAST,
        {share: 0, x: 1, y: -limit, X: Y, Y: risk, z: -1, Z: X},
    )
    proof.have("The limit is kept.", le(GivenPast(X, time, omega), 0), mean + kept)
    return proof.conclude()
