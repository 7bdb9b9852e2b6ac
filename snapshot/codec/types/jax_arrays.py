"""Saves and loads JAX's arrays, keys, devices and meshes. Imported only once JAX is in use."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from registry import Refusal, report_loss
from snapshot.codec import jax_x64
from snapshot.codec.context import DecodeContext
from snapshot.codec.types import jax_functions
from snapshot.core.notices import DONATED, NoticeLog
from snapshot.errors import Notice
from snapshot.stream_format import stream
from snapshot.stream_format.stream import Reduction

_ACROSS_HOSTS = (
    "it spans the devices of several processes: list it in transient=, and save the "
    "addressable_shards of each process"
)


def reducer_for(cls: type) -> Callable[[Any], Reduction] | None:
    """For one of JAX's own classes."""
    by_name = {
        "ArrayImpl": _reduce_array,
        "PRNGKeyArray": _reduce_key,
        "Device": lambda device: (stream.jax_device, _address(device)),
        "Mesh": _reduce_mesh,
        "Ref": lambda ref: (jax.new_ref, (ref[...],)),
    }
    if issubclass(cls, jax.core.Tracer):
        return _refuse_tracer
    return by_name.get(cls.__name__) or jax_functions.reducer_for(cls)


def _refuse_tracer(tracer: object) -> None:
    raise Refusal("it has a value only inside jit, grad or vmap: keep what that function returns")


def _reduce_array(array: Any) -> Reduction:
    if array.is_deleted():
        raise Refusal(DONATED)
    if not array.is_fully_addressable:
        if not array.is_fully_replicated:
            raise Refusal(_ACROSS_HOSTS)
        report_loss("its replicas in other processes are not saved: call device_put after a load")
        array = array.addressable_data(0)
    shards = host_shards(array)
    is_placed = array.committed or array.devices() != {jax.local_devices()[0]}
    return stream.jax_array, (
        array.shape,
        tuple(shards),
        tuple(shards.values()),
        array.weak_type,
        _describe_devices(array.sharding),
        array.sharding if is_placed else None,
        array.committed,
        _axis_order(array),
    )


def host_shards(array: Any) -> dict[tuple[int, ...], np.ndarray]:
    """Each distinct shard, by the index of its first element.

    On the CPU these are views, and JAX neither frees nor donates a buffer while it has one.
    """
    if array.is_fully_replicated:
        return {(0,) * array.ndim: np.asarray(array)}
    distinct = {_start(shard.index): shard.data for shard in array.addressable_shards}
    return {start: np.asarray(distinct[start]) for start in sorted(distinct)}


def _start(index: Sequence[slice]) -> tuple[int, ...]:
    return tuple(axis.start or 0 for axis in index)


def _describe_devices(sharding: Any) -> str:
    first, *others = sorted(map(_address, sharding.device_set))
    if others:
        spec = getattr(sharding, "spec", None)
        return f"{len(others) + 1} {first[0]} devices" + ("" if spec is None else f" as {spec}")
    return "cpu" if first == ("cpu", 0) else f"{first[0]}:{first[1]}"


def _axis_order(array: Any) -> tuple[int, ...] | None:
    """From major to minor, if the program has asked for another than the default."""
    if array.ndim < 2 or next(iter(array.devices())).platform == "tpu":  # It picks its own.
        return None
    layout = getattr(getattr(array, "format", None), "layout", None)
    order = tuple(getattr(layout, "major_to_minor", ()))
    return None if order == tuple(sorted(order)) else order


def _reduce_key(key: Any) -> Reduction:
    if key.is_deleted():
        raise Refusal(DONATED)
    return stream.jax_key, (jax.random.key_data(key), jax.random.key_impl(key))


def _address(device: Any) -> tuple[str, int]:
    local = jax.local_devices(backend=device.platform)
    if device not in local:
        raise Refusal("it has a device of another process: list it in transient=")
    return device.platform, local.index(device)


def _reduce_mesh(mesh: Any) -> Reduction:
    if mesh.empty:
        return mesh.__reduce_ex__(stream.PROTOCOL)
    devices = tuple(map(_address, mesh.devices.flat))
    types = tuple(kind.name for kind in mesh.axis_types)
    return stream.jax_mesh, (devices, mesh.devices.shape, mesh.axis_names, types)


class JaxBuilder:
    """The stream's constructors that need JAX."""

    def __init__(self, context: DecodeContext) -> None:
        self._to_cpu = str(context.map_location) == "cpu"
        self._log = NoticeLog()

    def jax_array(
        self,
        shape: tuple[int, ...],
        starts: Sequence[tuple[int, ...]],
        shards: Sequence[np.ndarray],
        weak_type: bool,
        described: str,
        sharding: Any,
        committed: bool,
        order: tuple[int, ...] | None,
    ) -> Any:
        """On the CPU the array takes over the memory of its shards."""
        with jax_x64.enabled():
            if sharding is None or (not committed and len(sharding.device_set) == 1):
                with jax.default_device(self._default(sharding)):
                    array = jax.device_put(_joined(shape, starts, shards))
            else:
                if sharding.shard_shape(shape) != shards[0].shape:  # There are fewer devices now.
                    starts, shards = [(0,) * len(shape)], [_joined(shape, starts, shards)]
                by_start = dict(zip(starts, shards, strict=True))
                array = jax.make_array_from_callback(
                    shape, sharding, lambda index: by_start[_start(index)]
                )
                if sharding.memory_kind == "pinned_host" and hasattr(array.aval, "memory_space"):
                    array.aval = array.aval.update(memory_space=jax.memory.Space.Host)
            if order is not None:
                from jax.experimental.layout import Format, Layout

                array = jax.device_put(array, Format(Layout(order), array.sharding))
        if weak_type:
            array.aval = array.aval.update(weak_type=True)  # As JAX's own unpickling does.
        jax_x64.warn_if_too_wide(array, self._log)
        return array

    def jax_key(self, data: Any, impl: Any) -> Any:
        return jax.random.wrap_key_data(data, impl=impl)

    def jax_device(self, platform: str, index: int) -> Any:
        return self._devices([(platform, index)])[0]

    def jax_mesh(self, addresses: Any, shape: Any, names: Any, types: Sequence[str]) -> Any:
        """Where a device is missing, each axis has length 1. So every spec stays valid."""
        devices = np.array(self._devices(addresses), object)
        shape = shape if devices.size == math.prod(shape) else (1,) * len(shape)
        kinds = tuple(jax.sharding.AxisType[name] for name in types)
        return jax.sharding.Mesh(devices.reshape(shape), names, axis_types=kinds)

    def _default(self, sharding: Any) -> Any:
        if sharding is not None:
            return next(iter(sharding.device_set))
        return _local("cpu")[0] if self._to_cpu else jax.config.jax_default_device

    def _devices(self, addresses: Sequence[tuple[str, int]]) -> list[Any]:
        """All of them, or else one in their stead."""
        platform, last = max(addresses)
        local = _local("cpu" if self._to_cpu else platform)
        if last < len(local):
            return [local[index] for _, index in addresses]
        if not self._to_cpu:
            local = local or jax.local_devices()
            reason = (
                f"has JAX values of {platform}:{last}, which this process lacks. They are loaded "
                f"whole onto {local[0]}, where results may differ: load in a process with the "
                'same devices, or pass map_location="cpu" if this is meant'
            )
            self._log.warn([Notice("", "", reason, "jax-devices", certain=True)])
        return local[:1]


def _local(platform: str) -> list[Any]:
    try:
        return jax.local_devices(backend=platform)
    except RuntimeError:
        return []


def _joined(shape: tuple[int, ...], starts: Any, shards: Sequence[np.ndarray]) -> np.ndarray:
    if len(shards) == 1:
        return shards[0]
    whole = np.empty(shape, shards[0].dtype)
    for start, shard in zip(starts, shards, strict=True):
        whole[tuple(slice(at, at + n) for at, n in zip(start, shard.shape, strict=True))] = shard
    return whole
