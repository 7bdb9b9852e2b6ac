"""Decodes a root together with the program state of its process, and puts that state back."""

import importlib
from collections.abc import Collection, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

from snapshot import codec
from snapshot.codec.origins import Place
from snapshot.codec.program_section import ProgramNameError, ProgramRequest
from snapshot.codec.types.instance_state import emptied
from snapshot.core.holdings import SCALARS
from snapshot.core.program_names import DELETED, STATE, UNSAVED, ProgramName, program_roles
from snapshot.errors import Notice
from snapshot.program import rollback
from snapshot.program.baseline import Baseline
from snapshot.program.fingerprint import fingerprint
from snapshot.program.origins import Pairing
from snapshot.program.rollback import CHANGED
from snapshot.program.saving import notice
from snapshot.program.undo import SavedContents
from snapshot.program.watch import Watch
from snapshot.storage.blobs import Reader


@dataclass
class Destination:
    """What a decode fills in this process, besides making new objects."""

    baseline: Baseline | None = None
    """Without one, the program state is left alone."""
    root: object = None
    """The object that is overwritten with the root."""
    instance: Any = None
    """Takes the state of a snapshot's root that was saved without its class."""
    kept_attributes: Mapping[str, object] = field(default_factory=dict)
    """What `instance` has after the decode, whatever the snapshot holds."""
    classes: Collection[type] = ()
    is_fresh: bool = False
    """The root has only just been set up, so any of its actors may be refilled or ended."""
    protected: Collection[int] = ()
    """As for `codec.Overwrite`."""
    pairing: Pairing = field(default_factory=Pairing)
    loaded_origins: Mapping[Place, object] = field(default_factory=dict)
    """After the decode, what has become of the objects of `pairing`."""
    survivors: dict[int, Any] | None = None
    """In a rollback, the live actors and groups to keep, by node. It gains those that are new."""
    notices: list[Notice] = field(default_factory=list)
    homeless: dict[ProgramName, object] = field(default_factory=dict)
    """State whose class or function the program has not defined yet."""
    touched: bool = False
    """Whether the root, or an actor that it holds, may have been changed."""

    def decode(
        self, reader: Reader, header: Mapping[str, Any], bindings: codec.Bindings, **options: Any
    ) -> codec.Decoded:
        """As `codec.decode`. Program state that cannot be rebuilt is left out, with a notice."""
        baseline = None if self.baseline is None or self.baseline.is_off else self.baseline
        in_place = options.get("into") is not None
        if baseline and in_place and self.root is not None:
            self.notices += rollback.roll_back(baseline, header, remedy="load without into=")
        if self.instance is not None:
            options["into"], in_place = self.instance, True
        saved = _SavedState(baseline, header, bindings) if baseline else None
        while True:
            today = saved.today() if saved else {}
            before = list(map(SavedContents, today.values()))
            overwrite = None
            if today or self.root is not None:
                constants = saved.constants() if saved else {}
                overwrite = codec.Overwrite(
                    self.root,
                    today,
                    in_place=in_place,
                    protected={*self.protected, *constants},
                    origins=self.pairing.objects,
                    replaced=self.pairing.replaced,
                    classes=self.classes,
                )
            self.touched |= self.root is not None
            try:
                with emptied(self.root) if in_place and self.root is not None else nullcontext():
                    request = saved.request() if saved else None
                    decoded = codec.decode(
                        reader, header, bindings, overwrite=overwrite, program=request, **options
                    )
            except BaseException as error:
                for contents in before:
                    contents.put_back()
                if not (saved and isinstance(error, ProgramNameError)):
                    raise
                self.notices += saved.give_up(error)
            else:
                if self.pairing.objects:
                    self.loaded_origins = decoded.origins
                if self.kept_attributes:
                    vars(self.instance).update(self.kept_attributes)
                if saved:
                    self.homeless = saved.assign(decoded)
                return decoded

    def settle_homeless(self) -> list[Notice]:
        """Give state to what has been defined since the decode, and report the rest."""
        notices = []
        for name, value in self.homeless.items():
            assert self.baseline is not None
            if watch := self.baseline.watches.get(name.owner):
                watch.owner.assign(name.name, value)
                watch.state.add(name.name)
            else:
                notices.append(
                    notice(
                        name,
                        "is not restored: the current code has no such owner. Give it renames=",
                    )
                )
        self.homeless = {}
        return notices


class _SavedState:
    """The names in one header, and what they stand for in this process."""

    def __init__(
        self, baseline: Baseline, header: Mapping[str, Any], bindings: codec.Bindings
    ) -> None:
        self._baseline = baseline
        self._roles = program_roles(header)
        self._watches = {
            key: self._find(key, bindings) for key in {name.owner for name in self._roles}
        }
        self._wanted = [name for name in self._roles if self._is_wanted(name)]

    def _find(self, key: str, bindings: codec.Bindings) -> Watch | None:
        baseline = self._baseline
        if key not in baseline.watches and "@" not in key:
            with suppress(Exception):  # The run had imported it by the time of the save.
                importlib.import_module(key.partition(":")[0])
        baseline.refresh()
        return baseline.watches.get(key) or baseline.watch_of(bindings.objects.get(key))

    def _is_wanted(self, name: ProgramName) -> bool:
        role, watch = self._roles[name], self._watches[name.owner]
        if watch is None or self._baseline.is_excluded(watch, name.name):
            return watch is None and role == STATE
        if role in CHANGED:
            return role == STATE
        members = watch.owner.members()
        return name.name in members and fingerprint(members[name.name]).digest.hex() == role

    def request(self) -> ProgramRequest:
        return ProgramRequest(self._wanted, self._baseline.namespace)

    def today(self) -> dict[ProgramName, object]:
        """The values that are filled in place, so that whoever has imported one sees the change."""
        members = {key: watch.owner.members() for key, watch in self._watches.items() if watch}
        found = {name: members.get(name.owner, {}).get(name.name) for name in self._wanted}
        return {name: value for name, value in found.items() if type(value) not in SCALARS}

    def constants(self) -> dict[int, object]:
        """All that today's constants hold. A variable may have begun as one of those.

        Keep the objects while their ids are in use: a new object would take a temporary's id.
        """
        constants: dict[int, object] = {}
        for watch in self._baseline.relevant():
            members = watch.owner.members()
            for key in watch.fingerprints.keys() & members.keys():
                name = ProgramName(watch.owner.key, key)
                if (
                    self._roles.get(name) not in CHANGED
                    and key not in watch.state
                    and name not in self._wanted
                ):
                    fingerprint(members[key], constants)
        return constants

    def give_up(self, error: ProgramNameError) -> list[Notice]:
        owner = error.name.owner
        self._wanted = [name for name in self._wanted if name.owner != owner]
        self._roles = {
            name: UNSAVED if name.owner == owner else role for name, role in self._roles.items()
        }
        return [
            notice(
                error.name,
                f"cannot be rebuilt, so no state of {owner.partition('@')[0]} is restored: {error}",
            )
        ]

    def assign(self, decoded: codec.Decoded) -> dict[ProgramName, object]:
        """Returns the values that have no owner yet."""
        homeless: dict[ProgramName, object] = {}
        restored = []
        for name, role in self._roles.items():
            watch = self._watches[name.owner]
            if watch is None:
                homeless |= {name: decoded.program[name]} if name in decoded.program else {}
            elif role == STATE and name in decoded.program:
                watch.owner.assign(name.name, decoded.program[name])
                watch.state.add(name.name)
                restored.append((watch, name.name))
            elif role == DELETED and not self._baseline.is_excluded(watch, name.name):
                watch.owner.remove(name.name)
                watch.state.add(name.name)
        if decoded.has_hooks:
            saved_contents = [
                (w, key, SavedContents(w.owner.members()[key])) for w, key in restored
            ]
            decoded.after_hooks.append(lambda: _undo_hooks(saved_contents))
        return homeless


def _undo_hooks(saved_contents: list[tuple[Watch, str, SavedContents]]) -> None:
    """An `after_restore` that counts or registers its object must not do so a second time.

    One that assigns a name anew, as for a connection or a port, has the last word.
    """
    for watch, name, contents in saved_contents:
        now = watch.owner.members().get(name)
        if now is contents.value or name in watch.assignments().incremented:
            watch.owner.assign(name, contents.put_back())
