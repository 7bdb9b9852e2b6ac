"""The names of program state: the globals and class attributes that a run has changed."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from snapshot.errors import CorruptError

PROGRAM_STEP = "[<program>]"
"""The step from the root, or from an actor, to the program state of its process."""


STATE, DELETED, UNSAVED = "state", "deleted", "unsaved"
"""The roles of a name that has changed. One that has not has its value's digest for a role."""


_RESERVED = re.compile(
    r"__.*__"
    r"|__(builtins_dict__|compiled_fn|gen_rand_values|resume_at|warnings_warn_wrapper)_\d.*"
    r"|.*_\d{9,}_c\d+"  # After an object's id and the number of a compilation.
)


def is_reserved(name: str) -> bool:
    """Whether the name is Python's, or one that `torch.compile` adds to a function's globals."""
    return _RESERVED.fullmatch(name) is not None


class ProgramName(NamedTuple):
    """One global, class attribute or variable of a function."""

    owner: str
    """`module` or `module:Qualified.name`. What follows an `@` tells one of its copies."""
    name: str

    def __str__(self) -> str:
        owner = self.owner.partition("@")[0]
        return f"{owner}{'.' if ':' in owner else ':'}{self.name}"


def program_roles(header: Mapping[str, Any]) -> dict[ProgramName, str]:
    """The names in a stream's header."""
    try:
        listed = header["program"]["names"] if "program" in header else ()
        return {ProgramName(str(owner), str(name)): str(role) for owner, name, role in listed}
    except (LookupError, TypeError, ValueError) as error:
        raise CorruptError(f"the header of a stream is malformed: {error!r}") from error
