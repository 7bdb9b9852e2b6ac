"""With `redundancy=True`, one bad sector in a pack loses nothing."""

import random

import numpy as np
import pytest

import snapshot
from tests.storage.places import MIB


def state(step):
    rng = np.random.default_rng(step)
    frozen, frames = np.random.default_rng(0).random(600_000), np.arange(200_000) // (step + 50)
    return {"frozen": frozen, "frames": frames, "weights": rng.random(30_000), "step": step}


def is_state(value, step):
    return all(np.array_equal(value[key], each) for key, each in state(step).items())


def spoil(data, dice):
    """A flipped bit or a zeroed sector, aligned or not, and often where data and parity meet."""
    edges = [at for at in (0, len(data), data.find(b"\x89PARITY")) if at >= 0]
    at = dice.choice([dice.randrange(len(data)), dice.choice(edges) - dice.randrange(4096)])
    at, data = max(0, min(at, len(data) - 1)), bytearray(data)
    if dice.random() < 0.5:
        data[at] ^= 1 << dice.randrange(8)
    else:
        at -= at % dice.choice([1, 4096])
        data[at : at + 4096] = bytes(len(data[at : at + 4096]))
    return bytes(data)


@pytest.mark.slow
def test_every_snapshot_loads_exactly_after_each_of_200_faults(local):
    dice, store = random.Random(0), snapshot.Store(local.url, redundancy=True)
    states = [state(step) for step in range(3)]
    for value in states:
        store.save(value)
    packs = {name: local.read(name) for name in local.names(".pack")}
    for _ in range(200):
        name = dice.choice(sorted(packs))
        local.write(name, spoil(packs[name], dice))
        for step, expected in enumerate(states):
            loaded = store.load(step, restore_rng=False)
            assert all(np.array_equal(loaded[key], expected[key]) for key in expected)
        local.write(name, packs[name])


def test_repair_heals_from_parity_alone_and_two_faults_are_still_noticed(place, caplog):
    store = snapshot.Store(place.url, redundancy=True)
    store.save(state(0))
    name = max(place.names(".pack"), key=place.files().get)
    whole = place.read(name)
    place.flip(name, MIB)
    assert is_state(store.load(), 0) and "was read from its parity" in caplog.text
    assert [harm.paths for harm in store.repair().healed] == [("['frozen']",)]
    assert place.read(name) == whole

    place.flip(name, MIB), place.flip(name, MIB + 200_000)
    with pytest.raises(snapshot.CorruptError, match="is altered"):
        store.load()


def test_it_takes_little_space_and_covers_data_from_before_it_was_turned_on(local):
    value = np.random.default_rng(0).random(17 * MIB // 8)
    plain = snapshot.Store(local.url).save(value).written_bytes
    store = snapshot.Store(local.url, redundancy=True, keep_last=1)
    assert plain < store.save(value).written_bytes < 1.02 * plain
    assert store.save_async(value).result().written_bytes < MIB // 16
    for name in local.names(".pack"):
        local.flip(name, 100)
    assert np.array_equal(store.load(), value)
