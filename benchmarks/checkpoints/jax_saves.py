"""A durable save of JAX arrays on the CPU, beside Orbax."""

import logging
from functools import partial
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as orbax

import snapshot
from benchmarks import disk
from benchmarks.checkpoints import limits
from benchmarks.checkpoints.race import Settings, race, saving
from benchmarks.results import MIB, Role

_COUNT = 16

logging.getLogger("absl").setLevel(logging.ERROR)  # Without OCDBT, Orbax warns at each save.


def jax_arrays(settings: Settings) -> None:
    length = settings.scaled(256 * MIB) // _COUNT // 4
    keys = jax.random.split(jax.random.key(0), _COUNT)
    state = {f"w{n}": jax.random.normal(key, (length,)) for n, key in enumerate(keys)}
    jax.block_until_ready(state)

    def with_orbax(handler: orbax.PyTreeCheckpointHandler, path: Path) -> None:
        orbax.Checkpointer(handler).save(path, state)
        disk.sync(path)

    handler = partial(orbax.PyTreeCheckpointHandler, use_compression=False)
    raw = partial(limits.write, [np.asarray(array) for array in state.values()], threads=1)
    contenders = [
        ("snapshot, file", Role.OURS, partial(snapshot.save, state)),
        ("snapshot, store", Role.OURS, lambda path: snapshot.Store(path).save(state)),
        ("Orbax", Role.PEER, partial(with_orbax, handler())),
        ("Orbax, without OCDBT", Role.PEER, partial(with_orbax, handler(use_ocdbt=False))),
        ("raw write", Role.LIMIT, raw),
    ]
    title = f"Save {4 * length * _COUNT / MIB:,.0f} MiB in {_COUNT} JAX arrays"
    race("jax_arrays", title, [saving(*each, settings) for each in contenders], settings)
