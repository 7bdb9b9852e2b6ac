import datetime
import random
from collections import OrderedDict
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
import torch

from snapshot.inspection import arrays
from tests.inspection.subjects import Box, Role, Slotted, make_trainer


@pytest.fixture
def changes(run, saved):
    def changes(old, new, *options, status=1):
        answer = run("diff", saved(old, "a"), saved(new, "b"), "--json", *options, status=status)
        assert answer.json["same"] is (status == 0)
        return {change.pop("path"): change for change in answer.json["changes"]}

    return changes


def test_equal_graphs(changes):
    def make(order):
        value = Box(nan=float("nan"), a=np.array([[np.nan, 1], [2, 3]], order=order), f=lambda: 1)
        value.me, value.t, value.s, value.big = value, make_trainer({}), {"a", "b"}, bytes(10**5)
        return value

    assert changes(make("C"), make("F"), status=0) == {}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (1, 1.0),
        (1, True),
        (0.0, -0.0),
        ([], ()),
        (OrderedDict(a=1, b=2), OrderedDict(b=2, a=1)),
        (Role.MAIN, Role.EXPLOITER),
        (Box(weights=1), Slotted(1)),
        (np.float32(1), np.float32(2)),
        (np.zeros(2), np.zeros(3)),
        (np.zeros(2, "f4"), np.zeros(2, "i4")),
        (np.array(["a"]), np.array(["b"])),
        (np.zeros(1, "i1,f8"), np.ones(1, "i1,f8")),
        (torch.zeros(1, dtype=torch.bfloat16), torch.ones(1, dtype=torch.bfloat16)),
        (bytes(10**5), bytes(10**5 - 1) + b"1"),
        (bytearray(1), bytearray(2)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_each_kind_of_change_is_seen(changes, run, tmp_path, old, new):
    found = changes(Box(same=1, it=old), Box(same=1, it=new))
    assert {path: change["change"] for path, change in found.items()} == {"it": "changed"}
    assert run("diff", tmp_path / "a", tmp_path / "b", status=1).out.endswith("1 changed\n")


def test_added_and_removed(changes):
    old, new = Box(a={"x": [1]}, b=[1], s={1, 2}), Box(a={"y": 2}, b=[1, 5], s={2, 3})
    verbs = {path: change["change"] for path, change in changes(old, new).items()}
    added = dict.fromkeys(["a['y']", "b[1]", "s[3]"], "added")
    assert verbs == {"a['x']": "removed", "s[1]": "removed", **added}
    assert list(changes(old, new, "b")) == ["b[1]"]
    assert changes(old, new, "a['y']")["a['y']"]["new"]["value"] == 2


def test_by_how_much(changes, run, tmp_path):
    old = np.random.default_rng(0).standard_normal(arrays.PIECE_BYTES // 8 + 100).astype("f4")
    new = old.copy()
    new[[3, -1]] += [0.5, -2]
    change = changes([old], [new])["[0]"]
    assert (change["elements"], change["differing"]) == (len(old), 2)
    assert change["max_abs"] == pytest.approx(2)
    assert change["relative"] == pytest.approx(4.25**0.5 / np.linalg.norm(old.astype("f8")))
    assert (
        f"2 of {len(old):,} differ, max 2,"
        in run("diff", *sorted(tmp_path.iterdir()), status=1).out
    )


@pytest.mark.parametrize(
    ("old", "new", "largest"),
    [
        (np.uint8(0), np.uint8(255), 255),
        (np.int8(-128), np.int8(127), 255),
        (np.int64(2**62), np.int64(2**62 + 1), 1),
        (3j, 4 + 0j, 5),
        (False, True, 1),
        (1.0, np.nan, "NaN"),
    ],
)
def test_the_largest_difference_is_exact(changes, old, new, largest):
    assert changes(np.array([old]), np.array([new]))[""]["max_abs"] == largest


def test_a_generator_that_has_drawn(changes):
    old, new = np.random.default_rng(0), np.random.default_rng(0)
    assert changes(old, new, status=0) == {}
    new.random()
    assert len(changes(old, new)) == 1


def test_the_objects_of_a_set_are_paired_by_what_they_hold(run, saved):
    def nested(order):
        """Their hashes collide, so the set keeps them in the order given."""
        return {frozenset([number * (2**61 - 1)]) for number in order}

    old, same, other = nested([1, 2, 3]), nested([3, 1, 2]), nested([3, 4, 2])
    assert list(old) != list(same)
    run("diff", saved(old, "old"), saved(same, "same"))
    result = run("diff", saved(old, "old"), saved(other, "other"), status=1)
    assert result.out.endswith("1 removed, 1 added\n")


def generators(draws):
    made = Box(
        python=random.Random(0),
        legacy=np.random.RandomState(0),
        numpy=np.random.Generator(np.random.MT19937(0)),
        torch=torch.Generator().manual_seed(0),
    )
    made.python.getrandbits(32 * draws)
    made.legacy.random(draws)
    made.numpy.random(draws)
    torch.rand(draws, generator=made.torch)
    made.states = [made.python.getstate(), made.legacy.get_state(), made.numpy.bit_generator.state]
    made.idle = random.Random(1)
    return made


def test_a_generator_is_one_change(changes):
    found = changes(generators(1), generators(1000))
    states = ["states[0]", "states[1]", "states[2]"]
    assert found.keys() == {"python", "legacy", "numpy", "torch", *states}
    assert len(changes(generators(1), generators(1000), "--expand")) > 3000


def test_a_frame_is_one_change(changes, run, tmp_path):
    old = pd.DataFrame({"score": [1.0, 2.0], "name": ["a", "b"], "same": 1, "gone": 0})
    new = old.drop(columns="gone").assign(score=[1.0, 3.0], name=["a", "c"], extra=1)
    assert list(changes(Box(log=old), Box(log=new))) == ["log"]
    assert run("diff", tmp_path / "a", tmp_path / "b", status=1).line("log") == (
        "~ log DataFrame: 1 column added ('extra'); 1 column removed ('gone'); "
        "2 columns changed ('score', 'name')"
    )
    assert changes(Box(log=old), Box(log=new), "log")["log['score']"]["max_abs"] == 1
    assert changes(old, pd.concat([old, old]))[""]["summary"].startswith("DataFrame: 2 -> 4 rows")
    assert changes(old, old.copy(), status=0) == {}


def test_a_sequence_of_numbers_is_one_line(changes, run, tmp_path):
    old, new = Box(scores=[0.5], genes=(1, 2, 3)), Box(scores=[0.5] * 101, genes=(3, 2, 1))
    assert len(changes(old, new)) == 102
    result = run("diff", tmp_path / "a", tmp_path / "b", status=1)
    assert result.line("scores") == "~ scores items [1] to [100]: 100 added; the last 0.5"
    assert result.line("genes") == "~ genes (1, 2, 3) -> (3, 2, 1)"


def test_single_values_are_spelled_out(run, saved):
    def state(n):
        return Box(
            loss=torch.tensor(n / 10),
            naive=datetime.datetime(2020, 1, n),
            aware=datetime.datetime(2020, 1, n, tzinfo=datetime.UTC),
            zoned=datetime.time(n, tzinfo=ZoneInfo("Asia/Tokyo")),
            span=datetime.timedelta(seconds=n),
            wait=np.timedelta64(n, "s"),
            root=np.complex64(n * 1j),
        )

    texts = {
        "loss": ("float32 []: 0.1", "0.2"),
        "naive": ("2020-01-01 00:00:00", "2020-01-02 00:00:00"),
        "aware": ("2020-01-01 00:00:00 UTC", "2020-01-02 00:00:00 UTC"),
        "zoned": ("01:00:00 Asia/Tokyo", "02:00:00 Asia/Tokyo"),
        "span": ("0:00:01", "0:00:02"),
        "wait": ("1 seconds", "2 seconds"),
        "root": ("1j", "2j"),
    }
    old, new = saved(state(1), "old"), saved(state(2), "new")
    changed, shown = run("diff", old, new, status=1), run("inspect", old)
    for name, (before, after) in texts.items():
        assert changed.line(name) == f"~ {name} {before} -> {after}"
        assert shown.line(name).endswith(before)


def test_the_changes_of_one_member_stand_together(run, saved):
    def state(n):
        return Box(members=[Box(net=Box(bias=n), score=n * m) for m in range(2)], step=n)

    def paths(*options):
        out = run("diff", saved(state(1), "a"), saved(state(2), "b"), *options, status=1).out
        return [line.split()[1] for line in out.splitlines() if line[0] == "~"]

    assert paths() == ["step", "members[0].net.bias", "members[1].score", "members[1].net.bias"]
    assert paths("-n", 2) == ["step", "members[1].score"]
