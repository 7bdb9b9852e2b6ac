"""Turns a policy that has just been evicted, the spare, into one that is stashed."""

from dataclasses import dataclass, replace
from typing import Any

from registry import products
from registry.arguments import Call
from registry.rules import Rule
from snapshot.codec import freeze
from snapshot.codec.spares import Spares
from snapshot.errors import RestoreError
from snapshot.population.policies.ownership import Parts
from snapshot.population.policies.stash import Stash
from snapshot.population.policies.survey import Survey


@dataclass(frozen=True)
class Spare:
    """Holds the map's only references to an evicted policy."""

    policy: Any
    structure: str | None
    seen: Survey | None


def pour(stash: Stash, spare: Spare) -> Any:
    """The stashed policy, normally in the spare. None if it has to be built after all."""
    seen, likeness = spare.seen, stash.likeness
    if seen and likeness and likeness.fits(seen):
        if not _is_free(spare, Parts(spare.policy)):
            return None
        likeness.impose(seen, stash.read())
        return spare.policy
    return _set_state(stash, spare) if products.state_rule(spare.policy) else None


def _set_state(stash: Stash, spare: Spare) -> Any:
    parts = Parts(spare.policy)
    if not _is_free(spare, parts):
        return None
    for tensor in parts.tensors:
        if tensor.is_leaf:
            tensor.grad = None  # A state holds no gradients, and a new policy would have none.
    offer = _Offer(spare.policy)
    try:
        policy = stash.thaw(reuse=Spares([spare.policy], offer.take))
    except RestoreError:
        return None  # The spare only looked alike. Any other fault recurs in the build.
    if not offer.taken:
        return policy
    fitted = policy is spare.policy and (offer.same_arguments or stash.looks_like(policy))
    return policy if fitted else None


def _is_free(spare: Spare, parts: Parts) -> bool:
    if any(tensor.is_inference() for tensor in parts.tensors):
        return False  # The next policy could not be trained in it.
    surveyed = [] if spare.seen is None else [spare.seen.containers, spare.seen.leaves]
    own = [spare.policy]  # Counts twice: for its own reference, and for that of `spare`.
    return not parts.are_held_elsewhere([own, own, *surveyed])


class _Offer:
    """Gives the decoder the spare, in place of a new object from the spare's own rule."""

    def __init__(self, spare: object) -> None:
        self.taken = False
        self.same_arguments = True
        """If not, a factory might have left more behind than `set_state` overwrites."""
        self._spare = spare

    def take(
        self, spare: object, rule: Rule, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> bool:
        origin = products.origin_of(self._spare)
        own_rule = products.state_rule(self._spare) if origin is None else origin.recipe
        if self.taken or own_rule is None or rule.key != own_rule.key:
            return False
        self.taken = True
        if origin is not None and not _are_equal(origin.call, call := Call.record(args, kwargs)):
            self.same_arguments = False
            products.tracked[id(self._spare)] = replace(origin, call=call)
        return True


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
