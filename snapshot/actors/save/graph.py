"""The nodes that a cut has gathered, as a graph from the root, and at last as a catalog."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from snapshot.actors import class_registry
from snapshot.actors.decorator_options import DecoratorOptions
from snapshot.actors.options import group_of, with_group, without_trial_credentials
from snapshot.actors.save.nodes import ROOT, ActorSpec, EncodedNode, Key, Link
from snapshot.codec.code.identity import ClassIdentity
from snapshot.core import paths, process_groups
from snapshot.core.catalog import Catalog, Kind, Node
from snapshot.errors import Problem
from snapshot.pipeline.sink import PartFuture
from snapshot.ray_compat import (
    gcs,
)

Located = TypeVar("Located", bound=Problem)

_NAME_TAKEN = "another actor class has this name too: give each its own __qualname__"
_SUPERSEDED = "a load would use a newer class of this name: give each its own __qualname__"


@dataclass(frozen=True)
class Reached:
    """A node, by the shortest way to it."""

    key: Key
    path: str
    target: Any
    holder: Key

    @property
    def kind(self) -> Kind:
        return self.key[0]


class NodeGraph:
    """The nodes that a cut has encoded so far, and the links between them."""

    def __init__(self, root: EncodedNode) -> None:
        self.encoded_nodes = {ROOT: root}

    def walk(self) -> list[Reached]:
        """Every node that those at hand lead to, breadth first."""
        reached = [Reached(ROOT, "", None, ROOT)]
        seen = {ROOT}
        for node in reached:
            for link in self._links(node.key):
                if link.key not in seen:
                    seen.add(link.key)
                    path = paths.join(node.path, link.path)
                    reached.append(Reached(link.key, path, link.target, node.key))
        return reached

    def _links(self, key: Key) -> Iterator[Link]:
        if encoded := self.encoded_nodes.get(key):
            yield from encoded.links
            if encoded.spec and (group := group_of(encoded.spec.options)):
                yield Link((Kind.PLACEMENT_GROUP, group), "")

    def name_problems(self, reached: list[Reached]) -> Iterator[Problem]:
        """Decorated classes that a load would take for each other."""
        for path, spec, newest in self._of_local_classes(reached):
            if spec.declaration and spec.identity and spec.identity.class_id != newest.class_id:
                yield Problem(path, spec.class_name, _NAME_TAKEN)

    def _superseded(self, reached: list[Reached]) -> Iterator[Problem]:
        """Plain actors whose class has been made again, with other values."""
        for path, spec, newest in self._of_local_classes(reached):
            if not spec.declaration and spec.identity and not spec.identity.looks_like(newest):
                yield Problem(path, spec.class_name, _SUPERSEDED)

    def _of_local_classes(
        self, reached: list[Reached]
    ) -> Iterator[tuple[str, ActorSpec, ClassIdentity]]:
        """Each with the class that a load in this process would use, or else the first one met."""
        known = functools.cache(class_registry.known)
        newest: dict[str, ClassIdentity] = {}
        for node in reached:
            encoded = self.encoded_nodes.get(node.key)
            if encoded and (spec := encoded.spec) and spec.identity:
                if spec.class_name not in newest:
                    found = known().get(spec.class_name)
                    newest[spec.class_name] = ClassIdentity.of(found) if found else spec.identity
                yield node.path, spec, newest[spec.class_name]

    def catalog(self, future_for: Callable[[Any], PartFuture]) -> tuple[Catalog, list[PartFuture]]:
        reached = self.walk()
        numbers = {node.key: number for number, node in enumerate(reached)}
        nodes: list[Node] = []
        futures: list[PartFuture] = []
        decorators = DecoratorOptions()
        for each in reached:
            encoded = self.encoded_nodes[each.key]
            kind = Kind.FAILED_REF if encoded.failed else each.kind
            links = tuple(numbers[link.key] for link in encoded.links)
            weak = tuple(place for place, link in enumerate(encoded.links) if link.weak)
            node = Node(kind, each.path, header=encoded.header, links=links, weak=weak)
            if kind not in (Kind.ACTOR_CLASS, Kind.PLACEMENT_GROUP):
                node = replace(node, part=len(futures))
                futures.append(future_for(encoded.payload))
            if spec := encoded.spec:
                options = without_trial_credentials(spec.options)
                if group := group_of(options):
                    options = with_group(options, numbers[Kind.PLACEMENT_GROUP, group])
                node = replace(
                    node,
                    class_name=spec.class_name,
                    options=options,
                    guarantee=spec.guarantee,
                    declared=spec.declaration.declared if spec.declaration else {},
                    settings=encoded.settings,
                )
            nodes.append(decorators.recorded(node, each.key[1]))
        notices = [
            n for each in reached for n in located(self.encoded_nodes[each.key].notices, each.path)
        ]
        return Catalog(tuple(nodes), tuple(self.losses(reached)), tuple(notices)), futures

    def live_nodes(self) -> dict[int, Any]:
        """By the catalog's numbers, the handles, placement groups and shared objects at hand."""
        links = [link for encoded in self.encoded_nodes.values() for link in encoded.links]
        targets = {link.key: link.target for link in links if link.target is not None}
        live = {}
        for number, node in enumerate(self.walk()):
            if node.kind is Kind.PLACEMENT_GROUP:
                live[number] = gcs.placement_group(bytes.fromhex(node.key[1]))
            elif node.kind in (Kind.ACTOR, Kind.SHARED) and node.key in targets:
                live[number] = targets[node.key]
        return live

    def losses(self, reached: list[Reached]) -> list[Problem]:
        encoded_nodes = ((self.encoded_nodes.get(node.key), node.path) for node in reached)
        own = [
            loss
            for encoded, path in encoded_nodes
            if encoded
            for loss in located(encoded.losses, path)
        ]
        return [*own, *self._superseded(reached), *self._partial_groups(reached)]

    def _partial_groups(self, reached: list[Reached]) -> Iterator[Problem]:
        encoded = (self.encoded_nodes.get(node.key) for node in reached)
        memberships = (each.settings.get(process_groups.KEY) if each else None for each in encoded)
        for group in process_groups.by_group(enumerate(memberships)):
            if not group.is_whole:
                reason = (
                    f"it is saved as {group.gap()}, so a load cannot join the group again: "
                    "save the handles of all the ranks together"
                )
                yield Problem(reached[group.first].path, "ActorHandle", reason)


def located(problems: list[Located], path: str) -> list[Located]:
    """A node's problems, with their paths from the root."""
    return [replace(problem, path=paths.join(path, problem.path)) for problem in problems]
