import pickle
from dataclasses import replace

import numpy as np
import pytest
import ray

import snapshot
from examples.poet import rules
from examples.poet.algorithm import Poet
from examples.poet.digest import digest
from examples.poet.settings import Settings
from examples.poet.terrain import Environment
from tests.poet.short import SHORT

pytestmark = pytest.mark.usefixtures("cluster")


def run(iterations, **chosen):
    poet = Poet(Settings(**SHORT | chosen))
    for _ in range(iterations):
        poet.iterate()
    return poet


def test_the_population_is_bounded_and_the_oldest_pair_goes_to_the_archive():
    poet = run(6)
    (first, solver), agent = poet.population[0], poet.trainer_states()[0].agent
    poet.iterate()

    assert [life.number for life in poet.active()] == [1, 2]
    assert [life.born for life in poet.history.lives.values()] == [0, 3, 6]
    assert np.array_equal(poet.history.lives[first].last_agent, agent)
    with pytest.raises(ray.exceptions.ActorDiedError, match=r"killed by `ray\.kill`"):
        ray.get(solver.state.remote(), timeout=60)


@pytest.mark.parametrize(
    "obstacle",
    [{"reproduce_at": 200.0}, {"too_hard": 200.0}, {"too_easy": -400.0}],
    ids=["no eligible parent", "too hard", "too easy"],
)
def test_no_environment_joins(obstacle):
    assert list(run(4, **obstacle).history.lives) == [Environment()]


def test_the_most_novel_children_are_admitted_first():
    poet = run(3, paper=2019, max_children=12, max_admitted=2, capacity=3)
    flat = [Environment()]
    bred = rules.breed(flat, flat, 12, pickle.loads(pickle.dumps(poet.rng)))
    distances = sorted((np.linalg.norm(child.genes) for _, child in bred), reverse=True)
    poet.iterate()
    assert len(distances) > 2
    assert [np.linalg.norm(each.genes) for each, _ in poet.population[1:]] == distances[:2]


def test_a_transfer_gives_the_target_the_donors_agent_and_new_moments():
    poet = run(4, transfer_every=100)
    weak = poet.population[1].solver
    ray.get(weak.adopt.remote(rules.Offer(1, "direct", poet.trainer_states()[1].agent * 0, -999)))
    donor = poet.trainer_states()[0].agent
    poet._transfer()

    transfer, state = poet.history.transfers[-1], poet.trainer_states()[1]
    assert (transfer.donor, transfer.target) == (0, 1)
    assert np.abs(state.agent - donor).max() <= poet.settings.learning_rate
    assert state.adam.steps == 0
    assert state.recent_scores == (poet.active()[1].scores[-1],)


def test_what_pickle_refuses_comes_back_with_one_policy_class(tmp_path):
    poet = run(4)
    constructor, policy_class = poet.registrar.trainer_constructor, poet.registrar.policy_class
    for local in constructor, policy_class:
        # Which of the two depends on the version of Python.
        with pytest.raises((AttributeError, pickle.PicklingError), match="local object"):
            pickle.dumps(local)
    trainer = constructor(Environment(), 0)
    with pytest.raises(TypeError, match="cannot pickle 'generator'"):
        pickle.dumps(trainer)

    before = digest(poet)
    info = snapshot.save(poet, tmp_path / "poet.snapshot")
    loaded = snapshot.load(tmp_path / "poet.snapshot")

    assert digest(poet) == before == digest(loaded)
    assert poet.registrar.policy_class is poet.arena.policy_class is policy_class
    assert poet.registrar.trainer_constructor is constructor
    assert loaded.registrar.policy_class is loaded.arena.policy_class
    trainer = loaded.registrar.trainer_constructor(Environment(), 0)
    assert trainer.arena.policy_class is loaded.arena.policy_class
    assert len(info.actors) == 2
    assert info.total_bytes < 1.5 * ray.get(poet.noise).nbytes, "three hold the noise table"


def test_the_digest_sees_weights_moments_environments_and_generators_but_not_resumes():
    poet = run(1)
    before = digest(poet)
    poet.history.resumes.append(1)
    assert digest(poet) == before

    def in_solver(change):
        ray.get(poet.population[0].solver.__ray_call__.remote(lambda self: change(self.trainer)))

    life = poet.active()[0]
    digests = [before]
    for change in [
        lambda: in_solver(lambda trainer: np.put(trainer.agent, 0, 1)),
        lambda: in_solver(lambda trainer: np.put(trainer.adam.mean, 0, 1)),
        lambda: in_solver(lambda trainer: np.put(trainer.adam.square, 0, 1)),
        lambda: in_solver(lambda trainer: trainer._rng.random()),
        lambda: setattr(life, "environment", replace(life.environment, seed=1)),
        poet.rng.random,
    ]:
        change()
        digests.append(digest(poet))
    assert len(set(digests)) == len(digests)
