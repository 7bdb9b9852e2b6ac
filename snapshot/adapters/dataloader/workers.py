"""The main process's side: visits the workers of an iterator, and starts new ones."""

import itertools
import multiprocessing
import os
import pickle
import queue
import sys
import traceback
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import FrameType, SimpleNamespace
from typing import Any

import torch

from registry import Refusal, on_failure, report_loss
from snapshot.adapters.dataloader import changes, worker_state
from snapshot.adapters.support import interrupts
from snapshot.adapters.support.attributes import require
from snapshot.adapters.support.worker_loop import WorkerLoop, frame_with
from snapshot.core.deadline import TIMEOUT, Deadline

_OF_THE_PROCESS = frozenset(
    """
    _workers _index_queues _worker_result_queue _data_queue _workers_done_event _worker_pids_set
    _worker_queue_idx_cycle _pin_memory_thread _pin_memory_thread_done_event _pin_memory_device
    """.split()  # noqa: SIM905
)
_LOOP = WorkerLoop(
    pipe="data_queue",
    variables=("dataset", "fetcher", "collate_fn", "init_fn", "worker_id", "iteration_end"),
    idle_command=("", None),  # It has none: see `_run_visit`.
)
_SETTINGS = ["dataset", "collate_fn", "drop_last", "num_workers", "persistent_workers", "timeout"]
_SETTINGS += ["prefetch_factor", "in_order", "pin_memory", "base_seed"]
_POLL_SECONDS = 0.1
_MAP_STYLE = 0


class _Inbox:
    """Stands in for an iterator's queue of results, and holds those that a save has taken out."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self.taken: deque[tuple[Any, Any]] = deque()

    def get(self, timeout: float) -> tuple[Any, Any]:
        while True:
            message = self.taken.popleft() if self.taken else self.source.get(timeout=timeout)
            if type(message[0]) is not str:  # Else it is the reply to a visit that timed out.
                return message


@dataclass(frozen=True)
class _Visit:
    """Runs `work` inside a worker's loop when the worker unpickles it."""

    token: str
    work: Callable[[FrameType, Any], Any]
    argument: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return _run_visit, (self.token, self.work, self.argument)


def _run_visit(token: str, work: Callable[[FrameType, Any], Any], argument: Any) -> None:
    frame = frame_with((_LOOP.pipe, *_LOOP.variables))
    try:
        reply = pickle.dumps((True, work(frame, argument)), pickle.HIGHEST_PROTOCOL)
    except Refusal as refusal:
        reply = pickle.dumps((False, str(refusal)))
    except Exception:
        reply = pickle.dumps((False, f"a worker failed:\n{traceback.format_exc()}"))
    frame.f_locals[_LOOP.pipe].put((token, reply))
    raise queue.Empty  # The loop takes that for having received nothing.


def _visit(iterator: Any, numbers: list[int], work: Any, argument: Any) -> dict[int, Any]:
    """A worker replies after all of its earlier batches, so those are in the inbox afterwards."""
    if type(iterator._data_queue) is not _Inbox:
        library = vars(sys.modules[type(iterator).__module__])
        _LOOP.check(library.get("_worker_loop", torch.utils.data._utils.worker._worker_loop))
        iterator._data_queue = _Inbox(iterator._data_queue)
    inbox, deadline = iterator._data_queue, Deadline(TIMEOUT.get())
    waiting, replies = {uuid.uuid4().hex: number for number in numbers}, {}
    for token, number in waiting.items():
        iterator._index_queues[number].put(_Visit(token, work, argument))
    while waiting:
        try:
            key, message = inbox.source.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            if dead := [n for n in waiting.values() if not iterator._workers[n].is_alive()]:
                raise Refusal(f"its worker {dead[0]} has died: make a new iterator") from None
            if deadline.expired:
                raise Refusal(
                    f"a worker did not finish its batches in {deadline}: pass a longer timeout="
                ) from None
            continue
        deadline.touch()
        if key in waiting:
            replies[waiting.pop(key)] = pickle.loads(message)
        elif type(key) is not str:
            inbox.taken.append((key, message))
    for succeeded, reply in replies.values():
        if not succeeded:
            raise Refusal(reply)
    return {number: replies[number][1] for number in numbers}


def _alive(iterator: Any) -> list[int]:
    statuses = enumerate(iterator._workers_status)
    return [number for number, is_active in statuses if is_active or iterator._persistent_workers]


def shield(iterator: Any) -> bool:
    if not iterator._shutdown and iterator._workers[0]._parent_pid == os.getpid():
        _visit(iterator, _alive(iterator), interrupts.ignore, None)
    return True


def capture(iterator: Any, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Its attributes, with what is saved of the workers in place of those of this process."""
    require(iterator, "_workers", "_index_queues", "_data_queue", "_task_info", "_workers_status")
    state = {name: attributes[name] for name in attributes if name not in _OF_THE_PROCESS}
    if iterator._shutdown:
        return state
    if iterator._workers[0]._parent_pid != os.getpid():
        raise Refusal("its workers belong to the process that made it: save it there")
    count = iterator._num_workers
    if count > 1 and not getattr(iterator, "_in_order", True):
        report_loss("the order of its batches depends on timing: pass in_order=True")
    digests = changes.digests(worker_state.UsersObjects(iterator._dataset, iterator._collate_fn))
    replies = _visit(iterator, _alive(iterator), worker_state.capture, digests)
    for loss in {loss for _, loss in replies.values() if loss}:
        report_loss(loss)
    prefetched, tasks = list(iterator._data_queue.taken), dict(iterator._task_info)
    if iterator._dataset_kind == _MAP_STYLE:
        # As if none had arrived yet, so that the state does not depend on which came first.
        early = [(number, task[1]) for number, task in tasks.items() if len(task) == 2]
        prefetched = sorted(prefetched + early, key=lambda message: message[0])
        tasks = {number: task[:1] for number, task in tasks.items()}
        state["_tasks_outstanding"] += len(early)
    # Copies, or `into=` would fill the live ones, which the end of the old workers then changes.
    state |= {"_task_info": tasks, "_workers_status": list(iterator._workers_status)}
    state["workers"] = {
        "states": [replies[n][0] if n in replies else None for n in range(count)],
        "prefetched": prefetched,
        "turns": list(itertools.islice(iterator._worker_queue_idx_cycle, count)),  # Full circle.
        "start_method": iterator._workers[0]._start_method,
    }
    return state


class _LoaderStandIn(SimpleNamespace):
    """All that an iterator's `__init__` reads of its loader, with no indices to hand out."""

    @property
    def worker_init_fn(self) -> Any:
        # It is read after the seed has been drawn, and before the workers are given that.
        self.iterator._base_seed = self.base_seed
        return self.start


def start(iterator: Any, state: Mapping[str, Any], *arguments: Any) -> None:
    """Run the iterator's own `__init__`, give each worker its state, and then the iterator."""
    state = dict(state)
    workers = state.pop("workers")
    loader = _LoaderStandIn(
        **{name: state[f"_{name}"] for name in _SETTINGS if f"_{name}" in state},
        iterator=iterator,
        start=worker_state.SavedStart(state["_worker_init_fn"], workers["states"]),
        _dataset_kind=state["_dataset_kind"],
        _auto_collation=state["_auto_collation"],
        _IterableDataset_len_called=None,
        _index_sampler=(),
        generator=torch.Generator(),
        pin_memory_device="",
        snapshot_every_n_steps=state.get("_snapshot_interval"),
        multiprocessing_context=multiprocessing.get_context(workers["start_method"]),
    )
    type(iterator).__init__(iterator, loader, *arguments)
    on_failure(iterator._shutdown_workers)
    _visit(iterator, list(range(iterator._num_workers)), worker_state.restore, None)
    for number, saved in enumerate(workers["states"]):
        if saved is None:
            iterator._index_queues[number].put(None)
    iterator._data_queue.taken.extend(workers["prefetched"])
    del state["_pin_memory"]
    vars(iterator).update(state, _worker_queue_idx_cycle=itertools.cycle(workers["turns"]))
