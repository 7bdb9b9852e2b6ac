"""The seeds and states that torch keeps for a device until it starts, as plain data.

Each is `[function, argument, device]`, and they are listed in the order in which they will apply.
torch applies queued seeds after queued states, whichever was asked for first.
"""

from collections.abc import Iterable
from typing import Any

Call = list[Any]

_SEED_ALL, _SEED, _STATE = "manual_seed_all", "manual_seed", "set_rng_state"


def read(backend: Any) -> list[Call]:
    """`backend` is `torch.cuda` or `torch.xpu`, and has not started."""
    entries = [*getattr(backend, "_queued_calls", ()), *_seeds(backend)]
    return _effective(filter(None, (_as_call(callback) for callback, _ in entries)))


def apply(torch: Any, backend: Any, calls: list[Call]) -> None:
    """Make these calls win over any that wait already. Starts no device."""
    if not backend.is_initialized():
        waiting = read(backend)
        calls = _effective([*waiting, *calls])
        if calls == waiting:
            return
        _queue_seeds(backend)
        queue = getattr(backend, "_queued_calls", [])
        queue[:] = [entry for entry in queue if not _as_call(entry[0])]
    for function, argument, device in calls:
        if function != _STATE:
            getattr(backend, function)(argument)
        elif (device or 0) < backend.device_count():
            _queue_seeds(backend)
            state = torch.frombuffer(bytearray(argument), dtype=torch.uint8)
            backend.set_rng_state(state, *(() if device is None else (device,)))


def of_states(states: Iterable[bytes]) -> list[Call]:
    return [[_STATE, state, device] for device, state in enumerate(states)]


def _seeds(backend: Any) -> list[Any]:
    tracker = getattr(backend, "_lazy_seed_tracker", None)
    return list(filter(None, tracker.get_calls())) if tracker else []


def _queue_seeds(backend: Any) -> None:
    """Put the seeds in line, ahead of whatever is queued next."""
    if not backend.is_initialized() and (seeds := _seeds(backend)):
        backend._queued_calls.extend(seeds)
        backend._lazy_seed_tracker.__init__()


def _as_call(callback: Any) -> Call | None:
    function = getattr(callback, "__qualname__", "").partition(".<locals>")[0]
    if function not in (_SEED_ALL, _SEED, _STATE):
        return None
    cells = zip(callback.__code__.co_freevars, callback.__closure__ or (), strict=True)
    held = {name: cell.cell_contents for name, cell in cells}
    if "new_state" in held and "device" in held:
        return [function, held["new_state"].numpy().tobytes(), held["device"].index]
    return [function, held["seed"], None] if "seed" in held else None


def _effective(calls: Iterable[Call]) -> list[Call]:
    """Without those that a later one undoes."""
    kept: list[Call] = []
    for call in calls:
        earlier = () if call[0] == _SEED_ALL else kept
        kept = [*(each for each in earlier if each[0] == _SEED_ALL or each[2] != call[2]), call]
    return kept
