"""Change each constant and sign of the four central proofs in turn, and see that no false goal holds.

There are three kinds of mutant:

- *goal*: one number, sign or relation of a formal goal is changed, and the steps are left alone;
- *source*: one is changed in the source of a proof, its goal or the formulas that the goal is made from;
- *source, false goal*: the same, with the claim's parameter set to a value that makes the goal false.

Whether a goal is false is judged apart from the checkers, by a search among small numerical models.
"""

import ast
import copy
import inspect
import re
import time
from collections import Counter
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import sympy as sp

from geostat.exceptions import InputError
from geostat.proofs import formulas, kernel, steps, terms
from geostat.proofs.check import run
from geostat.proofs.claims import calibration, concentration
from geostat.proofs.goal import Goal
from geostat.tables import Table, markdown_table
from validation.finite_models import Model, cyclic, of_first_draw

PAGE = Path(__file__).parent.parent / "docs" / "results" / "ledger-mutations.md"
GOAL, SOURCE, FALSE_GOAL = "goal", "source", "source, false goal"
METHOD = "../ledger.md#changing-the-proofs-on-purpose"
MODELS = 150


def _two_classes(rng):
    return Model({"a": rng.normal(), "b": rng.normal(), "p": rng.uniform(-1.5, 2.5)})


def _eigenpair(rng):
    """Mostly within Lemma 2's hypotheses, and sometimes outside them, where a changed one may lead."""
    c = int(rng.integers(2, 5))
    p = rng.dirichlet(np.full(c, rng.choice([1, 300]))) * rng.choice([1, 1, 1, 1, 2])
    values, vectors = np.linalg.eigh(np.diag(p[:-1]) - np.outer(p[:-1], p[:-1]))
    v = vectors[:, 0] * rng.choice([0, 0.5, 2, 2, 2])
    eps = p.min() * rng.choice([1, 1, 1, 0.5, 0, 3, -5])
    mu = values[0] if v.any() else -1.0
    return Model({"c": c, "eps": eps, "p_c": p[-1], "mu": mu, "p": cyclic(p[:-1]), "v": cyclic(v)})


def _coin(rng):
    chance = rng.choice([0.5, 0.5, rng.uniform()])
    return chance, 1 - chance


def _bounded(rng):
    a, w = rng.normal(), rng.choice([0, 0.3, 1, 1, 2, 3, -1])
    ends = a + w * np.array([rng.choice([0, 0, 0, 0.2, -1]), rng.choice([1, 1, 1, 0.8, 2])])
    return Model({"a": a, "w": w, "X": of_first_draw(ends)}, _coin(rng))


def _confidences(rng):
    m = [rng.choice([0, 0, 0, 0.4, 1, -0.5]), rng.choice([1, 1, 1, 0.9, 0, 1.5])]
    values = {
        "lambda": rng.choice([0.1, 1, 1, 2, 0, -1]),
        "t": rng.choice([0.02, 0.45, 0.45, 0.8, 1.5, 0, -1]),
    }
    return Model(values | {"n": 3, "m": of_first_draw(m)}, _coin(rng), draws=3)


@dataclass(frozen=True)
class Target:
    """``source`` names the definitions that make up the proof, the claim's own first.

    ``lemmas`` use nothing that is changed, so each is proved once, unless it is the mutant itself.
    """

    id: str
    source: dict
    false_values: dict
    sample_model: Callable
    lemmas: tuple = ()

    def check(self, values):
        module, names = next(iter(self.source.items()))
        return run(getattr(module, names.split()[0]), values)

    def is_false(self, goals):
        spelled = (goal.spelled_out() for goal in goals)
        return any(
            _is_false(self.sample_model, (*goal.hypotheses,), (*goal.conclusions,)) for goal in spelled
        )


@cache
def models(sample_model):
    rng = np.random.default_rng(0)
    return [sample_model(rng) for _ in range(MODELS)]


@cache
def _is_false(sample_model, hypotheses, conclusions):
    return any(model.judge(Goal(hypotheses, conclusions)) is False for model in models(sample_model))


TARGETS = [
    Target(
        "proposition-1",
        {calibration: "proposition_1 platt_scaling", formulas: "alr alr_inverse calibration_map"},
        {"reference": 1},
        _two_classes,
    ),
    Target(
        "lemma-2",
        {calibration: "lemma_2 _SUMS eigenvalue_bound _row _eigenpair _cauchy_schwarz _rayleigh"},
        {"constant": 2},
        _eigenpair,
    ),
    Target(
        "hoeffding-lemma",
        {concentration: "hoeffding_lemma sub_gaussian bounded_is_sub_gaussian coin_is_sub_gaussian"},
        {"constant": "1/5"},
        _bounded,
        ("coin_is_sub_gaussian",),
    ),
    Target(
        "theorem-2",
        {
            concentration: "theorem_2 _DEVIATION _PLACES concentration default_constants bounded_score "
            "_digits chernoff_bound",
            formulas: "reliability least_reliability variance_proxy tail_bound",
        },
        {"constant": 20},
        _confidences,
        ("bounded_is_sub_gaussian", "chernoff_bound"),
    ),
]


@dataclass(frozen=True)
class Mutant:
    """``held`` has the goals that were said to hold, and is None if the check failed."""

    kind: str
    held: list | None

    def outcome(self, target):
        return "fails" if self.held is None else "holds falsely" if target.is_false(self.held) else "holds"


def mutants(target):
    original = target.check({})
    remembered = {name: cache(getattr(concentration, name)) for name in target.lemmas}
    with _stopping_at_the_first_fault(), mock.patch.dict(vars(concentration), remembered):
        for goal in original.goals:
            for changed in _goal_mutants(goal):
                with _replacing_goal(goal, changed):
                    check = target.check({})
                yield Mutant(GOAL, check.goals if check else None)
        for module, names in target.source.items():
            for name in names.split():
                for statement in _source_mutants(module, name):
                    for kind, values in ((SOURCE, {}), (FALSE_GOAL, target.false_values)):
                        check = _check_with(target, module, name, statement, values)
                        yield Mutant(kind, check.goals if check else None)


def _goal_mutants(goal):
    for part in ("hypotheses", "conclusions"):
        relations = list(getattr(goal, part))
        for place, relation in enumerate(relations):
            for changed in _relation_mutants(relation):
                yield replace(goal, **{part: [*relations[:place], changed, *relations[place + 1 :]]})
    for name, value in goal.where.items():
        for changed in _term_mutants(sp.sympify(value)):
            yield replace(goal, where={**goal.where, name: changed})


def _relation_mutants(relation):
    left, right = relation.args
    others = {
        ">": (">=", "<"),
        ">=": (">", "<="),
        "<": ("<=", ">"),
        "<=": ("<", ">="),
        "==": (">", "<=", ">="),
    }
    sides = [
        *((each, right) for each in _term_mutants(left)),
        *((left, each) for each in _term_mutants(right)),
    ]
    yield from (sp.Rel(left, right, other, evaluate=False) for other in others[relation.rel_op])
    yield from (sp.Rel(*pair, relation.rel_op, evaluate=False) for pair in sides)


def _term_mutants(term, is_summand=True):
    """Each number one higher and one lower, and each summand negated and doubled."""
    found = [term + 1, term - 1] if term.is_Rational else []
    found += [-term, 2 * term] * is_summand
    if not isinstance(term, sp.core.function.AppliedUndef):
        for place, part in enumerate(term.args):
            for changed in _term_mutants(part, term.is_Add):
                found.append(term.func(*term.args[:place], changed, *term.args[place + 1 :]))
    return [each for each in dict.fromkeys(found) if each != term]


_OPERATORS = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.USub: ast.UAdd}
_RELATIONS = {"ge": "le gt", "le": "ge lt", "gt": "lt ge", "lt": "gt le", "eq": "ge le"}


def _source_mutants(module, name):
    (statement,) = (
        each
        for each in ast.parse(inspect.getsource(module)).body
        if name == getattr(each, "name", None)
        or name in [getattr(one, "id", None) for one in getattr(each, "targets", ())]
    )
    for place, node in enumerate(ast.walk(statement)):
        for attribute, value in _changes(node):
            changed = copy.deepcopy(statement)
            setattr(list(ast.walk(changed))[place], attribute, value)
            yield changed


def _changes(node):
    if isinstance(node, ast.Constant) and type(node.value) is int:
        return [("value", node.value + 1), ("value", node.value - 1)]
    if isinstance(node, ast.Constant) and re.fullmatch(r"[\d./]+", str(node.value)):
        return [("value", str(sp.Rational(node.value) * factor)) for factor in (100, sp.S.Half, -1)]
    if isinstance(node, ast.BinOp | ast.UnaryOp) and type(node.op) in _OPERATORS:
        return [("op", _OPERATORS[type(node.op)]())]
    if isinstance(node, ast.Attribute) and node.attr == "Half":
        return [("attr", "One")]
    if isinstance(node, ast.Name) and node.id in _RELATIONS:
        return [("id", f"_mutant_{other}") for other in _RELATIONS[node.id].split()]
    return []


def _check_with(target, module, name, statement, values):
    relations = {f"_mutant_{each}": getattr(terms, each) for each in _RELATIONS}
    with mock.patch.dict(vars(module), relations):
        exec(compile(ast.Module([statement], []), name, "exec"), vars(module))
        try:
            return target.check(values)
        except InputError:  # A changed range can shut out the parameter's value.
            return None


@contextmanager
def _replacing_goal(goal, changed):
    start = kernel.Proof.__init__
    with mock.patch.object(
        kernel.Proof,
        "__init__",
        lambda self, asked, *rest: start(self, changed if asked == goal else asked, *rest),
    ):
        yield


@contextmanager
def _stopping_at_the_first_fault():
    """One failed step settles a verdict, so the rest need not be decided."""
    record = steps.shown

    def shown(*arguments):
        step = record(*arguments)
        if not step.passed:
            raise ArithmeticError(step.text)
        return step

    with mock.patch.object(steps, "shown", shown):
        yield


def rows_of(target, found):
    for kind in (GOAL, SOURCE, FALSE_GOAL):
        n = Counter(each.outcome(target) for each in found if each.kind == kind)
        yield [target.id, kind, *map(str, (n.total(), n["fails"], n["holds"], n["holds falsely"]))]


def page():
    rows = [row for target in TARGETS for row in rows_of(target, list(mutants(target)))]
    header = ("Claim", "Changed", "Mutants", "Fail", "Hold, no counterexample", "Hold, goal false")
    note = (
        f"A goal that holds is tried on {MODELS} seeded numerical models. A change to the source can undo "
        f"the value that made the goal false. See [the method]({METHOD})."
    )
    table = markdown_table(Table("", header, rows, text_columns=2))
    made_by = "Made by `python -m validation.proof_mutations`.\n"
    return "\n\n".join(["# Mutants of the central proofs", table, note, made_by])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    print(f"Wrote docs/results/{PAGE.name} in {time.process_time():.0f} CPU seconds")
