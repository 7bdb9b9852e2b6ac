"""Durable saves from one process."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import snapshot
from benchmarks.checkpoints import limits, peers, states
from benchmarks.checkpoints.race import Entry, Settings, race, saving
from benchmarks.results import Role


def arrays(settings: Settings) -> None:
    state = states.arrays(settings.scaled(states.GIB))
    entries = [*_entries(state, state, settings), *_raw(state, 1, settings)]
    race("arrays", f"Save {states.size(state)} in 16 arrays", entries, settings, warm_ups=0)


def tensors(settings: Settings) -> None:
    state = states.arrays(settings.scaled(states.GIB // 2), count=128)
    entries = [*_entries(states.as_tensors(state), state, settings), *_raw(state, 1, settings)]
    race("tensors", f"Save {states.size(state)} in 128 tensors", entries, settings)


def tmpfs(settings: Settings) -> None:
    """Memory stands in for a disk that is faster than the processor."""
    state = states.arrays(settings.scaled(states.GIB // 2), count=128)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        settings = replace(settings, folder=Path(folder))
        entries = _entries(states.as_tensors(state), state, settings)
        race("tmpfs", f"Save {states.size(state)} to tmpfs", entries, settings)


def policies(settings: Settings) -> None:
    count = settings.scaled(1000)
    state = states.policies(count)
    joined = {"all": np.concatenate([array.ravel() for array in state.values()])}
    entries = [*_entries(state, state, settings), *_raw(joined, limits.THREADS, settings)]
    race("policies", f"Save {count:,} policies, {states.size(state)}", entries, settings)


def changed(settings: Settings) -> None:
    """The peers write everything again. The store finds the change by hashing, and prunes."""
    state = states.arrays(settings.scaled(states.GIB), count=1)
    store = snapshot.Store(settings.folder / "store", keep_last=2)
    store.save(state)
    rng, hundredths = np.random.default_rng(0), np.array_split(state["w0"], 100)

    def change() -> None:
        hundredths[rng.integers(100)] += 1

    entries = [Entry("snapshot, store", Role.OURS, partial(store.save, state), change)]
    entries += [saving(peer.name, peer.role, peer.save, settings) for peer in peers.others(state)]
    race("changed", f"Save after 1% of {states.size(state)} changed", entries, settings, warm_ups=0)


def scattered(settings: Settings) -> None:
    """Random rows of 512 bytes change before each of 30 saves. Patches grow, so the mean counts."""
    for share in (0.01, 0.001):
        _scatter(share, settings)


def _scatter(share: float, settings: Settings) -> None:
    state = states.arrays(settings.scaled(states.GIB // 2), count=1)
    rows, rng = state["w0"].reshape(-1, 128), np.random.default_rng(0)
    store = snapshot.Store(settings.folder / str(share), keep_last=2)
    store.save(state)
    library = next(each for each in peers.others(state) if each.name == "pickle 5")
    peer = saving(library.name, library.role, library.save, settings)
    ours, theirs = [], []
    for number in range(30):
        rows[rng.choice(len(rows), int(share * len(rows)), replace=False)] += 1
        ours.append(store.save(state))
        theirs += [] if number % 3 else [peer()]
    mean, written = np.mean([(info.seconds, info.written_bytes) for info in ours], axis=0)
    median = np.median(theirs)
    print(
        f"{share:.1%} of {states.size(state)}: {1000 * mean:.0f} ms, {peer.name} "
        f"{1000 * median:.0f} ms, {median / mean:.1f}x; {written / rows.nbytes:.1%} written"
    )


def atari(settings: Settings) -> None:
    """As the emulator draws them, and shrunk to 84 by 84 in grey, as DQN keeps them."""
    import cv2

    def shrunk(frame: np.ndarray) -> np.ndarray:
        grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        return cv2.resize(grey, (84, 84), interpolation=cv2.INTER_AREA)

    games, count = ("Pong", "Breakout", "SpaceInvaders"), settings.scaled(1500)
    colour = np.stack([frame for game in games for frame in states.atari_frames(game, count)])
    grey = np.stack([shrunk(frame) for frame in colour])
    for key, kind, frames in (("atari", "colour", colour), ("atari-grey", "small grey", grey)):
        state = {"frames": frames}
        entries = _entries(state, state, settings, sized=True)
        plain = partial(snapshot.save, state, compress=False)
        entries.append(saving("snapshot, compress=False", Role.OURS, plain, settings, sized=True))
        title = f"Save {len(frames):,} {kind} Atari frames, {states.size(state)}"
        race(key, title, entries, replace(settings, budget=settings.budget / 2))


def _entries(
    own: object, state: states.Arrays, settings: Settings, *, sized: bool = False
) -> list[Entry]:
    libraries = peers.ours(own) + peers.others(state)
    return [saving(each.name, each.role, each.save, settings, sized=sized) for each in libraries]


def _raw(state: states.Arrays, threads: int, settings: Settings) -> list[Entry]:
    """More threads help only a small write: in a large one they contend for the file."""
    write = partial(limits.write, state.values(), threads=threads)
    return [
        saving("raw write", Role.LIMIT, write, settings),
        saving("raw direct write", Role.LIMIT, limits.direct_writer(state.values()), settings),
    ]
