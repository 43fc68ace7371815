"""The method's formulas in symbols. The derivations use these, and tests hold the numerical code to them."""

from collections.abc import Callable, Sequence

import sympy as sp


def vector(name: str, size: int, **assumptions: bool) -> sp.Matrix:
    return sp.Matrix(sp.symbols(f"{name}1:{size + 1}", **assumptions))


def map_parameters(c: int) -> tuple[sp.Matrix, sp.Matrix]:
    """A and b, with a real symbol for every entry."""
    A = sp.Matrix(c - 1, c - 1, lambda j, k: sp.Symbol(f"A{j + 1}{k + 1}", real=True))
    return A, vector("b", c - 1, real=True)


def alr(p: sp.Matrix, reference: int = -1) -> sp.Matrix:
    others = list(p)
    base = others.pop(reference)
    return sp.Matrix([sp.log(other / base) for other in others])


def alr_inverse(z: sp.Matrix, reference: int = -1) -> sp.Matrix:
    weights = [sp.exp(ratio) for ratio in z]
    weights.insert(reference % (len(z) + 1), sp.S.One)
    return sp.Matrix(weights) / sum(weights)


def calibration_map(p: sp.Matrix, A: sp.Matrix, b: sp.Matrix, reference: int = -1) -> sp.Matrix:
    return alr_inverse(A * alr(p, reference) + b, reference)


def softmax_hessian(p: sp.Matrix) -> sp.Matrix:
    """``diag(p) - pp'``. Give it the first c - 1 probabilities for the block of Lemma 2."""
    return sp.diag(*p) - p * p.T


def log_loss(y: sp.Matrix, q: sp.Matrix) -> sp.Expr:
    return -sum(share * sp.log(forecast) for share, forecast in zip(y, q, strict=True))


def brier_loss(y: sp.Matrix, q: sp.Matrix) -> sp.Expr:
    """Of a one-hot y."""
    return (q - y).dot(q - y)


def score(q: sp.Matrix, y: sp.Matrix, z: sp.Matrix) -> sp.Matrix:
    """The gradient of one row's loss, from the first c - 1 entries of q and y: a row of A, then its b."""
    return sp.Matrix(sp.kronecker_product(q - y, sp.Matrix([*z, 1])))


def hessian(q: sp.Matrix, z: sp.Matrix) -> sp.Matrix:
    x = sp.Matrix([*z, 1])
    return sp.Matrix(sp.kronecker_product(softmax_hessian(q), x * x.T))


def penalty(A: sp.Matrix, b: sp.Matrix, lambda1: sp.Expr, lambda2: sp.Expr) -> sp.Expr:
    return lambda1 * sum(entry**2 for entry in A - sp.eye(A.rows)) + lambda2 * b.dot(b)


def distance(p: sp.Matrix, q: sp.Matrix) -> sp.Expr:
    return 2 * sp.acos(sum(sp.sqrt(one * other) for one, other in zip(p, q, strict=True)))


def reliability(confidence: sp.Expr, sensitivity: sp.Expr) -> sp.Expr:
    return sp.exp(-2 * sensitivity * sp.acos(sp.sqrt(confidence)))


def least_reliability(sensitivity: sp.Expr, c: sp.Expr | None = None) -> sp.Expr:
    """For any number of classes, or sharply for c."""
    return sp.exp(-sensitivity * (sp.pi if c is None else 2 * sp.acos(1 / sp.sqrt(c))))


def variance_proxy(sensitivity: sp.Expr, c: sp.Expr | None = None) -> sp.Expr:
    return (1 - least_reliability(sensitivity, c)) ** 2 / 4


def tail_bound(precision: sp.Expr, n: sp.Expr, proxy: sp.Expr) -> sp.Expr:
    return 2 * sp.exp(-n * precision**2 / (2 * proxy))


def sample_size(precision: sp.Expr, delta: sp.Expr, proxy: sp.Expr) -> sp.Expr:
    """Before it is rounded up."""
    return 2 * proxy * sp.log(2 / delta) / precision**2


def binomial_cdf(events: int, n: int, rate: sp.Expr) -> sp.Expr:
    return sum(sp.binomial(n, each) * rate**each * (1 - rate) ** (n - each) for each in range(events + 1))


def beta_tail(events: int, n: int, rate: sp.Expr) -> sp.Expr:
    """The chance that a Beta(events + 1, n - events) variable is above ``rate``, for events < n."""
    u = sp.Dummy()
    area = sp.Poly(u**events * (1 - u) ** (n - events - 1), u).integrate().as_expr()
    return 1 - area.subs(u, rate) / area.subs(u, 1)


def shifted_intercept(b: sp.Expr, source: Sequence[sp.Expr], target: Sequence[sp.Expr]) -> sp.Expr:
    """Under new class shares. Each pair holds the share of a class, then that of the reference."""
    return b + sp.log(target[0] / source[0]) - sp.log(target[1] / source[1])


def threshold_odds(threshold: sp.Expr) -> sp.Expr:
    """What a false positive costs, in missed events, to someone who acts from this risk on."""
    return threshold / (1 - threshold)


def net_benefit(true_positives: sp.Expr, false_positives: sp.Expr, threshold: sp.Expr) -> sp.Expr:
    return true_positives - threshold_odds(threshold) * false_positives


def shiryaev_roberts(previous: sp.Expr, factor: sp.Expr) -> sp.Expr:
    return (previous + 1) * factor


def alarm_level(horizon: sp.Expr, delta: sp.Expr) -> sp.Expr:
    return horizon / delta


# The functions below factor their arguments, so that sympy can read off the sign and choose the branch.
MARGIN_LOSSES: dict[str, Callable[[sp.Expr], sp.Expr]] = {
    "hinge": lambda u: sp.Max(0, sp.factor(1 + u)),
    "exponential": sp.exp,
    "logistic": lambda u: sp.log(1 + sp.exp(u)),
    "truncated_square": lambda u: sp.Max(0, sp.factor(1 + u)) ** 2,
}

# The exponent s and the constant C of the surrogate bound.
SURROGATE_CONSTANTS = {
    "hinge": (1, sp.S.One),
    "exponential": (2, sp.sqrt(2)),
    "logistic": (2, sp.sqrt(2)),
    "truncated_square": (2, sp.S.One),
}


def conditional_risk(loss: str, eta: sp.Expr, h: sp.Expr) -> sp.Expr:
    return eta * MARGIN_LOSSES[loss](-h) + (1 - eta) * MARGIN_LOSSES[loss](h)


def minimizer(loss: str, eta: sp.Expr) -> sp.Expr:
    margin, log_odds = sp.factor(2 * eta - 1), sp.log(sp.factor(eta / (1 - eta)))
    scores = {"hinge": sp.sign(margin), "exponential": log_odds / 2, "logistic": log_odds}
    return scores.get(loss, margin)


def zero_one_risk(eta: sp.Expr, h: sp.Expr) -> sp.Expr:
    return eta * not_positive(h) + (1 - eta) * not_positive(-h)


def bayes_risk(eta: sp.Expr) -> sp.Expr:
    """``min(eta, 1 - eta)``."""
    return sp.Piecewise((eta, sp.factor(2 * eta - 1) <= 0), (1 - eta, True))


def not_positive(value: sp.Expr) -> sp.Expr:
    return sp.Piecewise((1, sp.factor(value) <= 0), (0, True))
