"""`copy_state`: overwrites an object or an actor with the state of another."""

import warnings

from snapshot.api.copy_state import endpoints, planning
from snapshot.core.deadline import DEFAULT_TIMEOUT, Deadline, limit
from snapshot.core.reseeding import check_seed
from snapshot.errors import SnapshotWarning, describe_problems


def copy_state(
    source: object,
    target: object,
    *,
    reseed: int | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> None:
    """Make `target` go on as `source` would. Each is an object or an actor, of the same class.

    The target stays the same object or process, and so do its env runners. Where the two hold
    different actors in the same place, the source's is copied onto the target's, unless it is
    of their own class and so another member of the population. Any other actor is shared.

    Args:
        reseed: Gives each random generator in the target a new stream, from this and its path.
        timeout: Seconds without progress before `BusyError`; `None` waits forever.

    Raises:
        TypeError: The classes differ, or `target` cannot be overwritten in place.
        UnserializableError: Lists what cannot be copied, by path. The target is unchanged.
    """
    seed = check_seed(reseed)
    with limit(Deadline(timeout).timeout):
        if endpoints.identity(source) == endpoints.identity(target):
            if seed is not None:
                raise ValueError("reseed= needs a target other than the source")
            return
        plan = planning.plan(source, target)
        if plan.losses:
            message = describe_problems(plan.losses, "cannot be copied whole")
            warnings.warn(message, SnapshotWarning, stacklevel=2)
        # Members first, so that the `after_restore` of a holder finds them ready.
        for transfer in reversed(plan.transfers):
            mark = None if seed is None else (seed, transfer.path)
            endpoints.give(transfer.target, transfer.taken, transfer.replacements, mark)
