"""Chain the kernel's rules at random, and try whatever it admits on numerical models.

Each proof starts from random hypotheses and abbreviations. Its steps are offered with no regard to whether
they are sound: values stray from their sorts, certificates have any sign, and terms may not exist. A step
that fails is taken back. One that passes becomes a fact for later steps, and must be true in every model of
the hypotheses. Finished proofs become lemmas for later ones.
"""

import random
import time
from collections import Counter
from dataclasses import dataclass, field

import sympy as sp
from sympy.core.function import AppliedUndef

from geostat.proofs import terms, theorems
from geostat.proofs.goal import Goal, spell_out
from geostat.proofs.kernel import Proof
from geostat.proofs.terms import (
    GENERIC,
    Expectation,
    Total,
    Unproved,
    eq,
    functions,
    gap,
    ge,
    gt,
    h,
    i,
    j,
    k,
    le,
    lt,
    omega,
    reals,
    s,
)
from geostat.proofs.theorems import X, Y, n, x, y
from validation.finite_models import Model, of_first_draw

SEED, STEPS, STEPS_IN_A_PROOF, MODELS_IN_A_PROOF = 1, 100_000, 25, 3
HALF, DRAWS, LONGEST_FACT = sp.S.Half, 2, 14
p, f = functions("p f")
u, v = reals("u v")

NUMBERS = [sp.S(each) for each in (0, 1, 2, -1, HALF)]
WHOLE = [n, n - 1, n - 2, -n, k, k + 1, k - 1, i, j, *NUMBERS, x]
LEAVES = [
    x,
    x,
    y,
    y,
    n,
    s,
    X,
    Y,
    p(i),
    p(k),
    p(x),
    u,
    v,
    f(k),
    f(x),
    Expectation(X),
    Total(p(i), k),
    *NUMBERS[1:],
]
PARTIAL = [sp.log(x), sp.sqrt(x), 1 / x, 1 / y, x, y, x - y, sp.sqrt(y - 1), sp.exp(x)]
SEQUENCES = [sp.sqrt(k), k, 1 / (k + 1), sp.log(k + 1), x * k, k - 1]
CANCELLING = [sp.exp(u), u**2, u / v, u * v, u - v, f(x) ** 2, f(n - 2) ** 2, f(k) ** 2, u * x, sp.exp(f(j))]
# What these say of every i is so in a model if it is so at the indices that are tried.
BOUNDED = [x, x, y, y, x - y, x * y, n, X, Y, X - Y, p(i), u]


@dataclass
class WrittenModel(Model):
    """A model in which an abbreviation is worked out where it is used, so that nothing cancels first."""

    where: dict = field(default_factory=dict)

    def value(self, term, at):
        for key, meaning in self.where.items():
            if term == key and key.is_Symbol:
                return self.value(meaning, at)
            if isinstance(term, AppliedUndef) and term.func == key.func:
                index = self.value(term.args[0], at)
                if index < 0 or index % 1:
                    raise ValueError(term)
                return self.value(meaning, at | {k: index})
        return super().value(term, at)


def values_of_a_model(rng):
    def number():
        return rng.choice([-2, -1, -0.5, 0, 0, 0.25, 0.5, 1, 1, 2])

    entries = [number() for _ in range(3)]
    values = {name: number() for name in ("x", "y", "z", "a", "a1", "a2", "u", "v")}
    values |= {name: of_first_draw([number(), number()]) for name in ("X", "Y", "Z", "X1", "X2")}
    values |= {"n": rng.choice([1, 2]), "r": 1, "t": rng.choice([0, 1]), "K": lambda case: case[0]}
    values["W"] = lambda time, case: 1 + time
    # Away from 1, 2, 3, ..., the sequence breaks whatever is assumed of its entries.
    values["p"] = lambda index: entries[int(index) % 3] if index >= 1 and index % 1 == 0 else 7 * index - 4
    values["f"] = lambda index: index - 1
    return values


class Episode:
    """One random proof. ``log`` gets the rule, the outcome and the relation of each step."""

    def __init__(self, rng, lemmas, log):
        self.rng, self.lemmas, self.log = rng, lemmas, log
        self.where = {}
        if rng.random() < 0.5:
            self.where = {u: rng.choice(PARTIAL), v: rng.choice([u, *PARTIAL]), f(k): rng.choice(SEQUENCES)}
        self.hypotheses = [
            self.relation()(rng.choice(BOUNDED), rng.choice(NUMBERS)) for _ in range(rng.randint(0, 3))
        ]
        self.models = []
        for _ in range(200):
            model = WrittenModel(values_of_a_model(rng), (0.75, 0.25), DRAWS, where=self.where)
            if all(map(model.satisfies, self.hypotheses)):
                self.models.append(model)
            if len(self.models) == MODELS_IN_A_PROOF:
                break
        self.proof = Proof(Goal(self.hypotheses, [], self.where))
        self.facts = dict(zip(self.proof.given, self.hypotheses, strict=True))

    def run(self):
        if self.models and all(step.passed for step in self.proof._steps):
            rules = [self.certificate] * 4 + [
                self.instance,
                self.theorem,
                self.theorem,
                self.lemma,
                self.induction,
            ]
            for _ in range(STEPS_IN_A_PROOF - 1):
                self.offer(self.rng.choice(rules))
            self.conclude()

    def offer(self, rule):
        proof = self.proof
        before = proof._facts.copy(), len(proof._steps), list(proof._lemmas)
        try:
            found = rule()
            is_admitted = all(step.passed for step in proof._steps)
        except Unproved:
            is_admitted = False
        if not is_admitted:
            proof._facts, proof._steps, proof._lemmas = before[0], proof._steps[: before[1]], before[2]
            self.log.append((rule.__name__, "refused", None))
            return
        self.judge(rule.__name__, list(found.values()))
        self.facts |= {symbol: fact for symbol, fact in found.items() if sp.count_ops(fact) <= LONGEST_FACT}

    def judge(self, rule, relations):
        false = [each for each in relations if any(breaks(model, each) for model in self.models)]
        self.log.append(
            (rule, "false", Goal(self.hypotheses, false, self.where)) if false else (rule, "admitted", None)
        )

    def conclude(self):
        """The goal is a fact of the proof, or that fact made stronger."""
        fact = self.rng.choice([ge(x**2, 0), *self.facts.values()])
        fact = self.rng.choice([fact, fact, fact, self.relation()(*fact.args)])
        self.proof._goal = Goal(self.hypotheses, [fact], self.where)
        theorem = self.proof.conclude()
        if theorem.is_sound:
            self.judge("conclusion", [fact])
            # With a name and its last step alone, a lemma does not lengthen the proofs that use it.
            self.lemmas.append(theorems.Theorem(theorem.goal, "lemma", theorem.steps[-1:]))
        else:
            self.log.append(("conclusion", "refused", None))

    def certificate(self):
        rng = self.rng
        if rng.random() < 0.2:
            written = rng.choice(CANCELLING)
            relation, certificate = self.relation()(written, spell_out(written, self.where)), 0
        else:
            cited = [self.cited() for _ in range(2)]
            certificate = self.combine(*(rng.choice([each, each, each, self.term(0)]) for each in cited))
            meaning = certificate.xreplace({symbol: gap(fact) for symbol, fact in self.facts.items()})
            side = rng.choice([0, 0, self.term(0)])
            relation = self.relation()(meaning + side, side + rng.choice([0, 0, 0, -1, HALF]))
        return {self.proof.have("", relation, certificate): relation}

    def instance(self):
        general = [
            (symbol, generic)
            for symbol, fact in self.facts.items()
            for generic in sorted(terms.free_generics(fact), key=str)
        ]
        symbol, generic = self.rng.choice(general or [(self.cited(), s)])
        value = self.rng.choice(WHOLE) if generic.is_integer else self.term(1)
        return self.recalled([self.proof.at(symbol, {generic: value})])

    def theorem(self):
        rng = self.rng
        if rng.random() < 0.1:
            curve = rng.choice([h**2, -sp.exp(h), sp.exp(h), sp.log(1 + h), sp.log(1 + h**2), h**3, abs(h)])
            return self.use(theorems.taylor(rng.choice([1, x, -1]) * curve, rng.choice([0, 1, 2, 2 * x])))
        return self.use(rng.choice([*theorems.CLASSICAL, *[theorems.linearity(1, rng.choice([ge, eq]))] * 4]))

    def lemma(self):
        return self.use(self.rng.choice([*self.lemmas[:2] * 5, *self.lemmas[-20:]]))

    def use(self, theorem):
        rng, goal, values = self.rng, theorem.goal.spelled_out(), {}
        variables = sp.Tuple(*goal.hypotheses, *goal.conclusions).atoms(sp.Symbol, AppliedUndef) - GENERIC
        for variable in sorted(variables, key=sp.default_sort_key):
            if rng.random() < 0.3:
                continue
            if variable.is_Symbol:
                values[variable] = rng.choice(WHOLE if variable.is_integer else [*NUMBERS, self.term(1)])
            elif variable.args == (omega,):
                values[variable] = rng.choice([X, Y, -X, X * Y, X**2, X - Y, x * X, X + s, sp.sqrt(X), 1])
            elif len(variable.args) == 1:
                index = rng.choice([k, k, i, j, s])
                values[variable.func(index)] = rng.choice(SEQUENCES).xreplace({k: index})
        return self.recalled(self.proof.use("", theorem, values))

    def induction(self):
        rng = self.rng
        summand, closed = rng.choice(
            [
                (2 * i - 1, k**2),
                (x, k * x),
                (p(i), 0),
                (p(i), k),
                (p(i) ** 2, 0),
                (i * x, k * x),
                (X, 0),
                (k, k**2),
            ]
        )
        relation = self.relation()(Total(summand, k), closed + rng.choice([0, 0, 0, -1, k, k * (k - 1)]))
        outer = self.cited()

        def step(m, before):
            other = rng.choice([outer, outer, before])
            if other not in (0, 1) and rng.random() < 0.7:
                return before + self.proof.at(other, {rng.choice([i, i, k]): m + 1})
            return before

        return {self.proof.induction("", relation, step): relation}

    def cited(self):
        return self.rng.choice([*self.facts, sp.S.One])

    def recalled(self, symbols):
        return {symbol: self.proof._recall(symbol) for symbol in symbols}

    def relation(self):
        return self.rng.choice([ge, ge, ge, gt, gt, eq, le, lt])

    def term(self, depth):
        if depth == 0:
            return self.rng.choice(LEAVES)
        return self.rng.choice([self.term(0), self.combine(self.term(0), self.term(0))])

    def combine(self, one, other):
        ways = [lambda: one + other] * 3 + [lambda: one * other] * 2
        ways += [
            lambda: one - other,
            lambda: one / other,
            lambda: one**2,
            lambda: one * other**2,
            lambda: sp.sqrt(one),
        ]
        return self.rng.choice(ways)()


def breaks(model, relation):
    """A model has two independent draws, so it says nothing of a mean or a rank among more."""
    copies = [each.args[-2] for each in relation.atoms(terms.SampleMean, terms.OrderStatistic)]
    if any(count not in (n, *range(DRAWS + 1)) for count in copies):
        return False
    return not model.satisfies(relation)


def fuzz(steps, seed=SEED):
    """The rule and the outcome of each step, with the goal that it admitted if that is false."""
    rng, log = random.Random(seed), []
    # Functions at arguments of any sort, for later proofs to replace.
    lemmas = [Proof(Goal([], [ge(p(argument) ** 2, 0)])).conclude() for argument in (x, j)]
    while len(log) < steps:
        Episode(rng, lemmas, log).run()
    return log[:steps]


if __name__ == "__main__":
    from study import write

    log = fuzz(STEPS)
    for rule, outcome, goal in log:
        if outcome == "false":
            print(rule, goal)
    counts = Counter((rule, outcome) for rule, outcome, _ in log)
    rows = []
    for rule in ("certificate", "instance", "theorem", "lemma", "induction", "conclusion"):
        refused, admitted, false = (counts[rule, outcome] for outcome in ("refused", "admitted", "false"))
        rows.append([rule, refused + admitted + false, refused, admitted + false, false])
    rows.append(["All", *map(sum, list(zip(*rows, strict=True))[1:])])
    note = (
        f"Each admitted step is tried on up to {MODELS_IN_A_PROOF} numerical models of its hypotheses. "
        f"The run took {time.process_time() / 60:.0f} CPU minutes."
    )
    table = [[rule, *(f"{count:,}" for count in counts)] for rule, *counts in rows]
    write("kernel-fuzzing", ["Rule", "Steps", "Refused", "Admitted", "Admitted and false"], table, note)
