"""The rules by which steps are chained to a goal. Nothing else can make a goal hold.

A proof starts from the goal's hypotheses. Each rule checks a new fact against the facts so far, and returns
a symbol for its gap, from which later certificates are written. The last rule looks for the goal's own
conclusions among the facts, and for a witness that its hypotheses do not contradict each other.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import sympy as sp

from geostat.proofs import steps
from geostat.proofs.algebra import (
    Condition,
    Facts,
    Sign,
    argument_conditions,
    conditions,
    conditions_as_written,
    facts_in,
    sign_of,
    uses_of,
)
from geostat.proofs.goal import Goal, check_variable, spell_out
from geostat.proofs.steps import Implication, Step
from geostat.proofs.terms import (
    GENERIC,
    Total,
    Unproved,
    eq,
    free_generics,
    gap,
    ge,
    gt,
    i,
    is_known_sort,
    k,
    omega,
    plain,
    substitute,
)
from geostat.proofs.theorems import Theorem, linear_terms, linearity, share
from geostat.proofs.witness import has_witness

_AS_RELATION = {Sign.ZERO: eq, Sign.NONNEGATIVE: ge, Sign.POSITIVE: gt}


@dataclass
class _Work:
    """What one step has shown so far, in the form that a second checker can decide again."""

    implications: list[Implication] = field(default_factory=list)


class Proof:
    """A proof in progress. ``given`` has a symbol for each hypothesis, and ``where`` abbreviates steps."""

    def __init__(self, goal: Goal, where: Mapping[sp.Expr, Any] | None = None) -> None:
        self._goal, self._where = goal, {**goal.where, **(where or {})}
        self._facts, self._steps = Facts(), list[Step]()
        self._leans_on: list[str] = []
        self._lemmas: list[Theorem] = []
        self._opening = _Work()
        self._open_inductions = 0
        self.given = []
        for written, hypothesis in zip(goal.hypotheses, goal.spelled_out().hypotheses, strict=True):
            try:
                self._require(conditions_as_written(written, goal.where), self._opening)
                self._check_defined(hypothesis, self._opening)
            except Unproved as error:
                self._steps.append(Step(f"A hypothesis is at fault: {error}.", steps.GOAL, False))
            self.given.append(self._facts.add(hypothesis))
        if where:
            names = "; ".join(plain(eq(name, value)) for name, value in where.items())
            self._steps.append(Step(f"Write {names}.", steps.NOTATION, True))

    def have(self, text: str, relation: sp.Rel, certificate: Any = 0) -> sp.Symbol:
        """The relation's gap is the ``certificate``, plus a remainder whose sign is evident.

        A certificate is written from the symbols of facts, and must have its sign by the rules of signs.
        """
        fact = self._read(relation)
        with self._step(text, steps.CERTIFICATE, relation) as work:
            self._check_written(relation, work)
            self._certify(fact, self._read(certificate), work)
        return self._facts.add(fact)

    def at(self, fact: sp.Symbol, values: Mapping[sp.Symbol, Any]) -> sp.Symbol:
        """A fact at chosen values of its generic symbols."""
        if not values.keys() <= GENERIC - {omega}:
            raise Unproved("only a generic symbol can be given a value in a fact")
        for key, value in values.items():
            self._check_value(key, value, self._opening)
        spelled = {key: self._read(value) for key, value in values.items()}
        return self._facts.add(substitute(self._recall(fact), spelled))

    def use(
        self, text: str, theorem: Theorem, values: Mapping[sp.Expr, Any] | None = None
    ) -> list[sp.Symbol]:
        """A theorem's conclusions at these values, where each of its hypotheses is then evident."""
        values, general = dict(values or {}), theorem.goal.spelled_out()
        spelled = {key: self._read(value) for key, value in values.items()}
        whole = sp.Tuple(*general.hypotheses, *general.conclusions)
        uses = [(key, use) for key in values for use in uses_of(key, whole)]
        conclusions = [substitute(relation, spelled) for relation in general.conclusions]
        if not theorem.name and not any(theorem is lemma for lemma in self._lemmas):
            self._lemmas.append(theorem)
            self._steps += theorem.steps
        self._leans_on += [theorem.name] if theorem.name else theorem.leans_on
        with self._step(text, steps.THEOREM, substitute(general.conclusions[-1], values)) as work:
            if not theorem.is_sound:
                raise Unproved(f"{theorem.name or 'the lemma'} was not proved")
            if theorem.name:
                work.implications += [each for step in theorem.steps for each in step.implications]
            _check_dependence(whole, spelled)
            for name in self._where:
                if uses_of(name, sp.Tuple(*conclusions)):
                    raise Unproved(f"{plain(name)} is an abbreviation here: give the theorem's own a value")
            for key, value in values.items():
                self._check_value(key, value, work)
            for key, use in uses:
                arguments = [substitute(argument, spelled) for argument in use.args]
                self._require(argument_conditions(key, arguments, use), work)
            for hypothesis in general.hypotheses:
                self._certify(substitute(hypothesis, spelled), sp.S.Zero, work)
            # The values may cancel a term of the theorem, which must exist all the same.
            for relation in whole:
                self._require([condition.at(spelled) for condition in conditions(relation)], work)
            for conclusion in conclusions:
                self._check_defined(conclusion, work)
        return [self._facts.add(conclusion) for conclusion in conclusions]

    def induction(
        self, text: str, relation: sp.Rel, step: Callable[[sp.Symbol, sp.Symbol], Any], base: Any = 0
    ) -> sp.Symbol:
        """A relation for every k = 0, 1, 2, ..., from certificates for its base and its step.

        The rule itself writes both cases. ``step`` is given a number m and the relation at m, and returns the
        certificate at m + 1. Whatever it derives on the way is then forgotten.
        """
        general, first = self._read(relation), len(self._steps)
        with self._step(f"Base, at k = 0. {text}", steps.INDUCTION, substitute(relation, {k: 0})) as work:
            self._certify(substitute(general, {k: 0}), self._read(base), work)
        m, outer = _unused_number([general, *self._facts.by_symbol.values()]), self._facts
        self._facts = outer.copy()
        self._open_inductions += 1
        try:
            certificate = self._read(step(m, self._facts.add(substitute(general, {k: m}))))
            with self._step(
                "Step, from k = m to m + 1.", steps.INDUCTION, substitute(relation, {k: m + 1})
            ) as work:
                self._certify(_peel(substitute(general, {k: m + 1}), m), certificate, work)
        finally:
            self._facts = outer
            self._open_inductions -= 1
        with self._step("So, by induction, for every k:", steps.INDUCTION, relation) as work:
            self._check_written(relation, work)
            self._check_passed(self._steps[first:])
        return self._facts.add(general)

    def conclude(self, text: str = "That is the goal.") -> Theorem:
        """The theorem, which is sound only if every step passed and every conclusion is now evident."""
        with self._step(text, steps.GOAL, None, self._goal) as work:
            work.implications += self._opening.implications
            if not self._goal.conclusions:
                raise Unproved("the goal has no conclusion")
            if self._open_inductions:
                raise Unproved("it rests on the hypothesis of an unfinished induction")
            self._goal.check_notation()
            for conclusion in self._goal.conclusions:
                self._require(conditions_as_written(conclusion, self._goal.where), work)
                self._certify(spell_out(conclusion, self._goal.where), sp.S.Zero, work)
            self._check_passed(self._steps)
            if not has_witness(self._goal):
                raise Unproved("no witness shows that the hypotheses can all be true")
        return Theorem(self._goal, "", tuple(self._steps), tuple(dict.fromkeys(self._leans_on)))

    @contextmanager
    def _step(self, text: str, kind: str, shown: sp.Rel | None, goal: Goal | None = None) -> Iterator[_Work]:
        work, fault = _Work(), ""
        try:
            yield work
        except Unproved as error:
            fault = str(error)
        self._steps.append(steps.shown(text, kind, shown, fault, work.implications, goal))

    def _certify(self, relation: sp.Rel, certificate: sp.Expr, work: _Work) -> None:
        self._check_defined(relation, work)
        if facts_in(relation):
            raise Unproved("a fact's symbol belongs in a certificate, not in a relation")
        cited = {each: self._recall(each) for each in facts_in(certificate)}
        domain = self._facts.meet([*conditions(relation), *conditions(certificate)])
        remainder = gap(relation) - certificate.xreplace({each: gap(fact) for each, fact in cited.items()})
        found, wanted = self._facts.sign(certificate), sign_of(relation)
        # A positive certificate leaves the remainder free to be zero.
        needed = Sign.NONNEGATIVE if found.sign == wanted == Sign.POSITIVE else wanted
        facts = self._facts.show(remainder, needed)
        if facts is None or not found.sign.gives(Sign.ZERO if wanted == Sign.ZERO else Sign.NONNEGATIVE):
            raise Unproved(f"{plain(relation)} does not follow")
        premises = (*cited.values(), *found.facts, *facts, *domain)
        work.implications.append(Implication(tuple(dict.fromkeys(premises)), relation))

    def _check_defined(self, term: sp.Basic, work: _Work) -> None:
        self._require(conditions(term), work)

    def _check_written(self, term: Any, work: _Work) -> None:
        self._require(conditions_as_written(sp.sympify(term, strict=True), self._where), work)

    def _require(self, needed: Sequence[Condition], work: _Work) -> None:
        premises = self._facts.meet(needed)
        work.implications += [Implication(premises, _AS_RELATION[sign](part, 0)) for part, sign, _ in needed]

    def _check_value(self, key: sp.Expr, written: Any, work: _Work) -> None:
        """A value must be defined, and of the sort of what it replaces."""
        value = self._read(written)
        self._check_written(written, work)
        self._check_defined(value, work)
        if facts_in(value):
            raise Unproved("a fact is not a value")
        if not is_known_sort(key):
            raise Unproved(f"{key} carries assumptions that a value cannot be checked for")
        if key.is_integer and not value.is_integer:
            raise Unproved(f"{plain(value)} is not a whole number")
        if key.is_nonnegative:
            self._certify((gt if key.is_positive else ge)(value, 0), sp.S.Zero, work)

    @staticmethod
    def _check_passed(earlier: Sequence[Step]) -> None:
        if not all(step.passed for step in earlier):
            raise Unproved("it rests on a step that failed")

    def _recall(self, symbol: sp.Symbol) -> sp.Rel:
        if symbol not in self._facts.by_symbol:
            raise Unproved("it cites a fact that is not established here")
        return self._facts.by_symbol[symbol]

    def _read(self, term: Any) -> Any:
        return spell_out(term, self._where)


def take_expectation(
    proof: Proof, text: str, constant: Any, *terms: tuple[Any, Any], relation: Any = ge
) -> sp.Symbol:
    """Apply ``linearity`` to a constant plus ``terms``, each a factor and a random variable."""
    values = {share: constant}
    for keys, term in zip(linear_terms(len(terms)), terms, strict=True):
        values |= dict(zip(keys, term, strict=True))
    return proof.use(text, linearity(len(terms), relation), values)[0]


def _check_dependence(theorem: sp.Tuple, values: Mapping[sp.Expr, sp.Expr]) -> None:
    """A theorem's constants must stay constant in every generic symbol that the theorem ranges over."""
    ranged = GENERIC & theorem.free_symbols
    for key, value in values.items():
        check_variable(key)
        if clash := (free_generics(value) - set(key.args)) & ranged:
            raise Unproved(f"{plain(key)} may not depend on {min(map(str, clash))}")


def _unused_number(relations: Sequence[sp.Rel]) -> sp.Symbol:
    """A symbol for 0, 1, 2, ... that none of the relations says anything about."""
    used = set().union(*(relation.free_symbols for relation in relations))
    return next(m for m in map(_number, itertools.count()) if m not in used)


@cache
def _number(place: int) -> sp.Symbol:
    return sp.Dummy("m", integer=True, nonnegative=True)


def _peel(relation: sp.Rel, m: sp.Symbol) -> sp.Rel:
    """Write each sum of m + 1 terms as the sum of m, plus its last term."""
    peeled = {
        total: Total(total.args[0], m) + substitute(total.args[0], {i: m + 1})
        for total in relation.atoms(Total)
        if total.args[1] == m + 1
    }
    return relation.func(*(side.xreplace(peeled) for side in relation.args), evaluate=False)
