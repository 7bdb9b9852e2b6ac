"""Snapshots whose checksums are right and whose streams are whatever a test likes."""

import pickle

import msgpack

from snapshot import codec, storage
from snapshot.core.catalog import Catalog, Kind, Node


def plain(value):
    """Opcodes for plain data."""
    if isinstance(value, tuple):
        return pickle.MARK + b"".join(map(plain, value)) + pickle.TUPLE
    if isinstance(value, list):
        return pickle.EMPTY_LIST + pickle.MARK + b"".join(map(plain, value)) + pickle.APPENDS
    if isinstance(value, dict):
        entries = b"".join(plain(key) + plain(item) for key, item in value.items())
        return pickle.EMPTY_DICT + pickle.MARK + entries + pickle.SETITEMS
    if isinstance(value, str):
        return pickle.BINUNICODE + len(value.encode()).to_bytes(4, "little") + value.encode()
    return pickle.dumps(value, 2)[2:-1]


def call(name, *arguments, module="_snapshot_stream"):
    """Each argument is plain data, or opcodes as bytes."""
    opcodes = b"".join(each if isinstance(each, bytes) else plain(each) for each in arguments)
    return plain(module) + plain(name) + b"\x93(" + opcodes + b"tR"


def stream_of(opcodes):
    return b"\x80\x05}" + plain("value") + opcodes + b"s."


HEADER = codec.encode(None).header


def forge(path, stream, *blobs, places=(), table=None):
    if table is None:
        table = msgpack.packb({"places": places, "eager": [], "tensors": [], "pools": []})
    catalog = Catalog((Node(Kind.ROOT, "", part=0, header=HEADER),))
    with storage.begin_file(path) as draft:
        parts = draft.write_handle.write([[stream, table, *blobs]])
        draft.commit(parts, catalog.to_contents(), step=None, metadata=None)
    return path
