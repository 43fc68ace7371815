"""Each command under a cap on its address space: at the most rows that it takes, and at one more."""

import tempfile
from pathlib import Path
from unittest import mock

from file_speed import geostat, run
from study import machine, write

from geostat.files import limits

CAP = 1_400_000 * 1024  # ulimit -v 1400000
# Simulated risks, and labels that are drawn from them.
MAKE = """
import duckdb
duckdb.sql("SET threads = 1; SELECT setseed({seed})")
duckdb.sql('''COPY (SELECT id, (random() < p)::INTEGER AS label, p AS p_1
    FROM (SELECT range AS id, round(1 / (1 + pow(1 / random() - 1, 2)), 7) AS p FROM range({rows}))
) TO '{name}' ''')
"""
# The command, its footprint, and the columns of numbers that it is charged for.
COMMANDS = [
    ("fit {} --label label", limits.FITTING, 1),
    ("validate {} --label label -o report", limits.STUDYING, 1),
    (
        "monitor rule.json reference.csv {} --label label --time id --fail-on harm -o watch",
        limits.MONITORING,
        3,
    ),
    ("compare {} --label label", limits.STUDYING, 1),
    ("recertify rule.json {} --label label -o again.json", limits.STUDYING, 1),
]
STREAMED_ROWS = 10_000_000


def main() -> None:
    lines = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(folder, ["-c", MAKE.format(rows=20_000, name="fit.csv", seed=0.1)])
        run(folder, ["-c", MAKE.format(rows=20_000, name="reference.csv", seed=0.2)])
        run(folder, geostat("fit fit.csv --label label --alpha 0.1 -o rule.json"))
        for line, footprint, numbers in COMMANDS:
            with mock.patch("resource.getrlimit", side_effect=[(CAP, CAP), (-1, -1)]):
                most = footprint.most_rows(numbers)
            run(folder, ["-c", MAKE.format(rows=most, name="cases.csv", seed=0)])
            done = run(folder, geostat(line.format("cases.csv")), CAP)
            with (folder / "cases.csv").open("a") as stream:
                stream.write(f"{most},1,0.5\n")
            refused = run(folder, geostat(line.format("cases.csv")), CAP, status=2)
            figures = [f"{most:,}", f"{done.cpu:.1f}", f"{done.megabytes:,.0f}", f"{refused.cpu:.1f}"]
            lines.append([line.split()[0], *figures])
            print(*lines[-1], flush=True)
        run(folder, ["-c", MAKE.format(rows=STREAMED_ROWS, name="cases.csv", seed=0)])
        done = run(folder, geostat("apply rule.json cases.csv -o out.csv"), CAP)
        lines.append(
            ["apply", f"any; {STREAMED_ROWS:,} tried", f"{done.cpu:.1f}", f"{done.megabytes:,.0f}", ""]
        )
    header = ["command", "most rows", "CPU seconds", "peak MB", "CPU seconds to refuse one more"]
    note = f"Simulated risks of two classes, under `ulimit -v {CAP // 1024}`; one run each."
    write("memory-limits", header, lines, f"{note} {machine('duckdb')}")


if __name__ == "__main__":
    main()
