"""The public class."""

import sys
import threading
from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterator, MutableMapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

from registry import Registrar
from snapshot.codec import Frozen, freeze
from snapshot.core.deadline import DEFAULT_TIMEOUT
from snapshot.core.validate import whole
from snapshot.errors import BusyError
from snapshot.population.policies.fastpath.eligible import scan_if_eligible
from snapshot.population.policies.fastpath.template import note_use
from snapshot.population.policies.ownership import ReachableObjects
from snapshot.population.policies.stash import Stash, StashExporter
from snapshot.population.policies.swap import EvictedPolicy, swap_into

Key = TypeVar("Key", bound=Hashable)
Policy = TypeVar("Policy")

_WORKING_STATE = ("_stashes", "_built", "_pins", "_lock")


class PolicyMap(MutableMapping[Key, Policy]):
    """A mapping that keeps at most `capacity` policies built, and the rest in Ray's object store.

    A fetch or an insertion may evict the least recently used policy. That object is then no longer
    the map's, and changes to it are lost: fetch a policy anew for each use, or hold it `pinned`.

    With `swappable`, a fetch overwrites the policy that it evicts in place of building one, where
    the two are alike and nothing else refers to the evicted one.
    """

    def __init__(self, capacity: int, *, swappable: bool = False) -> None:
        self.capacity = whole("capacity", capacity, least=1)
        self.swappable = bool(swappable)
        self._start_empty()

    def _start_empty(self) -> None:
        # Every key, in order of insertion. A built policy keeps its stash in case it stays true.
        self._stashes: dict[Key, Stash | None] = {}
        self._built: OrderedDict[Key, Policy] = OrderedDict()  # Least recently used first.
        self._pins: Counter[Key] = Counter()
        self._lock = threading.RLock()

    def __getitem__(self, key: Key) -> Policy:
        with self._locked():
            stash = self._stashes[key]
            if stash is not None and key not in self._built:
                with _outside_inference_mode():
                    self._built[key] = self._fetch(stash)
            self._built.move_to_end(key)
            return self._built[key]

    def __setitem__(self, key: Key, policy: Policy) -> None:
        with self._locked():
            if key not in self._built:
                self._make_room()
            if key not in self._built or self._built[key] is not policy:
                self._refuse_if_pinned(key)
                self._stashes[key] = None
            self._built[key] = policy
            self._built.move_to_end(key)

    def __delitem__(self, key: Key) -> None:
        with self._locked():
            self._refuse_if_pinned(key)
            del self._stashes[key]
            self._built.pop(key, None)

    def __contains__(self, key: object) -> bool:
        return key in self._stashes

    def __iter__(self) -> Iterator[Key]:
        return iter(self._stashes)

    def __len__(self) -> int:
        return len(self._stashes)

    def __repr__(self) -> str:
        return f"<PolicyMap of {len(self)} policies, {len(self._built)} of {self.capacity} built>"

    def get(self, key: Key, default: Any = None) -> Any:
        # The inherited one would take a KeyError from inside a policy's rebuild for a missing key.
        return self[key] if key in self._stashes else default

    def clear(self) -> None:
        with self._locked():
            for key in self._pins:
                self._refuse_if_pinned(key)
            self._stashes.clear()
            self._built.clear()

    @contextmanager
    def pinned(self, key: Key) -> Iterator[Policy]:
        """Keep a policy built, and the same object, for the length of a `with` block."""
        with self._locked():
            policy = self[key]
            self._pins[key] += 1
        try:
            yield policy
        finally:
            with self._locked():
                self._pins -= Counter([key])

    def _fetch(self, stash: Stash) -> Policy:
        evicted = self._make_room()
        policy = None
        if self.swappable and evicted and evicted.weight_shapes == stash.weight_shapes:
            policy = swap_into(evicted, stash)
            if policy is evicted.policy:
                return policy
        del evicted  # So that its memory is free before the next policy needs some.
        return stash.build() if policy is None else policy

    def _make_room(self) -> EvictedPolicy | None:
        evicted = None
        while len(self._built) >= self.capacity:
            evicted = self._evict(self._least_recent())
        return evicted

    def _least_recent(self) -> Key:
        for key in self._built:
            if key not in self._pins:
                return key
        raise RuntimeError(
            f"the PolicyMap has no room, as all that it has built are pinned: {list(self._pins)}. "
            "Pin fewer at once, or raise its capacity"
        )

    def _evict(self, key: Key) -> EvictedPolicy:
        policy, stash = self._built[key], self._stashes[key]
        scan = scan_if_eligible(policy)
        if scan is not None:
            note_use(policy, scan)
        if stash is None or not stash.holds(scan):
            old = stash
            fits = old and old.digest and scan and old.digest.fits(scan)
            shapes = old.weight_shapes if old and fits else None
            if shapes is None and self.swappable:
                shapes = ReachableObjects(policy).weight_shapes()
            stash = self._stashes[key] = Stash.of(key, policy, scan, shapes)
            # An ineligible policy gets no digest, whatever its rules decode it to.
            stash.digest_is_final = scan is None or (old is not None and old.digest_is_final)
        del self._built[key]
        return EvictedPolicy(policy, stash.weight_shapes, scan)

    def _refuse_if_pinned(self, key: Key) -> None:
        if key in self._pins:
            raise RuntimeError(f"policy {key!r} is pinned, and cannot be replaced or removed")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        if not self._lock.acquire(timeout=DEFAULT_TIMEOUT):
            raise BusyError(f"another thread has held the PolicyMap for {DEFAULT_TIMEOUT:g} s")
        try:
            yield
        finally:
            self._lock.release()

    def __reduce__(self) -> tuple[Any, ...]:
        """By value, through the codec: Ray's own pickling would make the arrays read-only."""
        return Frozen.thaw, (freeze(self, share=True),)

    def _get_state(self) -> dict[str, Any]:
        with self._locked():
            exporter = StashExporter()
            stashed = {k: s for k, s in self._stashes.items() if s and k not in self._built}
            return {
                "attributes": {k: v for k, v in vars(self).items() if k not in _WORKING_STATE},
                "policies": {
                    key: exporter.frozen(stashed[key]) if key in stashed else self._built[key]
                    for key in self._stashes
                },
                "built": list(self._built),
                # The format has a pair for each stash. Its second item is unused.
                "traits": [(stash.weight_shapes, None) for stash in stashed.values()],
            }

    def _set_state(self, state: dict[str, Any]) -> None:
        policies, traits = state["policies"], iter(state["traits"])
        vars(self).update(state["attributes"])
        self._start_empty()
        self._built.update((key, policies[key]) for key in state["built"])
        for key, policy in policies.items():
            self._stashes[key] = None if key in self._built else Stash(policy, next(traits)[0])


def _outside_inference_mode() -> AbstractContextManager[object]:
    """A tensor that is made in torch's inference mode can never be trained."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.is_inference_mode_enabled():
        return nullcontext()
    return torch.inference_mode(False)


Registrar("snapshot.population").adapter(
    PolicyMap,
    get_state=PolicyMap._get_state,
    allocate=object.__new__,
    set_state=PolicyMap._set_state,
    subclasses=True,
)
