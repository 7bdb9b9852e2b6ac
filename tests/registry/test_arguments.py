"""A factory runs again at a load, and what it does to its arguments must not show."""

import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import snapshot
from registry import Registrar

registrar = Registrar("tests.arguments")

GENERATORS = {
    "random": (lambda: random.Random(1), lambda rng: rng.gauss()),
    "numpy": (lambda: np.random.default_rng(1), lambda rng: rng.random()),
    "legacy": (lambda: np.random.RandomState(1), lambda rng: rng.randn()),
    "bits": (lambda: np.random.Philox(1), lambda bits: bits.random_raw()),
    "spawning": (lambda: np.random.default_rng(1), lambda rng: rng.spawn(1)[0].random()),
    "seeds": (lambda: np.random.SeedSequence(1), lambda seeds: seeds.spawn(1)[0].spawn_key),
    "torch": (
        lambda: torch.Generator().manual_seed(1),
        lambda rng: torch.rand(1, generator=rng).item(),
    ),
}


@registrar.recipe
def make_terrain(kind, source):
    return SimpleNamespace(height=GENERATORS[kind][1](getattr(source, "rng", source)))


@registrar.recipe
def make_trainer(model):
    model.weight.data.zero_()
    return SimpleNamespace(model=model)


def trip(value, folder):
    snapshot.save(value, folder / "value.snapshot")
    return snapshot.load(folder / "value.snapshot")


@pytest.mark.parametrize("held", [False, True])
@pytest.mark.parametrize("kind", GENERATORS)
def test_a_factory_draws_the_same_again_and_the_stream_goes_on(kind, held, tmp_path):
    make, draw = GENERATORS[kind]
    rng = make()
    terrains = [make_terrain(kind, SimpleNamespace(rng=rng) if held else rng) for _ in range(2)]
    draw(rng)
    rng_again, terrains_again = trip((rng, terrains), tmp_path)
    assert terrains_again == terrains
    assert draw(rng_again) == draw(rng)


def test_a_factory_that_initializes_a_model_leaves_the_trained_weights(tmp_path):
    trainer = make_trainer(torch.nn.Linear(2, 2))
    trainer.model.weight.data += 3
    assert trip(trainer, tmp_path).model.weight.tolist() == [[3, 3], [3, 3]]
