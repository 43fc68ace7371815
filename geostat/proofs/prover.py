"""Find a proof that a relation follows from facts, by z3, by cases, by balls and by derivatives.

Every variable is real, and a fact holds only where its terms exist. Each method answers with a sentence that
says how it proved the relation, or with an empty one. Trial points only prune the search.
"""

import heapq
import itertools
import time
from collections.abc import Iterator, Sequence
from fractions import Fraction

import sympy as sp

from geostat.proofs import balls, exact
from geostat.proofs.points import Point, linear_in, meets, range_of, substituted
from geostat.proofs.solver import Problem, existence_conditions, negation
from geostat.proofs.terms import eq, gap, ge, gt, le, lt, plain

Facts = tuple[sp.Rel, ...]

BY_Z3 = "z3 shows that no real values break it."
BY_BALLS = "Ball arithmetic shows it on every part of a box that holds all the values allowed."

_MOST_DERIVATIVES = 3
_MOST_BOXES, _MOST_HALVINGS = 20_000, 30
# Each pair of logarithms or exponentials is ordered, if there are no more than this many.
_MOST_ORDERED = 4
_LONGEST_FACTORED = 40


class Prover:
    """The search for proofs of one claim. It raises ``TimeoutError`` once the clock passes ``deadline``."""

    def __init__(self, deadline: float) -> None:
        self.trial_points: list[Point] = []
        self._deadline = deadline
        self._solved: dict[tuple[Facts, bool], tuple[bool | None, Point]] = {}

    def seconds_left(self) -> float:
        seconds = self._deadline - time.monotonic()
        if seconds <= 0:
            raise TimeoutError
        return seconds

    def missing(self, term: sp.Basic, facts: Facts, at: Point | None = None) -> tuple[sp.Rel, sp.Expr] | None:
        """The first condition for a term to exist that is not proved, and the part that needs it."""
        for condition, part in existence_conditions(term):
            if not self.proves(standard(condition, at or {}), facts, depth=1):
                return condition, part
        return None

    def proves(self, relation: sp.Rel, facts: Facts, depth: int = _MOST_DERIVATIVES) -> str:
        """How a relation in ``standard`` form is proved, if it is. Its terms must be known to exist."""
        if balls.compare(relation):
            return "Ball arithmetic decides it."
        if self._fails_on_trial(relation, facts):
            return ""
        if self.solve((*facts, negation(relation)))[0] is False:
            return BY_Z3
        if self.search_box(relation, facts)[0]:
            return BY_BALLS
        if is_algebraic(relation):
            return ""
        if corners := [part for part in sp.postorder_traversal(relation) if _is_corner(part)]:
            return self._by_cases(relation, facts, corners[0], depth)
        expanded = self._expand_logarithms(relation.lhs, facts)
        if expanded != relation.lhs and self.solve((*facts, negation(_like(relation, expanded))))[0] is False:
            return "Once its logarithms are expanded, z3 shows that no real values break it."
        return self._by_derivatives(_like(relation, expanded), facts, depth) if depth else ""

    def solve(self, facts: Facts, *, to_the_end: bool = False) -> tuple[bool | None, Point]:
        """Whether z3 can meet the facts, and with what. If they are not algebraic, only False is sure.

        Unless it is to go on ``to_the_end`` of the time, z3 gives up early and leaves time for other methods.
        """
        if self._solved.get((facts, False), (None,))[0] is not None:
            return self._solved[facts, False]
        if (facts, to_the_end) not in self._solved:
            seconds = self.seconds_left()
            problem = Problem(seconds, effort=0) if to_the_end else Problem(seconds / 4)
            is_met = problem.is_satisfiable([*([fact] for fact in facts), *_laws(facts)])
            self._solved[facts, to_the_end] = is_met, problem.solution() if is_met else {}
        return self._solved[facts, to_the_end]

    def search_box(self, relation: sp.Rel, facts: Facts) -> tuple[bool, Point]:
        """Halve the box until balls decide each part. If that fails, give the point that stopped it.

        The part with the least gap at its centre goes first, so a gap that touches 0 ends the search early.
        """
        variables = sorted(relation.free_symbols, key=str)
        whole = {}
        for variable in variables:
            low, high = range_of(variable, facts)
            if low is None or high is None or low > high:
                return False, {}
            whole[variable] = low, high
        if not variables or relation.rel_op == "==":
            return False, {}
        constraints = [fact for fact in facts if fact.free_symbols <= set(variables)]
        order = itertools.count()
        waiting = [(0.0, next(order), 0, whole)]
        while waiting:
            self.seconds_left()
            _, place, halvings, box = heapq.heappop(waiting)
            if balls.signs_over(relation, box) <= balls.SIGNS[relation.rel_op]:
                continue
            if any(balls.signs_over(fact, box).isdisjoint(balls.SIGNS[fact.rel_op]) for fact in constraints):
                continue
            centre = {variable: sp.Rational(value) for variable, value in _centre(box).items()}
            is_broken = all(meets(each, centre) for each in (negation(relation), *constraints))
            if is_broken or place > _MOST_BOXES or halvings > _MOST_HALVINGS * len(variables):
                return False, centre
            variable = variables[halvings % len(variables)]
            low, high = box[variable]
            for ends in ((low, (low + high) / 2), ((low + high) / 2, high)):
                half = {**box, variable: ends}
                heapq.heappush(
                    waiting, (balls.gap_at(relation, _centre(half)), next(order), halvings + 1, half)
                )
        return True, {}

    def is_smooth(self, function: sp.Expr, variable: sp.Symbol, facts: Facts) -> bool:
        """Whether the function exists, with no corner and no root of 0 as the variable moves."""
        parts = [part for part in sp.postorder_traversal(function) if part.has(variable)]
        if any(map(_is_corner, parts)) or self.missing(function, facts):
            return False
        roots = [part for part in parts if part.is_Pow and not part.exp.is_Integer]
        return all(self.proves(gt(root.base, 0), facts, depth=1) for root in roots)

    def _fails_on_trial(self, relation: sp.Rel, facts: Facts) -> bool:
        for point in self.trial_points:
            self.seconds_left()
            is_broken = balls.signs_at(relation, point).isdisjoint(balls.SIGNS[relation.rel_op])
            if is_broken and all(meets(fact, point) for fact in facts):
                return True
        return False

    def _by_cases(self, relation: sp.Rel, facts: Facts, corner: sp.Expr, depth: int) -> str:
        """An absolute value, a maximum or a minimum is one of its branches, in each of as many cases."""
        branches = [corner.args[0], -corner.args[0]] if isinstance(corner, sp.Abs) else corner.args
        beats = le if isinstance(corner, sp.Min) else ge
        for branch in branches:
            case = [standard(beats(branch, other), {}) for other in branches if other != branch]
            if not self.proves(
                _like(relation, _replaced(relation.lhs, corner, branch)), (*facts, *case), depth
            ):
                return ""
        return f"It is proved in each case of {plain(corner)}."

    def _expand_logarithms(self, term: sp.Expr, facts: Facts) -> sp.Expr:
        """Write the logarithm of a product as a sum, where the sign of every factor is proved."""
        if not term.has(sp.log):
            return term
        term = term.func(*(self._expand_logarithms(part, facts) for part in term.args))
        if not isinstance(term, sp.log) or sp.count_ops(term) > _LONGEST_FACTORED:
            return term
        logarithms = []
        for factor in sp.Mul.make_args(sp.factor(term.args[0])):
            base, power = factor.as_base_exp()
            if factor.is_Rational:
                primes = sp.factorrat(abs(factor), limit=1000)
                logarithms += [times * sp.log(prime) for prime, times in primes.items()]
            elif self.missing(factor, facts):
                return term
            elif self.proves(gt(base, 0), facts, depth=0):
                logarithms.append(power * sp.log(base))
            elif power.is_Integer and self.proves(gt(-base, 0), facts, depth=0):
                logarithms.append(power * sp.log(-base))
            else:
                return term
        return sp.Add(*logarithms)

    def _by_derivatives(self, relation: sp.Rel, facts: Facts, depth: int) -> str:
        function = relation.lhs
        if relation.rel_op == "==":
            is_zero = all(self._by_derivatives(ge(side, 0), facts, depth) for side in (function, -function))
            return "By derivatives, neither side exceeds the other." if is_zero else ""
        if relation.rel_op == "!=":
            return self.proves(gt(function, 0), facts, depth) or self.proves(gt(-function, 0), facts, depth)
        for variable in sorted(function.free_symbols, key=str):
            for anchor in self._anchors(function, variable, facts):
                try:
                    is_proved = self._rises_from(relation, variable, anchor, facts, depth)
                except exact.Undecided:
                    continue
                if is_proved:
                    return (
                        f"By the sign of its derivative in {plain(variable)}, the margin between the sides "
                        f"is least at {plain(variable)} = {plain(anchor)}, and that is enough."
                    )
        return ""

    def _anchors(self, function: sp.Expr, x: sp.Symbol, facts: Facts) -> Iterator[sp.Expr]:
        """Where a margin is often least: at another variable, an end, a simple number or a turning point."""
        others = sorted(function.free_symbols - {x}, key=str)
        ends = [line[1] for fact in facts if (line := linear_in(fact, x))]
        ends = [end for end in ends if end.is_number or is_algebraic(end)]
        simple = [sp.S.Zero, sp.S.One, sp.S.Half, -sp.S.One, sp.E]
        middles = [(one + other) / 2 for one, other in itertools.combinations(ends[:3], 2)]
        yield from dict.fromkeys([*others, *ends, *simple, *middles])
        if not others and is_algebraic(slope := function.diff(x)):
            _, solution = self.solve((*facts, eq(slope, 0)))
            if x in solution:
                yield solution[x]

    def _rises_from(self, relation: sp.Rel, x: sp.Symbol, anchor: sp.Expr, facts: Facts, depth: int) -> bool:
        """The mean value theorem, on the segment from the anchor to x, with the other variables fixed."""
        function, at = relation.lhs, {x: anchor}
        slope = function.diff(x)
        if self._fails_on_trial(ge(slope * (x - anchor), 0), facts) or self.missing(anchor, facts):
            return False
        # Every function here is continuous wherever it exists, so at the two ends it need only exist.
        if self.missing(function, facts, at):
            return False
        least = substituted(function, at)
        if self.proves(_like(relation, least), facts, depth - 1):
            compare = ge
        elif relation.rel_op == ">" and self._is_left_behind(least, x - anchor, facts, depth):
            compare = gt
        else:
            return False
        inside = self._inside_segment(x, anchor, facts)
        sides = [(slope, (*inside, gt(x - anchor, 0))), (-slope, (*inside, gt(anchor - x, 0)))]
        return all(
            self.is_smooth(function, x, side)
            and not self.missing(rise, side)
            and self.proves(compare(rise, 0), side, depth - 1)
            for rise, side in sides
        )

    def _inside_segment(self, x: sp.Symbol, anchor: sp.Expr, facts: Facts) -> Facts:
        """What is true strictly between the anchor and x.

        An inequality that is linear in x, and holds at least weakly at the anchor, holds all the way. If its
        slope is a constant, it is strict there.
        """
        inside = [fact for fact in facts if not fact.has(x)]
        for fact in facts:
            line = linear_in(fact, x) if fact.rel_op in (">", ">=") else None
            if line and self.proves(standard(ge(fact.lhs, 0), {x: anchor}), facts, depth=0):
                inside.append(gt(fact.lhs, 0) if line[0].is_Rational else fact)
        return tuple(inside)

    def _is_left_behind(self, least: sp.Expr, distance: sp.Expr, facts: Facts, depth: int) -> bool:
        """Whether a strict rise is enough: the function starts at 0 or more, and x is not the anchor."""
        is_away = self.proves(sp.Ne(distance, 0, evaluate=False), facts, depth=0)
        return bool(is_away and self.proves(ge(least, 0), facts, depth - 1))


def standard(relation: sp.Rel, values: Point) -> sp.Rel:
    """The relation at these values, as a term that is >, >=, == or != 0. Its terms must exist."""
    evaluated = relation.func(*(substituted(side, values) for side in relation.args), evaluate=False)
    return sp.Rel(gap(evaluated), 0, relation.rel_op.replace("<", ">"), evaluate=False)


def is_algebraic(*terms: sp.Basic) -> bool:
    whole = sp.Tuple(*terms)
    has_symbolic_power = any(not power.exp.is_Rational for power in whole.atoms(sp.Pow))
    return not has_symbolic_power and not whole.has(sp.exp, sp.log, sp.pi, sp.E)


def _like(relation: sp.Rel, term: sp.Expr) -> sp.Rel:
    return relation.func(term, 0, evaluate=False)


def _is_corner(term: sp.Basic) -> bool:
    return isinstance(term, sp.Abs | sp.Max | sp.Min)


def _replaced(term: sp.Expr, old: sp.Expr, new: sp.Expr) -> sp.Expr:
    if term == old:
        return new
    if not term.args:
        return term
    parts = [_replaced(part, old, new) for part in term.args]
    return term.func(*parts, evaluate=False) if _is_corner(term) else term.func(*parts)


def _centre(box: balls.Box) -> dict[sp.Symbol, Fraction]:
    return {variable: (low + high) / 2 for variable, (low, high) in box.items()}


def _exponent(term: sp.Basic) -> sp.Expr | None:
    """The u of a term that is exp(u), as a power with a symbolic exponent is."""
    if isinstance(term, sp.exp) or term == sp.E:
        return term.as_base_exp()[1]
    if term.is_Pow and not term.exp.is_Rational:
        return term.exp * sp.log(term.base)
    return None


def _laws(facts: Facts) -> Iterator[Sequence[sp.Rel]]:
    """Clauses that are true of the facts' exponentials and logarithms: their tangents, and that they rise."""
    parts = dict.fromkeys(part for fact in facts for part in sp.preorder_traversal(fact))
    exponentials = [(u, part) for part in parts if (u := _exponent(part)) is not None]
    whole = sp.Tuple(*facts, *(u for u, _ in exponentials))
    logarithms = sorted(whole.atoms(sp.log), key=sp.default_sort_key)
    # Each pair is u and exp(u). For a logarithm, that is the logarithm and its argument.
    pairs = [*exponentials, *((log, log.args[0]) for log in logarithms)]
    for u, power in pairs:
        if u.is_number:
            continue
        yield [ge(power, 1 + u)]
        yield [le(power * (1 - u), 1)]
        yield [eq(u, 0), gt(power, 1 + u)]
        yield [eq(u, 0), lt(power * (1 - u), 1)]
    if len(pairs) <= _MOST_ORDERED:
        for (u, power), (v, other) in itertools.permutations(pairs, 2):
            if u.is_number and v.is_number:
                continue
            yield [le(u, v), gt(power, other)]
            yield [lt(u, v), ge(power, other)]
