"""What a save in another container has left is freed, but only once it can no longer commit."""

import os
import subprocess
import sys

import pytest

from snapshot.storage import Stale, draft_process, foreign_drafts
from tests.processes import environment
from tests.storage.places import KIB, load, noise, save


def foreign_draft(store, monkeypatch, released=False):
    """Returns it with its parts, which are written."""
    with monkeypatch.context() as patch:
        patch.setattr(draft_process, "this_process", lambda: "abc-1")
        if released:
            patch.setattr(draft_process, "revocable", str)
        draft = store.begin()
    return draft, draft.write_handle.write([[noise(300 * KIB, 1)]])


@pytest.mark.parametrize("moment", ["before its scratch file", "before its link", "after its link"])
def test_a_writer_that_is_paused_at_its_commit_loses_nothing(local, monkeypatch, moment):
    store, link, make_folder = local.store(), os.link, os.path.isdir
    save(store, b"first")
    draft, parts = foreign_draft(store, monkeypatch)

    def free():
        monkeypatch.undo()
        assert foreign_drafts.revoke(store._listing)
        store.prune()

    if moment == "before its scratch file":
        is_due = lambda path: "snapshots" in str(path) and free()  # noqa: E731
        monkeypatch.setattr(os.path, "isdir", lambda path: is_due(path) or make_folder(path))
    elif moment == "before its link":
        monkeypatch.setattr(os, "link", lambda *paths: (free(), link(*paths)))
    else:
        monkeypatch.setattr(os, "link", lambda *paths: (link(*paths), free()))
    with draft, pytest.raises(Stale, match="draft was removed"):
        draft.commit(parts, {})
    committed = [[noise(300 * KIB, 1)]] * (moment == "after its link")
    assert [load(stored) for stored in store.list()] == [[b"first"], *committed]
    assert local.leftovers() == []


def test_a_released_writers_draft_goes_only_by_the_flag(place, monkeypatch):
    def prune(*flags):
        command = [sys.executable, "-m", "snapshot", "prune", place.url, *flags]
        return subprocess.check_output(command, env=environment(), text=True).splitlines()[-1]

    store = place.store()
    foreign_draft(store, monkeypatch, released=True)
    assert not foreign_drafts.revoke(store._listing)
    assert "1 unfinished save of other machines or containers holds 300.0 KiB" in prune()
    assert prune("--drafts") == "Freed 300.0 KiB of unfinished saves."
    assert place.leftovers() == []


FULL_DISK = """
import itertools, os, numpy as np, snapshot
from snapshot.storage import draft_process

COUNT = itertools.count()

def state():
    # Even the table of views differs, so that no old pack stays in use.
    return [np.random.random(1 << 18), *(np.zeros(1) for _ in range(next(COUNT)))]

def killed_elsewhere(released):
    if not os.fork():
        draft_process.this_process = lambda: "abc-1"
        if released:
            draft_process.revocable = str
        os.link = lambda *paths: os._exit(0)
        store.save(state())
    os.wait()

store = snapshot.Store("run", keep_last=1)
store.save(state())
killed_elsewhere(released=False)
print(store.save(state()).step, len(os.listdir("run/drafts")))
killed_elsewhere(released=True)
try:
    store.save(state())
except OSError as error:
    print(error.strerror)
store.prune(drafts=True)
print(store.save(state()).step)
"""


@pytest.mark.slow
def test_a_full_disk_frees_them_or_says_how(tmp_path):
    mount = f"mount -t tmpfs -o size=5m tmpfs '{tmp_path}' && cd '{tmp_path}' && exec \"$@\""
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
    command = [*unshare, "sh", "-c", mount, "sh", sys.executable, "-c", FULL_DISK]
    first, error, last = subprocess.check_output(command, env=environment(), text=True).splitlines()
    assert (first, last) == ("1 0", "2")
    assert "holds 2.0 MiB" in error and "`snapshot prune --drafts`" in error
