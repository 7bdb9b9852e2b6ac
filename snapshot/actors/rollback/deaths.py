"""Tells an error that the death of an actor or a node has caused from the user's own."""

import re
import time

from ray import exceptions

from snapshot.actors.constructor import STATE_LOST
from snapshot.actors.rollback.members import Members
from snapshot.core.deadline import Deadline
from snapshot.errors import BusyError, ConflictError, SnapshotError, UnserializableError

_DEATHS = (
    exceptions.ActorUnschedulableError,
    exceptions.LocalRayletDiedError,
    exceptions.NodeDiedError,
    exceptions.ObjectLostError,
    exceptions.OutOfMemoryError,
    exceptions.RayActorError,
    exceptions.WorkerCrashedError,
)
_OF_THE_DEAD = ("the actor is dead", " died", STATE_LOST)
"""What this package's own errors say of a death, in any process."""
_OF_A_COLLECTIVE = re.compile("gloo|nccl|connection (closed|reset)|broken pipe", re.IGNORECASE)
_NEWS_SECONDS = 20.0
"""A rank sees its connection close at once. Ray may take this long to find that a node is gone."""


def is_of_a_death(error: BaseException | None, members: Members | None) -> bool:
    if isinstance(error, exceptions.RayTaskError):  # A call failed, perhaps as one of its own did.
        return is_of_a_death(error.cause, members)
    if isinstance(error, _DEATHS):
        return not getattr(error, "actor_init_failed", False)
    if isinstance(error, ConflictError):
        return False
    if isinstance(error, SnapshotError):
        problems = error.problems if isinstance(error, UnserializableError) else ()
        texts = [problem.reason for problem in problems] or [str(error)]
        if any(words in text for words in _OF_THE_DEAD for text in texts):
            return True
        if is_of_a_death(error.__cause__, None):
            return True
    if isinstance(error, RuntimeError) and members and members.process_groups:
        return _has_lost_a_rank(members, bool(_OF_A_COLLECTIVE.search(str(error))))
    # A wait may end in a timeout because what it waits for has died.
    is_a_wait = isinstance(error, BusyError | exceptions.GetTimeoutError)
    return is_a_wait and members is not None and bool(members.lost())


def _has_lost_a_rank(members: Members, is_likely: bool) -> bool:
    """The ranks that are left fail with torch's own errors, which may arrive first."""
    ranks, patience = set[bytes]().union(*members.process_groups), Deadline(_NEWS_SECONDS)
    while not (lost := ranks & members.lost()) and is_likely and not patience.expired:
        time.sleep(0.1)
    return bool(lost)
