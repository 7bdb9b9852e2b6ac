"""Pairs the values of a saved stream with the live objects at the same paths.

The live graph is encoded too, so that one rule says what the members of both are.
"""

import itertools
import marshal
import sys
from collections import Counter, deque
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from registry import products, rng
from registry.module_dicts import is_module_dict
from registry.rules import BUILT_IN, Rule
from snapshot._native import Term
from snapshot.codec.code import names
from snapshot.codec.code.resolve import Bindings
from snapshot.codec.encoding import Encoded, Shared, encode
from snapshot.codec.memory.layout import Table
from snapshot.codec.memory.views import address_of, raw_array
from snapshot.codec.origins import OriginSource, Place, Written, saved_origins
from snapshot.codec.overwriting import keeping
from snapshot.codec.overwriting.gradient_hooks import KeptHooks
from snapshot.codec.program_section import saved_values
from snapshot.codec.readers import Blobs
from snapshot.codec.spares import Spares
from snapshot.codec.types import data_frames
from snapshot.core.holdings import BOUND_METHODS, FILES, Holdings
from snapshot.core.program_names import ProgramName
from snapshot.errors import CorruptError, RestoreError, describe_problems
from snapshot.inspection import Description, Layout, Value, describe
from snapshot.inspection.streams import ParsedStream
from snapshot.inspection.type_names import saved_name
from snapshot.ray_compat import if_imported
from snapshot.stream_format import stream

_KEPT = (None, "keyed", "container", "allocated", "cell", "torch_generator", "object_array")
_KEPT += ("parametrized",)  # type: ignore[assignment]
_ARRAYS = ("array", "array_as", "tensor", "tensor_as")
_ENTERED = (*_KEPT, *_ARRAYS, "into", "function")
"""The constructors whose members are paired. `None` stands for pickle's own opcodes."""
_NOT_STATE = (".__args__", ".__kwargs__", ".__class__", ".__globals__", ".__code__")

_shells: list[object] = []
"""Empty instances that were never filled. Their `__del__` expects a whole one, and must not run."""


@dataclass
class _Pair:
    """A live object, and what is known of the saved value at its path."""

    live: Any
    constructor: str | None
    constructed: bool = False
    alone: bool = False
    needs_grad: bool = False
    shares_dict: bool = False


@dataclass
class Pairs:
    """The live objects that one decode fills."""

    by_term: dict[int, _Pair] = field(default_factory=dict)
    products: Spares = field(default_factory=Spares)
    live_ids: Collection[int] = ()

    def keep(self, new: Any, term: int) -> Any:
        """The live object for that term if it can stand for `new`, and else `new`."""
        pair = self.by_term[term]
        live = pair.live
        if not keeping.is_same_class(type(live), type(new)) or id(new) in self.live_ids:
            return new
        if pair.constructor == "allocated":
            kept = True  # Its adapter's `set_state` overwrites it.
        elif pair.constructor == "object_array":
            kept = (live.shape, live.dtype, live.strides) == (new.shape, new.dtype, new.strides)
            kept = kept and live.flags.writeable and live.base is None
        elif pair.constructor in _ARRAYS:
            keep = keeping.keep_tensor if keeping.is_tensor(live) else keeping.keep_array
            kept = keep(live, new, alone=pair.alone)
            if not kept and pair.needs_grad and not pair.alone:
                kept = keeping.keep_gradient_path(live, new)
        else:
            if pair.shares_dict:  # Its dict is kept or replaced as a value of its own.
                object.__setattr__(live, "__dict__", dict(vars(live)))
            kept = keeping.keep_object(live, new, constructed=pair.constructed)
        if kept and hasattr(type(new), "__del__"):
            _shells.append(new)
        return live if kept else new

    def gradient_hooks(self) -> KeptHooks:
        return KeptHooks(filter(keeping.is_tensor, (pair.live for pair in self.by_term.values())))


class Overwrite:
    """The live side of a load: the object that takes the root, and today's program state.

    Args:
        root: None if the root is to be a new object.
        in_place: The root is an actor's instance, which was saved without its class.
        protected: The ids of objects that must stay as they are.
        origins: The objects that the stream's section of that name speaks of. Each is paired
            with its own saved value, wherever that is.
        replaced: The ids of objects that the root must not fill. Their members may be filled.
        classes: Local classes that stand for the saved ones of the same name.
    """

    def __init__(
        self,
        root: object = None,
        program: Mapping[ProgramName, object] | None = None,
        *,
        in_place: bool = False,
        protected: Collection[int] = (),
        origins: Mapping[Place, object] | None = None,
        replaced: Collection[int] = (),
        classes: Collection[type] = (),
    ) -> None:
        self._root, self._program, self._origins = root, dict(program or {}), origins or {}
        self._protected, self._replaced, self._classes = protected, replaced, classes
        self._graphs = [_encode(list(self._program.values()))] if self._program else []
        if root is not None:
            section = OriginSource(partial(_held, origins)) if origins else None
            self._graphs.insert(0, _encode(root, in_place=in_place, origins=section))

    def links(self) -> dict[str, object]:
        """The handles, refs and placement groups that the root holds, by path."""
        graph = self._graphs[0]
        found = zip(graph.external_paths(), graph.externals, strict=True)
        return {path: each for path, each in found if type(each) is not Shared}

    def with_own_classes(self, bindings: Bindings) -> Bindings:
        """A class without a name would come back as a new one, and no instance could be kept."""
        held = (each for graph in self._graphs for each in graph.externals)
        classes = {each for each in (*held, *self._classes) if isinstance(each, type)}
        own = [cls for cls in classes if not products.origin_of(cls)]
        uses = Counter(map(names.key_of, own))
        unique = {key: cls for cls in own if uses[key := names.key_of(cls)] == 1}
        return replace(bindings, objects=unique | bindings.objects)

    def pair(self, saved: ParsedStream, blobs: Blobs) -> Pairs:
        pairing = _Pairing(saved, blobs, self._protected)
        if self._root is not None:
            live = _LiveStream(self._graphs[0])
            starts = [(saved.root.term, live.part.root.term), *self._by_origin(saved, live)]
            pairing.walk(live, starts, self._replaced)
        if self._program:
            live, terms = _LiveStream(self._graphs[-1]), saved_values(saved)
            today = live.part.items(live.part.root.term)
            pairing.walk(live, list(zip(map(terms.get, self._program), today, strict=True)))
        return pairing.finish({key for graph in self._graphs for key in graph.memo})

    def _by_origin(self, saved: ParsedStream, live: "_LiveStream") -> list[tuple[Any, Any]]:
        if not self._origins:
            return []
        ours, theirs = saved_origins(saved), saved_origins(live.part)
        inside = Holdings(list(filter(_sets_its_own_state, live.objects.values())))
        return [
            (ours[place], theirs[place])
            for place, obj in self._origins.items()
            if place in theirs and (obj not in inside or _sets_its_own_state(obj))
        ]


def _held(origins: Mapping[Place, object], written: Written) -> dict[Place, object]:
    return dict(itertools.compress(origins.items(), written.has([*origins.values()])))


def _encode(root: object, **options: Any) -> Encoded:
    options |= {"share": True, "keep_classes": True, "keep_memo": True}
    return encode(root, external_types=if_imported.handle_types(), **options)


class _LiveStream:
    """An encoded live graph, with the object behind each of its terms."""

    def __init__(self, graph: Encoded) -> None:
        try:
            self.part = graph.finder.parsed
        except CorruptError:  # Its encode broke off. That is no fault of the snapshot's.
            verdict = "of the live state cannot be read, so nothing can be loaded into it"
            raise RestoreError(describe_problems(graph.problems, verdict)) from None
        self.objects = {self.part.terms.memoized(at): obj for at, obj in graph.memo.values()}
        table: Any = graph.blobs[stream.TABLE_BLOB]
        self.table = Table.unpack(table)


class _Pairing:
    """Each saved value and each live object is paired once, by the shortest path."""

    def __init__(self, saved: ParsedStream, blobs: Blobs, protected: Collection[int]) -> None:
        self._saved, self._blobs = saved, blobs
        self._pairs: dict[int, _Pair] = {}
        self._products: dict[int, object] = {}
        self._seen_terms: set[int] = set()
        self._seen_objects = {*protected, id(sys.argv), id(sys.path)}
        self._moved: dict[int, np.ndarray] = {}

    def walk(
        self,
        live: _LiveStream,
        starts: list[tuple[Any, Any]],
        replaced: Collection[int] = (),
    ) -> None:
        pending, claimed = deque(starts), set[object]()
        entered: set[tuple[int, int]] = set()
        while pending:
            term, other = pending.popleft()
            if type(term) is not Term or type(other) is not Term or other.id not in live.objects:
                continue
            obj = live.objects[other.id]
            if term.id in self._seen_terms or id(obj) in self._seen_objects:
                continue
            if (term.kind, term.constructor) != (other.kind, other.constructor):
                continue
            if is_module_dict(obj):
                continue
            if id(obj) in replaced:  # Its members may still be the first ones.
                is_new, is_open = (term.id, other.id) not in entered, term.constructor in _KEPT
                entered.add((term.id, other.id))
                if is_new and is_open and not rng.is_rng(obj) and not products.state_rule(obj):
                    ours = describe(Value(self._saved, term))
                    pending += _members(ours, describe(Value(live.part, other)), obj)
                continue
            self._seen_terms.add(term.id)
            self._seen_objects.add(id(obj))
            if term.constructor == "product":
                self._products[term.id] = obj
            elif type(obj) in (itertools.count, *FILES):
                self._pairs[term.id] = _Pair(obj, term.constructor)
            if term.constructor not in _ENTERED or not self._may_enter(term, obj):
                continue
            ours, theirs = describe(Value(self._saved, term)), describe(Value(live.part, other))
            if term.constructor in _ARRAYS:
                self._pair_array(term, obj, ours.contents, theirs.contents, live, claimed)
                if term.id in self._pairs and keeping.is_tensor(obj):
                    self._pairs[term.id].needs_grad = ours.entries.get(".requires_grad") is True
            elif term.constructor in _KEPT and term.kind not in ("tuple", "frozenset"):
                constructed = term.kind == "call" and term.constructor is None
                if not constructed or self._calls_its_class(term, obj):
                    self._pairs[term.id] = pair = _Pair(obj, term.constructor, constructed)
                    if shared := _shared_dict(live.part, other):
                        pair.shares_dict = True
                        pending.append((_shared_dict(self._saved, term), shared))
            elif term.constructor == "function" and ours.contents == theirs.contents:
                self._pairs[term.id] = _Pair(obj, term.constructor)
            if term.constructor != "function" or ours.contents == theirs.contents:
                pending += _members(ours, theirs, obj)

    def _may_enter(self, term: Term, obj: object) -> bool:
        if data_frames.may_be_shared(obj):  # Frames that are not being loaded may hold it too.
            return False
        if term.constructor not in ("allocated", "into") or not _sets_its_own_state(obj):
            return True
        if term.constructor == "allocated":
            self._pairs[term.id] = _Pair(obj, term.constructor)
        return False

    def _calls_its_class(self, term: Term, obj: object) -> bool:
        """Any other function may return an object that exists already."""
        name = saved_name(self._saved, self._saved.operands(term)[0]) or ""
        return name.rpartition(":")[2].endswith(type(obj).__name__) or rng.is_rng(obj)

    def _pair_array(
        self, term: Term, obj: Any, ours: Any, theirs: Any, live: _LiveStream, claimed: set[object]
    ) -> None:
        if not (isinstance(ours, Layout) and isinstance(theirs, Layout)):
            return
        pair = self._pairs[term.id] = _Pair(obj, term.constructor, alone=ours.nbytes == 0)
        same = (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if ours.view is None or theirs.view is None or not same or not keeping.is_writable(obj):
            return
        blob, offset, strides = self._blobs.table.places[ours.view]
        live_blob = live.table.places[theirs.view][0]
        # Live arrays that overlap can take the data of one saved blob between them.
        memory = (live_blob, theirs.view if live_blob in live.table.pools else None)
        if memory in claimed or blob in self._moved:
            return
        if blob in self._blobs.table.pools or self._views_in[blob] == 1:
            pair.alone = True
        elif (offset, ours.nbytes) == (0, self._blobs.size(blob)) and ours.is_c_order(strides):
            if (whole := _memory_of(obj)) is None or ours.device not in (None, "cpu"):
                return
            self._moved[blob] = whole
        else:
            return
        claimed.add(memory)

    @cached_property
    def _views_in(self) -> Counter[int]:
        return Counter(place[0] for place in self._blobs.table.places if place)

    def finish(self, live_ids: set[int]) -> Pairs:
        for blob, memory in self._moved.items():
            self._blobs.move(blob, memory)
        spares = (obj for _, obj in sorted(self._products.items()) if products.state_rule(obj))
        return Pairs(self._pairs, Spares(spares, _is_same_call), live_ids)


def _sets_its_own_state(obj: object) -> bool:
    """A user's `set_state` may clear its own members before it reads those of the state."""
    rule = products.state_rule(obj)
    return rule is not None and not rule.key.startswith(BUILT_IN)


def _members(ours: Description, theirs: Description, obj: object) -> Iterator[tuple[Any, Any]]:
    if ours.is_by_column or theirs.is_by_column:  # Other frames may share the columns' memory.
        return
    yield from zip(ours.items, theirs.items, strict=False)
    has_state_in_call = rng.is_rng(obj) or type(obj) in BOUND_METHODS
    for step, term in ours.entries.items():
        if step not in _NOT_STATE or has_state_in_call:
            yield term, theirs.entries.get(step)


def _shared_dict(part: ParsedStream, instance: Term) -> Term | None:
    """Its `__dict__`, if that has other holders too."""
    for change in part.changes(instance):
        if change.constructor == "fill_shared_dict":
            return part.items(part.arguments(change)[1])[2]
    return None


def _memory_of(obj: Any) -> np.ndarray | None:
    """The bytes of an array or a tensor that is in C order, in ordinary memory."""
    if not keeping.is_tensor(obj):
        address = address_of(obj) if obj.flags.c_contiguous else 0
    else:
        address = obj.data_ptr() if obj.is_cpu and obj.is_contiguous() else 0
    owner = obj.untyped_storage() if keeping.is_tensor(obj) else obj
    return raw_array([owner], address, (obj.nbytes,), writable=True) if address else None


def _is_same_call(spare: object, rule: Rule, args: Any, kwargs: Any) -> bool:
    origin = products.origin_of(spare)
    if origin is None or origin.recipe.key != rule.key:
        return False
    ours = dict(enumerate(args)) | kwargs
    theirs: dict[Any, Any] = dict(enumerate(origin.call.args)) | origin.call.kwargs
    try:
        return ours.keys() == theirs.keys() and all(
            value is theirs[key] or marshal.dumps(value, 2) == marshal.dumps(theirs[key], 2)
            for key, value in ours.items()
        )
    except ValueError:  # It is more than plain data.
        return False
