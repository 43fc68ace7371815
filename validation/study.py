"""What the studies share: their arguments, the real data sets, and writing tables into the manual."""

import argparse
import os
import platform
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from geostat.tables import Table, markdown_table

RESULTS = Path(__file__).parent.parent / "docs" / "results"


def arguments(description: str | None, *, runs: int | None = None, data: bool = False) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    if runs is not None:
        parser.add_argument("--runs", type=int, default=runs, help="simulated data sets for each line")
    if data:
        parser.add_argument("--data", type=Path, required=True, help="the folder of .npz files")
    return parser.parse_args()


def load(folder: Path, name: str) -> tuple[NDArray, NDArray, str]:
    """Labels, scores, and their scale."""
    with np.load(folder / f"{name}.npz") as file:
        key, scale = ("probs", "probability") if "probs" in file else ("logits", "logit")
        return file["labels"].astype(int), file[key].astype(float), scale


def load_probs(folder: Path, name: str) -> tuple[NDArray, NDArray]:
    labels, scores, scale = load(folder, name)
    return labels, softmax(scores, axis=1) if scale == "logit" else scores / scores.sum(axis=1, keepdims=True)


def write(
    name: str, header: Sequence[str], rows: Sequence[Sequence[object]], note: str, left: int = 1
) -> None:
    """Print a table, and put it where the manual links to it."""
    table = Table("", header, [[str(cell) for cell in row] for row in rows], text_columns=left)
    command = f"python validation/{Path(sys.argv[0]).name}" + (" --data DIR" if "--data" in sys.argv else "")
    text = f"{markdown_table(table)}\n\n{note} Made by `{command}`.\n"
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / f"{name}.md").write_text(text)
    print(text, flush=True)


def in_parallel(function: Callable[..., Any], jobs: Iterable[Sequence[Any]]) -> list[Any]:
    """``function(*job)`` for each job, a process for each core. Each job seeds itself."""
    with threadpool_limits(1), ProcessPoolExecutor(mp_context=get_context("fork")) as pool:
        return list(pool.map(function, *zip(*jobs, strict=True)))


def best_time(run: Callable[[], object], repeats: int) -> float:
    """The shortest of several runs, which is the least disturbed by other work."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def machine(*packages: str) -> str:
    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", *packages))
    return f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}, {versions}."
