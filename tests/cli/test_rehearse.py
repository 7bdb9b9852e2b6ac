"""`snapshot rehearse`, on scripts that resume exactly and on scripts that do not."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import pytest

import snapshot
from snapshot.cli import main
from tests.cli.test_program import NASTY, SHOWN
from tests.processes import CHECKOUT, environment

HEAD = """\
import os, random, subprocess, sys, time
import snapshot
def log(*words):
    with open("log", "a") as file:
        print(*words, file=file)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder. Afterwards no scratch folder may be left."""
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setenv("PYTHONPATH", environment()["PYTHONPATH"])
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    yield tmp_path
    assert list(scratch.iterdir()) == []


@pytest.fixture
def rehearse(run, folder):
    def rehearse(source, *options, status=0, command=(sys.executable, "train.py")):
        (folder / "train.py").write_text(HEAD + textwrap.dedent(source))
        return run("rehearse", *options, "--", *command, status=status)

    return rehearse


def loop(body="pass", options="every=1", before="", stop=4):
    return (
        f"store = snapshot.Store('runs/a', keep_last=1)\n{before}\n"
        "state = store.load_or(lambda: {'total': 0})\n"
        f"for step in store.steps(state, {stop}, {options}):\n"
        f"    state['total'] += step; {body}\n"
    )


def logged():
    return Path("log").read_text().split()


def paths(found):
    return [each["path"] for each in found]


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_an_exact_resume_leaves_the_users_store_alone(rehearse):
    snapshot.Store("runs/a").save({"total": -1}, 3)
    before = files("runs")
    source = loop("log(step); state.update(store=store, path=store.path)", "every=2", stop=6)
    source += "assert snapshot.load('runs/a')['total'] == 15\n"
    source += "snapshot.save(state, 'runs/a/final.snapshot')\n"
    result = rehearse(source, "--at", 2)
    assert "ends in the same state." in result.out
    assert "".join(logged()) == "012345" + "0123" + "45"
    assert files("runs") == before


@pytest.mark.parametrize(
    "options", ["every=1000", "every_seconds=900, overhead=0.5, background=True"]
)
def test_steps_ends_every_run_at_the_same_step(rehearse, options):
    rehearse(loop("log(step)", options, stop=10**9) + "log('after')", "--steps", 5, "--at", 3)
    assert "".join(logged()) == "01234" + "012" + "34"


def test_plain_saves_to_several_stores_and_a_bucket(rehearse):
    source = """
        store, best = snapshot.Store("s3://bucket/run"), snapshot.Store("best")
        state = snapshot.load("s3://bucket/run") if store.list() else {"step": 0}
        while True:
            state["step"] += 1
            log(state["step"])
            best.save(state["step"])
            store.save_async(state)
    """
    found = rehearse(source, "--steps", 3, "--json").json
    assert found["stores"] == [os.path.realpath("best"), "s3://bucket/run"] and found["same"]
    assert "".join(logged()) == "123" + "12" + "3" and not Path("best").exists()


def test_a_warm_start_reads_the_real_store(rehearse):
    snapshot.Store("teacher").save(7)
    before = files("teacher")
    result = rehearse(loop("state['total'] += gift", before="gift = snapshot.load('teacher')"))
    assert "teacher was read as it is" in result.out and files("teacher") == before


def test_a_store_that_is_needed_at_the_start_is_never_written(rehearse):
    snapshot.Store("runs/a").save({"total": 0}, 0)
    before = files("runs")
    assert "also writes there" in rehearse(loop(before="store.load()"), status=2).err
    assert files("runs") == before


def test_settings_clocks_and_sets_are_no_differences(rehearse):
    source = """
        from random import shuffle
        class Node:
            def __init__(self, name): self.name = name
            def __hash__(self): return hash((self.name, os.getpid()))
        began, name = time.time(), f"run-{os.getpid()}"
        total, history, nodes = 0, [], {Node(n) for n in range(9)}
        notes = open("notes", "a")
        for step in snapshot.Store("runs/a").range(4):
            total += step
            print(step, file=notes, flush=True)
            history.append({"elapsed": time.time() - began, "when": time.time()})
    """
    found = rehearse(source, "--json").json
    expected = {"['began']", "['name']", "['history'][3]['elapsed']", "['history'][0]['when']"}
    assert expected <= set(paths(found["ignored"])) and found["changes"] == found["varying"] == []
    assert paths(found["warnings"]) == ["name"]


def test_a_wrong_resume_shows_beside_a_clock(rehearse):
    body = f"state[{NASTY!r}] = next(numbers); state['time'] = time.time()"
    result = rehearse(loop(body, before="numbers = (n for n in range(9))"), status=1)
    wrong, ignored = result.out.split("Ignored")
    assert SHOWN in wrong and "3 -> 1" in wrong and "['time']" in ignored
    assert "The resume is wrong" in result.out and result.out.replace("\n", "").isprintable()


def test_a_clock_in_a_log_hides_no_other_field(rehearse):
    body = "state.setdefault('over_time', []).append((time.time(), next(numbers)))"
    script = loop(body, before="numbers = (n for n in range(9))")
    found = rehearse(script, "--json", status=1).json
    assert paths(found["changes"]) == ["['over_time'][2][1]", "['over_time'][3][1]"]


def test_a_program_that_is_not_deterministic(rehearse):
    found = rehearse(loop("state['noise'] = random.random()"), "--json", status=1).json
    assert found["finding"] == "not-deterministic" and paths(found["varying"]) == ["['noise']"]
    assert "['random'] is drawn from" in found["notes"][0]


def test_a_generator_that_the_resume_seeds_again(rehearse):
    source = """
        store = snapshot.Store("runs/a")
        done = store.load() if store.list() else 0
        random.seed(0)
        for done in range(done + 1, 5):
            random.random()
            store.save(done)
    """
    found = rehearse(source, "--json", status=1).json
    assert paths(found["changes"]) == ["[<generators>]['random']"]


@pytest.mark.slow
def test_hashes_that_outlive_their_process(rehearse, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED")
    source = """
        seen, repeats = set(), 0
        store = snapshot.Store("runs/a")
        for step in store.range(4):
            repeats += hash("word") in seen
            seen = {hash("word")} if step < 3 else set()
    """
    result = rehearse(source, status=1)
    assert "PYTHONHASHSEED=0" in result.out and "3 -> 2" in result.line("['repeats']")


@pytest.mark.parametrize(
    "ending", ["for _ in store.steps(run, 3): pass", "store.save(run); store.load()"]
)
def test_a_snapshot_that_does_not_load(rehearse, ending):
    source = f"""
        class Agent:
            def __init__(self): self.table = {{}}
            def __getstate__(self): return [1]
            def __setstate__(self, rows): self.table["rows"] = rows
        store = snapshot.Store("runs/a")
        run = store.load_or(lambda: {{"agent": Agent()}})
        {ending}
    """
    found = rehearse(source, "--json", status=1).json
    assert found["finding"] == "load-failed" and "no attribute 'table'" in found["error"]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("for n in range(3): snapshot.Store('runs/a').save(n)", "started afresh"),
        (loop("sys.rate = sys.rate / 2 if step else 1"), "AttributeError"),
    ],
    ids=["afresh", "error"],
)
def test_a_resume_that_does_not_go_on(rehearse, source, said):
    assert said in rehearse(source, status=1).out


def test_a_saved_object_that_never_changes(rehearse):
    source = """
        store = snapshot.Store("runs/a")
        scores = store.load_or(lambda: [0, 0])
        for _ in store.steps(scores, 4, every=1):
            scores = [each + 1 for each in scores]
    """
    assert "never changed" in rehearse(source).out


@pytest.mark.parametrize(
    ("source", "options", "said"),
    [
        ("print('hello')", [], ["never saved", "hello"]),
        (loop(), ["--at", 9], ["saved 4 times"]),
        (f"print({NASTY!r}); sys.exit(3)", [], ["status 3", r"\x1b[2J"]),
        ("", ["--at", 3, "--steps", 3], ["--steps must be above"]),
    ],
    ids=["no save", "few saves", "failure", "options"],
)
def test_a_rehearsal_that_cannot_be_made(rehearse, source, options, said):
    result = rehearse(source, *options, status=2)
    assert result.out == "" and all(each in result.err for each in said)


def test_a_command_that_is_not_there(rehearse):
    result = rehearse("", command=["./absent", "--json"], status=2)
    assert result.out == "" and "absent" in result.err


def test_the_kill_takes_a_wrapper_and_all_its_processes(rehearse):
    before = "log(subprocess.Popen(['sleep', '99'], start_new_session=True).pid)"
    wrapper = f"sleep 99 & echo $! >> log; {sys.executable} train.py; touch after"
    rehearse(loop(before=before), "--steps", 3, command=["sh", "-c", wrapper])
    assert len(logged()) == 6 and not any(map(is_alive, logged()))
    assert not Path("after").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_nothing(folder, number):
    words = ["rehearse", "--", "sh", "-c", "sleep 99 & echo $$ $! > pids; mv pids log; wait"]
    settings = environment(TMPDIR=str(folder / "scratch"))
    with subprocess.Popen(
        [sys.executable, "-m", "snapshot", *words],
        env=settings,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not Path("log").exists():
            time.sleep(0.02)
        process.send_signal(number)
    assert process.returncode == 128 + number and not any(map(is_alive, logged()))


@pytest.mark.slow
def test_actors_and_their_cluster(rehearse, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    source = """
        import ray
        @snapshot.actor(num_cpus=0)
        class Walker:
            def __init__(self):
                random.seed(0)
                self.place = 0
            def walk(self):
                self.place += random.random()
                snapshot.Store("trail").save(self.place)
                log(os.getpid(), os.getppid())
        ray.init(num_cpus=1, include_dashboard=False, object_store_memory=10**8)
        store = snapshot.Store("runs/a")
        walker = store.load_or(Walker.remote)
        for _ in store.steps(walker, 99):
            ray.get(walker.walk.remote())
    """
    assert len(rehearse(source, "--steps", 3, "--json").json["stores"]) == 2
    assert not any(map(is_alive, logged())) and not Path("trail").exists()


@pytest.mark.slow
def test_the_place_in_a_data_loader(rehearse):
    """The manual's form and `zip` share a loop, since importing torch takes most of the time."""
    page = (CHECKOUT / "docs/cli.md").read_text()
    (exact,) = (each for each in re.findall(r"```python\n(.*?)```", page, re.S) if "Loader" in each)
    zipped = "DataLoader(range(99), shuffle=True, generator=torch.Generator().manual_seed(0))"
    source, count = re.subn(r"for step in (.*):", rf"for step, extra in zip(\1, {zipped}):", exact)
    source = source.replace('run["seen"] +=', 'run["zipped"] = int(extra); run["seen"] +=')
    changed = paths(rehearse(source, "--json", status=1).json["changes"])
    assert count == 1 and changed == ["['zipped']"]


def test_an_interruption_while_the_command_starts_leaves_nothing(folder, monkeypatch):
    started = []

    class Interrupted(subprocess.Popen):
        def __init__(self, *args, **options):
            super().__init__(*args, **options)
            started.append(self)
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(subprocess, "Popen", Interrupted)
    with pytest.raises(SystemExit, match=str(128 + signal.SIGTERM)):
        main(["rehearse", "--", "sleep", "99"])
    assert [process.poll() for process in started] == [-signal.SIGKILL]


def test_an_array_of_one_number_is_shown_with_both_values(rehearse):
    before = "import numpy; numbers = (n for n in range(9))"
    result = rehearse(loop("state['loss'] = numpy.array(next(numbers))", before=before), status=1)
    assert result.line("['loss']").endswith("3 -> 1")


def test_a_generator_that_nobody_seeds_is_left_out_of_a_later_store_too(rehearse):
    source = """
        def train(name):
            total = 0
            for step in snapshot.Store(name).range(4, every=1):
                total += step
        train("first"), train("second")
    """
    assert "ends in the same state" in rehearse(source).out


def test_a_partial_is_the_same_after_a_resume(rehearse):
    source = """
        import functools
        schedule, total = functools.partial(pow, 0.9), 0
        for step in snapshot.Store("run").range(4, every=1):
            total += schedule(step)
    """
    assert "ends in the same state." in rehearse(source).out
