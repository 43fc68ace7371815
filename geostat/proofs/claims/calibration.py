"""The calibration map: its two-class form, the derivatives of its loss, and their curvature.

In Lemma 2, the index i runs over the classes below c, and ``p_c`` is the last class's probability. Each
induction adds one class to sums over any number of others.
"""

from collections.abc import Callable

import sympy as sp

from geostat.proofs import formulas
from geostat.proofs.claim import Derivation, Number, Whole, chained, claim, classes, fixed, listed, times
from geostat.proofs.goal import Goal
from geostat.proofs.kernel import Proof
from geostat.proofs.steps import Step, at_least, equal, greater, refuting
from geostat.proofs.terms import Total, count, eq, functions, ge, gt, i, k, lt, reals, s, substitute
from geostat.proofs.theorems import Theorem

p, v, P, M, S, N, T = functions("p v P M S N T")
eps, last, mu = reals("eps p_c mu")

_SUMS = {
    P(k): Total(p(i), k),
    M(k): Total(p(i) * v(i), k),
    S(k): Total(p(i) * v(i) ** 2, k),
    N(k): Total(v(i) ** 2, k),
}
_READING = [
    "i runs over the classes below c",
    "the last two hypotheses say that Hv = mu v, and that v is not zero",
]


@claim("lemma-2", c=classes(most=30), constant=Number("the factor on eps^2", "1"))
def lemma_2(c: int | None, constant: sp.Rational) -> Derivation:
    return chained(
        "If every probability is at least eps, then H, the block of diag(p) - pp' that leaves out the last "
        "class, has no eigenvalue mu below the following bound.",
        eigenvalue_bound(c, constant),
        also=[_row_of_the_matrix(c or 3)],
        assumptions=_READING,
    )


def eigenvalue_bound(size: int | None, constant: sp.Rational) -> Theorem:
    c = count("c")
    proof, n = Proof(_eigenvalue_goal(size, constant * eps**2), _SUMS), c - 1
    positive, floor, last_floor, total, _, length = proof.given
    bracket = _cauchy_schwarz(proof, P, M, S, lambda index: proof.at(floor, {i: index}) + positive)
    weighted = proof.induction(
        "Every weight is at least eps.",
        ge(S(k), eps * N(k)),
        lambda m, before: before + proof.at(floor, {i: m + 1}) * v(m + 1) ** 2,
    )
    excess = proof.at(weighted, {k: n})
    form = proof.have(
        "v'Hv is p_c S plus the bracket P S - M^2, and p_c is at least eps.",
        ge(S(n) - M(n) ** 2, eps**2 * N(n)),
        proof.at(bracket, {k: n}) + last_floor * (excess + eps * length) + eps * excess - total * S(n),
    )
    rayleigh = _rayleigh(proof, c)
    proof.have("Divide by N.", ge(mu, constant * eps**2), (form - rayleigh) / length)
    return proof.conclude()


@claim("lemma-2-sharp", c=classes(most=30), constant=Number("the factor on eps/c", "1"))
def lemma_2_sharp(c: int | None, constant: sp.Rational) -> Derivation:
    return chained(
        "The same block H has no eigenvalue mu below a larger bound, which is an eigenvalue at the uniform "
        "p.",
        sharp_eigenvalue_bound(c, constant),
        uniform_attains(c, constant),
        also=[_row_of_the_matrix(c or 3)],
        assumptions=_READING[:1],
    )


def sharp_eigenvalue_bound(size: int | None, constant: sp.Rational) -> Theorem:
    c = count("c")
    goal = _eigenvalue_goal(size, constant * eps / c)
    proof, n = Proof(goal, {**_SUMS, T(k): Total(v(i), k)}), c - 1
    _, floor, last_floor, total, _, length = proof.given
    lowered = proof.induction(
        "Lowering each weight to eps lowers the spread about any s.",
        ge(S(k) - 2 * s * M(k) + s**2 * P(k), eps * (N(k) - 2 * s * T(k) + k * s**2)),
        lambda m, before: before + proof.at(floor, {i: m + 1}) * (v(m + 1) - s) ** 2,
    )
    bracket = _cauchy_schwarz(proof, lambda index: index, T, N, lambda index: 1)
    form = proof.have(
        "v'Hv is the spread of (v, 0) about its mean M. Lower the weights, and complete the square.",
        ge(S(n) - M(n) ** 2, eps * N(n) / c),
        proof.at(lowered, {k: n, s: M(n)})
        + (last_floor - total) * M(n) ** 2
        + eps * c * (M(n) - T(n) / c) ** 2
        + eps * proof.at(bracket, {k: n}) / c,
    )
    rayleigh = _rayleigh(proof, c)
    proof.have("Divide by N.", ge(mu, constant * eps / c), (form - rayleigh) / length)
    return proof.conclude()


def uniform_attains(size: int | None, constant: sp.Rational) -> Theorem:
    c = count("c")
    attained = eq(_row(c), constant * eps / c * v(i))
    proof = Proof(Goal([], [attained], where={**fixed(c, size), eps: 1 / c, p(i): eps, v(i): 1}, varying=[c]))
    total = proof.induction(
        "At the uniform p, with v all ones, each class adds 1/c.",
        eq(Total(p(i) * v(i), k), k / c),
        lambda m, before: before,
    )
    proof.have("So v is an eigenvector.", attained, -proof.at(total, {k: c - 1}) / c)
    return proof.conclude()


@claim(
    "lemma-2-full",
    c=classes(most=30, default=3),
    dropped=Whole("how many classes are left out of the matrix", 0, 1, default=0),
)
def lemma_2_full(c: int, dropped: int) -> Derivation:
    shares = formulas.vector("p", c - 1, positive=True)
    probs = sp.Matrix([*shares, 1 - sum(shares)])[: c - dropped, :]
    matrix, ones = formulas.softmax_hessian(probs), sp.ones(c - dropped, 1)
    uniform = matrix.xreplace(dict.fromkeys(shares, sp.Rational(1, c)))
    return Derivation(
        statement=f"The {'(c - 1) x (c - 1) block of' if dropped else 'c x c matrix'} diag(p) - pp' has no "
        "eigenvalue below eps^2, if every probability is at least eps.",
        formula=r"\lambda_{\min}(\operatorname{diag} p - pp') \ge \epsilon^2",
        assumptions=["every p_i is at least eps > 0, and they sum to 1"],
        steps=[
            equal("For any p, the matrix sends the vector of ones to 0.", matrix * ones, 0 * ones),
            refuting(
                greater(
                    f"At the uniform vector with c = {c}, eps^2 exceeds the Rayleigh quotient of that "
                    "vector.",
                    sp.Rational(1, c) ** 2,
                    ones.dot(uniform * ones) / len(ones),
                )
            ),
        ],
        scope=f"a counterexample at c = {c}",
        leans_on=["Rayleigh's principle"],
        quote='Lemma 2: "the softmax Hessian satisfies: lambda_min(Sigma_p) >= eps^2, Sigma_p = diag(p) - '
        'pp\'". Its proof: "Work with the (c-1) x (c-1) matrix".',
        finding="false statement",
        correction="The full matrix sends the vector of ones to 0. Only the wording is at fault: the lemma "
        "holds for the (c - 1) x (c - 1) block, which is the matrix that the paper's proof uses.",
    )


def _eigenvalue_goal(size: int | None, bound: sp.Expr) -> Goal:
    c, share = count("c"), sp.Rational(1, size or 2)
    uniform = {c: 1 / share, eps: share, p(i): share, last: share, v(i): 1, mu: share**2}
    return Goal(_eigenpair(c), [ge(mu, bound)], fixed(c, size), varying=[c], witness=uniform)


def _row(c: sp.Expr) -> sp.Expr:
    """Entry i of Hv."""
    return p(i) * v(i) - p(i) * Total(p(i) * v(i), c - 1)


def _eigenpair(c: sp.Expr) -> list[sp.Rel]:
    return [
        gt(eps, 0),
        ge(p(i), eps),
        ge(last, eps),
        eq(Total(p(i), c - 1) + last, 1),
        eq(_row(c), mu * v(i)),
        gt(Total(v(i) ** 2, c - 1), 0),
    ]


def _cauchy_schwarz(
    proof: Proof,
    mass: Callable[[sp.Expr], sp.Expr],
    first: Callable[[sp.Expr], sp.Expr],
    second: Callable[[sp.Expr], sp.Expr],
    weight: Callable[[sp.Expr], sp.Expr],
) -> sp.Symbol:
    """For the weighted sums of 1, v and v^2. ``weight`` certifies that a weight is nonnegative."""
    spread = proof.induction(
        "Each class adds a square to the spread about any s.",
        ge(second(k) - 2 * s * first(k) + s**2 * mass(k), 0),
        lambda m, before: before + weight(m + 1) * (v(m + 1) - s) ** 2,
    )
    return proof.induction(
        "Each class adds its weight, times the spread about its own v, to the bracket.",
        ge(mass(k) * second(k) - first(k) ** 2, 0),
        lambda m, before: before + weight(m + 1) * proof.at(spread, {k: m, s: v(m + 1)}),
    )


def _rayleigh(proof: Proof, c: sp.Expr) -> sp.Symbol:
    """The fact that v'Hv = mu N."""
    *_, eigenvector, _ = proof.given
    partial = proof.induction(
        "Multiply each row of Hv = mu v by its v, and add them up.",
        eq(S(k) - M(k) * M(c - 1), mu * N(k)),
        lambda m, before: before + proof.at(eigenvector, {i: m + 1}) * v(m + 1),
    )
    return proof.at(partial, {k: c - 1})


def _row_of_the_matrix(c: int) -> Step:
    probs, vs = (sp.Matrix([entry(index) for index in range(1, c)]) for entry in (p, v))
    row = _row(sp.Integer(c)).replace(
        Total, lambda term, n: sum(substitute(term, {i: m + 1}) for m in range(n))
    )
    return equal(
        f"The goal's Hv is that of the matrix which the code is tested against, written out for c = {c}.",
        [substitute(row, {i: index}) for index in range(1, c)],
        formulas.softmax_hessian(probs) * vs,
    )


@claim("proposition-1", reference=Whole("the class that log-ratios are taken against", 1, 2, default=2))
def proposition_1(reference: int) -> Derivation:
    return chained(
        "For two classes the map is Platt scaling of the logit.",
        platt_scaling(reference),
        assumptions=[
            "q1 and q2 are what the general map gives for (p, 1 - p)",
            "a and b are any real numbers, so the trace constraint is dropped",
            f"class {reference} is the reference",
        ],
        quote='Proposition 1: "For c = 2, geometric calibration reduces to Platt scaling."',
        correction="It needs the trace constraint to be dropped, since that would fix a = 1.",
    )


def platt_scaling(reference: int) -> Theorem:
    a, b, p, u, q1, q2 = reals("a b p u q1 q2")
    first, second = formulas.calibration_map(
        sp.Matrix([p, 1 - p]), sp.Matrix([a]), sp.Matrix([b]), reference - 1
    )
    proof = Proof(
        Goal(
            [gt(p, 0), lt(p, 1)],
            [eq(q1, 1 / (1 + sp.exp(-u))), eq(q2, 1 - q1)],
            where={u: a * sp.log(p / (1 - p)) + b, q1: first, q2: second},
            varying=[a, b, p],
        )
    )
    proof.have("The odds are positive, so the logit exists.", gt(p / (1 - p), 0))
    proof.have(
        "Dividing the softmax through by its first weight gives the sigmoid.", eq(q1, 1 / (1 + sp.exp(-u)))
    )
    proof.have("The second probability is its complement.", eq(q1 + q2, 1))
    return proof.conclude()


@claim("score-hessian", c=classes(most=4), constant=Number("a factor on both formulas", "1"))
def score_hessian(c: int | None, constant: sp.Rational) -> Derivation:
    sizes = [c] if c else [2, 3]
    return Derivation(
        statement=f"One row's loss has the gradient {times(constant)}(q - y) kron x and the Hessian "
        f"{times(constant)}(diag(q) - qq') kron xx'.",
        formula=rf"\nabla \ell = {times(constant)}(q - y) \otimes x, \quad "
        rf"\nabla^2 \ell = {times(constant)}(\operatorname{{diag}} q - qq') \otimes xx'",
        assumptions=["q and y hold the first c - 1 classes", "x = (ALR(p), 1)"],
        steps=[step for size in sizes for step in _derivatives(size, constant)],
        scope=f"{listed(sizes)}; all A, b, p and y",
    )


def _derivatives(c: int, constant: sp.Rational) -> list[Step]:
    A, b = formulas.map_parameters(c)
    z, y = formulas.vector("z", c - 1, real=True), formulas.vector("y", c - 1, real=True)
    logits, theta = A * z + b, list(A.row_join(b))
    q = formulas.alr_inverse(logits)
    loss = sp.expand_log(formulas.log_loss(sp.Matrix([*y, 1 - sum(y)]), q))
    gradient = sp.Matrix([loss.diff(entry) for entry in theta])
    score = formulas.score(q[:-1, :], y, z)
    # Naming each exponential leaves rational functions, which are quick to compare.
    names = dict(zip(logits.applyfunc(sp.exp), formulas.vector("w", c - 1, positive=True), strict=True))
    return [
        equal(
            f"For c = {c}, differentiating the loss gives the score.",
            gradient.xreplace(names),
            constant * score.xreplace(names),
        ),
        equal(
            f"For c = {c}, differentiating the score gives the Hessian.",
            score.jacobian(theta).xreplace(names),
            constant * formulas.hessian(q[:-1, :], z).xreplace(names),
        ),
    ]


@claim("lemma-1", constant=Number("the factor on B in the bound", "2"))
def lemma_1(constant: sp.Rational) -> Derivation:
    B, c, eps = sp.symbols("B c epsilon", positive=True)
    g, h, d, e = sp.symbols("g h d e", nonnegative=True)
    # Two probabilities are eps + d and eps + g. The most that one can be is eps + d + e.
    most, top, bottom = eps + d + e, eps + d, eps + g
    total, logit = c * sp.exp(B) / (1 + g), -B + sp.log(1 + h)
    loss = formulas.log_loss(sp.Matrix([1]), sp.Matrix([sp.exp(logit) / total]))
    return Derivation(
        statement=f"The loss of any row is at most log(c) + {times(constant)}B, where B bounds the "
        "calibrated logits.",
        formula=rf"\ell \le \log c + {sp.latex(constant * B)}",
        assumptions=["every probability is at least eps", "A and b are bounded"],
        steps=[
            at_least(
                "No ratio of probabilities exceeds the most one can be, over eps.", most / eps, top / bottom
            ),
            at_least(
                "A logit of at most B has a weight of at most e^B.", sp.exp(B), sp.exp(B - sp.log(1 + g))
            ),
            at_least(
                "So the c weights sum to c e^B/(1 + g), the true class has the logit -B + log(1 + h), with "
                "g, h >= 0, and the loss is within the bound.",
                sp.log(c) + constant * B,
                sp.expand_log(loss),
            ),
        ],
        scope="all c; the algebraic steps",
        leans_on=["the triangle and Cauchy-Schwarz inequalities, for B = M_A B_z sqrt(c - 1) + M_b"],
    )


@claim("equation-20", c=classes(most=20, default=3))
def equation_20(c: int) -> Derivation:
    def effective_rank(matrix: sp.Matrix) -> sp.Expr:
        return matrix.trace() / max(matrix.eigenvals())

    line, sphere = sp.ones(c - 1), sp.eye(c - 1)
    return Derivation(
        statement="Posed as a hypothesis: an effective rank tr(S)/||S|| near 1, where S is the covariance of "
        "the log-ratios, means that the miscalibration is nearly isotropic and a temperature suffices.",
        formula=r"\operatorname{tr} \Sigma / \lVert \Sigma \rVert_2 \approx 1 \Rightarrow \text{isotropy}",
        steps=[
            equal("An isotropic covariance has the effective rank c - 1.", effective_rank(sphere), c - 1),
            equal("Log-ratios that lie on a line have the effective rank 1.", effective_rank(line), 1),
            refuting(
                greater("Isotropy gives the greater value.", effective_rank(sphere), effective_rank(line))
            ),
        ],
        scope=f"a counterexample at c = {c}",
        quote='Section 5.3: "We hypothesize a phase transition [...] When r_eff ~ 1, miscalibration is '
        'nearly isotropic (all directions equally affected), and temperature scaling suffices."',
        finding="counterexample to an open question",
        correction="An effective rank near 1 means that the log-ratios lie near a line. The measure ignores "
        "the labels, so it cannot describe miscalibration. To see whether a temperature is enough, test "
        "A = aI and b = 0.",
    )
