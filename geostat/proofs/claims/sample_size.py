"""Remark 10: how many cases fix the mean of the reliability score."""

import math
from dataclasses import replace

import sympy as sp

from geostat.exceptions import InputError
from geostat.proofs import exact, formulas
from geostat.proofs.claim import Derivation, claim
from geostat.proofs.parameters import Number, Whole, classes
from geostat.proofs.steps import Step, at_least, equal, greater, refuting

t, proxy = sp.symbols("t V", positive=True)
_LARGEST_N = 5000
_PAPERS_ROWS = 310
_QUOTE = (
    'Remark 10: "our bound requires n ~ sigma^2 log(2/delta)/(2 t^2) samples", and at delta = 0.01 and '
    't = 0.1, "this yields n_ours ~ 61 samples".'
)


@claim(
    "remark-10",
    n=Whole("the sample size to test, by default that of the printed formula", 1, _LARGEST_N),
    precision=Number("the deviation t", "1/10", above=0, below=1),
    delta=Number("the permitted chance of a larger deviation", "1/100", above=0, below=1),
    c=classes(most=10**6, default=3),
)
def remark_10(n: int | None, precision: sp.Rational, delta: sp.Rational, c: int) -> Derivation:
    sigma2 = formulas.variance_proxy(1)
    printed = exact.ceiling(_printed_size(precision, delta, sigma2))
    tested = n or printed
    if tested > _LARGEST_N:
        raise InputError(
            f"The printed formula gives n = {tested:,}, and the exact sum is limited to {_LARGEST_N:,}. "
            "Give a smaller n or a larger precision."
        )
    needed = exact.ceiling(formulas.sample_size(precision, delta, sigma2))
    origin = "" if n else "sigma^2 log(2/delta)/(2 t^2) = "
    enough = Derivation(
        statement=f"n = {origin}{tested} cases bring the mean of R within t = {precision} of its "
        f"expectation, except with probability delta = {delta}.",
        formula=rf"P(\lvert \bar R_{{{tested}}} - ER \rvert > {precision}) \le {delta}",
        assumptions=["lambda = 1", "the cases are independent"],
        steps=[_within_delta(tested, precision, delta)],
        scope="all c",
        quote=_QUOTE,
        leans_on=["theorem-2", "theorem-2-sharp"],
    )
    if enough.steps[0].passed:
        return enough
    failure = failure_probability(tested, precision, c)
    counterexample = greater(
        f"Let p be uniform on {c} classes or a vertex, with equal chance. At n = {tested}, the exact "
        f"binomial probability of a larger deviation is {exact.decimal(failure, 4)}. It must exceed delta.",
        failure,
        delta,
    )
    return replace(
        enough,
        steps=[refuting(counterexample), *_corrected_size(needed, precision, delta)],
        scope=f"a counterexample at c = {c}; the correction for all c",
        finding="slip in a constant",
        correction=_correction(precision, delta, c)
        + f" At n = {tested} the failure probability can be {exact.decimal(failure, 4)}.",
    )


def _correction(precision: sp.Rational, delta: sp.Rational, c: int) -> str:
    proxies = (*(formulas.variance_proxy(1, k) for k in (None, c, 2)), sp.pi**2 / 4)
    needed, sharp, binary, naive = (exact.ceiling(formulas.sample_size(precision, delta, V)) for V in proxies)
    factor = formulas.sample_size(t, delta, proxy) / _printed_size(t, delta, proxy)
    return (
        f"The printed formula is too small by a factor of {factor}. Equation (65) gives "
        f"n = 2 sigma^2 log(2/delta)/t^2 = {needed} ({sharp} with the sharp range at c = {c}, and {binary} "
        f"at c = 2). The naive size becomes {naive:,}, and the paper's {_PAPERS_ROWS} cases are a margin of "
        f"{exact.decimal(sp.Rational(_PAPERS_ROWS, needed), 2)} times. The bound is on the mean of R, and "
        "not on any error rate."
    )


def _within_delta(n: int, precision: sp.Rational, delta: sp.Rational) -> Step:
    bound = formulas.tail_bound(precision, n, formulas.variance_proxy(1))
    return at_least(f"At n = {n}, the bound of Theorem 2 is within delta.", delta, bound)


def failure_probability(n: int, precision: sp.Rational, c: int) -> sp.Rational:
    """The chance that the mean of n scores, each 1 or the least by a fair coin, is off by over t."""
    width = 1 - formulas.least_reliability(1, c)
    # With k ones, the mean is off by |k/n - 1/2| times the width.
    fewest = exact.floor(n * (sp.S.Half + precision / width)) + 1
    return sp.Rational(2 * sum(math.comb(n, k) for k in range(fewest, n + 1)), 2**n)


def _printed_size(precision: sp.Expr, delta: sp.Expr, variance: sp.Expr) -> sp.Expr:
    return variance * sp.log(2 / delta) / (2 * precision**2)


def _corrected_size(needed: int, precision: sp.Rational, delta: sp.Rational) -> list[Step]:
    risk, sigma2 = sp.Symbol("delta", positive=True), formulas.variance_proxy(1)
    size = formulas.sample_size(t, risk, proxy)
    return [
        equal(
            "For any variance proxy V, the tail bound equals delta at n = 2 V log(2/delta)/t^2.",
            formulas.tail_bound(t, size, proxy),
            risk,
        ),
        equal("That is four times the printed formula.", size, 4 * _printed_size(t, risk, proxy)),
        _within_delta(needed, precision, delta),
        greater(f"At n = {needed - 1} it is not.", formulas.tail_bound(precision, needed - 1, sigma2), delta),
    ]
