"""Warns when a resume could not overwrite an object that a loop shares with others."""

from collections.abc import Mapping
from types import FrameType
from typing import Any

from snapshot.codec.code.names import type_name
from snapshot.codec.origins import Place
from snapshot.codec.overwriting.keeping import is_a_value
from snapshot.core.holdings import FILES
from snapshot.core.notices import COPIED_STATE
from snapshot.errors import Notice
from snapshot.program import held_outside
from snapshot.program.fingerprint import fingerprint
from snapshot.ray_compat import if_imported

_OF_A_CALLER = (
    "could not be overwritten, so the loop has a restored copy and its caller still has the one "
    "from the set-up: unless the caller is done with that one, return the copy from the loop's "
    "function, or make it an attribute of an object that both use"
)
_OF_A_FILE = (
    "is restored as a copy in memory, so writes no longer reach its file: if the file is a result, "
    "pass the variable to exclude=, and open it with mode 'r+' once it exists"
)


def notices(
    frame: FrameType, set_up: Mapping[Place, object], loaded: Mapping[Place, object]
) -> list[Notice]:
    """Call once the loop's `frame` has its restored variables. One notice serves each type."""
    mapped = [at for at, each in set_up.items() if held_outside.writes_to_a_file(each)]
    stale = {at: each for at, each in set_up.items() if _is_stale(each, loaded.get(at, each))}
    held = held_outside.on_the_stack(frame, set(map(id, stale.values()))) if stale else {}
    by_type = {type(each): at for at, each in reversed(stale.items()) if id(each) in held}
    return [
        *(Notice(_path(at), "numpy.memmap", _OF_A_FILE, COPIED_STATE) for at in mapped[:1]),
        *(
            Notice(_path(at), type_name(c), _OF_A_CALLER, "stale-caller")
            for c, at in by_type.items()
        ),
    ]


def _is_stale(first: Any, loaded: Any) -> bool:
    if first is loaded or issubclass(type(first), if_imported.handle_types()):
        return False
    if type(first) in FILES:  # A fingerprint does not say which file it is.
        return not first.closed
    if type(first) is tuple and type(loaded) is tuple:
        return any(map(_is_stale, first, loaded))
    return not is_a_value(type(first)) and fingerprint(first) != fingerprint(loaded)


def _path(place: Place) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else step for step in place)
