"""A reader that follows docs/format.md and imports nothing of the package."""

import io
import struct
from pathlib import Path

import msgpack
import xxhash
import zstandard


def checksum(data):
    return xxhash.xxh3_128_digest(data)


def split(whole):
    """The data and the three sections."""
    assert whole[:8] == b"\x89RAYSNAP" and int.from_bytes(whole[8:12], "little") in (1, 2)
    assert whole[12:16] == checksum(whole[:12])[:4]
    assert whole[96:112] == checksum(whole[:96])
    rest = io.BytesIO(whole[112:])
    pieces = [rest.read(int.from_bytes(whole[16:24], "little"))]
    for length, digest in struct.iter_unpack("<Q16s", whole[24:96]):
        pieces.append(rest.read(length))
        assert checksum(pieces[-1]) == digest
    assert not rest.read()
    return pieces


def read_chunk(entry, packs, earlier):
    """Adds it to the earlier chunks, or changes the last of them."""
    digest, offset, pack, length, stored_length, check, codec = struct.unpack("<16sQIIIIB", entry)
    stored = packs[pack][offset : offset + stored_length]
    summed = stored[:-16] if codec == 2 else stored
    assert int.from_bytes(checksum(summed), "big") % 2**32 == check
    if codec == 2:
        assert checksum(summed) == stored[-16:]
        decoded, blocks = bytearray(earlier.pop()), io.BytesIO(summed[32:])
        for number in range(256):
            if stored[number // 8] >> number % 8 & 1:
                decoded[1024 * number : 1024 * (number + 1)] = blocks.read(1024)
    else:
        decoded = [bytes, zstandard.decompress][codec](stored)
    assert len(decoded) == length and checksum(decoded) == digest
    earlier.append(decoded)


def read(path):
    """The summary, the contents and each part's blobs, of a file or a store's newest snapshot."""
    path = Path(path)
    whole = (max(path.glob("snapshots/*/*.manifest")) if path.is_dir() else path).read_bytes()
    _, summary, contents, tables = split(whole)
    summary, contents = (msgpack.unpackb(x, strict_map_key=False) for x in (summary, contents))
    packs = [(path / "packs" / name).read_bytes() for name, _ in summary["packs"]] or [whole]

    tables = io.BytesIO(tables)
    sizes = [struct.unpack(f"<{n}Q", tables.read(8 * n)) for n, _, _ in summary["parts"]]
    parts = []
    for (_, chunks, _), blob_sizes in zip(summary["parts"], sizes, strict=True):
        decoded = []
        for _ in range(chunks):
            read_chunk(tables.read(41), packs, decoded)
        joined = io.BytesIO(b"".join(decoded))
        parts.append([joined.read(size) for size in blob_sizes])
    return summary, contents, parts
