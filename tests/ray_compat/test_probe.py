"""A Ray that lacks a name is refused by that name, or is served in another way."""

import time

import pytest
import ray
from ray._private import state

import snapshot
from snapshot.ray_compat import probe, ref_scope
from tests.actors.subjects import Box, PlainBox, eventually, get, inside
from tests.processes import run_script

USE = """
import ray, snapshot, sys
{change}
for use in (lambda: snapshot.actor, lambda: snapshot.save(1, "file"), lambda: snapshot.SamplerPool):
    try:
        use()
    except snapshot.SnapshotError as error:
        print(error)
"""


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (
            "del ray.actor.ActorHandle._serialization_helper",
            "ray.actor.ActorHandle._serialization_helper has moved",
        ),
        (
            "sys.modules['ray._common.utils'] = None",
            "ray._common.utils.resources_from_ray_options has moved",
        ),
        ("ray.__version__ = '2.48.0'", "it is too old"),
    ],
    ids=["method", "module", "version"],
)
def test_each_first_use_says_what_is_wrong_and_what_to_do(change, reason, tmp_path):
    errors = run_script(tmp_path, USE.format(change=change)).splitlines()
    version = "2.48.0" if "2.48" in change else ray.__version__
    assert len(errors) == 3
    for error in errors:
        assert error.startswith(f"Ray {version} is not supported: {reason}.")
        assert "pip install" in error


def test_a_name_that_is_not_there_is_missed_in_every_kind_of_place(monkeypatch):
    for place in probe.NAMES:
        monkeypatch.setitem(probe.NAMES, place, "no_such_name")
        assert probe._missing_from(place) == ["no_such_name"]


def test_a_running_method_is_named_without_the_newer_call(cluster, monkeypatch, tmp_path):
    monkeypatch.delattr(state.GlobalState, "_get_all_task_events", raising=False)
    assert probe._objection.__wrapped__(of_tune=False) is None
    box = PlainBox.remote()
    inside(box, lambda _: None)
    box.apply.remote(lambda _: time.sleep(1000))
    with pytest.raises(snapshot.BusyError, match="apply"):
        snapshot.save(box, tmp_path / "file", timeout=3)
    ray.kill(box)


@pytest.mark.parametrize("watch", [ref_scope.when_out_of_scope, ref_scope.poll_for])
def test_a_ref_is_in_scope_while_another_process_holds_it(watch, cluster):
    class Holder:
        """Keeps a ref, as a lifeline does."""

    def watched():
        holder = Holder()
        holder.ref = ray.put(b"")
        watch(holder.ref, holder, ended.append)
        return holder

    def is_passed_over():
        """Two refs that are dropped later end first."""
        for _ in range(2):
            later = watched().ref.binary()
            eventually(lambda later=later: later in ended)
        return key not in ended

    ended = []
    holder = watched()
    key = holder.ref.binary()
    box = Box.remote(refs=[holder.ref])
    del holder
    assert is_passed_over()
    assert ray.get(get(box, "refs")) == [b""]
    assert is_passed_over()
    box.set.remote(refs=None)
    eventually(lambda: key in ended)
