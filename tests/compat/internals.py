"""What today's code can write. No other file of this folder uses the package's private names."""

import importlib
import sys

import snapshot
from registry import index


def constructors():
    assert snapshot.save  # Public names load on first use, and this one brings the codec.
    return {name for name in vars(sys.modules["_snapshot_stream"]) if not name.startswith("__")}


def built_in_adapters():
    """Their keys. Imports every library that has one."""
    for name in snapshot.__all__:
        getattr(snapshot, name)
    for library in list(index._libraries.values()):
        # Only tests/ecosystem has pymoo, whose adapter only warns. torchrl changes how processes
        # start, so tests/libraries/torchrl_checks.py loads its fixture.
        if not library.startswith(("pymoo", "torchrl")):
            importlib.import_module(library)
    index.wake()
    return {key for key in index._rules if key.startswith("snapshot.")}
