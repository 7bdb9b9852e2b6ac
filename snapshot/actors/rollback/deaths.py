"""Tells an error that the death of an actor or a node has caused from the user's own."""

from ray import exceptions

from snapshot.actors.constructor import STATE_LOST
from snapshot.actors.rollback.members import Members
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
    # A wait may end in a timeout because what it waits for has died.
    is_a_wait = isinstance(error, BusyError | exceptions.GetTimeoutError)
    return is_a_wait and members is not None and bool(members.lost())
