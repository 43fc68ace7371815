"""What the paper says of the reliability score and the neutral zone."""

import math

import sympy as sp

from geostat.proofs import exact, formulas
from geostat.proofs.claim import Derivation, Number, claim
from geostat.proofs.steps import Step, at_least, equal, greater, refuting

m, odds, lam = sp.symbols("m o lambda", positive=True)
_PAPERS_THRESHOLD, _PAPERS_CONFIDENCE = "0.4451", sp.Rational("0.84495")


def reliability_rises(sensitivity: sp.Expr) -> Step:
    score = formulas.reliability(m, sensitivity)
    slope = (score.diff(m) / score).subs(m, odds / (1 + odds))
    return greater("R rises strictly with the confidence m = o/(1 + o): R'/R is positive.", slope)


@claim("conjecture-1-calibrated", alpha=Number("the Dirichlet concentration, by default any positive one"))
def conjecture_1_calibrated(alpha: sp.Rational | None) -> Derivation:
    concentration = sp.Symbol("alpha", positive=True) if alpha is None else alpha
    theta = sp.Symbol("theta", positive=True)
    # The Beta function is left out: it is free of m, so it has no mixed derivative.
    log_density = (concentration * theta - 1) * sp.log(m) + (concentration * (1 - theta) - 1) * sp.log(1 - m)
    inside = {m: odds / (1 + odds)}
    return Derivation(
        statement="Under top-confidence calibration, the odds of being correct rise strictly with R. For raw "
        "Dirichlet outputs they do not fall on m > 1/2, which covers all of c = 2.",
        formula=r"P(\text{correct} \mid R) = m \text{ rises with } R",
        assumptions=[
            "calibration means P(correct | m) = m, for the confidence m",
            "a Dirichlet output is drawn from Dir(alpha p), and the label from p, for true p > 0",
        ],
        steps=[
            reliability_rises(lam),
            greater(
                "So under calibration the odds are m/(1 - m), which rise.", (m / (1 - m)).diff(m).subs(inside)
            ),
            greater(
                "A Dirichlet entry above 1/2 is the largest. It has a Beta density, whose mixed "
                "log-derivative in m and the true probability theta is positive.",
                log_density.diff(m, theta).subs(inside),
            ),
        ],
        scope="all c" + (" and alpha" if alpha is None else f"; alpha = {alpha}"),
        leans_on=[
            "the entries of a Dirichlet vector are Beta variables",
            "under a monotone likelihood ratio, the posterior mean does not fall",
        ],
    )


@claim("conjecture-1", accuracy=Number("the accuracy at the confidence 4/5", "11/15", above=0, below=1))
def conjecture_1(accuracy: sp.Rational) -> Derivation:
    low, high = (sp.Rational(2, 3), sp.Rational(4, 5)), (sp.Rational(4, 5), accuracy)
    rows = [row for p, y in (low, high) for row in ((p, y), (1 - p, 1 - y))]
    scores = (
        formulas.score(sp.Matrix([p]), sp.Matrix([y]), formulas.alr(sp.Matrix([p, 1 - p]))) for p, y in rows
    )
    early, late = dirichlet_accuracy(sp.Rational(2, 5)), dirichlet_accuracy(sp.S.Half)
    return Derivation(
        statement="Posed as a conjecture, with no condition on the data: the odds of being correct rise with "
        "R.",
        formula=r"R_1 > R_2 \Rightarrow P(\text{correct} \mid R_1) > P(\text{correct} \mid R_2)",
        assumptions=[
            f"two symmetric classes, with equal mass on the confidence 2/3 at the accuracy 4/5 and the "
            f"confidence 4/5 at the accuracy {accuracy}"
        ],
        steps=[
            greater(
                "The second confidence has the higher R.",
                formulas.reliability(high[0], 1),
                formulas.reliability(low[0], 1),
            ),
            refuting(greater("The first has the higher accuracy.", low[1], high[1])),
            equal(
                "The identity is the best map: its gradient is zero.",
                sum(scores, sp.zeros(2, 1)),
                [0, 0],
            ),
            refuting(
                greater(
                    "In the paper's Dirichlet model, with alpha = 50 and true probabilities of "
                    "(0.6, 0.2, 0.2) or (0.48, 0.48, 0.04) with equal chance, the accuracy is "
                    f"{exact.decimal(early, 4)} at m = 0.4 and {exact.decimal(late, 4)} at m = 0.5.",
                    early,
                    late,
                )
            ),
        ],
        scope="counterexamples at c = 2 and 3",
        leans_on=["score-hessian"],
        quote='Conjecture 1: the reliability score "induces a monotone likelihood ratio ordering". Section 6 '
        'says that it "lacks rigorous proof".',
        finding="counterexample to an open question",
        correction="It needs a hypothesis, such as top-confidence calibration: see conjecture-1-calibrated. "
        "Fitting the best affine map is not enough, and nor is the Dirichlet model when c = 3.",
    )


def dirichlet_accuracy(confidence: sp.Rational) -> sp.Rational:
    """P(correct | m) in the counterexample. Whole parameters make each density a polynomial."""
    x = sp.Symbol("x")
    # The second entry is x, and neither it nor the third may exceed the confidence.
    low, high = max(0, 1 - 2 * confidence), min(confidence, 1 - confidence)
    correct = total = sp.S.Zero
    for counts in ((30, 10, 10), (24, 24, 2)):
        scale = sp.factorial(sum(counts) - 1) / math.prod(sp.factorial(k - 1) for k in counts)
        for top in range(3):
            a, b, c = counts[top:] + counts[:top]
            integral = (sp.Poly(x, x) ** (b - 1) * sp.Poly(1 - confidence - x, x) ** (c - 1)).integrate()
            density = scale * confidence ** (a - 1) * (integral.eval(high) - integral.eval(low))
            correct, total = correct + density * a / sum(counts), total + density
    return correct / total


@claim("threshold-sup", alpha=Number("the target error rate", "1/20", above=0, below=1))
def threshold_sup(alpha: sp.Rational) -> Derivation:
    errors = [sp.Rational(k, 100) for k in (40, 4, 1)]
    risks = [sum(errors[deferred:]) / (3 - deferred) for deferred in range(3)]
    safe = [sp.Rational(deferred, 3) for deferred, risk in enumerate(risks) if risk <= alpha] or [sp.S.One]
    true, n = min(alpha * sp.Rational(6, 5), (1 + alpha) / 2), 100
    chance = sum(math.comb(n, k) * true**k * (1 - true) ** (n - k) for k in range(int(n * alpha) + 1))
    return Derivation(
        statement="The threshold is the supremum of those whose error rate on the training rows is at most "
        "alpha. Definition 4 asks that its true error rate be at most alpha.",
        formula=r"\tau^* = \sup \{\tau : P(\text{error} \mid R \ge \tau) \le \alpha\}",
        assumptions=["three equal groups, in rising order of R, have the error rates 40%, 4% and 1%"],
        steps=[
            refuting(
                greater(
                    "The largest threshold that meets alpha defers more than the smallest.",
                    max(safe),
                    min(safe),
                )
            ),
            greater("Now let every case have the same R, and an error rate above alpha.", true, alpha),
            refuting(
                greater(
                    f"A sample of {n} meets alpha, and so accepts them all, with the exact probability "
                    f"{exact.decimal(chance, 4)}. That is over a third.",
                    chance,
                    sp.Rational(1, 3),
                )
            ),
            greater(
                "The paper's own result, 14 errors in 203, misses its 5%.",
                sp.Rational(14, 203),
                sp.Rational(1, 20),
            ),
        ],
        scope=f"counterexamples at alpha = {alpha}",
        quote='Section 4.1.3: "Learn threshold tau* = sup{tau: P(error | R >= tau) <= alpha} on training '
        'set". Definition 4: "tau* satisfies P(error | R >= tau*) <= alpha".',
        finding="false statement",
        correction="It must be the infimum, since the supremum defers as much as it can. Even then there is "
        f"no guarantee: a true error rate of {true} passes a target of {alpha} in "
        f"{exact.decimal(100 * chance, 1)}% of samples of {n}. A guarantee needs a confidence bound.",
        unchecked="How often the target is missed on real outputs is measured by simulation.",
    )


@claim("remark-13", sensitivity=Number("lambda, by default any positive one"))
def remark_13(sensitivity: sp.Rational | None) -> Derivation:
    scale = lam if sensitivity is None else sensitivity
    top, rest = odds / (1 + odds), formulas.vector("p", 2, positive=True)
    to_vertex = formulas.distance(sp.Matrix([top, *rest]), sp.Matrix([1, 0, 0]))
    threshold, half = sp.Rational(_PAPERS_THRESHOLD), sp.Rational(1, 2 * 10**5)
    digits = exact.decimal(_PAPERS_CONFIDENCE, 5)
    return Derivation(
        statement="R, the paper's Step 2, tells apart cases that have the same calibrated probabilities.",
        formula=r"R \text{ ranks cases better than } \max_j p_j",
        steps=[
            refuting(
                equal(
                    "R depends on p only through its largest entry m, since the vertex is 0 elsewhere.",
                    sp.exp(-scale * to_vertex),
                    formulas.reliability(top, scale),
                )
            ),
            reliability_rises(scale),
            greater(
                f"At lambda = 1, the paper's threshold {_PAPERS_THRESHOLD} is above R just below {digits}.",
                threshold,
                formulas.reliability(_PAPERS_CONFIDENCE - half, 1),
            ),
            greater(
                "It is below R just above.", formulas.reliability(_PAPERS_CONFIDENCE + half, 1), threshold
            ),
        ],
        scope="all c" + (" and lambda" if sensitivity is None else f"; lambda = {sensitivity}"),
        quote='Remark 13: a model "may output p = (0.7, 0.2, 0.1) for both an "easy" sample and a "hard" '
        'sample. Calibration alone cannot distinguish these cases. Step 2 addresses this gap."',
        finding="false statement",
        correction="R is an increasing function of the largest probability m. It ranks cases exactly as m "
        f"does, and has the same AUC for every lambda. The threshold {_PAPERS_THRESHOLD} means m >= "
        f"{digits}.",
    )


@claim(
    "equation-21",
    threshold=Number("the fixed threshold on R", _PAPERS_THRESHOLD, above=0, below=1),
    alpha=Number("the error rate that sets the zone of Definition 4", "1/20", above=0, below=1),
)
def equation_21(threshold: sp.Rational, alpha: sp.Rational) -> Derivation:
    raw, accuracy = [sp.Rational(99, 100), sp.Rational(999, 1000)], [sp.Rational(4, 5), sp.Rational(444, 455)]
    shift = sp.Matrix([sp.log(sp.Rational(4, 99))])
    calibrated = [formulas.calibration_map(sp.Matrix([p, 1 - p]), sp.eye(1), shift)[0] for p in raw]
    before, after = ([formulas.reliability(p, 1) for p in each] for each in (raw, calibrated))
    gain = (sum(raw) - sum(accuracy)) / 2
    (old, new), theta = (
        (_zone(each, accuracy, alpha) for each in (before, after)),
        sp.Symbol("theta", positive=True),
    )
    return Derivation(
        statement="Posed as a conjecture: reducing the ECE shrinks the neutral zone, by a factor of about "
        "exp(-theta times the reduction), for some theta > 0.",
        formula=r"\lvert NZ^{cal} \rvert / \lvert NZ^{uncal} \rvert \approx e^{-\theta \Delta ECE}",
        assumptions=[
            f"two equal groups have the confidences {raw[0]} and {raw[1]}, and the accuracies {accuracy[0]} "
            f"and {accuracy[1]}",
            "lambda = 1",
        ],
        steps=[
            greater("The ECE is positive.", gain),
            equal("A map with A = 1 removes all of it.", calibrated, accuracy),
            greater("Definition 4 sets the zone by alpha. Before the map, that zone is not empty.", old),
            refuting(
                greater(
                    f"It holds {old} of the cases before, and {new} after. The log of their ratio is above "
                    "the conjectured one, for every theta.",
                    sp.log(new / old),
                    -theta * gain,
                )
            ),
            at_least("Now fix the threshold. Before the map, no case is deferred.", before[0], threshold),
            refuting(greater("After it, the first group is.", threshold, after[0])),
        ],
        scope="counterexamples at c = 2",
        quote="Section 5.4: \"Does calibration reduce neutral zone size exponentially? Via Fano's "
        'inequality, we conjecture" (21).',
        finding="counterexample to an open question",
        correction="It needs more hypotheses. The zone of Definition 4 depends only on how the cases are "
        f"ranked, so a map that keeps their order can remove an ECE of {exact.decimal(gain, 3)} and leave "
        "the zone as it was. At a fixed threshold, correcting over-confidence makes the zone grow.",
    )


def _zone(scores: list[sp.Expr], accuracy: list[sp.Rational], alpha: sp.Rational) -> sp.Rational:
    """The share deferred by the least threshold that meets alpha, for equal groups with distinct scores."""
    errors = [
        1 - accuracy[group] for group in sorted(range(len(scores)), key=lambda g: exact.enclose(scores[g]))
    ]
    safe = (cut for cut in range(len(errors)) if sum(errors[cut:]) <= alpha * len(errors[cut:]))
    return sp.Rational(next(safe, len(errors)), len(errors))
