"""The adapters of torch's two kinds of iterator, and what torchdata's share with them."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import IterableDataset, IterDataPipe, MapDataPipe, dataloader

from registry import Refusal, Registrar
from snapshot.adapters.dataloader import changes, positions, worker_state, workers
from snapshot.adapters.support import interrupts
from snapshot.adapters.support.attributes import attributes_of, require
from snapshot.codec.after_restore import when_whole

registrar = Registrar("snapshot.dataloader")


def get_state(iterator: Any, stateful: bool = False) -> dict[str, Any]:
    if changes.comparing.get():
        return {}
    require(iterator, "_dataset", "_num_workers")
    if isinstance(iterator._dataset, IterDataPipe | MapDataPipe):
        raise Refusal("it reads a DataPipe: use a Dataset, or list it in transient=")
    state = attributes_of(iterator, "_sampler_iter")
    state["indices"] = positions.position_of(iterator._sampler_iter, stateful)
    if iterator._num_workers:
        return workers.capture(iterator, state)
    if isinstance(iterator._dataset, IterableDataset):
        fetcher = state["_dataset_fetcher"] = copy.copy(iterator._dataset_fetcher)
        pair = (fetcher.dataset, vars(fetcher).pop("dataset_iter"))
        if stateful and any(map(positions.has_state_dict, pair)):
            state["state_dicts"] = worker_state.state_dicts(*pair)
        else:
            state["stream"] = positions.position_of(pair[1])
    return state


def allocate(cls: Any) -> Any:
    iterator = cls.__new__(cls)
    if hasattr(cls, "_shutdown_workers"):
        iterator._shutdown = True  # Its `__del__` reads that.
    return iterator


def set_state(iterator: Any, state: dict[str, Any], *arguments: Any) -> None:
    """`arguments` are those of its `__init__` after the loader."""
    when_whole(DataLoaderResume(iterator, dict(state), arguments))


@dataclass
class DataLoaderResume:
    """Puts an iterator, new or live, at its saved position."""

    iterator: Any
    state: dict[str, Any]
    arguments: tuple[Any, ...]

    def after_restore(self) -> None:
        iterator, state = self.iterator, self.state
        self.iterator = None  # Its workers end only when nothing refers to it.
        if hasattr(iterator, "_shutdown_workers"):
            iterator._shutdown_workers()
        vars(iterator).clear()
        vars(iterator).update(vars(allocate(type(iterator))))
        state["_sampler_iter"] = positions.resume(state.pop("indices"))
        state["_pin_memory"] = state["_pin_memory"] and torch.accelerator.is_available()
        if "workers" in state:
            workers.start(iterator, state, *self.arguments)
            return
        if "stream" in state:
            state["_dataset_fetcher"].dataset_iter = positions.resume(state.pop("stream"))
        elif saved := state.pop("state_dicts", None):
            stream = worker_state.from_state_dicts(state["_dataset"], *saved)
            state["_dataset_fetcher"].dataset_iter = stream
        vars(iterator).update(state)


interrupts.shields[dataloader._MultiProcessingDataLoaderIter] = workers.shield
for _cls in (dataloader._SingleProcessDataLoaderIter, dataloader._MultiProcessingDataLoaderIter):
    registrar.adapter(_cls, get_state=get_state, allocate=allocate, set_state=set_state)
