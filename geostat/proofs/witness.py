"""Whether a goal's hypotheses can all be true at once. Without that, any conclusion would follow from them.

A witness gives every variable, sequence and random variable one constant value, so nothing in it is random.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

import sympy as sp
from sympy.core.function import AppliedUndef

from geostat.proofs import exact, formulas, terms
from geostat.proofs.goal import Goal, spell_out
from geostat.proofs.terms import GENERIC, Operator, gap, i, substitute

_SIMPLE_VALUES = tuple(map(sp.Rational, ("1", "0", "1/2", "2", "-1", "-2", "3", "1/10", "10", "-10")))
_MOST_TRIES, _MOST_TERMS = 2000, 200


def has_witness(goal: Goal) -> bool:
    """Search simple values, and those that the goal offers. Its terms must be known to exist."""
    offered = tuple(
        (_unknown(key), spell_out(value, goal.where)) for key, value in (goal.witness or {}).items()
    )
    return _has_witness(tuple(goal.spelled_out().hypotheses), offered)


@lru_cache(maxsize=2**12)
def _has_witness(hypotheses: tuple[sp.Rel, ...], offered: tuple[tuple[sp.Basic, sp.Expr], ...]) -> bool:
    return any(itertools.islice(_search(hypotheses, {}, dict(offered)), _MOST_TRIES))


def _search(
    hypotheses: Sequence[sp.Rel], values: Mapping[sp.Basic, sp.Expr], offered: Mapping[sp.Basic, sp.Expr]
) -> Iterator[bool]:
    """False at each dead end, and True at each witness. The hypotheses are met in their order."""
    if not hypotheses:
        yield True
        return
    first, *rest = hypotheses
    parts = sorted(first.atoms(sp.Symbol, AppliedUndef) - GENERIC, key=sp.default_sort_key)
    choices = {}
    for part in parts:
        if (unknown := _unknown(part)) not in values:
            candidates = [offered[unknown]] if unknown in offered else _SIMPLE_VALUES
            choices[unknown] = [value for value in candidates if _is_of_sort(value, part)]
    for chosen in itertools.product(*choices.values()):
        extended = {**values, **dict(zip(choices, chosen, strict=True))}
        if _is_met(first, extended):
            yield from _search(rest, extended, offered)
        else:
            yield False


def _unknown(variable: sp.Expr) -> sp.Basic:
    """p(i) and p(3) are one unknown."""
    return variable if variable.is_Symbol else variable.func


def _is_of_sort(value: sp.Expr, variable: sp.Expr) -> bool:
    sorts = ("is_integer", "is_positive", "is_nonnegative")
    return bool(value.is_Rational) and all(getattr(value, sort) for sort in sorts if getattr(variable, sort))


def _is_met(hypothesis: sp.Rel, values: Mapping[sp.Basic, sp.Expr]) -> bool:
    """For every value of the generic symbols."""
    try:
        margin = _value(gap(hypothesis), values)
    except exact.Undecided:
        return False
    if hypothesis.rel_op == "==":
        return exact.is_zero(margin)
    or_zero = hypothesis.rel_op in ("<=", ">=")
    if exact.is_positive(margin, or_zero=or_zero):
        return True
    # sympy does not see that the exponential of a square is at least 1.
    excesses = {
        each: 1 + sp.Dummy(nonnegative=True) for each in margin.atoms(sp.exp) if each.exp.is_nonnegative
    }
    return bool(excesses) and exact.is_positive(margin.xreplace(excesses), or_zero=or_zero)


def _value(term: sp.Expr, values: Mapping[sp.Basic, sp.Expr]) -> sp.Expr:
    if isinstance(term, AppliedUndef):
        return values[term.func]
    if not term.args:
        return values.get(term, term)
    parts = [_value(part, values) for part in term.args]
    return _operate(term.func, *parts) if isinstance(term, Operator) else term.func(*parts)


def _operate(operator: type[Operator], first: sp.Expr, *rest: sp.Expr) -> sp.Expr:
    """An operator's meaning where nothing is random."""
    match operator:
        case terms.Expectation | terms.GivenPast | terms.SampleMean | terms.OrderStatistic | terms.Quantile:
            return first
        case terms.AtMost:
            return _step(rest[0] - first)
        case terms.Reaches:
            return _step(first - rest[0])
        case terms.Exceeds:
            return 1 - _step(rest[0] - first)
        case terms.Below:
            return 1 - _step(first - rest[0])
        case terms.Total if not first.has(i):
            return rest[0] * first
        case terms.Total if _is_small_count(rest[0]):
            return sp.Add(*(substitute(first, {i: index + 1}) for index in range(rest[0])))
        case terms.Peak if not first.has(i):
            return first
        case terms.BinomialCdf if _is_small_count(rest[0]) and rest[1] in (0, 1):
            return _step(first - rest[0] * rest[1])
        case terms.BinomialCdf if _is_small_count(rest[0]) and _is_small_count(first):
            return sp.S(formulas.binomial_cdf(int(min(first, rest[0])), int(rest[0]), rest[1]))
    raise exact.Undecided(f"There is no value for {operator.__name__} at this witness.")


def _step(margin: sp.Expr) -> sp.Expr:
    """1 if the margin is at least 0, and otherwise 0."""
    return sp.Heaviside(margin, 1)


def _is_small_count(value: sp.Expr) -> bool:
    return bool(value.is_Integer and 0 <= value <= _MOST_TERMS)
