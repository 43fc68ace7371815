import numpy as np
import pytest

import geostat as gs
from geostat.deferral import fit_neutral_zone
from geostat.exceptions import InputError

RNG = np.random.default_rng(0)
CONFIDENCE = RNG.random(20_000)
RIGHT = RNG.random(20_000) < CONFIDENCE


def test_only_answers_that_are_surely_right_are_kept():
    zone = gs.calibrate_and_certify(RIGHT, CONFIDENCE, alpha=0.1, automate=[True]).zone
    kept = ~zone.defer(CONFIDENCE)
    # Above a confidence of t, the error is (1 - t) / 2.
    assert 0.8 < CONFIDENCE[kept].min() < 0.85
    assert RIGHT[kept].mean() > 0.9
    assert (zone.alpha, zone.automate) == (0.1, (True,))


def test_a_summary_says_how_many_cases_are_decided_as_each_class():
    zone = fit_neutral_zone(RIGHT, CONFIDENCE, alpha=0.1)
    decided = zone.decide(CONFIDENCE).tolist()
    for name in (0, 1):
        assert f"{decided.count(name):,} as {name}" in zone.summary().notes[-1]
    assert "automate=" in zone.summary().notes[-1]


def test_the_listed_classes_have_one_threshold_and_all_of_delta():
    probs = np.repeat(0.01 + 0.97 * np.eye(3), [30, 29, 500], axis=0)
    labels = [0] * 30 + [1] * 29 + [0] * 500
    zone = fit_neutral_zone(labels, probs, automate=[1, 0])
    assert zone.decide(np.eye(3)).tolist() == [0, 1, None]
    assert not fit_neutral_zone(labels[1:], probs[1:], automate=[0, 1]).certified


def test_listing_every_class_changes_no_decision():
    zones = (fit_neutral_zone(RIGHT, CONFIDENCE, alpha=0.1, automate=names) for names in (None, [0, 1]))
    assert len({zone.threshold for zone in zones}) == 1


def test_an_alpha_for_each_class_needs_only_the_listed_ones():
    short = fit_neutral_zone(RIGHT, CONFIDENCE, alpha={True: 0.1}, automate=[True])
    assert short == fit_neutral_zone(RIGHT, CONFIDENCE, alpha={True: 0.1, False: None})


def test_it_survives_saving_sql_and_recertifying(in_sql, applied):
    data = gs.datasets.simulate(2000, classes=["a", "b", "c"], spread=4.0)
    zone = fit_neutral_zone(data.labels, data.probs, alpha=0.1, automate=["c", "a"])
    expected = zone.decide(data.probs).tolist()
    assert set(expected) == {"a", "c", None}
    assert in_sql(zone, data.probs)["decision"].tolist() == expected
    assert applied(zone, data.probs)["decision"].tolist() == expected
    assert zone._recertify(gs.inputs.sample.read_sample(data.labels, data.probs), None) == zone


def test_every_guarantee_says_that_it_takes_the_labels_as_true():
    rules = [
        fit_neutral_zone(RIGHT, CONFIDENCE),
        gs.decisions.fit_triage(RIGHT, CONFIDENCE, min_ppv=0.9),
        gs.deferral.fit_prediction_sets(RIGHT, CONFIDENCE),
    ]
    assert all("only agreement with that model" in " ".join(rule.summary().notes) for rule in rules)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"automate": []}, "lists no class"),
        ({"automate": True}, r"a list of classes, such as \[1\]"),
        ({"automate": ["right"]}, "not one of the classes"),
        ({"automate": [1], "alpha": {0: 0.1, 1: 0.1}}, "Make them agree"),
        ({"automate": [1], "method": "plugin", "deferral_rate": 0.2}, "Give only one"),
    ],
)
def test_a_list_that_cannot_be_honoured_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit_neutral_zone([0, 1], [0.2, 0.8], **options)


def test_a_summary_says_that_its_share_automated_is_not_of_all_cases():
    text = " ".join(str(fit_neutral_zone(RIGHT, CONFIDENCE, alpha=0.1, automate=[True])).split())
    assert f" {np.sum(CONFIDENCE > 0.5):,} " in text
    assert "cases so predicted" in text
    assert "The table leaves those out" in text


def test_an_evaluation_says_that_its_error_with_no_deferral_is_not_that_of_keeping_every_answer():
    found = fit_neutral_zone(RIGHT, CONFIDENCE, alpha=0.1, automate=[True]).evaluate(RIGHT, CONFIDENCE)
    # Half of the answers are wrong, but calling the likelier of right and wrong errs for a quarter.
    assert found.overall_error.estimate == pytest.approx(0.25, abs=0.01)
    assert "if all were kept" in found.summary().notes[0]
    assert not fit_neutral_zone(RIGHT, CONFIDENCE, alpha=0.1).evaluate(RIGHT, CONFIDENCE).summary().notes
