import warnings
import weakref

import numpy as np
import pytest

import snapshot
from tests.processes import run_script


class Box:
    def __init__(self, inner=None):
        self.inner = inner


@pytest.fixture
def store(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error", snapshot.SnapshotWarning)
        yield snapshot.Store(tmp_path)


SCRIPT = """
    import snapshot

    store = snapshot.Store("run")
    population = store.load_or(lambda: [0, 0])
    for generation in store.steps(population, 30, every=10):
        population = [member + 1 for member in population]
    print([[notice.name for notice in info.warnings] for info in store.list()])
"""


def test_a_script_is_stopped_at_its_first_save(tmp_path):
    strict = """
    import warnings, sys, snapshot
    warnings.simplefilter("error", snapshot.SnapshotWarning)
    sys.excepthook = lambda kind, error, _: print(generation, error)
    """
    said = run_script(tmp_path, strict + SCRIPT, status=1)
    assert said.startswith("9 rebound-variable: population (list)")
    assert all(remedy in said for remedy in ("store.range", "in place", "a function"))
    assert not (tmp_path / "run").exists()


def test_turned_off_by_name_it_is_still_recorded(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONWARNINGS", "error::UserWarning,ignore:rebound-variable")
    assert run_script(tmp_path, SCRIPT).strip() == str([["rebound-variable"]] * 3)


def test_in_a_function_it_warns_once_from_the_loops_line(store):
    weights = np.zeros(3)
    with pytest.warns(snapshot.SnapshotWarning, match="^rebound-variable: weights") as caught:
        for _ in store.steps(weights, 3, every=1):
            weights = weights + 1
    assert [each.filename for each in caught] == [__file__]


def test_an_attribute_in_a_method(store):
    class Trainer:
        def train(self):
            self.members = [Box()]
            for _ in store.steps(self.members, 1):
                self.members = [Box()]

    with pytest.raises(snapshot.SnapshotWarning, match=r"self\.members"):
        Trainer().train()


def test_members_of_a_container_get_advice(store):
    model, best = Box(), 0.0
    run = {"model": model, "best": best}
    with pytest.warns(snapshot.SnapshotAdvice) as caught:
        for _ in store.steps(run, 2, every=1):
            model, best = Box(1), best + 1
        left, right = Box(), Box()
        for _ in store.steps((left, right), 3):
            right = Box(1)
    assert sorted(str(each.message).split()[1] for each in caught) == ["best", "model", "right"]


def test_another_type_or_another_name_makes_it_advice(store):
    members = kept = [Box()]
    with pytest.warns(snapshot.SnapshotAdvice, match="members"):
        for _ in store.steps(members, 1):
            members = [Box()]
    with pytest.warns(snapshot.SnapshotAdvice, match="kept"):
        for _ in store.steps(kept, 2):
            kept = (Box(),)


def test_correct_loops_are_left_alone(store):
    members = [Box(), Box()]
    run = {"members": members}
    for _ in store.steps(run, 2, every=1, start=0):
        members = [Box(), Box()]
        run.update(members=members)

    parent = members[0]
    for member in members:
        member.inner = 1
    for _ in store.steps(members, 2, every=1, start=0):
        parent = Box(parent.inner)
        for member in [Box()]:
            member.inner = 2

    alias = members
    for _ in store.steps(members, 2, every=1, start=0):
        alias = [Box()]

    alias = members
    for _ in store.steps(members, 2, every=1, start=0):
        members = [Box(), Box()]
        alias[:] = members

    model = Box()
    for _ in store.steps(model, 2, every=1, start=0):
        model = Box(model)

    loss = 5.0
    run = {"loss": loss}
    for step in store.steps(run, 2, every=1, start=0):
        loss = 6.0 + step
        run["loss"] = min(run["loss"], loss)

    for _ in store.steps(lambda: members, 2, every=1, start=0):  # noqa: B023
        members = [Box()]
    assert not any(info.warnings for info in store.list())


def test_no_value_is_kept_alive(store):
    first, spare = Box(), Box()
    run, gone = {"first": first}, [weakref.ref(first), weakref.ref(spare)]
    for step in store.steps(run, 2, every=1):
        if step:
            assert gone[1]() is not None
            del spare
        else:
            first = Box()
            run.update(first=first)
        assert gone[step]() is None
