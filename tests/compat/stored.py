"""What the bytes of a fixture call and name, read without running any of it."""

import functools
import io
import pickle
import re
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from tests.compat.corpus import FIXTURES
from tests.storage import plain_reader

# The start of a framed pickle. One that is nested in another lies there byte for byte.
_PICKLE = re.compile(rb"\x80[\x04\x05]\x95...\0{5}", re.DOTALL)
_STREAM = "_snapshot_stream:"
# The place of a module's name among the arguments of each function that imports it.
_IMPORTERS = {"registrar": 2, "find_registrar": 2, "require": 1, "_find_rule": 1, "subimport": 0}


@dataclass
class Contents:
    names: set = field(default_factory=set)
    """As `module:Qualified.name`, and `module:` for a module."""
    constructors: set = field(default_factory=set)
    rules: set = field(default_factory=set)
    """The keys of those whose state a stream holds."""
    has_bytecode: bool = False

    def add_header(self, header):
        header = header["program"]["needs"] if "program" in header else header
        for key in ("names", "versions", "fields"):
            self.names.update(header.get(key, ()))
        self.names.update(f"{module}:" for _, _, module in header.get("rules", ()) if module)
        self.has_bytecode |= bool(header.get("bytecode"))

    def add_call(self, name, args):
        function = name.partition(":")[2]
        if function in _IMPORTERS and (module := args[_IMPORTERS[function]]):
            self.names.add(f"{module}:")
        if name == "builtins:getattr" and args[0].name:
            self.names.add(f"{args[0].name}.{args[1]}")
        self.has_bytecode |= function == "_make_function"
        if not name.startswith(_STREAM):
            return
        self.constructors.add(function)
        if function in ("named", "sentinel") and args[0]:
            self.names.add(args[0])
        elif function == "frozen":
            self.add_header(args[0])
        elif function == "rebuilt":
            self.rules.add(args[0])
        elif function == "fill_by_rule":
            self.rules.add(args[1][0])


class _Inert(type):
    """Stands for whatever a pickle imports or builds. It is a class because NEWOBJ needs one."""

    @classmethod
    def of(cls, contents, name=None):
        members = {"contents": contents, "name": name, "__new__": lambda *_, **__: cls.of(contents)}
        return cls("Inert", (), members)

    def __call__(cls, *args):
        if cls.name:
            cls.contents.add_call(cls.name, args)
        return _Inert.of(cls.contents)

    def __setstate__(cls, state):
        if isinstance(state, dict) and isinstance(state.get("header"), dict):
            cls.contents.add_header(state["header"])  # That of a pickled PolicyMap.

    def extend(cls, *_):
        pass

    add = append = __setitem__ = extend


class _Reader(pickle.Unpickler):
    def __init__(self, data, contents):
        super().__init__(io.BytesIO(data))
        self.contents = contents

    def find_class(self, module, name):
        self.contents.names.add(f"{module}:{name}")
        return _Inert.of(self.contents, f"{module}:{name}")

    def persistent_load(self, pid):
        return _Inert.of(self.contents)


def fixtures():
    """Of every format."""
    return sorted(FIXTURES.glob("format-*/*"))


def snapshots_in(path):
    """The catalog and the blobs of a single file, or of each snapshot of a store."""

    def read(place):
        _, catalog, parts = plain_reader.read(place)
        return catalog, [blob for part in parts for blob in part]

    if path.is_file():
        yield read(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        store = shutil.copytree(path, Path(folder) / "store")
        for newest in sorted(store.glob("snapshots/*/*.manifest"), reverse=True):
            yield read(store)
            newest.unlink()


@functools.cache
def contents_of(path):
    contents, blobs = Contents(), []
    if path.suffix == ".pickle":
        blobs.append(path.read_bytes())
        _Reader(blobs[0], contents).load()  # An older protocol has no frame to be found by.
    else:
        for catalog, own_blobs in snapshots_in(path):
            blobs += own_blobs
            contents.names.update(filter(None, (node["class_name"] for node in catalog["nodes"])))
            for header in catalog["headers"]:
                contents.add_header(header)
    for blob in blobs:
        for start in _PICKLE.finditer(blob):
            _Reader(blob[start.start() :], contents).load()
    return contents


def own_names(path):
    """Those of `snapshot` and `registry`."""
    return {name for name in contents_of(path).names if re.match(r"(snapshot|registry)[.:]", name)}
