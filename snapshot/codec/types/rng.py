"""Random generators: each process's global ones, and numpy's in a form that its versions share."""

import functools
import importlib
import importlib.util
import random
import sys
from typing import Any

from registry.rng import as_plain
from snapshot.codec.types import pending_seeds
from snapshot.stream_format import stream

_LAZY_DEVICES = ("cuda", "xpu")


def capture_globals() -> dict[str, Any]:
    """The state of the global generators of the libraries that are in use. Draws nothing."""
    states: dict[str, Any] = {"random": random.getstate()}
    # numpy imports this on first use, which may come only after the save.
    states["numpy"] = as_plain(importlib.import_module("numpy.random").get_state(legacy=False))
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.get_rng_state().numpy().tobytes()
        states |= _capture_devices(torch)
    return states


def _capture_devices(torch: Any) -> dict[str, Any]:
    states: dict[str, Any] = {}
    for name in _LAZY_DEVICES:
        if backend := getattr(torch, name, None):
            # Asking for the state would start the device in a process that has never used it.
            if backend.is_initialized():
                states[name] = [state.numpy().tobytes() for state in backend.get_rng_state_all()]
            elif calls := pending_seeds.read(backend):
                states[f"{name}_pending"] = calls
    if _has_mps(torch):
        states["mps"] = torch.mps.get_rng_state().numpy().tobytes()
    return states


def _restore_devices(torch: Any, states: dict[str, Any]) -> None:
    for name in _LAZY_DEVICES:
        calls = states.get(f"{name}_pending") or pending_seeds.of_states(states.get(name, ()))
        if calls and (backend := getattr(torch, name, None)):
            pending_seeds.apply(torch, backend, calls)
    if "mps" in states and _has_mps(torch):
        torch.mps.set_rng_state(torch.frombuffer(bytearray(states["mps"]), dtype=torch.uint8))


def _has_mps(torch: Any) -> bool:
    """Its generator lives on the CPU, and `torch.manual_seed` reaches it on the same terms."""
    return torch.backends.mps.is_built() and not torch.mps._is_in_bad_fork()


def restore_globals(states: dict[str, Any]) -> None:
    # Imports first: one may draw from a generator.
    numpy_random = importlib.import_module("numpy.random") if "numpy" in states else None
    has_torch = "torch" in states and importlib.util.find_spec("torch") is not None
    torch = importlib.import_module("torch") if has_torch else None
    random.setstate(states["random"])
    if numpy_random is not None:
        kind = states["numpy"]["bit_generator"]
        if type(numpy_random.get_bit_generator()).__name__ != kind:
            numpy_random.set_bit_generator(getattr(numpy_random, kind)(0))
        numpy_random.set_state(states["numpy"])
    if torch is not None:
        torch.set_rng_state(torch.frombuffer(bytearray(states["torch"]), dtype=torch.uint8))
        _restore_devices(torch, states)


def next_hook_id() -> int:
    """torch keeps a module's hooks under numbers from one global counter."""
    hooks = sys.modules.get("torch.utils.hooks")
    return 0 if hooks is None else hooks.RemovableHandle.next_id


def reserve_hook_ids(count: int) -> None:
    """Or the next hook to be registered would take the number, and the place, of a restored one."""
    if count > next_hook_id() and (hooks := sys.modules.get("torch.utils.hooks")):
        hooks.RemovableHandle.next_id = count


def numpy_types() -> tuple[type, ...]:
    module = sys.modules.get("numpy.random")
    names = ("Generator", "RandomState", "SeedSequence", "MT19937", "PCG64", "PCG64DXSM")
    return tuple(getattr(module, name) for name in (*names, "Philox", "SFC64")) if module else ()


def reduce_numpy(obj: Any) -> tuple[Any, ...]:
    module = sys.modules["numpy.random"]
    cls = type(obj)
    if obj is module.mtrand._rand:
        return stream.named, ("numpy.random.mtrand:_rand",)
    if cls is module.Generator:
        return cls, (obj.bit_generator,)
    if cls is module.RandomState:
        return cls, (obj._bit_generator,), as_plain(obj.get_state(legacy=False))
    if cls is module.SeedSequence:
        return functools.partial(cls, **obj.state), ()
    seed = obj.seed_seq if isinstance(obj.seed_seq, module.SeedSequence) else 0
    return cls, (seed,), as_plain(obj.state)
