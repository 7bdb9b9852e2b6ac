"""Round trips through the codec alone."""

import msgpack

from snapshot import UnserializableError
from snapshot.codec import MemoryReader, bind, decode, encode
from snapshot.storage import blob_size


def stored(value, **options):
    """The blobs and the header, as storage would hand them back."""
    encoded = encode(value, **options)
    if encoded.problems:
        raise UnserializableError(encoded.problems)
    return MemoryReader(encoded.blobs), msgpack.unpackb(msgpack.packb(encoded.header))


def loaded(reader, header, renames=None, **options):
    decoded = decode(reader, header, bind([header], renames=renames), **options)
    decoded.finish(rng=False)
    return decoded.value


def trip(value, **options):
    return loaded(*stored(value), **options)


def stored_bytes(value):
    return sum(map(blob_size, encode(value).blobs))


def problems(value):
    return {problem.path: problem for problem in encode(value).problems}
