"""`ResumableEnv`, and format 2's adapters for gymnasium, pygame, SB3, tensordict and wandb."""

import pytest

import snapshot
from tests.compat.corpus import FIXTURES


def load(name):
    return snapshot.load(FIXTURES / "format-2" / f"{name}.snapshot", restore_rng=False)


def test_a_resumable_env():
    env = load("resumable-env")
    assert env.place.tolist() == [38]
    assert env.step(0)[0] > 38


def test_array_conversion():
    env, envs = load("array-conversion")
    assert (env.action_space.n, envs.single_action_space.n) == (9, 9)


def test_a_surface_and_fonts():
    surface, font, free = load("pygame-drawing")
    assert (tuple(surface.get_at((1, 0)))[:3], surface.get_alpha()) == ((1, 2, 3), 90)
    assert (font.size("xx"), free.size) == ((32, 32), 14)


@pytest.mark.slow
def test_a_her_buffer():
    assert load("her-buffer").env.max_steps == 2


@pytest.mark.slow
def test_a_mapped_tensor():
    tensor = load("mapped-tensor")
    assert (type(tensor).__name__, tensor.tolist()) == ("MemoryMappedTensor", [0, 1, 2])


@pytest.mark.slow
def test_a_disabled_wandb_run():
    run, loaded_before, config = load("wandb-run")
    assert (run.id, loaded_before.id, config.rate) == ("first", "first", 0.5)
    run.finish()
