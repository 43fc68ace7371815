"""The decision procedures must never pass a falsehood, or a truth that they have not proved."""

from fractions import Fraction

import mpmath
import pytest
import sympy as sp

from geostat.proofs import exact
from geostat.proofs.claims.geometry import curvature_ratios
from geostat.proofs.steps import at_least, different, equal, greater, sum_of_squares, tends_to

x, y = sp.symbols("x y", real=True)
p = sp.Symbol("p", positive=True)
d = sp.Symbol("d", nonnegative=True)
TINY = sp.Rational(1, 10**100)
HIDDEN_ZERO = (x + 1) ** 2 - x**2 - 2 * x - 1


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((x + y) ** 2, x**2 + 2 * x * y + y**2),
        (1 / (1 + sp.exp(-x)), sp.exp(x) / (1 + sp.exp(x))),
        (sp.log(p / (1 + p)), sp.log(p) - sp.log(1 + p)),
        (sp.sqrt(p**2 + 2 * p + 1), p + 1),
        (sp.log(4), 2 * sp.log(2)),
    ],
)
def test_an_identity_passes_and_the_slightest_change_fails(left, right):
    assert equal("", left, right).passed
    assert not equal("", left, right + TINY).passed


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (sp.sqrt(x**2), x),
        (sp.sqrt(x**2 - 2 * x + 1), x - 1),
        (sp.log(x * y), sp.log(x) + sp.log(y)),
        (sp.sqrt(x * y), sp.sqrt(x) * sp.sqrt(y)),
        (HIDDEN_ZERO / (HIDDEN_ZERO * y + HIDDEN_ZERO), 0),
        ((x**2 - 1) / (x - 1), x + 1),
        (sp.log(d**2), 2 * sp.log(d)),
        (sp.nan, sp.nan),
        (sp.oo, sp.oo),
        ([x, y], [x, x]),
    ],
)
def test_what_holds_only_sometimes_is_not_an_identity(left, right):
    assert not equal("", left, right).passed


def test_floats_prove_nothing():
    assert not equal("", 0.5 * x, x / 2).passed
    assert not equal("", 0.5, 0.5).passed
    assert not at_least("", 0.5 * p, p / 2).passed
    assert not greater("", 0.3, 0.2).passed
    assert not different("", 0.3, 0.2).passed
    assert not sum_of_squares("", 0.5 * x**2, 0.5 * x**2).passed


def test_a_sign_must_follow_from_the_assumptions():
    assert at_least("", x**2 + y**2, 2 * x * y).passed
    assert at_least("", d).passed
    assert not greater("", d).passed
    assert not at_least("", x).passed
    assert not at_least("", 1 / d).passed
    assert not at_least("", p, TINY).passed
    assert not different("", p, 1).passed


def test_a_true_but_undecided_step_fails():
    assert not at_least("", sp.exp(x), 1 + x).passed


def test_a_certificate_must_be_both_equal_and_nonnegative():
    assert sum_of_squares("", x**2 - 2 * x + 1, (x - 1) ** 2).passed
    assert not sum_of_squares("", x**2 - 2 * x, (x - 1) ** 2).passed
    assert not sum_of_squares("", x**2 - 1, x**2 - 1).passed


def test_constants_are_compared_beyond_double_precision():
    # exp(pi sqrt(163)) falls short of this integer by 7.5e-13.
    nearly = sp.exp(sp.pi * sp.sqrt(163))
    assert greater("", 640320**3 + 744, nearly).passed
    assert not at_least("", nearly, 640320**3 + 744).passed
    assert at_least("", sp.log(4), 2 * sp.log(2)).passed
    assert not greater("", sp.log(4), 2 * sp.log(2)).passed


@pytest.mark.parametrize(
    "constant", [sp.sqrt(-2), sp.log(1 - sp.pi), sp.acos(2), sp.sqrt(1 - sp.pi), sp.sin(1)]
)
def test_a_constant_with_no_real_enclosure_has_no_sign(constant):
    assert not different("", constant, 0).passed
    with pytest.raises(exact.Undecided):
        exact.decimal(constant, 1)


def test_a_hidden_division_by_zero_has_no_enclosure():
    with pytest.raises(exact.Undecided):
        exact.enclose(1 / (sp.log(4) - 2 * sp.log(2)))


@pytest.mark.parametrize(
    "constant", [sp.pi, sp.E, sp.acos(sp.Rational(-1, 3)), sp.log(3) ** -2, 2 ** sp.sqrt(2)]
)
def test_an_enclosure_holds_the_value_whatever_the_global_precision(constant):
    with mpmath.workdps(3):
        low, high = exact.enclose(constant)
    assert low < Fraction(str(constant.evalf(400))) < high < low + Fraction(1, 10**290)


def test_rounding_is_to_the_nearest():
    assert [exact.decimal(value, 3) for value in (sp.pi, -sp.pi, sp.exp(-5))] == ["3.142", "-3.142", "0.007"]
    with pytest.raises(exact.Undecided):
        exact.floor(sp.log(4) / sp.log(2))


def test_limits():
    assert tends_to("", p * sp.log(p), p, 0, 0).passed
    assert not tends_to("", p * sp.log(p), p, 0, 1).passed
    assert not tends_to("", sp.log(p), p, 0, sp.oo).passed


def test_a_certificates_symbols_must_be_shown_to_have_their_signs():
    assert not sum_of_squares("", -1, d, where={d: -1}).passed
    assert not sum_of_squares("", x, d, where={d: x}).passed
    assert not sum_of_squares("", 1 / x**2, 1 / p, where={p: x**2}).passed
    assert not sum_of_squares("", -1, x**2, where={x: sp.I}).passed
    whole = sp.Symbol("n", integer=True, positive=True)
    assert not sum_of_squares("", -sp.S.Half, whole - 1, where={whole: sp.S.Half}).passed
    assert sum_of_squares("", p * x**2, p * d, where={d: x**2}).passed


def test_a_sign_needs_both_sides_to_be_defined():
    assert not greater("", (d**2 + d) / d).passed
    assert not at_least("", sp.sqrt(x) + 1, sp.sqrt(x)).passed
    assert not different("", sp.log(x) + 1, sp.log(x)).passed
    assert not sum_of_squares("", (x**2 - 1) ** 2 / (x - 1) ** 2, (x + 1) ** 2).passed
    assert greater("", (p**2 + p) / p).passed


@pytest.mark.parametrize(
    ("expr", "point", "value"),
    [
        (p / (p + d), 0, 0),
        (p / (p + (x - 1) ** 2), 0, 0),
        (p**d, 0, 0),
        (d / p, 0, sp.oo),
        (d * p / (1 + d * p), sp.oo, 1),
        (sp.exp(-d * p), sp.oo, 0),
        (sp.log(p + d), 0, sp.log(d)),
        (p / x, 0, 0),
    ],
)
def test_a_limit_must_hold_for_every_value_of_the_other_symbols(expr, point, value):
    assert not tends_to("", expr, p, point, value).passed


def test_a_limit_whose_conditions_are_proved_passes():
    assert tends_to("", p / (p + d + 1), p, 0, 0).passed
    assert tends_to("", p ** (d + 1), p, 0, 0).passed
    assert tends_to("", x - (d + 1) * sp.log(p), p, 0, sp.oo).passed


def test_the_riemann_tensor_of_known_spaces():
    z = sp.Symbol("z", real=True)
    space = sp.Matrix([x, y, z])
    assert curvature_ratios(sp.eye(3) / z**2, space) == [-1]
    assert curvature_ratios(sp.eye(3) * 4 / (1 + space.dot(space)) ** 2, space) == [1]
    assert curvature_ratios(sp.diag(1, x**2), sp.Matrix([x, y])) == [0]
    # A hyperbolic plane times a line is flat in the planes that hold the line.
    assert set(curvature_ratios(sp.diag(1 / y**2, 1 / y**2, 1), space)) == {-1, 0}
