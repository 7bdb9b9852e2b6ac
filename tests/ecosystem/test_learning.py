"""Tianshou and scikit-learn."""

import gymnasium as gym
import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import SGDClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, PrioritizedVectorReplayBuffer, VectorReplayBuffer
from tianshou.env import DummyVectorEnv, SubprocVectorEnv
from tianshou.utils.net.common import Net
from tianshou.utils.torch_utils import policy_within_training_step

import snapshot
from snapshot.testing import assert_resumes


def cart_pole():
    return gym.make("CartPole-v1")


def test_tianshou():
    def trainer(buffer):
        policy = DiscreteQLearningPolicy(
            model=Net(state_shape=4, action_shape=2, hidden_sizes=[8]),
            action_space=cart_pole().action_space,
            eps_training=0.3,
        )
        algorithm = DQN(policy=policy, optim=AdamOptimizerFactory(lr=0.01), target_update_freq=3)
        collector = Collector(
            algorithm, DummyVectorEnv([cart_pole] * 2), buffer, exploration_noise=True
        )
        collector.reset()
        return algorithm, collector

    def make():
        prioritized = PrioritizedVectorReplayBuffer(100, 2, alpha=0.6, beta=0.4)
        return [trainer(VectorReplayBuffer(100, 2)), trainer(prioritized)]

    def step(trainers):
        for algorithm, collector in trainers:
            with policy_within_training_step(algorithm.policy):
                collector.collect(n_step=24)
                algorithm.update(collector.buffer, 16)

    def observe(trainers):
        return [(one.policy.state_dict(), collector.buffer.obs) for one, collector in trainers]

    assert_resumes(make, step, observe)


def test_tianshous_subprocesses_are_refused():
    envs = SubprocVectorEnv([cart_pole])
    try:
        problems = snapshot.check(envs)
    finally:
        envs.close()
    assert any(problem.path == "workers[0].process" for problem in problems)


def test_scikit_learn():
    def make():
        return {
            "scaler": StandardScaler(),
            "clusters": MiniBatchKMeans(3),
            "linear": SGDClassifier(),
            "network": MLPClassifier([8], random_state=np.random.RandomState(0)),
            "forest": RandomForestClassifier(1, warm_start=True),
        }

    def step(models):
        points = np.random.normal(size=(40, 3))
        labels = points.sum(axis=1) > 0
        for name in ("scaler", "clusters"):
            models[name].partial_fit(points)
        for name in ("linear", "network"):
            models[name].partial_fit(points, labels, classes=[False, True])
        models["forest"].n_estimators += 2
        models["forest"].fit(points, labels)

    def observe(models):
        points = np.linspace(-1, 1, 30).reshape(10, 3)
        return (
            [models[name].transform(points) for name in ("scaler", "clusters")],
            [models[name].predict_proba(points) for name in ("network", "forest")],
            models["linear"].coef_,
        )

    assert_resumes(make, step, observe)
