"""Functions and classes that a loop makes, which the set-up of a resume has not made."""

import functools

import pytest
import torch

import snapshot
from tests.programs.resuming import killed, run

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


@pytest.mark.parametrize(
    "source",
    [DEFINED, INSTALLED, IN_A_NAMESPACE, ALIKE],
    ids=["defined", "installed", "in a namespace", "alike"],
)
def test_it_resumes_twice(tmp_path, source):
    unbroken = run(tmp_path, source, store="unbroken")
    killed(tmp_path, source, 3)
    killed(tmp_path, source, 5)
    assert run(tmp_path, source) == unbroken


def test_code_of_the_set_up_is_still_todays(tmp_path):
    source = """
        def policy(): return EDITED
        held = [policy]
        for step in store.range(4, every=2):
            maybe_die(step)
        print(held[0] is policy)
    """
    killed(tmp_path, source, 3)
    assert run(tmp_path, source) == "True"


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
