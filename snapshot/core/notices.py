"""Turns notices into warnings. docs/warnings.md explains each name."""

import os
import sys
import traceback
import warnings
from collections.abc import Iterable

from snapshot.errors import Notice, SnapshotAdvice, SnapshotWarning

DROPPED_STATE = "dropped-state"
"""Notices of this name are listed among a snapshot's losses too."""
COPIED_STATE = "copied-state"
REBOUND_VARIABLE = "rebound-variable"
UNREACHED_ACTORS = "unreached-actors"
NEW_ATTRIBUTE = "new-attribute"
CHANGED_OPTIONS = "changed-options"
UNSAVED_STATE = "unsaved-state"
CHANGING_STATE = "changing-state"

DONATED = "it has been donated or deleted: keep what the jitted function returned in its place"
"""Why a JAX array is refused."""

_OF_A_CLASS = (DROPPED_STATE, COPIED_STATE, NEW_ATTRIBUTE, CHANGED_OPTIONS)
"""Their reasons name a class. One warning stands for all of its instances."""

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


class NoticeLog:
    """The notices of one run."""

    def __init__(self) -> None:
        self._warned: set[tuple[str, str]] = set()

    def warn(self, notices: Iterable[Notice]) -> None:
        """Each the first time that it comes, as if from the user's own line."""
        for notice in notices:
            key = notice.name, notice.reason if notice.name in _OF_A_CLASS else notice.path
            if key not in self._warned:
                category = SnapshotWarning if notice.certain else SnapshotAdvice
                warnings.warn(str(notice), category, stacklevel=_users_level())
                self._warned.add(key)


def _users_level() -> int:
    frames = enumerate(traceback.walk_stack(sys._getframe(1)), start=1)
    return next(
        (n for n, (frame, _) in frames if not frame.f_code.co_filename.startswith(PACKAGE_FOLDER)),
        1,
    )
