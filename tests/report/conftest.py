import pytest

import geostat as gs


@pytest.fixture
def study(tmp_path):
    def run(frame, plan="", **options):
        (tmp_path / "plan.toml").write_text(plan)
        return gs.validate(frame, label="label", plan=tmp_path / "plan.toml", progress=False, **options)

    return run
