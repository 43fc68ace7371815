"""How many cases a study needs."""

from geostat.planning.certification import certification_power, certification_sample_size
from geostat.planning.concentration import (
    reliability_range,
    reliability_sample_size,
    reliability_tail_bound,
    sub_gaussian_variance,
)
from geostat.planning.pilot import identity_test_power, identity_test_sample_size, interval_sample_size
from geostat.planning.validation import sensitivity_sample_size, validation_sample_size

__all__ = [
    "certification_power",
    "certification_sample_size",
    "identity_test_power",
    "identity_test_sample_size",
    "interval_sample_size",
    "reliability_range",
    "reliability_sample_size",
    "reliability_tail_bound",
    "sensitivity_sample_size",
    "sub_gaussian_variance",
    "validation_sample_size",
]
