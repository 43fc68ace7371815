"""What the summary says, and that class names stay text in each of its forms."""

import csv
import io
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, log_loss

import geostat as gs
from geostat.exceptions import CalibrationWarning, InputError

Model = gs.GeometricCalibrationModel
AWKWARD = ["<b>&x</b>", '=1+1,"q"', "50%_$\\emph{#}~^", "two\nlines"]


def fitted(n=1500, **options):
    data = gs.datasets.simulate(n, **options)
    return Model(data.labels, data.probs).fit(), data


def lines(table):
    return {name.strip(): cells for name, *cells in table.rows}


def test_the_metrics_agree_with_scikit_learn_and_are_marked_as_in_sample():
    results, data = fitted(A=0.5 * np.eye(2), b=[0.5, 0])
    table = results.summary().tables[3]
    for column, probs in enumerate([data.probs.to_numpy(), results.predict().to_numpy()]):
        expected = {
            "Accuracy": accuracy_score(data.labels, probs.argmax(axis=1)),
            "Log loss": log_loss(data.labels, probs),
            "Brier score": np.mean(np.sum((probs - np.eye(3)[data.labels]) ** 2, axis=1)),
            "ECE (top-label, 15 bins)": gs.metrics.calibration_error(data.labels, probs),
        }
        assert {name: lines(table)[name][column] for name in expected} == {
            name: f"{value:.4f}" for name, value in expected.items()
        }
    assert table.title == "In-sample metrics"


def test_for_the_true_model_takeuchis_correction_is_akaikes():
    metrics = lines(fitted()[0].summary().tables[3])
    optimism = float(metrics["corrected for optimism"][1]) - float(metrics["Log loss"][1])
    assert optimism == pytest.approx(6 / 1500, rel=0.15)


def test_every_row_and_floored_cell_is_accounted_for():
    data = gs.datasets.simulate(1000)
    probs = data.probs.to_numpy().copy()
    probs[:2], probs[2:5] = [0.0, 1e-7, 1 - 1e-7], np.nan
    model = Model(np.r_[0, data.labels[1:]], probs, missing="drop", groups=np.arange(1000) // 2)
    summary = model.fit().summary()
    facts = lines(summary.tables[0])
    assert facts["Rows"] == ["997 used, 3 dropped; 499 groups"]
    assert facts["Floored"] == ["2 cells raised to 5e-08"]
    assert facts["Covariance"] == ["cluster sandwich, with t(498) and F references"]
    assert lines(summary.tables[3])["Log loss"][0] == "inf"


def test_alpha_sets_the_limits_and_their_heading():
    results = fitted()[0]
    table = results.summary(alpha=0.1).tables[1]
    assert table.header[-2:] == ["[0.05", "0.95]"]
    assert lines(table)["b[1]"][-2:] == [f"{limit:.4f}" for limit in results.conf_int(0.1).loc["b[1]"]]
    with pytest.raises(InputError, match="alpha"):
        results.summary(alpha=95)


def test_a_large_map_shows_its_diagonal_and_intercepts():
    table = fitted(3000, classes=8)[0].summary().tables[1]
    assert list(lines(table)) == [name for j in range(7) for name in (f"A[{j},{j}]", f"b[{j}]")]
    assert "params has everything" in table.note


def test_warnings_are_repeated_and_separation_withholds_the_corrected_loss():
    probs = gs.datasets.simulate(100).probs.to_numpy()
    with pytest.warns(CalibrationWarning) as caught:
        summary = Model(probs.argmax(axis=1), probs).fit().summary()
    assert {f"Warning: {warning.message}" for warning in caught} <= set(summary.notes)
    assert lines(summary.tables[3])["corrected for optimism"][1] == "n/a"


@pytest.fixture(scope="module")
def awkward():
    return fitted(classes=AWKWARD)[0].summary()


def test_names_stay_text_in_html(awkward):
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(awkward._repr_html_())
    assert "b" not in tags
    assert "b[<b>&x</b>]" in texts


def test_names_stay_text_in_latex(awkward):
    latex = awkward.as_latex()
    assert r"b[50\%\_\$\textbackslash{}emph\{\#\}\textasciitilde{}\textasciicircum{}]" in latex
    assert not re.search(r"(?<!\\)[%$#_]|[<>~^]|\\emph", latex)


def test_names_stay_in_their_cell_in_csv_and_start_no_formula(awkward):
    table = list(csv.reader(io.StringIO(awkward.as_csv())))
    assert [len(line) for line in table if line[:1] == ['b[=1+1,"q"]']] == [8]
    assert not [cell for line in table for cell in line if cell.startswith(("=", "+", "@"))]


def test_a_line_break_in_a_name_does_not_break_the_text():
    summary = fitted(classes=AWKWARD[::-1])[0].summary()
    assert "\nb[two\\nlines] " in summary.as_text()
    assert str(summary) == summary.as_text()


def test_with_two_classes_the_calibration_error_is_the_events_and_is_named():
    # Risks of 0.4 and 0.6, all 25 points too high. The top label's errors cancel.
    model = gs.GeometricCalibrationModel(
        [1, 0, 1, 0], [0.4, 0.4, 0.6, 0.6], freq_weights=[150, 850, 350, 650]
    )
    rows = {row[0]: row[1:] for row in model.fit().summary().tables[-1].rows}
    assert [float(cell) for cell in rows["ECE (risk of 1, 15 bins)"]] == pytest.approx([0.25, 0], abs=1e-4)
    assert rows["Accuracy"] == ["0.6000", "0.7500"]
