"""Libraries of evolutionary search and quality diversity."""

import random

import cma
import numpy as np
from deap import algorithms, base, creator, tools
from deap import cma as deap_cma
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.soo.nonconvex.cmaes import CMAES
from pymoo.algorithms.soo.nonconvex.de import DE
from pymoo.problems import get_problem
from ribs.archives import CVTArchive, GridArchive
from ribs.emitters import EvolutionStrategyEmitter, GaussianEmitter, IsoLineEmitter
from ribs.schedulers import Scheduler

import snapshot
from snapshot.testing import assert_resumes

creator.create("Fitness", base.Fitness, weights=(-1.0,))
creator.create("Individual", list, fitness=creator.Fitness)


def sphere(point):
    return float(np.square(point).sum())


def test_pyribs():
    def scheduler(archive):
        start = np.zeros(4)
        emitters = [
            EvolutionStrategyEmitter(archive, x0=start, sigma0=0.5, batch_size=8, seed=1),
            GaussianEmitter(archive, x0=start, sigma=0.2, batch_size=8, seed=2),
            IsoLineEmitter(archive, x0=start, batch_size=8, seed=3),
        ]
        return Scheduler(archive, emitters)

    def make():
        shared = {"solution_dim": 4, "ranges": [(-2, 2)] * 2, "seed": 0}
        return [
            scheduler(GridArchive(dims=[10, 10], **shared)),
            scheduler(CVTArchive(centroids=20, samples=500, **shared)),
        ]

    def step(schedulers):
        for each in schedulers:
            points = each.ask()
            each.tell([-sphere(point) for point in points], points[:, :2])

    assert_resumes(make, step, lambda schedulers: [each.archive.data() for each in schedulers])


def make_deap():
    toolbox = base.Toolbox()
    toolbox.register("evaluate", lambda point: (sphere(point),))
    toolbox.register("mate", tools.cxBlend, alpha=0.5)
    toolbox.register("mutate", tools.mutGaussian, mu=0, sigma=0.3, indpb=0.5)
    toolbox.register("select", tools.selTournament, tournsize=3)
    population = [creator.Individual(random.random() for _ in range(4)) for _ in range(12)]
    return toolbox, population, tools.HallOfFame(3), deap_cma.Strategy([1.0] * 4, 0.5)


def step_deap(run):
    toolbox, population, best, strategy = run
    algorithms.eaSimple(population, toolbox, 0.5, 0.3, 2, halloffame=best, verbose=False)
    points = strategy.generate(creator.Individual)
    for point in points:
        point.fitness.values = toolbox.evaluate(point)
    strategy.update(points)


def observe_deap(run):
    _, population, best, strategy = run
    scored = [(list(each), each.fitness.values) for each in (*population, *best)]
    return scored, strategy.centroid, [type(each) is creator.Individual for each in population]


def test_deap():
    # The new process imports this module for these functions, and so runs `creator.create`.
    assert_resumes(make_deap, step_deap, observe_deap)


def advance(algorithms):
    for algorithm in algorithms:
        algorithm.next()


def populations(algorithms):
    return [algorithm.pop.get("X", "F") for algorithm in algorithms]


def test_pymoo():
    def make():
        pairs = [(NSGA2(pop_size=12), "zdt1"), (DE(pop_size=12), "ackley")]
        return [algorithm.setup(get_problem(name), seed=1) for algorithm, name in pairs]

    assert_resumes(make, advance, populations)


def test_pymoos_cmaes_is_warned_of():
    algorithm = CMAES().setup(get_problem("ackley"), seed=1)
    algorithm.next()
    algorithm.next()
    (loss,) = snapshot.check({"search": algorithm})
    assert (loss.path, "CMAEvolutionStrategy" in loss.reason) == ("['search']", True)


def test_pycma():
    def step(search):
        points = search.ask()
        search.tell(points, [sphere(point) for point in points])

    assert_resumes(
        lambda: cma.CMAEvolutionStrategy([1.0] * 4, 0.5, {"seed": 1, "verbose": -9}),
        step,
        lambda search: (search.mean, search.sigma),
    )
