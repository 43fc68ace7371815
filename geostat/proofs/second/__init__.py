"""A second checker, which decides each step again with z3 and python-flint. It needs the ``proofs`` extra.

It is given a step's premises and conclusion, never its certificate, and uses none of the first checker's
decision procedures. The two share the terms as sympy built them, derivatives included, and the kernel's
bookkeeping.
"""

from dataclasses import replace
from functools import lru_cache

from geostat._extras import require
from geostat.proofs import steps
from geostat.proofs.steps import Implication, Step

_BOOKKEEPING = (steps.NOTATION, steps.INDUCTION, steps.THEOREM, steps.GOAL)


def recheck(step: Step) -> Step:
    """The step, marked as confirmed or not. One that the second checker finds false fails."""
    require("proofs", "z3", "flint")
    if not step.passed or (step.kind in _BOOKKEEPING and not step.implications):
        return step
    answers = {decide(implication) for implication in step.implications}
    if False in answers:
        return replace(
            step, text=f"{step.text} The second checker finds this false.", passed=False, confirmed=False
        )
    # Where sympy reduced both sides to one expression as it built them, nothing is left to confirm.
    is_spent = step.kind not in (*_BOOKKEEPING, steps.CERTIFICATE) and step.left == step.right
    return replace(step, confirmed=answers == {True} and not is_spent)


@lru_cache(maxsize=2**12)
def decide(implication: Implication) -> bool | None:
    """True if it is proved, False if it is disproved, and None if neither."""
    from geostat.proofs.second import balls, solver

    if not implication.premises and (answer := balls.compare(implication.conclusion)) is not None:
        return answer
    return solver.follows(implication)
