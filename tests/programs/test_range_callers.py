"""After a resume, those who call a `range` loop see their objects as after an unbroken run."""

import textwrap
from pathlib import Path

import pytest

from tests.processes import run_script
from tests.programs.resuming import CLUSTER, killed, run

HEAD = """
import copy, functools, random, weakref
import numpy as np
random.seed(0)

class Agent:
    def __init__(self, name=""):
        self.name, self.elo, self.weights = name, 0.0, np.zeros(2)
    def train(self):
        self.elo += random.random()
        self.weights += random.random()
    def __repr__(self):
        return f"{self.name} {self.elo} {self.weights.tolist()}"

def shown(value):
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return [shown(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value
"""

PROGRAM = """
def loop(given):
    {set_up}
    for step in store.range(10, every=2):
        maybe_die(step)
        {body}
    return given
{caller}
"""

IN_A_FUNCTION = """
def main():
    {made}
    given = loop({given})
    print(shown([{seen}]))
main()
"""

# What the caller makes, passes and then looks at; the loop's own set-up, and its body.
CASES = {
    "a second name for the best": (
        "model = Agent()", "model", "model, given is model",
        "best, own = given, given",
        "own.train(); best = copy.deepcopy(own) if step % 4 == 0 else best",
    ),
    "the best comes first in its holder": (
        "model = Agent()", "{'best': model, 'model': model}", "model, given['model'] is model",
        "pass",
        "given['model'].train(); given['best'] = copy.deepcopy(given['model'])",
    ),
    "many founders": (
        "founders = [np.zeros(2) for _ in range(1100)]", "list(founders)", "founders, given",
        "pass", "given[:] = [each + random.random() for each in given]",
    ),
    "a key that is a tuple": (
        "seed = np.zeros(2)", "{(0, 1): seed}", "seed, given",
        "pass", "given[0, 1] = given[0, 1] + 1",
    ),
    "far down": (
        "seed = np.zeros(2)", "[[[[[[[seed]]]]]]]", "seed, given",
        "pass", "given[0][0][0][0][0][0][0] = given[0][0][0][0][0][0][0] + 1",
    ),
    "rows of a table": (
        "table = np.zeros((1100, 2))", "list(table)", "table, given",
        "pass", "given[1:] = [each + 1 for each in given[1:]]; given[0] += 1",
    ),
    "rows whose ids are used again": (
        "table = np.zeros((50, 2))", "list(table)", "table, given",
        "put = given.__setitem__",
        "[put(n, given[n].tolist()) or put(n, np.add(given[n], 1)) for n in range(50)]",
    ),
    "sorted in place": (
        "league = [Agent(name) for name in 'abcde']; mine = league[0]", "league",
        "mine, league, mine in league",
        "pass", "[each.train() for each in given]; given.sort(key=lambda each: each.elo)",
    ),
    "ranked in a new list": (
        "league = [Agent(name) for name in 'abcde']", "league", "league, given",
        "pass", "[each.train() for each in given]; given = sorted(given, key=lambda a: a.elo)",
    ),
    "moved to another holder late": (
        "pair = {'red': Agent('r'), 'blue': Agent('b')}", "list(pair.values())", "pair, given",
        "retired = []",
        "[each.train() for each in given]; step == 4 and retired.append(given.pop(0))",
    ),
    "bound methods": (
        "agent, curve = Agent(), []", "(agent.train, curve.append)", "agent, curve",
        "train, log = given", "train(); log(step)",
    ),
    "a key and a member of a set": (
        "key, member = Agent(), Agent()", "({key: 1}, {member})", "key, member",
        "pass", "[each.train() for holder in given for each in holder]",
    ),
    "beside a graph that is too deep for recursion": (
        "league = [Agent(name) for name in 'abc']", "list(league)", "league",
        "chain = functools.reduce(lambda inner, _: [inner], range(5000), [])",
        "[each.train() for each in given]; given.append(given.pop(0))",
    ),
    "a spare variable that differs in each process": (
        "league = [Agent(name) for name in 'abcdefg']; spare = league[os.getpid() % 7]",
        "list(league)", "league",
        "pass", "[each.train() for each in given]",
    ),
    "shuffled in an array": (
        "league = [Agent(name) for name in 'abcde']", "league", "league",
        "rng = np.random.default_rng(0)", "given = rng.permutation(given); given[0].train()",
    ),
    "keys that differ in each process": (
        "named = {os.getpid(): Agent()}", "list(named.values())", "list(named.values())",
        "pass", "given[0].train()",
    ),
}  # fmt: skip


def resumes_twice(folder, source):
    unbroken = run(folder, source, store="unbroken")
    killed(folder, source, 3)
    killed(folder, source, 7)
    assert run(folder, source) == unbroken
    return unbroken


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_in_a_calling_function(tmp_path, case):
    made, given, seen, set_up, body = CASES[case]
    caller = IN_A_FUNCTION.format(made=made, given=given, seen=seen)
    resumes_twice(tmp_path, HEAD + PROGRAM.format(set_up=set_up, body=body, caller=caller))


@pytest.mark.slow
def test_random_graphs(tmp_path):
    source = Path(__file__).with_name("random_graphs.py").read_text()
    assert run_script(tmp_path, source, 20) == "[]\n"


def program(text):
    return HEAD + textwrap.dedent(text)


def test_a_holder_that_is_no_caller(tmp_path):
    source = program("""
        random.holder = holder = [np.zeros(2), Agent("a"), Agent("b")]
        del holder
        start, best, league = random.holder[0], random.holder[0], random.holder[1:]
        for step in store.range(10, every=2):
            maybe_die(step)
            start, best = start + 1, best + 2
            league[0].train()
            league = league[::-1] if step == 0 else league
        print(shown([random.holder, start, best, league]))
    """)
    resumes_twice(tmp_path, source)


def test_a_global_that_the_loop_points_at_another_member(tmp_path):
    source = program("""
        best, hall = None, [None]
        def loop(league):
            global best
            for step in store.range(10, every=2):
                maybe_die(step)
                [each.train() for each in league]
                best, hall[0] = league[1], league[2]
        def main():
            global best
            league = [Agent(name) for name in "abc"]
            mine = best = league[0]
            hall[0] = league[1]
            loop(list(league))
            print(mine, league, best, hall)
        main()
    """)
    resumes_twice(tmp_path, source)


def test_a_caller_that_runs_between_the_steps(tmp_path):
    source = program("""
        warnings.filterwarnings("ignore", "unsaved-state: main runs the loop")
        def loop(league):
            for step in store.range(10, every=2):
                maybe_die(step)
                [each.train() for each in league]
                yield league[2]
        def main():
            named = {name: Agent(name) for name in "abc"}
            best, board = named["a"], list(named.values())
            for best in loop(list(board)):
                board.sort(key=lambda each: each.elo)
            print(named, best, board)
        main()
    """)
    resumes_twice(tmp_path, source)


def test_a_caller_that_was_renamed_still_sees_its_object(tmp_path):
    source = program("""
        def loop(agent):
            for step in store.range(10, every=2):
                maybe_die(step)
                agent.train()
        def main():
            parts = {"old": Agent()}
            loop(*parts.values())
            print(*parts.values())
        main()
    """)
    unbroken = run(tmp_path, source, store="unbroken")
    killed(tmp_path, source, 5)
    assert run(tmp_path, source.replace('"old"', '"new"')) == unbroken


def test_a_member_of_an_object_with_its_own_set_state_is_not_lost(tmp_path):
    source = program("""
        import registry
        class Log:
            def __init__(self, lines):
                self.lines = lines
        def set_state(log, state):
            log.lines.clear()
            log.lines.extend(state["lines"])
        registry.Registrar("logs").adapter(
            Log, get_state=lambda log: {"lines": log.lines}, set_state=set_state,
            allocate=lambda cls: cls([]),
        )
        def loop(log):
            for step in store.range(10, every=2):
                maybe_die(step)
                log.lines.append(step)
        def main():
            lines = []
            loop(Log(lines))
            print(lines)
        main()
    """)
    assert resumes_twice(tmp_path, source) == str(list(range(10)))


def test_what_the_loop_has_dropped_is_neither_saved_nor_kept_alive(tmp_path):
    source = program("""
        def loop(weights, agents):
            first = weakref.ref(agents[0])
            for step in store.range(4, every=1, exclude=["first"]):
                weights, agents[0] = weights[:2] + 1, Agent()
                assert first() is None
        def main():
            table, agents = np.random.default_rng(0).random(1 << 20), [Agent()]
            loop(table, agents)
        main()
        print(store.list()[-1].total_bytes < 1 << 20, sorted(store.load()))
    """)
    assert run(tmp_path, source) == "True ['agents', 'step', 'weights']"


@pytest.mark.slow
def test_handles_keep_their_actors_and_a_dropped_one_gets_no_other_state(tmp_path):
    source = CLUSTER + program("""
        Member = ray.remote(num_cpus=0)(Agent)
        def show(member):
            return ray.get(member.__ray_call__.remote(lambda self: self.name))
        def loop(population):
            for step in store.range(6, every=2):
                maybe_die(step)
                if step == 0:
                    ray.kill(population[2])
                    population = [population[1], population[0], Member.remote("new")]
                    population = ray.get(ray.put(population))
                ray.get([each.train.remote() for each in population])
            return population
        members = [Member.remote(name) for name in "abc"]
        ranked = loop(members)
        try:
            dropped = show(members[2])
        except ray.exceptions.ActorDiedError:
            dropped = "dead"
        print(*map(show, members[:2]), dropped, *map(show, ranked))
    """)
    killed(tmp_path, source, 3)
    assert run(tmp_path, source) == "a b dead b a new"


def test_what_a_resumed_loop_drops_is_freed_without_a_collection(tmp_path):
    source = program("""
        import gc
        gc.disable()
        def loop(given):
            own = Agent("first")
            yield weakref.ref(own)
            for step in store.range(10, every=2):
                maybe_die(step)
                given.train()
                own = Agent("later")
                yield None
        def main():
            warnings.filterwarnings("ignore", "unsaved-state: main runs the loop")
            model = Agent()
            steps = loop(model)
            first, _ = next(steps), next(steps)
            is_freed, shared = first() is None, weakref.ref(model)
            list(steps)
            del model, steps
            # From Python 3.14, a frame keeps what was overwritten from outside until it ends.
            is_freed |= sys.version_info >= (3, 14) and first() is None
            print(is_freed, shared() is None)
        main()
    """)
    assert resumes_twice(tmp_path, source) == "True True"


@pytest.mark.parametrize("tasks", [3, 300])
def test_constants_that_have_nothing_to_do_with_the_loop(tmp_path, tasks):
    source = program(f"""
        TASKS = [Agent() for _ in range({tasks})]
        def loop(generators):
            for step in store.range(10, every=2):
                maybe_die(step)
                [each.random() for each in generators]
        def main():
            kinds = np.random.default_rng, np.random.RandomState
            generators = [kind(seed) for seed in range(10) for kind in kinds]
            loop(list(generators))
            print([each.random() for each in generators])
        main()
    """)
    resumes_twice(tmp_path, source)


SHARED = """
    import array, datetime
    warnings.simplefilter("always")
    warnings.showwarning = lambda message, *where: caught.append(str(message))
    caught = []
    snapshot.exclude_state("caught")
    def loop(given):
        for step in store.range(10, every=2):
            maybe_die(step)
            {body}
    def main():
        given = {made}
        loop(given)
        print(caught or {seen})
    main()
"""


@pytest.mark.parametrize(
    ("made", "body"),
    [
        ("iter(range(99))", "next(given)"),
        ("array.array('d')", "given.append(step)"),
        ("(1, iter(range(99)))", "next(given[1])"),
        ("np.zeros(2)", "given.resize(step + 3, refcheck=False)"),
    ],
)
def test_a_shared_object_that_cannot_be_overwritten_is_named(tmp_path, made, body):
    source = program(SHARED.format(made=made, body=body, seen="None"))
    killed(tmp_path, source, 5)
    assert "stale-caller: given (" in run(tmp_path, source)


@pytest.mark.parametrize(
    ("made", "body", "seen"),
    [
        ("bytearray(12)", "given[step] = 1", "given"),
        ("datetime.datetime.now(), iter('abc'), Agent()", "given[2].train()", "given[2]"),
        ("{'tasks': iter(range(99))}", "next(given['tasks'])", "next(given['tasks'])"),
    ],
)
def test_no_warning_where_the_caller_sees_the_same(tmp_path, made, body, seen):
    source = program(SHARED.format(made=made, body=body, seen=seen))
    assert "stale-caller" not in resumes_twice(tmp_path, source)
