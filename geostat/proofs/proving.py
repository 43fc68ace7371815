"""Decide a user's own claim, or whether their loss is proper."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Literal

import sympy as sp

from geostat._extras import require
from geostat.exceptions import InputError
from geostat.inputs.options import check_positive
from geostat.proofs import reading, worker
from geostat.proofs.check import wrap
from geostat.proofs.exact import Undecided
from geostat.proofs.terms import eq, gt, latex, le, lt, plain
from geostat.tables import escape_markdown

if TYPE_CHECKING:
    from geostat.proofs.verdicts import Outcome

_LONGEST_TIMEOUT, _SECONDS_TO_STOP = 86_400, 1
_STRICTNESS = {
    True: "The loss is strictly proper.",
    False: "The loss is proper, but not strictly: another forecast can tie with the truth.",
    None: "The loss is proper, and whether strictly is undecided.",
}


@dataclass(frozen=True, kw_only=True, repr=False)
class ProofResult:
    """The verdict on a claim of your own. It is true only if the claim holds.

    It prints as text, and shows as mathematics in a notebook.

    Attributes
    ----------
    verdict
        ``"holds"``, ``"refuted"`` or ``"undecided"``. An undecided claim may be true or false.
    reason
        How the verdict was reached, or what stood in its way.
    claim, assuming
        The relations that were decided, with each decimal as an exact fraction. ``assuming`` includes the
        signs that the symbols carry.
    counterexample
        If the claim is refuted, an exact number for each symbol. Otherwise None.
    strict
        If ``prove_proper`` finds a loss proper, whether it is strictly so. None if that is undecided, and in
        every other case.
    """

    verdict: Literal["holds", "refuted", "undecided"]
    reason: str
    claim: sp.Rel
    assuming: Sequence[sp.Rel]
    counterexample: dict[sp.Symbol, sp.Expr] | None = None
    strict: bool | None = None

    def __bool__(self) -> bool:
        return self.verdict == "holds"

    def __repr__(self) -> str:
        lines = [f"{self.verdict.upper()}: {plain(self.claim)}"]
        lines += [f"{label}: {'; '.join(map(plain, relations))}" for label, relations in self._parts()]
        if whole := self._whole_numbers():
            lines.append(f"Whole numbers: {', '.join(map(plain, whole))}")
        return "\n".join(wrap(line, "", "  ") for line in [*lines, self.reason])

    def _repr_markdown_(self) -> str:
        parts = [f"**{self.verdict.capitalize()}**", f"$${latex(self.claim)}$$"]
        for label, relations in self._parts():
            parts.append(f"**{label}:** " + ", ".join(f"${latex(relation)}$" for relation in relations))
        if whole := self._whole_numbers():
            parts.append("**Whole numbers:** " + ", ".join(f"${latex(symbol)}$" for symbol in whole))
        return "\n\n".join([*parts, escape_markdown(self.reason)])

    def _parts(self) -> list[tuple[str, Sequence[sp.Rel]]]:
        values = [eq(symbol, value) for symbol, value in (self.counterexample or {}).items()]
        parts = [("Assuming", self.assuming), ("Counterexample", values)]
        return [(label, relations) for label, relations in parts if relations]

    def _whole_numbers(self) -> list[sp.Symbol]:
        return [symbol for symbol in reading.symbols_in(self.claim, *self.assuming) if symbol.is_integer]


def prove(claim: sp.Rel, assuming: sp.Rel | Iterable[sp.Rel] = (), *, timeout: float = 10.0) -> ProofResult:
    """Decide whether an equation or inequality is true for all real values that meet the assumptions.

    z3 decides polynomials, quotients, roots, absolute values, maxima and minima. A claim with ``log`` or
    ``exp`` is tried by the signs of its derivatives, and by ball arithmetic on a bounded box. A claim never
    holds if the assumptions contradict each other, or if one of its terms may not exist. It needs the
    ``proofs`` extra.

    Parameters
    ----------
    claim
        A sympy relation, such as ``p * (1 - p) <= 0.25`` or ``sp.Eq(left, right)``. Text is refused. Every
        symbol is real, and keeps any sign or wholeness that it was given. A short decimal is read exactly.
    assuming
        Relations that are taken to be true.
    timeout
        The seconds after which the search stops, and the claim is undecided. The search runs in a second
        Python process, which is ended if it overruns by a second.

    Returns
    -------
    ProofResult
        The verdict, its reason, and a counterexample if the claim is refuted.

    Examples
    --------
    >>> import sympy as sp
    >>> x = sp.Symbol("x")
    >>> prove(sp.log(1 + x) >= x - x**2 / 2, assuming=[x >= 0]).verdict
    'holds'
    >>> prove(x**2 >= x).counterexample
    {x: 1/2}
    >>> prove(sp.log(x) <= x - 1).reason
    'log(x) does not exist at x = 0. It needs x > 0.'
    """
    require("proofs", "z3", "flint")
    from geostat.proofs import verdicts

    return _ask(verdicts.decide, reading.relation(claim, "claim"), reading.assumptions(assuming), timeout)


def prove_proper(
    loss_if_event: sp.Expr,
    loss_if_not: sp.Expr,
    q: sp.Symbol,
    *,
    assuming: sp.Rel | Iterable[sp.Rel] = (),
    timeout: float = 10.0,
) -> ProofResult:
    """Decide whether a two-class loss is proper, and whether strictly.

    A loss is proper if no forecast q has a lower expected loss than the true probability p, and strictly
    proper if every other forecast has a higher one. Both p and q range over the open interval (0, 1). It
    needs the ``proofs`` extra.

    Parameters
    ----------
    loss_if_event, loss_if_not
        The loss of the forecast ``q`` if the event happens, and if it does not, as sympy expressions. Lower
        is better, so negate a score that rewards.
    q
        The symbol for the forecast probability of the event.
    assuming
        Relations on the loss's other symbols, such as ``[weight > 0]``.
    timeout
        The seconds after which the search stops, and what is left is undecided.

    Returns
    -------
    ProofResult
        If the loss is proper, ``strict`` says whether strictly. If it is not, ``counterexample`` has a true
        probability, under ``sp.Symbol("p")``, and a forecast that beats it, under ``q``. Where the name p is
        taken, the true probability is ``p_true``.

    Examples
    --------
    >>> import sympy as sp
    >>> q = sp.Symbol("q")
    >>> found = prove_proper(-sp.log(q), -sp.log(1 - q), q)
    >>> found.verdict, found.strict
    ('holds', True)
    >>> prove_proper(1 - q, q, q).counterexample
    {p: 1/4, q: 1/10}
    """
    require("proofs", "z3", "flint")
    from geostat.proofs import verdicts

    losses = [
        reading.expression(loss_if_event, "loss_if_event"),
        reading.expression(loss_if_not, "loss_if_not"),
    ]
    given = reading.assumptions(assuming)
    reading.check_forecast(q, losses, given)
    names = {symbol.name for symbol in reading.symbols_in(q, *losses, *given)}
    name = "p"
    while name in names:
        name += "_true"
    p = sp.Symbol(name)
    with sp.evaluate(False):
        claim = _truth_is_best(losses, p, q)
    given = [gt(p, 0), lt(p, 1), gt(q, 0), lt(q, 1), *given]
    found = _ask(verdicts.decide_proper, claim, given, timeout, sp.Tuple(*losses), p, q)
    reason = found.reason
    if found.counterexample:
        truth, forecast = (plain(found.counterexample[each]) for each in (p, q))
        reason = (
            f"The loss is not proper. If the true probability is {truth}, the forecast {forecast} has a "
            "lower expected loss."
        )
    elif found:
        reason = f"{_STRICTNESS[found.strict]} {reason}"
    return replace(found, claim=_truth_is_best(losses, p, q), reason=reason)


def _truth_is_best(losses: Sequence[sp.Expr], p: sp.Symbol, q: sp.Symbol) -> sp.Rel:
    if_event, if_not = losses
    truthful = p * if_event.xreplace({q: p}) + (1 - p) * if_not.xreplace({q: p})
    return le(truthful, p * if_event + (1 - p) * if_not)


def _ask(
    search: Callable[..., "Outcome"],
    claim: sp.Rel,
    assuming: Sequence[sp.Rel],
    timeout: float,
    *further: sp.Basic,
) -> ProofResult:
    """Put a claim to a search in plain real variables, and give the answer in the user's own symbols."""
    from geostat.proofs.verdicts import Outcome, Setting

    check_positive("timeout", timeout)
    if timeout > _LONGEST_TIMEOUT:
        raise InputError(f"timeout must be at most {_LONGEST_TIMEOUT:,} seconds, not {timeout}.")
    symbols = reading.symbols_in(claim, *assuming)
    reading.check_symbols(symbols)
    assuming = list(dict.fromkeys([*reading.signs_of(symbols), *assuming]))
    variables = [reading.in_reals(symbol) for symbol in symbols]
    integers = [reading.in_reals(symbol) for symbol in symbols if symbol.is_integer]
    try:
        setting = Setting(variables, integers, [reading.in_reals(each) for each in assuming], float(timeout))
        job = partial(search, reading.in_reals(claim), setting, *map(reading.in_reals, further))
        outcome = worker.run(job, timeout + _SECONDS_TO_STOP)
    except Undecided as error:
        outcome = Outcome("undecided", str(error))
    except (OverflowError, RecursionError, MemoryError):
        outcome = Outcome("undecided", "Its terms grew too large to work with.")
    except TimeoutError:
        outcome = Outcome(
            "undecided", f"The search stopped at timeout={timeout:g}. More seconds may decide it."
        )
    counterexample = None
    if outcome.verdict == "refuted":
        counterexample = {symbol: outcome.counterexample[reading.in_reals(symbol)] for symbol in symbols}
    return ProofResult(
        verdict=outcome.verdict,
        reason=outcome.reason,
        claim=claim,
        assuming=assuming,
        counterexample=counterexample,
        strict=outcome.strict,
    )
