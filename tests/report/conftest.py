import pytest

import geostat as gs


@pytest.fixture(autouse=True, scope="module")
def one_ledger():
    """The ledger takes seconds, and is the same in every study."""
    ledger = gs.proofs.verify_all()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("geostat.report.study.verify_all", lambda: ledger)
        yield
