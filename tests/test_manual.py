"""Every example of the README and the manual runs and prints what its page shows. The notebooks run."""

import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import geostat as gs
from docs.examples import EXAMPLE, run_page

ROOT = Path(__file__).parent.parent
PAGES = {
    path.name: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
NUMBER = re.compile(r"(-?\d+\.\d+(?:e[-+]\d+)?)")


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)
    return [text for language, text in found if language in languages]


def agree(shown, printed):
    """To the letter, but for spacing and the last decimal, which another processor may round otherwise."""
    old, new = (NUMBER.split(re.sub(r"( |[-=]{3,})+", " ", text)) for text in (shown, printed))
    if old[::2] != new[::2]:
        return False
    for first, second in zip(map(Decimal, old[1::2]), map(Decimal, new[1::2]), strict=True):
        last_decimal = Decimal(10) ** min(first.as_tuple().exponent, second.as_tuple().exponent)
        # A number that is printed in full shows the rounding of several steps.
        if abs(first - second) > max(last_decimal, abs(first) / 10**13):
            return False
    return True


def test_outputs_agree_only_up_to_their_last_decimal():
    assert agree("slope  0.125\n", "slope 0.126\n")
    assert not agree("slope 0.125\n", "slope 0.127\n")
    assert not agree("slope 0.125\n", "slope -0.125\n")
    assert not agree("0.125 0.5\n", "0.125 0.7\n")
    assert not agree("166 events\n", "167 events\n")
    assert not agree("Pass\n", "Fail\n")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    command = [sys.executable, "-m", "geostat", "demo"]
    printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    return folder / "geostat-demo", printed


@pytest.mark.slow
def test_the_demo_prints_the_manuals_first_page_and_writes_its_reports(demo):
    folder, printed = demo
    shown = blocks("index.md", "text")[0].removesuffix("...\n")
    assert " ".join(shown.split()) in " ".join(printed.split())
    zones = [gs.load(folder / part / "calibrator.json") for part in ("", "simulated")]
    assert [zone.certified for zone in zones] == [True, True]
    assert (folder / "report.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(page for page in PAGES if EXAMPLE.search(PAGES[page])))
def test_the_examples_print_what_their_page_shows(page, request):
    folder = request.getfixturevalue("demo")[0] if "geostat-demo/" in PAGES[page] else None
    for example in run_page(PAGES[page], folder):
        if not agree(example.shown, example.current):
            assert example.shown == example.current, f"Run python docs/examples.py on {page}, and reread it."


@pytest.mark.slow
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
