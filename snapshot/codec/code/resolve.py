"""Resolves the names in headers against today's code, before anything is built."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from registry import index, products
from registry.declarations import version_mismatch
from registry.rules import Rule
from snapshot.codec.code import names, worker_main
from snapshot.codec.code.renames import Renames
from snapshot.errors import RestoreError, tabulate
from snapshot.stream_format.header import PYTHON, Header, program_needs

_MEND = 'Map what has moved with renames={"old.module:Name": new}, or {"old.module": "new.module"}.'


@dataclass
class Bindings:
    """What saved names stand for, as far as an import of the same name would not tell."""

    objects: dict[str, Any] = field(default_factory=dict)
    """The main script's code, what was renamed, and replacements for code saved by value."""
    rules: dict[str, Rule] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    """New names that are left to the process that decodes."""
    extras: dict[str, Any] = field(default_factory=dict)
    """What the `extra_names` stand for. Only here can that be an `ActorClass`."""

    def lookup(self, name: str) -> Any:
        if name in self.objects:
            return self.objects[name]
        try:
            return names.as_written(names.find(self.aliases.get(name, name)))
        except Exception as error:
            raise _missing([(name, _why(error))]) from error

    def rule(self, key: str, module: str) -> Rule:
        try:
            return self.rules.get(key) or index.require(key, module or None)
        except Exception as error:
            raise _missing([(key, _why(error))]) from error

    def arrived(self) -> "Bindings":
        """For the actor that these bindings have been sent to."""
        return replace(self, objects=worker_main.with_own_functions(self.objects))

    def for_header(self, header: Mapping[str, Any]) -> "Bindings":
        """The share of these bindings that one stream needs."""
        needs = Header.from_plain(program_needs(header))
        wanted = needs.names | {key for key, _ in needs.bytecode}
        keys = {key for key, _, _ in needs.rules}
        return Bindings(
            {name: self.objects[name] for name in sorted(wanted & self.objects.keys())},
            {key: self.rules[key] for key in sorted(keys & self.rules.keys())},
            {name: self.aliases[name] for name in sorted(wanted & self.aliases.keys())},
        )


def bind(
    headers: Sequence[Mapping[str, Any]],
    *,
    renames: Mapping[str, Any] | None = None,
    extra_names: Sequence[str] = (),
    known: Mapping[str, Any] | None = None,
    strict: bool = True,
    programs: Sequence[Mapping[str, Any]] = (),
) -> Bindings:
    """Find all that the headers and `extra_names` name, or raise one error with all that is amiss.

    `known` has names that the caller has resolved; `renames` wins over it. Unless `strict`,
    a module that cannot be imported here is left to the process that decodes. What the program
    state of the headers in `programs` needs is found too, but its faults are left to the decode.
    """
    binder = _Binder(Renames({} if renames is None else renames), known or {}, strict)
    _find_all(binder, headers, extra_names)
    if binder.faults:
        raise _missing(dict.fromkeys(binder.faults))
    binder.bindings.extras = {name: binder.found[name] for name in extra_names}
    binder.strict = False
    _find_all(binder, [program_needs(header) for header in programs if "program" in header], ())
    return binder.bindings


def _find_all(
    binder: "_Binder", headers: Sequence[Mapping[str, Any]], extra_names: Sequence[str]
) -> None:
    needs = [Header.from_plain(header) for header in headers]
    for name in sorted({*extra_names, *(name for need in needs for name in need.names)}):
        binder.name(name)
    for name, version in sorted({item for need in needs for item in need.versions.items()}):
        binder.version(name, version)
    for need in needs:
        for name, fields in need.fields.items():
            binder.fields(name, fields)
    for key, version, module in sorted({rule for need in needs for rule in need.rules}):
        binder.rule(key, version, module)
    binder.bytecode({entry for need in needs for entry in need.bytecode})


def check_header(header: Mapping[str, Any], cls: type) -> None:
    """Raise unless a state that was saved in place fits `cls`."""
    version = Header.from_plain(header).in_place
    if version is not None and (reason := version_mismatch(cls, version)):
        raise RestoreError(f"{cls.__module__}:{cls.__qualname__} was {reason}")


class _Binder:
    """Looks up each name, rule and version of some headers, and collects what is amiss."""

    def __init__(self, renames: Renames, known: Mapping[str, Any], strict: bool) -> None:
        self.bindings = Bindings()
        self.faults: list[tuple[str, str]] = []
        self._renames = renames
        self._known = known
        self.strict = strict
        self.found: dict[str, Any] = {}

    def name(self, name: str) -> None:
        target = self._renames.apply(name)
        if target is None and name in self._known:
            self.found[name] = self._known[name]
            self.bindings.objects[name] = self._as_written(name)
            return
        new_name = name if target is None else target.name
        try:
            self.found[name] = names.find(name) if target is None else target.find()
        except Exception as error:
            if self.strict or not isinstance(error, ImportError) or new_name is None:
                renamed = f"renamed to {new_name}: " if new_name not in (None, name) else ""
                self.faults.append((name, renamed + _why(error)))
            else:
                self.bindings.aliases[name] = new_name
            return
        if name != f"{names.MAIN}:" and (target is not None or names.is_of_main(name)):
            self.bindings.objects[name] = self._as_written(name)

    def _as_written(self, name: str) -> Any:
        return names.as_written(self.found.get(name))

    def version(self, name: str, version: int) -> None:
        cls = self._as_written(name)
        if isinstance(cls, type) and (reason := version_mismatch(cls, version)):
            self.faults.append((name, reason))

    def fields(self, name: str, saved: list[str]) -> None:
        today = list(getattr(self._as_written(name), "_fields", saved))
        if any(field in today and today.index(field) != at for at, field in enumerate(saved)):
            self.faults.append((name, f"its fields have changed places: they were {saved}"))

    def rule(self, key: str, version: int, module: str) -> None:
        try:
            rule = self._find_rule(key, module)
        except Exception as error:
            if self.strict or not isinstance(error, ImportError):
                self.faults.append((key, _why(error)))
            return
        if reason := rule.mismatch(version):
            self.faults.append((key, reason))
        if rule.key != key or rule.module is None or index.module_to_import(rule) != module:
            self.bindings.rules[key] = rule

    def bytecode(self, entries: set[tuple[str, str]]) -> None:
        keys = {key for key, _ in entries}
        classes = {key for key, python in entries if not python}
        for key, python in sorted(entries):
            # The line may be left out where the name alone is enough.
            bare = key.partition("@")[0]
            target = self._renames.exact(key)
            if target is None:
                target = self._renames.exact(bare)
                if target and sum(other.partition("@")[0] == bare for other in keys) > 1:
                    self.faults.append((key, f"one of several {bare}: rename each with its @line"))
                    continue
            if target is not None:
                try:
                    self.bindings.objects[key] = names.as_written(target.find())
                except Exception as error:
                    self.faults.append((key, f"renamed to {target.name}: {_why(error)}"))
            elif python not in ("", PYTHON):
                self._foreign(key, python, classes)

    def _foreign(self, key: str, python: str, classes: set[str]) -> None:
        """A class that is replaced brings its own methods, so those that were saved are not run."""
        owner, _, method = key.partition("@")[0].rpartition(".")
        if owner in classes and owner in self.bindings.objects:
            gone = functools.partial(_refuse_call, key, python)
            self.bindings.objects[key] = getattr(self.bindings.objects[owner], method, gone)
        else:
            self.faults.append((key, foreign_bytecode(python)))

    def _find_rule(self, key: str, module: str) -> Rule:
        moved = self._renames.apply(f"{module}:") if module else None
        if moved is not None:
            module = moved.find().__name__
        target = self._renames.apply(key)
        if target is None:
            return index.require(key, module or None)
        if target.name is not None:
            try:
                return index.require(target.name, module or None)
            except (LookupError, ImportError):
                # A registrar and a module can have the same name, and only the module moved.
                if self._renames.exact(key) is None:
                    return index.require(key, module or None)
        found = names.as_written(target.find())
        rule = products.recipe_behind(found) or (
            isinstance(found, type) and index.adapter_for(found)
        )
        if not rule:
            raise TypeError(f"it is renamed to {found!r}, which is no recipe and has no adapter")
        return rule


def foreign_bytecode(python: str) -> str:
    return f"saved as bytecode of Python {python}, which cannot run on {PYTHON}: replace it by name"


def _refuse_call(key: str, python: str, *args: object, **kwargs: object) -> None:
    raise RestoreError(f"{key} was {foreign_bytecode(python)}")


def _why(error: Exception) -> str:
    expected = isinstance(error, ImportError | AttributeError | LookupError)
    return str(error) if expected else f"{type(error).__name__}: {error}"


def _missing(faults: Iterable[tuple[str, str]]) -> RestoreError:
    rows = list(faults)
    subject = (
        "1 name in the snapshot does" if len(rows) == 1 else f"{len(rows)} names in the snapshot do"
    )
    advice = _MEND
    if any(why.startswith(f"module {names.MAIN!r} has no") for _, why in rows):
        advice += " If the script defines a name further down, move the definition above the load."
    return RestoreError(f"{subject} not match the current code\n{tabulate(rows)}\n{advice}")
