"""Exact checks of the mathematical claims behind the method, and of geostat's own guarantees.

Equations, lemmas and remarks are numbered as in Das, Dasgupta and Dutta, arXiv:2511.20960.
"""

import difflib

from geostat.exceptions import InputError
from geostat.proofs.check import Check, run
from geostat.proofs.claims import CLAIMS
from geostat.proofs.ledger import Ledger

__all__ = ["Check", "Ledger", "verify", "verify_all"]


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
