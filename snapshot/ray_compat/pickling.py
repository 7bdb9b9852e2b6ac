"""Ray's own pickling, as it sends code and values between processes."""

import io
import pickle
from typing import Any

from ray.actor import ActorClass

from snapshot.ray_compat import by_value_classes, probe

worker = probe.module("ray._private.worker")
Pickler: Any = probe.module("ray.cloudpickle.cloudpickle").Pickler


def is_pickling_in_band() -> bool:
    """Whether Ray itself is pickling in this thread, and so counts the refs that it meets."""
    return worker.global_worker.get_serialization_context().is_in_band_serialization()


class _CodePickler(Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if not issubclass(type(obj), ActorClass):
            return super().reducer_override(obj)
        return _empty_actor_class, (type(obj),), vars(obj), None, None, _fill_actor_class


def _empty_actor_class(kind: Any) -> ActorClass:
    return kind.__new__(kind)


def _fill_actor_class(actor_class: ActorClass, attributes: dict[str, Any]) -> None:
    vars(actor_class).update(attributes)


def dumps_code(code: object) -> bytes:
    """Pickle, past the `__getstate__` or `__reduce__` that an `ActorClass` has from its class."""
    file = io.BytesIO()
    _CodePickler(file).dump(code)
    return file.getvalue()


def loads_keeping_classes(data: bytes) -> Any:
    """Unpickle, without cloudpickle's resetting the attributes of classes that are here already."""
    before = [(cls, dict(vars(cls))) for cls in by_value_classes.tracked()]
    try:
        return pickle.loads(data)
    finally:
        for cls, attributes in before:
            for name, value in attributes.items():
                if vars(cls).get(name) is not value:
                    setattr(cls, name, value)
