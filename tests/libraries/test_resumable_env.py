"""SB3 and RLlib run on it in their own files."""

import copy
import gc
import pickle
import random
import threading
import weakref
from functools import partial

import Box2D
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.box2d import BipedalWalker, LunarLander
from pettingzoo.butterfly import pistonball_v6
from pettingzoo.sisl import multiwalker_v10

import snapshot
from examples.poet import bipedal
from examples.poet.terrain import Environment, Episode
from snapshot import ResumableEnv, SnapshotWarning
from snapshot.testing import assert_resumes
from tests.libraries.simulators import Heap, Windy, resumable
from tests.processes import run_script

pytestmark = pytest.mark.filterwarnings(
    "error::snapshot.SnapshotWarning", "error::snapshot.SnapshotAdvice"
)

walker = partial(resumable, "BipedalWalker-v3", max_episode_steps=70)
lander = partial(resumable, "LunarLander-v3", enable_wind=True)


class Player:
    """Plays at random. Only its first episode is given a seed."""

    def __init__(self, env, **options):
        self.env, self.seen = env, []
        env.action_space.seed(1)
        env.reset(seed=2, **options)

    def play(self, steps=30):
        self.seen = []
        for _ in range(steps):
            *result, _ = self.env.step(self.env.action_space.sample())
            self.seen.append(result)
            if isinstance(self.env, gym.Env) and any(result[2:]):
                self.seen.append(self.env.reset()[0])
        if self.env.render_mode:
            self.seen.append(self.env.render())
        return self.seen


class Pistons:
    def __init__(self, env):
        self.env, self.seen = env, []
        for number, agent in enumerate(env.possible_agents):
            env.action_space(agent).seed(number)
        env.reset(seed=1)

    def play(self):
        env, self.seen = self.env, []
        for _ in range(8):
            rewards = env.step({agent: env.action_space(agent).sample() for agent in env.agents})[1]
            self.seen.append((*env.unwrapped.ball.position, dict(rewards)))
            if not env.agents:
                env.reset()


def test_simulators_resume_in_mid_episode_and_in_vector_environments(no_cluster):
    def make():
        random.seed(0)
        np.random.seed(0)
        heap = partial(ResumableEnv, Heap)
        same_step = gym.vector.AutoresetMode.SAME_STEP
        envs = {
            "walker": walker(hardcore=True),
            "lander": lander(render_mode="rgb_array"),
            "global generators": ResumableEnv(Windy),
            "poet": bipedal.start(Episode(Environment(), 0))[0],
            "wrapped": gym.wrappers.NormalizeObservation(walker()),
            "sound": resumable("ale_py:ALE/Breakout-v5", sound_obs=True, obs_type="ram"),
            "sync": gym.vector.SyncVectorEnv([lander] * 2, autoreset_mode=same_step),
            "sync heaps": gym.vector.SyncVectorEnv([heap] * 2),
            "async": gym.vector.AsyncVectorEnv([walker] * 2),
        }
        pistons = partial(pistonball_v6.parallel_env, n_pistons=6, max_cycles=35)
        return {name: Player(env) for name, env in envs.items()} | {
            "options": Player(heap(), options={"gravity": -30}),
            "pistonball": Pistons(ResumableEnv(pistons)),
        }

    assert_resumes(
        make,
        lambda players: [player.play() for player in players.values()],
        lambda players: {name: player.seen for name, player in players.items()},
        before=3,
    )


def test_a_seeded_episode_is_that_of_the_plain_environment():
    plain = gym.make("BipedalWalker-v3", max_episode_steps=70)
    np.testing.assert_equal(Player(walker()).play(), Player(plain).play())


def test_a_copy_goes_on_alike_and_leaves_the_global_generators_alone():
    player = Player(ResumableEnv(Windy))
    player.play()
    target = ResumableEnv(Windy)
    states = random.getstate(), np.random.get_state()
    snapshot.copy_state(player.env, target)
    copies = [snapshot.clone(player.env), copy.deepcopy(player.env), target]
    copies.append(pickle.loads(pickle.dumps(player.env)))
    np.testing.assert_equal((random.getstate(), np.random.get_state()), states)
    for each in copies:
        np.testing.assert_equal(each.observe(), player.env.observe())


def test_before_the_first_episode_and_after_closing():
    env = lander()
    np.testing.assert_equal(snapshot.clone(env).reset(seed=3), env.reset(seed=3))
    env.close()
    closed = snapshot.clone(env)
    with pytest.raises(gym.error.ResetNeeded):
        closed.step(0)
    np.testing.assert_equal(closed.reset(), env.reset())


class Changing(Heap):
    push = 0

    def step(self, action):
        return super().step(action + self.push * (self.age >= 4))


def test_a_replay_that_differs_raises(tmp_path, monkeypatch):
    player = Player(ResumableEnv(Changing))
    player.play()
    snapshot.save(player, tmp_path / "s")
    monkeypatch.setattr(Changing, "push", 1)
    with pytest.raises(snapshot.RestoreError, match=r"Changing with seed 2 differs .* at step 5"):
        snapshot.load(tmp_path / "s")


def test_an_attribute_is_read_through_it_and_one_that_is_assigned_lasts():
    env = lander()
    env.reset(seed=0)
    env.step(1)
    gym.Wrapper(env).set_wrapper_attr("wind_power", 3.0)
    env.step(1)
    twin = snapshot.clone(env)
    assert twin.env.unwrapped.wind_power == 3.0
    assert tuple(twin.unwrapped.lander.position) == tuple(env.lander.position)
    twin.reset()
    assert twin.env.unwrapped.wind_power == 3.0
    assert not hasattr(env, "no_such_thing")


class Adjustable(Heap):
    def __init__(self):
        super().__init__()
        self.settings = {"push": 0.0}

    def adjust(self, push):
        self.settings["push"] = push + self.np_random.random()

    def knows(self, thing):
        return thing in vars(self).values()

    def step(self, action):
        return super().step(action + self.settings["push"])


def test_a_method_that_is_called_through_it_is_replayed():
    player = Player(gym.vector.SyncVectorEnv([partial(ResumableEnv, Adjustable)] * 2))
    for push in (1, 2):
        player.play(3)
        player.env.call("adjust", push=push)
    assert player.env.call("knows", threading.Lock()) == (False, False)
    np.testing.assert_equal(snapshot.clone(player).play(5), player.play(5))


def test_a_change_that_the_replay_lacks_is_named():
    env = Player(ResumableEnv(Adjustable)).env
    env.settings["push"] = 1.0
    with pytest.warns(
        snapshot.SnapshotAdvice, match="unreplayed-change.*Adjustable whose settings"
    ):
        snapshot.clone(env)


@pytest.mark.parametrize("make", [walker, lander])
def test_the_world_of_a_past_episode_is_freed(make):
    env = make()
    env.reset()
    world = weakref.ref(env.world)
    env.reset()
    gc.collect()
    assert world() is None


def test_what_is_no_factory_of_new_environments_is_refused():
    heap = Heap()
    with pytest.raises(TypeError, match="takes a function"):
        ResumableEnv(heap)
    with pytest.raises(TypeError, match="must return an environment, not a NoneType"):
        ResumableEnv(lambda: None)
    with pytest.raises(TypeError, match="parallel_env"):
        ResumableEnv(pistonball_v6.env)
    with pytest.raises(ValueError, match="same environment again"):
        ResumableEnv(lambda: heap).reset()


def test_importing_snapshot_does_not_import_gymnasium(tmp_path):
    source = "import sys, snapshot; dir(snapshot); print('gymnasium' in sys.modules)"
    assert run_script(tmp_path, source) == "False\n"
    assert "ResumableEnv" not in snapshot.__all__


def test_the_warnings_of_drift_point_to_it():
    heap, pistons, used = Heap(), Pistons(pistonball_v6.parallel_env()), BipedalWalker()
    heap.reset(seed=0)
    assert snapshot.check(heap) == []
    heap.step(np.ones(2))
    pistons.play()
    used.reset()
    flying = LunarLander()
    flying.reset()
    sound = gym.make("ale_py:ALE/Pong-v5", sound_obs=True)
    walkers = multiwalker_v10.parallel_env()
    walkers.reset()
    for env in (heap, pistons, used, flying, sound, walkers):
        (loss,) = snapshot.check(env)
        assert "snapshot.ResumableEnv" in loss.reason
    assert snapshot.check(heap)[0].path == "space"


class Rough(BipedalWalker):
    def __init__(self, roughness):
        super().__init__(hardcore=True)
        self.roughness = roughness
        self.world.gravity = 0, -roughness


class Optional(BipedalWalker):
    def __init__(self, friction=0.5):
        super().__init__()
        self.fd_edge.friction = friction


class Forwarding(LunarLander):
    def __init__(self, **options):
        super().__init__(gravity=-3.0, **options)


class Recorded(BipedalWalker):
    def __init__(self, friction):
        super().__init__()
        gym.utils.EzPickle.__init__(self, friction)
        self.fd_edge.friction = friction


class Anchored(Rough):
    def __init__(self, roughness):
        super().__init__(roughness)
        self.anchor = Box2D.b2FixtureDef()


@pytest.mark.parametrize(
    "make",
    [lambda: Rough(4), Optional, lambda: Forwarding(continuous=True), lambda: Recorded(0.1)],
    ids=["Rough", "Optional", "Forwarding", "Recorded"],
)
def test_a_subclass_with_its_own_arguments_loads(make):
    env = make()
    twin = snapshot.clone(env)
    np.testing.assert_equal(Player(twin).play(60), Player(env).play(60))
    with pytest.warns(SnapshotWarning, match="ResumableEnv"):
        assert len(Player(snapshot.clone(env)).play(2)) == 2


def test_what_only_an_unrecorded_constructor_makes_is_named():
    (loss,) = snapshot.check(Anchored(4))
    assert "anchor cannot be saved, and will be missing" in loss.reason
