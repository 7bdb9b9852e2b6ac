"""The adapters for gymnasium, its simulators and pygame."""

import contextlib

import numpy as np
import pytest

from tests.compat.corpus import load


def test_an_ezpickle_environment():
    env = load("ezpickle")
    assert (env.label, env.step(1)[0].tolist()) == ("label", [4])


@pytest.mark.parametrize("name", ["sync-vector-env", "async-vector-env"])
def test_a_vector_environment(name):
    with contextlib.closing(load(name)) as envs:
        assert envs.step(np.array([3, 3]))[0].tolist() == [[4], [5]]


def test_box2d():
    lander, walker, car = load("box2d")
    assert (lander.gravity, walker.hardcore, car.continuous) == (-5, True, False)
    assert lander.np_random.random() == np.random.default_rng(1).random()
    assert lander.step(0)[0].shape == (8,)


def test_atari():
    graph = load("atari")
    assert graph["env"].ale.getEpisodeFrameNumber() == 100
    memories = [graph["env"].step(3)[0] for _ in range(10)]
    np.testing.assert_array_equal(memories[-1], graph["next memory"])


def test_a_mujoco_renderer():
    renderer = load("mujoco-renderer")
    assert (renderer.width, renderer.height, renderer.viewer) == (32, 24, None)
    renderer.close()


def test_pygame():
    surface, clock = load("pygame")
    assert [tuple(surface.get_at((x, 0))) for x in range(2)] == [(0, 0, 0, 0), (1, 2, 3, 4)]
    assert clock.get_time() == 0
