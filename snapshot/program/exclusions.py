"""`exclude_state`: the globals and class attributes that the user wants left alone."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from snapshot.core.program_names import ProgramName

patterns: dict[str, None] = {}


def exclude_state(*names: str) -> None:
    """Neither save nor restore these globals and class attributes, in the driver or in actors.

    A name is `"module:NAME"`, `"module:Class.attribute"`, or either without its module. It may have
    shell wildcards, so `"cache:*"` excludes a whole module and `"*"` turns program state off.
    """
    for name in names:
        if not isinstance(name, str) or not name:
            raise TypeError(f'exclude_state takes names such as "module:Class.count", not {name!r}')
    patterns.update(dict.fromkeys(names))


def is_excluded(name: ProgramName, by: Iterable[str]) -> bool:
    full = str(name)
    short = full.partition(":")[2]
    return any(fnmatchcase(full if ":" in pattern else short, pattern) for pattern in by)
