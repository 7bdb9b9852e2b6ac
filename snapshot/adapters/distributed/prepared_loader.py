"""What Ray Train's `prepare_data_loader` returns on an accelerator. On a CPU it needs no rule."""

from typing import Any

import torch
from torch.utils.data import DataLoader

from registry import Registrar
from snapshot.adapters.support.attributes import Attributes, attributes_of
from snapshot.codec.types.instance_state import replace_attributes

registrar = Registrar("snapshot.distributed")

_STREAMS = "__streams__"


def _get_state(loader: Any) -> Any:
    if loader.device.type == "cpu":
        return NotImplemented
    state = attributes_of(loader)
    streams = [name for name, value in state.items() if isinstance(value, torch.Stream)]
    return {**state, **dict.fromkeys(streams), _STREAMS: streams}


def _set_state(loader: Any, state: Attributes) -> None:
    """It feeds the device that Train has given this worker, which may be another than before."""
    module = torch.get_device_module(state["device"])
    device = torch.device(state["device"].type, module.current_device())
    streams = {name: module.Stream(device) for name in state.pop(_STREAMS)}
    replace_attributes(loader, {**state, **streams, "device": device})


registrar.adapter(
    DataLoader,
    name="PreparedDataLoader",
    get_state=_get_state,
    set_state=_set_state,
    allocate=object.__new__,
    subclasses=True,
    applies=lambda cls: cls.__module__.startswith("ray.train."),
    pickles=True,
)
