"""Write the proof ledger into the manual, and its record into the package."""

import json
from pathlib import Path

from geostat.proofs import Ledger, theorems, verify_all
from geostat.proofs.claims import CLAIMS
from geostat.proofs.terms import eq
from geostat.tables import Table, markdown_table

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "docs" / "results"
RECORD = ROOT / "geostat" / "proofs" / "record.json"
EXPLAINED = "[The proof ledger](../ledger.md) explains the verdicts and the two checkers."
CAPITALS = "X, Y, Z, K and W are bounded random variables, and F_t is all that is known at time t."
MADE_BY = "Made by `python validation/ledger_page.py`.\n"


def pages(ledger: Ledger) -> dict[Path, str]:
    ledger = ledger.recheck()
    if not ledger.passed:
        raise SystemExit(f"{ledger}\n\nNothing was written.")
    rows = [
        (claim.id, name, kind.meaning, "" if kind.default is None else str(kind.default))
        for claim in CLAIMS.values()
        for name, kind in claim.parameters.items()
    ]
    parameters = markdown_table(Table("", ("Claim", "Parameter", "Meaning", "Default"), rows, text_columns=4))
    texts = {
        "ledger.md": ["# The ledger", EXPLAINED, ledger.to_markdown().replace("\n### ", "\n## ").strip()],
        "ledger-theorems.md": ["# Theorems taken on trust", CAPITALS, classical_theorems()],
        "ledger-parameters.md": ["# The claims' parameters", parameters],
    }
    return {RESULTS / name: "\n\n".join([*parts, MADE_BY]) for name, parts in texts.items()}


def record(ledger: Ledger) -> str:
    return json.dumps(ledger.to_frame().to_dict(orient="index"), indent=2) + "\n"


def classical_theorems() -> str:
    """Everything that a chained proof takes on trust, in the form that the kernel uses."""
    rows = [
        (each.name, each.goal.text)
        for each in (*theorems.CLASSICAL, theorems.linearity(2), theorems.linearity(2, eq))
    ]
    taylor = "Suppose f is smooth; f''(h) <= M for all h. Then f(h) <= f(0) + f'(0)*h + M*h^2/2 for all h."
    rows.append(("Taylor's theorem", taylor))
    return markdown_table(Table("", ("Theorem", "As the kernel uses it"), rows, text_columns=2))


if __name__ == "__main__":
    ledger = verify_all()
    for path, text in {**pages(ledger), RECORD: record(ledger)}.items():
        path.write_text(text, encoding="utf-8")
        print(f"Wrote {path.relative_to(ROOT)}")
