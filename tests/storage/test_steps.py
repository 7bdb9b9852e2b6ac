"""When the loop saves, and what signals do to it."""

import os
import pty
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import pytest

from snapshot.api.steps import run_steps
from tests.processes import environment, run_script

SIGNALS = [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT]


def handlers():
    return [signal.getsignal(number) for number in SIGNALS]


@pytest.mark.parametrize(
    ("start", "stop", "every", "expected"),
    [(0, 7, 3, [3, 6, 7]), (4, 6, 3, [6]), (0, 2, None, [2]), (5, 5, 1, []), (6, 5, 1, [])],
)
def test_it_saves_at_multiples_and_at_the_end(start, stop, every, expected):
    saves, before = [], handlers()
    assert list(run_steps(saves.append, start, stop, every=every)) == list(range(start, stop))
    assert saves == expected and handlers() == before


def test_it_saves_once_the_time_has_passed(monkeypatch):
    saves, now = [], 0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    for _ in run_steps(saves.append, 0, 8, every_seconds=25):
        now += 10
    assert saves == [3, 6, 8]


def test_a_loop_that_is_left_saves_no_half_step():
    saves, before = [], handlers()
    with pytest.raises(ZeroDivisionError):
        for step in run_steps(saves.append, 0, 9, every=2):
            _ = 1 / (3 - step)
    assert saves == [2] and handlers() == before


@pytest.mark.parametrize("number", SIGNALS)
def test_a_signal_ends_the_step_saves_and_exits_and_the_run_resumes(tmp_path, number):
    program = """
        import signal, sys, snapshot

        store = snapshot.Store("run")
        done = store.load_or(list)
        for step in store.steps(done, 6, every=5):
            if step == 2:
                signal.raise_signal(int(sys.argv[1]))
            done.append(step)
        print(done, [info.step for info in store.list()])
    """
    assert run_script(tmp_path, program, int(number), status=128 + number) == ""
    assert run_script(tmp_path, program, int(number)) == "[0, 1, 2, 3, 4, 5] [3, 5, 6]\n"


def test_a_signal_during_a_save_lets_it_finish():
    saves = []

    def save(done):
        signal.raise_signal(signal.SIGTERM)
        saves.append(done)

    with pytest.raises(SystemExit) as caught:
        list(run_steps(save, 0, 9, every=2))
    assert saves == [2] and caught.value.code == 143


def test_a_second_ctrl_c_interrupts_at_once():
    saves = []
    with pytest.raises(KeyboardInterrupt):
        for _ in run_steps(saves.append, 0, 9):
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)
    assert saves == []


def test_a_signal_is_passed_on_if_the_loop_is_left_first():
    caught = []
    previous = signal.signal(signal.SIGUSR1, lambda number, frame: caught.append(number))
    try:
        for _ in run_steps(print, 0, 9):
            signal.raise_signal(signal.SIGUSR1)
            assert caught == []
            break
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert caught == [signal.SIGUSR1]


def test_it_runs_off_the_main_thread():
    saves = []
    thread = threading.Thread(target=lambda: list(run_steps(saves.append, 0, 2)))
    thread.start()
    thread.join()
    assert saves == [2]


def test_a_terminal_gets_a_bar_and_the_loop_s_text_as_typed(capfd):
    program = (
        "from snapshot.api.steps import run_steps\n"
        "for step in run_steps(int, 0, 3): print('[/bold] :smile:', end='', flush=True)"
    )
    ours, theirs = pty.openpty()
    command, env = [sys.executable, "-c", program], environment(TERM="xterm", COLUMNS="100")
    subprocess.run(command, env=env, stdout=theirs, stderr=theirs, check=True)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # EIO marks the end
        while piece := terminal.read(4096):
            shown += piece
    assert b"3/3" in shown and b"saved step 3" in shown and shown.count(b"[/bold] :smile:") == 3

    subprocess.run(command, env=env, check=True)
    assert capfd.readouterr() == ("[/bold] :smile:" * 3, "")


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"start": -1}, ValueError),
        ({"stop": 2.5}, TypeError),
        ({"every": 0}, ValueError),
        ({"every_seconds": "60"}, TypeError),
        ({"every_seconds": float("nan")}, ValueError),
    ],
)
def test_a_bad_argument_is_refused_before_the_first_step(arguments, error):
    with pytest.raises(error, match=next(iter(arguments))):
        run_steps(print, **{"start": 0, "stop": 1, **arguments})


def test_a_child_forked_in_a_step_can_be_terminated(tmp_path):
    program = """
        import os, signal, snapshot

        for step in snapshot.Store("run").steps({}, 1):
            if not (child := os.fork()):
                signal.raise_signal(signal.SIGTERM)
                os._exit(0)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert int(run_script(tmp_path, program)) == -signal.SIGTERM
