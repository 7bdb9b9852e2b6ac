"""The ways in which real scripts keep state: each resumes exactly, or is warned of."""

import copy
import itertools
import os
import warnings

import pytest

import snapshot
from tests.programs.resuming import killed, resumes_exactly, run

FACTORIES = """
import random
def counter():
    n = 0
    def count():
        nonlocal n
        n += 1
        return n
    return count
def sampler(seed):
    rng = random.Random(seed)
    return lambda: rng.randrange(100)
"""

WITH_RANGE = """
import math, random, time
import numpy as np
from factories import counter, sampler
random.seed(0)
total, next_id = 0, counter()
def explore(x): return x + 1
def exploit(x): return x * 2

def optimise(x, search):
    global total
    def up(v): return v + 3
    def down(v): return v - 1
    policy, move, squash, best, hook = explore, up, math.sin, None, explore
    began, draw, gauss, seen = time.time(), sampler(0), random.gauss, []
    for step in store.range(8, every=2):
        maybe_die(step)
        total += step
        x = move(policy(x))
        search["mean"] = search["mean"] + 1
        search["visits"] += 1
        if step == 2:
            policy, move, squash, hook = exploit, down, math.cos, None
            best = (lambda k: lambda v: v + k)(step)
        seen.append((next_id(), draw(), gauss(0, 1), squash(1), best and best(0), hook and 1))
    return x, seen

start, mean, visits = np.zeros(1), np.zeros(1), np.zeros(1)
def main(start, mean, visits):
    x, seen = optimise(start, {"mean": mean, "visits": visits})
    print(total, start, mean, visits, x, seen)
main(start.copy(), mean.copy(), visits.copy())
"""

WITH_STEPS = """
import logging
from factories import counter
def counted(function):
    def wrapper(*args):
        wrapper.calls += 1
        return function(*args)
    wrapper.calls = 0
    return wrapper
def lazily():
    lazily.calls = getattr(lazily, "calls", 0) + 1
    return lazily.calls
class Model:
    op, next_id = staticmethod(abs), staticmethod(counter())
    def remember(self, memory=[]):
        memory.append(0)
        return len(memory)
    @counted
    def evaluate(self): pass
TABLE, scale, is_set_up = {"id": counter()}, lambda v: v, False
def switch():
    global scale
    Model.op, scale = staticmethod(str), lambda v: 10 * v
def set_up():
    global is_set_up
    if not is_set_up:
        logging.basicConfig(level=logging.INFO)
        is_set_up = True

def main():
    class Member:
        made = 0
    seen = store.load_or(list)
    for step in store.steps(seen, 8, every=2):
        maybe_die(step)
        set_up(), Model().evaluate(), step == 2 and switch()
        Member.made += 1
        seen.append((Model().remember(), Model.evaluate.calls, Model.next_id(), TABLE["id"]()))
        seen.append((Model.op(step), scale(step), lazily(), Member.made, logging.root.level))
    print(seen)
main()
"""


def test_rebound_functions_arguments_and_globals_under_range(tmp_path):
    (tmp_path / "factories.py").write_text(FACTORIES)
    assert resumes_exactly(tmp_path, WITH_RANGE).startswith("28 [0.] [0.] [8.] [353.] [(1, ")


def test_state_in_methods_closures_and_local_classes_under_steps(tmp_path):
    (tmp_path / "factories.py").write_text(FACTORIES)
    assert resumes_exactly(tmp_path, WITH_STEPS).endswith("(8, 8, 8, 8), ('7', 70, 8, 8, 20)]")


@pytest.mark.parametrize("loop", ["range(args.stop", "steps(store.load_or(list), args.stop"])
def test_a_field_of_global_settings_that_the_run_never_changed_is_todays(tmp_path, loop):
    source = f"""
        import argparse
        warnings.filterwarnings("ignore", "changed-constant: args.stop was 8 and is now 10")
        args = argparse.Namespace(stop=10 if EDITED else 8, rate=1024)
        def main():
            for step in store.{loop}, every=2):
                maybe_die(step)
                args.rate //= 2
        main()
        print(args)
    """
    killed(tmp_path, source, 5)
    assert run(tmp_path, source, "edited") == "Namespace(stop=10, rate=1)"


def test_an_edited_list_is_restored_with_a_warning(tmp_path):
    source = """
        milestones = [6] if EDITED else [100]
        with warnings.catch_warnings(record=True, action="always") as seen:
            for step in store.range(8, every=2, exclude=["EDITED", "seen"]):
                maybe_die(step)
        print(milestones, *(each.message for each in seen))
    """
    killed(tmp_path, source, 5)
    assert run(tmp_path, source, "edited").startswith(
        "[100] changed-constant: milestones was [100] and is now [6], but the saved one is used"
    )


def test_the_environment_is_neither_saved_nor_restored(tmp_path, monkeypatch):
    source = """
        env = os.environ
        for step in store.range(8, every=2):
            maybe_die(step)
        print(env["CLUSTER"], sorted(store.load()))
    """
    monkeypatch.setenv("CLUSTER", "old")
    killed(tmp_path, source, 5)
    monkeypatch.setenv("CLUSTER", "new")
    assert run(tmp_path, source) == "new ['EDITED', 'step']"


def test_a_load_into_an_object_never_overwrites_the_environment(tmp_path, monkeypatch):
    snapshot.save([os.environ], tmp_path / "file")
    monkeypatch.setenv("CLUSTER", "new")
    snapshot.load(tmp_path / "file", into=[os.environ])
    assert os.environ["CLUSTER"] == "new"


@pytest.mark.parametrize(
    ("set_up", "path"),
    [
        ("ids = (n for n in range(99))\nstate = store.load_or(list)", "program-state"),
        ("state = store.load_or(list)\nids = itertools.count()", "unsaved-state: ids"),
    ],
)
def test_a_global_that_cannot_come_back_is_warned_of(tmp_path, set_up, path):
    source = f"""import itertools
{set_up}
log = []
try:
    for step in store.steps(state, 2):
        log.append(next(ids))
except snapshot.SnapshotAdvice as advice:
    print(advice)
"""
    assert run(tmp_path, source).startswith(path)


def enumerated(store):
    for _ in enumerate(store.range(2)):
        pass


def zipped(store):
    for _ in zip(store.range(2), "ab", strict=True):
        pass


def comprehended(store):
    return [step for step in store.range(2) if step]


def returned(store):
    for _ in (lambda: store.range(2))():
        pass


def yielded(store):
    def epochs():
        yield from store.range(2)

    for _ in epochs():
        pass


def redefined(store):
    scale, factor = None, 2
    for step in store.range(2):
        scale = (lambda value: value * factor) if step else None
    return scale


@pytest.mark.parametrize(
    ("loop", "subject"),
    [
        (enumerated, "enumerate around"),
        (zipped, "zip around"),
        (comprehended, "a comprehension around"),
        (returned, "returned runs the loop"),
        (yielded, "yielded runs the loop"),
        (redefined, "scale holds code"),
    ],
)
def test_a_loop_whose_state_is_no_variable_is_warned_of(tmp_path, loop, subject):
    with warnings.catch_warnings(record=True, action="always") as seen:
        loop(snapshot.Store(tmp_path))
    (warning,) = seen
    assert str(warning.message).startswith(f"unsaved-state: {subject}")


def test_a_progress_bar_around_the_loop_is_no_cause_for_a_warning(tmp_path):
    source = """
        from rich.progress import track
        total = 0
        for step in track(store.range(8, every=2), total=8, disable=True):
            maybe_die(step)
            total += step
        print(total)
    """
    assert resumes_exactly(tmp_path, source) == "28"


def test_a_temporary_that_cannot_be_saved_is_left_out(tmp_path):
    source = """
        total = 0
        for step in store.range(8, every=2):
            maybe_die(step)
            if step % 3 == 2:
                feed = (n for n in range(5, 9))
                total += next(feed)
        print(total)
    """
    assert resumes_exactly(tmp_path, source) == "10"


class Numbering:
    def __init__(self):
        self.ids = itertools.count()

    def __getstate__(self):
        return {"next": next(self.ids)}

    def __setstate__(self, state):
        self.ids = itertools.count(state["next"])


def test_a_getstate_that_reads_a_count_does_not_move_it(tmp_path):
    numbering = Numbering()
    next(numbering.ids)
    snapshot.save(numbering, tmp_path / "file")
    assert next(numbering.ids) == next(snapshot.load(tmp_path / "file").ids) == 1


class Problem:
    def __init__(self, task):
        self.task, self.own = task, [0]

    def __getstate__(self):
        return copy.deepcopy(vars(self))


def test_a_getstate_that_copies_a_shared_value_is_warned_of(tmp_path):
    task = {"level": 1}
    assert not snapshot.save([Problem(task)], tmp_path / "alone").warnings
    with pytest.warns(snapshot.SnapshotAdvice, match=r"^copied-state: \[0\].task") as seen:
        snapshot.save([Problem(task), task], tmp_path / "shared")
    assert len(seen) == 1


def test_a_resume_of_range_gives_the_paths_of_new_attributes_and_of_failures(tmp_path):
    source = """
        class Member:
            def __init__(self, n):
                self.n = n
                {more}
            def __setstate__(self, state):
                assert not (EDITED and state["n"] == 2)
                vars(self).update(state)
        members = [Member(0)]
        try:
            for step in store.range(8, every=2):
                maybe_die(step)
                members.append(Member(step + 1))
        except (snapshot.RestoreError, snapshot.SnapshotAdvice) as error:
            print(str(error).splitlines()[0])
    """
    killed(tmp_path, source.format(more=""), 5)
    assert run(tmp_path, source.format(more=""), "edited").startswith("['members'][2] cannot be")
    printed = run(tmp_path, source.format(more="self.extra = 1"))
    assert printed.startswith("new-attribute: ['members'][0].extra")


class Terminal:
    __slots__ = ("name", "value")


class Constant(Terminal):
    name = "constant"


def test_a_class_attribute_may_hide_a_slot(tmp_path):
    saved, live = Constant(), Constant()
    saved.value, live.value = 1, 2
    snapshot.save(saved, tmp_path / "file")
    assert snapshot.load(tmp_path / "file", into=live).value == 1
