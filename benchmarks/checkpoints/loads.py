"""Loads into private memory. Only ours checks what it reads."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import disk
from benchmarks.checkpoints import limits, peers, states
from benchmarks.checkpoints.race import Entry, Settings, race
from benchmarks.results import Role


def warm(settings: Settings) -> None:
    state = states.arrays(settings.scaled(states.GIB))
    _compare("warm", "warm", state, settings)


def cold(settings: Settings) -> None:
    state = states.arrays(settings.scaled(states.GIB // 2))
    _compare("cold", "cold", state, settings, evict=True)


def mostly_empty(settings: Settings) -> None:
    """A replay buffer early in a run. Its extra memory is the figure of interest."""
    buffer = np.zeros(settings.scaled(states.GIB) // 4, np.float32)
    buffer[: len(buffer) // 100] = np.random.default_rng(0).random(len(buffer) // 100)
    _compare("mostly_empty", "1% full", {"buffer": buffer}, settings)


def _compare(
    key: str, kind: str, state: states.Arrays, settings: Settings, *, evict: bool = False
) -> None:
    def chill(path: Path) -> None:
        disk.evict(path)
        np.ones(3 * sum(array.nbytes for array in state.values()), np.uint8)

    def entry(name: str, role: Role, load: Callable[[Path], object], path: Path) -> Entry:
        # A virtual machine may give idle cache and free memory back to its host, and getting them
        # again costs more than a load. So a warm load directly follows another of its kind, and a
        # cold one the use of as much memory as it can need.
        disk.evict(path)  # So that all files are cached alike, by reading.
        before = partial(chill if evict else load, path)
        return Entry(name, role, partial(load, path), before)

    entries = []
    for number, library in enumerate(peers.ours(state) + peers.others(state)):
        path = settings.folder / str(number)
        library.save(path)
        if not all(np.array_equal(a, state[name]) for name, a in library.load(path).items()):
            raise AssertionError(f"{library.name} did not give the arrays back")
        entries.append(entry(library.name, library.role, library.load, path))
    raw = settings.folder / "raw"
    limits.write(state.values(), raw, limits.THREADS)
    entries.append(entry("raw read", Role.LIMIT, limits.read, raw))
    # The loads that were checked have served as a warm-up.
    race(key, f"Load {states.size(state)}, {kind}", entries, settings, warm_ups=0)
