"""SIGKILLs a saving process at random moments: `python -m tests.storage.kills COUNT [FOLDER]`."""

import mmap
import os
import random
import signal
import struct
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from snapshot.storage import (
    Repository,
    Retention,
    auto_prune,
    begin_file,
    healing,
    open_snapshot,
)
from snapshot.storage.chunks import chunks_of
from tests.storage.places import KIB, LocalPlace, load, noise, steps

VERDICT = "no acknowledged save was lost"
PHASES = ("begin", "write", "commit", "prune", "repair", "single file")
KEEP_LAST, KEEP_EVERY = 2, 200

board = mmap.mmap(-1, 24)
"""Shared with the saver: its phase, and its last acknowledged step in the store and the file."""


def post(slot, value):
    struct.pack_into("q", board, 8 * slot, value)


def state(step):
    """One blob never changes, and the others every few steps, so packs are shared and die."""
    large = [noise(300 * KIB, [period, step // period]) for period in (2, 3, 7, 10**9)]
    # Each save leaves one of these in a pack of its own, so that packs are merged too.
    return [*large, *(noise(2 * KIB, [turn, (step + turn) // 12]) for turn in range(12))]


def repair(store, stored):
    """A kill must find each pack whole, so the one that is written again has no real damage."""
    pack = stored.summary.packs[0]
    chunks = {
        each
        for each in chunks_of(stored.summary.packs, stored.parts()[0].chunks)
        if each.pack == pack
    }
    healing._rewrite(stored.origin.backend, pack, chunks, {}, set())
    assert not store.heal().lost


def announce_pruning(after_commit):
    def announced(*arguments):
        post(0, PHASES.index("prune"))
        after_commit(*arguments)

    return announced


def save_for_ever(folder, step, ready):
    auto_prune.after_commit = announce_pruning(auto_prune.after_commit)
    store = Repository(folder / "store", Retention(keep_last=KEEP_LAST, keep_every=KEEP_EVERY))
    while True:
        blobs = state(step)
        post(0, PHASES.index("begin"))
        os.write(ready, b".")
        with store.begin() as draft:
            post(0, PHASES.index("write"))
            parts = draft.write_handle.write([blobs])
            post(0, PHASES.index("commit"))
            stored = draft.commit(parts, {}, step=step)
        post(1, step)
        post(0, PHASES.index("repair"))
        repair(store, stored)
        post(0, PHASES.index("single file"))
        with begin_file(folder / "file") as draft:
            draft.commit(draft.write_handle.write([blobs[:1]]), {}, step=step)
        post(2, step)
        step += 1


def run_until_killed(folder, step, rounds, delay):
    """Kill the saver `delay` seconds into its `rounds`th save. Returns how long a round took."""
    announcements, ready = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            save_for_ever(folder, step, ready)
        finally:
            traceback.print_exc()
            os._exit(1)
    os.close(ready)
    times = [time.monotonic() for _ in range(rounds) if os.read(announcements, 1)]
    time.sleep(delay)
    os.kill(pid, signal.SIGKILL)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL
    os.close(announcements)
    return times[-1] - times[-2] if rounds > 1 else None


def main(count, folder):
    dice, place, hits = random.Random(0), LocalPlace(folder / "store"), Counter()
    store = place.store(keep_last=KEEP_LAST, keep_every=KEEP_EVERY)
    period = run_until_killed(folder, 0, rounds=3, delay=0)
    for _ in range(count):
        step = store.open().step + 1
        period = (
            run_until_killed(folder, step, dice.choice([1, 2]), dice.random() * period) or period
        )
        phase, in_store, in_file = struct.unpack("3q", board)
        hits[PHASES[phase]] += 1

        assert {*range(0, in_store + 1, KEEP_EVERY)} <= {*steps(store)}
        assert store.open().step >= in_store and len(store.ids()) >= KEEP_LAST
        for id in store.ids():
            stored = store.open_id(id)
            assert load(stored) == state(stored.step)
        stored = open_snapshot(folder / "file")
        assert stored.step >= in_file and load(stored) == state(stored.step)[:1]

    store.prune()
    begin_file(folder / "file").close()
    assert place.leftovers() == [] and sorted(os.listdir(folder)) == ["file", "store"]
    where = ", ".join(f"{hits[phase]} in {phase}" for phase in PHASES)
    print(f"{count} kills ({where}) over {store.open().step} saves: {VERDICT}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=(sys.argv[2:] or [None])[0]) as scratch:
        main(int(sys.argv[1]), Path(scratch))
