"""Overwrites an object of this process with the state of another."""

import gc
import sys
from dataclasses import replace
from typing import Any

from registry import index, products
from snapshot import codec
from snapshot.codec import spares
from snapshot.codec.code.names import type_name
from snapshot.codec.memory.object_store import ObjectStoreBuffer
from snapshot.codec.overwriting import keeping
from snapshot.codec.types import instance_state
from snapshot.ray_compat import actor_classes


def take(source: object, generators: bool) -> codec.Frozen:
    """The state of `source`, in the form that `overwrite` takes."""
    _check(source)
    in_place = type(source) not in (list, dict) and not _owns_parameters(source)
    return codec.freeze(
        source,
        in_place=in_place,
        generators=generators,
        share=True,
        strict=False,
        external_types=(ObjectStoreBuffer,),
    )


def survey(target: object, kinds: tuple[type, ...] = ()) -> dict[str, object]:
    """What `target` holds of Ray's, of shared objects and of those kinds, by path."""
    in_place = type(target) not in (list, dict)
    if ray := sys.modules.get("ray"):
        kinds += (ray.actor.ActorHandle, ray.actor.ActorClass, ray.ObjectRef)
    encoded = codec.encode(target, external_types=kinds, in_place=in_place, share=True)
    values = (value.value if type(value) is codec.Shared else value for value in encoded.externals)
    return dict(zip(encoded.external_paths(), values, strict=True))


def overwrite(target: Any, frozen: codec.Frozen) -> None:
    _check(target)
    frozen = _with_own_buffers(target, frozen)
    kinds = tuple(spares.costly_types)
    held = survey(target, kinds).values() if kinds and not isinstance(target, kinds) else ()
    costly = spares.Spares(value for value in held if isinstance(value, kinds))
    del held
    if type(target) in (list, dict):
        contents = frozen.thaw(reuse=costly)
        target.clear()
        (target.extend if type(target) is list else target.update)(contents)
    elif _owns_parameters(target):
        _keep_parameters(target, frozen.thaw(reuse=costly))
    else:
        _fill(target, frozen, reuse=costly)
    if costly.unused:
        costly.unused.clear()
        gc.collect()  # They sit in cycles, and their actors end only with their handles.


def _with_own_buffers(target: object, frozen: codec.Frozen) -> codec.Frozen:
    """A table that both have from the object store stays the one that the target has."""
    if not any(type(each) is ObjectStoreBuffer for each in frozen.externals):
        return frozen
    held = survey(target, (ObjectStoreBuffer,)).values()
    own = {each.identity: each for each in held if type(each) is ObjectStoreBuffer}
    externals = [
        own.get(each.identity, each).value if type(each) is ObjectStoreBuffer else each
        for each in frozen.externals
    ]
    return replace(frozen, externals=externals)


def _fill(target: Any, frozen: codec.Frozen, **options: Any) -> None:
    with instance_state.emptied(target):
        frozen.thaw(into=target, **options)


def _owns_parameters(obj: object) -> bool:
    torch = sys.modules.get("torch")
    is_torch = torch is not None and isinstance(obj, torch.nn.Module | torch.optim.Optimizer)
    # An actor's instance is of a class that Ray made, and nothing outside holds its parameters.
    if not is_torch or hasattr(obj, actor_classes.CALL_METHOD):
        return False
    rule = products.state_rule(obj)
    return rule is None or rule.built_in


def _keep_parameters(target: Any, copy: Any) -> None:
    """A module keeps its `Parameter` objects, or its optimizer would go on training the old ones.

    An optimizer keeps those that it drives, and leaves their values to the module's copy.
    """
    torch = sys.modules["torch"]
    _reshard(target, copy)
    ours, theirs = _parameters(target), _parameters(copy)
    if (shapes := _shapes(ours)) != (wanted := _shapes(theirs)):
        name = next(name for name in shapes | wanted if shapes.get(name) != wanted.get(name))
        raise ValueError(
            f"parameter {name} has shape {wanted.get(name)} in the source and {shapes.get(name)} "
            "in the target: use clone(), or copy an object that holds module and optimizer both"
        )
    kept = {id(theirs[name]): parameter for name, parameter in ours.items()}
    # No tensor is copied again, so those of the copy that share memory still do.
    shell = codec.freeze(copy, in_place=True, external_types=(torch.Tensor,))
    if isinstance(target, torch.nn.Module):
        for name, parameter in ours.items():
            parameter.data, parameter.grad = theirs[name].data, None
            if hasattr(parameter, "_local_tensor"):  # A DTensor keeps its elements there.
                parameter._local_tensor = theirs[name]._local_tensor
            if hasattr(parameter, "grad_dtype"):
                parameter.grad_dtype = theirs[name].grad_dtype
            parameter.requires_grad_(theirs[name].requires_grad).grad = theirs[name].grad
    _fill(target, shell, externals=[kept.get(id(value), value) for value in shell.externals])


def _reshard(*holders: Any) -> None:
    """While FSDP has a module gathered, that shows other parameters than its optimizer drives."""
    sharded = getattr(sys.modules.get("torch.distributed.fsdp"), "FSDPModule", ())
    for holder in holders:
        for module in holder.modules() if hasattr(holder, "modules") else ():
            if isinstance(module, sharded):
                module.reshard()


def _parameters(obj: Any) -> dict[str, Any]:
    if hasattr(obj, "named_parameters"):
        return dict(obj.named_parameters())
    groups = enumerate(obj.param_groups)
    return {f"{j} of group {i}": p for i, group in groups for j, p in enumerate(group["params"])}


def _shapes(parameters: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(parameter.shape) for name, parameter in parameters.items()}


def _check(obj: object) -> None:
    """Refuse an object whose state is not all in its attributes: the copy would miss some."""
    index.wake()
    cls = type(obj)
    if products.state_rule(obj) is not None:
        return
    if (adapter := index.adapter_for(cls)) is not None:
        raise TypeError(f"a {type_name(cls)} cannot be overwritten: give {adapter.key} set_state=")
    native = not keeping.is_only_attributes(cls)
    compiled = not hasattr(obj, "__dict__") and not hasattr(cls, "__slots__")
    if (native or compiled or keeping.is_tensor(obj)) and not isinstance(obj, list | dict):
        raise TypeError(
            f"a {type_name(cls)} cannot be overwritten in place: "
            "use clone(), or copy the state of an object that holds it"
        )
