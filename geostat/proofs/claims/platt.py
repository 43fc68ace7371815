"""Proposition 1: with two classes, the map is Platt scaling."""

import sympy as sp

from geostat.proofs import formulas
from geostat.proofs.claim import Derivation, chained, claim
from geostat.proofs.goal import Goal
from geostat.proofs.kernel import Proof, Theorem
from geostat.proofs.parameters import Whole
from geostat.proofs.terms import eq, gt, lt, reals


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
        scope="c = 2; all a, b and p",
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
        )
    )
    proof.have("The odds are positive, so the logit exists.", gt(p / (1 - p), 0))
    proof.have(
        "Dividing the softmax through by its first weight gives the sigmoid.", eq(q1, 1 / (1 + sp.exp(-u)))
    )
    proof.have("The second probability is its complement.", eq(q1 + q2, 1))
    return proof.conclude()
