"""This process's place in torch's process groups: its record, and how a new process takes it."""

import os
import socket
import sys
import weakref
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import timedelta
from typing import Any

from snapshot.core.process_groups import Membership, spell
from snapshot.errors import RestoreError

Address = tuple[str, int]

_FOREVER = timedelta(days=365)
_ID_KEY = "snapshot/id"

_ids: "weakref.WeakKeyDictionary[Any, str]" = weakref.WeakKeyDictionary()
_rejoined: "weakref.WeakSet[Any]" = weakref.WeakSet()
_hosted: list[Any] = []
"""The store that rank 0 has opened, until its group holds it."""


def _c10d() -> Any:
    from torch.distributed import distributed_c10d

    return distributed_c10d


def is_member() -> bool:
    c10d = sys.modules.get("torch.distributed.distributed_c10d")
    return c10d is not None and c10d.is_initialized()


def membership() -> dict[str, Any] | None:
    """Its rank and its subgroups, as plain data. It holds no address, and needs no other rank."""
    if not is_member():
        return None
    c10d, cuda = _c10d(), sys.modules["torch"].cuda
    default = c10d.GroupMember.WORLD
    return {
        "id": _id_of(default),
        "rank": default.rank(),
        "world_size": default.size(),
        **_options_of(default),
        "cuda_device": cuda.current_device() if cuda.is_initialized() else None,
        "subgroups": [
            {
                "name": name,
                "ranks": c10d.get_process_group_ranks(group),
                "description": group.group_desc,
                **_options_of(group),
            }
            for group, name in c10d._world.pg_names.items()
            if group is not default
        ],
        "groups_made": c10d._world.group_count,
    }


def _options_of(group: Any) -> dict[str, Any]:
    seconds = None
    with suppress(AttributeError, IndexError, RuntimeError):  # Other back ends have no options.
        seconds = group._get_backend(group._device_types[0]).options._timeout.total_seconds()
    device = group.bound_device_id
    backend = str(_c10d().get_backend(group))
    return {"backend": backend, "timeout": seconds, "device": device and str(device)}


def _id_of(default: Any) -> str:
    """The same on all ranks: the first to ask leaves it in the store where the ranks met."""
    if default not in _ids:
        store = inner = _c10d()._get_default_store()
        while hasattr(inner, "underlying_store"):
            inner = inner.underlying_store
        _ids[default] = token = os.urandom(8).hex()
        if (path := getattr(inner, "path", None)) and not os.path.exists(path):
            _ids[default] = os.path.abspath(path)  # The store would wait for its file.
        elif default.size() > 1:
            with suppress(RuntimeError):  # Its host has ended, so the group is not whole anyway.
                _ids[default] = store.compare_set(_ID_KEY, "", token).decode()
    return _ids[default]


def leave() -> None:
    if not is_member():
        return
    _c10d().destroy_process_group()
    if "torch.distributed.tensor" in sys.modules:
        from torch.distributed.tensor import debug

        # These hold meshes, each with the rank that this process had.
        getattr(debug, "_clear_sharding_prop_cache", lambda: None)()


def host(address: str) -> Address:
    """On rank 0, open a store at a free port, where the ranks will meet."""
    from torch.distributed import TCPStore

    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    server = socket.create_server((address, 0), family=family)
    port = server.getsockname()[1]
    _hosted[:] = [
        TCPStore(
            address, port, is_master=True, wait_for_workers=False, master_listen_fd=server.detach()
        )
    ]
    return address, port


def join(
    saved: Membership, address: Address, timeout: float | None, variables: Collection[str]
) -> None:
    """All ranks call this at once. `variables` are those of the environment that the run set."""
    import torch

    leave()
    rank, size = saved["rank"], saved["world_size"]
    patience = _duration(timeout) or _FOREVER
    store = _hosted.pop() if rank == 0 else torch.distributed.TCPStore(*address, timeout=patience)
    _meet(store, rank, size, patience)
    try:
        if saved["cuda_device"] is not None and torch.cuda.is_available():
            torch.cuda.set_device(saved["cuda_device"])
        options = {"timeout": _duration(saved["timeout"]), "device_id": _device(saved)}
        _c10d().init_process_group(
            saved["backend"], store=store, rank=rank, world_size=size, **options
        )
    except (RuntimeError, ValueError) as error:
        raise RestoreError(
            f"rank {rank} cannot form its {saved['backend']} group: {error}. Load it on the kind "
            "of machine that saved it, or take its values out with select="
        ) from error
    store.set_timeout(_duration(saved["timeout"]) or patience)
    add_subgroups(saved)
    today = {"MASTER_ADDR": address[0], "MASTER_PORT": address[1], "RANK": rank, "WORLD_SIZE": size}
    os.environ.update({k: str(v) for k, v in today.items() if k in os.environ or k in variables})
    _rejoined.add(_c10d().GroupMember.WORLD)
    _allow_second_init()


def _meet(store: Any, rank: int, size: int, patience: timedelta) -> None:
    """The back end would wait for a missing rank as long as for a collective: half an hour."""
    keys = [f"snapshot/arrived/{each}" for each in range(size)]
    store.set(keys[rank], "yes")
    try:
        store.wait(keys, patience)
    except RuntimeError:
        missing = [0]
        with suppress(RuntimeError):
            missing = [each for each, key in enumerate(keys) if not store.check([key])]
        raise RestoreError(f"{spell(missing)} did not join the process group") from None


def add_subgroups(saved: Membership) -> None:
    """Form those that are missing, with their old names, since a device mesh knows them by name.

    Only a subgroup's own ranks take part. All made theirs in one order, so none waits in a circle.
    """
    c10d = _c10d()
    default, world = c10d.GroupMember.WORLD, c10d._world
    # A group that is split from a bound one needs the ranks outside it too.
    bound, default.bound_device_id = default.bound_device_id, None
    try:
        for each in saved["subgroups"]:
            if each["name"] in world.pg_names.values():
                find_subgroup(each["name"], each["ranks"])
                continue
            ranks, backend = list(each["ranks"]), c10d.Backend(each["backend"])
            group, _ = c10d._new_process_group_helper(
                len(ranks),
                ranks.index(default.rank()),
                ranks,
                backend,
                c10d._get_default_store(),
                each["name"],
                timeout=_duration(each["timeout"]) or c10d._get_default_timeout(backend),
                device_id=_device(each),
                group_desc=each["description"],
            )
            world.pg_group_ranks[group] = {rank: place for place, rank in enumerate(ranks)}
    finally:
        default.bound_device_id = bound
    world.group_count = max(world.group_count, saved["groups_made"])


def default_group() -> Any:
    if not is_member():
        raise RestoreError(
            "it needs a torch process group, and this process is in none. Load all the ranks "
            "together, or call init_process_group() first. To only read the weights, select= the "
            "`.module` of a DistributedDataParallel, or use snapshot.arrays()"
        )
    return _c10d().GroupMember.WORLD


def find_subgroup(name: str, ranks: list[int]) -> Any:
    default_group()
    c10d = _c10d()
    for group, its_name in c10d._world.pg_names.items():
        if its_name == name and c10d.get_process_group_ranks(group) == list(ranks):
            return group
    raise RestoreError(
        f"it needs the subgroup {name!r} of {spell(ranks)}, which this process lacks: make the "
        "subgroups and device meshes before the load, in the order of the run that saved it"
    )


def _duration(seconds: float | None) -> timedelta | None:
    return None if seconds is None else timedelta(seconds=seconds)


def _device(options: Membership) -> Any:
    return options["device"] and sys.modules["torch"].device(options["device"])


class _InitUnlessRejoined:
    """`init_process_group` for an actor that joins its group itself, as in `after_restore`."""

    def __init__(self, init: Callable[..., None]) -> None:
        self._init, self.__name__ = init, init.__name__

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        default = _c10d().GroupMember.WORLD
        if default is not None and default in _rejoined:
            order = ("backend", "init_method", "timeout", "world_size", "rank")
            given = dict(zip(order, args, strict=False)) | kwargs
            same_rank = given.get("rank", -1) in (-1, default.rank())
            if same_rank and given.get("world_size", -1) in (-1, default.size()):
                return
        self._init(*args, **kwargs)


def _allow_second_init() -> None:
    """Inside torch's own decorator, so that a name which was imported earlier has it too."""
    outer = _c10d().init_process_group
    inner: Any = getattr(outer, "__wrapped__", outer)
    for cell in outer.__closure__ or ():
        if cell.cell_contents is inner:
            cell.cell_contents = _InitUnlessRejoined(inner)
