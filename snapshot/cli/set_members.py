"""Pairs the objects of two saved sets, whose order follows addresses and hashes."""

import hashlib

from snapshot import inspection

_DEPTH = 6
_SETS = ("set", "frozenset")


class SetPairing:
    """Knows a member that has no spelling by a digest of what it holds."""

    def __init__(self) -> None:
        self._digests: dict[tuple[inspection.Description, int], int] = {}

    def members(
        self, old: inspection.Description, new: inspection.Description
    ) -> dict[str, inspection.Value]:
        """Those of `new`. In a set, an object takes the step of its like in `old`."""
        members = dict(new.members_and_program())
        if new.type_name not in _SETS:
            return members
        steps = [step for step in members if "<" in step and step in old.entries]
        free: dict[int, list[str]] = {}
        for step in reversed(steps):
            digest = self._digest(inspection.Value(old.part, old.entries[step]), _DEPTH)
            free.setdefault(digest, []).append(step)
        paired, unlike = {}, []
        for step in steps:
            if alike := free.get(self._digest(members[step], _DEPTH)):
                paired[alike.pop()] = members[step]
            else:
                unlike.append(members[step])
        rest = [step for step in steps if step not in paired]
        return members | paired | dict(zip(rest, unlike, strict=True))

    def _digest(self, value: inspection.Value, depth: int) -> int:
        found = inspection.describe(value)
        if (found, depth) not in self._digests:
            members = frozenset(
                ("" if found.type_name in _SETS else step, self._digest(member, depth - 1))
                for step, member in (found.members() if depth else ())
            )
            self._digests[found, depth] = hash((found.type_name, _contents(found), members))
        return self._digests[found, depth]


def _contents(found: inspection.Description) -> object:
    contents = found.contents
    if isinstance(contents, inspection.Constant):
        return hex(contents.value) if type(contents.value) is int else repr(contents.value)
    if isinstance(contents, inspection.Large):
        return contents.nbytes, bytes(contents.read(0, 4096))
    if isinstance(contents, inspection.Layout):
        from snapshot.inspection import arrays

        digest = hashlib.sha256()
        for piece in arrays.pieces(contents) if arrays.is_readable(contents) else ():
            digest.update(piece.tobytes())
        return contents.shape, digest.digest()
    return None
