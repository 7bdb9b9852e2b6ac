"""Runs inside a worker process: reads the state of its loop, and puts that back."""

import random
import sys
from dataclasses import dataclass
from types import FrameType
from typing import Any

from torch.utils.data import IterableDataset, get_worker_info

from registry import Refusal, rng
from snapshot import codec
from snapshot.adapters.dataloader import changes, positions
from snapshot.codec.types.rng import capture_globals, restore_globals
from snapshot.program.users_code import is_users
from snapshot.program.variables import write_frame

_DELTAS = "incremental_worker_state"
"""torchdata's workers send each state as its difference from the last one, which is kept here."""
_GENERATORS = ("random", "numpy", "torch")


class UsersObjects:
    """Those of which each worker has a copy."""

    def __init__(self, dataset: Any, collate_fn: Any) -> None:
        self.dataset, self.collate_fn = dataset, collate_fn


@dataclass(frozen=True)
class SavedStart:
    """A `worker_init_fn` that brings the saved states along, in the way that the dataset comes."""

    init_fn: Any
    states: list[Any]

    def __call__(self, worker: int) -> None:
        if self.init_fn is not None:
            self.init_fn(worker)


def capture(frame: FrameType, digests: changes.Digests) -> tuple[dict[str, Any], str | None]:
    """The state, and what it lacks."""
    variables = frame.f_locals
    dataset, fetcher = variables["dataset"], variables["fetcher"]
    own = {"variables": {n: variables[n] for n in ("iteration_end", _DELTAS) if n in variables}}
    changed, removed = changes.since(UsersObjects(dataset, variables["collate_fn"]), digests)
    has_state_dict = False
    if isinstance(dataset, IterableDataset):
        pair = (dataset, fetcher.dataset_iter)
        has_state_dict = _DELTAS in variables and any(map(positions.has_state_dict, pair))
        own["fetcher"] = {"ended": fetcher.ended}
        if has_state_dict:
            own["stream"] = {"state_dicts": state_dicts(*pair)}
        else:
            # All of the dataset, since its iterator may refer to any part.
            position = positions.position_of(fetcher.dataset_iter)
            own["stream"] = {"dataset": dataset, "position": position}
            changed = {path: changed[path] for path in changed if path[0] != "dataset"}
            removed = [path for path in removed if path[0] != "dataset"]
    encoded, loss = codec.encode({**own, "changes": (changed, removed)}), None
    if encoded.problems:
        if (rest := codec.encode(own)).problems:
            problem = rest.problems[0]
            raise Refusal(f"its stream has a {problem.type_name} in a worker: {problem.reason}")
        encoded, loss = rest, None if has_state_dict else _describe_loss(changed)
    elif encoded.losses:
        loss = f"in a worker, a {encoded.losses[0].type_name}: {encoded.losses[0].reason}"
    generators = capture_globals()
    return {
        "objects": codec.Frozen(
            codec.MemoryReader(encoded.blobs), encoded.header, codec.Bindings(), ()
        ),
        "generators": {name: generators[name] for name in _GENERATORS},
        "globals": {name: rng.position_of(each) for name, each in _global_rngs(dataset).items()},
    }, loss


def _describe_loss(changed: dict[changes.Path, Any]) -> str:
    culprits = [path for path, value in changed.items() if codec.encode(value).problems]
    names = ", ".join(".".join(map(str, path)) for path in culprits)
    return (
        f"a worker's {names} cannot be saved, so its dataset is loaded as it is in the main "
        "process: list that attribute in transient=, and open it on first use"
    )


def restore(frame: FrameType, _: None) -> None:
    variables = frame.f_locals
    fetcher, states = variables["fetcher"], variables["init_fn"].states
    objects = UsersObjects(variables["dataset"], variables["collate_fn"])
    state = states[variables["worker_id"]]
    states.clear()
    if state is None:  # It had ended with its stream.
        write_frame(frame, {"iteration_end": True})
        return
    own = state["objects"].thaw()
    changes.apply(objects, *own.get("changes", ({}, [])))
    if stream := own.get("stream"):
        objects.dataset = stream.get("dataset", objects.dataset)
        fetcher.dataset_iter = (
            from_state_dicts(objects.dataset, *stream["state_dicts"])
            if "state_dicts" in stream
            else positions.resume(stream["position"])
        )
    vars(fetcher).update(vars(objects), **own.get("fetcher", {}))
    object.__setattr__(get_worker_info(), "dataset", objects.dataset)
    write_frame(frame, vars(objects) | own["variables"])
    for name, generator in _global_rngs(objects.dataset).items():
        if name in state["globals"]:
            rng.move_to(generator, state["globals"][name])
    restore_globals(state["generators"])


def state_dicts(dataset: Any, iterator: Any) -> tuple[Any, Any]:
    """torchdata's way to save a stream. Each is None if its object has none."""
    of_dataset = dataset.state_dict() if positions.has_state_dict(dataset) else None
    has_its_own = iterator is not dataset and positions.has_state_dict(iterator)
    return of_dataset, iterator.state_dict() if has_its_own else None


def from_state_dicts(dataset: Any, of_dataset: Any, of_iterator: Any) -> Any:
    if of_dataset is not None:
        dataset.load_state_dict(of_dataset)
    iterator = iter(dataset)
    if of_iterator is not None:
        iterator.load_state_dict(of_iterator)
    elif iterator is dataset and of_dataset is not None:  # Its `__iter__` may have rewound it.
        dataset.load_state_dict(of_dataset)
    return iterator


def _global_rngs(dataset: object) -> dict[str, Any]:
    """The random generators among the globals of the user's modules and the dataset's class."""
    members = [member for cls in type(dataset).__mro__ for member in vars(cls).values()]
    # In a Ray actor, the main script's functions have globals that belong to no module.
    spaces = [getattr(member, "__globals__", {}) for member in members if callable(member)]
    spaces += [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
    owners = [(space["__name__"], space) for space in reversed(spaces) if is_users(space)]
    owners += [(cls.__qualname__, vars(cls)) for cls in type(dataset).__mro__]
    return {
        f"{owner}:{name}": value
        for owner, space in owners
        for name, value in space.items()
        if rng.is_rng(value) and value is not vars(random)["_inst"]
    }
