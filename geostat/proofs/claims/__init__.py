"""Every claim, in the order of the ledger."""

from geostat.proofs.claim import Claim, Derivation
from geostat.proofs.claims import (
    calibration,
    certificates,
    concentration,
    decisions,
    deferral,
    estimation,
    geometry,
    losses,
)


def _cited(id: str, statement: str, source: str, correction: str = "") -> Claim:
    derivation = Derivation(
        statement=statement, source=source, correction=correction, scope="not machine-checked"
    )
    return Claim(id, lambda: derivation, {})


# Statements of probability theory, which computer algebra cannot decide. They are listed, and not proved.
_CITED = (
    _cited(
        "theorem-1",
        "With independent rows, the fitted map converges to the population optimum at the rate 1/sqrt(n).",
        "The paper's Appendix A.1, after van der Vaart, Theorems 5.7 and 5.23",
        "The proof is for the averaged loss, (23), whose limit is the penalised optimum. Under the summed "
        "loss, (7), it also needs a finite optimum and a nonsingular E[xx'].",
    ),
    _cited(
        "jensen-pairs",
        "For random probability vectors U and V, f(EU, EV) <= E f(U, V) if f is continuous and "
        "jointly convex.",
        "Jensen's inequality: Durrett, Theorem 1.6.2, for one variable",
    ),
    _cited(
        "strong-law",
        "The mean of independent, identically distributed, integrable variables converges almost surely to "
        "their expectation.",
        "Kolmogorov's strong law of large numbers",
    ),
    _cited(
        "conditional-probability",
        "A label with finitely many values has a measurable conditional probability function.",
        "The Radon-Nikodym theorem: Durrett, Section 4.1",
    ),
    _cited(
        "posterior-reliable",
        "The conditional class probabilities, given any feature, are a fully calibrated forecast.",
        "Vaicenavicius et al., Proposition 1",
    ),
    _cited(
        "posterior-optimal",
        "The posterior minimises the risk of a proper loss. If the loss is strictly proper and that risk is "
        "finite, any other minimiser equals it almost surely.",
        "The definition of a proper loss, integrated over a disintegration of the joint law",
    ),
    _cited(
        "binned-consistency",
        "With fixed bins and a continuous discrepancy, the binned calibration error converges almost surely. "
        "Its limit is at most the true error if the discrepancy is jointly convex, and tends to the true "
        "error as the bins shrink if the calibration function is Lipschitz.",
        "Vaicenavicius et al., Theorems 1 and 2",
    ),
)


CLAIMS = {
    claim.id: claim
    for claim in (
        calibration.proposition_1,
        calibration.lemma_2,
        calibration.lemma_2_sharp,
        concentration.hoeffding_lemma,
        concentration.theorem_2,
        concentration.theorem_2_sharp,
        geometry.lemma_3,
        geometry.curvature,
        calibration.score_hessian,
        calibration.lemma_1,
        losses.log_proper,
        losses.brier_proper,
        losses.power_convex,
        losses.excess_risk,
        losses.surrogate_bound,
        deferral.conjecture_1_calibrated,
        geometry.equation_18,
        geometry.equation_19,
        certificates.binomial_p_value,
        certificates.subgroup_p_value,
        certificates.order_statistic,
        certificates.prediction_sets,
        decisions.prior_shift,
        decisions.bayes_rule,
        decisions.e_detector,
        decisions.limit_factor,
        concentration.remark_10,
        calibration.lemma_2_full,
        geometry.definition_1,
        estimation.trace_constraint,
        estimation.penalty_scale,
        estimation.remark_8,
        estimation.remark_4,
        estimation.remark_11,
        deferral.threshold_sup,
        deferral.conjecture_1,
        deferral.remark_13,
        calibration.equation_20,
        deferral.equation_21,
        *_CITED,
    )
}
