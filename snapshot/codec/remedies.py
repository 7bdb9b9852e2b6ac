"""What to tell a user about a value that cannot be saved."""

import sys
from types import AsyncGeneratorType, CoroutineType

from registry import Refusal
from snapshot.core.error_text import describe, message_of

_REOPEN = "list it in transient= and reopen it in after_restore()"
_RESTART = "list it in transient= and start it again in after_restore()"
_AWAIT = "wait for it and keep its result, or list it in transient="
_BOX2D = (
    "Box2D cannot export its world: simulate it in a snapshot.ResumableEnv, or list it in "
    "transient= and build it again in after_restore()"
)
_GENERAL = "build it with a recipe, give its type an adapter, or list it in transient="

# These are refused at sight: pickle would take some apart, and name their insides instead.
_KINDS = {
    "socket:socket": _REOPEN,
    "sqlite3:Connection": _REOPEN,
    "sqlite3:Cursor": _REOPEN,
    "selectors:BaseSelector": _REOPEN,
    "multiprocessing.connection:_ConnectionBase": _REOPEN,
    "threading:Thread": _RESTART,
    "subprocess:Popen": _RESTART,
    "multiprocessing.process:BaseProcess": _RESTART,
    "multiprocessing.pool:Pool": _RESTART,
    "multiprocessing.managers:BaseManager": _RESTART,
    "multiprocessing.managers:BaseProxy": _REOPEN,
    "multiprocessing.queues:Queue": _REOPEN,
    "multiprocessing.queues:SimpleQueue": _REOPEN,
    "multiprocessing.synchronize:SemLock": _REOPEN,
    "concurrent.futures:Executor": _RESTART,
    "concurrent.futures:Future": _AWAIT,
    "asyncio:Future": _AWAIT,
    "asyncio:AbstractEventLoop": "list it in transient= and ask for the running loop when needed",
    "torch.distributed.fsdp:FullyShardedDataParallel": "shard the module with fully_shard()",
    "Box2D:b2World": _BOX2D,
    "Box2D:b2Body": _BOX2D,
    "Box2D:b2Fixture": _BOX2D,
    "Box2D:b2Joint": _BOX2D,
    # Each of these unpickles without an error, and then belongs to a folder or a file that is gone.
    "tempfile:TemporaryDirectory": "list it in transient= and make a new one in after_restore()",
    "tempfile:_TemporaryFileWrapper": "list it in transient= and make a new one in after_restore()",
}


def remedy_for_type(cls: type) -> str | None:
    """The remedy, if no instance of `cls` can be saved without a rule."""
    for name, remedy in _KINDS.items():
        module, _, attribute = name.partition(":")
        kind = getattr(sys.modules.get(module), attribute, None)
        if kind is not None and kind in cls.__mro__:
            return remedy
    return None


def explain(obj: object, error: Exception) -> str:
    """The reason and the remedy, for a value whose reduction raised `error`."""
    if isinstance(error, Refusal):
        return message_of(error)
    if not (isinstance(error, TypeError) and message_of(error).startswith("cannot pickle")):
        return f"{describe(error)}; fix that, or {_GENERAL}"
    # Not `isinstance`, which asks the value for its `__class__`. A dead proxy raises then.
    if type(obj) is CoroutineType:
        return _AWAIT
    if any("__next__" in vars(base) or base is AsyncGeneratorType for base in type(obj).__mro__):
        return "build it with a recipe that records its position"
    return _GENERAL
