"""The names of the package's own code that stored bytes contain."""

import pytest

from tests.compat import stored
from tests.compat.corpus import FORMAT_1
from tests.processes import run_script


def test_every_stored_name_resolves_by_a_plain_import(tmp_path):
    # In a new process and in this order, since a pickle may import `registry` and nothing else.
    names = sorted(set().union(*map(stored.own_names, stored.fixtures())))
    script = """
        import functools, importlib, sys

        for name in sys.argv[1:]:
            module, _, qualname = name.partition(":")
            try:
                found = importlib.import_module(module)
                functools.reduce(getattr, filter(None, qualname.split(".")), found)
            except (ImportError, AttributeError) as error:
                print(name, repr(error))
    """
    assert run_script(tmp_path, script, *names).splitlines() == []


@pytest.mark.parametrize(
    ("fixture", "name"),
    [
        ("store", "snapshot:Store._revive"),
        ("sampler-pool.snapshot", "snapshot.population.sampler.worker:SamplerWorker"),
        ("replay-buffers.snapshot", "snapshot.population.replay.buffer:"),
        ("policy-map-recipes.pickle", "snapshot.population.policies.mapping:"),
        ("records.pickle", "snapshot.store:Store._revive"),
        ("replay-buffer.pickle", "snapshot.population.replay.local:Address"),
        ("bytecode-carried-rules.pickle", "registry.rules:Adapter"),
    ],
    ids=["header", "actor class", "rule", "pickled header", "method", "pickle", "nested pickle"],
)
def test_names_are_found_wherever_they_lie(fixture, name):
    assert name in stored.own_names(FORMAT_1 / fixture)


def test_bytecode_is_only_in_fixtures_that_say_so():
    for path in stored.fixtures():
        assert stored.contents_of(path).has_bytecode == path.name.startswith("bytecode"), path
