import json
from dataclasses import dataclass

import numpy as np
import pytest

import snapshot
from snapshot.cli import main
from tests.inspection.subjects import Box
from tests.storage.conftest import local, place, s3, s3_port  # noqa: F401


@dataclass
class Result:
    out: str
    err: str

    @property
    def json(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(self.out, parse_constant=refuse)

    def line(self, word):
        """The words of the one line that has this word."""
        (line,) = (line.split() for line in self.out.splitlines() if word in line.split())
        return " ".join(line)


@pytest.fixture
def run(capsys, monkeypatch):
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as exit:
            main([str(each) for each in arguments])
        result = Result(*capsys.readouterr())
        assert exit.value.code == status, result
        return result

    return run


@pytest.fixture
def saved(tmp_path):
    def save(value, name="run.snapshot", **options):
        snapshot.save(value, tmp_path / name, **options)
        return tmp_path / name

    return save


def weights(step):
    return np.random.default_rng(step).standard_normal(1000)


def fill(url, rewards=(1.0, 5.0, 2.0)):
    """Steps 0, 10, 20 and so on."""
    store = snapshot.Store(url)
    for number, reward in enumerate(rewards):
        run = Box(weights=weights(number), fixed=np.arange(3), number=number)
        store.save(run, 10 * number, metadata={"reward": reward})
    return store
