"""Tests of calibration that need no bins, for any classifier's probabilities."""

from geostat.diagnostics.audit import SubgroupAudit, subgroup_audit
from geostat.diagnostics.cumulative import CumulativeTest, cumulative_test
from geostat.diagnostics.kernel import KernelTest, kernel_test

__all__ = [
    "CumulativeTest",
    "KernelTest",
    "SubgroupAudit",
    "cumulative_test",
    "kernel_test",
    "subgroup_audit",
]
