"""The globals and class attributes of a process as they were before its run began.

What differs from the baseline at a save is state. What does not is code, and today's value wins.
"""

import builtins
import sys
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from registry import index, rng
from registry.declarations import declaration_of
from snapshot.codec.code.names import MAIN
from snapshot.codec.interpreter import collector_paused
from snapshot.core.holdings import SCALARS
from snapshot.core.program_names import ProgramName
from snapshot.program import assignments, exclusions, import_hook, owners, users_code
from snapshot.program.watch import Watch
from snapshot.ray_compat import worker_process


class Unverified(NamedTuple):
    """A value that an actor cannot tell from code, so the driver compares it with its own."""

    name: ProgramName
    digest: bytes
    is_state_if_unknown: bool


class Baseline:
    """Watches the user's modules and classes, and the classes of most libraries.

    Args:
        actor: The instance, in an actor's process.
        late: The run has begun already, as in a plain actor at its first save.
        frame: The frame of the loop. The globals that it assigns are not program state.
        variables_are_saved: `store.range` saves that frame's own variables as the root instead.
    """

    @collector_paused()
    def __init__(
        self,
        *,
        actor: object = None,
        late: bool = False,
        frame: FrameType | None = None,
        variables_are_saved: bool = False,
    ) -> None:
        self.watches: dict[str, Watch] = {}
        self.unverified: set[Unverified] = set()
        self.patterns: Collection[str] = ()
        """The saver's exclusions, beside those of this process."""
        self.saved_types: set[type] = set()
        """Those whose instances the latest save met."""
        self._by_subject: dict[int, Watch] = {}
        self._users: list[Watch] = []
        self._late_libraries: set[Watch] = set()
        self._frame_names: dict[int, set[str]] = {}
        self._unwatched: object = None
        self._lock = threading.RLock()
        self._late, self._actor_type = late, type(actor)
        self._received = len(worker_process.received_classes())
        if frame and variables_are_saved and frame.f_code.co_name == "<module>":
            self._unwatched = frame.f_globals
        elif frame and not variables_are_saved:
            self.leave_to(frame)
        index.wake()
        if not self.is_off:
            for name, module in list(sys.modules.items()):
                if type(name) is str and users_code.is_watched(name):
                    self.watch_module(module)
            self.watch(owners.received(self._actor_type))
            import_hook.listen(self)
        self._late = False

    @property
    def is_off(self) -> bool:
        return "*" in exclusions.patterns or "*" in self.patterns

    def watch_module(self, module: object) -> None:
        # Not a subclass: a lazy module imports itself when it is touched.
        if type(module) is ModuleType:
            self.watch(owners.of_module(vars(module)))

    def watch(self, found: Iterable[owners.Owner]) -> None:
        """Take the baseline of those that have none. A redefined class takes its key over."""
        with self._lock, suppress(Exception):  # A library's odd class must not stop an import.
            for owner in found:
                if id(owner.subject) in self._by_subject or owner.subject is self._unwatched:
                    continue
                if owner.is_copy and owner.key in self.watches:
                    continue
                watch = Watch(owner, self._frame_names.get(id(owner.subject), ()))
                self.watches[owner.key] = self._by_subject[id(owner.subject)] = watch
                if owner.is_users:
                    self._users.append(watch)
                    if self._late or owner.is_copy:
                        self.unverified.update(self._unverified(watch, self._late))
                elif self._late:
                    self._late_libraries.add(watch)

    def refresh(self) -> None:
        """Watch what has been defined in the main script since, or has come to this worker."""
        if worker_process.is_worker():
            if len(classes := worker_process.received_classes()) != self._received:
                self._received, self._late = len(classes), True
                self.watch(owners.received(self._actor_type))
                self._late = False
        elif not self.is_off:
            self.watch(owners.defined_in(MAIN, vars(sys.modules[MAIN])))

    def leave_to(self, frame: FrameType) -> set[str]:
        """Pass over the globals that this frame has yet to assign, unless a function does too.

        Returns those that an earlier call passed over, and that the frame is done assigning.
        """
        space, code = frame.f_globals, frame.f_code
        codes = [code, *(function.__code__ for function in owners.functions_in(space.values()))]
        own = assignments.still_to_come(frame) - assignments.by_functions(codes, but=[code]).names
        passed_over = self._frame_names.setdefault(id(space), set())
        passed_over.update(own)
        return passed_over - own

    def relevant(self, types: Iterable[type] = ()) -> list[Watch]:
        """The user's own, and the libraries' classes among `types` and their bases."""
        bases = {id(base) for cls in types for base in cls.__mro__}
        of_libraries = (self._by_subject[key] for key in bases & self._by_subject.keys())
        found = (
            *self._users,
            *sorted((w for w in of_libraries if not w.owner.is_users), key=lambda w: w.owner.key),
        )
        return [watch for watch in found if self.watches[watch.owner.key] is watch]

    def differing(self, watch: Watch) -> set[str]:
        """The names that have changed, and are not state yet."""
        owner = watch.owner
        names = watch.differing(self._passed_over(watch))
        if flags := {name for name in names if owner.members().get(name) is True}:
            # The set-up that such a flag guards has to run again in a new process.
            watch.rebase(guards := flags & watch.assignments().guards)
            names -= guards
        if names and owner.key == MAIN and _is_interactive():
            names = {
                name
                for name in names
                if name in watch.fingerprints or name in watch.assignments().names
            }
        return names

    def changed(self, types: Iterable[type]) -> Iterator[tuple[Watch, str]]:
        """All the state that a save of instances of these types takes along."""
        self.saved_types = set(types)
        for watch in self.relevant(self.saved_types):
            if watch in self._late_libraries:
                self._late_libraries.remove(watch)
                self.unverified.update(self._unverified(watch, late=True))
            if watch.is_untouched():
                continue
            watch.state |= self.differing(watch)
            if watch.state:
                passed_over = self._passed_over(watch)
                yield from (
                    (watch, name) for name in sorted(watch.state) if name not in passed_over
                )

    def state(self) -> dict[ProgramName, object]:
        """The names that are known to have changed, with what they hold now."""
        watches = [watch for watch in list(self.watches.values()) if watch.state]
        return {
            ProgramName(w.owner.key, n): w.owner.members().get(n) for w in watches for n in w.state
        }

    def _passed_over(self, watch: Watch) -> "_PassedOver":
        return _PassedOver(watch.owner, self._frame_names, (*exclusions.patterns, *self.patterns))

    def is_excluded(self, watch: Watch, name: str) -> bool:
        return name in self._passed_over(watch)

    def watch_of(self, subject: object) -> Watch | None:
        return self._by_subject.get(id(subject))

    def namespaces(self) -> dict[int, str]:
        """By the `id` of each dict of globals in which the user's functions run, its key."""
        found = {id(w.owner.subject): w.owner.key for w in self._users if w.owner.is_namespace}
        return found if self._unwatched is None else found | {id(self._unwatched): MAIN}

    def namespace(self, key: str) -> dict[str, Any] | None:
        if key == MAIN and not worker_process.is_worker():
            return vars(sys.modules[MAIN])
        return self.watches[key].owner.subject if key in self.watches else None

    def mark_as_state(self, found: Collection[Unverified]) -> None:
        """Those that the driver found unlike its own."""
        for each in self.unverified.intersection(found):
            self.watches[each.name.owner].state.add(each.name.name)
            self.unverified.remove(each)

    def _unverified(self, watch: Watch, late: bool) -> Iterator[Unverified]:
        """A copy may have left the driver after a change. A late baseline may follow one."""
        owner = watch.owner
        is_rays = owner.key.endswith(("@actor", "@remote"))
        assigned, _, guards = watch.assignments() if late else assignments.by_functions(())
        for name in (*watch.fixed, *watch.fingerprints):
            value = owner.members().get(name)
            if (
                not owner.may_hold_state(name)
                or (value is True and name in guards)
                or (name in watch.fixed and type(value) not in (*SCALARS, tuple, frozenset))
            ):
                continue
            likely = name in assigned or rng.is_rng(value) or type(value).__name__ == "count"
            # Each process computes its own constants at import, such as its host's name.
            if owner.is_copy or likely or name in watch.fingerprints:
                unseen = likely or is_rays or (owner.is_users and not owner.is_copy)
                yield Unverified(
                    ProgramName(owner.key, name),
                    watch.digest_of(name) or b"",
                    late and unseen,
                )


class _PassedOver:
    """The names of one owner that are never program state."""

    def __init__(
        self, owner: owners.Owner, frame_names: Mapping[int, set[str]], patterns: Collection[str]
    ) -> None:
        self._owner, self._patterns = owner, patterns
        self._frame_names = frame_names.get(id(owner.subject), ())

    def __contains__(self, name: Any) -> bool:
        owner = self._owner
        if name in self._frame_names or (owner.key == MAIN and is_the_shells(name)):
            return True
        if isinstance(owner.subject, type) and name in declaration_of(owner.subject).transient:
            return True
        return bool(self._patterns) and exclusions.is_excluded(
            ProgramName(owner.key, name), self._patterns
        )


def _is_interactive() -> bool:
    """Then later cells assign globals, and no frame shows which."""
    return not hasattr(sys.modules[MAIN], "__file__") or hasattr(builtins, "get_ipython")


def is_the_shells(name: str) -> bool:
    """Whether IPython keeps its own history under this name."""
    shell = getattr(builtins, "get_ipython", lambda: None)()
    return shell is not None and (name in shell.user_ns_hidden or name.strip("_i0123456789") == "")
