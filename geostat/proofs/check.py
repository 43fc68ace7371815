"""The outcome of checking one claim."""

import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from geostat._extras import require
from geostat.exceptions import InputError
from geostat.proofs.claim import Claim, Derivation, Origin, formal_formula, formal_statement
from geostat.proofs.steps import BOOKKEEPING, CERTIFICATE, COUNTEREXAMPLE, KINDS, Step, reach
from geostat.tables import escape_markdown, printable

WIDTH = 100
FAILURE = "A failed step was not proved. That alone does not make the statement true or false."
_JOINED = {"chained": "chained to a formal goal", "in prose": "each is decided, and prose joins them", "": ""}


@dataclass(frozen=True, kw_only=True, repr=False)
class Check(Derivation):
    """One claim, its steps, and the verdict that follows from them.

    Attributes
    ----------
    id, statement, assumptions
        What was checked, in plain text.
    formula
        The statement in LaTeX.
    goals
        For a chained claim, each part's ``hypotheses`` and ``conclusions``, as sympy relations.
    origin
        ``"geostat"`` for one of geostat's own guarantees, and otherwise ``"sources"``.
    quote
        The paper's own words, with its mathematics in plain text.
    finding
        For a refuted claim: ``"false statement"``, ``"slip in a constant"``, ``"faulty reason"`` or
        ``"counterexample to an open question"``.
    parameters
        The values used, as text. A parameter left general is absent.
    steps
        Each has ``text``, ``kind`` and ``passed``.
    scope
        How far the steps reach: all c, or the values checked.
    leans_on
        The classical theorems, and other claims, that join the steps. The theorems are trusted, not proved.
    correction
        The corrected or sharper statement, if there is one.
    unchecked
        The part of the finding that exact algebra does not reach.
    source
        Where a cited statement is proved.
    """

    id: str
    parameters: Mapping[str, str]
    origin: Origin = "sources"

    @property
    def verdict(self) -> Literal["holds", "refuted", "cited", "failed"]:
        """``"holds"``, ``"refuted"`` or ``"cited"``; or ``"failed"`` if a step or a goal was not proved."""
        if not self.steps:
            return "cited" if self.source and not self.goals else "failed"
        if not all(step.passed for step in self.steps) or not self._is_its_goals():
            return "failed"
        return "refuted" if any(step.refutes for step in self.steps) else "holds"

    @property
    def passed(self) -> bool:
        """Whether no step failed. A sound refutation passes, and a cited statement has no steps to fail."""
        return self.verdict != "failed"

    @property
    def evidence(self) -> str:
        """The kinds of step that were proved."""
        if self.verdict in ("cited", "failed"):
            failures = sum(not step.passed for step in self.steps)
            if self.steps and not failures:
                return "the steps do not reach the statement"
            return "citation" if self.passed else f"{failures} of {len(self.steps)} steps not proved"
        kinds = {COUNTEREXAMPLE if step.refutes else step.kind for step in self.steps}
        return ", ".join(kind for kind in KINDS if kind in kinds)

    @property
    def joined(self) -> Literal["chained", "in prose", ""]:
        """``"chained"`` if the kernel leads the steps to a formal goal, or else ``"in prose"``, if any."""
        if self.goals:
            return "chained"
        return "in prose" if self.steps else ""

    @property
    def second_checker(self) -> str:
        """After ``recheck``: ``"confirmed"``, or how many steps were, such as ``"3 of 5 steps"``."""
        answers = [step.confirmed for step in self.steps if step.confirmed is not None]
        if not answers:
            return ""
        return "confirmed" if all(answers) and self.passed else f"{sum(answers)} of {len(answers)} steps"

    def recheck(self) -> "Check":
        """Decide every step again, with z3 and python-flint. It needs the ``proofs`` extra.

        Returns
        -------
        Check
            A copy whose ``second_checker`` has the outcome. It fails if either checker finds a step false.

        Examples
        --------
        >>> import geostat as gs
        >>> gs.proofs.verify("lemma-2").recheck().second_checker
        'confirmed'
        """
        require("proofs", "z3", "flint")
        return _settled(replace(self, steps=[_recheck(step) for step in self.steps]))

    def _is_its_goals(self) -> bool:
        """Whether the steps reach every goal, and the statement says just that, with no number of its own."""
        if not self.goals:
            return all(step.reaches is None for step in self.steps)
        words = self.statement.removesuffix(formal_statement(self.goals))
        return (
            all(reach(self.steps, goal) for goal in self.goals)
            and words != self.statement
            and not re.search(r"\d", words)
            and self.formula == formal_formula(self.goals)
        )

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        lines = [f"{heading(self)}: {self.verdict.upper()}"]
        lines += [wrap(f"{label}: {text}", "", "  ") for label, text in _preamble(self)]
        for place, step in enumerate(self.steps, 1):
            lines.append(wrap(step.caption, f"{place:>3}. {'ok' if step.passed else 'FAILED':<7}", " " * 12))
            if relation := step.as_text():
                lines.append(wrap(relation, " " * 14, " " * 16))
        lines += [wrap(f"{label}: {text}", "", "  ") for label, text in closing(self)]
        return "\n".join(lines if self.passed else [*lines, FAILURE])

    def _repr_markdown_(self) -> str:
        parts = [f"#### {escape_markdown(heading(self))}: {self.verdict}"]
        parts += [f"**{label}.** {escape_markdown(text)}" for label, text in _preamble(self)]
        parts += [f"$${self.formula}$$"] if self.formula else []
        for place, step in enumerate(self.steps, 1):
            relation = step.as_latex()
            line = f"{place}. {'✓' if step.passed else '**✗ FAILED**'} {escape_markdown(step.caption)}"
            parts.append(line + (f"<br>$\\displaystyle {relation}$" if relation else ""))
        parts += [f"**{label}.** {escape_markdown(text)}" for label, text in closing(self)]
        return "\n\n".join(parts if self.passed else [*parts, FAILURE])


def run(claim: Claim, given: Mapping[str, object]) -> Check:
    values = claim.read(given)
    try:
        derivation = claim.derive(**values)
    except InputError:
        raise
    except Exception as error:
        # One broken derivation must show as a failed row, and not hide the others.
        stop = Step(f"The derivation stopped with {type(error).__name__}: {error}", "error", False)
        derivation = Derivation(statement="The derivation did not finish.", scope="none", steps=[stop])
    parameters = {name: str(value) for name, value in values.items() if value is not None}
    return _settled(Check(id=claim.id, parameters=parameters, origin=claim.origin, **vars(derivation)))


def _recheck(step: Step) -> Step:
    """The step, marked as confirmed or not. One that the second checker finds false fails."""
    from geostat.proofs import solver

    if not step.passed or (step.kind in BOOKKEEPING and not step.implications):
        return step
    answers = {solver.decide(implication) for implication in step.implications}
    if False in answers:
        text = f"{step.text} The second checker finds this false."
        return replace(step, text=text, passed=False, confirmed=False)
    # Where sympy reduced both sides to one expression as it built them, nothing is left to confirm.
    is_trivial = step.kind not in (*BOOKKEEPING, CERTIFICATE) and step.left == step.right
    return replace(step, confirmed=answers == {True} and not is_trivial)


def _settled(check: Check) -> Check:
    """A correction and a finding rest on the derivation, so they fall with it."""
    return check if check.passed else replace(check, correction="", finding=None)


def as_json(check: Check) -> dict[str, Any]:
    """Everything in a check, as JSON types."""
    names = ["id", "verdict", "passed", "evidence", "scope", "statement", "correction", "unchecked", "source"]
    names += ["origin", "joined", "second_checker", "quote", "finding"]
    steps = [
        {
            "text": step.text,
            "kind": step.kind,
            "relation": step.as_text(),
            "refutes": step.refutes,
            "passed": step.passed,
            "confirmed": step.confirmed,
        }
        for step in check.steps
    ]
    return {name: getattr(check, name) for name in names} | {
        "parameters": dict(check.parameters),
        "assumptions": list(check.assumptions),
        "leans_on": list(check.leans_on),
        "goals": [goal.text for goal in check.goals],
        "steps": steps,
    }


def heading(check: Check) -> str:
    values = ", ".join(f"{name} = {value}" for name, value in check.parameters.items())
    return f"{check.id} ({values})" if values else check.id


def closing(check: Check) -> list[tuple[str, str]]:
    """The labelled remarks that follow the steps."""
    remarks = [
        ("Scope", check.scope),
        ("Steps", _JOINED[check.joined]),
        ("Second checker", check.second_checker),
        ("Leans on", "; ".join(check.leans_on)),
        ("Finding", check.finding or ""),
        ("Correction", check.correction),
        ("Not checked", check.unchecked),
        ("Source", check.source),
    ]
    return [(label, text) for label, text in remarks if text]


def wrap(text: str, first: str, rest: str) -> str:
    return textwrap.fill(
        printable(text), WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def opening(check: Check) -> list[tuple[str, str]]:
    """The labelled remarks that follow the statement."""
    remarks = [("Quoted from the paper", check.quote), ("Assumes", "; ".join(check.assumptions))]
    return [(label, text) for label, text in remarks if text]


def _preamble(check: Check) -> list[tuple[str, str]]:
    return [("Statement", check.statement), *opening(check)]
