"""What a stream needs of the code that loads it, known without reading the stream."""

import functools
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from snapshot.errors import CorruptError

FORMAT = 1

PYTHON = "{}-{}.{}".format(sys.implementation.name, *sys.version_info[:2])
"""Bytecode runs only where this is the same."""
IN_PLACE = ""
"""Stands in `attributes` and `modules` for the class of a root that is saved without it."""
STATE_DICT_METHODS = ("state_dict", "_save_to_state_dict", "get_extra_state")
_STOCK_MODULES = ("torch.nn.modules.module", "torch.nn.modules.lazy")
"""A lazy module's own method matters only while its tensors have no elements."""


@dataclass
class Header:
    """The names, rules and versions that one stream uses."""

    python: str = PYTHON
    names: set[str] = field(default_factory=set)
    """Classes, functions and constants as `module:Qualified.name`, and modules as `module:`."""
    versions: dict[str, int] = field(default_factory=dict)
    """For the names of classes that have instances in the stream, the version of their state."""
    rules: set[tuple[str, int, str]] = field(default_factory=set)
    """Each recipe and adapter: its key, its version, and a module to import for it, or ""."""
    bytecode: set[tuple[str, str]] = field(default_factory=set)
    """Code saved by value: its key, and the Python that compiled it, or "" for a class."""
    fields: dict[str, list[str]] = field(default_factory=dict)
    """For each named tuple that has instances, its fields: the stream has only their order."""
    in_place: int | None = None
    """The version of the root's state, if the root was saved without its class."""
    libraries: dict[str, str] = field(default_factory=dict)
    attributes: dict[str, list[str]] = field(default_factory=dict)
    """For the names of classes that have instances, what their `__init__` always sets."""
    modules: dict[str, list[Any]] = field(default_factory=dict)
    """For the names of torch modules' classes, their `_version` and which of `STATE_DICT_METHODS`
    they override. A class of version 1 that overrides none is left out."""

    def to_plain(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "python": self.python,
            "names": sorted(self.names),
            "versions": dict(sorted(self.versions.items())),
            "rules": sorted(map(list, self.rules)),
            "bytecode": sorted(map(list, self.bytecode)),
            "fields": dict(sorted(self.fields.items())),
            "in_place": self.in_place,
            "libraries": dict(sorted(self.libraries.items())),
            "attributes": dict(sorted(self.attributes.items())),
            **({"modules": dict(sorted(self.modules.items()))} if self.modules else {}),
        }

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Self:
        try:
            if plain["format"] > FORMAT:
                raise CorruptError(
                    f"the snapshot's streams are of format {plain['format']}, and this version of "
                    f"ray-snapshot reads up to format {FORMAT}: upgrade it"
                )
            return cls(
                python=plain["python"],
                names=set(plain["names"]),
                versions=dict(plain["versions"]),
                rules={(key, version, module) for key, version, module in plain["rules"]},
                bytecode={(key, python) for key, python in plain["bytecode"]},
                fields=dict(plain["fields"]),
                in_place=plain["in_place"],
                libraries=dict(plain["libraries"]),
                attributes=dict(plain.get("attributes", {})),
                modules=dict(plain.get("modules", {})),
            )
        except (LookupError, TypeError, ValueError) as error:
            raise CorruptError(f"the header of a stream is malformed: {error!r}") from error


def module_entry(cls: type) -> list[Any] | None:
    """What `Header.modules` holds for a class of torch modules. This runs none of its code."""
    bases = [vars(base) for base in cls.__mro__]
    bases = [each for each in bases if each.get("__module__") not in _STOCK_MODULES]
    version = next((v for each in bases if type(v := each.get("_version")) is int), 1)
    methods = [name for name in STATE_DICT_METHODS if any(name in each for each in bases)]
    return [version, methods] if methods or version != 1 else None


def library_versions(header: Header) -> dict[str, str]:
    """The versions of the packages that the header's names and rules come from."""
    adapted = {module.partition(".")[0] for _, _, module in header.rules}
    named = {name.partition(":")[0].partition(".")[0] for name in header.names}
    versions = {}
    for package in (adapted | named | header.libraries.keys()) - sys.stdlib_module_names:
        if (module := sys.modules.get(package)) is None:
            continue
        # Through `vars`: asking a module for a missing attribute can run its code, and warn.
        version = vars(module).get("__version__")
        if version is None and package in adapted:
            version = _installed_version(package)
        if isinstance(version, str):
            versions[package] = str(version)
    return versions


@functools.cache
def _installed_version(package: str) -> str | None:
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def program_needs(header: Mapping[str, Any]) -> Mapping[str, Any]:
    """The header of the whole stream. Its own has only what the root needs, not the program."""
    return header["program"]["needs"] if "program" in header else header
