"""Every example of the README and the manual runs, and so do the notebooks."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest
from nbclient import NotebookClient

import geostat as gs
from geostat.cli import main

ROOT = Path(__file__).parent.parent
PAGES = {
    path.name: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)
    return [text for language, text in found if language in languages]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    command = [sys.executable, "-m", "geostat", "demo"]
    printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    return folder / "geostat-demo", printed


def test_the_demo_prints_the_readmes_first_page_and_writes_its_reports(demo):
    folder, printed = demo
    shown = blocks("README.md", "text")[0]
    assert " ".join(shown.split()) in " ".join(printed.split())
    zones = [gs.load(folder / part / "calibrator.json") for part in ("", "simulated")]
    assert [zone.certified for zone in zones] == [True, True]
    assert (folder / "report.pdf").read_bytes().startswith(b"%PDF")


def test_the_readmes_example_prints_its_summary_to_the_letter(capsys):
    exec(blocks("README.md", "python")[0], {})
    assert capsys.readouterr().out == blocks("README.md", "text")[1]


@pytest.mark.parametrize("page", sorted(page for page in PAGES if blocks(page, "python")))
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    exec(compile("\n".join(blocks(page, "python")), page, "exec"), {"__name__": "__main__"})
    plt.close("all")


@pytest.mark.parametrize(
    "line",
    [
        " && ".join(lines)
        for page in sorted(PAGES)
        for block in blocks(page, "sh")
        if (lines := re.findall(r"^geostat (?!demo)(.*)", block, re.MULTILINE))
    ],
    ids=lambda line: line.split()[-1],
)
def test_the_command_line_examples_succeed(line, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo[0], "geostat-demo")
    for command in line.split(" && "):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(command))
        assert stop.value.code == 0, command


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_the_notebooks_run_to_their_last_cell(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    assert any(cell.get("outputs") for cell in notebook.cells), "Save it with its outputs, for a git host."
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")


def test_each_measured_table_is_reached_from_the_manual_and_none_is_missing():
    manual = "".join(text for page, text in PAGES.items() if page != "README.md")
    reached = set(re.findall(r"results/([\w-]+\.md)", manual))
    assert reached == {path.name for path in ROOT.glob("docs/results/*.md")}


def test_the_pages_need_no_site_builder_and_show_the_plans_template_as_it_is():
    assert [page for page, text in PAGES.items() if "--8<--" in text] == []
    assert blocks("report.md", "toml") == [gs.report.plan_template()]
