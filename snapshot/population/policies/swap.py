"""Overwrites a policy that has just been evicted with one that is stashed."""

from dataclasses import dataclass
from typing import Any

from registry import products
from registry.arguments import Call
from registry.rules import Rule
from snapshot.codec import freeze
from snapshot.codec.spares import Spares
from snapshot.errors import RestoreError
from snapshot.population.policies.fastpath.structure import Scan
from snapshot.population.policies.ownership import ReachableObjects
from snapshot.population.policies.stash import Stash


@dataclass(frozen=True)
class EvictedPolicy:
    """Holds the map's only references to a policy that it has just stashed."""

    policy: Any
    weight_shapes: str | None
    scan: Scan | None
    """None unless the policy is eligible for the fast path."""


def swap_into(evicted: EvictedPolicy, stash: Stash) -> Any:
    """The stashed policy, normally in the evicted object. None if it has to be built after all."""
    scan, digest = evicted.scan, stash.digest
    if scan and digest and digest.fits(scan):
        if not _is_free(evicted, ReachableObjects(evicted.policy)):
            return None
        digest.overwrite(scan, stash.read())
        return evicted.policy
    return _set_state(evicted, stash) if products.state_rule(evicted.policy) else None


def _set_state(evicted: EvictedPolicy, stash: Stash) -> Any:
    """Decode the stash, with the evicted policy in place of a new object from the same rule."""
    objects = ReachableObjects(evicted.policy)
    if not _is_free(evicted, objects):
        return None
    objects.clear_gradients()  # A state holds none, and a new policy would have none.
    origin = products.origin_of(evicted.policy)
    own_rule = products.state_rule(evicted.policy) if origin is None else origin.recipe
    call: Call | None = None

    def fits(_: object, rule: Rule, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        nonlocal call
        if own_rule is None or rule.key != own_rule.key:
            return False
        return origin is None or _are_equal(origin.call, call := Call.record(args, kwargs))

    spares = Spares([evicted.policy], fits)
    try:
        policy = stash.thaw(reuse=spares)
    except RestoreError:
        return None  # The state did not suit this object. Any other fault recurs in the build.
    if spares.unused:
        return policy
    # `fits` saw the arguments rewound to the call. The stash may hold later changes to them.
    if origin and call and call.contents and not _are_equal(origin.call, call):
        return None
    return policy if policy is evicted.policy else None


def _is_free(evicted: EvictedPolicy, objects: ReachableObjects) -> bool:
    scanned = [] if evicted.scan is None else [evicted.scan.containers, evicted.scan.leaves]
    own = [evicted.policy]  # Counts twice: for its own reference, and for that of `evicted`.
    return objects.can_be_overwritten([own, own, *scanned])


def _are_equal(first: Call, second: Call) -> bool:
    """By their encodings, since arguments need have no `==`."""
    own, other = (
        freeze((call.args, call.kwargs, call.contents), strict=False, share=True)
        for call in (first, second)
    )
    return (
        not own.problems
        and [*map(id, own.externals)] == [*map(id, other.externals)]
        and own.reader.sizes == other.reader.sizes
        and all(own.reader.blob(i) == other.reader.blob(i) for i in range(len(own.reader.sizes)))
    )
