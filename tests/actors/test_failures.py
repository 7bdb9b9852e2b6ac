"""Nothing hangs: each failure is named, and leaves no actor behind."""

import faulthandler
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time

import pytest
import ray

import snapshot
from tests.actors.subjects import Attributes, Box, PlainBox, eventually, get, inside, living

pytestmark = pytest.mark.usefixtures("cluster")


def actors_ever():
    return len(ray._private.state.actors())


@pytest.mark.parametrize("cls", [Box, PlainBox], ids=["registered", "plain"])
def test_a_call_that_never_ends_is_named_with_its_method(cls, path):
    box = cls.remote()
    inside(box, lambda _: None)
    box.apply.remote(lambda _: time.sleep(1000))
    with pytest.raises(snapshot.BusyError, match=r"\['members'\]\[0\] +\w*Box +.*apply"):
        snapshot.save({"members": [box]}, path, timeout=3)
    ray.kill(box)
    assert not list(path.parent.iterdir())


def test_a_backlog_that_shrinks_is_progress(path):
    box = Box.remote(count=0)
    get(box, "count")
    for _ in range(25):
        box.apply.remote(lambda self: (time.sleep(0.2), self.set(count=self.count + 1)))
    snapshot.save(box, path, timeout=3)
    assert get(snapshot.load(path), "count") == 25


def test_an_actor_that_cannot_start_and_a_ref_that_is_never_ready_are_named(path):
    homeless = Box.options(resources={"unobtainium": 1}).remote()
    never = ray.remote(resources={"unobtainium": 1})(lambda: 0).remote()
    with pytest.raises(snapshot.BusyError) as caught:
        snapshot.save({"actor": homeless, "ref": never}, path, timeout=1)
    caught.match(r"\['actor'\] +Box +has not started")
    caught.match(r"\['ref'\] +ObjectRef +is not ready")
    ray.kill(homeless)
    ray.cancel(never)


def test_a_dead_actor_is_named(path):
    child = Box.remote()
    parent = Box.remote(child=child)
    inside(child, lambda _: None)
    ray.kill(child)
    with pytest.raises(snapshot.UnserializableError, match=r"\[0\]\.child +Box +the actor is dead"):
        snapshot.save([parent], path)


def test_the_whole_cause_of_a_death_is_kept(path):
    box = Box.remote()
    box.apply.remote(lambda _: os._exit(1))
    with pytest.raises(snapshot.UnserializableError, match=r"is dead: .*exit type.*exit detail"):
        snapshot.save([box], path)


def test_a_stalled_head_node_and_a_forked_child_hang_nothing(path):
    from ray.tune import register_env

    register_env("forked", lambda config: None)  # Its pickle lies on the head node.
    box = Box.remote()
    snapshot.save(box, path)

    def in_child():
        faulthandler.register(signal.SIGUSR2, sys.__stderr__)
        with pytest.raises(snapshot.UnserializableError, match="forked child"):
            snapshot.save(box, path)
        with pytest.raises(snapshot.SnapshotError, match="forked child"):
            snapshot.load(path)
        snapshot.save([1], plain := path.with_name("plain"))
        assert snapshot.load(plain) == [1]

    gc.collect()  # Ray would release earlier tests' handles in the child, over our connection.
    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join(60)
    if child.is_alive():
        os.kill(child.pid, signal.SIGUSR2)  # Shows where it hangs.
        child.join(1)
    child.kill()
    assert child.exitcode == 0

    box.apply.remote(lambda _: time.sleep(1000))
    head = ray._private.worker._global_node.all_processes["gcs_server"][0].process
    head.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(snapshot.BusyError, match=r"Box +.*apply(.|\n)*head node"):
            snapshot.save(box, path, timeout=0.5)
        with pytest.raises(snapshot.SnapshotError, match="head node"):
            snapshot.load(path, timeout=0.5)
    finally:
        head.send_signal(signal.SIGCONT)
    ray.kill(box)


class Interrupting:
    def __init__(self, driver, over):
        self.driver, self.over = driver, over

    def __reduce__(self):
        os.kill(self.driver, signal.SIGINT)
        eventually(self.over.exists)
        return bytes, (os.urandom(1 << 20),)


def test_an_interrupted_save_leaves_no_thread_and_gives_no_advice(tmp_path, capfd):
    box, driver, over = Box.remote(), os.getpid(), tmp_path / "over"
    inside(box, lambda self: self.set(value=Interrupting(driver, over)))
    before = set(threading.enumerate())
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            snapshot.Store(tmp_path / "store").save_async(box)
    finally:
        signal.signal(signal.SIGINT, handler)
    left = [thread.name for thread in set(threading.enumerate()) - before]
    over.touch()
    inside(box, lambda _: None)
    assert [name for name in left if not name.startswith("Dummy")] == []
    assert "firewall" not in "".join(capfd.readouterr())


def test_too_few_resources_are_reported_before_any_actor_starts(path):
    snapshot.save([Box.remote(value=n) for n in range(2)], path)
    before = actors_ever()
    with pytest.raises(
        snapshot.RestoreError, match=r"CPU +6 needed, \d available +for \[0\], \[1\]"
    ):
        snapshot.load(path, actor_options={"num_cpus": 3})
    with pytest.raises(snapshot.RestoreError, match=r"GPU +1 needed, 0 available +for \[1\]"):
        snapshot.load(path, actor_options=lambda info: {"num_gpus": int(info.path == "[1]")})
    with pytest.raises(snapshot.RestoreError, match=r"labels(.|\n)*\[1\] +zone=north\|south"):
        snapshot.load(path, actor_options={"label_selector": {"zone": "in(north, south)"}})
    with pytest.raises(ValueError, match=r"actor_options for \[0\].*num_cpu"):
        snapshot.load(path, actor_options={"num_cpu": 0})
    assert actors_ever() == before


def test_a_taken_name_is_reported_before_any_actor_starts(path):
    named = Box.options(name="taken").remote(value=1)
    snapshot.save([Box.remote(), named], path)
    before = actors_ever()
    with pytest.raises(snapshot.RestoreError, match=r"already taken(.|\n)*\[1\] +'taken'"):
        snapshot.load(path)
    assert actors_ever() == before
    assert get(snapshot.load(path, actor_options={"name": None})[1], "value") == 1


def test_missing_classes_come_in_one_error_before_any_actor_starts(path):
    snapshot.save([Box.remote(value=1), PlainBox.remote()], path)
    before = actors_ever()
    names = {f"tests.actors.subjects:{name}": f"gone:{name}" for name in ("Box", "PlainBox")}
    with pytest.raises(snapshot.RestoreError, match=r"2 names(.|\n)*:Box(.|\n)*:PlainBox"):
        snapshot.load(path, renames=names)
    assert actors_ever() == before


@snapshot.actor(num_cpus=0, version=2)
class Newer(Attributes):
    @staticmethod
    def migrate_state(state, version):
        return {"value": state["value"] + version}


def test_versions_are_migrated_or_refused_before_any_actor_starts(path):
    snapshot.save(Box.remote(value=10), path)
    newer = snapshot.load(path, renames={"tests.actors.subjects:Box": Newer})
    assert get(newer, "value") == 11
    snapshot.save(newer, path)
    before = actors_ever()
    with pytest.raises(snapshot.RestoreError, match="saved at version 2"):
        snapshot.load(path, renames={f"{__name__}:Newer": Box})
    assert actors_ever() == before


@snapshot.actor(num_cpus=0)
class Troubled(Attributes):
    def after_restore(self):
        if self.trouble == "raise":
            raise ValueError("no such log")
        if self.trouble == "crash":
            os._exit(1)
        if self.trouble == "interrupt":
            os.kill(self.driver, signal.SIGINT)
        time.sleep(1000)


@pytest.mark.parametrize(
    ("trouble", "timeout", "message"),
    [("raise", 60, "no such log"), ("crash", 60, "Troubled"), ("hang", 10, "no progress|Troubled")],
)
def test_a_failed_hook_is_named_and_leaves_no_actor(trouble, timeout, message, path):
    graph = {"bad": Troubled.remote(trouble=trouble), "good": Box.remote()}
    snapshot.save(graph, path)
    before = living()
    with pytest.raises(snapshot.RestoreError, match=message) as caught:
        snapshot.load(path, timeout=timeout, actor_options={"lifetime": "detached"})
    caught.match(r"\['bad'\]")
    assert living() <= before


def test_an_interrupted_load_leaves_no_actor(path):
    assert threading.current_thread() is threading.main_thread()
    troubled = Troubled.remote(trouble="interrupt", driver=os.getpid())
    snapshot.save(troubled, path)
    before = living()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            snapshot.load(path)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert living() <= before


@pytest.mark.parametrize(
    ("on_workers", "timeout", "message"),
    [(None, 60, "No module named 'fickle'"), ("import time; time.sleep(1000)", 5, "no progress")],
    ids=["missing", "hangs"],
)
def test_a_module_that_the_workers_cannot_import(on_workers, timeout, message, tmp_path, path):
    source = "import snapshot\ndef one(): return 1\n@snapshot.actor(num_cpus=0)\nclass Fickle:\n"
    (tmp_path / "fickle.py").write_text(source + "    def one(self): return one()\n")
    (workers := tmp_path / "workers").mkdir()
    sys.path.insert(0, str(tmp_path))
    try:
        import fickle
    finally:
        sys.path.remove(str(tmp_path))

    def seeing(folder):
        paths = os.pathsep.join([str(folder), os.environ["PYTHONPATH"]])
        return {"runtime_env": {"env_vars": {"PYTHONPATH": paths}}}

    try:
        handle = fickle.Fickle.options(**seeing(tmp_path)).remote()
        snapshot.save([handle], path)
        if on_workers:
            (workers / "fickle.py").write_text(on_workers)
        before = living()
        with pytest.raises(snapshot.RestoreError, match=message) as caught:
            snapshot.load(path, actor_options=seeing(workers), timeout=timeout)
    finally:
        del sys.modules["fickle"]
    caught.match(r"while starting\n +\[0\] +fickle:Fickle")
    eventually(lambda: living() <= before)


@pytest.mark.parametrize(
    ("timeout", "error", "message"),
    [
        (0, ValueError, "timeout must be above 0"),
        (-1, ValueError, "timeout must be above 0"),
        (float("nan"), ValueError, "timeout must be above 0"),
        ("5", TypeError, "timeout must be seconds or None"),
        (True, TypeError, "timeout must be seconds or None"),
    ],
)
def test_a_wrong_timeout_is_refused(timeout, error, message, path):
    with pytest.raises(error, match=message):
        snapshot.save(1, path, timeout=timeout)
    with pytest.raises(error, match=message):
        snapshot.load(path, timeout=timeout)
