"""Covariates and follow-up are read from a file as they would be from a data frame."""

import numpy as np
import pandas as pd
import pytest

import geostat as gs
from geostat.exceptions import InputError
from geostat.files.columns import Roles
from geostat.files.opening import open_table, table_of_frame
from geostat.files.samples import read_predictions
from geostat.inputs.covariates import level_codes
from geostat.inputs.sample import read_sample

RNG = np.random.default_rng(0)
N = 300
CASES = pd.DataFrame(
    {
        "y": RNG.integers(0, 2, N),
        "p_1": RNG.uniform(0.1, 0.9, N).round(3),
        "age": np.where(np.arange(N) == 4, np.nan, RNG.uniform(20, 90, N).round(1)),
        "sex": RNG.choice(["male", "female", None], N),
        "smokes": RNG.random(N) < 0.3,
        "site": RNG.choice([10.0, 9.0, np.nan], N),
        "ward": RNG.choice(["007", "010"], N),
    }
)
COHORT = pd.DataFrame(
    {
        "years": RNG.exponential(6, N).round(2),
        "status": RNG.integers(0, 3, N),
        "site": RNG.choice(["a", "b"], N),
        **dict(zip(["p_0", "p_1", "p_2"], RNG.dirichlet([4, 4, 4], N).T, strict=True)),
    }
)


@pytest.fixture
def saved(tmp_path):
    def write(frame, name="p.csv"):
        path = tmp_path / name
        if name == "frame":
            return table_of_frame(frame, name)
        if name.endswith("jsonl"):
            frame.to_json(path, orient="records", lines=True)
        elif name.startswith("german"):
            frame.to_csv(path, sep=";", decimal=",", index=False)
        else:
            getattr(frame, f"to_{path.suffix[1:].replace('xlsx', 'excel')}")(path, index=False)
        return open_table(path)

    return write


@pytest.mark.parametrize("name", ["p.csv", "german.csv", "p.jsonl", "p.parquet", "p.xlsx", "frame"])
def test_covariates_are_those_of_the_data_frame_in_every_format(saved, name):
    roles = Roles("y", covariates=["age", "sex", "smokes", "ward"], factors="site")
    found = read_predictions(saved(CASES, name), roles).covariates
    expected = read_sample(
        CASES["y"], CASES["p_1"], covariates=CASES.iloc[:, 2:], factors=["site"]
    ).covariates
    np.testing.assert_array_equal(found["age"], CASES["age"])
    for factor in ("sex", "smokes", "site", "ward"):
        assert found[factor].tolist() == expected[factor].tolist()
        assert found[factor].categories.tolist() == expected[factor].categories.tolist()


def test_a_word_among_many_numbers_is_placed_and_among_few_is_a_level(saved):
    frame = CASES.astype({"age": object, "site": object})
    frame.loc[5, ["age", "site"]] = "unknown"
    with pytest.raises(InputError, match=r"line 7, column 'age' holds 'unknown'.*factors="):
        read_predictions(saved(frame), Roles("y", covariates="age"))
    levels = read_predictions(saved(frame), Roles("y", covariates="site")).covariates["site"].categories
    assert set(levels) == {"9", "10", "unknown", "(missing)"}


@pytest.mark.parametrize(
    ("status", "options", "columns"),
    [
        ([0, 1, 2], {}, ["p_0", "p_1", "p_2"]),
        ([0, 1, 2], {"event": "2"}, ["p_2"]),
        ([0, 1, 2], {"event": "1", "censoring_by": "site"}, ["p_1"]),
        ([False, True, True], {}, ["p_1"]),
        ([1, 0, 0], {"censored_as": "1"}, ["risk"]),
        (["Alive", "dead", "dead"], {"censored_as": "alive"}, ["risk"]),
    ],
)
def test_a_status_and_a_time_give_the_librarys_weights(saved, status, options, columns):
    frame = COHORT.assign(status=np.array(status)[COHORT["status"]], risk=COHORT["p_1"])
    probs = "risk" if columns == ["risk"] else None
    roles = Roles("status", probs, follow_up="years", horizon=5, **options)
    found = read_predictions(saved(frame[["years", "status", "site", *columns]]), roles)
    outcome = gs.censored(
        frame["years"],
        frame["status"],
        5,
        event=int(options["event"]) if "event" in options else None,
        censored_as=status[0],
        by=frame["site"] if "censoring_by" in options else None,
    )
    expected = read_sample(outcome, frame[columns].to_numpy(), allow_censored=True)
    np.testing.assert_allclose(found.weights, expected.weights)
    np.testing.assert_allclose(found.probs, expected.probs)
    assert found.labels.tolist() == expected.labels.tolist()


@pytest.mark.parametrize(
    ("change", "roles", "message"),
    [
        ({"years": -1}, {}, "p.csv, line 7 has the time -1"),
        ({"years": np.nan}, {"missing": "drop"}, "p.csv, line 7 has no time"),
        ({"status": np.nan}, {}, "p.csv, line 7 has no status"),
        ({}, {"horizon": 500}, "no case that was followed to the horizon"),
        ({}, {"horizon": None}, "go together"),
        ({}, {"probs": "p_1"}, "probabilities are of one event"),
        ({}, {"covariates": "years"}, "part of the outcome"),
        ({"status": np.nan}, {"follow_up": None, "horizon": None}, "line 7.*biases the result.*follow_up="),
    ],
)
def test_a_mistake_in_the_follow_up_names_its_place_and_cause(saved, change, roles, message):
    frame = COHORT.astype({"status": float})
    frame.loc[frame["years"].idxmax(), "status"] = 0
    for column, value in change.items():
        frame.loc[5, column] = value
    with pytest.raises(InputError, match=message):
        read_predictions(saved(frame), Roles("status", **{"follow_up": "years", "horizon": 5} | roles))


@pytest.mark.filterwarnings("ignore:The map reverses")
def test_numbers_that_cannot_be_read_are_never_taken_for_levels(saved):
    frame = CASES.assign(income=[f"{1000 * (k % 5 + 1):,}" for k in range(N)])
    with pytest.raises(InputError, match=r"line 2, column 'income' holds '1,000'.*thousands"):
        read_predictions(saved(frame), Roles("y", covariates="income"))
    frame = CASES.assign(visits=RNG.integers(0, 3, N))
    fitted = (
        gs.GeometricCalibrationModel(frame["y"], frame[["p_1"]], covariates=frame[["visits"]])
        .fit()
        .calibrator
    )
    frame = frame.assign(visits=frame["visits"].astype(object).where(frame.index != 5, "many"))
    with pytest.raises(InputError, match="line 7, column 'visits' holds 'many'"):
        read_predictions(saved(frame), Roles("y").for_saved(fitted), fitted._schema)


def test_a_level_is_the_same_however_its_accents_are_encoded(saved):
    sample = read_predictions(saved(CASES.assign(city="Zu\u0308rich")), Roles("y", covariates="city"))
    assert set(level_codes(sample.covariates["city"], ["Bern", "Z\u00fcrich"])) == {1}
