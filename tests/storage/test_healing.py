"""A store heals from good copies of its chunks, and says what has none."""

import random
import subprocess
import sys
import warnings

import numpy as np
import pytest
import ray

import snapshot
from tests.processes import environment
from tests.runs.subjects import Counted
from tests.storage.places import KIB, load, noise, save


def state(step, frozen=None):
    frozen = np.random.default_rng(0).random(100_000) if frozen is None else frozen
    return {"frozen": frozen, "w": np.full(1000, float(step))}


def largest_pack(place):
    files = place.files()
    return max(place.names(".pack"), key=files.get)


FAULTS = {
    "altered": lambda place, name: place.flip(name),
    "cut off": lambda place, name: place.write(name, place.read(name)[:-5000]),
    "missing": lambda place, name: place.delete(name),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_live_run_heals_every_snapshot_and_names_the_harm(place, fault):
    store = snapshot.Store(place.url)
    for _ in range(3):
        store.save(state(0), None)
    name = largest_pack(place)
    whole = place.read(name)
    FAULTS[fault](place, name)
    harmed = r"\['frozen'\]" if fault == "altered" else ""
    with pytest.warns(snapshot.SnapshotWarning, match=f"Healed {harmed}.* in 3 snapshots"):
        store.save(state(0))
    assert place.read(name) == whole
    with warnings.catch_warnings(action="error"):
        store.save(state(0))
    assert not [name for name in place.files() if name.startswith("damaged/")]
    assert str(store.repair()) == "Every snapshot is whole."


@pytest.mark.parametrize("compress", [(True, False), (False, True)])
def test_repair_takes_a_copy_that_is_stored_in_another_way(local, compress):
    frames = np.arange(300_000, dtype=np.int64) // 50
    for flag, value in zip((compress[0], True, compress[1]), (frames, 0, frames), strict=True):
        snapshot.Store(local.url, compress=flag).save([value])
    local.flip(local.names(".pack")[0])
    report = snapshot.Store(local.url).repair()
    assert [harm.step for harm in report.healed] == [0] and not report.lost
    assert np.array_equal(snapshot.Store(local.url).load(0)[0], frames)


def test_repair_says_what_is_lost_and_select_rescues_the_rest(local):
    store = snapshot.Store(local.url)
    for step in range(3):
        store.save(state(step))
    local.flip(largest_pack(local))
    local.flip(local.names(".manifest")[0], 130)
    report = store.repair()
    assert [(harm.id, harm.paths) for harm in report.lost] == [
        (1, ("",)),
        (2, ("['frozen']",)),
        (3, ("['frozen']",)),
    ]
    assert "No good copy is left of ['frozen'] in 2 snapshots (step 1, step 2)" in str(report)
    assert store.load(select="['w']")[0] == 2
    with pytest.raises(snapshot.CorruptError, match="`snapshot repair` says"):
        store.load_or(dict)

    command = [sys.executable, "-m", "snapshot", "repair", local.url]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, f"{report}\n")


def test_a_snapshot_of_which_nothing_loads_is_not_called_healed(local):
    store = snapshot.Store(local.url)
    for step in range(2):
        # Of another length each time, or one stream might be a patch of the other.
        store.save({**state(0), "step": "x" * (5 + step)})
    local.delete(largest_pack(local))
    report = r"in 1 snapshot \(step 1\).\nNothing can be loaded of 1 snapshot \(step 0\)"
    with pytest.warns(snapshot.SnapshotWarning, match=report):
        store.save({**state(0), "step": "x" * 6})
    assert store.load(1)["step"] == "x" * 6


def test_a_resume_heals_from_an_older_copy(local):
    store = snapshot.Store(local.url)
    for value in (state(0), 0, state(2)):
        store.save(value)
    local.flip(local.names(".pack")[-1])
    with pytest.warns(snapshot.SnapshotWarning, match="It is healed now"):
        assert store.load_or(dict)["w"][0] == 2


def test_random_faults_heal_to_the_very_bytes(local):
    dice, store = random.Random(0), local.store()
    blobs = [noise(300 * KIB), b"compressible " * 40_000, noise(2000, 1)]
    for parts in (blobs, [b"other"], blobs):
        save(store, *parts)
    before = {name: local.read(name) for name in local.names(".pack")}
    for _ in range(20):
        name = dice.choice([min(before), max(before)])
        data, at = bytearray(before[name]), dice.randrange(len(before[name]))
        data[at : at + 4096] = bytes(byte ^ 1 for byte in data[at : at + 4096])
        local.write(name, data)
        outcome = store.heal()
        assert outcome.healed and not outcome.lost
        assert {name: local.read(name) for name in local.names(".pack")} == before
    assert load(store.open(0)) == blobs and local.leftovers() == []


@pytest.mark.usefixtures("cluster")
def test_known_damage_starts_no_actor_and_is_named_inside_one(local):
    def scramble(self):
        self.weights[:] = self.rng.random(len(self.weights))

    store, members = snapshot.Store(local.url), [Counted.remote(0, 100_000)]
    ray.get(members[0].__ray_call__.remote(scramble))
    for _ in range(4):
        store.save(members)
    local.flip(largest_pack(local))
    before = len(ray._private.state.actors())
    with pytest.raises(snapshot.CorruptError, match="no whole snapshot"):
        store.load_or(list)
    assert len(ray._private.state.actors()) == before + 1
    assert {harm.paths for harm in store.repair().lost} == {("[0].weights",)}


def test_manifests_that_are_gone_while_their_data_is_there_are_warned_of(place):
    store = snapshot.Store(place.url)
    for step in range(3):
        store.save(state(step))
    with store._open.begin() as draft, warnings.catch_warnings(action="error"):
        draft.write_handle.write([[noise(KIB)]])
        store.load_or(dict)
    for name in place.names(".manifest")[1:]:
        place.delete(name)
    with pytest.warns(snapshot.SnapshotWarning, match="up to id 3.*resumes from step 0"):
        store.load_or(dict)


def test_the_packs_of_an_append_only_history_are_merged(local):
    store, history = local.store(keep_last=1), []
    for step in range(150):
        history.append(noise(4 * KIB, step))
        stored = save(store, *history)
        assert len(stored.summary.packs) <= 14
    assert load(stored) == history and local.size() < 1.1 * 150 * 4 * KIB
