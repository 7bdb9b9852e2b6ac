"""What plain pickle makes of `serializable` instances and of rules."""

import functools
import pickle
import threading

from tests.compat.format_1.output import dump
from tests.compat.format_1.rules import covered, themselves
from tests.compat.subjects import objects


def holder():
    event, slotted = threading.Event(), objects.Slotted()
    event.set()
    slotted.lock, slotted.number = threading.Lock(), 3
    return objects.Holder(
        **covered(),
        scratch="not saved",
        lock=(lock := threading.Lock()),
        event=event,
        nested=[objects.Plain(lock=lock), {"lock": (lock,)}],
        slotted=slotted,
        versioned=objects.Versioned(number=2),
    )


def write():
    dump("serializable", holder())
    dump("serializable-protocol-2", holder(), functools.partial(pickle.dumps, protocol=2))
    dump("rules", themselves())
