"""The names of program state: the globals and class attributes that a run has changed."""

from typing import NamedTuple

PROGRAM_STEP = "[<program>]"
"""The step from the root, or from an actor, to the program state of its process."""


class ProgramName(NamedTuple):
    """One global, class attribute or variable of a function."""

    owner: str
    """`module` or `module:Qualified.name`. What follows an `@` tells one of its copies."""
    name: str

    def __str__(self) -> str:
        owner = self.owner.partition("@")[0]
        return f"{owner}{'.' if ':' in owner else ':'}{self.name}"
