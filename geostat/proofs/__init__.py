"""Exact checks of the mathematical claims behind the method, of geostat's guarantees, and of your own.

Equations, lemmas and remarks are numbered as in Das, Dasgupta and Dutta, arXiv:2511.20960.
The parts load on first use, so that a report can read the ledger's record without importing sympy.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from geostat.proofs.check import Check
    from geostat.proofs.ledger import Ledger, verify, verify_all
    from geostat.proofs.proving import ProofResult, prove, prove_proper

__all__ = ["Check", "Ledger", "ProofResult", "prove", "prove_proper", "verify", "verify_all"]

_HOMES = {
    "Check": "check",
    "Ledger": "ledger",
    "ProofResult": "proving",
    "prove": "proving",
    "prove_proper": "proving",
    "verify": "ledger",
    "verify_all": "ledger",
}


# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
