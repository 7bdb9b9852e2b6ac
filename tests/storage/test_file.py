"""Single files."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snapshot import CorruptError
from snapshot.storage import CHUNK_BYTES, Stale, Vanished, begin_file, check_labels, open_snapshot
from snapshot.storage.format.header import preamble
from tests.processes import environment
from tests.storage.places import KIB, MIB, Stream, commit, flatten, load, noise, save


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file.snap"


sizes = st.sampled_from([0, 1, 63, 1023, 1024, 40_000, CHUNK_BYTES, CHUNK_BYTES + 1, 2 * MIB + 1])
plain = st.builds(noise, sizes, st.integers(0, 2)) | st.builds(bytes, sizes)
blobs = plain | st.builds(Stream, plain)


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(parts=st.lists(st.lists(blobs, max_size=6), max_size=3), data=st.data())
def test_any_parts_come_back_private_writable_and_aligned(tmp_path_factory, parts, data):
    stored = commit(begin_file(tmp_path_factory.getbasetemp() / "any.snap"), parts)
    stored.verify()
    for number, expected in enumerate(map(flatten, parts)):
        reader = stored.reader(number)
        order = data.draw(st.permutations(range(len(expected)))) * 2
        for index, view in zip(order, reader.read(order), strict=True):
            array = np.frombuffer(view, np.uint8)
            assert bytes(view) == expected[index] == reader.read_bytes(index)
            assert not view or array.ctypes.data % 64 == 0
            array[:] = 7
            start = data.draw(st.integers(0, len(view)))
            reader.read_into(index, target := bytearray((len(view) - start) // 2), start)
            assert target == expected[index][start:][: len(target)]


def test_buffers_of_any_shape_and_type_are_saved_as_their_bytes(path):
    arrays = [np.array(3.0), np.zeros((0, 3)), np.arange(6, dtype=">i2").reshape(2, 3)]
    arrays += [np.ones(3, "i4,f8"), np.ones(2, np.float16), np.ones(2, complex)]
    assert load(commit(begin_file(path), [arrays])) == [array.tobytes() for array in arrays]
    with pytest.raises(ValueError, match="contiguous"):
        commit(begin_file(path), [[np.ones((3, 3)).T[:2]]])


def test_processes_fill_one_file_and_leave_no_gap(path):
    program = (
        "import pickle, sys; from tests.storage.places import noise\n"
        "ticket = pickle.loads(bytes.fromhex(sys.argv[1])); assert ticket.reachable()\n"
        "parts = ticket.write([[noise(9_000_001, int(sys.argv[2]))]])\n"
        "sys.stdout.buffer.write(pickle.dumps(parts))"
    )
    with begin_file(path) as draft:
        command = [sys.executable, "-c", program, pickle.dumps(draft.write_handle).hex()]
        writers = [
            subprocess.Popen([*command, str(n)], env=environment(), stdout=subprocess.PIPE)
            for n in range(3)
        ]
        stored = draft.commit([pickle.loads(w.communicate()[0])[0] for w in writers], {})
    assert [load(stored, n) for n in range(3)] == [[noise(9_000_001, n)] for n in range(3)]
    assert path.stat().st_size == stored.written_bytes < 27_010_000


def test_dropped_parts_leave_no_trace_and_stragglers_are_shut_out(path):
    with begin_file(path) as draft:
        draft.write_handle.write([[noise(MIB, 1)]])
        parts = draft.write_handle.write([[noise(KIB), b"x"]])
        draft.commit(parts, {"a": 1}, metadata={"b": 2})
    with pytest.raises(Stale, match="has ended"):
        draft.write_handle.write([[b"late"]])
    stored = open_snapshot(path)
    assert (load(stored), stored.contents, stored.metadata) == (
        [noise(KIB), b"x"],
        {"a": 1},
        {"b": 2},
    )
    assert path.stat().st_size < 2 * KIB and os.listdir(path.parent) == [path.name]


def test_a_writer_that_is_under_way_at_the_commit_cannot_touch_the_file(path):
    with begin_file(path) as draft:

        class Late(Stream):
            def pieces(self):
                draft.commit(parts, {})
                yield from super().pieces()

        parts = draft.write_handle.write([[b"in time"]])
        with pytest.raises(Stale, match="has ended"):
            draft.write_handle.write([[Late(noise(MIB))]])
    assert load(open_snapshot(path)) == [b"in time"]


def test_a_read_touches_only_the_chunks_that_it_needs(path):
    stored = commit(begin_file(path), [[noise(MIB, 0), noise(MIB, 1)]])
    with path.open("r+b") as file:
        file.seek(MIB // 2)
        file.write(b"damage")
    assert stored.reader(0).read_bytes(1) == noise(MIB, 1)
    stored.reader(0).read_into(0, start := bytearray(KIB))
    assert start == noise(MIB)[:KIB]
    with pytest.raises(CorruptError, match="chunk at byte"):
        stored.reader(0).read([0])


class Abort(Exception):
    pass


def abort():
    raise Abort


@pytest.mark.parametrize(
    ("blob", "progress", "error", "message"),
    [
        (b"new", abort, Abort, None),
        (Stream(b"abc", nbytes=4), None, ValueError, "promised 4 bytes and gave 3"),
        (Stream(b"abc", nbytes=2), None, ValueError, "promised 2 bytes and gave more"),
        (Stream(b"abc", nbytes=0), None, ValueError, "promised 0 bytes and gave more"),
        ("text", None, TypeError, "bytes-like object is required"),
    ],
)
def test_a_failed_write_leaves_the_earlier_file(path, blob, progress, error, message):
    commit(begin_file(path), [[b"old"]])
    with pytest.raises(error, match=message), begin_file(path) as draft:
        draft.write_handle.write([[blob]], progress)
    assert load(open_snapshot(path)) == [b"old"] and os.listdir(path.parent) == [path.name]


def test_a_file_replaced_under_its_reader_fails_loudly(path):
    reader = commit(begin_file(path), [[b"old"]]).reader(0)
    commit(begin_file(path), [[b"new"]])
    assert not reader.reachable()
    with pytest.raises(Vanished, match="replaced"):
        reader.read([0])


def test_a_save_follows_a_link_keeps_the_mode_and_makes_folders(tmp_path):
    real, link = tmp_path / "a" / "b" / ("n" * 255), tmp_path / "link"
    commit(begin_file(real), [[b"old"]])
    real.chmod(0o600)
    link.symlink_to(real)
    commit(begin_file(link), [[b"new"]])
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    assert load(open_snapshot(real)) == [b"new"]


def test_only_a_regular_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(IsADirectoryError, match="Store"):
        begin_file(tmp_path)
    with pytest.raises(OSError, match="regular"):
        begin_file(tmp_path / "pipe")
    with pytest.raises(CorruptError, match="not a snapshot"):
        open_snapshot(tmp_path / "pipe")


def test_a_missing_file_is_named(path):
    with pytest.raises(FileNotFoundError, match="No such file") as caught:
        open_snapshot(path)
    assert caught.value.filename == str(path)


@pytest.mark.parametrize(
    ("spoil", "verdict"),
    [
        (lambda whole: pickle.dumps(list(range(100))), "not a snapshot"),
        (lambda whole: b"hi", "not a snapshot"),
        (lambda whole: b"", "empty"),
        (lambda whole: whole + b"\n", "altered: 1 bytes follow"),
        (lambda whole: preamble(3) + whole[16:], "newer format 3"),
    ],
)
def test_what_is_wrong_with_a_file_is_named(path, spoil, verdict):
    commit(begin_file(path), [[b"data"]])
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(CorruptError, match=f"{path} .*{verdict}"):
        open_snapshot(path)


def test_a_manifest_is_not_a_file(local):
    save(local.store(), b"data")
    with pytest.raises(CorruptError, match="name the store"):
        open_snapshot(local.root / local.names(".manifest")[0])


def test_every_cut_and_every_flipped_bit_is_found(path):
    commit(begin_file(path), [[noise(30), b"compressible " * 200]], metadata={"a": 1})
    whole = path.read_bytes()
    with path.open("r+b", buffering=0) as file:
        for bit in range(8 * len(whole)):
            os.pwrite(file.fileno(), bytes([whole[bit // 8] ^ 1 << bit % 8]), bit // 8)
            with pytest.raises(CorruptError, match="is altered"):
                load(open_snapshot(path))
            os.pwrite(file.fileno(), whole, 0)
        for length in reversed(range(1, len(whole))):
            file.truncate(length)
            with pytest.raises(CorruptError, match="is cut off"):
                open_snapshot(path)


def test_labels_become_plain_data(path):
    metadata = {
        "f": np.float32(0.5),
        "a": np.arange(2),
        "t": (1, None),
        "by": {np.int8(3): "\udcff"},
    }
    commit(begin_file(path), [], step=np.int64(4), metadata=metadata)
    stored = open_snapshot(path, step=4)
    assert stored.metadata == {"f": 0.5, "a": [0, 1], "t": [1, None], "by": {3: "\udcff"}}


@pytest.mark.parametrize(
    ("step", "metadata", "error", "cause"),
    [
        (-1, None, ValueError, "step"),
        (2**63, None, ValueError, "step"),
        (1.0, None, TypeError, "step"),
        (True, None, TypeError, "step"),
        (None, [1], TypeError, "dict"),
        (None, {"a": [object()]}, TypeError, r"metadata\['a'\]\[0\]"),
        (None, {(1, 2): 0}, TypeError, "key"),
        (None, {"a": np.ones(2, np.longdouble)[0]}, TypeError, "longdouble"),
        (None, {"seed": 2**64}, ValueError, "64 bits"),
        (None, {"a": "x" * MIB}, ValueError, "limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_labels_are_refused(step, metadata, error, cause):
    with pytest.raises(error, match=cause):
        check_labels(step, metadata)


def test_metadata_that_holds_itself_is_refused():
    metadata = {}
    metadata["self"] = metadata
    with pytest.raises(ValueError, match="nested"):
        check_labels(None, metadata)
