"""Where the fixtures are, and how a test opens one of format 1."""

import pickle
import sys
from pathlib import Path

import pytest

import snapshot

FIXTURES = Path(__file__).with_name("fixtures")
FORMAT_1 = FIXTURES / "format-1"

HERE = "/proc/self/cwd"
"""Paths are saved as absolute. Under this one they lead to the loader's working directory."""

RUNS_BYTECODE = sys.implementation.cache_tag == "cpython-311"


def load(name):
    return snapshot.load(FORMAT_1 / f"{name}.snapshot", restore_rng=False)


def unpickle(name):
    return pickle.loads((FORMAT_1 / f"{name}.pickle").read_bytes())


def given_bytecode(name):
    """Gives a test the loaded snapshot. Any other Python must refuse it instead."""

    def decorate(check):
        def test():
            if RUNS_BYTECODE:
                check(load(name))
                return
            with pytest.raises(snapshot.RestoreError, match=r"bytecode of Python cpython-3\.11"):
                load(name)

        return test

    return decorate
