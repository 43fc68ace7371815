"""Read a user's sympy objects as they were written, and refuse what cannot be honoured."""

import itertools
import re
from collections.abc import Iterable, Sequence

import sympy as sp

from geostat.exceptions import InputError
from geostat.proofs.exact import Undecided
from geostat.proofs.terms import ge, gt, le, lt, plain

_MOST_NODES, _HIGHEST_DEGREE, _MOST_DIGITS, _FLOAT_DIGITS = 1000, 200, 200, 12
_NAME = re.compile(r"\\?\w+(_\{[\w,]+\})?'*")
_FUNCTIONS = (sp.Add, sp.Mul, sp.Pow, sp.exp, sp.log, sp.Abs, sp.Max, sp.Min)
_SORTS = ("real", "integer", "positive", "nonnegative", "negative", "nonpositive", "nonzero")


def assumptions(assuming: object) -> list[sp.Rel]:
    if isinstance(assuming, str) or not isinstance(assuming, Iterable):
        assuming = [assuming]
    found = []
    for place, each in enumerate(assuming):
        # sympy turns x > 0 into True if x was made positive, and the symbol still says so.
        if each is not sp.true:
            parts = each.args if isinstance(each, sp.And) else [each]
            found += [relation(part, f"assuming[{place}]") for part in parts]
    return found


def relation(value: object, name: str) -> sp.Rel:
    if isinstance(value, bool):
        raise InputError(
            f"{name} is Python's {value}, since == and != compare at once, as does < between plain numbers. "
            "Write sp.Eq(left, right), sp.Ne(left, right) or sp.Lt(left, right, evaluate=False)."
        )
    if value is sp.true or value is sp.false:
        raise InputError(
            f"sympy has already turned {name} into {value}, so its terms cannot be checked. Keep it as "
            "written with evaluate=False, as in sp.Ge(left, right, evaluate=False)."
        )
    if not isinstance(value, sp.Rel):
        raise InputError(
            f"{name} must be one sympy equation or inequality, such as x**2 >= 0 with x = sp.Symbol('x'), "
            f"not {type(value).__name__}. Text is never evaluated."
        )
    return value.func(*(expression(side, name) for side in value.args), evaluate=False)


def expression(value: object, name: str) -> sp.Expr:
    if isinstance(value, int | float) and not isinstance(value, bool):
        value = sp.Number(value)
    if not isinstance(value, sp.Expr):
        raise InputError(
            f"{name} must be a sympy expression, such as -sp.log(q), not {type(value).__name__}. "
            "Text is never evaluated."
        )
    if len(list(itertools.islice(sp.preorder_traversal(value), _MOST_NODES + 1))) > _MOST_NODES:
        raise InputError(f"{name} has over {_MOST_NODES:,} parts. Split it into smaller claims.")
    term = _exact(value, name)
    if any(max(abs(number.p), number.q) >= 10**_MOST_DIGITS for number in term.atoms(sp.Rational)):
        raise InputError(f"{name} has a number of over {_MOST_DIGITS} digits. Use a symbol in its place.")
    if _degree(term) > _HIGHEST_DEGREE:
        raise InputError(
            f"{name} has powers or roots of a degree above {_HIGHEST_DEGREE}. Use a symbol for the exponent."
        )
    return term


def _exact(term: sp.Expr, name: str) -> sp.Expr:
    """The term with each decimal as a fraction, and nothing else simplified."""
    if term.is_Float:
        digits = f"{float(term):.{_FLOAT_DIGITS}g}"
        if not _is_written_as(term, digits):
            raise InputError(
                f"{name} has the rounded number {float(term)!r}. Write it exactly, as in sp.Rational(1, 3)."
            )
        return sp.Rational(digits)
    # sympy writes abs(exp(x)) as exp(re(x)) unless it knows that x is real.
    if isinstance(term, sp.re) and isinstance(term.args[0], sp.Symbol):
        return term.args[0]
    if not isinstance(term, _FUNCTIONS) or not term.has(sp.Float, sp.re):
        return term
    return term.func(*(_exact(part, name) for part in term.args), evaluate=False)


def _is_written_as(number: sp.Float, digits: str) -> bool:
    """Whether the float is the one that these digits give, and not a longer one that rounds to it."""
    return "inf" not in digits and bool(sp.Rational(number) == sp.Rational(float(digits)))


def _degree(term: sp.Basic) -> int:
    if not term.args:
        return 0 if term.is_Rational else 1
    degrees = [_degree(part) for part in term.args]
    if term.is_Pow and term.exp.is_Rational:
        return max(1, degrees[0]) * int(max(abs(term.exp.p), term.exp.q))
    return sum(degrees) if term.is_Mul else max(degrees)


def symbols_in(*terms: sp.Basic) -> list[sp.Symbol]:
    return sorted({symbol for term in terms for symbol in term.atoms(sp.Symbol)}, key=lambda each: each.name)


def check_symbols(symbols: Sequence[sp.Symbol]) -> None:
    names = [symbol.name for symbol in symbols]
    for symbol in symbols:
        if not _NAME.fullmatch(symbol.name):
            raise InputError(f"The symbol {symbol.name[:40]!r} needs a plain name, such as x, p_1 or alpha.")
        if names.count(symbol.name) > 1:
            raise InputError(
                f"Two different symbols are named {symbol.name}, as happens when one is made again with "
                "other assumptions. Make it once, and use that one throughout."
            )
        sort = {name: True for name in _SORTS if symbol.assumptions0.get(name)}
        if (
            symbol.is_zero
            or not symbol.assumptions0.items() <= sp.Dummy(**sort | {"real": True}).assumptions0.items()
        ):
            raise InputError(
                f"The symbol {symbol.name} carries an assumption that cannot be honoured. A symbol may be "
                f"{', '.join(_SORTS)}. Put any other condition in assuming."
            )


def signs_of(symbols: Sequence[sp.Symbol]) -> list[sp.Rel]:
    return [relation for symbol in symbols for relation in _signs(symbol)]


def in_reals(term: sp.Basic) -> sp.Basic:
    """The term as it was written, in real variables that carry no other assumption for sympy to use."""
    if isinstance(term, sp.Symbol):
        return sp.Symbol(term.name, real=True)
    if term.is_Rational or term in (sp.pi, sp.E):
        return term
    if isinstance(term, sp.Tuple):
        return sp.Tuple(*map(in_reals, term))
    is_known = isinstance(term, _FUNCTIONS) and not (isinstance(term, sp.log) and len(term.args) > 1)
    if not is_known and not term.is_Relational:
        raise Undecided(
            f"{plain(term)} is beyond the prover. It knows real arithmetic, powers, roots, absolute values, "
            "Max, Min, log and exp."
        )
    return term.func(*map(in_reals, term.args), evaluate=False)


def _signs(symbol: sp.Symbol) -> list[sp.Rel]:
    """What a symbol's own assumptions say of its sign."""
    if symbol.is_positive:
        return [ge(symbol, 1) if symbol.is_integer else gt(symbol, 0)]
    if symbol.is_negative:
        return [le(symbol, -1) if symbol.is_integer else lt(symbol, 0)]
    if symbol.is_nonnegative:
        return [ge(symbol, 0)]
    if symbol.is_nonpositive:
        return [le(symbol, 0)]
    return [sp.Ne(symbol, 0, evaluate=False)] if symbol.is_nonzero else []


def check_forecast(q: object, losses: Sequence[sp.Expr], assuming: Sequence[sp.Rel]) -> None:
    if not isinstance(q, sp.Symbol) or q.is_integer or q.is_nonpositive:
        raise InputError("q must be the symbol for the forecast probability, such as sp.Symbol('q').")
    if symbols_in(*losses) and q.name not in [symbol.name for symbol in symbols_in(*losses)]:
        raise InputError(f"Neither loss mentions {q.name}. Pass as q the symbol that they are written in.")
    if any(each.has(q) for each in assuming):
        raise InputError(
            f"assuming may not mention {q.name}, since a proper loss is proper at every forecast from 0 to 1."
        )
