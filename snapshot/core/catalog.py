"""What a snapshot holds: the graph of its root, actors and other values that stand alone.

The catalog is the `contents` of a manifest. It is plain data, so reading it needs neither Ray
nor the user's code.
"""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, replace
from enum import StrEnum
from typing import Any, Self

from snapshot.core.notices import DROPPED_STATE
from snapshot.core.reseeding import with_reseed
from snapshot.errors import CorruptError, Notice, Problem


class Kind(StrEnum):
    """What a node stands for."""

    ROOT = "root"
    ACTOR = "actor"
    REF = "ref"
    """The value of an `ObjectRef`."""
    FAILED_REF = "failed-ref"
    """The error of an `ObjectRef`."""
    SHARED = "shared"
    """An object that several processes hold as one, such as shared memory."""
    BUFFER = "buffer"
    """The bytes of an array that lay in Ray's object store."""
    ACTOR_CLASS = "actor-class"
    PLACEMENT_GROUP = "placement-group"


@dataclass(frozen=True)
class Node:
    """One value that is saved apart from those that hold it."""

    kind: Kind
    path: str
    """The first path by which the save reached it; empty for the root."""
    part: int | None = None
    """The manifest's part that holds its state. Classes and placement groups have none."""
    header: Mapping[str, Any] = field(default_factory=dict)
    """The codec's description of that part."""
    links: tuple[int, ...] = ()
    """For each of the part's externals, in order, the number of its node."""
    weak: tuple[int, ...] = ()
    """The places in `links` of the handles that did not keep their actors alive."""
    class_name: str = ""
    """`module:QualifiedName`, for an actor or an actor class."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Ray's options for an actor, an actor class or a placement group, as plain data."""
    guarantee: str = ""
    """How an actor's state was captured."""
    declared: Mapping[str, Any] = field(default_factory=dict)
    """For a `@snapshot.actor`, its `transient`, `version` and `recover`."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """For the root and each actor, the record of its process: see `program/process.py`."""
    decorator: Mapping[str, Any] | None = None
    """For an actor, the Ray options of its class's decorator, if the saver could tell them."""


@dataclass(frozen=True)
class Catalog:
    """The nodes of one snapshot. Node 0 is the root."""

    nodes: tuple[Node, ...]
    losses: tuple[Problem, ...] = ()
    """State that the save warned it could not capture."""
    notices: tuple[Notice, ...] = ()
    loop: Mapping[str, Any] = field(default_factory=dict)
    """What the driver's loop needs to resume, beside the state."""
    durations: tuple[float, float] | None = None
    """The seconds that the save took up to its commit, and those for which its caller waited."""
    ranking: tuple[str, str] | None = None
    """The metadata key and the mode of the store's `keep_best`, by which `@best` goes."""

    @property
    def all_losses(self) -> tuple[Problem, ...]:
        """With the notices of state that an object's own pickling dropped."""
        return (*self.losses, *(each for each in self.notices if each.name == DROPPED_STATE))

    def reseeded(self, seed: int) -> Self:
        """Each decode of it gives every random generator a new stream."""
        nodes = tuple(replace(node, header=with_reseed(node.header, seed)) for node in self.nodes)
        return replace(self, nodes=nodes)

    def to_contents(self) -> dict[str, Any]:
        """As plain data. A population has equal headers and settings, so each is stored once."""
        numbers: dict[str, int] = {}
        headers: list[Mapping[str, Any]] = []
        records: dict[str, tuple[int, Mapping[str, Any]]] = {}
        nodes = []
        for node in self.nodes:
            number = numbers.setdefault(repr(node.header), len(headers))
            if number == len(headers):
                headers.append(node.header)
            record, _ = records.setdefault(repr(node.settings), (len(records), node.settings))
            nodes.append(
                {**vars(node), "kind": node.kind.value, "header": number, "settings": record}
            )
        return {
            "nodes": nodes,
            "headers": headers,
            "settings": [settings for _, settings in records.values()],
            "losses": list(map(astuple, self.losses)),
            "notices": list(map(astuple, self.notices)),
            "loop": dict(self.loop),
            "durations": self.durations,
            **({"ranking": self.ranking} if self.ranking else {}),
        }

    @classmethod
    def from_contents(cls, contents: Mapping[str, Any], parts: int) -> Self:
        """The inverse of `to_contents`, for a manifest with that many parts."""
        try:
            nodes = tuple(_node(fields, contents) for fields in contents["nodes"])
            losses = tuple(Problem(*map(str, loss)) for loss in contents["losses"])
            notices = tuple(map(_notice, contents.get("notices", ())))
            loop = dict(contents.get("loop", {}))
            times = contents.get("durations")
            durations = (float(times[0]), float(times[1])) if times else None
            rule = contents.get("ranking")
            ranking = (str(rule[0]), str(rule[1])) if rule else None
            whole = nodes[0].kind is Kind.ROOT and all(
                _fits(node, len(nodes), parts) for node in nodes
            )
        except (LookupError, TypeError, ValueError) as error:
            raise CorruptError(f"the manifest's catalog is malformed: {error!r}") from error
        if not whole:
            raise CorruptError("the manifest's catalog names a node or a part that is not there")
        return cls(nodes, losses, notices, loop, durations, ranking)


def _node(fields: Mapping[str, Any], contents: Mapping[str, Any]) -> Node:
    return Node(
        kind=Kind(fields["kind"]),
        path=str(fields["path"]),
        part=fields["part"],
        header=dict(contents["headers"][fields["header"]]),
        links=tuple(fields["links"]),
        weak=tuple(map(int, fields.get("weak", ()))),
        class_name=str(fields["class_name"]),
        options=dict(fields["options"]),
        guarantee=str(fields["guarantee"]),
        declared=dict(fields.get("declared", {})),
        settings=dict(contents["settings"][fields["settings"]]) if "settings" in fields else {},
        decorator=None if fields.get("decorator") is None else dict(fields["decorator"]),
    )


def _fits(node: Node, nodes: int, parts: int) -> bool:
    if not all(type(link) is int and 0 < link < nodes for link in node.links):
        return False
    if node.kind in (Kind.ACTOR_CLASS, Kind.PLACEMENT_GROUP):
        return node.part is None
    return type(node.part) is int and 0 <= node.part < parts


def _notice(fields: list[Any]) -> Notice:
    path, type_name, reason, name = map(str, fields[:4])
    return Notice(path, type_name, reason, name, bool(fields[4]))
