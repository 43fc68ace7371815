"""What shows only in a process of its own: signals, pipes, limits and imports."""

import os
import signal
import subprocess
import sys
import time

import pytest

import geostat as gs
from geostat.calibrators import GeometricCalibrator
from geostat.model import fitting
from geostat.report import validation

resource = pytest.importorskip("resource")
COMMAND = [sys.executable, "-m", "geostat"]


@pytest.fixture
def folder(tmp_path):
    gs.save(
        GeometricCalibrator(A=[[0.5]], b=[0.0], classes=["no", "yes"], columns=["p"]), tmp_path / "map.json"
    )
    (tmp_path / "in.csv").write_text("who,p\n" + "Łukasz,0.9\n" * 30_000, encoding="utf-8")
    (tmp_path / "temporary").mkdir()
    return tmp_path


def start(line, folder, limit=None, **variables):
    return subprocess.Popen(
        [*COMMAND, *line.split()],
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder / "temporary"), "PYTHONDONTWRITEBYTECODE": "1"} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=limit and (lambda: resource.setrlimit(limit[0], (limit[1], limit[1]))),
    )


def contents(folder):
    return sorted(path.name for path in folder.rglob("*"))


@pytest.mark.slow
def test_standard_output_keeps_every_letter_and_a_closed_pipe_is_no_verdict(folder):
    with start("apply map.json in.csv", folder, PYTHONIOENCODING="cp1252") as process:
        lines = [process.stdout.readline() for _ in range(2)]
        process.stdout.close()
        assert (process.wait(), b"Error" in process.stderr.read()) == (141, False)
    assert lines[1].startswith("Łukasz,0.9,".encode())


@pytest.mark.slow
def test_a_terminated_command_leaves_nothing_behind(folder):
    before = contents(folder)
    with start("apply map.json in.csv -o out.xlsx", folder) as process:
        while contents(folder) == before and process.poll() is None:
            time.sleep(0.02)
        time.sleep(0.2)
        process.send_signal(signal.SIGTERM)
        errors = process.communicate()[1]
    assert (process.returncode, b"Traceback" in errors, contents(folder)) == (143, False, before)


@pytest.mark.parametrize("name", ["out.xlsx", "out.csv", "out.parquet"])
@pytest.mark.slow
def test_a_full_disk_gets_a_message_and_leaves_nothing_behind(folder, name):
    before = contents(folder)
    with start(f"apply map.json in.csv -o {name}", folder, (resource.RLIMIT_FSIZE, 1000)) as process:
        errors = process.communicate()[1].decode()
    assert (process.returncode, "Traceback" in errors, contents(folder)) == (2, False, before), errors
    assert (f"Error: {name}: " in errors, "Free some space" in errors) == (True, True)


@pytest.mark.parametrize(
    "command", ["fit in.csv --label who", "validate in.csv --label who", "apply map.json in.csv"]
)
def test_an_output_below_a_file_is_found_before_the_work(geostat, folder, monkeypatch, command):
    monkeypatch.setattr(fitting, "fit_map", None)
    monkeypatch.setattr(validation, "run_study", None)
    assert "in.csv is a file" in geostat(f"{command} -o in.csv/sub", 2).err


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a cap on the address space.")
@pytest.mark.slow
def test_ten_million_short_rows_are_fitted_under_a_cap_of_two_gigabytes(folder):
    block = b"1,0.53\n0,0.53\n1,0.71\n0,0.24\n1,0.71\n0,0.71\n0,0.24\n1,0.24\n"
    (folder / "long.csv").write_bytes(b"y,p_1\n" + block * 1_232_000)
    with start("fit long.csv --label y -o long.json", folder, (resource.RLIMIT_AS, 2 * 10**9)) as process:
        errors = process.communicate()[1].decode()
    assert process.returncode == 0, errors
    # The fitted risks of a logistic regression average to the share of events.
    risks = gs.load(folder / "long.json").predict([0.53] * 2 + [0.71] * 3 + [0.24] * 3)
    assert risks.mean() == pytest.approx(0.5, abs=1e-6)


@pytest.mark.slow
def test_a_saved_map_predicts_without_the_file_engine(folder):
    code = (
        "import sys, geostat as gs; gs.load('map.json').predict([0.9]); "
        "print([name for name in ('duckdb', 'openpyxl', 'geostat.files') if name in sys.modules])"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True).stdout.strip() == b"[]"
    )
