"""Libraries that keep state in a file, a database or a service."""

import json

import optuna
import pytest

import snapshot
from tests.libraries.studies import new_study, search
from tests.processes import run_script

pytestmark = pytest.mark.filterwarnings("error::snapshot.SnapshotWarning")


def test_torchrl_tensordict_and_a_study_in_memory(tmp_path):
    source = "from tests.libraries import torchrl_checks; torchrl_checks.main(); print('the end')"
    assert "the end" in run_script(tmp_path, source)


@pytest.mark.parametrize("kind", ["file", "memory", "journal"])
def test_a_study_in_an_outside_storage_is_warned_of(kind, tmp_path):
    journal = optuna.storages.journal.JournalFileBackend(str(tmp_path / "study.log"))
    storage, named = {
        "file": (f"sqlite:///{tmp_path}/study.db", "study.db"),
        "memory": ("sqlite:///:memory:", "finds none of them"),
        "journal": (optuna.storages.JournalStorage(journal), "the journal"),
    }[kind]
    study = new_study(storage)
    search(study)
    with pytest.warns(snapshot.SnapshotWarning, match=rf"_storage.*{named}.*InMemoryStorage"):
        snapshot.save(study, tmp_path / "s")


def test_the_advice_for_a_study_works(tmp_path):
    storage, database = optuna.storages.InMemoryStorage(), f"sqlite:///{tmp_path}/study.db"
    study, storage = snapshot.clone((new_study(storage), storage))
    search(study)
    optuna.copy_study(from_study_name="study", from_storage=storage, to_storage=database)
    copied = optuna.load_study(study_name="study", storage=database)
    assert [trial.params for trial in copied.trials] == [trial.params for trial in study.trials]


def test_a_wandb_run_is_warned_of_and_logs_on(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_CONSOLE", "off")
    monkeypatch.setenv("WANDB_API_KEY", "k" * 40)
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    source = """
        import json, sys, snapshot, wandb

        if sys.argv[1] == "save":
            quiet = wandb.init(mode="disabled")
            assert not snapshot.save(quiet, "disabled").losses
            quiet.finish()
            run = wandb.init(id="first", project="league", config={"rate": 0.5})
            run.log({"reward": 1})
            losses = snapshot.save({"run": run, "config": run.config}, "offline").losses
            print(json.dumps([[loss.path, loss.reason] for loss in losses]))
            run.finish()
        else:
            with snapshot.load("disabled") as quiet:
                quiet.log({"reward": 2})
            quiet.finish()
            graph = snapshot.load("offline")
            assert wandb.run is None and len(snapshot.check(graph)) == 1
            graph["run"].log({"reward": 2})
            graph["config"].seed = 3
            again = snapshot.load("offline")["run"]
            assert again.dir == wandb.run.dir
            assert graph["config"].rate == again.config["rate"]
            print(again.id, again.project, again.config["rate"], again.offline)
            again.finish()
    """
    ((path, reason),) = json.loads(run_script(tmp_path, source, "save"))
    assert (path, "wandb run first" in reason) == ("['run']", True)
    assert b"k" * 40 not in (tmp_path / "offline").read_bytes()
    assert run_script(tmp_path, source, "load") == "first league 0.5 True\n"
