"""Lemma 2: the smallest eigenvalue of the softmax Hessian, for every number of classes.

The index i runs over the classes below c, and ``p_c`` is the last class's probability. Each induction adds
one class to sums over any number of others.
"""

from collections.abc import Callable

import sympy as sp

from geostat.proofs import formulas
from geostat.proofs.claim import Derivation, chained, claim
from geostat.proofs.goal import Goal
from geostat.proofs.kernel import Proof, Theorem
from geostat.proofs.parameters import Number, Whole, classes
from geostat.proofs.steps import Step, equal, greater, refuting
from geostat.proofs.terms import Total, count, eq, functions, ge, gt, i, k, reals, s, substitute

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
        eigenvalue_bound(_size(c), constant),
        also=[_row_of_the_matrix(c or 3)],
        assumptions=_READING,
        scope=f"c = {c}; all p" if c else "all c",
    )


def eigenvalue_bound(c: sp.Expr, constant: sp.Rational) -> Theorem:
    proof, n = Proof(Goal(_eigenpair(c), [ge(mu, constant * eps**2)]), _SUMS), c - 1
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
        sharp_eigenvalue_bound(_size(c), constant),
        uniform_attains(_size(c), constant),
        also=[_row_of_the_matrix(c or 3)],
        assumptions=_READING[:1],
        scope=f"c = {c}; all p" if c else "all c",
    )


def sharp_eigenvalue_bound(c: sp.Expr, constant: sp.Rational) -> Theorem:
    goal = Goal(_eigenpair(c), [ge(mu, constant * eps / c)])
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


def uniform_attains(c: sp.Expr, constant: sp.Rational) -> Theorem:
    attained = eq(_row(c), constant * eps / c * v(i))
    proof = Proof(Goal([], [attained], where={eps: 1 / c, p(i): eps, v(i): 1}))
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


def _size(c: int | None) -> sp.Expr:
    return sp.Integer(c) if c else count("c")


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
