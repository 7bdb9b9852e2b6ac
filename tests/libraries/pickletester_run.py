"""Runs the round-trip tests of CPython's `test.pickletester` on the codec, in a process of its own.

Each is run on plain pickle first. Prints, as JSON, how each of those that passed ends here.
"""

import importlib.util
import json
import pickle
import sys
import unittest

from snapshot import RestoreError
from tests.codec.trips import loaded, stored


def import_pickletester(folder):
    """With the `test.support` that it came with."""
    spec = importlib.util.spec_from_file_location(
        "test", f"{folder}/__init__.py", submodule_search_locations=[folder]
    )
    sys.modules["test"] = importlib.util.module_from_spec(spec)
    return importlib.import_module("test.pickletester")


class ThroughPickle:
    pickler, unpickler = pickle.Pickler, pickle.Unpickler

    def dumps(self, value, protocol=None, **options):
        return pickle.dumps(value, protocol, **options)

    def loads(self, data, **options):
        return pickle.loads(data, **options)


class ThroughSnapshot(ThroughPickle):
    """The tests also look at pickle's opcodes and errors, so they get its bytes. Loading those
    gives what the codec made of the same value, at the same moment."""

    trips = 0

    def setUp(self):
        super().setUp()
        self.saved = {}

    def dumps(self, value, protocol=None, **options):
        data = super().dumps(value, protocol, **options)
        if "buffer_callback" not in options:
            self.saved[data] = stored(value)
        return data

    def loads(self, data, **options):
        if options or type(data) is not bytes or data not in self.saved:
            return super().loads(data, **options)
        self.trips += 1
        try:
            return loaded(*self.saved[data])
        except RestoreError as error:
            raise error.__cause__ or error from None


def run(case):
    case.run(result := unittest.TestResult())
    return "".join(text for _, text in result.errors + result.failures)


def main(folder):
    tester = import_pickletester(folder)
    tester.protocols = [pickle.HIGHEST_PROTOCOL]
    control, ours = (
        type("Tests", (through, tester.AbstractPickleTests, unittest.TestCase), {})
        for through in (ThroughPickle, ThroughSnapshot)
    )
    outcomes = {}
    for name in unittest.TestLoader().getTestCaseNames(ours):
        if not run(control(name)):
            failure = run(case := ours(name))
            if failure or case.trips:
                outcomes[name] = failure
    print(json.dumps(outcomes))
