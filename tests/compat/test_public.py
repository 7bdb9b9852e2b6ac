"""The package's own functions, classes, records and errors, as values."""

import datetime
import os
import pkgutil

import pytest

import registry
import snapshot
from tests.compat.corpus import load, unpickle

pytestmark = pytest.mark.parametrize("read", [load, unpickle])

PROBLEM = snapshot.Problem("members[0].link", "socket.socket", "a reason")


def test_public_code(read):
    code = read("public-code")
    assert len(code) == 34
    assert code == {name: pkgutil.resolve_name(name) for name in code}


def test_records(read):
    info = read("records")["info"]
    assert type(info) is snapshot.SnapshotInfo
    assert (info.id, info.step, info.metadata) == (2, 5, {"loss": 0.5})
    assert info.created == datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC)
    assert (info.total_bytes, info.written_bytes, info.losses) == (30, 20, (PROBLEM,))
    actor = snapshot.ActorInfo("members[0]", "Member", {"num_cpus": 1}, 10, "cut", "league")
    assert info.actors == (actor,)


def test_errors(read):
    graph = read("records")
    error = graph["unserializable"]
    assert type(error) is snapshot.UnserializableError
    assert (error.problems, error.losses) == ((PROBLEM,), (PROBLEM, PROBLEM))
    kinds = [snapshot.SnapshotError, snapshot.BusyError, snapshot.CorruptError]
    kinds += [snapshot.RestoreError, snapshot.SnapshotWarning, registry.Refusal]
    assert [(type(one), str(one)) for one in graph["errors"]] == [(k, "a message") for k in kinds]


def test_a_store_keeps_its_place_and_its_limits(read, working_directory):
    store = read("records")["store"]
    for step, loss in [(10, 3), (11, 1), (12, 4), (13, 2)]:
        store.save(step, step, metadata={"loss": loss})
    assert os.path.samefile(store.path, "store")
    assert [info.step for info in store.list()] == [10, 11, 13]
