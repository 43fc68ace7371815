"""The calibration map and its loss."""

import sympy as sp

from geostat.proofs import formulas
from geostat.proofs.claim import Derivation, claim, listed, times
from geostat.proofs.parameters import Number, classes
from geostat.proofs.steps import Step, at_least, equal, greater, refuting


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
