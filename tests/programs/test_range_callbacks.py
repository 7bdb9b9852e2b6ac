"""A `range` loop that reaches its caller's objects only through a callable or a file."""

import pytest

from tests.programs.resuming import killed, resumes_exactly, run

CALLBACKS = """
import csv, functools, io
import numpy as np

def plain(function):
    def wrapper():
        return function()
    return wrapper

def wrapping(function):
    return functools.wraps(function)(plain(function))

class Agent:
    def __init__(self):
        self.total = 0
    def update(self, by=1):
        self.total += by

def fit(callback, name):
    for step in snapshot.Store(f"{store.path}-{name}").range(4, every=2):
        maybe_die(step)
        callback()

def case(name):
    agent, rng, text = Agent(), np.random.default_rng(0), io.StringIO()
    class Local:
        made = 0
        def __call__(self):
            Local.made += 1
    def inner():
        agent.update()
    def outer():
        inner()
    fit(FORMS[name](**locals()), name)
    return agent.total, rng.random(), text.getvalue(), Local.made

FORMS = {
    "closure of a closure": lambda outer, **_: outer,
    "decorated": lambda inner, **_: wrapping(wrapping(inner)),
    "decorated without wraps": lambda inner, **_: plain(inner),
    "decorated by a library": lambda inner, **_: np.errstate(all="ignore")(inner),
    "cached": lambda inner, **_: functools.lru_cache(0)(inner),
    "decorated method": lambda agent, **_: wrapping(agent.update),
    "partial of a method": lambda agent, **_: functools.partial(agent.update, by=2),
    "partial of a draw": lambda rng, **_: functools.partial(rng.normal, size=3),
    "writer": lambda text, **_: functools.partial(csv.writer(text).writerow, [1]),
    "method of a slot": lambda agent, **_: functools.partial(vars(agent).__setitem__, "total", 1),
    "local class": lambda Local, **_: Local(),
}
print({name: case(name) for name in FORMS})
"""


def test_callbacks_of_many_forms(tmp_path):
    unbroken = resumes_exactly(tmp_path, CALLBACKS, step=3)
    assert run(tmp_path, CALLBACKS) == unbroken  # Each loop is now restored at its end.


def test_a_file_that_is_read_through_several_phases(tmp_path):
    (tmp_path / "corpus").write_text("".join(f"{number}\n" for number in range(20)))
    source = """
        def train(file, phase):
            total = 0
            for step in snapshot.Store(f"{store.path}-{phase}").range(4, every=2):
                maybe_die(4 * phase + step)
                total += int(file.readline())
            return total
        def main():
            with open("corpus") as file:
                print([train(file, phase) for phase in range(3)])
        main()
    """
    assert resumes_exactly(tmp_path, source, step=7) == "[6, 22, 38]"


@pytest.mark.parametrize("mode", ["a", "w", "a+"])
def test_a_with_block_around_the_loop_closes_the_log(tmp_path, mode):
    source = f"""
        with open(store.path + ".log", {mode!r}) as log:
            for step in store.range(8, every=2):
                maybe_die(step)
                print(step, file=log)
            print("end", file=log)
        print(log.closed, open(store.path + ".log").read().split()[-5:])
    """
    assert resumes_exactly(tmp_path, source) == "True ['4', '5', '6', '7', 'end']"


MAPPED = """
    import numpy as np
    warnings.showwarning = lambda message, *where: sys.exit(print(message))
    warnings.simplefilter("always")
    warnings.filterwarnings("ignore", "changed-constant")
    path = store.path + ".npy"
    out = np.lib.format.open_memmap(path, "r+" if os.path.exists(path) else "w+", int, (8,))
    for step in store.range(8, every=2, exclude=["out"] if EDITED else []):
        maybe_die(step)
        out[step] = step
    print(np.load(path))
"""


def test_a_mapped_result_is_warned_of_and_the_advice_works(tmp_path):
    killed(tmp_path, MAPPED, 5)
    assert run(tmp_path, MAPPED).startswith(
        "copied-state: out (numpy.memmap) is restored as a copy"
    )
    assert run(tmp_path, MAPPED, "edited") == "[0 1 2 3 4 5 6 7]"


@pytest.mark.parametrize("idle", [0, 1100])
def test_closures_that_the_loop_reorders(tmp_path, idle):
    source = f"""
        def make_step(model):
            def step():
                model["weight"] += model["rate"]
                step.calls += 1
            step.calls = 0
            return step
        def fit(steps):
            for step in store.range(8, every=2):
                maybe_die(step)
                [each() for each in steps]
                steps.append(steps.pop(0))
        def main():
            models = [{{"rate": rate, "weight": 0}} for rate in range(3 + {idle})]
            steps = list(map(make_step, models))
            first = steps[0]
            fit(steps)
            print(models, first.calls, steps.index(first))
        main()
    """
    resumes_exactly(tmp_path, source)


READER = """
    import csv
    shared = open("corpus")
    def fit(read):
        seen = []
        for step in store.range(8, every=2):
            maybe_die(step)
            seen.append([read(), shared.readline()])
        return seen
    def main():
        with open("corpus", {mode!r}) as corpus, open(store.path + ".log", "a") as log:
            rows = csv.reader(corpus)
            print(fit(lambda: print(line := {read}, file=log, end="") or line))
    main()
"""


@pytest.mark.parametrize("mode", ["r", "rb"])
def test_files_that_only_a_closure_or_a_global_holds(tmp_path, mode):
    (tmp_path / "corpus").write_text("".join(f"{number}\n" for number in range(20)))
    resumes_exactly(tmp_path, READER.format(mode=mode, read="corpus.readline()"))
    assert (tmp_path / "store.log").read_text() == (tmp_path / "unbroken.log").read_text()


@pytest.mark.parametrize("read", ["next(corpus)", "next(rows)"])
def test_a_position_that_cannot_be_saved_is_warned_of(tmp_path, read):
    (tmp_path / "corpus").write_text("0\n" * 20)
    told = "warnings.showwarning = lambda message, *where: sys.exit(print(message))"
    source = f"\n    warnings.simplefilter('always'); {told}" + READER.format(mode="r", read=read)
    assert run(tmp_path, source).startswith("program-state: ")


def test_an_archive_that_is_only_read_is_not_saved(tmp_path):
    source = """
        import numpy as np
        np.savez("tables.npz", one=np.ones(9), two=np.zeros(9))
        TABLES, total = np.load("tables.npz"), 0
        def main():
            global total
            for step in store.range(2, every=1):
                total += TABLES["one"].size
            print([*store.load(select="[<program>]").values()])
        main()
    """
    assert run(tmp_path, source) == "[18]"


def test_a_counter_beneath_a_property_or_a_cache(tmp_path):
    source = """
        import functools
        def counted(function):
            def wrapper(self):
                wrapper.calls += 1
                return wrapper.calls
            wrapper.calls = 0
            return wrapper
        class Agent:
            plain = property(counted(None))
            once = functools.cached_property(counted(None))
            cached = functools.lru_cache(0)(counted(None))
        for step in store.range(8, every=2):
            maybe_die(step)
            seen = Agent().plain, Agent().once, Agent().cached()
        print(seen)
    """
    assert resumes_exactly(tmp_path, source) == "(8, 8, 8)"
