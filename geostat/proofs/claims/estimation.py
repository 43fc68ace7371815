"""What the paper says of its estimator: the constraint, the penalty, the curvature and the rate."""

import sympy as sp

from geostat.exceptions import InputError
from geostat.proofs import exact, formulas
from geostat.proofs.claim import Derivation, Number, Whole, claim, classes, over
from geostat.proofs.steps import at_least, different, equal, greater, refuting, tends_to

_INPUTS = Whole("how many distinct inputs the design has, by default c", 1, 4)
# Equation (16), and Table 1's mean error at each subsample size, in thousandths.
_PAPERS_A = sp.Matrix([[988, -2], [-44, 1238]]) / 1000
_TABLE_1 = {100: 555, 250: 323, 500: 193, 750: 128, 1000: 77}


@claim("trace-constraint", c=classes(most=4, default=3), inputs=_INPUTS)
def trace_constraint(c: int, inputs: int | None) -> Derivation:
    A, b = formulas.map_parameters(c)
    v, T = formulas.vector("v", c - 1, real=True), sp.Symbol("T", positive=True)
    design = _design(c, inputs or c)
    outputs = sp.Matrix([formulas.alr(formulas.calibration_map(p, A, b)) for p in design])
    jacobian = outputs.jacobian([*A, *b]).applyfunc(sp.expand_log)
    return Derivation(
        statement="Identifiability is a reason for the constraint tr A = c - 1.",
        formula=r"\operatorname{tr} A = c - 1",
        steps=[
            equal(
                f"The log-ratios of the outputs at {len(design)} inputs are linear in A and b.",
                outputs,
                jacobian * sp.Matrix([*A, *b]),
            ),
            refuting(
                greater(
                    "That linear map J has det(J'J) > 0, so the outputs fix A and b with no constraint.",
                    _determinant(jacobian.T * jacobian),
                )
            ),
            equal(
                "A temperature, A = I/T, meets the constraint only if T = 1. For c = 2, so does any slope.",
                (sp.eye(c - 1) / T).trace() - (c - 1),
                (c - 1) * (1 - T) / T,
            ),
            different("The paper's own fit, (16), does not meet it.", _PAPERS_A.trace(), 2),
            different("Nor is that A symmetric.", _PAPERS_A[0, 1], _PAPERS_A[1, 0]),
            equal("v'Av depends only on (A + A')/2.", v.dot(A * v), v.dot((A + A.T) / 2 * v)),
        ],
        scope=f"a counterexample at c = {c}",
        quote='Section 2.2.2: "subject to A >= delta I for some delta > 0 and tr(A) = c - 1 for '
        'identifiability".',
        finding="faulty reason",
        correction="The map is identified without it. It would fix a = 1 when c = 2 and rule out temperature "
        f"scaling, and the paper's own fit has the trace {exact.decimal(_PAPERS_A.trace(), 3)}. That A is "
        "not symmetric, so read A >= delta I as a bound on (A + A')/2.",
    )


@claim("penalty-scale", constant=Number("the penalty lambda, by default any positive one"))
def penalty_scale(constant: sp.Rational | None) -> Derivation:
    lam = sp.Symbol("lambda", positive=True) if constant is None else constant
    b, share = sp.Symbol("b", real=True), sp.Rational(3, 4)
    n = 4 * sp.Symbol("k", positive=True, integer=True)
    loss = formulas.log_loss(sp.Matrix([share, 1 - share]), formulas.alr_inverse(sp.Matrix([b])))
    penalty = formulas.penalty(sp.eye(1), sp.Matrix([b]), lam, lam)
    summed, mean = (n * loss + penalty).diff(b), (loss + penalty).diff(b)
    return Derivation(
        statement="Equation (7), which sums the loss, and (23), which averages it, define one estimator.",
        formula=r"\arg\min \left(\sum \ell + P\right) = \arg\min \left(\tfrac1n \sum \ell + P\right)",
        assumptions=["n = 4k rows have p = (1/2, 1/2), and 3k of them are of the first class"],
        steps=[
            greater("The slope of (23) is negative at b = 0, so its minimum is elsewhere.", -mean.subs(b, 0)),
            equal(
                "Where the slope of (23) vanishes, that of (7) is -2 (n - 1) lambda b.",
                summed - n * mean,
                -2 * (n - 1) * lam * b,
            ),
            refuting(greater("The factor on b is not 0, so the minima differ.", 2 * (n - 1) * lam)),
            equal(
                "At b = log 3, the true map, the slope of (23) is the penalty's, however large n is.",
                mean.subs(b, sp.log(3)),
                2 * lam * sp.log(3),
            ),
        ],
        scope="a counterexample at c = 2",
        quote='Theorem 1 lets the estimator "minimize (7)". Its proof, at (23): "Our estimator minimizes an '
        'empirical loss".',
        finding="false statement",
        correction="They are two estimators: (23) is (7) with n times the penalty. Under (7) the penalty "
        "fades, and intervals cover the best affine map. Under (23) it does not, and they cover only the "
        "penalised optimum.",
        unchecked="The coverage of intervals is measured by simulation.",
    )


@claim("remark-8", c=classes(most=4, default=3), inputs=_INPUTS)
def remark_8(c: int, inputs: int | None) -> Derivation:
    design = _design(c, inputs or c)
    rows = (formulas.hessian(p[:-1, :], formulas.alr(p)) for p in design)
    total = sum(rows, sp.zeros(c * (c - 1))) / len(design)
    q, z = formulas.vector("q", c - 1, positive=True), formulas.vector("z", c - 1, real=True)
    A, b = formulas.map_parameters(c)
    far = sp.Symbol("b", real=True)
    direction, moved = sp.Matrix(list(A.row_join(b))), A * z + b
    return Derivation(
        statement="The data term cannot give uniform strong convexity, because its Jacobian has only c - 1 "
        "rows for c (c - 1) parameters.",
        formula=r"\operatorname{rank} J < c(c - 1) \Rightarrow \inf \lambda_{\min}\left(E[J' \Sigma "
        r"J]\right) = 0",
        steps=[
            equal(
                "In the direction (A, b), a row's curvature is the form of Lemma 2 at Az + b. So the mean "
                "is positive unless Az + b is always 0.",
                direction.dot(formulas.hessian(q, z) * direction),
                moved.dot(formulas.softmax_hessian(q) * moved),
            ),
            refuting(
                greater(
                    f"At the identity map, with {len(design)} equally likely inputs, its determinant is "
                    "positive, although the Jacobian has those few rows.",
                    _determinant(total),
                )
            ),
            tends_to(
                "The conclusion stands for another reason: as the first intercept b grows, the curvature in "
                "it vanishes at each input.",
                sum(_curvature_in_intercept(p, far) for p in design),
                far,
                sp.oo,
                0,
            ),
        ],
        scope=f"a counterexample at c = {c}",
        leans_on=["lemma-2", "score-hessian"],
        quote='Remark 8: "because the Jacobian J_T maps to a (c-1)-dimensional space while the parameter '
        'space has dimension (c-1)c, the data term alone cannot provide uniform strong convexity".',
        finding="faulty reason",
        correction="Only the reason fails. Rows of low rank can average to full rank: the data term is "
        "positive definite whenever E[xx'] is, for x = (ALR(p), 1), and so uniformly on a compact set. Over "
        "all parameters the conclusion holds, since the curvature vanishes far out.",
    )


@claim("remark-4", constant=Number("the k in the prior variance k/lambda", "1", above=0))
def remark_4(constant: sp.Rational) -> Derivation:
    b, lam = sp.Symbol("b", real=True), sp.Symbol("lambda", positive=True)

    def precision(variance: sp.Expr) -> sp.Expr:
        density = sp.exp(-(b**2) / (2 * variance)) / sp.sqrt(2 * sp.pi * variance)
        return -sp.log(density).diff(b, 2)

    bend = formulas.penalty(sp.eye(1), sp.Matrix([b]), lam, lam).diff(b, 2)
    return Derivation(
        statement=f"The penalty corresponds to a normal prior with the variance {over(constant, 'lambda')}.",
        formula=rf"b \sim N\left(0, {sp.latex(constant / lam)} I\right)",
        steps=[
            refuting(
                different("Minus its log density has another curvature.", precision(constant / lam), bend)
            ),
            equal("The variance 1/(2 lambda) has the penalty's.", precision(1 / (2 * lam)), bend),
        ],
        scope="all c and lambda",
        quote='Remark 4: "our regularization corresponds to the prior (A - I) ~ N(0, lambda_1^-1 I) and '
        'b ~ N(0, lambda_2^-1 I)".',
        finding="slip in a constant",
        correction="The prior variance is 1/(2 lambda).",
    )


@claim("remark-11", rows=Whole("the number of rows that the subsamples are drawn from", 1001, 10**12, 1241))
def remark_11(rows: int) -> Derivation:
    n, N, S = sp.symbols("n N S", positive=True)
    variance, covariance = S**2 * (N - 1) / N, -(S**2) / N
    curve = {size: sp.sqrt(sp.Rational(1, size) - sp.Rational(1, rows)) for size in _TABLE_1}
    centre = sum(map(sp.log, curve)) / len(curve)
    xs = [sp.log(size) - centre for size in curve]
    slope = sum(x * sp.log(y) for x, y in zip(xs, curve.values(), strict=True)) / sum(x**2 for x in xs)
    ratios = [sp.Rational(error, 1000) / curve[size] for size, error in _TABLE_1.items()]
    flat = ", ".join(exact.decimal(ratio, 2) for ratio in ratios)
    return Derivation(
        statement="The log-log slope of -0.82, with the interval [-1.11, -0.52], is evidence of convergence "
        "faster than root n. The remark itself calls this not conclusive, but Section 4.2 does not.",
        formula=r"\lVert \hat T_n - \hat T_{1241} \rVert \propto n^{-0.82}",
        assumptions=[f"n of N = {rows:,} rows, whose variance is S^2, are drawn without replacement"],
        steps=[
            equal(
                "With the covariance -S^2/N, all N draws have a constant sum.",
                variance + (N - 1) * covariance,
                0,
            ),
            equal(
                "So the mean of n draws, a root-n estimator, has the variance S^2 (1/n - 1/N).",
                (variance + (n - 1) * covariance) / n,
                S**2 * (1 / n - 1 / N),
            ),
            refuting(
                greater(
                    "At the paper's sizes, its error has a slope below -0.52.", -slope, sp.Rational(52, 100)
                )
            ),
            *(
                at_least(
                    f"Table 1 over that curve is within 5% of its last value at n = {size}.",
                    sp.Rational(1, 20) ** 2,
                    (ratio / ratios[-1] - 1) ** 2,
                )
                for size, ratio in zip(list(curve)[:-1], ratios, strict=False)
            ),
        ],
        scope="the paper's five sizes",
        quote='Remark 11: the evidence "is suggestive but not conclusive", and "Convergence to a '
        'finite-sample estimate can appear faster". Section 4.2: "we validate Remark 11: that geometric '
        'calibration converges faster".',
        finding="faulty reason",
        correction="The remark's own first caveat is the cause: subsamples drawn without replacement share "
        "their rows with the target. A root-n error follows "
        f"sqrt(1/n - 1/{rows}), whose own slope is {exact.decimal(slope, 3)}. Table 1 divided by that curve "
        f"is flat: {flat}.",
        unchecked="The fitted map behaves as a mean only to first order.",
    )


def _design(c: int, inputs: int) -> list[sp.Matrix]:
    """The uniform vector, then vectors that double the share of one class."""
    if inputs > c:
        raise InputError(f"inputs must be at most c, which is {c}, not {inputs}.")
    doubled = [sp.ones(c, 1) + sp.eye(c)[:, j] for j in range(inputs - 1)]
    return [weights / sum(weights) for weights in (sp.ones(c, 1), *doubled)]


def _curvature_in_intercept(p: sp.Matrix, intercept: sp.Symbol) -> sp.Expr:
    size = len(p) - 1
    q = formulas.calibration_map(p, sp.eye(size), intercept * sp.eye(size)[:, 0])
    return formulas.hessian(q[:-1, :], formulas.alr(p))[size, size]


def _determinant(matrix: sp.Matrix) -> sp.Expr:
    """Of a matrix of polynomials in log 2, as the design's are."""
    name = sp.Dummy()
    entries = matrix.applyfunc(sp.expand_log).xreplace({sp.log(2): name}).to_DM()
    return entries.domain.to_sympy(entries.det()).subs(name, sp.log(2))
