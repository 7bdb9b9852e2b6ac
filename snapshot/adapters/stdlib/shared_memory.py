"""Shared memory. It is saved by value, and comes back as one new segment with a new name."""

from multiprocessing.shared_memory import ShareableList, SharedMemory
from typing import Any

from registry import Refusal, Registrar, on_failure
from snapshot.codec.memory.shared_segments import contents_of

registrar = Registrar("snapshot.shared_memory")


def _get_state(segment: SharedMemory) -> dict[str, Any]:
    if segment.buf is None:
        raise Refusal("it is closed: drop it, or list it in transient=")
    return {"buf": contents_of(segment)}


def _rebuild(state: dict[str, Any]) -> SharedMemory:
    # Never the old name: that segment may still be there, and be in use.
    segment: Any = SharedMemory(create=True, size=len(state["buf"]))
    on_failure(segment.unlink)
    segment.buf[: len(state["buf"])] = state["buf"].data
    return segment


def _fill_list(values: Any, state: dict[str, Any]) -> None:
    vars(values).update(state)


registrar.adapter(
    SharedMemory, get_state=_get_state, rebuild=_rebuild, identity=lambda segment: segment.name
)
registrar.adapter(
    ShareableList,
    get_state=lambda values: dict(vars(values)),
    allocate=lambda cls: cls.__new__(cls),
    set_state=_fill_list,
    pickles=True,
)
