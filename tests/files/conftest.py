from dataclasses import dataclass

import pytest

from geostat.cli import main


@dataclass
class Printed:
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()


@pytest.fixture
def geostat(tmp_path, monkeypatch, capsysbinary):
    """Run a command line in an empty folder, and hold it to its status."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        with pytest.raises(SystemExit) as end:
            main(line.split())
        out, err = capsysbinary.readouterr()
        assert end.value.code == status, err.decode()
        assert b"Traceback" not in err
        return Printed(out, err.decode())

    return run
