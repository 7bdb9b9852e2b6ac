"""Saves and loads torch's tensors, storages and generators. Imported only once torch is in use."""

import hashlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from registry import report_loss
from registry.attributes import every_attribute
from snapshot.codec.context import DecodeContext
from snapshot.codec.memory.gaps import extent
from snapshot.codec.memory.layout import MemoryLayout
from snapshot.codec.memory.shared_segments import Segments, contents_of
from snapshot.codec.memory.views import PIECE_BYTES, View, address_of, slices
from snapshot.codec.readers import Blobs
from snapshot.codec.types.arrays import make_array_over
from snapshot.codec.types.instance_state import set_attributes
from snapshot.codec.types.modules import make_parametrized
from snapshot.errors import RestoreError, SnapshotWarning
from snapshot.storage import Blob, Buffer
from snapshot.stream_format import stream

SPARSE_PARTS = {
    torch.sparse_coo: ("_indices", "_values"),
    torch.sparse_csr: ("crow_indices", "col_indices", "values"),
    torch.sparse_bsr: ("crow_indices", "col_indices", "values"),
    torch.sparse_csc: ("ccol_indices", "row_indices", "values"),
    torch.sparse_bsc: ("ccol_indices", "row_indices", "values"),
}
_STOCK = (torch.Tensor, torch.nn.Parameter, object)
_OWN_WAYS = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__torch_dispatch__")
_PLAIN_REBUILDS = ("_rebuild_tensor_v2", "_rebuild_tensor_v3")
_HOOKS_LOST = (
    "its gradient hooks are not saved: register them in after_restore(), or above the loop of "
    "store.range"
)
_DEVICE_BASE = 1 << 12
"""Added to offsets on a device, because numpy takes the address 0 for no address."""


class TensorReducer:
    """Reduces the tensors of one stream."""

    def __init__(self, memory: MemoryLayout, segments: Segments) -> None:
        self._memory = memory
        self._segments = segments

    def tensor(self, tensor: Any) -> Any:
        cls = type(tensor)
        if cls not in _STOCK and any(
            name in vars(base) for base in cls.__mro__ if base not in _STOCK for name in _OWN_WAYS
        ):
            return _with_gradient(tensor, tensor.__reduce_ex__(stream.PROTOCOL))
        with torch._C.DisableTorchFunctionSubclass():
            if tensor.is_quantized or tensor.is_nested or tensor.is_mkldnn:
                # torch's own reduction comes back here for the storage.
                return tensor.__reduce_ex__(stream.PROTOCOL)
            if tensor._backward_hooks or tensor._post_accumulate_grad_hooks:
                report_loss(_HOOKS_LOST)
            if cls is torch.Tensor:
                maker, args = self._data(tensor)
            else:
                maker, args = stream.tensor_as, (cls, tensor.detach())
            grad = tensor.grad if tensor.is_leaf or tensor.retains_grad else None
            attributes = vars(tensor) if cls in _STOCK else every_attribute(tensor)
            state = {**attributes, **_grad_dtype(tensor)}
            if not (tensor.requires_grad or grad is not None or state):
                return maker, args
            state |= {"requires_grad": tensor.requires_grad, "grad": grad}
        return stream.filled(maker, args, stream.fill_tensor, (state,))

    def storage(self, storage: Any) -> tuple[Any, ...]:
        typed = isinstance(storage, torch.storage.TypedStorage)
        untyped = storage._untyped_storage if typed else storage
        data = torch.empty(0, dtype=torch.uint8, device=untyped.device).set_(untyped)
        return stream.storage, (data, _name(storage.dtype) if typed else None)

    def _data(self, tensor: Any) -> tuple[Any, tuple[Any, ...]]:
        shape = tuple(tensor.shape)
        if tensor.layout is not torch.strided:
            plain = tensor.detach()
            parts = [getattr(plain, part)() for part in SPARSE_PARTS[tensor.layout]]
            coalesced = tensor.layout is torch.sparse_coo and tensor.is_coalesced()
            return stream.sparse_tensor, (_name(tensor.layout), shape, coalesced, *parts)
        # Only memory that torch did not allocate can be in a segment.
        if tensor.is_cpu and not tensor.untyped_storage().resizable():
            segment = self._segments.around(tensor.data_ptr())
            if segment is not None:
                offset = tensor.data_ptr() - address_of(contents_of(segment))
                return stream.tensor_over, (
                    segment,
                    offset,
                    tensor.stride(),
                    _name(tensor.dtype),
                    shape,
                )
        number = None
        if tensor.numel() and not tensor.is_meta:
            number = self._memory.add_view(view_of(tensor, on_device=not tensor.is_cpu))
        flags = "c" * tensor.is_conj() + "n" * tensor.is_neg()
        args = (number, _name(tensor.dtype), shape, str(tensor.device), flags)
        if number is None and tensor.stride() != torch.empty(shape, device="meta").stride():
            return stream.tensor, (*args, tensor.stride())
        return stream.tensor, args


def _grad_dtype(tensor: Any) -> dict[str, Any]:
    """As part of a state, if its gradient is to have another dtype than its own."""
    dtype = getattr(tensor, "grad_dtype", tensor.dtype) if tensor.is_leaf else tensor.dtype
    return {} if dtype == tensor.dtype else {"grad_dtype": dtype and _name(dtype)}


def _with_gradient(tensor: Any, reduction: Any) -> Any:
    """Add what torch's own pickling leaves out."""
    with torch._C.DisableTorchFunctionSubclass():
        grad = tensor.grad if tensor.is_leaf or tensor.retains_grad else None
        state = _grad_dtype(tensor)
        if tensor._backward_hooks or tensor._post_accumulate_grad_hooks:
            report_loss(_HOOKS_LOST)
        if not (tensor.requires_grad or grad is not None or state) or type(reduction) is not tuple:
            return reduction
        state |= {"requires_grad": tensor.requires_grad, "grad": grad}
    maker, args, *rest = reduction
    if maker is torch._tensor._rebuild_from_type_v2 and args[0].__name__ in _PLAIN_REBUILDS:
        # It takes a view as the subclass, which is a leaf only if it needs no gradient yet.
        args = (*args[:2], (*args[2][:4], False, *args[2][5:]), *args[3:])
    elif grad is None and "grad_dtype" not in state:
        return reduction
    if any(part is not None for part in rest):
        report_loss("its own pickling leaves out .grad: save after zero_grad()")
        return reduction
    return stream.filled(maker, args, stream.fill_tensor, (state,))


def reduce_generator(generator: Any) -> tuple[Any, ...]:
    if generator is torch.default_generator:
        return stream.named, ("torch:default_generator",)
    state = generator.get_state().numpy().tobytes()
    return stream.torch_generator, (str(generator.device), state)


def view_of(tensor: Any, on_device: bool) -> View:
    size = tensor.element_size()
    shape, strides = tuple(tensor.shape), [stride * size for stride in tensor.stride()]
    storage = tensor.untyped_storage()
    offset = tensor.storage_offset() * size
    view = (
        _DeviceView(storage, _DEVICE_BASE + offset, shape, strides, size)
        if on_device
        else View(storage, storage.data_ptr() + offset, shape, strides, size)
    )
    if offset + view.stop - view.address > storage.nbytes():
        raise ValueError("its storage has been freed or shrunk")
    if on_device:
        view.space = (tensor.device, storage.data_ptr())
    return view


def staging_buffer(device: Any, nbytes: int) -> Any:
    """Bounded memory through which bytes go to or from a device. torch pools what it pins."""
    pinned = device.type == "cuda"
    return torch.empty(min(nbytes, PIECE_BYTES), dtype=torch.uint8, device="cpu", pin_memory=pinned)


class _DeviceView(View):
    """A tensor's elements in the memory of a GPU."""

    def span(self, start: int, stop: int, owners: object) -> Blob:
        return self._staged(start, [stop - start], [1])

    def gathered(self, shape: Sequence[int], strides: Sequence[int]) -> Blob:
        return self._staged(self.address, [*shape, self.itemsize], [*strides, 1])

    def _staged(self, address: int, shape: list[int], strides: list[int]) -> Blob:
        data = torch.empty(0, dtype=torch.uint8, device=self.owner.device)
        if data.is_cuda:
            # Kernels on other streams may still be writing, and the copy may run on any thread.
            torch.cuda.synchronize(data.device)
        return _DeviceBlob(data.set_(self.owner, address - _DEVICE_BASE, shape, strides))


@dataclass(frozen=True)
class _DeviceBlob:
    """A blob that is copied from a device through a small staging buffer."""

    data: Any

    @property
    def nbytes(self) -> int:
        return self.data.numel()

    def pieces(self) -> Iterator[Buffer]:
        stage = staging_buffer(self.data.device, self.nbytes)
        for part in slices(self.data):
            piece = stage[: part.numel()]
            piece.view(part.shape).copy_(part)
            yield piece.numpy()


def _name(constant: object) -> str:
    return str(constant).removeprefix("torch.")


_COPY_BYTES = 1 << 20
"""Up to here a storage is copied into torch's own memory, where `resize_` can make it grow."""


class TensorBuilder:
    """The stream's constructors that need torch."""

    def __init__(self, context: DecodeContext) -> None:
        self._blobs = context.blobs
        self._map_location = context.map_location
        self._storages: dict[tuple[int, str], Any] = {}
        self._tensors_only = frozenset(context.blobs.table.tensors)
        self._gaps = dict(context.blobs.table.gaps)

    def tensor(
        self, view: int | None, dtype: str, shape: Any, device: str, flags: str, strides: Any = None
    ) -> Any:
        kind = _constant(dtype)
        if strides is not None:
            return torch.empty_strided(shape, strides, dtype=kind, device=self._device(device))
        if view is None:
            return torch.empty(shape, dtype=kind, device=self._device(device))
        blob, offset, strides = self._blobs.table.places[view]
        if (blob, device) not in self._storages:
            self._storages[blob, device] = self._storage(blob, device)
        storage = self._storages[blob, device]
        tensor = torch.empty(0, dtype=kind, device=storage.device)
        size = kind.itemsize
        if offset % size:
            raise RestoreError(f"a {dtype} tensor overlaps another by part of an element")
        if view in self._gaps:
            storage = _spread(
                self._storages.pop((blob, device)), shape, strides, self._gaps[view], size
            )
            strides = self._gaps[view]
        tensor.set_(storage, offset // size, shape, [stride // size for stride in strides or ()])
        if "n" in flags:
            torch._C._set_neg(tensor, True)
        if "c" in flags:
            torch._C._set_conj(tensor, True)
        return tensor

    def tensor_over(self, segment: Any, offset: int, strides: Any, dtype: str, shape: Any) -> Any:
        data = make_array_over(segment, offset, None, "u1", [len(segment.buf) - offset], True)
        storage = torch.from_numpy(data).untyped_storage()
        return torch.empty(0, dtype=_constant(dtype), device="cpu").set_(storage, 0, shape, strides)

    def sparse_tensor(self, layout: str, shape: Any, coalesced: bool, *parts: Any) -> Any:
        if layout == "sparse_coo":
            return torch.sparse_coo_tensor(
                *parts,
                shape,
                device=parts[-1].device,
                check_invariants=False,
                is_coalesced=coalesced,
            )
        return torch.sparse_compressed_tensor(
            *parts, shape, layout=_constant(layout), device=parts[-1].device, check_invariants=False
        )

    def tensor_as(self, cls: type, data: Any) -> Any:
        return torch.Tensor._make_subclass(cls, data, False)

    parametrized = staticmethod(make_parametrized)

    def fill_tensor(self, tensor: Any, saved: tuple[dict[str, Any]]) -> None:
        (state,) = saved
        with torch._C.DisableTorchFunctionSubclass():
            if (requires_grad := state.pop("requires_grad")) != tensor.requires_grad:
                tensor.requires_grad = requires_grad
            grad = state.pop("grad")
            if "grad_dtype" in state:
                name = state.pop("grad_dtype")
                tensor.grad_dtype = name and _constant(name)
            elif grad is not None and grad.dtype != tensor.dtype:
                tensor.grad_dtype = grad.dtype
            tensor.grad = grad
        set_attributes(tensor, state)

    def storage(self, data: Any, dtype: str | None) -> Any:
        storage = data.untyped_storage()
        if dtype is None:
            return storage
        return torch.storage.TypedStorage(
            wrap_storage=storage, dtype=_constant(dtype), _internal=True
        )

    def torch_generator(self, device: str, state: bytes) -> Any:
        # One of the CPU stays there, where its stream can go on: samplers need it there, too.
        where = torch.device(device) if device == "cpu" else self._device(device)
        generator = torch.Generator("cpu" if where.type == "meta" else where)
        if generator.device.type == torch.device(device).type:
            return generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))
        warnings.warn(
            f"a generator of {device} cannot continue its stream on {generator.device}: "
            "it is seeded from its saved state instead",
            SnapshotWarning,
            stacklevel=2,
        )
        return generator.manual_seed(int.from_bytes(hashlib.sha256(state).digest()[:7]))

    def _device(self, saved: str) -> Any:
        where = self._map_location
        if saved == "meta" or where is None:
            where = saved
        elif isinstance(where, Mapping):
            where = {str(old): new for old, new in where.items()}.get(saved, saved)
        elif callable(where):
            moved = where(torch.UntypedStorage(0), saved)
            where = saved if moved is None else moved.device
        device = torch.device(where)
        if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
            raise RestoreError(
                f"a tensor is to go to {device}, and this process has {torch.cuda.device_count()} "
                'CUDA devices: load with map_location="cpu", or give it a GPU'
            )
        return device

    def _storage(self, blob: int, saved: str) -> Any:
        device = self._device(saved)
        size = self._blobs.size(blob)
        if device.type == "meta":
            return torch.UntypedStorage(size, device=device)
        if device.type != "cpu" and not self._blobs.is_read(blob):
            return upload(self._blobs, blob, device).untyped_storage()
        data = torch.from_numpy(self._blobs.array(blob))
        own = size <= _COPY_BYTES and blob in self._tensors_only
        storage = data.to(device, copy=own).untyped_storage()
        if blob in self._tensors_only:
            self._blobs.release(blob)
        return storage


def _spread(storage: Any, shape: Any, old: Any, new: Any, itemsize: int) -> Any:
    """A new storage with the elements at other strides. It goes by bytes, which suit any dtype."""
    once = [*(length if stride else 1 for length, stride in zip(shape, new, strict=True)), itemsize]
    source = torch.empty(0, dtype=torch.uint8, device=storage.device)
    target = source.new_zeros(extent(shape, new, itemsize)[1])
    target.as_strided(once, [*new, 1]).copy_(source.set_(storage, 0, once, [*old, 1]))
    return target.untyped_storage()


def upload(blobs: Blobs, blob: int, device: Any) -> Any:
    """A blob as bytes on a device, never all in the process's own memory."""
    data = torch.empty(blobs.size(blob), dtype=torch.uint8, device=device)
    stage = staging_buffer(device, len(data))
    for offset in range(0, len(data), PIECE_BYTES):
        piece = stage[: len(data) - offset]
        blobs.read_into(blob, piece.numpy(), offset)
        data[offset : offset + len(piece)].copy_(piece)
    return data


def _constant(name: str) -> Any:
    if not hasattr(torch, name):
        raise RestoreError(f"torch {torch.__version__} has no {name}: load with a newer torch")
    return getattr(torch, name)
