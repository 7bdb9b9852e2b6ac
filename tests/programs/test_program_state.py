"""Globals and class attributes in a driver that uses `load_or`."""

import numpy as np
import pytest

import snapshot
from snapshot.cli import main
from snapshot.program import assignments
from tests.programs.resuming import killed, resumes_exactly, run

LIBRARY = """
import itertools, random
import numpy as np

ids, rng, seen, LIMIT = itertools.count(), random.Random(0), {}, 3
generator, draw, totals = np.random.default_rng(0), rng.random, np.zeros(3)

def make_counter():
    count = 0
    def counter():
        nonlocal count
        count += 1
        return count
    return counter

tick = make_counter()

def remember(value, memory=[]):
    memory.append(value)
    return len(memory)
"""

EVERY_KIND = """
import library
from library import ids, rng, seen, totals
EPOCH = 0

class Niche:
    next_id, everyone = 0, []
    class Stats:
        births = 0
    def __init__(self):
        self.id, self.rng, self.bonus = Niche.next_id, rng, lambda: EPOCH
        Niche.next_id += 1
        Niche.Stats.births += 1
        Niche.everyone.append(self)

def advance():
    global EPOCH
    import lazy
    EPOCH, lazy.calls = EPOCH + 1, lazy.calls + 1
    totals[:] += library.generator.random(3)
    seen[next(ids)] = library.draw(), library.tick(), library.remember(0), lazy.calls

niches = store.load_or(lambda: [Niche()])
for step in store.steps(niches, 8, every=2):
    maybe_die(step)
    advance()
    niches.append(Niche())
assert Niche.everyone == niches and niches[0].rng is library.rng is rng
assert ids is library.ids and seen is library.seen and totals is library.totals
print([n.id for n in niches], Niche.Stats.births, niches[0].bonus(), seen, totals.tolist())
"""


def test_every_kind_of_state_comes_back_under_all_its_names(tmp_path, capsys):
    (tmp_path / "library.py").write_text(LIBRARY)
    (tmp_path / "lazy.py").write_text("calls = 0")
    assert resumes_exactly(tmp_path, EVERY_KIND).startswith(f"{list(range(9))} 9 8 ")
    with pytest.raises(SystemExit):
        main(["inspect", str(tmp_path / "store"), "[<program>]['__main__:Niche.next_id']"])
    shown = capsys.readouterr().out
    assert "__main__:EPOCH" in shown and shown.split()[-1] == "9"


def test_a_librarys_class_keeps_its_state_if_an_instance_is_saved(tmp_path):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "agents.py").write_text(
        "class Base:\n    ids = [0]\n"
        "class Agent(Base):\n    def __init__(self): self.ids[0] += 1; self.id = self.ids[0]\n"
    )
    source = """
        sys.path.append("site-packages")
        import agents
        population = store.load_or(list)
        for step in store.steps(population, 8, every=2):
            maybe_die(step)
            population.append(agents.Agent())
        print([agent.id for agent in population])
    """
    assert resumes_exactly(tmp_path, source) == str(list(range(1, 9)))


def test_what_has_not_changed_is_todays_code_and_is_not_stored(tmp_path):
    source = """
        import numpy as np
        TABLE, CONFIG = np.full(1 << 20, 1.0 + EDITED), {"rate": 1 + EDITED}
        class Member:
            count, scale = 0, 1 + EDITED
            def __init__(self): self.config = CONFIG
        member = store.load_or(Member)
        for step in store.steps(member, 8, every=2):
            maybe_die(step)
            Member.count += 1
        print(Member.count, Member.scale, TABLE[0], CONFIG, member.config)
    """
    killed(tmp_path, source, 5)
    assert run(tmp_path, source, "edited") == "8 2 2.0 {'rate': 2} {'rate': 1}"
    assert snapshot.Store(tmp_path / "store").list()[-1].total_bytes < 1 << 16


def test_code_between_the_load_and_the_loop_does_not_apply_twice(tmp_path):
    source = """
        import random
        random.seed(0)
        LOG, OPTIONS = [], {}
        class Niche:
            count = 0
        def add():
            Niche.count += 1
            LOG.append(random.random())
            return Niche.count
        ids = store.load_or(lambda: [add()])
        add()
        OPTIONS["edited"] = EDITED
        class Late:
            count = 0
        for step in store.steps(ids, 8, every=2):
            maybe_die(step)
            ids.append(add())
            Late.count += 1
        assert OPTIONS == {"edited": EDITED}
        print(ids, LOG, Late.count)
    """
    unbroken = run(tmp_path, source, store="unbroken")
    killed(tmp_path, source, 5)
    assert run(tmp_path, source, "edited") == unbroken


def test_a_hook_that_registers_its_object_does_not_do_so_twice(tmp_path):
    source = """
        PID = None
        @snapshot.serializable
        class Member:
            count, everyone = 0, []
            def __init__(self): self.after_restore()
            def after_restore(self):
                global PID
                PID = os.getpid()
                Member.count += 1
                Member.everyone.append(self)
        members = store.load_or(list)
        for step in store.steps(members, 8, every=2):
            maybe_die(step)
            assert not members or PID == os.getpid()
            members.append(Member())
        print(Member.count, Member.everyone == members)
    """
    assert resumes_exactly(tmp_path, source) == "8 True"


GUARDED = """
import socket
{exclusion}
class Service:
    ready, conn = False, None
class Counter:
    count = 0
state = store.load_or(list)
with warnings.catch_warnings(record=True) as seen:
    warnings.simplefilter("always", snapshot.SnapshotAdvice)
    was_ready = Service.ready
    for step in store.steps(state, 8, every=2):
        maybe_die(step)
        Service.ready, Service.conn = True, Service.conn or socket.socket()
        Counter.count += 1
print(was_ready, Counter.count, [str(each.message).split(" has")[0] for each in seen])
"""


@pytest.mark.parametrize(
    ("exclusion", "printed"),
    [
        ("", """False 8 ["program-state: [<program>]['__main__:Service.conn']"]"""),
        ("snapshot.exclude_state('Service.conn')", "True 8 []"),
        ("snapshot.exclude_state('__main__:Service.*')", "False 8 []"),
        ("snapshot.exclude_state('*')", "False 4 []"),
    ],
)
def test_a_class_with_a_value_that_cannot_be_saved_is_left_whole(tmp_path, exclusion, printed):
    killed(tmp_path, GUARDED.format(exclusion=exclusion), 5)
    assert run(tmp_path, GUARDED.format(exclusion=exclusion)) == printed
    recorded = snapshot.Store(tmp_path / "store").list()[-1].warnings
    assert [each.name for each in recorded] == ["program-state"] * (not exclusion)


def test_state_that_todays_code_cannot_rebuild_fails_no_load(tmp_path):
    source = """
        warnings.simplefilter("ignore", snapshot.SnapshotAdvice)
        if not EDITED:
            class Entry: pass
        class Cache:
            hits, entries, later = 0, ["today"], 0
        class Counter:
            count = 0
        state = store.load_or(list)
        if EDITED:
            info = store.save(state)
            print(Cache.hits, Cache.entries, Counter.count, [each.path for each in info.warnings])
            sys.exit()
        for step in store.steps(state, 2):
            Cache.hits += 1
            Cache.entries.append(Entry())
            Counter.count += 1
    """
    run(tmp_path, source)
    printed = run(tmp_path, source, "edited")
    assert printed == """0 ['today'] 2 ["[<program>]['__main__:Cache.entries']"]"""


def test_only_a_whole_resume_touches_the_callers_state(tmp_path):
    source = """
        class Counter:
            count = 0
        if not EDITED:
            state = store.load_or(lambda: {"a": 1})
            Counter.count = 7
            store.save(state)
            sys.exit()
        counts = []
        for load in (
            store.load,
            lambda: store.load_or(dict, select="a"),
            lambda: store.load_or(dict, restore_rng=False),
            lambda: snapshot.clone(store.load()),
            lambda: store.load_or(dict),
        ):
            load()
            counts += [Counter.count]
        print(counts)
    """
    run(tmp_path, source)
    assert run(tmp_path, source, "edited") == "[0, 0, 0, 0, 7]"


def test_a_view_of_a_global_array_stays_one(tmp_path):
    source = """
        import numpy as np
        WEIGHTS = np.zeros(1000)
        def new(): return {"layer": WEIGHTS[:500]}
        state = store.load_or(new)
        for step in store.steps(state, 8, every=2):
            maybe_die(step)
            state["layer"] += 1
        print(WEIGHTS.sum())
    """
    assert resumes_exactly(tmp_path, source) == str(np.float64(4000))


@pytest.mark.parametrize("lines", [1, 300])
def test_a_flag_guards_the_set_up_of_a_process_however_long_that_is(lines):
    source = "def set_up():\n global done\n if not done:\n  done = True\n"
    code = compile(source + "  logging.basicConfig()\n" * lines, "<set-up>", "exec")
    assert assignments.by_functions([code]).guards == {"done"}
