"""The map: its formula, its coefficients and their tests."""

from functools import partial

from geostat import plots
from geostat.calibrators import GeometricCalibrator, TemperatureCalibrator
from geostat.model import GeometricCalibrationResults
from geostat.report.charts import Draw, chart
from geostat.report.content import Block, Text
from geostat.report.study import Study
from geostat.tables import Table, number

_MOST_COEFFICIENTS = 20


def the_map(study: Study) -> list[Block]:
    calibrator, results = study.calibrator, study.results
    if calibrator is None:
        return [Text("No calibrator was fitted or applied.")]
    if not isinstance(calibrator, GeometricCalibrator):
        text = f"A saved {type(calibrator).__name__} was applied; calibrator.json holds it."
        if isinstance(calibrator, TemperatureCalibrator):
            text += f" Its temperature is {number(calibrator.temperature)}."
        return [Text(text)]
    if study.test.event is not None and len(calibrator.classes) == 2:
        return _of_two_classes(study, calibrator, study.test.event)
    blocks: list[Block] = [
        Text("z = log(p / p_ref),    q = softmax(A z + b, 0)", "formula"),
        Text(_reading(calibrator)),
        *(_saved_coefficients(calibrator) if results is None else _fitted(results, study)),
    ]
    panels: list[Draw] = (
        []
        if results is None or not results.df_model
        else [partial(plots.coefficients, results, alpha=study.settings.tail)]
    )
    panels += [partial(plots.simplex_map, calibrator)] * (len(calibrator.classes) == 3)
    if panels:
        blocks.append(chart("How far the map is from the identity.", *panels, across=len(panels)))
    return blocks


def _of_two_classes(study: Study, calibrator: GeometricCalibrator, event: int) -> list[Block]:
    shift = calibrator.b[0] * (-1 if calibrator.reference == calibrator.classes[event] else 1)
    formula = (
        f"logit(calibrated risk) = {number(calibrator.A[0, 0])} logit(risk) {'-+'[int(shift >= 0)]} "
        f"{number(abs(shift))}"
    )
    text = (
        f"The risk is that of {calibrator.classes[event]}. A slope of 1 and an intercept of 0 change "
        "nothing; a positive intercept raises the risks."
    )
    blocks: list[Block] = [Text(formula, "formula"), Text(text + _floor(calibrator))]
    return blocks + ([] if study.results is None else _fitted(study.results, study))


def _fitted(results: GeometricCalibrationResults, study: Study) -> list[Block]:
    summary = results.summary(study.settings.tail)
    tables = [table for table in summary.tables if not table.title.startswith("In-sample")]
    notes = [note for note in summary.notes if not note.startswith("Warning")]
    if results.cov_type is None:
        notes = [
            "The regularized fit shrinks the map by strengths chosen from the same cases, so Wald intervals "
            "and tests would not hold their level, and none are given. 'Calibration and discrimination' has "
            "intervals for what the map achieves."
        ]
        if study.settings.fit == "auto":
            notes.append(
                "It was used because the fit part cannot give sound intervals on a full map: it has too few "
                "informative cases for the classes, or collinear scores, or there are over 20 classes."
            )
    if len(results.params) > _MOST_COEFFICIENTS and study.settings.fit not in ("scalar", "temperature"):
        tables = [table for table in tables if not table.title.startswith("Coefficients")]
        notes.append(
            f"The {len(results.params):,} coefficients are plotted below, and listed in report.json."
        )
    return [*tables, Text(" ".join(notes), "note")]


def _reading(calibrator: GeometricCalibrator) -> str:
    text = (
        "The classifier's probabilities p become log-ratios z against the reference class, "
        f"{calibrator.reference!r}. The matrix A and the vector b move them, and the softmax, with 0 for the "
        "reference, gives the calibrated probabilities q. A = I and b = 0 change nothing."
    )
    return text + _floor(calibrator)


def _floor(calibrator: GeometricCalibrator) -> str:
    text = ""
    if calibrator.scale == "logit":
        text += " The inputs are logits, whose softmax is p."
    elif calibrator.floor:
        which = (
            "zeros are raised to at most"
            if calibrator.floor_zeros_only
            else "smaller probabilities are raised to"
        )
        text += f" First, {which} {calibrator.floor:.3g}."
    return text + (
        f" Then {calibrator.smoothing:.3g} is added to every entry of p." if calibrator.smoothing else ""
    )


def _saved_coefficients(calibrator: GeometricCalibrator) -> list[Block]:
    note = "A saved map holds no covariance; its intervals are in the report that made it."
    others = [str(name) for name in calibrator.classes if name != calibrator.reference]
    if len(others) > 5:
        return [
            Text(
                f"The map has {len(others) * (len(others) + 1):,} coefficients, which calibrator.json holds. "
                f"{note}"
            )
        ]
    rows = [
        [name, *map(number, line), number(b)]
        for name, line, b in zip(others, calibrator.A, calibrator.b, strict=True)
    ]
    return [Table("Coefficients", ["", *(f"A[., {name}]" for name in others), "b"], rows, note=note)]
