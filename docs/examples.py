"""Run the examples of the manual, and write what they print and draw into their pages.

    python docs/examples.py docs/metrics.md README.md

A page's examples run in order, in one namespace and one empty folder. What stands directly below an
example belongs to it:

- A ``text`` block is its output, warnings included. If the block's last line is ``...``, it shows only the
  first lines. A Python example that prints gets such a block; a command gets one if the page has one.
- A picture is the figure that the example drew.

Of a ``sh`` block, the lines that start with ``geostat`` run. Each must succeed, or else end in a comment
such as ``# exit status 1``. A page that names ``geostat-demo`` starts with the demo's files.
"""

import contextlib
import io
import re
import shlex
import shutil
import sys
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt

from geostat.cli import main as geostat
from geostat.exceptions import CalibrationWarning

EXAMPLE = re.compile(
    r"^(?P<fenced>```(?P<language>python|sh)\n(?P<code>.*?)^```\n)"
    r"(?:\n```text\n(?P<shown>.*?)^```\n)?"
    r"(?P<picture>\n!\[[^\]]*\]\((?P<image>[^)]+)\)\n)?",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Example:
    """One block of a page, after it has run."""

    place: re.Match[str]
    printed: str
    figure: plt.Figure | None

    @property
    def shown(self) -> str:
        """The output that the page has."""
        return self.place["shown"] or ""

    @property
    def current(self) -> str:
        """The output that the page should have."""
        if self.place["language"] == "sh" and self.place["shown"] is None:
            return ""
        lines = [line.rstrip() for line in self.printed.strip("\n").splitlines()]
        shown = self.shown.splitlines()
        if shown[-1:] == ["..."]:
            lines = [*lines[: len(shown) - 1], "..."]
        return "".join(f"{line}\n" for line in lines)


def run_commands(code: str) -> None:
    for line in re.findall(r"^geostat (?!demo)(.*)", code.replace("\\\n", ""), re.MULTILINE):
        expected = re.search(r"# exit status (\d)", line)
        try:
            geostat(shlex.split(line, comments=True))
        except SystemExit as stop:
            if stop.code != (int(expected[1]) if expected else 0):
                raise RuntimeError(f"geostat {line} ended with status {stop.code}.") from None


def run_python(code: str, namespace: dict[str, object]) -> None:
    def show(message: Warning, category: type[Warning], *_: object) -> None:
        print(f"{category.__name__}: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("default", CalibrationWarning)
        warnings.showwarning = show
        exec(code, namespace)


def run_page(text: str, demo: Path | None) -> list[Example]:
    """Run a page's examples. ``demo`` is the folder that ``geostat demo`` wrote, if the page needs it."""
    examples, namespace = [], {"__name__": "__main__"}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if demo is not None:
            shutil.copytree(demo, "geostat-demo")
        for place in EXAMPLE.finditer(text):
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                if place["language"] == "python":
                    run_python(place["code"], namespace)
                else:
                    run_commands(place["code"])
            figure = plt.gcf() if plt.get_fignums() else None
            examples.append(Example(place, printed.getvalue(), figure))
            plt.close("all")
    return examples


def write_demo(folder: Path) -> Path:
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
        geostat(["demo"])
    return folder / "geostat-demo"


def update(page: Path, demo: Path | None) -> None:
    text = page.read_text(encoding="utf-8")
    for example in reversed(run_page(text, demo)):
        place = example.place
        if place["image"] and example.figure is not None:
            example.figure.savefig(page.parent / place["image"], dpi=110, metadata={"Software": None})
        output = f"\n```text\n{example.current}```\n" if example.current else ""
        text = text[: place.end("fenced")] + output + (place["picture"] or "") + text[place.end() :]
    page.write_text(text, encoding="utf-8")


def main() -> None:
    plt.switch_backend("agg")
    with tempfile.TemporaryDirectory() as folder:
        demo = None
        for page in map(Path, sys.argv[1:]):
            needs_demo = "geostat-demo/" in page.read_text(encoding="utf-8")
            if needs_demo and demo is None:
                demo = write_demo(Path(folder))
            update(page, demo if needs_demo else None)


if __name__ == "__main__":
    main()
