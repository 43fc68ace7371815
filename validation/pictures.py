"""The pictures of the README and the manual."""

import subprocess
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from study import RESULTS, arguments

import geostat as gs
from geostat.report.examples import run_examples


def save(figure: plt.Figure, name: str) -> None:
    figure.savefig(RESULTS.parent / "images" / f"{name}.png", dpi=110, metadata={"Software": None})


def main() -> None:
    arguments(__doc__)
    visits = gs.datasets.load_rand_visits()
    fit = visits.groups % 2 == 0
    results = gs.GeometricCalibrationModel(
        visits.labels[fit], visits.probs[fit], groups=visits.groups[fit]
    ).fit()
    figure, axes = plt.subplots(1, 3, figsize=(11, 4.2), layout="constrained")
    held_out = visits.labels[~fit], visits.probs[~fit]
    for name, ax in zip(visits.classes, axes, strict=True):
        gs.plots.reliability_diagram(
            *held_out, calibrator=results, target=name, groups=visits.groups[~fit], ax=ax
        )
    save(figure, "reliability")

    train, test = gs.datasets.simulate_aav(n_validation=2000)
    results = gs.GeometricCalibrationModel(train.labels, train.probs).fit()
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")
    gs.plots.reliability_diagram(test.labels, test.probs, calibrator=results, target="ssDNA", ax=left)
    gs.plots.simplex_map(results, ax=right)
    save(figure, "plots")

    # This one needs Poppler's pdftoppm.
    with tempfile.TemporaryDirectory() as folder:
        _, _, report = next(run_examples(Path(folder)))
        command = [
            "pdftoppm",
            "-r",
            "80",
            "-singlefile",
            "-png",
            "-",
            RESULTS.parent / "images/report-first-page",
        ]
        subprocess.run(command, input=report.to_pdf(), check=True)


if __name__ == "__main__":
    main()
