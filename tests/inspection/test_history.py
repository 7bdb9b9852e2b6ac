"""`Store.history`."""

import collections
import datetime
import math
import shutil
import warnings

import numpy as np
import pytest

import snapshot
from snapshot.pipeline.history import History
from snapshot.storage import Repository, open_snapshot
from tests.compat.corpus import FORMAT_1
from tests.inspection.subjects import Box, Role, Solver, Transition
from tests.processes import run_script
from tests.storage.conftest import local  # noqa: F401


def store_of(url, *states, **options):
    store = snapshot.Store(url, **options)
    for state in states:
        store.save(state)
    return store


def column(store, path):
    return [row[path] for row in store.history(path)]


def test_a_population_that_grows_and_shrinks(tmp_path):
    store = snapshot.Store(tmp_path / "missing")
    assert store.history() == store.history("members[*].score") == []
    store.save(Box(members=[]), 0)
    store.save(Box(members=[Box(score=1.5), Box()], best=1), 5, metadata={"loss": 0.5})
    store.save(Box(members={"b": Box(score=-2)}, best=None), 7, metadata={"note": "x"})
    store.save(Box(), 9)
    rows = store.history("members[*].score", "best")
    assert [list(row) for row in rows] == [["step", "loss", "note", "members[*].score", "best"]] * 4
    assert [list(row.values()) for row in rows] == [
        [0, None, None, [], None],
        [5, 0.5, None, [1.5, None], 1],
        [7, None, "x", [-2], None],
        [9, None, None, None, None],
    ]
    assert store.history()[1] == {"step": 5, "loss": 0.5, "note": None}


@pytest.fixture(scope="module")
def values(tmp_path_factory):
    itself = []
    itself.append(itself)
    state = Box(
        scalars=[np.float32(0.5), np.int8(-3), np.bool_(True), np.complex64(2j), np.longdouble(2)],
        plain=[None, 10**5000, "text", b"\xff", math.inf, 1j, Role.MAIN, np.array(7)],
        nan=np.float64("nan"),
        long="é" * 70_000,
        matrix=np.arange(6, dtype=">i4").reshape(2, 3).T,
        masked=np.ma.array([1, 2], mask=[False, True]),
        times=np.array(["2020-01-02"], "M8[D]"),
        nested={"a": [(1, 2), []], 3: [collections.deque([4], 9)]},
        mappings=[collections.Counter("aab"), collections.OrderedDict(), Transition(1, 2)],
        wrapped=collections.UserDict(a=1, b=2),
        large=np.arange(300_000).reshape(3, -1),
        date=datetime.date(2020, 1, 2),
        members=[Box(score=1, weights=np.ones(2))],
        itself=itself,
    )
    return store_of(tmp_path_factory.mktemp("values"), state)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("scalars", [0.5, -3, True, 2j, 2.0]),
        ("scalars[*]", [0.5, -3, True, 2j, 2.0]),
        ("matrix", [[0, 3], [1, 4], [2, 5]]),
        ("matrix[*][1]", [3, 4, 5]),
        ("matrix[-1]", [2, 5]),
        ("matrix[-1,0]", 2),
        ("masked", [1, None]),
        ("masked[1]", None),
        ("times[0]", "2020-01-02"),
        ("nan", math.nan),
        ("nested", {"a": [[1, 2], []], 3: [[4]]}),
        ("nested[*][*][0]", [[1, None], [4]]),
        ("mappings", [{"a": 2, "b": 1}, {}, {"obs": 1, "action": 2}]),
        ("mappings[*][ * ]", [[2, 1], [], [1, 2]]),
        ("wrapped[*]", [1, 2]),
        ("large[*][-1]", [99_999, 199_999, 299_999]),
    ],
)
def test_values_come_as_pythons_own(values, path, expected):
    assert repr(column(values, path)) == repr([expected])


def test_long_values(values):
    assert column(values, "plain") == [
        [None, 10**5000, "text", b"\xff", math.inf, 1j, "tests.inspection.subjects.Role.MAIN", 7]
    ]
    assert column(values, "long") == ["é" * 70_000]


@pytest.mark.parametrize(
    ("path", "error", "said"),
    [
        ("members[*].scor", KeyError, r"has no \.scor, but has \.score.*members\[\*\]\.score"),
        ("score", KeyError, r"Nearest paths: members\[\*\]\.score"),
        ("matrix[3]", KeyError, r"shape \[3, 2\]"),
        ("members[0][*]", KeyError, r"has no \[\*\]"),
        ("members", ValueError, r"step 0, members\[0\] \(.*Box\).*: \.score, \.weights"),
        ("date", ValueError, "not plain data; snapshot.load"),
        ("large", ValueError, "more than 100,000 values.*snapshot.arrays"),
        ("itself", ValueError, "holds itself"),
        ("members[:].score", ValueError, r"as in members\[\*\]"),
        ("members.*", ValueError, r"as in members\[\*\]"),
        ("matrix[*, 0]", ValueError, "each axis its own brackets"),
        ("members[*", ValueError, "never closed"),
        (["members"], TypeError, "a path is a string"),
    ],
)
def test_mistakes(values, path, error, said):
    with pytest.raises(error, match=said):
        values.history(path)


def test_only_history_takes_a_wildcard(values):
    with pytest.raises(ValueError, match="only history takes"):
        values.load(select="members[*]")


def test_names_that_collide(tmp_path):
    store = snapshot.Store(tmp_path)
    metadata = {"step": "a", "metadata.step": "b", "loss": "c", "eval/reward": "d", "lr": "e"}
    store.save({"step": "variable", "loss": "saved"}, 3, metadata=metadata)
    assert store.history("step", "loss", "eval/reward", "lr") == [
        {
            "step": 3,
            "metadata.metadata.step": "a",
            "metadata.step": "b",
            "metadata.loss": "c",
            "eval/reward": "d",
            "lr": "e",
            "['step']": "variable",
            "loss": "saved",
        }
    ]


def test_the_variables_of_a_range_loop(tmp_path):
    def train(store):
        total, members = 0, {"a": Box(score=0)}
        for number in store.range(2, every=1):
            total += 10
            members["a"].score -= number

    train(store := snapshot.Store(tmp_path))
    assert store.history("total", "members[*].score", "members.a.score") == [
        {"step": 1, "total": 10, "members[*].score": [0], "members.a.score": 0},
        {"step": 2, "total": 20, "members[*].score": [-1], "members.a.score": -1},
    ]


def test_rewinds_forks_and_format_1(tmp_path):
    store = store_of(tmp_path / "a", *({"x": x} for x in "abcd"))
    store.rewind(1)
    store.save({"x": "e"})
    assert store.history("x") == [{"step": n, "x": x} for n, x in enumerate("abe")]
    assert store.fork(tmp_path / "b", 1).history("x") == [{"step": 1, "x": "b"}]
    old = snapshot.Store(shutil.copytree(FORMAT_1 / "store", tmp_path / "old"))
    assert old.history("done", "table[-1]") == [
        {"step": 2, "loss": 0.25, "done": 2, "table[-1]": 499},
        {"step": 3, "loss": 0.125, "done": 3, "table[-1]": 499},
    ]


def test_damage_is_named_and_harms_only_its_own_cells(local):  # noqa: F811
    rng = np.random.default_rng(0)
    states = [{"n": n, "weights": rng.random(90_000)} for n in range(3)]
    store = store_of(local.url, *states)
    local.flip(open_snapshot(local.url, 0).origin.name, 10)
    pack = max(open_snapshot(local.url, 1).summary.packs, key=lambda pack: pack.name)
    local.flip(f"packs/{pack.name}")
    with pytest.warns(
        snapshot.SnapshotWarning, match=r"(?s)1 of .*left out.*weights is left empty"
    ):
        rows = store.history("n", "weights")
    assert rows == [
        {"step": 1, "n": 1, "weights": None},
        {"step": 2, "n": 2, "weights": states[2]["weights"].tolist()},
    ]


@pytest.mark.parametrize("is_open", [False, True])
def test_snapshots_that_are_pruned_meanwhile_are_left_out(tmp_path, is_open):
    class Pruned(Repository):
        def open_id(self, id):
            stored = super().open_id(id) if is_open else None
            if id == 2:
                snapshot.Store(tmp_path, keep_every=2).prune()
            return stored or super().open_id(id)

    store_of(tmp_path, *({"x": x} for x in range(3)))
    with warnings.catch_warnings(action="error"):
        rows = History.read(str(tmp_path), Pruned(tmp_path), ["x"]).rows()
    assert rows == [{"step": 0, "x": 0}, {"step": 2, "x": 2}]


def bytes_read():
    with open("/proc/self/io") as counters:
        return int(counters.readline().split()[1])


def test_it_reads_only_the_chunks_that_it_needs(tmp_path):
    rng = np.random.default_rng(0)
    members = [Box(score=np.array(n), weights=rng.random(1 << 19)) for n in range(4)]
    store = store_of(tmp_path, members, members)
    store.history("[*].score")  # Imports read files too.
    before = bytes_read()
    assert column(store, "[*].score") == [[0, 1, 2, 3]] * 2
    assert bytes_read() - before < 1 << 17
    before = bytes_read()
    assert column(store, "[2].weights[-1]") == [members[2].weights[-1]] * 2
    assert 1 << 17 < bytes_read() - before < 1 << 20


def test_actors_refs_and_tensors_are_read_without_ray_torch_or_their_code(tmp_path, cluster):
    import pandas as pd
    import ray
    import torch

    class Trap:
        def __reduce__(self):
            return shutil.copy, ("main.py", "sprung")

    state = {
        "solvers": [Solver.remote(0, peer=np.float32(n)) for n in range(2)],
        "ref": ray.put([torch.tensor(1.5, dtype=torch.bfloat16)]),
        "layers": torch.nn.ModuleDict({"a": torch.nn.PReLU(init=0.5)}),
        "frame": pd.DataFrame({"wins": pd.array([1, None], dtype="Int64")}),
        "trap": Trap(),
    }
    store_of(tmp_path / "store", state)
    reading = """
        import sys, snapshot
        paths = "solvers[*].peer", "ref[*]", "layers[*].weight", "frame.wins[*]"
        print(list(snapshot.Store("store").history(*paths)[0].values()))
        print({"ray", "torch", "pandas", "tests"} & sys.modules.keys())
    """
    assert run_script(tmp_path, reading) == "[0, [0.0, 1.0], [1.5], [[0.5]], [1, None]]\nset()\n"
    assert not (tmp_path / "sprung").exists()


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    import pandas as pd
    import polars as pl
    import pyarrow as pa

    frame = pd.DataFrame(
        {
            "score": [10.0, 99.0, 50.0],
            "name": ["a", None, "é"],
            "kind": pd.Categorical(["u", None, "v"]),
            "wins": pd.array([1, None, 3], "int64[pyarrow]"),
            "note": pd.array(["x", None, "z"], "string[python]"),
            "agent": [Box(age=n) for n in range(3)],
        }
    )
    state = Box(
        df=frame.sort_values("score", ascending=False),
        elo=pd.Series({"name": 1.0, "ada": 2.0}).sort_values(ascending=False),
        tail=frame.name[1:],
        twice=pd.concat([frame.name, frame.name]),
        pairs=pd.Series({("b", 1): 5, ("a", 2): 6}),
        kinds=frame.groupby("kind").score.sum(),
        daily=pd.Series([1, 2], pd.date_range("2020", periods=2, tz="Asia/Tokyo")),
        long=pd.Series(np.arange(200_000))[::-1],
        spans=pd.DataFrame({"span": pd.interval_range(0, 2)}),
        table=pa.table({"raw": [b"a", None], "day": [datetime.date.min] * 2, "n": [[1], []]}),
        polars=pl.DataFrame({"n": [4, 5], "e": pl.Series(["y", "x"], dtype=pl.Enum(["x", "y"]))}),
    )
    return store_of(tmp_path_factory.mktemp("frames"), state)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("df['score'][0]", 10.0),
        ("df.score", {1: 99.0, 2: 50.0, 0: 10.0}),
        ("df.score[*]", [99.0, 50.0, 10.0]),
        ("df.score.iloc[0]", 99.0),
        ("df.score.index", [1, 2, 0]),
        ("df['name']", {1: None, 2: "é", 0: "a"}),
        ("df.kind", {1: None, 2: "v", 0: "u"}),
        ("df.kind[2]", "v"),
        ("df.wins[*]", [None, 3, 1]),
        ("df.note[*]", [None, "z", "x"]),
        ("df.agent[0].age", 0),
        ("elo", {"ada": 2.0, "name": 1.0}),
        ("elo.ada", 2.0),
        ("elo['name']", 1.0),
        ("elo.index[-1]", "name"),
        ("tail", {1: None, 2: "é"}),
        ("tail[2]", "é"),
        ("twice.iloc", ["a", None, "é"] * 2),
        ("twice.iloc[-2]", None),
        ("twice.iloc[3]", "a"),
        ("pairs['a', 2]", 6),
        ("kinds", {"u": 10.0, "v": 50.0}),
        ("daily.iloc[*]", [1, 2]),
        ("long[7]", 7),
        ("table.raw", [b"a", None]),
        ("polars", {"n": [4, 5], "e": ["y", "x"]}),
        ("polars.n[-1]", 5),
    ],
)
def test_the_rows_of_pandas_go_by_label(frames, path, expected):
    assert repr(column(frames, path)) == repr([expected])


@pytest.mark.parametrize(
    ("path", "error", "said"),
    [
        ("df.score[-1]", KeyError, r"no row with the label \[-1\].*df\['score'\]\.iloc\[-1\]"),
        ("elo[0]", KeyError, "no row with the label"),
        ("twice[0]", ValueError, r"several rows with the label 0.*twice\.iloc\[0\]"),
        ("twice[*]", ValueError, "several rows with one label"),
        ("daily", ValueError, r"DatetimeIndex.*daily\.iloc"),
        ("long", ValueError, "more than 100,000 values"),
        ("spans.span", ValueError, "not plain data; snapshot.load"),
        ("table.day", ValueError, "not plain data; snapshot.load"),
        ("table.n", ValueError, "not plain data; snapshot.load"),
    ],
)
def test_rows_that_cannot_be_named(frames, path, error, said):
    with pytest.raises(error, match=said):
        frames.history(path)
    if "snapshot.load" in said:
        assert len(frames.load(select=path)) == 2
