"""RLlib with several learners, which share a process group."""

import snapshot
from tests.libraries import algorithms


def weights(algorithm):
    def of(learner):
        return [each.tolist() for each in learner.module["default_policy"].parameters()]

    return [result.get() for result in algorithm.learner_group.foreach_learner(of)]


def test_three_learners_resume_exactly(cluster, tmp_path):
    old = algorithms.ppo(runners=1).learners(num_learners=3).build_algo()
    old.train()
    snapshot.save(old, tmp_path / "saved")
    old.train()
    unbroken = weights(old)
    old.stop()

    new = snapshot.load(tmp_path / "saved")
    assert weights(new) != unbroken
    new.train()
    assert weights(new) == unbroken
    snapshot.load(tmp_path / "saved", into=new).train()
    assert weights(new) == unbroken
    new.stop()
