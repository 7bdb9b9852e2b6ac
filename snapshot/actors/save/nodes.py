"""One encoded value of the graph, and the links by which it leads to others."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import ray
from ray.actor import ActorClass, ActorHandle
from ray.util.placement_group import PlacementGroup

from snapshot import codec
from snapshot.actors import class_registry
from snapshot.actors.options import to_plain
from snapshot.codec.code.identity import ClassIdentity
from snapshot.codec.memory.object_store import ObjectStoreBuffer
from snapshot.core.catalog import Kind
from snapshot.errors import Notice, Problem
from snapshot.program import saving
from snapshot.program.baseline import Baseline, Unverified
from snapshot.ray_compat import (
    actor_creation,
    actor_handles,
    if_imported,
)

Key = tuple[Kind, Any]
"""Names one node of the graph, whichever process speaks of it."""
ROOT: Key = (Kind.ROOT, None)

HELD = (Kind.SHARED, Kind.BUFFER)
"""The kinds of node that one of their holders captures for all."""

_EXTERNAL_TYPES = (ActorHandle, ray.ObjectRef, ActorClass, PlacementGroup, ray.ObjectRefGenerator)


@dataclass(frozen=True)
class Link:
    """A reference from one node to another."""

    key: Key
    path: str
    """From the node that holds it."""
    target: Any = None
    """The handle, the ref or the shared object; for a class, its `ActorSpec`."""
    weak: bool = False


@dataclass(frozen=True)
class ActorSpec:
    """What a restore must know of an actor or an actor class, apart from state."""

    class_name: str
    options: dict[str, Any]
    guarantee: str
    declaration: class_registry.ActorDeclaration | None
    identity: ClassIdentity | None = None
    """For a class that was made inside a function, where others may share its name."""

    @classmethod
    def of(cls, name: str, subject: object, *details: Any) -> Self:
        identity = ClassIdentity.of(subject) if "<locals>" in name else None
        return replace(cls(name, *details), identity=identity)


@dataclass
class EncodedNode:
    """The encoded state of the root, an actor, a ref's value or a shared object."""

    header: dict[str, Any] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    losses: list[Problem] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    payload: Any = None
    """A list of blobs, until a sink or the store has taken them and given something in return."""
    spec: ActorSpec | None = None
    failed: bool = False
    """It holds the error of a ref, in place of a value."""
    claims: frozenset["codec.NameClaim"] = frozenset()
    unverified: frozenset[Unverified] = frozenset()
    settings: dict[str, Any] = field(default_factory=dict)
    set_aside: frozenset[bytes] = frozenset()
    """For an actor, the ids of those that it holds, be they saved or left out on purpose."""


def encode_node(
    value: object, baseline: Baseline | None = None, *, is_held: bool = False, **options: Any
) -> EncodedNode:
    """A value of one of the `HELD` kinds keeps its arrays. The options are `codec.encode`'s."""
    types = (*_EXTERNAL_TYPES, *if_imported.client_handle_types())
    types += () if is_held else (ObjectStoreBuffer,)
    encoded = saving.encode(value, baseline, external_types=types, share=True, **options)
    node = EncodedNode(
        encoded.header,
        [],
        list(encoded.problems),
        list(encoded.losses),
        encoded.notices,
        encoded.blobs,
    )
    node.claims = encoded.claims
    paths = encoded.external_paths()
    for external, path in zip(encoded.externals, paths, strict=True):
        if reason := _refusal(external):
            node.problems.append(Problem(path, type(external).__name__, reason))
        else:
            node.links.append(_link(external, path))
    return node


def encode_own_node(value: object, **options: Any) -> EncodedNode:
    """For the saving process. If that is a worker, it has nobody to check its names but itself."""
    by_value: frozenset[codec.NameClaim] = frozenset()
    while True:
        node = encode_node(value, by_value=by_value, **options)
        if not (refuted := codec.refuted(node.claims) - by_value):
            return node
        by_value |= refuted


def _refusal(external: object) -> str | None:
    if isinstance(external, if_imported.client_handle_types()) or (
        isinstance(external, PlacementGroup) and if_imported.uses_client()
    ):
        return if_imported.CLIENT
    if isinstance(external, ray.ObjectRefGenerator):
        return "a stream of results cannot be resumed: read it into a list, or make it transient"
    if isinstance(external, ActorHandle | ray.ObjectRef) and not ray.is_initialized():
        return "its cluster has been shut down: save before ray.shutdown()"
    if isinstance(external, ActorHandle | ray.ObjectRef) and if_imported.is_forked_from_ray():
        return if_imported.FORKED
    if isinstance(external, ActorHandle):
        if not actor_handles.is_python_actor(external):
            return "only Python actors can be saved: list it in transient="
        if not actor_handles.of_this_cluster(external):
            return "it belongs to an earlier cluster: load the actor from a snapshot"
    return None


def _link(external: Any, path: str) -> Link:
    if isinstance(external, ActorHandle):
        return Link(
            (Kind.ACTOR, actor_handles.actor_id(external)),
            path,
            external,
            actor_handles.is_weak(external),
        )
    if isinstance(external, ray.ObjectRef):
        return Link((Kind.REF, external.binary()), path, external)
    if isinstance(external, PlacementGroup):
        return Link((Kind.PLACEMENT_GROUP, external.id.hex()), path)
    if isinstance(external, ActorClass):
        name, options = (
            class_registry.name_of(external),
            to_plain(actor_creation.default_options(external)),
        )
        spec = ActorSpec.of(name, external, options, "", class_registry.actor_declaration(external))
        return Link((Kind.ACTOR_CLASS, repr(spec)), path, spec)
    kind = Kind.BUFFER if isinstance(external, ObjectStoreBuffer) else Kind.SHARED
    return Link((kind, external.identity), path, external.value)
