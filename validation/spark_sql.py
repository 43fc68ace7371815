"""The tests of the exported SQL, in Spark. It needs pyspark and Java, and runs on this machine alone."""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
import pytest
from pyspark.sql import SparkSession
from study import arguments, write

ROOT = Path(__file__).parent.parent


class Spark:
    """What the tests ask of an engine."""

    dialect = "spark"

    def __init__(self, session: SparkSession, folder: Path) -> None:
        self._session, self._folder, self._tables = session, folder, 0

    def load(self, table: pd.DataFrame) -> None:
        # A NaN among numbers must stay a NaN, and not become a NULL.
        columns = {
            name: pa.array(column.to_numpy(), from_pandas=column.dtype.kind != "f")
            for name, column in table.items()
        }
        self._tables += 1
        path = self._folder / f"{self._tables}.parquet"
        pq.write_table(pa.table(columns), path)
        self._session.read.parquet(path.as_uri()).createOrReplaceTempView("predictions")

    def run(self, query: str) -> pd.DataFrame:
        found = self._session.sql(query)
        return pd.DataFrame(list(map(tuple, found.collect())), columns=found.columns, dtype=object)

    def filters_at_the_table(self, query: str) -> bool:
        return "EqualTo(id,5)" in self.run(f"EXPLAIN FORMATTED {query}").iloc[0, 0]


@contextmanager
def spark():
    os.environ["SPARK_LOCAL_IP"] = os.environ["SPARK_LOCAL_HOSTNAME"] = "127.0.0.1"
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.host": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.warehouse.dir": folder,
            "spark.local.dir": folder,
        }
        with SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as session:
            yield Spark(session, Path(folder))


class Tally:
    def __init__(self) -> None:
        self.outcomes: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or report.failed:
            self.outcomes.append(report.outcome)


def main() -> None:
    arguments(__doc__)
    sys.path.insert(0, str(ROOT))
    from tests.export.engines import ENGINES

    ENGINES.clear()
    ENGINES["spark"] = spark
    tally = Tally()
    status = pytest.main(
        [
            str(ROOT / "tests" / "export"),
            "-k",
            "spark",
            "-W",
            "ignore::ResourceWarning",
            "-p",
            "no:unraisableexception",
            "--tb=short",
        ],
        [tally],
    )
    write(
        "sql-spark",
        ["engine", "tests passed", "failed"],
        [[f"Spark {pyspark.__version__}", tally.outcomes.count("passed"), tally.outcomes.count("failed")]],
        "The tests that the other engines run: every saved kind's test vectors, bad rows, tiny and huge "
        "scores, awkward names, and a filter that must reach the table.",
    )
    sys.exit(status)


if __name__ == "__main__":
    main()
