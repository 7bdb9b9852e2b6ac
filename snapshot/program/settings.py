"""The switches of torch, JAX and numpy that change the bits, and how to read and set each."""

import importlib
import operator
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

THREADS = "torch.num_threads"
DEVICE = "torch.default_device"
WIDTHS = ("torch.default_dtype", "jax_enable_x64")
"""Those that say how wide a new array is."""

_UNKNOWN = object()


@dataclass(frozen=True)
class Setting:
    """One switch, with functions that take its library's module and deal in plain data."""

    library: str
    name: str
    default: Any
    get: Callable[[Any], Any]
    set: Callable[[Any, Any], object]

    def read(self, module: Any) -> Any:
        try:
            return self.get(module)
        except Exception:  # Another version lacks it, or torch's two ways to ask for TF32 disagree.
            return _UNKNOWN


def _backend(path: str, default: Any) -> Setting:
    holder, _, name = f"backends.{path}".rpartition(".")
    find = operator.attrgetter(holder)

    def put(torch: Any, value: Any) -> None:
        getattr(find(torch), name)  # Or a version that lacks it would gain an idle attribute.
        setattr(find(torch), name, value)

    get = operator.attrgetter(f"backends.{path}")
    return Setting("torch", f"torch.backends.{path}", default, get, put)


def _attention(kernel: str) -> Setting:
    return _torch(
        f"backends.cuda.{kernel}_sdp_enabled",
        True,
        lambda torch: getattr(torch.backends.cuda, f"{kernel}_sdp_enabled")(),
        lambda torch, value: getattr(torch.backends.cuda, f"enable_{kernel}_sdp")(value),
    )


def _torch(name: str, default: Any, get: Callable[..., Any], put: Callable[..., Any]) -> Setting:
    return Setting("torch", f"torch.{name}", default, get, put)


def _called(name: str, default: Any) -> Setting:
    """One that has a `torch.get_...` and a `torch.set_...`."""
    get = operator.methodcaller(f"get_{name}")
    return _torch(name, default, get, lambda torch, value: getattr(torch, f"set_{name}")(value))


def _jax(name: str, default: Any) -> Setting:
    def get(jax: Any) -> Any:
        try:  # Past any `with` block that the save happens to be in.
            value = jax.config._value_holders[name].get_global()
        except AttributeError:
            value = getattr(jax.config, name)
        return getattr(value, "value", value)  # Some are enums.

    return Setting("jax", name, default, get, lambda jax, value: jax.config.update(name, value))


def _get_dtype(torch: Any) -> str:
    return str(torch.get_default_dtype()).removeprefix("torch.")


def _set_dtype(torch: Any, name: str) -> None:
    torch.set_default_dtype(getattr(torch, name))


def _get_device(torch: Any) -> str | None:
    # `torch.get_default_device` makes a tensor, which would start CUDA.
    context = getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None)
    return None if context is None else str(context.device)


def _set_device(torch: Any, name: str | None) -> None:
    if name is not None and (device := torch.device(name)).type not in ("cpu", "meta"):
        count = getattr(torch, device.type).device_count()
        if (device.index or 0) >= count:
            raise RuntimeError(f"this process has {count} such devices")
    torch.set_default_device(name)


def _get_flush(torch: Any) -> bool:
    return sys.float_info.min / 2 == 0  # torch has no getter, but Python shares the CPU's mode.


def _set_flush(torch: Any, on: bool) -> None:
    if not torch.set_flush_denormal(on):
        raise RuntimeError("this CPU has no such mode")


SETTINGS = (
    _called("num_threads", None),
    _torch("default_dtype", "float32", _get_dtype, _set_dtype),
    _torch("default_device", None, _get_device, _set_device),
    _torch("flush_denormal", False, _get_flush, _set_flush),
    _called("deterministic_debug_mode", 0),  # What `use_deterministic_algorithms` sets.
    # Each of these also sets some that follow it, so the order matters.
    _called("float32_matmul_precision", "highest"),
    _backend("cuda.matmul.allow_tf32", False),
    _backend("cudnn.allow_tf32", True),
    _backend("fp32_precision", "none"),
    _backend("cudnn.fp32_precision", "none"),
    _backend("cudnn.conv.fp32_precision", "tf32"),
    _backend("cudnn.rnn.fp32_precision", "tf32"),
    _backend("cuda.matmul.fp32_precision", "none"),
    _backend("mkldnn.fp32_precision", "none"),
    _backend("mkldnn.matmul.fp32_precision", "none"),
    _backend("mkldnn.conv.fp32_precision", "none"),
    _backend("mkldnn.rnn.fp32_precision", "none"),
    _backend("cuda.matmul.allow_fp16_reduced_precision_reduction", True),
    _backend("cuda.matmul.allow_bf16_reduced_precision_reduction", True),
    _backend("cuda.matmul.allow_fp16_accumulation", False),
    _backend("cudnn.enabled", True),
    _backend("cudnn.benchmark", False),
    _backend("cudnn.deterministic", False),
    _backend("mkldnn.enabled", True),
    _backend("mkldnn.deterministic", False),
    *map(_attention, ("flash", "mem_efficient", "math", "cudnn")),
    _jax("jax_enable_x64", False),
    _jax("jax_default_prng_impl", "threefry2x32"),
    _jax("jax_threefry_partitionable", True),
    _jax("jax_random_seed_offset", 0),
    _jax("jax_default_matmul_precision", None),
    _jax("jax_disable_jit", False),
    # It decides how a sum that converts its elements groups them.
    Setting("numpy", "numpy.bufsize", 8192, lambda n: n.getbufsize(), lambda n, v: n.setbufsize(v)),
)
_DEFAULTS = {setting.name: setting.default for setting in SETTINGS}


def read() -> dict[str, Any]:
    """Those of the libraries that this process has imported."""
    modules = ((each, sys.modules.get(each.library)) for each in SETTINGS)
    values = ((each.name, each.read(module)) for each, module in modules if module)
    return {name: value for name, value in values if value is not _UNKNOWN}


def apply(values: Mapping[str, Any]) -> list[str]:
    """Set those that differ. Says which could not be set, and why."""
    failures = []
    for setting in SETTINGS:
        if (value := values.get(setting.name, _UNKNOWN)) is _UNKNOWN:
            continue
        found = _UNKNOWN
        try:
            module = importlib.import_module(setting.library)
            if (found := setting.read(module)) != value:
                setting.set(module, value)
        except Exception as error:
            # A switch that is not here, and that nobody had touched, is no loss.
            if found is not _UNKNOWN or not (setting.name == THREADS or value == setting.default):
                failures.append(f"{setting.name} = {value!r} ({error})")
    return failures


def is_default(name: str, value: Any) -> bool:
    """Whether a process could have this value without asking for it."""
    return value in _default_threads() if name == THREADS else value == _DEFAULTS.get(name)


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _default_threads() -> Iterator[int]:
    told = [os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS")]
    if counts := [int(text) for text in told if text.isdecimal()]:
        yield from counts
    else:
        for cpus in (cpu_count(), os.cpu_count() or 1):
            yield from (cpus, cpus // 2)  # torch counts cores, and a core may be two CPUs.


def relocated(values: Mapping[str, Any], map_location: Any) -> dict[str, Any]:
    """With the default device where `map_location` would put a tensor of that device."""
    moved = dict(values)
    if map_location is None or (saved := moved.pop(DEVICE, None)) is None:
        return moved
    indexed = saved if ":" in saved or saved in ("cpu", "meta") else f"{saved}:0"
    target = saved if saved == "meta" else map_location
    if isinstance(target, Mapping):
        targets = {str(old): new for old, new in target.items()}
        target = targets.get(saved, targets.get(indexed, saved))
    elif callable(target):
        target = saved
        with suppress(Exception):  # The first tensor that it fails on reports it.
            target = map_location(
                importlib.import_module("torch").UntypedStorage(0), indexed
            ).device
    return {**moved, DEVICE: f"cuda:{target}" if isinstance(target, int) else str(target)}
