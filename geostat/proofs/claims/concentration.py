"""The reliability score concentrates: Hoeffding's lemma, Theorem 2, and the sample size that follows."""

import math
from dataclasses import replace

import sympy as sp

from geostat.exceptions import InputError
from geostat.proofs import exact, formulas, theorems
from geostat.proofs.claim import Derivation, Number, Whole, chained, claim, classes, fixed
from geostat.proofs.goal import Goal
from geostat.proofs.kernel import Proof, take_expectation
from geostat.proofs.steps import Step, at_least, equal, greater, refuting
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
    h,
    i,
    k,
    le,
    lt,
    omega,
    reals,
    s,
)
from geostat.proofs.theorems import Theorem, X, share, x, y

a, w, p, t, V = reals("a w p t V")
lam, least, C = reals("lambda l C")
m, R = (each(omega) for each in functions("m R"))
n = count("n")
_DEVIATION = R - Expectation(R)
_PLACES = 5
_LARGEST_N = 5000
_PAPERS_ROWS = 310
_QUOTE = (
    'Remark 10: "our bound requires n ~ sigma^2 log(2/delta)/(2 t^2) samples", and at delta = 0.01 and '
    't = 0.1, "this yields n_ours ~ 61 samples".'
)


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
    )


def sub_gaussian(centred: sp.Expr, proxy: sp.Expr) -> sp.Rel:
    return le(Expectation(sp.exp(s * centred)), sp.exp(proxy * s**2 / 2))


def bounded_is_sub_gaussian(constant: sp.Rational) -> Theorem:
    mu, (low, high) = Expectation(X), (each(s) for each in functions("A B"))
    goal = Goal(
        [gt(w, 0), ge(X, a), le(X, a + w)],
        [sub_gaussian(X - mu, V)],
        where={V: constant * w**2},
        varying=[a, w, s],
    )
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


@claim("theorem-2", constant=Number("the factor on t^2 in the exponent, at lambda = 1", "2.18"))
def theorem_2(constant: sp.Rational) -> Derivation:
    general = concentration()
    return chained(
        "The reliability score R is sub-Gaussian with the variance proxy V, which bounds its tails and those "
        "of a mean of independent cases. The second part is at the default lambda.",
        general,
        default_constants(general, constant),
        assumptions=["m is the largest probability of a random case"],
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
            varying=[lam, t, n],
        )
    )
    *_, single = proof.use("The confidence is at least 0.", bounded_score(), {least: 0})
    proof.at(single, {s: s / n})
    proof.use(
        "A mean of n cases has the proxy V/n.",
        theorems.INDEPENDENCE,
        {X: R, share: Expectation(R), x: s / n, y: V * (s / n) ** 2 / 2},
    )
    chernoff = chernoff_bound()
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
        replace(bounded_is_sub_gaussian(sp.Rational(1, 4)), name="hoeffding-lemma"),
        {X: R, a: low, w: 1 - low},
    )
    return proof.conclude(text="That is the proxy for a confidence of at least l.")


@claim("theorem-2-sharp", c=classes(most=10**6), constant=Number("the k in m >= k/c", "1", above=0, below=2))
def theorem_2_sharp(c: int | None, constant: sp.Rational) -> Derivation:
    size, sizes = sp.Integer(c) if c else count("c"), [c] if c else [2, 3]
    low = formulas.least_reliability(lam, size)
    return chained(
        "The largest probability m is at least the mean, which narrows the range of R and so its variance "
        "proxy V. The figures are those of V at the default lambda.",
        sharp_concentration(c, constant),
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
    )


def sharp_concentration(size: int | None, constant: sp.Rational) -> Theorem:
    c, p = count("c"), functions("p")(i, omega)
    hypotheses = [eq(Total(p, c), 1), le(p, m), ge(m, 0), le(m, 1), gt(lam, 0), gt(c, 1)]
    proof = Proof(
        Goal(
            hypotheses,
            [ge(m, constant / c), ge(R, formulas.least_reliability(lam, c)), sub_gaussian(_DEVIATION, V)],
            where={**fixed(c, size), R: formulas.reliability(m, lam), V: formulas.variance_proxy(lam, c)},
            varying=[c, lam],
            witness={c: size or 2, p: sp.Rational(1, size or 2)},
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
    t, proxy = sp.symbols("t V", positive=True)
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
    t, proxy, risk = sp.symbols("t V delta", positive=True)
    sigma2 = formulas.variance_proxy(1)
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
