"""A driver that is a coroutine saves and loads while its event loop goes on."""

import signal

import pytest

from tests.processes import run_script
from tests.programs.resuming import CLUSTER

PROGRAM = """
import asyncio, signal, sys, threading, snapshot
from tests.runs.subjects import Counted

class Handshake:
    \"""Its save and its load end only once the event loop has run meanwhile.\"""

    def __reduce__(self):
        return shake(), ()

def shake():
    asyncio.run_coroutine_threadsafe(asyncio.sleep(0), LOOP[0]).result(60)
    return rebuild

def rebuild():
    shake()
    return Handshake()

LOOP = []
snapshot.exclude_state("__main__:LOOP")

async def main():
    LOOP.append(asyncio.get_running_loop())
    store = snapshot.Store(sys.argv[1])
    run = await asyncio.to_thread(store.load_or, lambda: [Counted.remote(0), Handshake()])
    async for step in store.asteps(run, 6, every=2):
        score = await run[0].train.remote(step)
        if str(step) in sys.argv:
            signal.raise_signal(signal.SIGTERM)
    await asyncio.to_thread(store.save, run)
    print(score, [info.step for info in store.list()][-3:])

asyncio.run(main())
"""


@pytest.mark.slow
def test_it_resumes_after_a_signal_as_an_unbroken_run(tmp_path):
    unbroken = run_script(tmp_path, CLUSTER + PROGRAM, "unbroken")
    run_script(tmp_path, CLUSTER + PROGRAM, "run", 2, status=128 + signal.SIGTERM)
    assert run_script(tmp_path, CLUSTER + PROGRAM, "run") == unbroken
    assert unbroken.endswith("[4, 6, 7]\n")
