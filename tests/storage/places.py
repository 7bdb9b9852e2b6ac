"""A store's files as an outsider sees them, and short ways to save and load blobs."""

import numpy as np

from snapshot.storage import Repository, Retention, blob_pieces
from tests.storage.s3_server import BUCKET

KIB, MIB = 1 << 10, 1 << 20


def noise(size, seed=0):
    """Bytes that neither compress nor repeat."""
    return np.random.default_rng(seed).bytes(size)


def commit(draft, parts, step=None, metadata=None):
    with draft:
        return draft.commit(draft.write_handle.write(parts), {}, step=step, metadata=metadata)


def save(store, *blobs, step=None, metadata=None):
    return commit(store.begin(), [blobs], step, metadata)


def load(stored, part=0):
    _ = stored.contents
    reader = stored.reader(part)
    return [bytes(blob) for blob in reader.read(range(len(reader.sizes)))]


def flatten(blobs):
    return [b"".join(map(bytes, blob_pieces(blob))) for blob in blobs]


def steps(store):
    return [stored.step for stored in store.list()]


class Stream:
    """A streamed blob that reuses one buffer for its pieces, as real ones do."""

    def __init__(self, data, piece=100_003, nbytes=None):
        self.data, self.piece = data, piece
        self.nbytes = len(data) if nbytes is None else nbytes

    def pieces(self):
        buffer = memoryview(bytearray(self.piece))
        for start in range(0, len(self.data), self.piece):
            piece = self.data[start : start + self.piece]
            buffer[: len(piece)] = piece
            yield buffer[: len(piece)]


class Place:
    def store(self, **limits):
        return Repository(self.url, Retention(**limits))

    def names(self, suffix=""):
        return sorted(name for name in self.files() if name.endswith(suffix))

    def size(self):
        return sum(self.files().values())

    def flip(self, name, position=None):
        data = bytearray(self.read(name))
        data[len(data) // 2 if position is None else position] ^= 0x10
        self.write(name, bytes(data))

    def leftovers(self):
        """The files that no snapshot needs."""
        needed = {"ray-snapshot-store"}
        for stored in self.store().list():
            needed |= {stored.origin.name, *(f"packs/{p.name}" for p in stored.summary.packs)}
        return sorted(self.files().keys() - needed)


class LocalPlace(Place):
    def __init__(self, root):
        self.root, self.url = root, str(root)

    def files(self):
        paths = (path for path in self.root.rglob("*") if path.is_file())
        return {str(path.relative_to(self.root)): path.stat().st_size for path in paths}

    def read(self, name):
        return (self.root / name).read_bytes()

    def write(self, name, data):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(data)

    def delete(self, name):
        (self.root / name).unlink()


class S3Place(Place):
    def __init__(self, client, prefix):
        self.client, self.prefix, self.url = client, prefix, f"s3://{BUCKET}/{prefix}"

    def files(self):
        listed = self.client.list(self.prefix).collect()
        return {item["path"].removeprefix(f"{self.prefix}/"): item["size"] for item in listed}

    def read(self, name):
        return bytes(self.client.get(f"{self.prefix}/{name}").bytes())

    def write(self, name, data):
        self.client.put(f"{self.prefix}/{name}", data)

    def delete(self, name):
        self.client.delete(f"{self.prefix}/{name}")


class CloudPlace(Place):
    """A prefix on a `CloudServer`."""

    def __init__(self, server):
        self.server, self.url = server, f"{server.url}/run"

    def files(self):
        objects = list(self.server.objects.items())
        return {key[4:]: len(data) for key, data in objects if key.startswith("run/")}

    def read(self, name):
        return self.server.objects[f"run/{name}"]

    def write(self, name, data):
        self.server.store(f"run/{name}", data)

    def delete(self, name):
        del self.server.objects[f"run/{name}"]


class Hook:
    """Calls a function when the encoder reaches it."""

    def __init__(self, action):
        self.action = action

    def __reduce__(self):
        self.action()
        return int, ()
