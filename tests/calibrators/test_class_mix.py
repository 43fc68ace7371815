import numpy as np
import pytest

import geostat as gs
from geostat.calibrators import GeometricCalibrator, shift_prevalence
from geostat.exceptions import CalibrationWarning, InputError

LABELS, RISKS = [0, 0, 0, 1, 0, 1, 1, 0], np.linspace(0.1, 0.8, 8)
SAME = GeometricCalibrator(A=[[1.0]], b=[0.0], classes=["well", "ill"])
FITS = {
    "geometric": lambda *rows, **options: gs.GeometricCalibrationModel(*rows, **options).fit().calibrator,
    "temperature": gs.calibrators.fit_temperature,
    "platt": gs.calibrators.fit_platt,
    "isotonic": gs.calibrators.fit_isotonic,
}


@pytest.mark.filterwarnings("ignore::geostat.exceptions.CalibrationWarning")
@pytest.mark.parametrize("kind", FITS)
def test_a_saved_map_records_the_mix_that_it_was_fitted_for(kind, tmp_path):
    for options, share in [({}, 3 / 8), ({"prevalence": {1: 0.1}}, 0.1)]:
        gs.save(FITS[kind](LABELS, RISKS, **options), tmp_path / "map.json")
        assert gs.load(tmp_path / "map.json").prevalence == pytest.approx((1 - share, share))


def test_moving_a_map_to_the_mix_that_it_is_for_changes_nothing():
    moved = shift_prevalence(SAME, {"ill": 0.5}, {"ill": 0.1})
    assert shift_prevalence(moved, None, {"ill": 0.1}).predict([0.5]) == pytest.approx([0.1])


def test_moving_a_map_twice_from_one_source_is_a_warning():
    moved = shift_prevalence(SAME, {"ill": 0.5}, {"ill": 0.1})
    with pytest.warns(CalibrationWarning, match="10.0% of 'ill', but source says 50.0%.*moves it twice"):
        shift_prevalence(moved, {"ill": 0.5}, {"ill": 0.1})


def test_a_map_that_records_no_mix_needs_a_source():
    with pytest.raises(InputError, match="Give that mix as source"):
        shift_prevalence(SAME, None, {"ill": 0.1})
