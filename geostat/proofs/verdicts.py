"""From assumptions and a claim to a verdict, by way of a witness, a counterexample or a proof."""

import itertools
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal

import sympy as sp

from geostat.proofs.exact import Undecided
from geostat.proofs.points import Point, linear_in, meets, substituted, trial_points
from geostat.proofs.prover import BY_BALLS, BY_Z3, Facts, Prover, is_algebraic, standard
from geostat.proofs.solver import existence_conditions, negation
from geostat.proofs.terms import eq, le, lt, plain

_PRUNING_POINTS = 30


@dataclass(frozen=True)
class Outcome:
    verdict: Literal["holds", "refuted", "undecided"]
    reason: str
    counterexample: Point = field(default_factory=dict)
    strict: bool | None = None


@dataclass(frozen=True)
class Setting:
    """What a user assumes of real variables that carry no assumption of their own, and how long to search."""

    variables: Sequence[sp.Symbol]
    integers: Collection[sp.Symbol]
    assumptions: Sequence[sp.Rel]
    timeout: float


def decide(claim: sp.Rel, setting: Setting) -> Outcome:
    return Domain(setting, time.monotonic() + setting.timeout).decide(claim)


class Domain:
    """The values that meet some assumptions, and the verdict on any claim about them.

    The relations come as they were written, so that no cancellation has hidden a term that may not exist.
    An equation that gives one variable in terms of the others is solved, and that variable is eliminated.

    Raises
    ------
    Undecided
        If a term of an assumption may not exist, or no values are found that meet them all.
    """

    def __init__(self, setting: Setting, deadline: float) -> None:
        self._assumptions, self._integers = setting.assumptions, setting.integers
        self._variables = setting.variables
        self._prover = Prover(deadline)
        self._solved: dict[sp.Symbol, sp.Expr] = {}
        admitted = self._admit(setting.assumptions)
        self._facts = self._eliminate(admitted)
        free = [variable for variable in setting.variables if variable not in self._solved]
        self._points = list(self._within(trial_points(free, self._facts)))
        if not self._points:
            self._find_witness(admitted)
        stride = 1 + len(self._points) // _PRUNING_POINTS
        self._prover.trial_points = self._points[::stride]

    def decide(self, claim: sp.Rel, suspects: Iterable[Point] = ()) -> Outcome:
        """``suspects`` are further values to try, for some of the variables."""
        if refutation := self._refute(claim, self._points) or self._refute(claim, self._within(suspects)):
            return refutation
        if missing := self._prover.missing(claim, self._facts, self._solved):
            return Outcome("undecided", self._may_not_exist(*missing))
        relation = standard(claim, self._solved)
        broken = (*self._facts, negation(relation))
        is_broken, solution = self._prover.solve(broken, to_the_end=is_algebraic(*broken))
        if is_broken is False:
            return Outcome("holds", BY_Z3)
        if refutation := self._refute(claim, self._within([solution])):
            return refutation
        is_proved, centre = self._prover.search_box(relation, self._facts)
        if refutation := self._refute(claim, self._within([centre])):
            return refutation
        if is_proved:
            return Outcome("holds", BY_BALLS)
        if not is_algebraic(*broken):
            if how := self._prover.proves(relation, self._facts):
                return Outcome("holds", how)
            reason = "No counterexample was found, and no proof by z3, by derivatives or by balls."
            return Outcome(
                "undecided",
                f"{reason} Balls need both ends of each variable's range, and a claim that is nowhere tight.",
            )
        self._prover.seconds_left()
        if not is_broken:
            return Outcome("undecided", "z3 gave up on it.")
        if self._integers:
            return Outcome(
                "undecided", "It fails for some real values, but no whole numbers were found that break it."
            )
        return Outcome(
            "undecided", "z3 finds values that break it, but they could not be checked by substitution."
        )

    def holds(self, claim: sp.Rel) -> bool:
        return self.decide(claim).verdict == "holds"

    def is_smooth(self, function: sp.Expr, variable: sp.Symbol) -> bool:
        """Whether a function, as it was written, exists and is analytic in the variable."""
        if self._prover.missing(function, self._facts, self._solved):
            return False
        return self._prover.is_smooth(substituted(function, self._solved), variable, self._facts)

    def _admit(self, assumptions: Sequence[sp.Rel]) -> Facts:
        """Take each assumption once those already taken show that its terms exist."""
        facts: Facts = ()
        waiting = list(assumptions)
        while waiting:
            missing = {each: self._prover.missing(each, facts) for each in waiting}
            if all(missing.values()):
                condition, part = next(filter(None, missing.values()))
                raise Undecided(
                    f"In the assumptions, {plain(part)} is not shown to exist. It needs {plain(condition)}."
                )
            facts += tuple(standard(each, {}) for each in waiting if not missing[each])
            waiting = [each for each in waiting if missing[each]]
        return facts

    def _eliminate(self, facts: Facts) -> Facts:
        equations = [fact for fact in facts if fact.rel_op == "=="]
        reals = [variable for variable in reversed(self._variables) if variable not in self._integers]
        for equation, variable in itertools.product(equations, reals):
            line = linear_in(equation, variable)
            if line is None or not line[0].is_Rational:
                continue
            value = {variable: line[1]}
            self._solved = {key: substituted(old, value) for key, old in self._solved.items()} | value
            rest = [fact for fact in facts if fact != equation]
            rest += [condition for condition, _ in existence_conditions(line[1])]
            return self._eliminate(tuple(standard(fact, value) for fact in rest))
        return facts

    def _find_witness(self, admitted: Facts) -> None:
        is_exact = is_algebraic(*admitted)
        is_met, solution = self._prover.solve(admitted if is_exact else self._facts, to_the_end=is_exact)
        if is_met is False:
            raise Undecided(
                "The assumptions contradict each other, so there is nothing for the claim to be true of."
            )
        self._points = list(self._within([solution]))
        # z3's own answer is enough where it has abstracted nothing.
        if not self._points and not (is_met and is_exact and not self._integers):
            self._prover.seconds_left()
            raise Undecided(
                "No values were found that meet the assumptions, so they may contradict each other."
            )

    def _within(self, points: Iterable[Point]) -> Iterator[Point]:
        """Each point, completed and rounded to its variables' sorts, if it then meets the assumptions."""
        for partial in points:
            self._prover.seconds_left()
            point = dict.fromkeys(self._variables, sp.S.Zero)
            for known in (*self._prover.trial_points[:1], partial):
                point.update(known)
            point.update({variable: sp.ceiling(point[variable]) for variable in self._integers})
            if not all(meets(fact, point) for fact in self._facts):
                continue
            if not all(meets(eq(value, value), point) for value in self._solved.values()):
                continue
            point.update({variable: substituted(value, point) for variable, value in self._solved.items()})
            if all(meets(assumption, point) for assumption in self._assumptions):
                yield point

    def _refute(self, claim: sp.Rel, points: Iterable[Point]) -> Outcome | None:
        opposite = negation(claim)
        for point in points:
            self._prover.seconds_left()
            if meets(opposite, point):
                return Outcome(
                    "refuted",
                    "These values meet the assumptions and break the claim, as substitution shows.",
                    point,
                )
        return None

    def _may_not_exist(self, condition: sp.Rel, part: sp.Expr) -> str:
        found = self._refute(condition, self._points)
        if found and part.free_symbols:
            values = ", ".join(
                plain(eq(each, found.counterexample[each])) for each in sorted(part.free_symbols, key=str)
            )
            name = plain(part)
            if part.is_Pow and not part.exp.is_Rational:
                name += f" is read as exp({plain(part.exp * sp.log(part.base))}), which"
            return f"{name} does not exist at {values}. It needs {plain(condition)}."
        return f"{plain(part)} is not shown to exist. It needs {plain(condition)}."


def decide_proper(
    claim: sp.Rel, setting: Setting, losses: Sequence[sp.Expr], p: sp.Symbol, q: sp.Symbol
) -> Outcome:
    """The claim that no forecast q has a lower expected loss than the true probability p.

    If q l1' + (1 - q) l0' = 0, the expected loss has the slope l1' (p - q)/(1 - q) in q. If also l1' <= 0, it
    falls until q = p and then rises. These conditions are free of most losses' logarithms.
    """
    deadline = time.monotonic() + setting.timeout
    domain = Domain(setting, deadline)
    slope = _stationary_slope(domain, losses, q)
    if slope is not None and domain.holds(le(slope, 0)):
        outcome = Outcome(
            "holds", "The expected loss never rises as the forecast nears the true probability."
        )
    else:
        # A loss that is nearly proper is beaten only close to the truth.
        truths = [sp.Rational(each) for each in ("1/4", "1/2", "3/4", "1/10", "9/10")]
        steps = [sign * sp.Rational(1, 10**digits) for digits in (2, 3, 4, 6, 9, 15, 30) for sign in (1, -1)]
        outcome = domain.decide(claim, [{p: truth, q: truth + step} for step in steps for truth in truths])
    if outcome.verdict != "holds":
        return outcome
    with suppress(Undecided, TimeoutError):
        # An analytic slope that is negative somewhere is 0 only at isolated points.
        if slope is not None and domain.holds(lt(substituted(slope, {q: sp.Rational(2, 7)}), 0)):
            return replace(outcome, strict=True)
        apart = replace(setting, assumptions=[*setting.assumptions, sp.Ne(p, q, evaluate=False)])
        verdict = Domain(apart, deadline).decide(lt(*claim.args)).verdict
        if verdict != "undecided":
            return replace(outcome, strict=verdict == "holds")
    return outcome


def _stationary_slope(domain: Domain, losses: Sequence[sp.Expr], q: sp.Symbol) -> sp.Expr | None:
    """l1', if both losses are smooth and the expected loss is level at the truth."""
    if not all(domain.is_smooth(loss, q) for loss in losses):
        return None
    if_event, if_not = (substituted(loss, {}).diff(q) for loss in losses)
    return if_event if domain.holds(eq(q * if_event, (q - 1) * if_not)) else None
