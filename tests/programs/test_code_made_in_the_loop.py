"""Functions and classes that a loop makes, which the set-up of a resume has not made."""

import functools
import sys
import threading

import pytest
import torch

import snapshot
from snapshot.program.variables import cells_of
from tests.programs.resuming import CLUSTER, killed, run

DEFINED = """
import dataclasses, collections
made, scale = [], 1
def policy(x): return x
first = policy
for step in store.range(8, every=2):
    maybe_die(step)
    def fitness(k=step): return k * scale
    Row = collections.namedtuple("Row", "a")
    @dataclasses.dataclass
    class Entry:
        b: int
    if step in (1, 7):
        exec(f"def policy(x): return x * {step + 1}")
    scale += 1
    made.append((fitness, Row(policy(1)), Entry(first(step))))
print([(fitness(), *rest) for fitness, *rest in made])
"""

INSTALLED = """
def policy(x): return x
def install(source): exec(source, globals())
seen = store.load_or(list)
for step in store.steps(seen, 8, every=2):
    maybe_die(step)
    if step == 1:
        install("def policy(x): return 10 * x")
    seen.append(policy(step))
print(seen)
"""

IN_A_NAMESPACE = """
def main():
    space, population, total = {"bias": 0}, [], 0
    for step in store.range(8, every=2):
        maybe_die(step)
        space["bias"] += 1
        exec(f"def newest(): return {step} * bias", space)
        population += [eval("lambda: newest() + bias", space), space["newest"]]
        total += sum(each() for each in population)
    print(total, list(space))
main()
"""

ALIKE = """
def make():
    global rule
    rules = []
    for k in range(3):
        def rule(k=k): return k
        rules.append(rule)
    return rules
make()
rules, seen = store.load_or(lambda: (make(), []))
for step in store.steps((rules, seen), 8, every=2):
    maybe_die(step)
    seen += [each() for each in rules]
print(seen)
"""

CLOSURES = """
def hiding(rate):
    return lambda: rate
def main(store, pool, stop):
    rate, calls, seen = 1.0, 0, []
    for step in store.range(stop, every=2):
        maybe_die(step + 100 * (stop == 1))
        rate /= 2
        def counted():
            nonlocal calls
            calls += 1
            return late
        late = step
        pool += [lambda: rate + counted(), (lambda rate: lambda: rate)(rate), hiding(rate)]
        seen.append([each() for each in pool])
    return seen, calls
def twice(pool):
    main(snapshot.Store(f"{store.path}-{os.getpid()}"), pool, 1)  # Its closures keep their cells.
    return main(store, pool, 8)
print(twice([]))
"""

OTHER_MODULES = """
import importlib, helper
sys.dont_write_bytecode = True
made, seen = [], []
for step in store.range(8, every=2):
    with open("generated.py", "w") as file:
        file.write(f"def score(): return {step}")
    maybe_die(step)
    if step == 0:
        import json
    if step == 1:
        exec("def reward(): return 100", vars(helper))
    exec(f"def fresh(): return -{step}", vars(helper))
    importlib.invalidate_caches()
    made += [importlib.reload(importlib.import_module("generated")).score, helper.fresh]
    seen.append(json.dumps([helper.reward(), *(each() for each in made)]))
print(seen)
"""

A_PROPERTY = """
class Agent:
    rate = property(lambda self: 1)
slower, seen = property(lambda self: 2), []
for step in store.range(8, every=2):
    maybe_die(step)
    if step == 1:
        Agent.rate = slower
    seen.append(Agent().rate)
print(seen)
"""

IN_AN_ACTOR = """
@ray.remote(num_cpus=0)
class Pool:
    def __init__(self): self.made = []
    def add(self, function):
        self.made.append(function)
        return [each() for each in self.made]
pool = Pool.remote()
for step in store.range(8, every=2):
    maybe_die(step)
    def reward(k=step): return k
    rewards = ray.get(pool.add.remote(reward))
print(rewards)
"""

SCRIPTS = {
    "defined": DEFINED,
    "installed": INSTALLED,
    "in a namespace": IN_A_NAMESPACE,
    "alike": ALIKE,
    "closures": CLOSURES,
    "other modules": OTHER_MODULES,
    "a property": A_PROPERTY,
}


@pytest.mark.parametrize("source", SCRIPTS.values(), ids=SCRIPTS)
def test_it_resumes_twice(tmp_path, source):
    (tmp_path / "helper.py").write_text("def reward(): return 1")
    unbroken = run(tmp_path, source, store="unbroken")
    killed(tmp_path, source, 3)
    killed(tmp_path, source, 5)
    assert run(tmp_path, source) == unbroken


@pytest.mark.slow
def test_an_actor_keeps_the_functions_that_the_loop_gave_it(tmp_path):
    killed(tmp_path, CLUSTER + IN_AN_ACTOR, 5)
    assert run(tmp_path, CLUSTER + IN_AN_ACTOR) == str(list(range(8)))


def test_code_of_the_set_up_is_still_todays(tmp_path):
    source = """
        def policy(): pass
        def main():
            def version(): return {}
            held = [policy, lambda: version()]
            for step in store.range(4, every=2):
                maybe_die(step)
            print(held[0] is policy, held[1](), version())
        main()
    """
    killed(tmp_path, source.format(1), 3)
    assert run(tmp_path, source.format(2)) == "True 2 2"


def test_a_class_below_the_load_is_told_to_move_up(tmp_path):
    load = """
try:
    members = store.load_or(list)
except snapshot.RestoreError as error:
    print(error), sys.exit()
"""
    define, loop = "class Late: pass", "for _ in store.steps(members, 1): members.append(Late())"
    run(tmp_path, f"{load}{define}\n{loop}")
    assert "move the definition above" in run(tmp_path, f"{load}{define}\n{loop}")
    assert run(tmp_path, f"{define}{load}{loop}\nprint(type(members[0]) is Late)") == "True"


def test_only_a_namespace_that_is_held_is_saved_whole():
    space = {"bias": 1, "unused": (each for each in "ab")}
    function = eval("lambda: bias", space)
    assert snapshot.clone(function)() == 1
    del space["unused"]
    copy, its_space = snapshot.clone((function, space))
    assert copy.__globals__ is its_space is not space


def test_a_cache_that_has_no_name_is_refused_with_a_remedy():
    with pytest.raises(snapshot.UnserializableError, match=r"functools cache.*transient="):
        snapshot.clone(functools.cache(lambda: 0))


def test_a_class_made_by_exec_while_torch_is_imported():
    exec("class Rule:\n def apply(self): return one()", space := {"one": lambda: torch.ones(1)})
    assert snapshot.clone(space["Rule"]()).apply() == 1


def test_another_thread_never_sees_the_search_for_a_frames_cells():
    rate, seen, is_over = 1, set(), False

    def watch():
        while not is_over:
            seen.add(rate)

    (thread := threading.Thread(target=watch)).start()
    try:
        for _ in range(3):
            found = cells_of(sys._getframe(), ["rate"])
    finally:
        is_over = True
        thread.join()
    assert seen == {1} and any(found["rate"] is cell for cell in watch.__closure__)
