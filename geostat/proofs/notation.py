"""Terms and relations as plain text and as LaTeX."""

from typing import Any

import sympy as sp
from sympy.printing.latex import LatexPrinter
from sympy.printing.str import StrPrinter

from geostat.proofs import exact
from geostat.proofs.terms import omega

LATEX_RELATIONS = {"=": "=", ">=": r"\ge", ">": ">", "<=": r"\le", "<": "<", "!=": r"\ne"}
_MOST_PLACES = 8


def plain(term: Any) -> str:
    if getattr(term, "is_Relational", False):
        return f"{plain(term.lhs)} {operator(term)} {plain(term.rhs)}"
    if isinstance(term, sp.MatrixBase):
        return f"({', '.join(map(plain, term))})"
    return _decimal(term) or str(_Plain().doprint(term)).replace("**", "^")


def latex(term: Any) -> str:
    if getattr(term, "is_Relational", False):
        return f"{latex(term.lhs)} {LATEX_RELATIONS[operator(term)]} {latex(term.rhs)}"
    return term if isinstance(term, str) else _decimal(term) or str(_Latex().doprint(term))


def operator(relation: sp.Rel) -> str:
    return "=" if relation.rel_op == "==" else str(relation.rel_op)


def _decimal(term: Any) -> str:
    """A fraction such as 109/50 as the decimal that it is exactly. Simple fractions are left alone."""
    if isinstance(term, sp.Rational) and term.q > 16:
        for places in range(1, _MOST_PLACES + 1):
            if 10**places % term.q == 0:
                return exact.decimal(term, places)
    return ""


def _indices(term: sp.Expr) -> list[sp.Expr]:
    return [argument for argument in term.args if argument != omega]


class _Plain(StrPrinter):  # type: ignore[misc]
    def _print_Operator(self, term: Any) -> str:
        return str(term.plain.format(*map(self._print, term.args)))

    def _print_Function(self, term: Any) -> str:
        if hasattr(term, "plain"):
            return self._print_Operator(term)
        if not isinstance(term, sp.core.function.AppliedUndef):
            return str(super()._print_Function(term))
        indices = _indices(term)
        inner = ", ".join(map(self._print, indices))
        if not all(index.is_integer for index in indices):
            return f"{term.name}({inner})"
        return str(term.name) + (f"_{inner}" if inner.isalnum() else f"_({inner})") * bool(indices)

    def _print_Abs(self, term: Any) -> str:
        return f"|{self._print(term.args[0])}|"

    def _print_Dummy(self, term: Any) -> str:
        return str(term.name)


class _Latex(LatexPrinter):  # type: ignore[misc]
    def _print_Function(self, term: Any, exp: str | None = None) -> str:
        if hasattr(term, "latex"):
            parts = [self._print(argument) for argument in term.args]
            if term.binds is not None and term.binds != omega and term.args[0].is_Add:
                parts[0] = rf"\left({parts[0]}\right)"
            text = str(term.latex.format(*parts))
        elif isinstance(term, sp.core.function.AppliedUndef):
            indices = _indices(term)
            text, inner = self._print(sp.Symbol(term.name)), ", ".join(map(self._print, indices))
            if indices:
                text += f"_{{{inner}}}" if all(index.is_integer for index in indices) else f"({inner})"
        else:
            return str(super()._print_Function(term, exp))
        return text if exp is None else f"{{{text}}}^{{{exp}}}"

    def _print_Symbol(self, term: Any, style: str = "plain") -> str:
        return str(super()._print_Symbol(sp.Symbol("epsilon") if term.name == "eps" else term, style))

    def _print_Abs(self, term: Any, exp: str | None = None) -> str:
        # A bare bar would end a cell of a Markdown table.
        text = rf"\left\lvert {self._print(term.args[0])} \right\rvert"
        return text if exp is None else f"{text}^{{{exp}}}"
