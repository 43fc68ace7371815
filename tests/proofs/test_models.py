"""The trusted theorems, and the goals that rest on them, are true and not empty in small numerical models."""

import math

import numpy as np
import pytest

from geostat.proofs import theorems, verify
from geostat.proofs.terms import eq, h
from geostat.proofs.theorems import Theorem
from validation.finite_models import Model, cyclic, of_first_draw
from validation.proof_mutations import TARGETS, models

NAMED = {name: each for name, each in vars(theorems).items() if isinstance(each, Theorem)}
NAMED |= {"linearity": theorems.linearity(2), "linearity of an equation": theorems.linearity(2, eq)}


def general(rng):
    """Three independent trials, with variables on a coarse grid so that ties and equalities occur."""
    rate, grid = rng.choice([0.25, 0.5]), [-1, 0, 0.25, 0.5, 1, 2]
    x, y, drift = rng.choice(grid, 3)
    first, second = (of_first_draw(rng.choice(grid, 2)) for _ in range(2))
    values = {"x": x, "y": y, "a": rng.choice([rate, rate, *grid]), "a1": x, "a2": y, "z": drift, "t": 1}
    values |= {"n": 3, "r": int(rng.integers(1, 5)), "K": sum, "X": first, "X1": first, "X2": second}
    values["Y"] = lambda case: second(case[1:])
    values["Z"] = lambda case: (first(case) + x) * second(case[1:])
    values["W"] = lambda time, case: (
        (0.5 + drift * sum(case[:time])) * math.prod(d / rate for d in case[:time])
    )
    return Model(values, (1 - rate, rate), draws=3)


def sharp(rng):
    c = int(rng.integers(2, 4))
    p = [np.full(c, 1 / c), rng.choice([np.eye(c)[0], rng.dirichlet(np.ones(c))])]
    values = {"c": c, "lambda": rng.choice([0.5, 2]), "m": of_first_draw([max(each) for each in p])}
    return Model(values | {"p": lambda index, case: cyclic(p[case[0]])(index)}, (0.5, 0.5))


def trials(rng):
    theta = rng.choice([0.3, 0.6, 0.8])
    values = {"theta": theta, "alpha": rng.choice([theta, 0.3, 0.7]), "n": 3, "r": int(rng.integers(1, 3))}
    values |= {
        "delta": rng.choice([(1 - theta) ** 3 + 1e-6, 0.1, 0.5]),
        "K": sum,
        "X": of_first_draw([0.2, 0.1]),
    }
    return Model(values, (1 - theta, theta), draws=3)


def shares(rng):
    likelihood, source, target, b = rng.dirichlet(np.ones(3), 4)
    moved = np.log(source * likelihood / (source * likelihood)[-1]) - b
    sequences = {"L": likelihood, "s": source, "t": target, "b": b, "Az": moved}
    values = {"r": 3, "Y": source @ likelihood, "Z": target @ likelihood}
    return Model(values | {name: cyclic(each) for name, each in sequences.items()})


def actions(rng):
    costs, chances = rng.normal(size=(2, 3)), rng.dirichlet(np.ones(3), 2)
    values = {"n": 3, "t": rng.uniform(), "q": rng.uniform(), "B": of_first_draw(costs.min(axis=1))}
    values |= {"L": lambda m, case: costs[case[0], m - 1], "w": lambda m, case: chances[case[0], m - 1]}
    return Model(values | {"Y": lambda case: case[0], "D": max}, (0.3, 0.7), draws=2)


def detector(rng):
    factors = np.array([0, 4]) * rng.choice([0.5, 1, 1.5])

    def statistic(time, case):
        return (statistic(time - 1, case) + 1) * factors[case[time - 1]] if time else 0

    values = {"n": 2, "delta": rng.choice([0.1, 0.5]), "R": statistic}
    return Model(values | {"f": lambda time, case: factors[case[time - 1]]}, (0.75, 0.25), draws=3)


def subgroups(rng):
    """The first subgroup's p-value is valid, and often exactly so. The others are as they please."""
    delta = rng.choice([0.25, 0.5])
    p = np.array([[0.25, 1], rng.choice([0, 0.1, 1], 2)])
    values = {"r": 1, "delta": delta, "M": of_first_draw(p.max(axis=0))}
    return Model(values | {"p": lambda index, case: p[min(index, 2) - 1, case[0]]}, (0.25, 0.75))


def sets(rng):
    model = trials(rng)
    return Model(model.values | {"c": 1 - model.values["alpha"]}, model.chances, model.draws)


def bets(rng):
    """A limit on observed over expected events, where the label of an event may be lost."""
    rate, risk, limit = rng.choice([0.25, 0.5]), rng.choice([0.2, 0.4, 1]), 1.25
    excess = np.array([0, 1]) - limit * risk
    values = {"t": 0, "L": limit, "b": limit * risk, "lambda": rng.choice([0.5, 1, 2]) / (limit * risk)}
    values |= {"Y": of_first_draw([0, 1]), "q": lambda case: risk, "X": of_first_draw(excess)}
    return Model(values | {"Z": of_first_draw(excess - [0, rng.choice([0, 1])])}, (1 - rate, rate))


SAMPLERS = {target.id: target.sample_model for target in TARGETS}
SAMPLERS |= {"lemma-2-sharp": SAMPLERS["lemma-2"], "theorem-2-sharp": sharp, "prior-shift": shares}
SAMPLERS |= {
    "binomial-p-value": trials,
    "subgroup-p-value": subgroups,
    "order-statistic": trials,
    "prediction-sets": sets,
    "limit-factor": bets,
    "bayes-rule": actions,
    "e-detector": detector,
}


def judgements(goal, sampler, count=60):
    goal = goal.spelled_out()
    return {model.judge(goal) for model in models(sampler)[:count]} - {None}


@pytest.mark.parametrize("name", NAMED)
def test_a_named_theorem_is_true_wherever_its_hypotheses_are(name):
    assert judgements(NAMED[name].goal, general, count=150) == {True}


def test_taylors_theorem_is_true_wherever_its_hypothesis_is():
    x, y = theorems.x, theorems.y
    assert judgements(theorems.taylor(1 + x * h + y * h**2 - h**4, x).goal, general) == {True}


def test_every_chained_goal_is_true_and_has_a_model(ledger):
    found = {
        check.id: [judgements(goal, SAMPLERS[check.id]) for goal in check.goals]
        for check in ledger.values()
        if check.goals
    }
    assert found == {id: [{True}] * len(ledger[id].goals) for id in SAMPLERS}


@pytest.mark.parametrize(
    ("id", "change"),
    [
        ("binomial-p-value", {"constant": "0.99"}),
        ("order-statistic", {"extra": 1}),
        ("subgroup-p-value", {"constant": "0.99"}),
        ("prediction-sets", {"extra": 1}),
        ("limit-factor", {"constant": 2}),
        ("prior-shift", {"constant": 2}),
        ("bayes-rule", {"constant": 2}),
        ("e-detector", {"mean": 2}),
    ],
)
def test_the_change_that_fails_a_guarantee_does_make_it_false(id, change):
    assert any(False in judgements(goal, SAMPLERS[id]) for goal in verify(id, **change).goals)
