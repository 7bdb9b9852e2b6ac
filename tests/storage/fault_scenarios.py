"""Run by test_faults.py, in a process that has faults.c preloaded."""

import ctypes
import errno
import itertools
import os
import re
import shutil
import sys
import warnings
from pathlib import Path

from snapshot.storage import begin_file, open_snapshot
from tests.storage.places import KIB, MIB, LocalPlace, commit, load, noise, save

shim = ctypes.CDLL(None)


def state(step):
    return [noise(40 * KIB), noise(300 * KIB, step + 1)]


class FileTarget:
    def __init__(self, folder):
        self.path = folder / "file"

    def save(self, step, blobs=None):
        commit(begin_file(self.path), [blobs or state(step)], step)

    def whole_steps(self):
        stored = open_snapshot(self.path)
        stored.verify()
        assert load(stored) == state(stored.step)
        return [stored.step]

    def leftovers(self):
        return [name for name in os.listdir(self.path.parent) if name.endswith(".tmp")]


class StoreTarget:
    def __init__(self, folder):
        self.place = LocalPlace(folder / "store")
        self.store = self.place.store(keep_last=2)

    def save(self, step, blobs=None):
        save(self.store, *(blobs or state(step)), step=step)

    def whole_steps(self):
        listed = self.store.list()
        assert self.store.is_empty() == (not listed)
        assert all(load(stored) == state(stored.step) for stored in listed)
        return [stored.step for stored in listed]

    def leftovers(self):
        return [name for name in self.place.leftovers() if not name.endswith("/manifest")]


def in_child(call):
    """The exit status, or minus the signal."""
    if (pid := os.fork()) == 0:
        status = 1
        try:
            status = call() or 0
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def save_with_fault(target, step, nth, fault):
    """Whether the fault was reached, and whether the save was acknowledged."""
    if fault == "kill":
        status = in_child(lambda: (shim.fault_at(nth, 0, 0), target.save(step))[1])
        assert status in (0, -9)
        return status == -9, status == 0
    shim.fault_at(nth, errno.EIO, fault == "lasting-error")
    try:
        with warnings.catch_warnings(action="ignore"):  # that it was saved, but not pruned
            target.save(step)
        error = None
    except OSError as raised:
        error = raised
    reached = not shim.fault_is_pending()
    shim.fault_at(0, 0, 0)
    assert error is None or (error.errno == errno.EIO and error.filename), repr(error)
    return reached, error is None


def each_step(folder, kind, fault):
    if kind == "no-hard-links":
        shim.fault_refuse(b"link", errno.EPERM)
    for nth in itertools.count(1):
        target = (FileTarget if kind == "file" else StoreTarget)(folder / str(nth))
        earlier = [] if kind == "first-save" else [0, 1]
        for step in earlier:
            target.save(step)
        reached, acknowledged = save_with_fault(target, 2, nth, fault)
        newest = target.whole_steps()[-1:]
        assert newest == [2] or (newest == earlier[-1:] and not acknowledged), (nth, newest)
        target.save(3)
        assert target.whole_steps()[-1] == 3
        assert target.leftovers() == [], (nth, target.leftovers())
        shutil.rmtree(folder / str(nth))
        if not reached:
            return nth - 1


def full_disk(folder):
    """Leave ever less room, so that the disk fills in the packs and then in the manifest."""
    refusals = 0
    for target in (FileTarget(folder), StoreTarget(folder)):
        step = 0
        target.save(step)
        for room in (0, 4, 100, 296, 300, 304, 340, 344, None):
            free = shutil.disk_usage(folder).free
            (folder / "filler").write_bytes(bytes(0 if room is None else free - room * KIB))
            try:
                target.save(step + 1, [noise(8 * MIB)] if room is None else None)
                step += 1
            except OSError as error:
                assert error.errno == errno.ENOSPC and error.filename, repr(error)
                refusals += 1
            assert target.whole_steps()[-1] == step and target.leftovers() == []
            (folder / "filler").unlink()
            target.save(step := step + 1)
    return refusals


def trace(folder, kind):
    target = (FileTarget if kind == "file" else StoreTarget)(folder / "traced")
    for step in range(3):
        target.save(step)
    with open(folder / "log", "w") as log:
        shim.fault_trace(log.fileno())
        target.save(3)
        shim.fault_trace(-1)
    text = (folder / "log").read_text()
    for pattern, name in [
        (re.escape(str(folder)) + "/traced(/store)?/", ""),
        (re.escape(str(folder)) + "/traced", "."),
        (r"\.snapshot_\S+", "TEMPORARY"),
        (r"(?<=drafts/)\S+", "HOLD"),
        (r"[^/ ]+\.pack", "PACK"),
        (r"\d+\.manifest", "MANIFEST"),
        (r"\d{12}-\w+", "DRAFT"),
        (r"\d{10}", "SHARD"),
    ]:
        text = re.sub(pattern, name, text)
    return text.strip()


def race_without_links(folder):
    shim.fault_refuse(b"link", errno.EPERM)
    store = LocalPlace(folder).store()
    drafts = [store.begin() for _ in range(3)]
    for number, draft in enumerate(drafts):
        commit(draft, [state(number)])
    assert [load(stored) for stored in store.list()] == [state(0), state(1), state(2)]
    return " ".join(map(str, store.ids()))


def without_locks(folder):
    shim.fault_refuse(b"flock", errno.ENOLCK)
    with begin_file(folder / "file") as draft:
        reachable = draft.write_handle.reachable(), in_child(draft.write_handle.reachable) == 1
        assert load(commit(draft, [state(0)])) == state(0)
    return " ".join(map(str, reachable))


def bad_sector(folder, suffix):
    place = LocalPlace(folder)
    store = place.store(keep_last=3)
    for step in range(3):
        save(store, noise(100 * KIB, step), step=step)
    path, seen = str(folder / place.names(suffix)[-1]).encode(), []
    shim.fault_reads(path, 1)
    try:
        store.load_newest_whole(load)
    except OSError:
        seen.append("OSError")
    shim.fault_reads(path, 10**9)
    with warnings.catch_warnings(record=True, action="always") as caught:
        seen.append(store.load_newest_whole(lambda stored: load(stored) and stored.step))
        for step in range(3, 23):
            save(store, noise(100 * KIB, step), step=step)
    assert "is unreadable" in str(caught[0].message)
    return " ".join(map(str, [*seen, *(stored.step for stored in store.list())]))


if __name__ == "__main__":
    name, folder, *arguments = sys.argv[1:]
    print(globals()[name](Path(folder).resolve(), *arguments))
