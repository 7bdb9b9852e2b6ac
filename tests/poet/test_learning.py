import numpy as np
import pytest
import torch

from examples.poet.evolution import NOISE_SIZE, Adam
from examples.poet.recipes import make_policy_class, make_trainer_constructor
from examples.poet.rules import SOLVED
from examples.poet.settings import Settings
from examples.poet.terrain import GENES, START, Environment, Episode


def new_trainer(**chosen):
    settings = Settings(**chosen)
    return make_trainer_constructor(settings, make_policy_class(settings))(Environment(), 0)


def only(gene):
    return Environment(tuple(each.most_steps * (each is gene) for each in GENES), seed=1)


@pytest.fixture(scope="module")
def noise():
    return np.random.default_rng(0).standard_normal(NOISE_SIZE, dtype=np.float32)


@pytest.fixture(scope="module")
def trained(noise):
    trainer = new_trainer()
    return trainer, [trainer.train(noise, iteration) for iteration in range(25)]


@pytest.mark.slow
def test_an_agent_learns_to_walk_from_random_weights(trained):
    trainer, scores = trained
    assert scores[0] < 50 < SOLVED < scores[-1]
    assert trainer.recent_scores == tuple(scores[-5:])


@pytest.mark.parametrize("gene", GENES, ids=lambda gene: gene.name)
def test_each_gene_makes_the_ground_harder(trained, gene):
    trainer, _ = trained
    flat, hard = trainer.arena.scores(trainer.agent[None], [Environment(), only(gene)])[:, 0]
    assert hard < flat - 50


@pytest.mark.parametrize("gene", GENES, ids=lambda gene: gene.name)
def test_a_terrain_starts_level_and_follows_from_its_seed(gene):
    x, y = only(gene).outline(30)
    assert x[-1] >= 30 and (np.diff(x) >= 0).all() and not y[x < 2 * START].any()
    assert np.array_equal((x, y), only(gene).outline(30))
    assert not np.array_equal((x, y), Environment(only(gene).genes, seed=2).outline(30))


def test_a_proposal_leaves_the_trainers_own_agent_alone(trained, noise):
    trainer, _ = trained
    agent, adam, donors = trainer.agent.copy(), trainer.adam, np.stack([trainer.agent / 2] * 2)
    proposed = trainer.propose(donors, noise)
    assert proposed.shape == donors.shape and (proposed != donors).all()
    assert np.array_equal(trainer.agent, agent) and trainer.adam is adam


@pytest.mark.parametrize("walker", ["numpy", "bipedal"])
def test_an_episode_does_not_depend_on_the_others_or_on_those_before(walker):
    arena = new_trainer(walker=walker, episode_steps=80).arena
    agents = np.stack([3 * arena.new_agent(np.random.default_rng(n)) for n in range(4)])
    episodes = [Episode(only(gene), trial) for trial, gene in enumerate(GENES)]
    scores = arena.play(agents, episodes)
    assert len(set(scores)) == 4
    assert np.array_equal(arena.play(agents[:1:-1], episodes[:1:-1]), scores[:1:-1])


def test_the_bipedal_walker_stands_on_our_terrain():
    from examples.poet.bipedal import _LEG, start

    environment = only(GENES[1])
    world, _ = start(Episode(environment, 0))
    heights = [y for edge in world.terrain for _, y in edge.fixtures[0].shape.vertices]
    world.close()
    assert np.ptp(heights) == pytest.approx(np.ptp(environment.outline(30)[1]) * _LEG, rel=0.1)


def test_adam_agrees_with_torch():
    theirs = torch.zeros(5, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.Adam([theirs], lr=0.03, maximize=True)
    ours, adam = np.zeros(5), Adam.fresh(5)
    for gradient in np.random.default_rng(0).standard_normal((10, 5)):
        theirs.grad = torch.from_numpy(gradient)
        optimizer.step()
        adam = adam.after(gradient)
        ours += adam.move(0.03)
    assert ours == pytest.approx(theirs.detach().numpy())
