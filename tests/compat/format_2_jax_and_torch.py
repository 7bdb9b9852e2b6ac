"""Writes what format 2 added for JAX and torch: `python -m tests.compat.format_2_jax_and_torch`."""

import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import snapshot
from tests.compat.corpus import FIXTURES

FORMAT_2 = FIXTURES / "format-2"


def jax_values():
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:1]), "d")
    return {
        "weak": jnp.asarray(2.0),
        "key": jax.random.key(3),
        "device": jax.devices()[0],
        "sharded": jax.device_put(jnp.arange(4), jax.NamedSharding(mesh, jax.P("d"))),
    }


def modules():
    torch.manual_seed(0)
    in_place = torch.nn.Linear(2, 2)
    in_place.compile(backend="eager")
    return {
        "parametrized": torch.nn.utils.parametrizations.orthogonal(torch.nn.Linear(2, 2)),
        "in_place": in_place,
        "wrapped": torch.compile(torch.nn.Linear(2, 2), backend="eager", fullgraph=True),
    }


def iterators():
    torch.manual_seed(0)
    found = [iter(DataLoader(range(9), 2, shuffle=True, num_workers=n)) for n in (0, 1)]
    found.append(iter(loader := StatefulDataLoader(range(9), 2, shuffle=True)))
    for each in found:
        next(each)
    return {"iterators": found, "loader": loader}


if __name__ == "__main__":
    for name, make in (("data-loaders", iterators), ("modules", modules), ("jax", jax_values)):
        if not (path := FORMAT_2 / f"{name}.snapshot").exists():
            snapshot.save(make(), path)
