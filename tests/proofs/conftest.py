import pytest

from geostat.proofs import verify_all


@pytest.fixture(scope="session")
def ledger():
    return verify_all()
