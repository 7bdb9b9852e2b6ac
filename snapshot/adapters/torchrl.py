"""TorchRL's replay buffers. Their own pickling copies the generator, which others may draw from."""

from typing import Any

from torchrl.data import ReplayBuffer

from registry import Registrar
from snapshot.adapters.support.attributes import require

registrar = Registrar("snapshot.torchrl")


def _get_state(buffer: Any) -> Any:
    if (generator := vars(buffer).get("_rng")) is None:
        return NotImplemented
    require(buffer, "set_rng")
    return {**buffer.__getstate__(), "_rng": generator}


def _set_state(buffer: Any, state: dict[str, Any]) -> None:
    buffer.__setstate__({**state, "_rng": None})
    buffer.set_rng(state["_rng"])


registrar.adapter(
    ReplayBuffer,
    get_state=_get_state,
    allocate=lambda cls: cls.__new__(cls),
    set_state=_set_state,
    subclasses=True,
    # A subclass of the user's may have a state of another form.
    applies=lambda cls: all(
        getattr(getattr(cls, name), "__module__", "").startswith("torchrl.")
        for name in ("__getstate__", "__setstate__")
    ),
    pickles=True,
)
