"""`store.run`: after a death the population goes back in place, and ends as an unbroken run."""

import logging
import time
import weakref
from pathlib import Path

import pytest
import ray
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

import snapshot
from snapshot.actors.rollback import survivors
from tests.programs.resuming import CLUSTER, run
from tests.runs.subjects import (
    Counted,
    Fragile,
    Member,
    Plain,
    PlainAsync,
    Ticking,
    digest,
    once,
    pids,
    slowly,
    train,
)

pytestmark = [
    pytest.mark.usefixtures("cluster"),
    pytest.mark.filterwarnings("ignore:unreached-actors"),
]


@pytest.fixture
def store(tmp_path):
    return snapshot.Store(tmp_path / "store")


def population():
    return [Counted.remote(0), Plain.remote(1), Counted.remote(2)]


_digests = {}


@pytest.fixture
def unbroken(cluster):
    if not _digests:
        members = population()
        for number in range(8):
            train(members, number)
        _digests[8] = digest(members)
    return _digests[8]


def test_only_the_dead_start_again_be_it_before_the_first_save_or_after(store, unbroken, caplog):
    members = store.load_or(population)
    before, ran = pids(members), []
    kill = once({1: lambda: ray.kill(members[1]), 6: lambda: ray.kill(members[0])})

    def step(members, number):
        ran.append(number)
        kill(number)
        train(members, number)

    with caplog.at_level(logging.WARNING, "snapshot"):
        assert store.run(members, step, 8, every=4) is members
    assert ran == [0, 1, 0, 1, 2, 3, 4, 5, 6, 4, 5, 6, 7]
    assert digest(members) == unbroken
    assert [a == b for a, b in zip(before, pids(members), strict=True)] == [False, False, True]
    assert [info.step for info in store.list()] == [4, 8]
    assert "rolled back to step 4" in caplog.text and "kept 2 actors and started 1" in caplog.text

    # A member that is dead as the next call begins comes back from the newest snapshot.
    ray.kill(members[2])
    store.run(members, lambda *_: None, 9)
    assert digest(members) == unbroken


def test_calls_under_way_end_before_the_survivors_are_refilled(store, unbroken):
    @ray.remote(num_cpus=0)
    def call_later(member):
        time.sleep(2)
        ray.get(member.train.remote(7.0))

    everyone = store.load_or(lambda: {"members": population(), "sum": PlainAsync.remote()})
    members = everyone["members"]
    before = pids([*members[:2], everyone["sum"]])

    def disturb():
        members[0].pass_on.remote(members[1], 1.0)
        members[1].train.remote(5.0, 0.5)
        everyone["sum"].add.remote(1000, 1.5)
        call_later.remote(members[0])
        ray.kill(members[2])
        ray.get(members[0].ask.remote(members[2]))

    disturb_once = once({5: disturb})

    def step(everyone, number):
        disturb_once(number)
        train(everyone["members"], number)
        ray.get(everyone["sum"].add.remote(number))

    store.run(everyone, step, 8, every=4)
    assert digest(members) == unbroken and ray.get(everyone["sum"].add.remote(0)) == 28
    assert pids([*members[:2], everyone["sum"]]) == before


def test_no_late_task_or_call_of_a_lost_step_reaches_a_refilled_actor(store):
    members = population()[:2]
    helper, before = Plain.remote(0), digest(members)
    ray.kill(helper)
    disturbances = [
        lambda: slowly.remote(members[0]),
        lambda: ray.get(members[0].delegate.remote(members[1])),
        lambda: ray.get(members[1].pass_on_a_result.remote(members[1])),
    ]
    disturb = once(dict(enumerate(disturbances)))
    failed = once(dict.fromkeys(range(3), lambda: ray.get(helper.pid.remote())))
    # No member has died, so nothing but the wait for them makes a rollback outlast these.
    store.run(members, lambda _, number: (disturb(number), failed(number)), 3, every=1)
    ray.get(slowly.remote())
    assert digest(members) == before


def test_a_survivor_that_cannot_be_reset_is_started_again(store, monkeypatch, caplog):
    monkeypatch.setattr(survivors, "_GRACE_SECONDS", 1.0)
    members = [Counted.remote(0), Counted.remote(1), Counted.remote(2), Ticking.remote()]

    def disturb():
        ray.get(members[0].note.remote("after the snapshot"))
        members[1].train.remote(0.0, 1000.0)
        ray.kill(members[2])
        while True:  # The kill may arrive after a call.
            ray.get(members[2].train.remote())

    disturb_once = once({1: disturb})
    store.run(members, lambda _, number: disturb_once(number), 2, every=1)
    assert [each[1:] for each in ray.get([m.state.remote() for m in members[:3]])] == [(0, [])] * 3
    assert ray.get(members[3].threads.remote()) == 1
    for path, reason in enumerate(["has changed a global", "was still busy"]):
        assert f"starting [{path}] again, since it {reason}" in caplog.text


@pytest.mark.filterwarnings("ignore:program-state")
def test_a_survivor_whose_globals_are_not_in_the_snapshot_is_started_again(store):
    members = [Counted.remote(0), Counted.remote(1)]
    ray.get(members[0].connect.remote())
    before, kill = pids(members), once({1: lambda: ray.kill(members[1])})
    store.run(members, lambda members, number: (kill(number), pids(members)), 2, every=1)
    assert pids(members)[0] != before[0]


def test_a_step_that_only_makes_a_coroutine_is_refused(store):
    async def step(run, number):
        run.append(number)

    with pytest.raises(TypeError, match="returned a coroutine"):
        store.run([], step, 2)
    assert store.list() == []


@pytest.mark.parametrize("background", [False, True])
def test_a_death_in_a_save_and_another_in_its_rollback(store, tmp_path, background):
    members = [Fragile.remote(str(tmp_path / name)) for name in "ab"]

    def arm():
        (tmp_path / "a-save").touch()
        (tmp_path / "b-restore").touch()

    arm_once = once({3: arm})

    def step(members, number):
        ray.get([member.add.remote(number) for member in members])
        arm_once(number)

    store.run(members, step, 6, every=2, max_failures=2, background=background)
    assert ray.get([member.add.remote(0) for member in members]) == [15, 15]
    assert not list(tmp_path.glob("?-*")) and [i.step for i in store.list()] == [2, 4, 6]


def test_a_hook_that_fails_in_a_survivor_gets_a_new_process(store, tmp_path):
    members = (Fragile.remote(str(tmp_path), is_picky=True), Fragile.remote(str(tmp_path)))
    kill = once({2: ray.kill})

    def step(members, number):
        kill(number, members[1])
        ray.get([member.add.remote(number) for member in members])

    members = store.run(members, step, 4)  # A tuple cannot take a new handle, so it is replaced.
    assert ray.get([member.add.remote(0) for member in members]) == [6, 6]


@pytest.mark.parametrize(
    "cls",
    [
        ray.remote(num_cpus=0, max_restarts=5, max_task_retries=0)(Member),
        snapshot.actor(num_cpus=0, max_restarts=5, recover=True)(Member),
    ],
    ids=["plain", "recovering"],
)
def test_a_restart_that_nobody_noticed_is_not_committed(store, unbroken, cls):
    members = [Counted.remote(0), cls.remote(1), Counted.remote(2)]

    def crash():
        members[1].crash.remote()
        while True:
            try:
                return ray.get(members[1].pid.remote())
            except ray.exceptions.RayActorError:
                time.sleep(0.1)

    crash_once = once({6: crash})
    store.run(members, lambda members, n: (crash_once(n), train(members, n)), 8, every=4)
    assert digest(members) == unbroken


def test_names_and_groups_on_a_full_cluster_and_members_that_come_and_go(store):
    def in_group(group, name):
        strategy = PlacementGroupSchedulingStrategy(group)
        return Counted.options(num_cpus=1, name=name, scheduling_strategy=strategy).remote(0)

    def new():
        group = ray.util.placement_group([{"CPU": 1}, {"CPU": 1}])
        free = Counted.options(num_cpus=2, name="old", lifetime="detached").remote(1)
        return {"grouped": [in_group(group, "a"), in_group(group, "b")], "free": free}

    everyone = store.load_or(new)
    groups, kept = set(ray.util.placement_group_table()), pids(everyone["grouped"])[1]
    kill = once({2: lambda member: member.crash.remote()})

    def step(everyone, number):
        if number == 1:
            ray.kill(everyone["free"])
            everyone["free"] = Counted.options(num_cpus=2, name="new", lifetime="detached").remote(
                2
            )
        kill(number, everyone["grouped"][0])
        ray.get([each.train.remote() for each in (*everyone["grouped"], everyone["free"])])

    try:
        store.run(everyone, step, 3, timeout=60)
        named = [ray.get_actor(name) for name in ("a", "b", "new")]
        assert [state[1] for state in ray.get([each.state.remote() for each in named])] == [3, 3, 2]
        assert pids(named)[1] == kept and set(ray.util.placement_group_table()) == groups
    finally:
        ray.kill(everyone["free"])
        for group in groups:
            identity = ray.PlacementGroupID(bytes.fromhex(group))
            ray.util.remove_placement_group(PlacementGroup(identity))


def test_past_max_failures_it_raises_the_cause_and_other_errors_at_once(store):
    members, ran = [Counted.remote(0)], []

    def step(members, number):
        ran.append(number)
        ray.get(members[0].crash.remote())

    with pytest.raises(ray.exceptions.ActorDiedError) as caught:
        store.run(members, step, 3, max_failures=1)
    assert ran == [0, 0] and "rolled back 1 time" in caught.value.__notes__[0]

    members[:] = [Counted.remote(0)]
    with pytest.raises(TypeError, match="ufunc"):
        store.run(members, lambda members, _: ray.get(members[0].train.remote("a")), 3, start=0)
    with pytest.raises(ZeroDivisionError):
        store.run(members, lambda *_: 1 / 0, 3, start=0)
    assert store.list() == [] and not list((Path(store.path) / "packs").glob("*/*"))


def test_a_damaged_last_save_falls_back_to_the_one_before(store, unbroken):
    members = store.load_or(population)

    def spoil():
        max(Path(store.path).glob("snapshots/*/*.manifest")).write_bytes(b"nothing")
        ray.kill(members[0])

    spoil_once = once({5: spoil})
    with pytest.warns(snapshot.SnapshotWarning, match="Fell back to step 2"):
        store.run(members, lambda members, n: (spoil_once(n), train(members, n)), 8, every=2)
    assert digest(members) == unbroken and [i.step for i in store.list()] == [2, 4, 6, 8]


PROGRAM = """
import itertools, random
import numpy as np
from tests.runs.subjects import Counted, digest, train

IDS, RNG, BIG, LATE, TOTAL = itertools.count(), np.random.default_rng(0), np.zeros(3 << 20), [], 0
random.seed(0)

class League:
    rounds, history = 0, {}

    def __init__(self):
        self.members, self.draws, self.late = [Counted.remote(0), Counted.remote(1)], [], LATE

def step(league, number):
    global TOTAL
    League.rounds += 1
    league.draws.append((next(IDS), RNG.random(), random.random()))
    if number >= 4:
        TOTAL += number
        BIG[number] += 1
        LATE.append(number)
        League.history[number] = League.history.get(number, 0) + 1
    if f"kill-{number}" in sys.argv and not os.path.exists(f"killed-{number}"):
        open(f"killed-{number}", "w").close()
        ray.kill(league.members[0])
    train(league.members, number)

league = store.load_or(League)
league.draws.append("between")
store.run(league, step, 8, every=4)
print(digest(league.members), league.draws, League.rounds, League.history, TOTAL, BIG.sum(), LATE,
      league.late is LATE)
"""


def test_the_drivers_globals_and_class_attributes_roll_back(tmp_path):
    unbroken = run(tmp_path, CLUSTER + PROGRAM, store="unbroken")
    assert unbroken.endswith("22 4.0 [4, 5, 6, 7] True")
    assert run(tmp_path, CLUSTER + PROGRAM, "kill-2", "kill-6") == unbroken


class League:
    def __init__(self):
        self.members = [Counted.remote(0)]


@pytest.mark.parametrize("death", [None, 1])
def test_a_finished_run_keeps_no_actor_alive(store, death, no_automatic_collection):
    league = store.load_or(League)
    kill = once({death: lambda league: ray.get(league.members[0].crash.remote())})
    store.run(league, lambda league, number: kill(number, league), 2, every=1)
    handle = weakref.ref(league.members[0])
    del league
    assert handle() is None
