import pickle
import socket
import threading

import ale_py
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.utils import EzPickle

import snapshot
from snapshot import SnapshotWarning, UnserializableError
from snapshot.testing import assert_resumes
from tests.libraries.saved import catalog_of

pytestmark = pytest.mark.filterwarnings("error::snapshot.SnapshotWarning")
gym.register_envs(ale_py)


class Player:
    """Plays at random, with the generator of the action space."""

    def __init__(self, env, steps=15):
        self.env, self.steps = env, steps
        env.action_space.seed(1)
        self.seen = [env.reset(seed=2)[0]]

    def play(self):
        self.seen = []
        for _ in range(self.steps):
            observation, reward, terminated, truncated, _ = self.env.step(
                self.env.action_space.sample()
            )
            self.seen.append((observation, reward, terminated, truncated))
            if isinstance(self.env, gym.Env) and (terminated or truncated):
                self.seen.append(self.env.reset()[0])
        return self.seen


def assert_all_resume(make):
    assert_resumes(
        lambda: {name: Player(env) for name, env in make().items()},
        lambda players: [player.play() for player in players.values()],
        lambda players: {name: player.seen for name, player in players.items()},
    )


def assert_same(one, other):
    np.testing.assert_equal(one, other)


class Walk(gym.Env, EzPickle):
    """Draws from its own generator and from numpy's global one."""

    def __init__(self, length=4):
        EzPickle.__init__(self, length)
        self.length, self.lock, self.me = length, threading.Lock(), [self]
        self.action_space = spaces.Discrete(2)
        self.observation_space = spaces.Dict(place=spaces.Box(-np.inf, np.inf, (1,), np.float64))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.age = self.np_random.normal(size=1), 0
        return {"place": self.place}, {}

    def step(self, action):
        self.place, self.age = self.place + action + np.random.normal(), self.age + 1
        return {"place": self.place}, 1.0, self.age == self.length, False, {}


class Connected(Walk):
    def __init__(self, length=4):
        super().__init__(length)
        self.simulator = socket.socket()


def wrapped_pendulum():
    env = wrappers.RescaleAction(gym.make("Pendulum-v1", max_episode_steps=20), -1.0, 1.0)
    env = wrappers.NormalizeReward(wrappers.NormalizeObservation(env))
    return wrappers.RecordEpisodeStatistics(wrappers.FrameStackObservation(env, 3))


def rendered(name):
    return wrappers.AddRenderObservation(gym.make(name, render_mode="rgb_array"))


def test_wrappers_and_vector_environments_resume(no_cluster):
    same_step = gym.vector.AutoresetMode.SAME_STEP
    assert_all_resume(
        lambda: {
            "wrappers": wrapped_pendulum(),
            "text": gym.make("Taxi-v3"),
            "pixels": wrappers.TransformObservation(
                rendered("CartPole-v1"), lambda frame: frame[::20, ::20], None
            ),
            "ezpickle": Walk(),
            "sync": wrappers.vector.NormalizeObservation(gym.make_vec("CartPole-v1", 3, "sync")),
            "native": gym.make_vec("CartPole-v1", 3),
            "async": wrappers.vector.NormalizeReward(gym.make_vec("CartPole-v1", 2, "async")),
            # After 45 steps, these have just ended an episode, and owe a reset.
            "owes a reset": gym.vector.AsyncVectorEnv([lambda: Walk(45), lambda: Walk(22)]),
            "by pipe": gym.vector.AsyncVectorEnv(
                [Walk] * 2, shared_memory=False, autoreset_mode=same_step
            ),
            "spawned": gym.vector.AsyncVectorEnv([Walk], context="spawn"),
        }
    )


def test_mujoco_and_atari_resume(no_cluster):
    def atari(name, **options):
        return gym.make(f"ALE/{name}-v5", **options)

    def heavier_hopper():
        env = gym.make("Hopper-v5")
        env.unwrapped.model.body_mass[:] *= 1.5
        return env

    assert_all_resume(
        lambda: {
            "ant": gym.make("Ant-v5"),
            "humanoid": gym.make("Humanoid-v5"),
            "reacher": gym.make("Reacher-v5"),
            "changed model": heavier_hopper(),
            "cheetahs": gym.make_vec("HalfCheetah-v5", 2, "async"),
            "breakout": wrappers.AtariPreprocessing(atari("Breakout", frameskip=1), noop_max=5),
            "pong": atari("Pong", frameskip=(2, 5), obs_type="ram"),
            "pacmen": gym.make_vec("ALE/MsPacman-v5", 2, "async", obs_type="ram"),
        }
    )


def test_the_action_that_sticks_is_kept():
    env = gym.make("ALE/Pong-v5", obs_type="ram", repeat_action_probability=0.6)
    player, target = Player(env, steps=6), pickle.loads(pickle.dumps(env.unwrapped))
    for _ in range(8):
        player.play()
    drifted = 0
    for _ in range(8):
        screen, state = env.unwrapped.ale.getScreenRGB(), env.unwrapped.clone_state(True)
        copy = snapshot.clone(player)
        assert_same(env.unwrapped.ale.getScreenRGB(), screen)
        assert_same(copy.play(), player.play())
        # The emulator's own state calls, which the check above would not tell apart otherwise.
        target.restore_state(state)
        env.unwrapped.restore_state(state)
        target.ale.reset_game()
        target.restore_state(state)
        drifted += not np.array_equal(target.step(0)[0], env.step(0)[0])
    assert drifted


def test_what_atari_hides_is_reported():
    (problem,) = snapshot.check(gym.make_vec("ALE/Pong-v5", 1))
    assert problem.path == "ale"

    # A paddle moves as far as the action is strong, and this one is all but sure to stick.
    env = gym.make("ALE/Pong-v5", continuous=True, repeat_action_probability=0.9)
    env.reset(seed=0)
    reasons = []
    for angle in (0, 0, 0, 0, 0, 0, 3, 3, 3, 3):
        env.step(np.array([0.7, angle, 0], np.float32))
        reasons += [loss.reason for loss in snapshot.check(env)]
    assert reasons
    assert all("repeat_action_probability=0" in reason for reason in reasons)


@pytest.mark.parametrize("sticky", [0.0, 0.25])
@pytest.mark.parametrize("game", ["Qbert", "Tetris", "Pitfall2"])
def test_discrete_games_with_hidden_state_are_exact_and_not_warned_of(game, sticky):
    """A reset leaves the first two in mid-frame. The third has a sound chip in its cartridge."""
    player = Player(gym.make(f"ALE/{game}-v5", repeat_action_probability=sticky), steps=10)
    for _ in range(2):
        copy = snapshot.clone(player)
        assert_same(copy.play(), player.play())
        assert_same(*(each.env.unwrapped.ale.getRAM() for each in (copy, player)))


def test_spaces_go_on_sampling(no_cluster):
    def make():
        box = spaces.Box(-1, 1, (2,))
        return spaces.Dict(
            plain=spaces.Tuple([box, spaces.Discrete(9), spaces.MultiBinary(3)]),
            many=spaces.MultiDiscrete([4, 5]),
            text=spaces.Text(8, charset="abcdef"),
            sequence=spaces.Sequence(spaces.Discrete(5)),
            graph=spaces.Graph(spaces.Box(0, 1), spaces.Discrete(3)),
            either=spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1)]),
            seed=3,
        )

    assert_resumes(make, lambda space: space.sample(), lambda space: space.sample())


def test_an_attribute_that_cannot_be_saved_is_named_and_recorded(tmp_path):
    env = Connected()
    env.reset(seed=0)
    with pytest.warns(SnapshotWarning, match=r"\['env'\].*simulator cannot be saved"):
        snapshot.save({"env": env}, tmp_path / "s")
    (loss,) = catalog_of(tmp_path / "s").losses
    assert (loss.path, "reset()" in loss.reason) == ("['env']", True)
    loaded = snapshot.load(tmp_path / "s")["env"]
    assert isinstance(loaded.simulator, socket.socket)
    assert (loaded.place, loaded.me) == (env.place, [loaded])


@snapshot.serializable(transient=["simulator"])
class Reconnecting(Connected):
    def after_restore(self):
        assert self.simulator is None
        self.simulator = "reopened"


def test_transient_attributes_do_not_bring_back_the_reset():
    env = Reconnecting()
    env.reset(seed=0)
    copy = snapshot.clone(env)
    assert (copy.simulator, copy.place) == ("reopened", env.place)


class KeepsItsAge(Walk):
    def __getstate__(self):
        return {**super().__getstate__(), "age": self.age}

    def __setstate__(self, state):
        super().__setstate__(state)
        self.age = state["age"]


def test_a_getstate_of_its_own_is_followed_and_what_it_resets_is_named():
    env = KeepsItsAge()
    env.reset(seed=0)
    env.step(0)
    with pytest.warns(SnapshotWarning, match=r"__getstate__ leaves out _np_random.* place"):
        assert snapshot.clone(env).age == 1


def test_an_environment_can_be_an_actor(cluster):
    import ray

    env = snapshot.actor(Walk).remote(9)
    ray.get([env.reset.remote(seed=0), env.step.remote(1)])
    copy = snapshot.clone(env)
    assert_same(*ray.get([env.step.remote(1), copy.step.remote(1)]))


@pytest.mark.parametrize("name", ["LunarLander-v3", "BipedalWalker-v3", "CarRacing-v3"])
def test_box2d_in_mid_episode_warns_and_goes_on(name, tmp_path):
    env = gym.make(name)
    assert snapshot.check(env) == []
    player = Player(env, steps=2)
    player.play()
    with pytest.warns(SnapshotWarning, match=r"env\.env\.env\.env .*Box2D cannot export"):
        snapshot.save(player, tmp_path / "s")
    assert [loss.path for loss in catalog_of(tmp_path / "s").losses] == ["env.env.env.env"]
    loaded = snapshot.load(tmp_path / "s")
    assert loaded.env.np_random.bit_generator.state == env.np_random.bit_generator.state
    assert len(loaded.play()) == 2


def test_a_lander_between_episodes_is_exact():
    env = gym.make("LunarLander-v3", enable_wind=True)
    player = Player(env, steps=1)
    while not env.step(0)[2]:
        pass
    copy = snapshot.clone(player)
    assert_same(copy.env.reset(), env.reset())
    assert_same([copy.play() for _ in range(30)], [player.play() for _ in range(30)])


def test_trouble_in_a_subprocess_is_named_and_spoils_nothing(tmp_path):
    envs = gym.vector.AsyncVectorEnv([Walk, Connected])
    envs.reset(seed=0)
    (loss,) = snapshot.check({"envs": envs})
    assert loss.path == "['envs'].processes[1]['env']"

    envs.step_async([0, 1])
    with pytest.raises(UnserializableError, match=r"call step_wait\(\)"):
        snapshot.save(envs, tmp_path / "s")
    assert envs.step_wait()[1].tolist() == [1.0, 1.0]
    envs.close()
    assert snapshot.clone(envs).closed


def test_a_partial_reset_keeps_the_other_observations():
    envs = gym.make_vec("CartPole-v1", 2, "async")
    envs.reset(seed=0)
    copy = snapshot.clone(envs)
    assert_same(*(e.reset(options={"reset_mask": np.array([True, False])}) for e in (envs, copy)))


def test_a_worker_loop_of_another_shape_is_refused_by_name():
    def worker(*arguments):
        gym.vector.async_vector_env._async_worker(*arguments)

    envs = gym.vector.AsyncVectorEnv([Walk], worker=worker)
    (problem,) = snapshot.check(envs)
    assert "has no pipe, env, observation_space, action_space, autoreset" in problem.reason
    assert envs.reset(seed=0)[0]["place"].shape == (1, 1)


def test_a_moved_attribute_is_named_with_the_version(tmp_path):
    env = gym.make("Reacher-v5")
    envs = gym.make_vec("CartPole-v1", 1, "sync")
    envs.constructors = vars(envs).pop("env_fns")
    with pytest.raises(UnserializableError, match=f"no env_fns in gymnasium {gym.__version__}"):
        snapshot.save(envs, tmp_path / "s")
    snapshot.save(env, tmp_path / "s")
    libraries = catalog_of(tmp_path / "s").nodes[0].header["libraries"]
    assert libraries["gymnasium"] == gym.__version__
    assert "mujoco" in libraries
