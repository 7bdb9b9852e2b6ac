"""torchdata's `StatefulDataLoader`, which holds its current iterator.

If a `for` loop was using that iterator, the loaded loader goes on with it at the next `iter()`, as
after `load_state_dict`. If the snapshot holds the iterator itself, `iter()` starts a new epoch, as
it would have without the save. To tell the two apart, the iterator's state is saved in the
loader's, and any other reference to the iterator is saved as one to the loader.
"""

import gc
import sys
import weakref
from dataclasses import dataclass
from typing import Any

from torchdata.stateful_dataloader import StatefulDataLoader, stateful_dataloader

from registry import Registrar
from snapshot.adapters.dataloader import iterators, workers
from snapshot.adapters.support import interrupts
from snapshot.adapters.support.attributes import adapt, attributes_of, require
from snapshot.codec.after_restore import when_whole

registrar = Registrar("snapshot.torchdata")

_GOES_ON = "_initial_iter_for_state_dict"
"""Makes `iter(loader)` return the current iterator, once."""

_held_elsewhere: "weakref.WeakSet[Any]" = weakref.WeakSet()
"""The iterators, in loads under way, to which more than their loader refers."""


def _get_loader_state(loader: Any) -> dict[str, Any]:
    require(loader, _GOES_ON)
    state = attributes_of(loader, "_iterator")
    if loader._iterator is not None:
        # A loop's reference is in no variable. The other two are the loader's and the argument.
        is_in_use = sys.getrefcount(loader._iterator) > 2 and not loader._iterator._finished
        state["current"] = {**_saved(loader._iterator), "is_in_use": is_in_use}
    return state


def _set_loader_state(loader: Any, state: dict[str, Any]) -> None:
    current = state.pop("current", None)
    iterator = current and _iterator_of(loader, current["class"])
    vars(loader).clear()
    vars(loader).update(state, _iterator=iterator)
    if current:
        _fill(iterator, current["state"])
        when_whole(LoopResume(loader, current["is_in_use"]))


@dataclass
class LoopResume:
    """Decides what the next `iter(loader)` does, once all references to the iterator are known."""

    loader: Any
    was_in_use: bool

    def after_restore(self) -> None:
        if self.was_in_use and self.loader._iterator not in _held_elsewhere:
            setattr(self.loader, _GOES_ON, True)
        _held_elsewhere.discard(self.loader._iterator)


def _saved(iterator: Any) -> dict[str, Any]:
    return {"class": type(iterator), "state": iterators.get_state(iterator, stateful=True)}


def _fill(iterator: Any, state: dict[str, Any]) -> None:
    iterators.set_state(iterator, state, None)


def _iterator_of(loader: Any, cls: type) -> Any:
    """On a cycle it is asked for before the loader has its state."""
    if type(vars(loader).get("_iterator")) is not cls:
        vars(loader)["_iterator"] = iterators.allocate(cls)
    return vars(loader)["_iterator"]


def _get_iterator_state(iterator: Any) -> dict[str, Any]:
    classes = [StatefulDataLoader]
    for cls in classes:
        classes += cls.__subclasses__()
    # Nothing leads from an iterator to its loader, so the heap is searched.
    for each in gc.get_referrers(*classes):
        if type(each) in classes and vars(each).get("_iterator") is iterator:
            return {"class": type(iterator), "loader": each}
    return _saved(iterator)


def _rebuild_iterator(saved: dict[str, Any]) -> Any:
    if "loader" in saved:
        _held_elsewhere.add(iterator := _iterator_of(saved["loader"], saved["class"]))
    else:
        _fill(iterator := iterators.allocate(saved["class"]), saved["state"])
    return iterator


interrupts.shields[stateful_dataloader._StatefulMultiProcessingDataLoaderIter] = workers.shield
adapt(registrar, StatefulDataLoader, _get_loader_state, _set_loader_state)
registrar.adapter(
    stateful_dataloader._StatefulBaseDataLoaderIter,
    get_state=_get_iterator_state,
    rebuild=_rebuild_iterator,
    subclasses=True,
)
