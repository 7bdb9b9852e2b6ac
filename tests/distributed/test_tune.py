"""Whole experiments under Tune, each against an unbroken one."""

import os
import signal
import subprocess
import sys

import pytest

from tests.libraries.tune_runs import finish, kill_and_move, run
from tests.processes import CHECKOUT, NO_ADVICE, environment, run_script

pytestmark = [pytest.mark.usefixtures("no_cluster"), pytest.mark.timeout(1200)]


def test_a_function_with_a_helper_on_a_full_cluster(tmp_path):
    options = {"helper": 1, "cpus": 2, "keep": 1}
    unbroken = finish("function", tmp_path / "unbroken", **options)
    moved = kill_and_move("function", tmp_path, kill_at=4, **options)
    assert finish("function", moved, **options) == unbroken


def test_a_class_with_a_helper_whatever_the_cluster_and_the_failures(tmp_path):
    unbroken = finish("class", tmp_path / "unbroken", helper=1, cpus=6, reuse=0, steps=4)
    options = {"helper": 1, "cpus": 2, "failures": 1, "steps": 4}
    moved = kill_and_move("class", tmp_path, kill_at=3, **options)
    for state in moved.glob("experiment_state-*.json"):
        state.write_bytes(state.read_bytes()[:100])
    assert "call Tuner.restore again" in run("class", moved, **options).stdout
    assert finish("class", moved, **options) == unbroken
    assert (moved / "failed").exists()


def test_each_trial_is_exact_without_a_scheduler(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNE_GLOBAL_CHECKPOINT_S", "0")
    unbroken = finish("function", tmp_path / "unbroken", scheduler=0, cpus=3, reuse=0)
    moved = kill_and_move("function", tmp_path, kill_at=5, scheduler=0)
    assert finish("function", moved, scheduler=0) == unbroken


@pytest.mark.parametrize("kind", ["class", "function"])
def test_mutations_take_effect_under_tunes_own_scheduler(kind, tmp_path):
    assert len(finish(kind, tmp_path / "run", scheduler=1, steps=7)) == 3


NEVER_BEGUN = """
    import os
    import pytest
    from ray import tune
    import snapshot

    def trial(config):
        tune.report({"score": 0})

    scheduler = snapshot.tune.PopulationBasedTraining(hyperparam_mutations={"lr": [1, 2]})
    how = tune.TuneConfig(metric="score", mode="max", scheduler=scheduler, num_samples=2)
    where = tune.RunConfig(name="run", storage_path=os.getcwd(), verbose=0)
    tune.Tuner(trial, tune_config=how, run_config=where)
    with pytest.raises(snapshot.RestoreError, match="start it with a new Tuner"):
        tune.Tuner.restore(os.path.abspath("run"), trial).fit()
    print(tune.Tuner.can_restore(os.path.abspath("run")))
"""


def test_an_experiment_that_never_began_is_not_resumed_with_one_trial(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    assert run_script(tmp_path, NEVER_BEGUN).splitlines()[-1] == "False"


def test_ppo_with_a_remote_env_runner(tmp_path):
    options = {"runners": 1, "cpus": 2, "steps": 4}
    unbroken = finish("ppo", tmp_path / "unbroken", **options)
    moved = kill_and_move("ppo", tmp_path, kill_at=4, **options)
    assert finish("ppo", moved, **options) == unbroken


def test_the_example(tmp_path):
    def start(store):
        options = ["--store", store, "--iterations", "5", "--members", "2", "--batch-size", "128"]
        return subprocess.Popen(
            [sys.executable, NO_ADVICE, "-m", "examples.pbt", *options],
            cwd=CHECKOUT,
            env=environment(),
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def lines_of(store):
        with start(store) as process:
            lines = [line for line in process.stdout if line.startswith(("iter", "the", "digest"))]
        assert process.returncode == 0
        return lines

    unbroken = lines_of(tmp_path / "unbroken")
    assert sum("takes after" in line for line in unbroken) == 1
    with start(tmp_path / "killed") as process:
        next(line for line in process.stdout if line.split()[:2] == ["iteration", "4"])
        os.killpg(process.pid, signal.SIGKILL)
    resumed = lines_of(tmp_path / "killed")
    assert resumed == unbroken[-3:]
    assert resumed[-1].startswith("digest ")


ONE_TRIAL = """
    import os
    import ray
    from ray import tune
    import snapshot
    from snapshot import SnapshotInfo
    from snapshot.storage import open_snapshot

    @ray.remote(num_cpus=1)
    class Counter:
        def group(self):
            return ray.util.get_current_placement_group().id

    def variables_in(path):
        return SnapshotInfo.of(open_snapshot(path)).actors[0].options["runtime_env"]["env_vars"]

    def trial(config):
        helper = Counter.remote()
        snapshot.save([helper], "helper.snap")
        assert "AWS_SESSION_TOKEN" not in variables_in("helper.snap")
        assert snapshot.load("helper.snap", into=[helper]) == [helper]
        given = {"AWS_SESSION_TOKEN": "its own", "AWS_REGION": "here"}
        other = Counter.options(num_cpus=0, runtime_env={"env_vars": given}).remote()
        snapshot.save([other], "other.snap")
        assert given.items() <= variables_in("other.snap").items()
        ray.kill(other)
        ray.kill(helper)
        (helper,) = snapshot.load("helper.snap", timeout=100)
        assert ray.get(helper.group.remote()) == ray.util.get_current_placement_group().id
        state = snapshot.tune.load_or(lambda: {"helper": helper})
        for step in snapshot.tune.steps(state, 2):
            state["log"] = ray.get_actor("shared") if step else None

    ray.init(address="local", num_cpus=2, include_dashboard=False)
    shared = Counter.options(name="shared", num_cpus=0).remote()
    bundles = tune.PlacementGroupFactory([{"CPU": 1}] * 2)
    where = tune.RunConfig(storage_path=os.getcwd(), verbose=0)
    os.environ["AWS_SESSION_TOKEN"] = "not a real one"
    (result,) = tune.Tuner(tune.with_resources(trial, bundles), run_config=where).fit()
    variables = variables_in(f"{result.checkpoint.path}/state.snap")
    assert "PL_DISABLE_FORK" in variables and "AWS_SESSION_TOKEN" not in variables
    print(result.error)
"""


def test_a_bare_load_joins_the_trials_group_and_a_shared_actor_is_refused(tmp_path):
    output = run_script(tmp_path, ONE_TRIAL)
    assert "['log']" in output and "this trial did not start it" in output
