"""The pieces that a cut has gathered, as a graph from the root, and at last as a catalog."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from snapshot.actors import classes, internals
from snapshot.actors.cut.pieces import ROOT, Key, Link, Piece
from snapshot.actors.editions import Edition
from snapshot.actors.options import group_of, with_group
from snapshot.catalog import Catalog, Kind, Node
from snapshot.codec import paths
from snapshot.errors import Problem
from snapshot.sinks import Slot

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


class Graph:
    def __init__(self, root: Piece) -> None:
        self.pieces = {ROOT: root}

    def walk(self) -> list[Reached]:
        """Every node that the pieces at hand lead to, breadth first."""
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
        if piece := self.pieces.get(key):
            yield from piece.links
            if piece.portrait and (group := group_of(piece.portrait.options)):
                yield Link((Kind.PLACEMENT_GROUP, group), "")

    def name_problems(self, reached: list[Reached]) -> Iterator[Problem]:
        """Classes that a load would take for each other."""
        tokens = classes.registered_tokens()
        for node in reached:
            piece = self.pieces.get(node.key)
            if piece is None or piece.portrait is None:
                continue
            name, traits = piece.portrait.class_name, piece.portrait.traits
            if (
                traits
                and "<locals>" in name
                and tokens.setdefault(name, traits.token) != traits.token
            ):
                reason = "another actor class has this name too: give each its own __qualname__"
                yield Problem(node.path, name, reason)

    def catalog(self, slot_for: Callable[[Any], Slot]) -> tuple[Catalog, list[Slot]]:
        reached = self.walk()
        numbers = {node.key: number for number, node in enumerate(reached)}
        nodes: list[Node] = []
        slots: list[Slot] = []
        for each in reached:
            piece = self.pieces[each.key]
            kind = Kind.FAILED_REF if piece.failed else each.kind
            links = tuple(numbers[link.key] for link in piece.links)
            weak = tuple(place for place, link in enumerate(piece.links) if link.weak)
            node = Node(kind, each.path, header=piece.header, links=links, weak=weak)
            if kind not in (Kind.ACTOR_CLASS, Kind.PLACEMENT_GROUP):
                node = replace(node, part=len(slots))
                slots.append(slot_for(piece.payload))
            if portrait := piece.portrait:
                options = portrait.options
                if group := group_of(options):
                    options = with_group(options, numbers[Kind.PLACEMENT_GROUP, group])
                node = replace(
                    node,
                    class_name=portrait.class_name,
                    options=options,
                    guarantee=portrait.guarantee,
                    declared=portrait.traits.declared if portrait.traits else {},
                )
            nodes.append(node)
        return Catalog(tuple(nodes), tuple(self.losses(reached))), slots

    def live_nodes(self) -> dict[int, Any]:
        """By the catalog's numbers, the handles, placement groups and shared objects at hand."""
        links = [link for piece in self.pieces.values() for link in piece.links]
        targets = {link.key: link.target for link in links if link.target is not None}
        live = {}
        for number, node in enumerate(self.walk()):
            if node.kind is Kind.PLACEMENT_GROUP:
                live[number] = internals.placement_group(bytes.fromhex(node.key[1]))
            elif node.kind in (Kind.ACTOR, Kind.SHARED) and node.key in targets:
                live[number] = targets[node.key]
        return live

    def losses(self, reached: list[Reached]) -> list[Problem]:
        pieces = ((self.pieces.get(node.key), node.path) for node in reached)
        own = [loss for piece, path in pieces if piece for loss in located(piece.losses, path)]
        return [*own, *self._superseded(reached)]

    def _superseded(self, reached: list[Reached]) -> Iterator[Problem]:
        """Plain actors whose class has been made again, with other values."""
        local = [
            (node.path, portrait.class_name, portrait.edition)
            for node in reached
            if (piece := self.pieces.get(node.key))
            and (portrait := piece.portrait)
            and portrait.edition
        ]
        if not local:
            return
        known, used = classes.known(), {name for _, name, _ in local}
        newest = {name: Edition.of(known[name]) for name in used & known.keys()}
        for path, name, edition in local:
            if name in newest and not edition.is_like(newest[name]):
                yield Problem(path, name, _SUPERSEDED)


def located(problems: list[Problem], path: str) -> list[Problem]:
    """A piece's problems, with their paths from the root."""
    return [replace(problem, path=paths.join(path, problem.path)) for problem in problems]
