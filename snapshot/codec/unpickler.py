"""Reads the stream, and finds the builder for each constructor that it calls."""

import pickle
from contextlib import closing
from functools import cached_property, partial
from typing import IO, Any

from snapshot.codec.code.by_value import CodeBuilder
from snapshot.codec.context import DecodeContext
from snapshot.codec.types.arrays import ArrayBuilder
from snapshot.codec.types.data_frames import FrameBuilder
from snapshot.codec.types.frozen import FrozenBuilder
from snapshot.codec.types.instances import InstanceBuilder
from snapshot.codec.types.rules import RuleBuilder
from snapshot.core.program_names import ProgramName
from snapshot.errors import CorruptError, RestoreError
from snapshot.stream_format import stream


class Unpickler(pickle.Unpickler):
    """A constructor is the method of that name on one of the builders."""

    def __init__(self, file: IO[bytes], context: DecodeContext) -> None:
        super().__init__(file)
        self._context = context
        self.links = _LinkBuilder(context)
        self._frames = FrameBuilder()
        self._builders = (
            CodeBuilder(context.header, context.bindings, context.into, context.program),
            InstanceBuilder(context),
            RuleBuilder(context),
            ArrayBuilder(context),
            FrozenBuilder(context),
            self.links,
            self._frames,
        )

    def load(self) -> Any:
        with closing(self._frames):
            return super().load()

    def find_class(self, module: str, name: str) -> Any:
        if module != stream.MODULE or not stream.is_constructor(name):
            raise CorruptError(f"a stream calls {module}.{name}, which this version does not know")
        if name.startswith("jax_"):
            return getattr(self._jax, name)
        builder = next((each for each in self._builders if hasattr(each, name)), None)
        if name == "named":
            return partial(self._frames.inferring, self._builders[0].named)
        return getattr(builder or self._tensors, name)

    @cached_property
    def _tensors(self) -> object:
        """Late, so that torch is imported only if the stream needs it."""
        from snapshot.codec.types.tensors import TensorBuilder

        return TensorBuilder(self._context)

    @cached_property
    def _jax(self) -> object:
        from snapshot.codec.types.jax_arrays import JaxBuilder

        return JaxBuilder(self._context)

    def persistent_load(self, pid: Any) -> Any:
        """The inverse of `large_values`, and the hook of a slice's marked terms."""
        if len(pid) == 3:
            return self._context.keep(*pid[:2])
        (kind, blob), blobs = pid, self._context.blobs
        if kind == "bytearray":
            data = bytearray(blobs.size(blob))
            blobs.read_into(blob, data)
            return data
        raw = blobs.read_bytes(blob)
        return raw.decode("utf-8", "surrogatepass") if kind == "str" else raw


class _LinkBuilder:
    """The constructors that only stand for another value."""

    def __init__(self, context: DecodeContext) -> None:
        self.external = context.externals.__getitem__
        self.current_name: ProgramName | None = None
        """The one whose value is being built, once the root is done."""

    def program_name(self, owner: str, name: str) -> ProgramName:
        self.current_name = ProgramName(owner, name)
        return self.current_name

    def same(self, value: object) -> object:
        return value

    def refused(self) -> None:
        raise RestoreError("this state holds a value that could not be saved")
