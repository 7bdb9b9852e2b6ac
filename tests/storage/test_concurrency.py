"""Two writers, a pruner and a reader on one store."""

import json
import random
import subprocess
import sys
import threading

import pytest

from snapshot.storage import Stale, Vanished, repository
from snapshot.storage.backends.local import LocalBackend
from snapshot.storage.format import file_names
from tests.processes import CHECKOUT, environment
from tests.storage.places import KIB, LocalPlace, load, noise, save


def state(writer, turn):
    """Shared by both writers, the writer's own, and new each turn."""
    return [noise(8 * KIB), noise(8 * KIB, [1, writer]), noise(8 * KIB, [2, writer, turn])]


def write(store, writer, turns):
    """Return the ids that were acknowledged."""
    ids = []
    for turn in range(turns):
        while len(ids) == turn:
            try:
                labels = {"writer": writer, "turn": turn}
                ids.append(save(store, *state(writer, turn), metadata=labels).id)
            except Stale:
                continue
    return ids


def check(stored):
    assert load(stored) == state(**stored.metadata)
    return stored.id


def read(store, going_on):
    """Return the ids that were loaded. Being overtaken by a pruner is the only excuse."""
    ids = []
    while going_on():
        try:
            ids.append(store.load_newest_whole(check))
        except Vanished:
            continue
    assert ids == sorted(ids)
    return ids


@pytest.mark.filterwarnings("error")
def test_processes_never_get_wrong_data(place):
    turns = 40 if isinstance(place, LocalPlace) else 8
    store = place.store(keep_last=2)
    write(store, 0, 1)
    prelude = (
        "from tests.storage.test_concurrency import write\n"
        "from snapshot.storage import Retention, Repository\n"
        f"store = Repository({place.url!r}, Retention(keep_last=1))\n"
    )
    programs = [f"print(write(store, {n}, {turns}))" for n in (1, 2)] + [
        "while True: store.prune()"
    ]
    *writers, pruner = [
        subprocess.Popen(
            [sys.executable, "-W", "error", "-c", prelude + program],
            cwd=CHECKOUT,
            env=environment(),
            stdout=subprocess.PIPE,
        )
        for program in programs
    ]
    try:
        loaded = read(store, lambda: any(writer.poll() is None for writer in writers))
        assert pruner.poll() is None
    finally:
        for process in (*writers, pruner):
            process.kill()
        *outputs, _ = [process.communicate()[0] for process in (*writers, pruner)]
    ids = [id for output in outputs for id in json.loads(output)]
    assert len(set(ids)) == 2 * turns and loaded
    store.prune()
    assert check(store.open()) == max(ids)
    assert place.leftovers() == []


class Scheduler:
    """Lets one thread run at a time, and may switch at every call to the back end."""

    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.patience = self.dice.choice([0.5, 0.9, 0.98])
        self.gates, self.failures = {}, []

    def pause(self):
        own = self.gates.get(threading.current_thread())
        if own and self.dice.random() > self.patience:
            self.dice.choice(list(self.gates.values())).release()
            own.acquire()

    def run(self, *jobs):
        def body(job):
            self.gates[threading.current_thread()].acquire()
            try:
                job()
            except BaseException as error:
                self.failures.append(error)
            del self.gates[threading.current_thread()]
            if self.gates:
                self.dice.choice(list(self.gates.values())).release()

        threads = [threading.Thread(target=body, args=(job,), daemon=True) for job in jobs]
        self.gates = {thread: threading.Semaphore(0) for thread in threads}
        for thread in threads:
            thread.start()
        self.gates[threads[0]].release()
        for thread in threads:
            thread.join()
        if self.failures:
            raise self.failures[0]


def run_schedule(seed, root, monkeypatch):
    scheduler = Scheduler(seed)

    def pausing(method):
        def call(*arguments, **options):
            scheduler.pause()
            return method(*arguments, **options)

        return call

    calls = ("read_start", "read", "size", "list", "touch", "create", "delete", "remove_folder")
    methods = {name: pausing(getattr(LocalBackend, name)) for name in (*calls, "source")}
    backend = type("Pausing", (LocalBackend,), methods)(str(root))
    place, ids = LocalPlace(root), []
    with monkeypatch.context() as patch:
        patch.setattr(repository, "backend_at", lambda path: backend)
        store = place.store(keep_last=1)
    ids += write(store, 0, 1)
    reads = iter(range(8, -1, -1))
    scheduler.run(
        lambda: ids.extend(write(store, 1, 5)),
        lambda: ids.extend(write(store, 2, 5)),
        lambda: [store.prune() for _ in range(4)],
        lambda: read(store, reads.__next__),
    )
    assert len(set(ids)) == 11
    assert max(map(check, place.store().list())) == max(ids)
    store.prune()
    assert place.leftovers() == []


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(24))
def test_no_interleaving_loses_a_snapshot_or_repeats_an_id(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(file_names, "SHARD", 3)  # so that races cross from one shard to the next
    run_schedule(seed, tmp_path, monkeypatch)
