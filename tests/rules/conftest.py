import duckdb
import pandas as pd
import pytest

import geostat as gs
from geostat.cli import main


@pytest.fixture
def in_sql():
    """What a saved object's query gives for a frame, in the frame's order."""

    def run(saved, frame, **options):
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            database.register("predictions", frame.assign(id=range(len(frame))))
            found = database.sql(gs.to_sql(saved, keep=["id"], **options)).df()
        return with_none(found.sort_values("id").set_index("id"))

    return run


@pytest.fixture
def applied(tmp_path):
    """What the command line adds to a frame, once the object has been saved."""

    def run(saved, frame, *flags):
        gs.save(saved, tmp_path / "saved.json")
        frame.to_parquet(tmp_path / "in.parquet")
        files = [str(tmp_path / name) for name in ("saved.json", "in.parquet", "out.parquet")]
        with pytest.raises(SystemExit) as stop:
            main(["apply", *files[:2], "-o", files[2], *flags])
        assert stop.value.code == 0
        return with_none(pd.read_parquet(files[2]))

    return run


def with_none(frame):
    decisions = [None if pd.isna(each) else each for each in frame["decision"]]
    return frame.assign(decision=pd.Series(decisions, index=frame.index, dtype=object))
