"""`make test-fast` runs the tests that are not marked `slow`. None of those may start Ray."""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

SLOW_FIXTURES = {"cluster", "no_cluster", "s3_port"}
LIBRARIES = Path(__file__).parent / "libraries"

STARTED_RAY = (
    "This test started Ray, which `make test-fast` does without. Mark it `@pytest.mark.slow`, "
    "or give it the `cluster` or the `no_cluster` fixture, which imply that mark."
)


def pytest_itemcollected(item):
    if SLOW_FIXTURES.intersection(item.fixturenames) or item.path.is_relative_to(LIBRARIES):
        item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    with _ray_only_if_slow(item):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    with _ray_only_if_slow(item):
        return (yield)


@contextmanager
def _ray_only_if_slow(item):
    """Whichever process starts a cluster, Ray first makes a folder for it under RAY_TMPDIR."""
    if item.get_closest_marker("slow"):
        yield
        return
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("RAY_TMPDIR", folder)
        try:
            yield
        finally:
            if os.listdir(folder):
                if "ray" in sys.modules:
                    sys.modules["ray"].shutdown()
                pytest.fail(STARTED_RAY, pytrace=False)
