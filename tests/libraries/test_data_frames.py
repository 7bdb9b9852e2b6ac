"""The columns of pandas, Arrow and polars: exact, uncopied, without their base, and by name."""

import datetime
import decimal
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import snapshot
from snapshot.codec import encode
from tests.codec.trips import stored_bytes, trip
from tests.compat import corpus
from tests.compat.data_frames import COLUMNS, columns
from tests.processes import environment, run_script

ROWS = 40_000


def arrow_arrays(rows=40):
    numbers = [None if n % 7 == 3 else n for n in range(rows)]
    words = [n and f"word {n}" * (n % 4) for n in numbers]
    lists = [n and [n] * (n % 3) if n else None for n in numbers]
    words = [word if word != 0 else "" for word in words]
    kinds = [pa.int16(), pa.uint64(), pa.float32(), pa.timestamp("ms", "UTC"), pa.duration("s")]
    made = [pa.array([n and n % 999 for n in numbers], kind) for kind in (*kinds, pa.date32())]
    kinds = [pa.string(), pa.large_string(), pa.binary(), pa.string_view()]
    made += [pa.array(words, kind) for kind in kinds]
    kinds = [pa.list_(pa.int32()), pa.large_list(pa.int64())]
    made += [pa.array(lists, kind) for kind in kinds]
    return [
        *made,
        pa.nulls(rows),
        pa.array([n and n % 3 == 0 if n else None for n in numbers]),
        pa.array([n and decimal.Decimal(n) for n in numbers], pa.decimal128(9, 2)),
        pa.array([n and [n, -n] if n else None for n in numbers], pa.list_(pa.int64(), 2)),
        pa.array([{"n": n, "in": {"word": f"w{n}"}} if n else None for n in numbers]),
        pa.array([[("key", n)] if n else None for n in numbers], pa.map_(pa.string(), pa.int64())),
        pa.array([word and word[:6] for word in words]).dictionary_encode(),
        pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(rows * 4.0).reshape(rows, 2, 2)),
        pa.UnionArray.from_sparse(pa.array([n % 2 for n in range(rows)], pa.int8()), made[:2]),
    ]


def polars_frame(rows=40):
    numbers = pl.Series([None if n % 7 == 3 else n for n in range(rows)])
    frame = pl.DataFrame({"n": numbers, "sorted": pl.int_range(rows, eager=True)})
    n = pl.col("n")
    return frame.with_columns(
        ratio=n / 3,
        even=n % 2 == 0,
        word=pl.lit("a word that is too long to be inline ") + n.cast(pl.String),
        raw=n.cast(pl.String).cast(pl.Binary),
        day=n.cast(pl.Date),
        time=(n * 1000).cast(pl.Time),
        instant=n.cast(pl.Datetime("ms", "Europe/Oslo")),
        span=n.cast(pl.Duration("ns")),
        money=n.cast(pl.Decimal(12, 2)),
        huge=n.cast(pl.Int128),
        pair=pl.concat_list(n, n),
        fixed=pl.concat_arr(n, n),
        record=pl.struct(n, text=n.cast(pl.String)),
        kind=(n % 3).cast(pl.String).cast(pl.Categorical),
        level=(n % 3).cast(pl.String).cast(pl.Enum(["2", "1", "0"])),
        nothing=None,
    )


def pandas_frame():
    frame = pd.DataFrame({name: make()[:6] for name, make in COLUMNS.items()})
    frame["sparse"] = pd.arrays.SparseArray([0, 0, 1, 0, 0, 2])
    frame["period"] = pd.period_range("2020-01", periods=6, freq="M")
    frame["arrow"] = pd.array([1, None, 3, 4, 5, 6], "int32[pyarrow]")
    frame[datetime.date(2020, 1, 1)] = True
    frame.attrs["unit"] = "m"
    return frame


@pytest.mark.parametrize("array", arrow_arrays(), ids=lambda array: str(array.type)[:24])
def test_arrow_arrays_and_their_slices(array):
    for value in (array, array[3:30], array[8:], array[17:17], array[9:][2:5]):
        again = trip(value)
        again.validate(full=True)
        assert type(again) is type(value) and again.equals(value)


def test_frames_in_a_new_process(tmp_path):
    table = pa.table({f"c{n}": each for n, each in enumerate(arrow_arrays())})
    table = pa.concat_tables([table[5:], table]).replace_schema_metadata({"by": "test"})
    frame = polars_frame()
    frame = pl.concat([frame[5:], frame], rechunk=False)
    saved = [table, table.to_batches()[0], frame, frame[:0], polars_frame(), pandas_frame()]
    snapshot.save(saved, tmp_path / "first")
    run_script(tmp_path, "import snapshot; snapshot.save(snapshot.load('first'), 'second')")
    again = snapshot.load(tmp_path / "second", restore_rng=False)
    assert all(again[n].equals(saved[n], check_metadata=True) for n in (0, 1))
    assert again[0]["c0"].num_chunks == 2
    for n in (2, 3, 4):
        assert_frame_equal(again[n], saved[n], check_exact=True)
    assert [each.chunk_lengths() for each in again[2]] == [each.chunk_lengths() for each in frame]
    assert again[4]["sorted"].flags == saved[4]["sorted"].flags
    pd.testing.assert_frame_equal(again[5], saved[5], check_exact=True)
    assert again[5].attrs == {"unit": "m"}


def test_a_slice_leaves_its_base_behind():
    for array in arrow_arrays(ROWS):
        assert stored_bytes(array[ROWS // 2 + 3 :][:10]) < 3000, array.type
    assert stored_bytes(polars_frame(ROWS)[ROWS // 2 : ROWS // 2 + 10]) < 20_000
    numbers = np.arange(ROWS)
    frame = pd.DataFrame({"a": numbers, "b": numbers, "c": numbers, "text": numbers.astype(str)})
    frame["objects"] = frame["text"].astype(object)
    head = frame[5:15]
    for value in (head, head.assign(twin=head["b"]), [head, head["a"], head[2:4]]):
        assert stored_bytes(value) < 12_000
        assert repr(trip(value)) == repr(value)


def test_a_slice_of_rows_is_summed_as_before():
    numbers = np.random.default_rng(0).random((1000, 40), np.float32)
    rows = pd.DataFrame(numbers, copy=False)[::2]
    assert trip(rows).sum().equals(rows.sum())


def test_a_write_to_polars_changes_one_column():
    frame = pl.DataFrame({"a": np.arange(100.0)})
    frame, other = snapshot.clone([frame.with_columns(b=pl.col("a")), frame])
    frame[1, "a"] = -1.0
    assert [frame[1, "a"], frame[1, "b"], other[1, "a"]] == [-1.0, 1.0, 1.0]


def test_into_and_copy_state_keep_a_polars_frame(tmp_path):
    snapshot.save([pl.DataFrame({"a": [1, 2], "b": [True, True]})], tmp_path / "saved")
    frame = pl.DataFrame({"a": [0, 0], "b": [False, False]})
    other = frame.clone()
    assert snapshot.load(tmp_path / "saved", into=[frame])[0] is frame
    assert [frame.row(1), other.row(1)] == [(2, True), (0, False)]
    snapshot.copy_state(frame, other)
    assert other["a"].to_list() == [1, 2]


@pytest.mark.parametrize("library", ["arrow", "pandas", "polars"])
def test_columns_are_borrowed(library):
    numbers = np.arange(500_000)
    table = pa.table({"n": numbers, "text": pa.array(numbers).cast(pa.large_string())})
    table = pa.concat_tables([table, table[1:]])
    value = {"arrow": lambda t: t, "pandas": pa.Table.to_pandas, "polars": pl.from_arrow}[library]
    value = value(table)
    encode(value[:1])
    before = pa.total_allocated_bytes()
    tracemalloc.start()
    encoded = encode(value)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert not encoded.problems
    assert kept + pa.total_allocated_bytes() - before < 500_000


def test_arrays_and_inspect_go_by_column(tmp_path):
    score = np.arange(100.0)
    frame = pd.DataFrame({"score": score, "loss": -score, 3: pd.array(range(100), "Int64")})
    frame["seen"] = pd.date_range("2020-01-01", periods=100)
    frame.index = pd.Index(np.arange(100) ** 2)
    table = pa.table({"score": pa.chunked_array([score[:30], score[30:]]), "text": ["x"] * 100})
    saved = {
        "pandas": frame,
        "head": frame[:5].copy()[1:],
        "series": frame["loss"],
        "arrow": table,
        "polars": pl.from_arrow(table, rechunk=False),
    }
    snapshot.save(saved, path := tmp_path / "saved")
    arrays = snapshot.arrays(path)
    expected = {f"['{name}']['score']": score for name in ("pandas", "arrow", "polars")} | {
        "['pandas']['loss']": -score,
        "['pandas'][3]": np.arange(100),
        "['pandas']['seen']": frame["seen"].to_numpy(),
        "['pandas'].index": np.arange(100) ** 2,
        "['head']['loss']": -score[1:5],
        "['series']": -score,
    }
    for key, values in expected.items():
        assert key in list(arrays)
        np.testing.assert_array_equal(arrays[key], values, strict=True)
        np.testing.assert_array_equal(np.asarray(snapshot.load(path, select=key)), values)
    command = [sys.executable, "-m", "snapshot", "inspect", str(path)]
    shown = subprocess.run(command, env=environment(), capture_output=True, text=True).stdout
    assert sum("score" in line and "float64 [100]" in line for line in shown.splitlines()) == 3
    assert "_mgr" not in shown


def test_a_problem_in_a_cell_is_named_by_its_column():
    frame = pd.DataFrame({"a": [None, None], "b": [None, (n for n in range(3))]})
    assert [problem.path for problem in snapshot.check(frame)] == ["['b'][1]"]


def test_the_fixture_of_format_2():
    loaded = snapshot.load(corpus.FIXTURES / "format-2" / "data-frames.snapshot", restore_rng=False)
    assert all(loaded[name].equals(value) for name, value in columns().items())
    loaded["pandas"].loc[0, "score"] = 0.0
    assert loaded["pandas"].loc[0, "best"] == 1.0
