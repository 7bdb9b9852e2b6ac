"""`store.range`: scripts with one changed line, killed and resumed."""

import socket

import pytest

import snapshot
from tests.programs.resuming import CLUSTER, killed, resumes_exactly, run

GENETIC = """
import random
random.seed(1)
population = [[random.random() for _ in range(5)] for _ in range(6)]
best = None
for generation in store.range(8, every=2):
    maybe_die(generation)
    parents = sorted(population, key=sum)[-3:]
    population = [[gene + random.gauss(0, 1) for gene in random.choice(parents)] for _ in range(6)]
    best = max(population + [best] * bool(best), key=sum)
print(generation, best, population)
"""

MANAGER = (
    CLUSTER
    + """
import random

@ray.remote(num_cpus=0.5)
class Solver:
    def __init__(self, number):
        self.number, self.rng, self.score = number, random.Random(number), 0.0
    def train(self):
        self.score += self.rng.random()
        return self.score

class Manager:
    next_id = 0
    def __init__(self):
        self.solvers, self.archive = {}, {}
        for _ in range(3):
            self.add()
    def add(self):
        self.solvers[Manager.next_id] = Solver.remote(Manager.next_id)
        Manager.next_id += 1
    def evolve(self, generations):
        fresh = set(map(repr, self.solvers.values()))
        for generation in store.range(generations, every=2, exclude=["fresh"]):
            assert generation != 4 or "die-at-5" in sys.argv or sys.argv[1] == "unbroken" or (
                fresh == set(map(repr, self.solvers.values()))
            )
            maybe_die(generation)
            scores = {n: ray.get(solver.train.remote()) for n, solver in self.solvers.items()}
            if generation % 3 == 0:
                oldest = min(scores)
                self.archive[oldest] = scores[oldest]
                del self.solvers[oldest]
                self.add()
        return scores

manager = Manager()
print(manager.evolve(7), manager.archive, Manager.next_id)
"""
)


def test_a_genetic_algorithm_that_rebinds_its_population(tmp_path):
    printed = resumes_exactly(tmp_path, GENETIC)
    assert run(tmp_path, GENETIC) == printed  # With no step left, the variables still come back.
    assert [info.step for info in snapshot.Store(tmp_path / "store").list()] == [2, 4, 6, 8]


@pytest.mark.slow
@pytest.mark.large
def test_a_managers_method_refills_the_actors_that_its_set_up_started(tmp_path):
    assert resumes_exactly(tmp_path, MANAGER).endswith(" 6")


def test_in_a_function_its_arguments_closures_and_local_classes_stay_the_same_objects(tmp_path):
    source = """
        import numpy as np
        DEFAULTS = {"rate": 1.0}
        def train(weights, log):
            class Point:
                made = 0
                def __init__(self, x):
                    self.x = x
                    Point.made += 1
            total, point, options = 0, Point(0), DEFAULTS
            def bump():
                nonlocal total
                total += point.x
            hooks = [lambda: total]
            for step in store.range(8, every=2):
                maybe_die(step)
                row = weights[step % 2]
                row += step
                point, options = Point(point.x + 1), {"rate": options["rate"] / 2}
                bump()
                log.append(hooks[0]())
                assert type(point) is Point
            return total, Point.made, options
        weights, log = np.zeros((2, 100)), []
        print(train(weights, log), weights.sum(), log, DEFAULTS)
    """
    assert resumes_exactly(tmp_path, source).endswith("28, 36] {'rate': 1.0}")


def test_settings_that_the_loop_never_changed_are_todays_and_are_reported(tmp_path):
    source = """
        import argparse, pathlib
        args = argparse.Namespace(out=pathlib.Path(str(EDITED)), rate=1.0 + EDITED, sizes=[EDITED])
        if EDITED:
            args.new, added = "flag", ["variable"]
        name, total, same = f"run-{EDITED}", 100 * EDITED, 3
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            for step in store.range(8, every=2, exclude=["seen"]):
                maybe_die(step)
                args.rate, total = args.rate / 2, total + 1
        reported = sorted(str(each.message).split()[1] for each in seen)
        print(str(args.out), args.rate * 256, args.sizes, args.new, added, name, total, reported)
    """
    killed(tmp_path, source, 5)
    printed = run(tmp_path, source, "edited")
    reported = ["EDITED", "args.out", "args.sizes", "name"]
    assert printed == f"True 1.0 [False] flag ['variable'] run-True 8 {reported}"


def test_a_variable_that_cannot_be_saved_is_named_before_the_first_step(tmp_path):
    def loop(**options):
        done = []
        with socket.socket() as conn:
            for step in snapshot.Store(tmp_path).range(2, **options):
                done.append((step, conn.fileno() > 0))
        return done

    with pytest.raises(snapshot.UnserializableError, match=r"conn .* exclude=\['conn'\]"):
        loop()
    assert snapshot.Store(tmp_path).list() == []
    assert loop(exclude=["conn"]) == [(0, True), (1, True)]


def test_one_that_the_loop_makes_is_named_after_the_first_step(tmp_path):
    def loop():
        for step in snapshot.Store(tmp_path).range(1000, every=500):
            if step == 0:
                feed = (each for each in range(1000))
            assert next(feed) == step

    with pytest.raises(snapshot.UnserializableError, match=r"exclude=\['feed'\]"):
        loop()


def test_mistakes_are_refused_before_anything_is_loaded(tmp_path):
    store = snapshot.Store(tmp_path)
    with pytest.raises(TypeError, match="unknown option 'evry'"):
        store.range(3, evry=2)
    with pytest.raises(ValueError, match="overhead must be a share"):
        store.range(3, overhead=2)
    store.save("not variables")
    loop = store.range(3)
    with pytest.raises(snapshot.SnapshotError, match=r"has a store\.range loop already"):
        store.range(3)
    with pytest.raises(snapshot.RestoreError, match="use load_or"):
        next(loop)


def test_a_variable_is_named_even_if_its_pickling_never_ends(tmp_path):
    source = """
        class Endless:
            def __reduce__(self):
                return list, ([Endless()],)

        total, model = 0, [Endless()]
        try:
            for step in store.range(2):
                print(model)
        except snapshot.UnserializableError as error:
            print([(each.path, "exclude=['model']" in each.reason) for each in error.problems])
    """
    assert run(tmp_path, source) == "[('model', True)]"
