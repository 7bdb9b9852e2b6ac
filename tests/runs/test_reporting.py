"""What a loop says: its log, `on_save`, its durations and its progress on a terminal."""

import os
import pty
import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import pytest
import ray

import snapshot
from tests.processes import environment
from tests.programs.resuming import CLUSTER
from tests.runs.subjects import Counted

PROGRAM = """
import logging, sys, snapshot
exec(sys.argv[2])
store = snapshot.Store("run [b]")
for step in store.steps(store.load_or(list), int(sys.argv[1]), **OPTIONS):
    pass
"""


def logged(folder, stop, code):
    command = [sys.executable, "-c", PROGRAM, str(stop), code]
    done = subprocess.run(command, cwd=folder, env=environment(), capture_output=True, check=True)
    text = done.stderr.decode().replace(f"{folder}/", "")
    return re.sub(r"[\d.]+ (KiB|B|s)\b", "N", text).splitlines()


def test_a_batch_log_has_the_start_and_few_saves_and_follows_the_programs_logging(tmp_path):
    assert logged(tmp_path, 50, "OPTIONS = {'every': 1}") == [
        "snapshot: starting a new run in run [b] at step 0",
        "snapshot: saved step 1 to run [b]: N (N written) in N",
        "snapshot: saved step 50 to run [b]: N (N written) in N "
        "(and 48 earlier saves since the last line)",
    ]
    assert logged(tmp_path, 60, "OPTIONS = {}; logging.basicConfig()")[:-1] == [
        "INFO:snapshot:resuming run [b] at step 50: 0 actors and N loaded in N; "
        "it saves only at the end, unless given every=, every_seconds= or overhead="
    ]
    assert logged(tmp_path, 70, "OPTIONS = {}; logging.getLogger('snapshot').setLevel(30)") == []


@pytest.mark.parametrize("background", [False, True])
def test_on_save_gets_each_durable_save_on_the_loops_thread(tmp_path, background):
    store, seen = snapshot.Store(tmp_path), []

    def on_save(info):
        assert threading.current_thread() is threading.main_thread() and info in store.list()
        seen.append(info)

    list(store.steps({}, 7, every=3, on_save=on_save, background=background))
    assert [info.step for info in seen] == [3, 6, 7]
    for info, listed in zip(seen, store.list(), strict=True):
        assert 0 < listed.pause_seconds <= listed.seconds <= info.seconds
        assert (info.pause_seconds < info.seconds) == background


def test_a_loop_without_a_stop_ends_only_on_a_signal(tmp_path):
    store = snapshot.Store(tmp_path)
    with pytest.raises(SystemExit):
        for step in store.steps({}, None, every=1000):
            if step == 2500:
                signal.raise_signal(signal.SIGUSR1)
    assert [info.step for info in store.list()] == [1000, 2000, 2501]


@pytest.mark.usefixtures("cluster")
@pytest.mark.filterwarnings("ignore:unreached-actors")
def test_a_periodic_save_that_meets_a_busy_actor_can_warn_and_try_again(tmp_path):
    store, member = snapshot.Store(tmp_path), Counted.remote(0)
    ray.get(member.pid.remote())
    with pytest.warns(snapshot.SnapshotWarning, match="(?s)step 3 is not saved.*train"):
        for step in store.steps([member], 5, every=3, on_busy="warn", timeout=1):
            if step == 2:
                call = member.train.remote(0.0, 4.0)
            if step == 3:
                ray.get(call)
    assert [info.step for info in store.list()] == [4, 5]

    with pytest.raises(snapshot.BusyError):  # No later save would make up for the last one.
        for _ in store.steps([member], 6, on_busy="warn", timeout=0.2):
            member.train.remote(0.0, 2.0)


@pytest.mark.slow
def test_a_slow_save_or_load_shows_on_a_terminal_whom_it_waits_for(tmp_path):
    program = f"""{CLUSTER}
import time, snapshot

@snapshot.actor(num_cpus=0)
class Slow:
    def work(self): time.sleep(3)
    def after_restore(self): time.sleep(3)

store, members = snapshot.Store("run"), {{"[/slow]": Slow.remote()}}
for _ in store.steps(members, 1):
    members["[/slow]"].work.remote()
store.load()
"""
    ours, theirs = pty.openpty()
    env = environment(TERM="xterm", COLUMNS="400")
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, env=env, stderr=theirs):
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # EIO marks the end
            while piece := terminal.read(4096):
                shown += piece
    for doing in ("saving to", "loading"):
        assert re.search(rf"{doing} \S+run: \d+ s, waiting for \['\[/slow]']", shown.decode())
