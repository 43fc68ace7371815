"""The checks of every claim, and their forms as text, a frame, Markdown, LaTeX and JSON."""

import difflib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata
from typing import TYPE_CHECKING

import sympy as sp

from geostat._version import __version__
from geostat.exceptions import InputError
from geostat.proofs.check import FAILURE, WIDTH, Check, as_json, closing, opening, run, wrap
from geostat.proofs.claims import CLAIMS
from geostat.tables import Table, escape_latex, escape_markdown, markdown_table

if TYPE_CHECKING:
    import pandas as pd

_HEADER = ("Claim", "Verdict", "Check", "Steps", "Scope")
_LEGEND = (
    "Holds, chained: a formal goal follows from checked steps and the classical theorems named. "
    "Holds, in prose: sympy decided every step, but the reasoning that joins them is not checked. "
    "Refuted: it does not hold as printed, and the check is of that finding. Cited: not machine-checked."
)
_PLURALS = {
    "false statement": "false statements",
    "slip in a constant": "slips in a constant",
    "faulty reason": "faulty reasons",
    "counterexample to an open question": "counterexamples to open questions",
}


class Ledger(Mapping[str, Check]):
    """Checks by the id of their claim. It prints as a table, and shows as mathematics in a notebook.

    Parameters
    ----------
    checks
        The checks, in the order to show them.

    Examples
    --------
    >>> import geostat as gs
    >>> list(Ledger([gs.proofs.verify("lemma-2"), gs.proofs.verify("remark-4")]))
    ['lemma-2', 'remark-4']
    """

    def __init__(self, checks: Iterable[Check]) -> None:
        self._checks = {check.id: check for check in checks}

    @property
    def passed(self) -> bool:
        """Whether every check ran true, the refutations included."""
        return bool(self._checks) and all(check.passed for check in self.values())

    def recheck(self) -> "Ledger":
        """Decide every step again, with z3 and python-flint. It needs the ``proofs`` extra.

        Returns
        -------
        Ledger
            A copy that says which claims both checkers confirm. A step that either finds false fails.

        Examples
        --------
        >>> import geostat as gs
        >>> Ledger([gs.proofs.verify("lemma-2")]).recheck()["lemma-2"].second_checker
        'confirmed'
        """
        return Ledger(check.recheck() for check in self.values())

    def to_frame(self) -> "pd.DataFrame":
        """A row of plain text for each claim.

        Returns
        -------
        DataFrame
            Indexed by id. Each column holds the attribute of ``Check`` that has its name.

        Examples
        --------
        >>> import geostat as gs
        >>> Ledger([gs.proofs.verify("remark-4")]).to_frame().loc["remark-4", "finding"]
        'slip in a constant'
        """
        import pandas as pd

        rows = [
            {
                "verdict": check.verdict,
                "evidence": check.evidence,
                "scope": check.scope,
                "passed": check.passed,
                "statement": check.statement,
                "correction": check.correction,
                "leans_on": "; ".join(check.leans_on),
                "unchecked": check.unchecked,
                "source": check.source,
                "origin": check.origin,
                "joined": check.joined,
                "second_checker": check.second_checker,
                "finding": check.finding or "",
                "quote": check.quote,
            }
            for check in self.values()
        ]
        return pd.DataFrame(rows, index=pd.Index(list(self), name="id"))

    def to_json(self) -> str:
        """Every claim with its steps, and the versions that checked it.

        Returns
        -------
        str
            A JSON object with the keys ``passed``, ``versions`` and ``claims``.

        Examples
        --------
        >>> import json, geostat as gs
        >>> json.loads(Ledger([gs.proofs.verify("lemma-2")]).to_json())["claims"][0]["joined"]
        'chained'
        """
        claims = [as_json(check) for check in self.values()]
        versions = {"geostat": __version__, "sympy": sp.__version__}
        if self._is_rechecked():
            versions |= {name: metadata.version(name) for name in ("z3-solver", "python-flint")}
        return json.dumps({"passed": self.passed, "versions": versions, "claims": claims}, indent=2)

    def to_markdown(self) -> str:
        """The table of verdicts, then each statement with its correction. It needs no MathJax.

        Returns
        -------
        str
            Markdown, with a third-level heading for each claim.

        Examples
        --------
        >>> import geostat as gs
        >>> "### lemma-2: holds" in Ledger([gs.proofs.verify("lemma-2")]).to_markdown()
        True
        """
        header, *rows = self._rows()
        parts = [self._tally(), markdown_table(Table("", header, rows, text_columns=len(header))), _LEGEND]
        for check in self.values():
            remarks = [f"- **{label}:** {escape_markdown(text)}" for label, text in _remarks(check)]
            parts += [
                f"### {check.id}: {check.verdict}",
                escape_markdown(check.statement),
                "\n".join(remarks),
            ]
        return "\n\n".join(filter(None, parts)) + "\n"

    def to_latex(self) -> str:
        """A fragment that needs the ``amsmath``, ``longtable`` and ``booktabs`` packages.

        Returns
        -------
        str
            The table of verdicts, then each statement with its formula.

        Examples
        --------
        >>> import geostat as gs
        >>> "longtable" in Ledger([gs.proofs.verify("lemma-2")]).to_latex()
        True
        """
        shares = (0.16, 0.15, 0.09, 0.09, 0.18, 0.12) if self._is_rechecked() else (0.18, 0.2, 0.1, 0.1, 0.24)
        columns = "".join(rf"p{{{share}\linewidth}}" for share in shares)
        head, *rows = (
            " & ".join(rf"\raggedright {escape_latex(cell)}" for cell in row) + r" \tabularnewline"
            for row in self._rows()
        )
        lines = [self._tally(), "", rf"\begin{{longtable}}{{{columns}}}", r"\toprule", head, r"\midrule"]
        lines += [r"\endhead", *rows, r"\bottomrule", r"\end{longtable}", "", _LEGEND]
        for check in self.values():
            lines += ["", rf"\subsubsection*{{{check.id}: {check.verdict}}}", escape_latex(check.statement)]
            lines += [rf"\[ {check.formula} \]"] if check.formula else []
            lines += [rf"\par\textit{{{label}:}} {escape_latex(text)}" for label, text in _remarks(check)]
        return "\n".join(lines) + "\n"

    def __getitem__(self, id: str) -> Check:
        return self._checks[id]

    def __iter__(self) -> Iterator[str]:
        return iter(self._checks)

    def __len__(self) -> int:
        return len(self._checks)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        head, *rows = (_as_line(*row) for row in self._rows())
        lines = ["Proof ledger", "=" * WIDTH, head, "-" * WIDTH, *rows, "", wrap(_LEGEND, "", "")]
        for check in self.values():
            if check.verdict == "refuted":
                lines += ["", f"{check.id}: {check.finding}"]
                texts = {"Quoted:": check.quote, "Checked:": check.statement, "Corrected:": check.correction}
                lines += [wrap(text, f"  {label:<11}", " " * 13) for label, text in texts.items()]
        for check in self.values():
            if not check.passed:
                lines += ["", f"{check.id} FAILED"]
                lines += [wrap(step.caption, "  - ", "    ") for step in check.steps if not step.passed]
        return "\n".join([*lines, "", wrap(self._tally(), "", "")])

    def _repr_markdown_(self) -> str:
        lines = ["| Claim | Verdict | Check | Steps | Statement | Scope | Correction |", "| :-- " * 7 + "|"]
        for check in self.values():
            *cells, scope = map(escape_markdown, _row(check))
            statement = f"${check.formula}$" if check.formula else escape_markdown(check.statement)
            lines.append(f"| {' | '.join([*cells, statement, scope, escape_markdown(check.correction)])} |")
        return "\n\n".join([f"**{self._tally()}**", "\n".join(lines), _LEGEND])

    def _is_rechecked(self) -> bool:
        return any(check.second_checker for check in self.values())

    def _rows(self) -> list[tuple[str, ...]]:
        """The table of verdicts, under its header."""
        if not self._is_rechecked():
            return [_HEADER, *map(_row, self.values())]
        return [
            (*_HEADER, "Second checker"),
            *((*_row(check), check.second_checker) for check in self.values()),
        ]

    def _tally(self) -> str:
        n = Counter(check.verdict for check in self.values())
        held = [check for check in self.values() if check.verdict == "holds"]
        parts = [f"{len(self)} claims: {n['holds']} hold, {n['refuted']} refuted, {n['cited']} cited."]
        if held:
            chained = sum(check.joined == "chained" for check in held)
            own = sum(check.origin == "geostat" for check in held)
            parts.append(
                f"Of those that hold, {chained} chained to a formal goal and {len(held) - chained} joined in "
                f"prose; {own} of geostat's own."
            )
        if n["refuted"]:
            kinds = Counter[str](check.finding for check in self.values() if check.finding)
            found = [
                f"{kinds[one]} {one if kinds[one] == 1 else many}"
                for one, many in _PLURALS.items()
                if kinds[one]
            ]
            parts.append(f"Refuted: {', '.join(found)}.")
        if self._is_rechecked():
            both = sum(check.second_checker == "confirmed" for check in self.values())
            parts.append(f"Both checkers confirm every step of {both}.")
        parts.append(f"{n['failed']} FAILED. {FAILURE}" if n["failed"] else "No check failed.")
        return " ".join(parts)


def verify(id: str, /, **params: object) -> Check:
    """Check one claim, as stated or with your own values.

    Parameters
    ----------
    id
        The claim, such as ``"lemma-2"``.
    **params
        Values to change, such as ``c=7`` or ``constant="1/5"``. Numbers may be given as text, and are read
        as exact fractions. An unknown name is refused with a list of those that the claim takes.

    Returns
    -------
    Check
        The statement, its steps and its verdict.

    Examples
    --------
    >>> verify("lemma-2", c=7).verdict
    'holds'
    >>> verify("hoeffding-lemma", constant="1/5").passed
    False
    """
    if not isinstance(id, str) or id not in CLAIMS:
        close = difflib.get_close_matches(str(id)[:100].lower(), CLAIMS, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(f"There is no claim {id!r}.{hint} The claims are: {', '.join(CLAIMS)}.")
    return run(CLAIMS[id], params)


def verify_all() -> Ledger:
    """Check every claim afresh.

    Returns
    -------
    Ledger
        The checks by id. Its ``recheck`` puts them to a second checker.

    Examples
    --------
    >>> ledger = verify_all()
    >>> ledger.passed, ledger["lemma-2"].scope, ledger["remark-10"].verdict
    (True, 'all c', 'refuted')
    """
    return Ledger(run(claim, {}) for claim in CLAIMS.values())


def _row(check: Check) -> tuple[str, ...]:
    outcome = {"cited": "none", "failed": "FAILED"}.get(check.verdict, "passed")
    verdict = f"{check.verdict}: {check.finding}" if check.finding else check.verdict
    return check.id, verdict, outcome, check.joined, check.scope


def _as_line(
    id: str, verdict: str, outcome: str, joined: str, scope: str, second_checker: str | None = None
) -> str:
    """A row for the terminal, with the scope last so that it can wrap."""
    lead = f"{id:<25}{verdict.partition(':')[0]:<9}{outcome:<8}{joined:<10}"
    if second_checker is not None:
        lead += f"{second_checker:<16}"
    return wrap(scope, lead, " " * len(lead))


def _remarks(check: Check) -> list[tuple[str, str]]:
    failures = [("Failed step", step.caption) for step in check.steps if not step.passed]
    evidence = [("Evidence", check.evidence)] if check.steps else []
    in_the_table = ("Scope", "Steps", "Second checker", "Finding")
    return [
        *opening(check),
        *failures,
        *evidence,
        *(each for each in closing(check) if each[0] not in in_the_table),
    ]
