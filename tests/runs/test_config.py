"""`config=`: a changed setting is refused, warned of or applied, and never half applied."""

import argparse
import dataclasses
import enum
import math
from pathlib import Path

import pytest

import snapshot
from tests.programs.resuming import killed, run


class Mode(enum.Enum):
    FAST, EXACT = 1, 2


@dataclasses.dataclass
class Optimizer:
    lr: float = 0.1
    betas: tuple = (0.9, 0.99)


def settings(lr=0.1, members=2, **more):
    odd = {"out": Path("a"), "mode": Mode.FAST, "tags": {"x", "y"}, "cap": math.nan, "kind": dict}
    return argparse.Namespace(optimizer=Optimizer(lr), members=members, **{**odd, **more})


def train(path, stop, config, **options):
    store = snapshot.Store(path)
    state = store.load_or(lambda: {"lr": config.optimizer.lr}, config, **options)
    for _ in store.steps(state, stop):
        pass
    return state


def test_a_change_is_an_error_that_lists_each_key(tmp_path):
    train(tmp_path, 1, settings())
    train(tmp_path, 2, settings())
    with pytest.raises(snapshot.RestoreError) as caught:
        train(tmp_path, 3, settings(0.001, 6, mode=Mode.EXACT, extra="[/x]"))
    assert [" ".join(line.split()) for line in str(caught.value).splitlines()[1:-1]] == [
        "optimizer.lr was 0.1 is now 0.001",
        "members was 2 is now 6",
        "mode was 'Mode.FAST' is now <Mode.EXACT: 2>",
        "extra was None is now '[/x]'",
    ]
    assert [info.config["members"] for info in snapshot.Store(tmp_path).list()] == [2, 2]


def test_keep_warns_and_the_saved_config_stays_on_record(tmp_path):
    train(tmp_path, 1, settings())
    with pytest.warns(snapshot.SnapshotWarning, match="optimizer.lr +was 0.1 +is now 0.5"):
        assert train(tmp_path, 2, settings(0.5), on_change="keep") == {"lr": 0.1}
    train(tmp_path, 3, None)
    store = snapshot.Store(tmp_path)
    list(store.steps(store.load(), 4))
    assert [info.config["optimizer.lr"] for info in store.list()] == [0.1] * 4


def test_a_function_applies_a_change_once(tmp_path):
    calls = []

    def apply(state, changes):
        calls.append(changes)
        state["lr"] = changes["optimizer.lr"][1]

    for stop, lr in enumerate([0.1, 0.5, 0.5], start=1):
        assert train(tmp_path, stop, settings(lr), on_change=apply) == {"lr": lr}
    assert calls == [{"optimizer.lr": (0.1, 0.5)}]


def test_a_store_without_a_config_takes_one(tmp_path):
    snapshot.Store(tmp_path).save({}, 1)
    train(tmp_path, 2, settings())
    with pytest.raises(snapshot.RestoreError, match="members"):
        train(tmp_path, 3, settings(members=3))


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"config": {"model": {"net": object()}}}, TypeError, "object at model.net"),
        ({"config": {}, "on_change": "ignore"}, ValueError, "on_change must be"),
        ({"on_change": "keep"}, TypeError, "needs a config"),
    ],
)
def test_a_wrong_argument_is_refused_before_the_factory_runs(tmp_path, options, error, words):
    with pytest.raises(error, match=words):
        snapshot.Store(tmp_path).load_or(lambda: 1 / 0, **options)


RANGE = """
    import argparse
    args = argparse.Namespace(lr=10 if EDITED else 1)
    total = 0

    def apply(variables, changes):
        variables["total"] += 1000 * changes["lr"][1]

    try:
        for step in store.range(6, every=2, config=args, exclude="EDITED",
                                on_change=apply if "apply" in sys.argv else "error"):
            maybe_die(step)
            total += args.lr
        print(total)
    except snapshot.RestoreError as error:
        print(*str(error).splitlines()[1].split())
"""


def test_range_takes_them_too(tmp_path):
    killed(tmp_path, RANGE, 5)
    assert run(tmp_path, RANGE, "edited") == "lr was 1 is now 10"
    assert run(tmp_path, RANGE, "edited", "apply") == "10024"


def test_a_plain_save_of_a_loaded_run_keeps_its_config(tmp_path):
    store = snapshot.Store(tmp_path)
    store.save(store.load_or(dict, {"lr": 1}))
    snapshot.Store(tmp_path).save(snapshot.load(tmp_path))
    with pytest.raises(snapshot.RestoreError, match="lr"):
        snapshot.Store(tmp_path).load_or(dict, {"lr": 2})
