"""Chooses how each value is written to the stream."""

import array
import copyreg
import pickle
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from registry import Refusal, Registrar, index, products
from registry.declarations import declaration_of, is_declared
from registry.rules import Adapter, Rule
from registry.type_names import module_of
from snapshot.codec import remedies
from snapshot.codec.code import by_name, by_value, names, namespaces, sentinels
from snapshot.codec.code.by_name import CONSTANTS, NameReducer
from snapshot.codec.code.init_attributes import always_set
from snapshot.codec.code.name_check import NameClaim
from snapshot.codec.code.resolve import Bindings
from snapshot.codec.dropped_state import DroppedState
from snapshot.codec.large_values import LargeValueFile
from snapshot.codec.memory.layout import MemoryLayout
from snapshot.codec.memory.object_store import ObjectStoreBuffer, ObjectStoreBuffers
from snapshot.codec.memory.shared_segments import Segments
from snapshot.codec.origins import OriginSource, Written, are_in_memo, identity
from snapshot.codec.program_section import NameMark, ProgramReport, ProgramSource
from snapshot.codec.types import arrays, compiled, dtypes, instances, modules, rng
from snapshot.codec.types.data_frames import FrameReducer
from snapshot.codec.types.frozen import EncodedGraph
from snapshot.codec.types.pickle_proxy import PickleProxy
from snapshot.codec.types.rules import StreamRuleReducer
from snapshot.codec.types.shared_dicts import SharedDicts
from snapshot.core.program_names import ProgramName
from snapshot.errors import BusyError, Problem
from snapshot.ray_compat import actor_classes
from snapshot.storage import Buffer, Tracked
from snapshot.stream_format import stream
from snapshot.stream_format.calls import Call
from snapshot.stream_format.header import IN_PLACE, Header, module_entry
from snapshot.stream_format.stream import Reduction

Reducer = Callable[[Any], Reduction]


def _reduce_plain(obj: Any) -> Reduction:
    """For the classes that Python's default serves. `reducer_override` spares them this call."""
    return obj.__reduce_ex__(stream.PROTOCOL)


@dataclass(frozen=True)
class Shared:
    """An object that several processes hold as one."""

    identity: str
    value: object = field(compare=False)


@dataclass(frozen=True)
class Options:
    """The keywords of `encode`, which describes them."""

    external_types: tuple[type, ...]
    in_place: bool
    share: bool
    by_value: Collection[NameClaim]
    keep_classes: bool
    program: ProgramSource | None
    on_array: Callable[[Buffer], None] | None
    held_namespaces: Collection[int] = ()
    """The ids of the dicts that are both values of the graph and the globals of its functions."""


@dataclass(frozen=True)
class Report:
    """A problem whose path is not known yet."""

    value: object
    reason: str | Problem
    """A `Problem` is one inside the value."""


class Pickler(pickle.Pickler):
    """Writes one stream. A value that cannot be saved is reported, and the pickler goes on."""

    def __init__(self, root: object, options: Options) -> None:
        self.memory = MemoryLayout(options.on_array)
        self.sink = LargeValueFile(self.memory.blobs)
        super().__init__(self.sink, stream.PROTOCOL)
        self.header = Header()
        self.bindings = Bindings()
        self.externals: list[object] = []
        self.problems: list[Report] = []
        self.losses: list[Report] = []
        self.notices: list[Report] = []
        self.dropped = DroppedState()
        self.current = root
        """The value that was last reduced by more than the default."""
        self.program = ProgramReport()
        self.program_name: ProgramName | None = None
        """The one whose value is being written, once the root is done."""
        self.root_header: dict[str, Any] | None = None
        self._root = root
        self._options = options
        self._reducers: dict[type, Reducer] = {}
        self._names = NameReducer(self.header, self.bindings, options.by_value)
        self.claims = self._names.claims
        self._rules = StreamRuleReducer(self.header, self.bindings)
        watched = options.program.namespaces if options.program else {}
        self._code = by_value.CodeReducer(self.header, watched, options.held_namespaces)
        self.may_have_module_dicts = False
        self._dicts = SharedDicts()
        self._frames = FrameReducer()
        self._segments = Segments()
        buffers = ObjectStoreBuffers() if ObjectStoreBuffer in options.external_types else None
        self._arrays = arrays.ArrayReducer(self.memory, self._segments, buffers)

    def close(self) -> None:
        """The reducers refer back to this, and so would keep the graph until a collection."""
        self._reducers.clear()

    def held_namespaces(self) -> set[int]:
        """Those that this stream has twice: as values, and in part as the globals of functions."""
        cut_off = self._code.cut_off
        return cut_off & self.memo.copy().keys() if cut_off else set()

    def refuse(self, report: Report) -> None:
        """Report this value when it is met, in place of writing it."""
        otherwise = self._choose(type(report.value))

        def reducer(obj: object) -> Reduction:
            if obj is report.value:
                raise Refusal(report.reason)
            return otherwise(obj)

        self._reducers[type(report.value)] = reducer

    def report_loss(self, reason: str) -> None:
        if self.program_name is None:
            self.losses.append(Report(self.current, reason))
        else:
            self.program.losses[self.program_name] = reason

    def report_problem(self, report: Report) -> None:
        if self.program_name is None:
            self.problems.append(report)
        else:
            reason = report.reason if isinstance(report.reason, str) else report.reason.reason
            kind = names.type_name(type(report.value))
            self.program.faults.setdefault(self.program_name, f"{kind}: {reason}")

    def reducer_override(self, obj: Any) -> Reduction:
        try:
            reducer = self._reducers.get(type(obj)) or self._choose(type(obj))
            if id(obj) in products.tracked:
                reducer = self._tracked
            elif reducer is _reduce_plain:
                return self._dicts.reduce_plain(obj)
            elif type(obj) is stream.Constructor:
                return obj.name
            self.current = obj
            reduction = reducer(obj)
            if type(reduction) is str:
                reduction = self._names.constant(obj, reduction)
        except (RecursionError, MemoryError, BusyError):
            raise
        except Exception as error:
            self.report_problem(Report(obj, remedies.explain(obj, error)))
            reduction = stream.refused, ()
        return reduction

    def _choose(self, cls: type) -> Reducer:
        self.may_have_module_dicts |= cls in namespaces.IN_A_MODULE
        reducer = self._reducer_for(cls)
        if self._options.in_place and cls is type(self._root):
            reducer = partial(self._root_or, reducer)
        self._reducers[cls] = reducer
        return reducer

    def _reducer_for(self, cls: type) -> Reducer:
        if issubclass(cls, self._options.external_types):
            return self._external
        adapter = index.adapter_for(cls)
        otherwise = self._built_in_reducer(cls) or self._frames.around(
            cls, self.dropped.watching(cls, self._instance_reducer(cls))
        )
        if modules.is_module_class(cls):
            otherwise = modules.reducer(cls, otherwise)
        return otherwise if adapter is None else partial(self._adapted, adapter, otherwise)

    def _built_in_reducer(self, cls: type) -> Reducer | None:
        exact: dict[type, Reducer] = {
            stream.Constructor: str,
            Call: lambda call: call.reduction,
            OriginSource: self._origins,
            ProgramSource: self._program,
            NameMark: self._name_mark,
            object: lambda marker: (stream.sentinel, (sentinels.name_of(marker),)),
            FunctionType: self._function,
            MethodType: self._names.method,
            CodeType: self._code.code,
            CellType: by_value.reduce_cell,
            partial: by_value.reduce_partial,
            np.ndarray: self._arrays.array,
            array.array: lambda data: (array.array, (data.typecode, pickle.PickleBuffer(data))),
            Tracked: lambda blob: (stream.buffer, (self.memory.add_blob(blob),)),
            PickleProxy: lambda standin: (stream.same, (standin.original,)),
        }
        kinds: dict[type, Reducer] = {
            type: self._class,
            EncodedGraph: self._frozen,
            ModuleType: self._names.module,
            Enum: self._names.member,
            Registrar: self._rules.registrar,
            Rule: lambda rule: (stream.rule, (self._rules.use(rule),)),
            np.dtype: dtypes.reduce_dtype,
        }
        if cls not in exact and not issubclass(cls, type) and cls in copyreg.dispatch_table:
            return None  # As in pickle, this comes before all that a base class has.
        if reducer := exact.get(cls) or next((kinds[b] for b in cls.__mro__ if b in kinds), None):
            return reducer
        if cls in CONSTANTS:
            return self._names.instance
        if issubclass(cls, np.ndarray) and not arrays.has_own_pickling(cls):
            return self._arrays.subclass
        if issubclass(cls, np.generic) and cls.__module__ == "numpy":
            return dtypes.reduce_scalar
        if module_of(cls).startswith("numpy.random") and cls in rng.numpy_types():
            return rng.reduce_numpy
        return self._torch_reducer(cls) or self._jax_reducer(cls)

    def _jax_reducer(self, cls: type) -> Reducer | None:
        if "jax" not in sys.modules or module_of(cls).partition(".")[0] not in ("jax", "jaxlib"):
            return None
        from snapshot.codec.types import jax_arrays

        self.header.libraries["jax"] = ""
        return jax_arrays.reducer_for(cls)

    def _torch_reducer(self, cls: type) -> Reducer | None:
        if not any(module_of(base).startswith("torch") for base in cls.__mro__):
            return None
        torch = sys.modules.get("torch")
        if torch is None:
            return None
        from snapshot.codec.types import tensors

        self.header.libraries["torch"] = ""
        if issubclass(cls, torch.Tensor):
            return tensors.TensorReducer(self.memory, self._segments).tensor
        if issubclass(cls, torch.UntypedStorage | torch.storage.TypedStorage):
            return tensors.TensorReducer(self.memory, self._segments).storage
        return tensors.reduce_generator if cls is torch.Generator else None

    def _instance_reducer(self, cls: Any) -> Reducer:
        if cls in instances.MAPPING_VIEWS:
            return instances.reduce_mapping_view
        if registered := cloudpickle.Pickler.dispatch_table.get(cls):
            return registered
        if modules.is_parametrized(cls):
            cls, _ = modules.parametrization_of(cls)
        declaration = declaration_of(cls)
        if module_of(cls) != "builtins" and (name := self._names.name_of(cls)):
            self.header.versions[name] = declaration.version
            self.header.attributes[name] = always_set(cls)
        if issubclass(cls, tuple) and hasattr(cls, "_fields"):
            self.header.fields[self._names.name_of(cls) or names.key_of(cls)] = list(cls._fields)
        reducer: Reducer | None
        if is_declared(cls):
            reducer = instances.declared_reducer(cls, declaration)
        elif (reducer := instances.reducer_for(cls)) is None:
            return _reduce_plain
        if cls.__dictoffset__ and instances.has_stock_pickling(cls):
            return partial(self._dicts.reduce, reducer)
        return reducer

    def _class(self, cls: type) -> Reduction:
        origin = products.origin_of(cls)
        if origin is None and (name := self._names.name_of(cls)):
            self._note_module_class(name, cls)
            return self._names.named_class(name, cls)
        if self._options.keep_classes:
            return self._external(cls)
        if (base := actor_classes.base_of(cls)) is not None:
            return stream.ray_subclass, (base,)
        if origin is None and (reducer := by_name.metaclass_reducer(cls)):
            return reducer(cls)
        return (
            self._rules.product(origin, cls) if origin else by_value.reduce_class(cls, self.header)
        )

    def _note_module_class(self, name: str, cls: type) -> None:
        if modules.is_module_class(cls) and (entry := module_entry(cls)):
            self.header.modules[name] = entry

    def _function(self, function: FunctionType) -> Reduction:
        if origin := products.origin_of(function):
            return self._rules.product(origin, function)
        if recipe := products.recipe_behind(function):
            return stream.factory, (self._rules.use(recipe),)
        if name := self._names.name_of(function):
            return self._names.named(name, function)
        if (subclass := actor_classes.subclass_holding(function)) is not None:
            return getattr, (subclass, function.__name__)
        return compiled.call_of(function) or self._code.function(function)

    def _are_written(self, objects: list[Any]) -> list[bool]:
        return are_in_memo(self.memo, objects) if objects else []

    def _written(self) -> dict[int, Any]:
        return {key: obj for key, (_, obj) in self.memo.copy().items()}

    def _origins(self, source: OriginSource) -> Reduction:
        def by_identity() -> dict[int, Any]:
            return self._written() | {identity(each): each for each in self.externals}

        # What a refused value holds is not written, and must not be taken for gone.
        written = Written(self._are_written, by_identity)
        return stream.same, ({} if self.problems else source.collect(written),)

    def _program(self, source: ProgramSource) -> Reduction:
        self.root_header = self.header.to_plain()
        values = source.collect(list(self._reducers))
        return stream.same, ({NameMark(name): value for name, value in values.items()},)

    def _name_mark(self, mark: NameMark) -> Reduction:
        self.program_name = mark.name
        return stream.program_name, tuple(mark.name)

    def _external(self, obj: object) -> Reduction:
        # Program state never starts an actor, and never makes a save wait for a ref.
        needs_root = self.program_name and type(obj) is not ObjectStoreBuffer
        if needs_root and not any(type(e) is type(obj) and e == obj for e in self.externals):
            raise Refusal("only the saved object brings that back, and it does not hold this one")
        self.externals.append(obj)
        return stream.external, (len(self.externals) - 1,)

    def _root_or(self, reducer: Reducer, obj: Any) -> Reduction:
        if obj is self._root:
            return self._in_place(obj)
        return reducer(obj)

    def _in_place(self, obj: Any) -> Reduction:
        if packed := self._rules.state_by(products.state_rule(obj), obj):
            return stream.filled(stream.into, (), stream.fill_by_rule, packed)
        declaration, attributes = declaration_of(type(obj)), modules.capture(obj)
        self.header.in_place = declaration.version
        self.header.attributes[IN_PLACE] = always_set(type(obj))
        # Ray's subclass overrides every method.
        self._note_module_class(IN_PLACE, actor_classes.base_of(type(obj)) or type(obj))
        self.dropped.compare(obj, attributes)
        saved: tuple[Any, ...] = (declaration.version, attributes)
        if instances.container_base(obj) is not None:
            saved = instances.container_state(obj, declaration, attributes)
        return stream.filled(stream.into, (), stream.fill_instance, saved)

    def _frozen(self, frozen: EncodedGraph) -> Reduction:
        for problem in frozen.problems:
            self.report_problem(Report(frozen, problem))
        self.losses += [Report(frozen, loss) for loss in frozen.losses]
        self.notices += [Report(frozen, notice) for notice in frozen.notices]
        return frozen.reduce(self.header, self.memory)

    def _tracked(self, obj: object) -> Reduction:
        if self._options.in_place and obj is self._root:
            return self._in_place(obj)
        if isinstance(obj, self._options.external_types):
            return self._external(obj)
        return self._rules.product(products.tracked[id(obj)], obj)

    def _adapted(self, adapter: Adapter, otherwise: Reducer, obj: object) -> Reduction:
        if self._options.share and adapter.identity is not None and obj is not self._root:
            return self._external(Shared(f"{adapter.key}:{adapter.identity(obj)}", obj))
        if reduction := self._rules.adapted(adapter, obj):
            return reduction
        return otherwise(obj)
