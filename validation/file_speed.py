"""The command line on large CSV files, as whole processes, beside pandas and the other readers."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

from study import arguments, machine, write

ROWS = 2_000_000
# Four probabilities of nine digits, and a label that is drawn from them.
MAKE = """
import duckdb
duckdb.sql("SET threads = 1; SELECT setseed(0)")
duckdb.sql('''COPY (
    SELECT id, CASE WHEN u < a THEN 'a' WHEN u < a + b THEN 'b' WHEN u < a + b + c THEN 'c' ELSE 'd' END
        AS label, round(a, 9) AS p_a, round(b, 9) AS p_b, round(c, 9) AS p_c, round(d, 9) AS p_d
    FROM (SELECT id, u, w + x + y + z AS total, w / total AS a, x / total AS b, y / total AS c, z / total AS d
        FROM (SELECT range AS id, random() AS u, -ln(random()) AS w, -ln(random()) AS x, -ln(random()) AS y,
            -ln(random()) AS z FROM range({rows})))
) TO '{name}' ''')
"""
READ = "import pandas as pd; frame = pd.read_csv('cases.csv')"
# As many new columns as apply writes, with as many digits.
EXTEND = (
    "; new = frame.filter(like='p_') ** 0.5; frame = frame.join(new.add_prefix('new_'))"
    "; frame = frame.assign(reliability=new['p_a'] / 3, decision=frame['label'])"
)
WRITE = "; frame.to_csv('out.csv', index=False)"
ENGINES = {
    "duckdb": "import duckdb; duckdb.read_csv('cases.csv').fetchnumpy()",
    "pyarrow": "from pyarrow import csv; csv.read_csv('cases.csv')",
    "polars": "import polars; polars.read_csv('cases.csv')",
}


class Usage(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def run(folder: Path, words: list[str], cap: int | None = None, status: int = 0) -> Usage:
    start = time.perf_counter()
    with tempfile.TemporaryFile() as printed:
        process = subprocess.Popen(
            [sys.executable, *words],
            cwd=folder,
            stdout=printed,
            stderr=printed,
            preexec_fn=(lambda: resource.setrlimit(resource.RLIMIT_AS, (cap, cap))) if cap else None,
        )
        _, code, used = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(code)
        printed.seek(0)
        if process.returncode != status:
            raise RuntimeError(printed.read().decode())
    return Usage(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)


def in_turn(folder: Path, jobs: dict[str, list[str]], runs: int) -> dict[str, Usage]:
    """The least of each figure. The jobs alternate, so that other work on the machine disturbs all alike."""
    found = [{name: run(folder, words) for name, words in jobs.items()} for _ in range(runs)]
    return {name: Usage(*map(min, zip(*(each[name] for each in found), strict=True))) for name in jobs}


def geostat(line: str) -> list[str]:
    return ["-m", "geostat", *line.split()]


def line(name: str, used: Usage, peer: str = "", other: Usage | None = None) -> list[str]:
    ratios = f"{used.wall / other.wall:.2f} ({used.cpu / other.cpu:.2f})" if other else ""
    return [name, peer, f"{used.wall:.1f} ({used.cpu:.1f})", ratios, f"{used.megabytes:,.0f}"]


def installed_megabytes(name: str) -> float:
    package = distribution("polars-runtime-32" if name == "polars" else name)
    files = (Path(str(file.locate())) for file in package.files or () if file.suffix != ".pyc")
    return sum(file.stat().st_size for file in files if file.exists()) / 1e6


def main() -> None:
    runs = arguments(__doc__, runs=3).runs
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, rows in {"few.csv": ROWS // 1000, "cases.csv": ROWS, "tenth.csv": ROWS // 10}.items():
            run(folder, ["-c", MAKE.format(rows=rows, name=file)])
        size = (folder / "cases.csv").stat().st_size / 1e6
        fit, apply = "fit {} --label label -o map.json", "apply map.json {} -o out.csv"
        jobs = {"read": ["-c", READ], "start": geostat(fit.format("few.csv"))}
        jobs |= {"fit": geostat(fit.format("cases.csv"))} | {
            name: ["-c", code] for name, code in ENGINES.items()
        }
        found = in_turn(folder, jobs, runs)
        jobs = {"copy": ["-c", READ + WRITE], "extend": ["-c", READ + EXTEND + WRITE]}
        found |= in_turn(folder, jobs | {"apply": geostat(apply.format("cases.csv"))}, 1)
        found["apply tenth"] = run(folder, geostat(apply.format("tenth.csv")))
    lines = [
        line("pandas: read", found["read"]),
        line("pandas: read, write back", found["copy"]),
        line("pandas: read, write with apply's columns", found["extend"]),
        line("fit", found["fit"], "pandas: read", found["read"]),
        line(f"fit, {ROWS // 1000:,} rows", found["start"], "pandas: read", found["read"]),
        line("apply", found["apply"], "pandas: read, write with apply's columns", found["extend"]),
        line("apply", found["apply"], "pandas: read, write back", found["copy"]),
        line("apply, a tenth of the rows", found["apply tenth"], "apply", found["apply"]),
    ]
    note = (
        f"A CSV of {ROWS:,} rows and {size:.0f} MB, with an id, a label and four probabilities. Whole "
        f"processes; the least of {runs} runs, or one run of those that write. "
        f"{machine('pandas', 'duckdb')}"
    )
    write("file-speed", ["job", "beside", "seconds (CPU)", "ratio (CPU)", "peak MB"], lines, note, left=2)
    lines = [
        [name, *line(name, found[name], "", found["read"])[2:], f"{installed_megabytes(name):.0f}"]
        for name in ENGINES
    ]
    header = ["reader", "seconds (CPU)", "beside pandas (CPU)", "peak MB", "installed MB"]
    write("file-engines", header, lines, f"The same file, read whole. {machine(*ENGINES)}")


if __name__ == "__main__":
    main()
