"""`stale-caller`: a resume could not overwrite an object that a loop shares with its callers."""

from collections.abc import Mapping
from types import FrameType
from typing import Any

from snapshot.codec.code.names import type_name
from snapshot.codec.origins import Place, identity
from snapshot.codec.overwriting.keeping import is_a_value
from snapshot.errors import Notice
from snapshot.program import held_outside
from snapshot.program.fingerprint import fingerprint


def notices(
    frame: FrameType, set_up: Mapping[Place, object], loaded: Mapping[Place, object]
) -> list[Notice]:
    """Call once the loop's `frame` has its restored variables."""
    stale = {at: each for at, each in set_up.items() if _is_stale(each, loaded.get(at, each))}
    held = held_outside.on_the_stack(frame, set(map(id, stale.values()))) if stale else {}
    by_type = {type(each): at for at, each in reversed(stale.items()) if id(each) in held}
    return [_notice(place, cls) for cls, place in by_type.items()]


def _is_stale(first: Any, loaded: Any) -> bool:
    if identity(first) == identity(loaded):
        return False
    if type(first) is tuple and type(loaded) is tuple:
        return any(map(_is_stale, first, loaded))
    return not is_a_value(type(first)) and fingerprint(first) != fingerprint(loaded)


def _notice(place: Place, cls: type) -> Notice:
    path = "".join(f"[{step}]" if isinstance(step, int) else step for step in place)
    reason = (
        "could not be overwritten, so the loop has a restored copy and its caller still has the "
        "one from the set-up: return it from the loop's function, or make it an attribute of an "
        "object that both use"
    )
    return Notice(path, type_name(cls), reason, "stale-caller")
