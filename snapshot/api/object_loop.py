"""`Store.steps` and `Store.asteps`: a loop that saves one object, or what a function returns."""

import asyncio
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from contextlib import suppress
from functools import partial
from types import FrameType, FunctionType, MethodType

from snapshot.api.loop import Loop, LoopOptions
from snapshot.api.open_store import OpenStore
from snapshot.api.rebinding import RebindWatch
from snapshot.api.run import Run
from snapshot.api.stop_signals import StopRequest

FUNCTIONS = (FunctionType, MethodType, partial)
"""Not every callable: a torch module is one, and is what its user means to save."""


def root_of(obj: object, frame: FrameType, run: Run) -> Callable[[], object]:
    """Gives what a loop saves: a function's result, or `obj` after a check for rebinding."""
    if isinstance(obj, FUNCTIONS):
        return obj
    watch = RebindWatch(obj, frame)

    def root() -> object:
        run.notify(watch.notices())
        return obj

    return root


def over_object(
    store: OpenStore,
    obj: object,
    stop: int | None,
    start: int | None,
    options: LoopOptions,
    frame: FrameType,
    request: StopRequest | None = None,
) -> Generator[int, None, None]:
    """`frame` has called `steps`."""
    root = root_of(obj, frame, store.run)
    position = store.position_for(obj, isinstance(obj, FUNCTIONS), start)
    steps = Loop(store, position, stop, options, root, lambda: obj).steps(request)
    return _as_a_loop_of_the_run(store, steps, frame)


def _as_a_loop_of_the_run(
    store: OpenStore, steps: Iterator[int], frame: FrameType
) -> Generator[int, None, None]:
    store.run.loop_begins(frame)
    del frame
    yield from steps
    store.run.loop_ends()


async def in_threads(steps: Generator[int, None, None], request: StopRequest) -> AsyncIterator[int]:
    """Signals are caught on the event loop's thread, and all else runs off it."""
    with request:
        try:
            while (number := await asyncio.to_thread(next, steps, None)) is not None:
                yield number
        finally:
            with suppress(ValueError):  # It was cancelled in a save, which goes on to its end.
                steps.close()
