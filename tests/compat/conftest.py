import pytest


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """The paths that the fixtures hold lead here."""
    monkeypatch.chdir(tmp_path)
