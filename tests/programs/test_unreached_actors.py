import pytest

from tests.processes import run_script

SCRIPT = """
    import warnings, ray, snapshot

    warnings.simplefilter("error", snapshot.SnapshotAdvice)
    ray.init(address="local", num_cpus=1, include_dashboard=False, object_store_memory=100 << 20)

    @ray.remote(num_cpus=0)
    class Board:
        def ready(self):
            pass

    @snapshot.actor(num_cpus=0, transient=["board"])
    class Member:
        def __init__(self, board):
            self.board = board

    @snapshot.serializable(transient=["board"])
    class Run:
        pass

    def board():
        handle = Board.remote()
        ray.get(handle.ready.remote())
        return handle

    def loop(name):
        store = snapshot.Store(name)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for step in store.steps(run, 2, every=1):
                spare.clear()
        print([str(each.message)[:38] for each in caught], [len(i.warnings) for i in store.list()])

    run, shared = Run(), board()
    run.member, run.board, spare = Member.remote(shared), board(), [board()]
    loop("whole")
    stray, run.board = run.board, None
    snapshot.Store("by hand").save(run)
    loop("partial")
"""


@pytest.mark.slow
def test_only_an_actor_that_nothing_saved_holds_is_reported(tmp_path):
    assert run_script(tmp_path, SCRIPT).splitlines()[-2:] == [
        "[] [0, 0]",
        "['unreached-actors: Board (1 live actor)'] [1, 1]",
    ]
