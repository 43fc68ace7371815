"""The monitor's false-alarm bound, from the Shiryaev-Roberts recursion."""

import sympy as sp

from geostat.proofs import formulas, theorems
from geostat.proofs.claim import Derivation, chained, guarantee
from geostat.proofs.goal import Goal
from geostat.proofs.kernel import Proof, Theorem
from geostat.proofs.parameters import Number
from geostat.proofs.terms import (
    Expectation,
    GivenPast,
    Peak,
    Reaches,
    eq,
    functions,
    ge,
    gt,
    i,
    k,
    le,
    omega,
    reals,
)
from geostat.proofs.theorems import X, Y, Z, n, process, take_expectation, time, x, y


@guarantee("e-detector", mean=Number("the bound on each factor's conditional mean", "1", above=0))
def e_detector(mean: sp.Rational) -> Derivation:
    return chained(
        "While nothing changes, the detector's statistic R grows on average by at most one a case. So an "
        "alarm within the horizon n has a chance of at most delta.",
        false_alarms_are_rare(mean),
        assumptions=[
            "f_k is the factor of case k, and F_k is all that is known after it",
            "E[R_k | F_k] = R_k says that R_k is known by then",
        ],
        scope="all horizons and delta; one detector, with bounded factors",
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
    proof = Proof(Goal(hypotheses, [le(Expectation(now), k), rare]))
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
