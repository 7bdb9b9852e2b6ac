"""Streams that no save writes. Each ends in an error or an answer, in bounded time and memory."""

import collections
import random
from contextlib import suppress

import numpy as np
import pytest
import torch

import snapshot
from snapshot import codec, inspection
from snapshot.cli import main
from snapshot.cli.commands.inspect import tree_as_json
from snapshot.cli.comparison import compare
from snapshot.cli.tree import Extent, build_tree
from snapshot.core.catalog import Catalog, Kind, Node
from snapshot.inspection import arrays
from snapshot.storage import blob_pieces
from tests.inspection.forging import HEADER, call, forge, plain, stream_of
from tests.inspection.subjects import Box, Cached, Foreign, Role, Transition, make_trainer

HUGE = (2**62).to_bytes(8, "little")
ARRAY = call("array", 0, "<f8", (2,), True)


def read_all(path):
    return dict(snapshot.arrays(path))


@pytest.mark.parametrize(
    ("stream", "said"),
    [
        (b"", "not a pickle"),
        (b"\x80\x05", "ends too early"),
        (stream_of(b"N") + b"N", "after its end"),
        (stream_of(b"\x8e" + HUGE), "ends too early"),
        (stream_of(b"Nr\xff\xff\xff\x7f"), "opcode 0x72"),
        (stream_of(b"j\xff\xff\xff\x7f"), "has not made"),
        (stream_of(b"(\x86"), "lacks its operands"),
        (stream_of(b"NNa"), "changes a constant"),
        (stream_of(b"\x8c\x01\xff"), "UnicodeDecodeError"),
        (b"\x80\x05N.", "malformed"),
        (stream_of(call("external", 3)), "malformed"),
        (stream_of(call("array")), "malformed"),
        (stream_of(call("array", 5, "<f8", (2,), True)), "not in its table"),
        (stream_of(call("array", 0, "<f8", (3,), True)), "outside its blob"),
        (stream_of(call("array", 0, "<f8", (2**60, 2**60), True)), "outside its blob"),
        (stream_of(call("array", 0, "<f8", (-1,), True)), "impossible shape"),
        (stream_of(call("buffer", 9)), "blob that is not there"),
        (stream_of(call("frozen", HEADER, [0, 1], {}, {}, [])), "not its own"),
    ],
)
def test_a_malformed_stream_is_named(tmp_path, stream, said):
    path = forge(tmp_path / "file", stream, bytes(16), places=[(2, 0, None)])
    with pytest.raises(snapshot.CorruptError, match=said):
        read_all(path)
    with pytest.raises(SystemExit, match="1"):
        main(["verify", str(path)])
    if said != "after its end":  # A load never gets that far.
        with pytest.raises(snapshot.CorruptError):
            snapshot.load(path)


@pytest.mark.parametrize(
    ("place", "said"),
    [
        ((2, 8, None), "outside its blob"),
        ((2, 0, [-8]), "outside its blob"),
        ((2, 0, ["8"]), "not made of numbers"),
        ((9, 0, None), "blob that is not there"),
        (7, "malformed: .* int"),
    ],
)
def test_a_place_outside_the_blob(tmp_path, place, said):
    with pytest.raises(snapshot.CorruptError, match=said):
        read_all(forge(tmp_path / "file", stream_of(ARRAY), bytes(16), places=[place]))


@pytest.mark.parametrize("table", [b"", b"\xc1", b"\x81\xa6places\xdd\xff\xff\xff\xff"])
def test_a_malformed_table(tmp_path, table):
    with pytest.raises(snapshot.CorruptError, match="stream of <root> is malformed"):
        read_all(forge(tmp_path / "file", stream_of(ARRAY), bytes(16), table=table))


def test_nothing_that_a_stream_calls_is_run(tmp_path):
    target = str(tmp_path / "made")
    direct = forge(tmp_path / "a", stream_of(call("mkdir", target, module="os")))
    with pytest.raises(snapshot.CorruptError, match=r"calls os\.mkdir"):
        read_all(direct)
    by_name = forge(tmp_path / "b", stream_of(call("named", "os:mkdir") + plain((target,)) + b"R"))
    assert read_all(by_name) == {}
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "dtype",
    [
        "|O8",
        "O,O",
        call("dtype", ("|O", (1,)), None),
        call(
            "dtype",
            {"names": ["a"], "formats": ["|O"], "offsets": [0], "itemsize": 8, "aligned": False},
            None,
        ),
    ],
)
def test_bytes_are_never_taken_for_pointers(tmp_path, dtype):
    stream = stream_of(call("array", 0, dtype, (1,), True))
    assert read_all(forge(tmp_path / "file", stream, b"A" * 8, places=[(2, 0, None)])) == {}


def test_keys_that_would_overflow_the_stack_or_hash_for_ever(tmp_path):
    deep = b")" + b"\x85" * 500_000
    path = forge(
        tmp_path / "deep", stream_of(b"}" + deep + ARRAY + b"s"), bytes(16), places=[(2, 0, None)]
    )
    assert len(read_all(path)) == 1
    wide = b")\x94" + b"".join(b"0(" + (b"h" + bytes([n])) * 10 + b"t\x94" for n in range(100))
    with pytest.raises(snapshot.CorruptError, match="bounded time"):
        read_all(forge(tmp_path / "wide", stream_of(b"}" + wide + b"Ns")))


def test_many_objects_that_share_one_large_state(tmp_path):
    state = plain({f"a{n}": None for n in range(5_000)}) + b"\x940"
    instance = call("named", "m:C") + b")\x81h\x00b"
    stream = stream_of(state + b"](" + instance * 5_000 + b"e")
    with pytest.raises(snapshot.CorruptError, match="bounded time"):
        read_all(forge(tmp_path / "file", stream))


def test_one_element_repeated_without_end_is_not_expanded(tmp_path):
    stream = stream_of(call("tensor", 0, "bfloat16", (2**50,), "cpu", ""))
    with pytest.raises(snapshot.SnapshotError, match="too much to expand"):
        read_all(forge(tmp_path / "file", stream, bytes(2), places=[(2, 0, [0])]))


def test_a_ref_whose_value_is_itself():
    reader = codec.MemoryReader([stream_of(call("external", 0)), b""])
    root = Node(Kind.ROOT, "", 0, HEADER, (1,))
    parts = inspection.ParsedSnapshot(
        Catalog((root, Node(Kind.REF, "", 1, HEADER, (1,)))), lambda part: reader
    )
    with pytest.raises(snapshot.CorruptError, match="stands for itself"):
        inspection.describe(parts.root())


def test_random_changes_to_a_real_stream():
    value = Box(
        arrays=[np.ones((30, 2)).T, np.zeros(2, "i1,f4"), np.frombuffer(bytearray(8)), np.int8(1)],
        tensors=(torch.nn.Parameter(torch.ones(2)), torch.eye(2).to_sparse()),
        keyed={Role.MAIN: Transition(1, {2}), (1, 2.0): collections.deque([b"x" * 70_000])},
        ruled=[make_trainer({}), Foreign(Cached(ValueError(1))), lambda: value, codec.freeze([1])],
    )
    encoded = codec.encode(value)
    blobs = [b"".join(map(bytes, blob_pieces(blob))) for blob in encoded.blobs]
    catalog = Catalog((Node(Kind.ROOT, "", 0, encoded.header),))

    def root_of(blobs):
        return inspection.ParsedSnapshot(catalog, lambda part: codec.MemoryReader(blobs)).root()

    rng, answered = random.Random(0), 0
    for _ in range(ROUNDS := 800):
        which = 0 if rng.random() < 0.9 else 1
        data = bytearray(blobs[which])
        at = rng.randrange(len(data))
        data[at] = rng.choice([data[at] ^ 1, rng.randrange(256), rng.choice(b"N)]}\x88\x85\x86R")])
        if rng.random() < 0.5 and (at := data.find(b"h", at)) >= 0:
            data = bytearray(blobs[which])
            data[at + 1 : at + 2] = rng.randbytes(1)  # Another value, in a stream that parses.
        with suppress(snapshot.CorruptError):
            root = root_of([*blobs[:which], data, *blobs[which + 1 :]])
            top = build_tree(inspection.LazyPath(), root, Extent(None, None, True))
            tree_as_json(top, inspection.Sizes(catalog, [0]))
            for _, layout in arrays.layouts(inspection.LazyPath(), root):
                arrays.read(layout)
            list(compare(root_of(blobs), root, ""))
            answered += 1
    assert 0 < answered < ROUNDS
