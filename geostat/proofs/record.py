"""The ledger as it was checked for this version of geostat. Reading it needs no sympy.

``validation/ledger_page.py`` writes the record, and a test holds it to a fresh run.
"""

import json
from importlib import resources

import pandas as pd


def recorded_ledger() -> pd.DataFrame:
    """What ``verify_all().to_frame()`` gave for this version."""
    text = resources.files("geostat.proofs").joinpath("record.json").read_text(encoding="utf-8")
    return pd.DataFrame.from_dict(json.loads(text), orient="index").rename_axis("id")
