"""`before_restore`, and the warning of the environment variables that it leaves unset."""

import os
import warnings

import numpy as np
import pytest
import ray

import snapshot
from snapshot.actors import transfer
from snapshot.program import environment


class NeedsVariable:
    def __setstate__(self, state):
        self.found = os.environ["SIMULATOR"]


class Simulator:
    def __init__(self):
        self.before_restore()
        np.setbufsize(1024)
        self.member = NeedsVariable()
        self.member.found = None

    @staticmethod
    def before_restore():
        os.environ["SIMULATOR"] = "on"

    def describe(self):
        return self.member.found, np.getbufsize()

    def crash(self):
        os._exit(1)


Recovering = snapshot.actor(num_cpus=0, recover=True)(Simulator)
Plain = ray.remote(num_cpus=0)(Simulator)


@pytest.mark.slow
def test_it_runs_before_the_state_is_read_in_a_load_and_in_a_recovery(cluster, tmp_path):
    actors = [Plain.remote(), Recovering.remote()]
    snapshot.save(actors, tmp_path / "s")
    with warnings.catch_warnings(action="error", category=snapshot.SnapshotAdvice):
        plain, recovering = snapshot.load(tmp_path / "s")
    assert ray.get([plain.describe.remote(), recovering.describe.remote()]) == [("on", 1024)] * 2
    with pytest.raises(ray.exceptions.RayActorError):
        ray.get(recovering.crash.remote())
    assert ray.get(recovering.describe.options(max_task_retries=-1).remote()) == ("on", 1024)


def test_settings_travel_with_a_transferred_state(cluster):
    actors = {"it": Plain.remote()}
    states = transfer.get_states(actors)
    ray.get(actors["it"].__ray_call__.remote(lambda _: np.setbufsize(2048)))
    transfer.set_states(actors, states)
    assert ray.get(actors["it"].describe.remote()) == ("on", 1024)


@pytest.mark.slow
def test_one_warning_names_what_the_users_code_set_in_plain_actors(cluster):
    def configure():
        os.environ.update(SHARD="3")

    @ray.remote(num_cpus=0, runtime_env={"env_vars": {"GIVEN": "1"}})
    class Worker:
        def __init__(self):
            configure()
            os.environ.setdefault("GIVEN", "2")
            self.devices = os.environ.get("CUDA_VISIBLE_DEVICES")

    with pytest.warns(snapshot.SnapshotAdvice) as seen:
        snapshot.clone([Worker.remote(), Worker.remote()], actor_options={"runtime_env": {}})
    (message,) = [str(each.message) for each in seen if each.category is snapshot.SnapshotAdvice]
    assert message.startswith("environment-variable: [0] (and 1 more) had set SHARD, now unset")


class Spellings:
    def write(self, rank):
        os.environ["ASSIGNED"] = os.environ["INDEXED"]
        os.environ.setdefault("DEFAULTED", os.getenv("ASKED"))

    def loop(self):
        for name, value in {"LOOPED": "1", "LOOPED_TOO": os.environ.get("FETCHED")}.items():
            os.environ[name] = value

    def read(self, name):
        return "TESTED" in os.environ, os.environ[name]


def test_a_variable_that_is_only_read_is_not_the_users(monkeypatch):
    written = ["ASSIGNED", "DEFAULTED", "LOOPED", "LOOPED_TOO"]
    read = ["ASKED", "FETCHED", "INDEXED", "TESTED"]
    for name in written + read:
        monkeypatch.setenv(name, "1")
    assert [
        name for name in environment.set_by_user(Spellings) if name in written + read
    ] == written
