"""Saved torch modules: their parameters, buffers and submodules, and where a snapshot has any."""

import ast
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from snapshot._native import Term
from snapshot.core import paths
from snapshot.inspection.lookup import LazyPath
from snapshot.inspection.members import describe
from snapshot.inspection.model import Description
from snapshot.inspection.streams import Value

_MEMBER_DICTS = ("_parameters", "_buffers", "_modules")
_GRAPH_MODULES = ("torch.fx.graph_module.reduce_graph_module",)
"""Functions that rebuild a module from its `__dict__`, which is their first argument."""


def member(holder: Description, name: str) -> Description | None:
    """An attribute. A state that has a key which is no identifier shows them all as items."""
    for step in (paths.attribute(name), paths.item(name)):
        if step in holder.entries:
            return describe(Value(holder.part, holder.entries[step]))
    return None


def members(holder: Description | None) -> list[Description]:
    return [describe(value) for _, value in holder.members()] if holder else []


def plain_member(holder: Description, name: str) -> Any:
    """An attribute that is a constant, or constants in lists and tuples. None if it is missing."""
    found = member(holder, name)
    return found and found.part.plain(found.term)


@dataclass(frozen=True)
class TorchModule:
    """A saved `torch.nn.Module`."""

    value: Description
    state: Description
    """What has its attributes as members. Nearly always that is `value` itself."""

    @classmethod
    def of(cls, value: Description) -> "TorchModule | None":
        if value.kind in ("container", "code"):
            return None
        state = value
        if value.type_name in _GRAPH_MODULES:
            state = next(iter(members(member(value, "__args__"))), value)
        module = cls(value, state)
        return module if all(module._dict(name) for name in _MEMBER_DICTS) else None

    @cached_property
    def tensors(self) -> dict[str, Description]:
        """Its own parameters, and then its persistent buffers."""
        listed = members(member(self.state, "_non_persistent_buffers_set"))
        left_out = {each.term for each in listed}
        buffers = {k: v for k, v in self._named("_buffers").items() if k not in left_out}
        return self._named("_parameters") | buffers

    @cached_property
    def children(self) -> dict[str, Description]:
        return self._named("_modules")

    @property
    def wrapped(self) -> Description | None:
        """The module inside, if this is what DDP, `DataParallel` or `torch.compile` made of it."""
        if len(self.children) != 1 or self.tensors:
            return None
        ((name, inner),) = self.children.items()
        is_parallel = name == "module" and member(self.state, "device_ids") is not None
        return inner if is_parallel or name == "_orig_mod" else None

    def has_own(self, kind: str, name: str) -> bool:
        """Whether `_buffers`, say, has that name, be its value None."""
        found = self._dict(kind)
        return found is not None and paths.item(name) in found.entries

    def _dict(self, name: str) -> Description | None:
        if name in self.state.member_dicts:
            return describe(Value(self.state.part, self.state.member_dicts[name]))
        return member(self.state, name)

    def _named(self, name: str) -> dict[str, Description]:
        found = self._dict(name)
        assert found is not None
        return {key: each for key, each in text_keyed(found).items() if each.term is not None}


def text_keyed(mapping: Description) -> dict[str, Description]:
    """The items of a dict of names. Its attributes are passed over."""
    items = {}
    with mapping.part.explaining():
        for step, value in mapping.members():
            if step.startswith(("['", '["')):
                items[ast.literal_eval(step[1:-1])] = describe(value)
            elif step.startswith("["):
                raise ValueError(f"a torch module has a member called {step[1:-1]}")
    return items


def is_state_dict(value: Description) -> bool:
    """Whether it is what a module's `state_dict()` returned, as a recipe's state often is."""
    metadata = member(value, "_metadata")
    return metadata is not None and paths.item("") in metadata.entries


def outermost(trail: LazyPath, start: Description) -> list[LazyPath]:
    """The modules from `start` down that have tensors and are no part of another.

    A product whose state is a state dict counts as a module. Where there is none, the other state
    dicts and the modules without tensors are given.
    """
    found = dict(_search(trail, start))
    modules = {value: module for value in found if (module := TorchModule.of(value))}
    trees = {value: _tree(module) for value, module in modules.items()}
    inner = {each.value for tree in trees.values() for each in tree[1:]}
    distinct = {each: found[each] for each in found if each.kind == "product" and each not in trees}
    for value, tree in trees.items():
        if value not in inner and any(map(_has_state, tree)):
            # Two wrappers of one module count once.
            core = next((each.value for each in tree if each.wrapped is None), value)
            distinct.setdefault(core, found[value])
    return [*distinct.values()] or [path for value, path in found.items() if value not in inner]


def _has_state(module: TorchModule) -> bool:
    """Unlike a loss or an activation. A quantized layer keeps its weights in an attribute."""
    return bool(module.tensors) or member(module.state, "_packed_params") is not None


def _search(trail: LazyPath, start: Description) -> Iterator[tuple[Description, LazyPath]]:
    """As `lookup.walk`, but it does not enter what it finds."""
    entered, pending = {start}, deque([(trail, start)])
    while pending:
        trail, holder = pending.popleft()
        if TorchModule.of(holder) or is_state_dict(holder):
            yield holder, trail
            continue
        for step, value in holder.members():
            if type(value.term) is Term and (found := describe(value)) not in entered:
                entered.add(found)
                pending.append((trail.then(step), found))


def _tree(top: TorchModule) -> list[TorchModule]:
    """It and its submodules, each once, the highest first."""
    tree, seen = [top], {top.value}
    for module in tree:
        for child in module.children.values():
            if child not in seen and (found := TorchModule.of(child)):
                seen.add(child)
                tree.append(found)
    return tree
