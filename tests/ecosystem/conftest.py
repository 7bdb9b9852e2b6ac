import os

import pytest

os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy")


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.slow)
    # A row says "exact" only if the save warns of nothing.
    item.add_marker(pytest.mark.filterwarnings("error::snapshot.SnapshotWarning"))
