"""Globals and class attributes inside actors, decorated and plain."""

import ast

import pytest

from tests.programs.resuming import CLUSTER, killed, run

pytestmark = pytest.mark.slow

LIBRARY = """
import itertools, os
ids, table, calls, PID = itertools.count(), {"scale": SCALE}, 0, os.getpid()
def call():
    global calls
    calls += 1
    return calls
"""

SOURCE = (
    CLUSTER
    + """
TOTAL, OFFSET, CONSTANT = 0, 0, 1 + EDITED

class Niche:
    next_id = 0

def behaviour(self, cls):
    global TOTAL
    import library
    TOTAL, Niche.next_id = TOTAL + 1, Niche.next_id + 1
    cls.by_name += 1
    type(self).by_type += 1
    return {
        "global": TOTAL, "class": Niche.next_id, "by_name": cls.by_name, "by_type": self.by_type,
        "set_by_factory": OFFSET, "count": next(library.ids), "module": library.call(),
        "own_pid": library.PID == os.getpid(), "edits": [CONSTANT, library.table["scale"]],
    }

@snapshot.actor(num_cpus=0)
class Decorated:
    by_name = by_type = 0
    def step(self): return behaviour(self, Decorated)

@ray.remote(num_cpus=0)
class Plain:
    by_name = by_type = 0
    def step(self): return behaviour(self, Plain)

def new():
    global OFFSET
    OFFSET = 100
    return [Decorated.remote(), Plain.remote()]

import library
actors = store.load_or(new)
for step in store.steps(actors, 8, every=2):
    maybe_die(step)
    results = ray.get([actor.step.remote() for actor in actors])
print(results)
"""
)
EXPECTED = {"global": 8, "class": 8, "by_name": 8, "by_type": 8, "count": 7, "module": 8}
EXPECTED |= {"set_by_factory": 100, "own_pid": True, "edits": [2, 22]}


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("actors")
    (folder / "library.py").write_text(LIBRARY.replace("SCALE", "1"))
    killed(folder, SOURCE, 5)
    (folder / "library.py").write_text(LIBRARY.replace("SCALE", "22"))
    return dict(
        zip(("decorated", "plain"), ast.literal_eval(run(folder, SOURCE, "edited")), strict=True)
    )


@pytest.mark.parametrize("kind", ["decorated", "plain"])
@pytest.mark.parametrize("name", EXPECTED)
def test_an_actor_goes_on_with_its_changes_and_with_todays_constants(resumed, kind, name):
    assert resumed[kind][name] == EXPECTED[name]


def test_program_state_starts_no_actor(tmp_path):
    source = (
        CLUSTER
        + """
warnings.simplefilter("ignore", snapshot.SnapshotAdvice)
@snapshot.actor(num_cpus=0)
class Worker:
    pass
class Held:
    workers = []
class Apart:
    worker = None
def new():
    Held.workers.append(Worker.remote())
    Apart.worker = Worker.remote()
    return list(Held.workers)
workers = store.load_or(new)
info = store.save(workers)
print(len(info.actors), Held.workers == workers, Apart.worker is None)
"""
    )
    assert run(tmp_path, source) == "1 True False"
    assert run(tmp_path, source) == "1 True True"
