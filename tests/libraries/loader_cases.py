"""Data loaders at many points of an epoch. See `two_processes`."""

import itertools
import multiprocessing
import os
import random
import socket
import time
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils import data
from torchdata.stateful_dataloader import StatefulDataLoader
from torchdata.stateful_dataloader.sampler import StatefulDistributedSampler

import snapshot

SIZE = 22
module_rng = np.random.default_rng(5)


class Noisy(data.Dataset):
    """Draws from every kind of generator that a transform may use."""

    def __init__(self):
        self.table = torch.arange(SIZE * 1.0)
        self.rng = np.random.default_rng(1)
        self.served = 0

    def __len__(self):
        return SIZE

    def __getitem__(self, index):
        self.served += 1
        draws = [random.random(), np.random.rand(), torch.rand(()).item(), self.rng.random()]
        if info := data.get_worker_info():
            draws += [info.seed % 1000, module_rng.random(), getattr(self, "offset", 0)]
        return torch.tensor([self.table[index], self.served, *draws])


def init_worker(number):
    data.get_worker_info().dataset.offset = number + random.random()


class Masking:
    def __init__(self):
        self.generator = torch.Generator().manual_seed(2)

    def __call__(self, rows):
        return torch.stack(rows) + torch.rand((), generator=self.generator)


class Buckets(data.Sampler):
    def __iter__(self):
        buckets = [chunk.tolist() for chunk in torch.randperm(SIZE).split(3)]
        for bucket in buckets:  # noqa: UP028
            yield bucket


class Shuffled(data.Sampler):
    def __iter__(self):
        yield from random.sample(range(SIZE), SIZE)


class Stream(data.IterableDataset):
    def __iter__(self):
        for index in range(SIZE):
            yield index + random.random()


class Cursor:
    def __init__(self, stream, stop):
        self.stream, self.at, self.stop = stream, 0, stop

    def __iter__(self):
        return self

    def __next__(self):
        if self.at == self.stop:
            raise StopIteration
        self.at += 1
        return self.at + self.stream.rng.random() + random.random()


class CursorStream(data.IterableDataset):
    """Its first worker ends long before the other."""

    def __init__(self):
        self.rng = random.Random(3)

    def __iter__(self):
        info = data.get_worker_info()
        return Cursor(self, 5 if info and info.id == 0 else SIZE)


class CountedStream(data.IterableDataset):
    def __init__(self):
        self.at = 0

    def __iter__(self):
        while self.at < SIZE:
            self.at += 1
            yield self.at + random.random()
        self.at = 0

    def state_dict(self):
        return {"at": self.at}

    def load_state_dict(self, state):
        self.at = state["at"]


class Trainer:
    """Its loader leads back to it."""

    def __init__(self, cls):
        self.scale = 1
        self.loader = cls(Noisy(), 4, shuffle=True, num_workers=1, collate_fn=self.collate)
        self.batches = iter(self.loader)
        next(self.batches)
        self.scale = 2  # The worker does not see that.

    def collate(self, rows):
        return torch.stack(rows) * self.scale


def seeded():
    return torch.Generator().manual_seed(4)


def seed_all():
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)


def advanced(taken, dataset=Noisy, cls=data.DataLoader, epochs=0, **options):
    seed_all()
    loader = cls(dataset(), **{"batch_size": 4, **options})
    for _ in range(epochs):
        list(loader)
    batches = iter(loader)
    list(itertools.islice(batches, taken))
    return {"batches": batches, "loader": loader}


def plain(batches):
    return [batch.tolist() for batch in batches]


def go_on(run):
    """The rest of the epoch, one more, and what the global generator gives afterwards."""
    return [plain(run["batches"]), plain(run["loader"]), torch.rand(1).item()]


def case(taken, **options):
    return partial(advanced, taken, **options), go_on


def between_epochs():
    return {"loader": advanced(99, **PERSISTENT)["loader"], "batches": []}


def in_a_for_loop():
    run = advanced(2, cls=StatefulDataLoader, shuffle=True, num_workers=2)
    in_a_for_loop.batches = run["batches"]
    return {"loader": run["loader"]}


def finish_the_for_loop(run):
    return plain(vars(in_a_for_loop).pop("batches", run["loader"])), plain(run["loader"])


WORKERS = {"shuffle": True, "num_workers": 2, "worker_init_fn": init_worker}
PERSISTENT = {**WORKERS, "persistent_workers": True}
STATEFUL = {"cls": StatefulDataLoader}
CASES = {
    **{f"shuffled-{n}": case(n, shuffle=True) for n in (0, 1, 5, 6, 7)},
    **{f"own-generator-{n}": case(n, shuffle=True, generator=seeded()) for n in (0, 2, 6)},
    "sequential": case(2),
    "unbatched": case(3, batch_size=None, shuffle=True),
    "drop-last": case(2, shuffle=True, drop_last=True),
    **{
        f"random-{replacement}-{n}": case(
            n, sampler=data.RandomSampler(range(SIZE), replacement, 75, seeded())
        )
        for replacement in (False, True)
        for n in (3, 8, 17)
    },
    "weighted": case(2, sampler=data.WeightedRandomSampler([1] * SIZE, 30)),
    "subset": case(1, sampler=data.SubsetRandomSampler(range(3, 19))),
    "distributed": case(1, sampler=data.DistributedSampler(range(SIZE), 2, 1)),
    "own-sampler": case(2, sampler=Shuffled()),
    "own-batch-sampler": case(2, batch_size=1, batch_sampler=Buckets()),
    **{f"workers-{n}": case(n, collate_fn=Masking(), **WORKERS) for n in (0, 1, 5, 7)},
    "persistent": case(3, epochs=1, **PERSISTENT),
    "persistent-between-epochs": (between_epochs, go_on),
    "stream": case(2, dataset=CursorStream),
    **{f"stream-workers-{n}": case(n, dataset=CursorStream, num_workers=2) for n in (1, 6)},
    "stream-persistent": case(6, dataset=CursorStream, num_workers=2, persistent_workers=True),
    "stateful": case(2, shuffle=True, **STATEFUL),
    "stateful-weighted": case(2, sampler=data.WeightedRandomSampler([1] * SIZE, 30), **STATEFUL),
    "stateful-distributed": case(
        1, sampler=StatefulDistributedSampler(range(SIZE), 2, 1), **STATEFUL
    ),
    "stateful-persistent": case(3, epochs=1, **PERSISTENT, **STATEFUL),
    "stateful-stream": case(2, dataset=CountedStream, **STATEFUL),
    "stateful-stream-workers": case(3, dataset=CountedStream, num_workers=2, **STATEFUL),
    "stateful-for-loop": (in_a_for_loop, finish_the_for_loop),
    "stateful-new-epoch": (partial(advanced, 2, **STATEFUL), lambda run: plain(run["loader"])),
    "stateful-abandoned": (lambda: advanced(2, **STATEFUL)["loader"], plain),
    **{
        f"cycle-{cls.__name__}": (partial(Trainer, cls), lambda trainer: go_on(vars(trainer)))
        for cls in (data.DataLoader, StatefulDataLoader)
    },
}


def a_save_changes_nothing_and_a_loaded_iterator_can_be_saved_again():
    for options in ({"shuffle": True, "generator": seeded}, PERSISTENT, PERSISTENT | STATEFUL):
        options = {k: v() if k == "generator" else v for k, v in options.items()}
        expected = go_on(advanced(0, **options))
        options |= {"generator": seeded()} if "generator" in options else {}
        run, seen = advanced(0, **options), []
        for step in range(6):
            for _ in range(2):
                snapshot.save(run, "again.snapshot")
                run = snapshot.load("again.snapshot", into=run if step % 2 else None)
            seen.append(next(run["batches"]).tolist())
        assert [seen, *go_on(run)[1:]] == expected


def clone_and_copy_state_give_iterators_of_their_own():
    source, target = advanced(2, **WORKERS), advanced(4, **WORKERS)
    twin = snapshot.clone(source)
    snapshot.copy_state(source, target)
    assert plain(twin["batches"]) == plain(target["batches"]) == plain(source["batches"])


def torchdatas_own_state_dict_goes_on():
    run = advanced(2, dataset=CountedStream, num_workers=2, **STATEFUL)
    twin = snapshot.clone(run)
    for each in (run, twin):
        list(itertools.islice(each["batches"], 7))
    assert repr(twin["loader"].state_dict()) == repr(run["loader"].state_dict())


def a_generator_is_refused_with_a_remedy():
    for workers in (0, 1):
        run = advanced(1, dataset=Stream, num_workers=workers, prefetch_factor=workers or None)
        (problem,) = snapshot.check(run)
        assert problem.path == "['batches']"
        assert "Stream.__iter__" in problem.reason and "StatefulDataLoader" in problem.reason
        assert len(list(run["batches"])) == 5


def a_generator_with_more_to_do_is_never_taken_for_its_loop():
    def twice():
        yield from range(3)
        yield from range(3)

    def endless():
        while True:
            yield from range(3)

    def nested():
        for row in ([0, 1], [2]):
            for index in row:  # noqa: UP028
                yield index

    def another_variable(last=0):
        for _ in range(3):
            yield last

    def filtered():
        for index in range(3):
            if index != 1:
                yield index

    def finishing():
        for index in range(3):  # noqa: UP028
            yield index
        random.random()

    for make in (twice, endless, nested, another_variable, filtered, finishing):
        (problem,) = snapshot.check(advanced(1, sampler=make(), batch_size=None)["batches"])
        assert make.__name__ in problem.reason


class Connected(Noisy):
    def __getitem__(self, index):
        self.connection = getattr(self, "connection", None) or socket.socket()
        return super().__getitem__(index)


@snapshot.serializable(transient=["connection"])
class Reconnecting(Connected):
    pass


def what_cannot_be_exact_is_warned_of():
    with pytest.warns(snapshot.SnapshotWarning, match=r"dataset\.connection.*transient="):
        snapshot.save(advanced(1, dataset=Connected, num_workers=1), "warned.snapshot")
    run = advanced(1, dataset=Reconnecting, num_workers=1)
    assert plain(snapshot.clone(run)["batches"]) == plain(run["batches"])
    with pytest.warns(snapshot.SnapshotWarning, match="in_order=True"):
        snapshot.save(advanced(1, num_workers=2, in_order=False), "warned.snapshot")


class Large(Noisy):
    def __init__(self):
        super().__init__()
        self.images = np.random.default_rng(0).random(1 << 19)


def the_dataset_is_not_saved_for_each_worker():
    run = advanced(1, dataset=Large, num_workers=2)
    info = snapshot.save(run, "large.snapshot")
    assert info.total_bytes < 1.1 * run["loader"].dataset.images.nbytes


class Stalled(Noisy):
    def __getitem__(self, index):
        while not os.path.exists("go"):
            time.sleep(0.01)
        return index


def a_stalled_worker_ends_the_save_and_the_epoch_goes_on():
    run = advanced(0, dataset=Stalled, num_workers=1)
    with pytest.raises(snapshot.UnserializableError, match="longer timeout="):
        snapshot.save(run, "stalled.snapshot", timeout=0.2)
    open("go", "w").close()
    assert torch.cat(list(run["batches"])).tolist() == list(range(SIZE))


def _train(folder, dies_at=None):
    seed_all()
    seen = []
    loader = data.DataLoader(Noisy(), 4, **WORKERS)
    held_out = data.DataLoader(Noisy(), 8, **PERSISTENT)
    batches = iter(loader)
    for step in snapshot.Store(folder).range(9, every=2, exclude=["folder", "dies_at"]):
        if step == dies_at:
            return None
        if (batch := next(batches, None)) is None:
            batch = next(batches := iter(loader))
        seen.append(batch.tolist())
        if step % 3 == 0:
            for batch in held_out:
                seen.append(batch.tolist())
    return seen


def loaders_resume_in_a_range_loop():
    assert _train("broken", dies_at=5) is None
    assert _train("broken") == _train("unbroken")


def no_worker_is_left():
    """Without a collection: torch takes 5 s to end each worker of an iterator in a cycle."""
    assert multiprocessing.active_children() == []


CHECKS = [
    a_save_changes_nothing_and_a_loaded_iterator_can_be_saved_again,
    clone_and_copy_state_give_iterators_of_their_own,
    torchdatas_own_state_dict_goes_on,
    a_generator_is_refused_with_a_remedy,
    a_generator_with_more_to_do_is_never_taken_for_its_loop,
    what_cannot_be_exact_is_warned_of,
    the_dataset_is_not_saved_for_each_worker,
    a_stalled_worker_ends_the_save_and_the_epoch_goes_on,
    loaders_resume_in_a_range_loop,
    no_worker_is_left,
]
