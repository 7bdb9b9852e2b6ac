"""Decides what a saved object's members are, and the step that leads to each.

This is the only such rule: `select=`, the command line and the paths in a save's reports
all go by it.
"""

import operator
from dataclasses import replace
from typing import Any

from snapshot._native import Term
from snapshot.core import paths
from snapshot.inspection import data_frames, jax_layouts, keys
from snapshot.inspection.dtypes import dtype_of, shape_of
from snapshot.inspection.model import Constant, Description, Large, Layout
from snapshot.inspection.streams import ParsedStream, Value, constructor_of, is_a
from snapshot.inspection.type_names import (
    PICKLED_JAX_ARRAY,
    dotted,
    saved_name,
    text_of,
    type_name_of,
)

CONTAINERS = ("tuple", "list", "dict", "set", "frozenset")
_ELSEWHERE = ("external", "frozen", "same")
_MEMBER_DICTS = ("_modules", "_parameters", "_buffers")
_SPARSE_PARTS = {
    "sparse_coo": ("indices", "values"),
    "sparse_csr": ("crow_indices", "col_indices", "values"),
    "sparse_bsr": ("crow_indices", "col_indices", "values"),
    "sparse_csc": ("ccol_indices", "row_indices", "values"),
    "sparse_bsc": ("ccol_indices", "row_indices", "values"),
}
_NUMPY_ARRAYS = ("array", "array_over")
_STATE_DEPTH = 16


def describe(value: Value) -> Description:
    """An actor, a ref and a frozen graph are described by what is saved for them."""
    part, term = value
    node = None
    passed: set[Value] = set()
    while (constructor := constructor_of(term)) in _ELSEWHERE:
        with part.explaining():
            if (part, term) in passed:
                raise ValueError("a value stands for itself")
            passed.add(Value(part, term))
            target = _target(part, term)
        if isinstance(target, int):
            node = target if node is None else node
            if part.parts.catalog.nodes[target].part is None:
                return _of_node(node, Description(part, None, "object", ""))
            target = part.parts.root(target)
        part, term = target
    if node is None and part.holder is None and constructor == "into":
        node = part.node  # The instance of an actor, met inside its own state.
    with part.explaining():
        description = _describe(part, term, _STATE_DEPTH)
    return description if node is None else _of_node(node, description)


def plain_attribute(value: Value, name: str) -> Value | None:
    """As `describe(value)` would give it, in a quarter of the time. `None` if that must be asked.

    This serves an instance whose whole state is one dict, as most members of a population are.
    """
    part, term = value
    if type(term) is not Term or term.kind != "new" or term.constructor is not None:
        return None
    with part.explaining():
        changes = part.changes(term)
        if len(changes) != 1 or changes[0].kind != "build":
            return None
        state = part.operands(changes[0])[1]
        found = None
        for key, member in part.entries(state) if is_a(state, "dict") else ():
            if type(key) is not str or key in _MEMBER_DICTS or not key.isidentifier():
                return None
            if key == name:
                found = Value(part, member)
    return found


def program_of(holder: Description) -> Value | None:
    """For the root or an actor, the program state of its process, if it has any."""
    part = holder.part
    if holder.term is not part.root.term or part.program is None:
        return None
    return Value(part, part.program)


def unnamed_members(holder: Description) -> dict[str, Any]:
    """What else it refers to, by step: its keys, and the parts of the call that makes it.

    Nothing lists these. They give a path to a value that Python has no way to spell.
    """
    part, term = holder.part, holder.term
    if type(term) is not Term:
        return {}
    with part.explaining():
        keys = [key for key, _ in part.entries(term)]
        others = [] if term.kind in CONTAINERS else part.operands(term)
        for change in part.changes(term):
            if change.kind in ("build", "call"):
                others.append((part.arguments if change.constructor else part.operands)(change)[1])
    members = {f"[<key {number}>]": key for number, key in enumerate(keys)}
    return members | {f"[<part {number}>]": other for number, other in enumerate(others)}


def _target(part: ParsedStream, term: Term) -> Value | int:
    if term.constructor == "external":
        return part.external(term)
    if term.constructor == "frozen":
        return part.frozen(term).root
    return Value(part, part.arguments(term)[0])


def _of_node(number: int, inside: Description) -> Description:
    parts = inside.part.parts
    if number not in parts.descriptions:
        node = parts.catalog.nodes[number]
        name = dotted(node.class_name) if node.class_name else inside.type_name
        parts.descriptions[number] = replace(
            inside, kind=node.kind.value, type_name=name, node=number
        )
    return parts.descriptions[number]


def _describe(part: ParsedStream, term: Any, depth: int) -> Description:
    if type(term) is not Term:
        return Description(part, term, "constant", type(term).__name__, Constant(term))
    if term.id not in part.descriptions:
        part.descriptions[term.id] = _Describer(part, term, depth).run()
    return part.descriptions[term.id]


class _Describer:
    """Has a method for each constructor that needs one, under its name."""

    def __init__(self, part: ParsedStream, term: Term, depth: int) -> None:
        self._part, self._term, self._depth = part, term, depth
        self._made = Description(part, term, "object", type_name_of(part, term))

    def run(self) -> Description:
        part, term, made = self._part, self._term, self._made
        kind, constructor, changes = term.kind, term.constructor, part.changes(term)
        if kind in ("set", "frozenset"):
            made.entries = keys.keyed(part, ((item, item) for item in part.items(term)))
        elif kind == "tuple" or len(changes) != 1 or changes[0].kind not in ("build", "call"):
            made.items, made.entries = part.items(term), keys.keyed(part, part.entries(term))
        if kind in CONTAINERS:
            made.kind = "container"
        elif kind == "bytearray":
            made.kind, made.contents = "constant", Constant(part.terms.byte_array(term))
        elif kind == "persistent":
            self.buffer(part.operands(part.operands(term)[0])[1])
        elif constructor in _MAKERS:
            getattr(self, constructor)(*part.arguments(term))
        elif constructor is None and kind in ("call", "new"):
            self._instance(*part.operands(term))
        for change in changes:
            if change.kind == "build":
                self._take(part.operands(change)[1])
            elif change.constructor is not None:
                self._fill(change.constructor, part.arguments(change)[1])
        return made

    def _instance(self, cls: Any, args: Term, keywords: Any = None) -> None:
        part, made = self._part, self._made
        arguments = part.items(args)
        name = saved_name(part, cls) or ""
        if name == PICKLED_JAX_ARRAY:
            made.kind, made.contents = "array", jax_layouts.of_pickled(part, arguments[2])
            self._mark_weak(part.plain(arguments[3])["weak_type"])
            return
        fields = part.header.get("fields", {}).get(name.removesuffix("._make"))
        if fields is not None and name.endswith("._make"):
            arguments = part.items(arguments[0])
        if fields is not None:
            self._name(zip(fields, arguments, strict=True))
            made.is_ordered = True
        elif len(arguments) == 1 and not made.length and self._is_bare(arguments[0]):
            self._take(arguments[0], as_attributes=False)
        elif self._term.kind == "new" and not made.length:
            made.items = arguments
        elif arguments:
            self._name([("__args__", args)])
        if keywords is not None:
            self._name([("__kwargs__", keywords)])
        if constructor_of(cls) not in ("named", "ray_subclass"):
            self._name([("__class__", cls)])

    def _is_bare(self, argument: Any) -> bool:
        """Whether it is all that the object holds, as for a `Counter` or a subclass of `str`."""
        return type(argument) is not Term or argument.kind in CONTAINERS

    def _fill(self, filler: str, saved: Any) -> None:
        if filler == "fill_state":
            self._take(saved)
            return
        states = self._part.items(saved)
        if filler == "fill_instance":
            if len(states) > 2:
                self._take(states[2], as_attributes=False)
            self._take(states[1])
        elif filler == "fill_by_rule":
            self._take(states[2])
        elif filler == "fill_cell":
            self._name([("cell_contents", states[0])])
        elif filler == "fill_function":
            self._take(states[0])
            self._take(states[1])
            self._name([("__globals__", states[2])])
        elif filler == "fill_container":
            self._take(states[0], as_attributes=False)
            self._take(states[1])
        elif filler == "fill_object_array" and len(states) > 2:
            self._take(states[0])
            self._take(states[2])
        elif filler == "fill_exception":
            self._take(states[0])
            self._take(states[1])
        elif filler == "fill_shared_dict" and states[0] != filler:
            self._fill(text_of(states[0]), states[1])
        else:
            self._take(states[0])

    def _take(self, state: Any, as_attributes: bool = True) -> None:
        """Show a state's members as the object's own, or the state as `__state__` if they clash."""
        made = self._made
        if state is None:
            return
        if as_attributes and (attributes := self._attributes(state)) is not None:
            self._take_attributes(attributes)
            return
        if self._depth and constructor_of(state) not in _ELSEWHERE and state is not self._term:
            inner = _describe(self._part, state, self._depth - 1)
            self._part.spend(inner.length)
            clash = (inner.items and made.items) or (inner.contents and made.contents)
            if not clash and made.entries.keys().isdisjoint(inner.entries):
                made.items = made.items or inner.items
                made.entries |= inner.entries
                made.contents = made.contents or inner.contents
                made.member_dicts |= inner.member_dicts
                made.is_by_column |= inner.is_by_column
                made.arrow_type = made.arrow_type or inner.arrow_type
                return
        self._name([("__state__", state)])

    def _attributes(self, state: Any) -> list[tuple[str, Any]] | None:
        """A state's entries, if it is a dict of names or a pair of them, as with slots."""
        part = self._part
        if is_a(state, "dict"):
            entries = part.entries(state)
        else:
            dicts = part.items(state) if is_a(state, "tuple") else []
            if len(dicts) != 2 or not is_a(dicts[1], "dict"):
                return None
            if not (dicts[0] is None or is_a(dicts[0], "dict")):
                return None
            entries = [entry for each in dicts if each for entry in part.entries(each)]
        for key, _ in entries:
            if type(key) is str and len(key) >= 64:
                part.spend(len(key) // 64)
            if not paths.is_attribute(key):
                return None
        return entries

    def _take_attributes(self, attributes: list[tuple[str, Any]]) -> None:
        for name, value in attributes:
            if name in _MEMBER_DICTS and self._holds_names(value):
                self._made.member_dicts[name] = value
                for key, member in self._part.entries(value):
                    step = paths.member(key)
                    self._part.spend(len(step) // 64)
                    self._made.entries[step] = member
            else:
                self._made.entries[f".{name}"] = value

    def _holds_names(self, term: Any) -> bool:
        is_dict = type_name_of(self._part, term) in ("dict", "collections.OrderedDict")
        return is_dict and all(type(key) is str for key, _ in self._part.entries(term))

    def _name(self, members: Any) -> None:
        self._made.entries |= {f".{name}": term for name, term in members}

    # Code

    def named(self, name: str) -> None:
        self._made.kind, self._made.type_name = "code", "global"
        self._made.contents = Constant(dotted(name))

    def function(self, key: str, code: bytes, namespace: Any, cells: Any, shared: Any = ()) -> None:
        self.code(key, code)
        self._name([("__closure__", cells)] if cells else [])

    def code(self, key: str, code: bytes) -> None:
        self.local_class(key.partition("@")[0])
        self._name([("__code__", code)])

    def local_class(self, key: str, *skeleton: Any) -> None:
        self._made.kind, self._made.contents = "code", Constant(dotted(key))

    rule = factory = local_class

    def ray_subclass(self, cls: Any) -> None:
        self.local_class(saved_name(self._part, cls) or "")

    def actor_method(self, function: Any, owner: Any) -> None:
        self._name([("__func__", function), ("__self__", owner)])

    def sentinel(self, name: str | None) -> None:
        self._made.contents = None if name is None else Constant(dotted(name))

    def exception(self, cls: Any, args: Any, fields: Any = None) -> None:
        self._name([("args", args)])
        self._take(fields)

    # Recipes and adapters

    def product(self, key: str, serial: int, args: Any, kwargs: Any, rewinds: Any) -> None:
        self._made.kind = "product"
        given = {"__args__": args, "__kwargs__": kwargs}
        self._name((n, t) for n, t in given.items() if self._part.items(t) or self._part.entries(t))

    def rebuilt(self, key: str, version: int, state: Any) -> None:
        self._made.kind = "adapted"
        self._take(state)

    def allocated(self, key: str, cls: Any) -> None:
        self._made.kind = "adapted"

    def registrar(self, cls: Any, name: str, *rest: Any) -> None:
        self._made.contents = Constant(text_of(name))

    # Data frames

    def shown(self, value: Any, attributes: Any, chunks: Any, columns: Any) -> None:
        part, made = self._part, self._made
        chunks, made.is_by_column = part.items(chunks), True
        made.arrow_type = data_frames.arrow_type(part, value)
        if len(chunks) == 1:
            self._take(chunks[0], as_attributes=False)
        elif chunks and (whole := data_frames.joined([self._inner(each) for each in chunks])):
            made.contents = whole
        else:
            made.items = chunks
        pairs = (part.items(column) for column in part.items(columns))
        made.entries |= keys.keyed(part, ((label, column) for label, column in pairs))
        self._take(attributes)

    def row(self, matrix: Any, number: int) -> None:
        self._made.kind = "array"
        self._made.contents, self._made.items = data_frames.row(self._inner(matrix), number)
        self._part.spend(len(self._made.items))

    def copy_on_write(self, cls: Any, group: Any, call: Any) -> None:
        if constructor_of(call) == "shown":
            self._take(call)
        else:
            self._name([("__args__", self._part.items(call)[1])])

    def _inner(self, term: Any) -> Description:
        if not self._depth:
            raise ValueError("a column is nested too deeply")
        return _describe(self._part, term, self._depth - 1)

    # Memory

    def buffer(self, blob: int) -> None:
        self._made.kind = "constant"
        self._made.contents = Large(self._part, blob, self._part.size(blob))

    def dtype(self, description: Any, metadata: Any) -> None:
        self._made.contents = Constant(dtype_of(self._part, self._term).name)

    def scalar(self, dtype: Any, data: Any) -> None:
        self._made.kind = "constant"
        self._made.type_name = f"numpy.{dtype_of(self._part, dtype).name}"
        number = keys.number_of(self._part, self._term)
        self._take(data if number is self._term else number)

    def array(self, view: int | None, dtype: Any, shape: Any, writable: bool = True) -> None:
        self._lay_out(dtype, shape, view=view)

    def array_over(
        self, owner: Any, offset: int, strides: Any, dtype: Any, shape: Any, _: Any
    ) -> None:
        place = {"offset": offset, "strides": [*map(operator.index, self._part.plain(strides))]}
        self._lay_out(dtype, shape, owner=Value(self._part, owner), **place)

    def object_array(self, dtype: Any, shape: Any, order: str) -> None:
        self._lay_out(dtype, shape)

    def array_as(self, cls: Any, array: Any) -> None:
        self._made.kind = "array"
        self._take(array)

    tensor_as = array_as

    def tensor(
        self, view: int | None, dtype: str, shape: Any, device: str, flags: str, strides: Any = None
    ) -> None:
        self._lay_out(dtype, shape, view=view, device=text_of(device), flags=text_of(flags))

    def tensor_over(self, segment: Any, offset: int, strides: Any, dtype: str, shape: Any) -> None:
        size = dtype_of(self._part, dtype).itemsize
        in_bytes = [stride * size for stride in shape_of(self._part.plain(strides))]
        place = {"owner": Value(self._part, segment), "offset": offset, "strides": in_bytes}
        self._lay_out(dtype, shape, device="cpu", **place)

    def sparse_tensor(self, layout: str, shape: Any, coalesced: bool, *tensors: Any) -> None:
        self._made.contents = Constant(f"{layout} {list(shape_of(self._part.plain(shape)))}")
        self._name(zip(_SPARSE_PARTS[layout], tensors, strict=True))

    def storage(self, tensor: Any, dtype: str | None) -> None:
        self._take(tensor)

    def torch_generator(self, device: str, state: Any) -> None:
        self._name([("device", device), ("state", state)])

    def jax_array(
        self, shape: Any, starts: Any, shards: Any, weak_type: bool, devices: str, *placement: Any
    ) -> None:
        part = self._part
        inner = (each for each in part.items(shards) if constructor_of(each) in _NUMPY_ARRAYS)
        layouts = [_describe(part, each, 0).contents for each in inner]
        self._made.kind = "array"
        self._made.contents = jax_layouts.of_shards(
            part.plain(shape), part.plain(starts), layouts, text_of(devices)
        )
        self._mark_weak(weak_type)

    def _mark_weak(self, weak_type: bool) -> None:
        self._name([("weak_type", True)] if weak_type else [])

    def jax_key(self, data: Any, impl: Any) -> None:
        self.array_as(None, data)
        self._name([("impl", impl)])

    def jax_device(self, platform: str, index: int) -> None:
        self._made.contents = Constant(f"{text_of(platform)}:{operator.index(index)}")

    def jax_mesh(self, devices: Any, shape: Any, names: Any, types: Any) -> None:
        axes = [("axis_sizes", shape), ("axis_names", names), ("axis_types", types)]
        self._name([("devices", devices), *axes])

    def _lay_out(self, dtype: Any, shape: Any, **place: Any) -> None:
        part = self._part
        self._made.kind = "array"
        self._made.contents = Layout(
            part, dtype_of(part, dtype), shape_of(part.plain(shape)), **place
        )


_MAKERS = frozenset(name for name in vars(_Describer) if name != "run" and name[0] != "_")
