"""Tune, with one killed experiment. The others are in tests/distributed."""

import functools
import random
from fractions import Fraction

import numpy as np
import pytest
from ray import tune

import snapshot
from snapshot.core import config_text
from tests.libraries import tune_runs


def test_pbt_resumes_exactly_from_a_folder_that_has_moved(no_cluster, tmp_path):
    unbroken = tune_runs.finish("class", tmp_path / "unbroken", steps=5, refs=1)
    moved = tune_runs.kill_and_move("class", tmp_path, kill_at=4, steps=5, refs=1)
    assert tune_runs.finish("class", moved, steps=5, refs=1) == unbroken
    assert len(list(moved.glob("Member_*"))) == len(unbroken)


@snapshot.serializable(transient=["label"])
class Fixed(snapshot.tune.Trainable):
    def setup(self, config):
        random.seed(0)
        self.weights, self.rate, self.label = np.ones(2), config["lr"], f"at {config['lr']}"
        self.part = self.config["part"]

    def step(self):
        self.weights -= self.rate * random.random()
        return {"weight": self.weights[0], "rate": self.rate}


class Mutable(Fixed):
    def apply_config(self, config):
        self.rate = config["lr"]


class Hooked(Mutable):
    def after_restore(self):
        self.seen = self.config["lr"], self.label


def config(rate):
    return {"lr": rate, "part": {"rate": rate}}


@pytest.fixture(autouse=True)
def own_results_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path))


def donor_of(cls, folder):
    donor = cls(config(0.1))
    donor.train()
    return donor, donor.save(str(folder / "checkpoint")).checkpoint


@pytest.mark.parametrize("reused", [False, True])
def test_an_exploit_takes_the_state_and_keeps_the_config(tmp_path, reused):
    donor, checkpoint = donor_of(Hooked, tmp_path)
    donor.rate = 0.5
    expected = donor.train()["weight"]
    target = Hooked(config(0.3 if reused else 0.5))
    assert not reused or target.reset(config(0.5))
    logdir = target.logdir
    target.restore(checkpoint)
    assert (target.config, target.seen) == (config(0.5), (0.5, "at 0.5"))
    assert reused or target.logdir == logdir
    result = target.train()
    assert (result["weight"], result["training_iteration"]) == (expected, 2)


@functools.cache
def data_set(rate):
    return {"rows": np.full(2, rate)}


class Cached(Mutable):
    def setup(self, config):
        super().setup(config)
        self.apply_config(config)

    def apply_config(self, config):
        self.rows = data_set(config["lr"])["rows"]


def test_an_exploit_leaves_a_cached_value_as_it_is(tmp_path):
    _, checkpoint = donor_of(Cached, tmp_path)
    target = Cached(config(0.2))
    target.restore(checkpoint)
    assert target.rows.tolist() == [0.2, 0.2]


def test_a_reused_trainable_without_a_checkpoint_is_set_up_anew():
    expected = Fixed(config(0.2)).train()
    reused = Fixed(config(0.1))
    reused.train()
    assert reused.reset(config(0.2))
    result = reused.train()
    assert (result["weight"], result["training_iteration"]) == (expected["weight"], 1)


def test_a_mutation_that_nothing_applies_is_refused(tmp_path):
    _, checkpoint = donor_of(Fixed, tmp_path)
    Fixed(config(0.1)).restore(checkpoint)
    with pytest.raises(snapshot.RestoreError, match=r"(?s)lr +was 0.1 +is now 0.2.*apply_config"):
        Fixed(config(0.2)).restore(checkpoint)
    with pytest.raises(snapshot.RestoreError, match=r"not written by snapshot\.tune"):
        Fixed(config(0.1)).restore(str(tmp_path))


def test_a_checkpoint_is_a_snapshot(tmp_path):
    donor, checkpoint = donor_of(Fixed, tmp_path)
    assert (snapshot.tune.load(checkpoint, select="weights") == donor.weights).all()
    assert (snapshot.arrays(f"{checkpoint.path}/state.snap")["weights"] == donor.weights).all()


def test_copy_state_undoes_no_mutation_in_silence():
    target = Mutable(config(0.2))
    snapshot.copy_state(Mutable(config(0.1)), target)
    assert (target.config, target.train()["rate"]) == (config(0.2), 0.2)
    with pytest.warns(snapshot.SnapshotWarning, match="another config"):
        snapshot.copy_state(Fixed(config(0.1)), Fixed(config(0.2)))


@snapshot.serializable(transient=["_monitor"])
class Plain(tune.Trainable):
    def setup(self, config):
        self.rate = config["lr"]


def test_nor_onto_tunes_own_class(tmp_path):
    snapshot.save(Plain(config(0.1)), tmp_path / "a")
    target = Plain(config(0.2))
    with pytest.warns(snapshot.SnapshotWarning, match=r"lr +was 0.1 +is now 0.2"):
        snapshot.copy_state(snapshot.load(tmp_path / "a"), target)
    with pytest.warns(snapshot.SnapshotWarning, match=r"lr +was 0.1 +is now 0.2"):
        snapshot.load(tmp_path / "a", into=target)
    assert target.config == config(0.2)


@pytest.mark.parametrize("options", [{"synch": False}, {"time_attr": "time_total_s"}])
def test_what_cannot_be_exact_is_refused(options):
    with pytest.raises(ValueError, match="resume"):
        snapshot.tune.PopulationBasedTraining(hyperparam_mutations={"lr": [1, 2]}, **options)


def schedules(rate):
    def constant(step):
        return rate

    return (
        constant,
        lambda step: rate,
        lambda step, rate=rate: rate,
        Fraction(rate).conjugate,
    )


def test_configs_are_compared_by_value():
    same = [((1, {2: 0.5}), [1, {"2": np.float64(0.5)}]), (object(), object())]
    other = [(lambda x: x + 1, lambda x: x + 2), (np.zeros(5000), np.arange(5000.0)), (1, "1")]
    same += zip(schedules(1), schedules(1), strict=True)
    other += zip(schedules(1), schedules(2), strict=True)
    assert all(config_text.of_value(a) == config_text.of_value(b) for a, b in same)
    assert all(config_text.of_value(a) != config_text.of_value(b) for a, b in other)
