"""New `ObjectRef`s for saved values and failures."""

import operator
from typing import Any

import ray
from ray import exceptions


class _Bare:
    """Unpickles as its value. `ray.put` refuses a ref, though a task may return one."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ((self.value,), 0)


def revive(value: Any, failed: bool) -> ray.ObjectRef:
    if failed:
        return ray.put(exceptions.RayTaskError(**value))  # Ray stores this as a failure.
    return ray.put(_Bare(value) if isinstance(value, ray.ObjectRef) else value)
