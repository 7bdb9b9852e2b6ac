"""Keeps calls from outside the graph from starting, so that they do not put a cut off for ever.

A held call has not begun, so it is not counted. The cut's guarantee rests on the counts alone.
"""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import ray

from snapshot.actors.runtime.incoming import RunningCall, Strand, current_strand, is_rays_thread
from snapshot.actors.runtime.pause import PauseRequest
from snapshot.ray_compat import this_worker

_POLL_SECONDS = 0.02


class CallHold:
    """An actor cannot see who calls it, so the saver tells it which calls come from inside."""

    def __init__(self, pause: PauseRequest, running: dict[Strand, RunningCall]) -> None:
        self.expected: frozenset[bytes] | None = None
        """The task ids of the calls that the cut waits for, or `None` if nothing is held."""
        self._pause, self._running = pause, running
        self._arrived: set[bytes] = set()
        self.waiting: list[bytes] = []
        """The task ids of the held calls, in the order in which they came."""

    def set(self, expected: Iterable[bytes] | None) -> None:
        with self._pause.changed:
            if expected is None:
                self._arrived.clear()
            self._arrived |= self._running_tasks()
            self.expected = None if expected is None else frozenset(expected)
            self._pause.changed.notify_all()

    def wait(self) -> None:
        """The thread that waits owns the actor's state, so it also does the capturing."""
        blocks_loop = asyncio._get_running_loop() is not None
        with self._arrival() as task:
            while task and not self._admits(task, blocks_loop):
                if not blocks_loop and ray.get_runtime_context().is_canceled():
                    return  # Ray would fail each of its waits on this thread.
                with self._pause.changed:
                    if not self._pause.job:
                        self._pause.changed.wait(_POLL_SECONDS)
                self._pause.run_job()

    async def wait_on_loop(self) -> None:
        with self._arrival() as task:
            while task and not self._admits(task, blocks_loop=False):
                self._pause.run_job()
                await asyncio.sleep(0 if self._is_wanted(task) else _POLL_SECONDS)

    @contextmanager
    def _arrival(self) -> Iterator[bytes | None]:
        """Gives the call's task id, or `None` if it is only a part of work that has begun."""
        strand = current_strand()
        is_rays = isinstance(strand, asyncio.Task) or is_rays_thread(strand)
        if (
            not is_rays
            or self._pause.is_working()
            or (task := this_worker.current_task().binary()) in self._running_tasks()
        ):
            yield None
        else:
            with self._pause.changed:
                self._arrived.add(task)
                self.waiting.append(task)
            try:
                yield task
            finally:
                with self._pause.changed:
                    self.waiting.remove(task)
                    self._pause.changed.notify_all()

    def _admits(self, task: bytes, blocks_loop: bool) -> bool:
        """A call from outside passes only if it stands in the way of one that must finish."""
        with self._pause.changed:
            if self.expected is None or task in self.expected:
                return blocks_loop or task == next(filter(self._is_wanted, self.waiting))
            calls = list(self._running.values())
            is_awaited = not self.expected <= self._arrived
            if blocks_loop:
                is_alone = all(call.parked for call in calls)
                return is_awaited or not is_alone or any(map(self._is_wanted, self.waiting))
            is_full = len(self.waiting) + len(calls) >= this_worker.own_max_concurrency()
            return is_full and is_awaited

    def _is_wanted(self, task: bytes) -> bool:
        return self.expected is None or task in self.expected

    def _running_tasks(self) -> frozenset[bytes]:
        return frozenset(call.task.binary() for call in list(self._running.values()))
