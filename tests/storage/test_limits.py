"""Files whose checksums are right and whose claims are not."""

import struct

import msgpack
import pytest
import xxhash
import zstandard
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from snapshot import CorruptError
from snapshot.storage import begin_file, open_snapshot
from snapshot.storage.format import limits
from tests.processes import run_script
from tests.storage.places import MIB, commit, load, noise, save
from tests.storage.plain_reader import checksum, split

BLOBS = [noise(2000), b"compressible " * 200, b"a", b"b"]

fuzzing = settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=200,
    suppress_health_check=list(HealthCheck),
)


def seal(data, *sections, lengths=None):
    start = b"\x89RAYSNAP\x01\0\0\0"
    header = start + checksum(start)[:4] + struct.pack("<Q", len(data))
    for section, length in zip(sections, lengths or map(len, sections), strict=True):
        header += struct.pack("<Q", length) + checksum(section)
    return b"".join([header, checksum(header), data, *sections])


def with_summary(whole, **changes):
    data, summary, contents, tables = split(whole)
    return seal(data, msgpack.packb(msgpack.unpackb(summary) | changes), contents, tables)


def with_one_chunk(whole, stored, length, codec):
    low_bits = xxhash.xxh3_128_intdigest(stored) % 2**32
    entry = struct.pack("<16sQIIIIB", bytes(16), 112, 0, length, len(stored), low_bits, codec)
    _, summary, contents, _ = split(with_summary(whole, parts=[[1, 1, length]]))
    return seal(stored, summary, contents, struct.pack("<Q", length) + entry)


@pytest.fixture
def whole(tmp_path):
    commit(begin_file(tmp_path / "whole"), [BLOBS])
    return (tmp_path / "whole").read_bytes()


def test_excess_is_refused_under_a_cap_on_memory_and_time(tmp_path, whole):
    data, summary, contents, tables = split(whole)
    bomb = zstandard.compress(bytes(512 * MIB))
    lists_of_lists = b"\xdd\x00\x40\x00\x00" * 1000 + bytes(4 * MIB)
    cases = {
        "tables section of": seal(data, summary, contents, tables, lengths=[1, 1, 1 << 40]),
        "summary section of": seal(data, summary, contents, tables, lengths=[1 << 31, 1, 1]),
        "is cut off": seal(data, summary, contents, tables, lengths=[1, 1, 1 << 30]),
        "oversized summary section": seal(data, lists_of_lists, contents, tables),
        "oversized contents section": seal(data, summary, b"\x91" * 100_000 + b"\0", tables),
        "nested more than": with_summary(
            whole, metadata=msgpack.unpackb(b"\x81\xa1k" * 99 + b"\0")
        ),
        "exceeds max_array_len": with_summary(whole, parts=[[0, 0, 0]] * (limits.PARTS + 1)),
        "lists and maps": seal(data, summary, msgpack.packb([[[]] * MIB] * 16), tables),
        "bytes and the limit": with_summary(whole, parts=[[4, 3, 1 << 50]]),
        "do not add up": with_summary(whole, parts=[[4, 3, 1 << 40]]),
        "disagree": with_summary(whole, parts=[[1 << 40, 1 << 40, 1]]),
        "impossible size": with_one_chunk(whole, bomb, 512 * MIB, codec=1),
        "fails its checksum": with_one_chunk(whole, bomb, 100_000, codec=1),
        "unknown codec": with_one_chunk(whole, b"abc", 3, codec=3),
    }
    for verdict, crafted in cases.items():
        (tmp_path / f"{verdict}.snap").write_bytes(crafted)
    printed = run_script(
        tmp_path,
        """
        import os, pathlib, resource
        from snapshot import CorruptError
        from snapshot.storage import open_snapshot

        pages = int(pathlib.Path("/proc/self/statm").read_text().split()[0])
        resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + (400 << 20),) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
        for path in pathlib.Path().glob("*.snap"):
            os.replace(path, "crafted")
            try:
                open_snapshot("crafted").verify()
            except CorruptError as error:
                print(path.stem if path.stem in str(error) else error)
        """,
    )
    assert sorted(printed.splitlines()) == sorted(cases)


@pytest.mark.parametrize(
    "name", ["../../outside", "/etc/hostname", "{}/../../../outside", "{}\n", 7]
)
def test_no_name_in_a_manifest_reaches_outside_the_store(local, name):
    store = local.store(keep_last=1)
    (pack,) = save(store, *BLOBS).summary.packs
    outside = local.root.parent / "outside"
    outside.write_bytes(local.read(f"packs/{pack.name}"))
    (manifest,) = local.names(".manifest")
    packs = [[name.format(pack.name) if isinstance(name, str) else name, pack.size]]
    local.write(manifest, with_summary(local.read(manifest), packs=packs))
    with pytest.raises(CorruptError, match="malformed summary"):
        store.open()
    save(store, b"next")
    assert outside.exists() and store.ids() == [2]


def test_a_writer_refuses_what_a_reader_would(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PARTS", 2)
    with pytest.raises(ValueError, match="3 parts and the limit is 2"):
        commit(begin_file(tmp_path / "file"), [[], [], []])
    assert list(tmp_path.iterdir()) == []


def is_refused_or_right(path):
    try:
        stored = open_snapshot(path)
        stored.verify()
    except CorruptError:
        return True
    assert stored.created.year and stored.total_bytes >= 0 and isinstance(stored.metadata, dict)
    return all(b"".join(load(stored, n)) in b"".join(BLOBS) for n in range(len(stored.part_sizes)))


@fuzzing
@given(
    section=st.integers(0, 3),
    start=st.integers(0, 200),
    cut=st.integers(0, 3),
    new=st.binary(max_size=3),
)
def test_fuzzed_sections_are_refused_or_right(tmp_path, whole, section, start, cut, new):
    pieces = split(whole)
    pieces[section] = pieces[section][:start] + new + pieces[section][start + cut :]
    (tmp_path / "fuzzed").write_bytes(seal(*pieces))
    assert is_refused_or_right(tmp_path / "fuzzed")


scalars = st.none() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary()
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner))
keys = ["id", "step", "rising_since", "created", "metadata", "written_bytes", "packs", "parts"]


@fuzzing
@given(key=st.sampled_from(keys), value=values | st.lists(st.lists(st.integers(0, 5), max_size=4)))
def test_fuzzed_summaries_are_refused_or_right(local, key, value):
    if not local.files():
        save(local.store(), *BLOBS)
        local.write("original", local.read(*local.names(".manifest")))
    local.write(*local.names(".manifest"), with_summary(local.read("original"), **{key: value}))
    assert is_refused_or_right(local.url)
