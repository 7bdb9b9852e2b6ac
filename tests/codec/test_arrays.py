import array
import tracemalloc

import numpy as np
import pytest

import snapshot
from snapshot.codec import encode
from snapshot.codec.memory.views import PIECE_BYTES
from snapshot.storage import blob_pieces
from tests.codec.trips import stored_bytes, trip
from tests.processes import run_script

CUBE = np.arange(60.0).reshape(3, 4, 5)
LAYOUTS = {
    "transposed": CUBE.transpose(2, 0, 1),
    "fortran": np.asfortranarray(CUBE),
    "strided": CUBE[::2, 1:, ::3],
    "reversed": CUBE[::-1, :, ::-1],
    "reversed with gaps": CUBE[::-2, 1, ::-2],
    "big-endian": CUBE.astype(">i2"),
    "empty": CUBE[:, :0],
    "0-d": np.array(3.5),
    "0-d view": CUBE[1, 2, 3, ...],
    "broadcast": np.broadcast_to(CUBE[:, :1, ::2], (7, 3, 9, 3)),
    "windows": np.lib.stride_tricks.sliding_window_view(CUBE.ravel(), 8),
    "diagonal": CUBE[0].diagonal(),
    "unaligned": np.arange(33, dtype=np.uint8)[1:].view(np.float32),
    "field": np.ones(4, "i1,f8")["f1"],
}
NESTED = np.dtype(
    [(("title", "a"), ">f4", (2,)), ("b", [("c", "M8[ms]"), ("d", "U3")])], align=True
)
DTYPES = {
    "datetime": np.array(["2020-01-01", "NaT"], "M8[25s]"),
    "timedelta": np.array([1, -2], "m8[D]")[::-1],
    "structured": np.ones(3, NESTED),
    "gaps": np.ones(3, {"names": ["a"], "formats": ["i2"], "offsets": [4], "itemsize": 9}),
    "text": np.array(["é", "", "long text"]),
    "bytes": np.array([b"a\0b", b""]),
    "no width": np.ndarray(3, "V0"),
    "strings": np.array(["a", None, "b" * 40], np.dtypes.StringDType(na_object=None)),
    "long double": np.array([1, 2], np.longdouble) / 3,
    "half": np.array([np.inf, -0.0], np.float16),
    "metadata": np.zeros(2, np.dtype("i4", metadata={"unit": "m"})),
    "record": np.rec.array([(1, 2.0)], names="a,b"),
}


class Tagged(np.ndarray):
    def __array_finalize__(self, source):
        self.tag = getattr(source, "tag", None)


class SelfPickling(Tagged):
    def __reduce__(self):
        maker, args, state = super().__reduce__()
        return maker, args, (state, self.tag.upper())

    def __setstate__(self, state):
        super().__setstate__(state[0])
        self.tag = state[1]


@pytest.mark.parametrize("name", [*LAYOUTS, *DTYPES])
def test_values_shape_and_dtype(name):
    original = (LAYOUTS | DTYPES)[name]
    again = trip(original)
    assert (type(again), again.shape) == (type(original), original.shape)
    assert repr(again.dtype) == repr(original.dtype)
    assert again.dtype == original.dtype and again.dtype.metadata == original.dtype.metadata
    assert again.flags.writeable == original.flags.writeable
    assert repr(again.tolist()) == repr(original.tolist())


@pytest.mark.parametrize("name", ["transposed", "fortran", "reversed", "windows"])
def test_a_dense_array_keeps_its_strides(name):
    assert trip(LAYOUTS[name]).strides == LAYOUTS[name].strides


@pytest.mark.parametrize("code", ["l", "L", "q", "Q", ">q", ">Q"])
def test_integers_of_one_width_keep_their_types_apart(code):
    plain, noted = np.arange(3, dtype=code), np.dtype(code, metadata={"unit": "m"})
    over, rows = np.frombuffer(bytearray(16), code), np.ones(2, [("a", code, (2,))])
    *arrays, rows, noted = trip([plain, plain[:0], over, np.ma.array(plain), rows, noted])
    for dtype in (*(each.dtype for each in arrays), rows["a"].dtype, noted):
        assert (dtype.type, dtype.str) == (plain.dtype.type, plain.dtype.str)
    assert arrays[0].tolist() == [0, 1, 2] and noted.metadata == {"unit": "m"}


def test_nan_payloads_survive():
    bits = np.array([0x7FC00001, 0xFFA00000, 0x80000000], np.uint32)
    assert (trip(bits.view(np.float32)[::2]).view(np.uint32) == bits[::2]).all()


@pytest.mark.parametrize(
    "scalar",
    [
        np.float64(0.1),
        np.float16(3),
        np.bool_(True),
        np.uint64(2**64 - 1),
        np.longlong(-3),
        np.ulonglong(2**64 - 2),
        np.datetime64("2020-01-01T01"),
        np.str_("a\0"),
        np.bytes_(b""),
        np.ones(1, NESTED)[0],
        np.array([(1, "x")], "i4,O")[0],
    ],
    ids=repr,
)
def test_scalars(scalar):
    again = trip(scalar)
    assert (type(again), again.dtype, repr(again)) == (type(scalar), scalar.dtype, repr(scalar))


def test_object_arrays_keep_identity_cycles_and_views():
    shared = [1, 2]
    objects = np.empty((2, 2), object, order="F")
    objects[0, 0] = objects[0, 1] = shared
    objects[1, 0], objects[1, 1] = objects, np.arange(2)
    records = np.zeros(2, [("n", "i4"), ("what", "O", (2,))])
    records["n"], records["what"][1, 0] = 7, shared
    row, objects, shared, records, numbers = trip(
        [objects[0], objects, shared, records, records["n"]]
    )
    assert objects[0, 0] is objects[0, 1] is records["what"][1, 0] is shared
    assert objects[1, 0] is objects and objects.flags.f_contiguous
    row[1], numbers[0] = "changed", 8
    assert objects[0, 1] == "changed" and records["n"].tolist() == [8, 7]


def test_masked_arrays():
    masked = np.ma.array([1, 2, 3], mask=[0, 1, 0], fill_value=-1, hard_mask=True)
    masked.note = "mine"
    again, tail, unmasked, constant = trip([masked, masked[1:], np.ma.array([1.0]), np.ma.masked])
    assert (again.filled().tolist(), again.data[1], again.note) == ([1, -1, 3], 2, "mine")
    assert again.hardmask and unmasked.mask is np.ma.nomask and constant is np.ma.masked
    tail[1] = np.ma.masked
    assert again.mask.tolist() == [False, True, True]


def test_subclasses_keep_class_attributes_and_their_own_pickling():
    plain = np.arange(4)
    tagged, own = plain.view(Tagged), plain.view(SelfPickling)
    tagged.tag = own.tag = "metres"
    plain, tagged, own = trip([plain, tagged, own])
    assert (type(tagged), tagged.tag) == (Tagged, "metres")
    assert (type(own), own.tag, own.tolist()) == (SelfPickling, "METRES", [0, 1, 2, 3])
    assert np.shares_memory(plain, tagged)


def test_layers_of_a_flat_vector_share_it_and_are_stored_once():
    flat = np.arange(100_000.0)
    net = {"w": flat[:90_000].reshape(300, 300).T, "b": flat[90_000:], "flat": flat}
    assert stored_bytes(net) < flat.nbytes + 1000
    again = trip(net)
    again["flat"] *= -1
    assert (again["w"] == -net["w"]).all() and (again["b"] == -net["b"]).all()


def test_overlapping_slices_share_without_their_base():
    base = np.arange(100_000)
    first, second = trip([base[10:20], base[15:30].view(np.uint8)])
    first[5] = 1
    assert second[0] == 1
    assert stored_bytes([base[10:20], base[15:30]]) < 1000


def test_only_the_slices_of_an_unsaved_array_are_stored():
    large = np.arange(1_000_000.0).reshape(100, 10_000)
    parts = [large[3, :10], large[:, 17], large[:, 18], large[::50, 5000::2500]]
    assert stored_bytes(parts) < 4000
    assert all((a == b).all() for a, b in zip(trip(parts), parts, strict=True))


def test_arrays_over_python_buffers_stay_over_them():
    data, numbers = bytearray(8), array.array("i", range(20_000))
    over, data, view, numbers = trip(
        [np.frombuffer(data, np.uint16)[1:], data, np.frombuffer(numbers, np.int32), numbers]
    )
    over[0], view[1] = 0x0201, -1
    assert data == b"\0\0\1\2\0\0\0\0" and numbers[:3].tolist() == [0, -1, 2]


def test_what_was_loaded_saves_as_small_as_before():
    again = trip([np.arange(10_000.0), np.arange(3.0)])
    assert stored_bytes(again[0][:2]) < 500 and stored_bytes(again[1]) < 500


@pytest.mark.parametrize("length", [65_535, 65_536, 65_537, 300_000])
def test_large_bytes_and_text_at_any_place_in_a_frame(length):
    data = bytes(range(256)) * (length // 256) + b"B" * (length % 256)
    values = [data, data, bytearray(data), "x" * length, 1, "\ud800é" * length, data[1:]]
    for value in (values, data, [b"B\0\0\1\0" * 13_107, *values]):
        again = trip(value)
        assert again == value and list(map(type, again)) == list(map(type, value))
    again = trip(values)
    assert again[0] is again[1]


def test_contiguous_data_is_borrowed_and_strided_data_comes_in_pieces():
    size = 8 * PIECE_BYTES
    matrix = np.zeros((size // 8192, 1024))
    values = [
        bytes(size),
        bytearray(size),
        array.array("b", bytes(size)),
        matrix.T,
        np.zeros(size // 8, "M8[s]"),
        np.ma.array(np.zeros(size // 8)),
        np.zeros((2, size // 4))[:, ::2],
    ]
    encode(None)
    tracemalloc.start()
    total = sum(len(piece) for blob in encode(values).blobs for piece in blob_pieces(blob))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total > 8 * size and peak < 3 * PIECE_BYTES


def test_writing_to_a_loaded_array_leaves_the_snapshot_alone(tmp_path):
    snapshot.save(np.zeros(100_000), tmp_path / "s")
    snapshot.load(tmp_path / "s")[:] = 1
    assert not snapshot.load(tmp_path / "s").any()


@pytest.mark.slow
@pytest.mark.parametrize("make", ["numpy.zeros(SIZE, numpy.uint8)", "bytes(SIZE)"])
def test_five_gibibytes_need_little_extra_memory(tmp_path, make):
    # Pages that were never written take no memory, so the first peak is nearly all the save's.
    script = f"""
        import ctypes, resource, numpy, snapshot
        SIZE = 5 << 30
        MARKS = range(1, SIZE, (1 << 28) + 12345)

        def peak():
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10

        value = {make}
        address = numpy.frombuffer(value, numpy.uint8).ctypes.data
        for number, at in enumerate(MARKS):
            ctypes.memset(address + at, number + 1, 1)
        before = peak()
        snapshot.save(value, "big")
        assert peak() - before < 128 << 20, peak() - before
        again = snapshot.load("big")
        assert peak() - before < SIZE + (256 << 20), peak() - before
        assert type(again) is type(value) and len(again) == SIZE
        assert numpy.count_nonzero(numpy.frombuffer(again, numpy.uint8)) == len(MARKS)
        print(*(again[at] for at in MARKS))
    """
    assert run_script(tmp_path, script).split() == [str(n) for n in range(1, 21)]
