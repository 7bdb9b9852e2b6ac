"""The `serializable` decorator, which makes a class fit for pickle, `deepcopy` and Ray."""

from collections.abc import Callable, Iterable
from types import MethodType
from typing import Any, TypeVar, overload

from registry.declarations import declaration_of, declare
from snapshot.codec import after_restore
from snapshot.codec.types import instance_state, pickle_proxy

Class = TypeVar("Class", bound=type)

# Keys that only pickle's copy of a state has. The codec writes the version apart.
_VERSION = "__snapshot_version__"
_WHOLE = "__snapshot_state__"


@overload
def serializable(cls: Class, /, *, transient: Iterable[str] = (), version: int = 1) -> Class: ...


@overload
def serializable(
    *, transient: Iterable[str] = (), version: int = 1
) -> Callable[[Class], Class]: ...


def serializable(
    cls: type | None = None, /, *, transient: Iterable[str] = (), version: int = 1
) -> Any:
    """Give a class a `__getstate__` and a `__setstate__`, around any that it has.

    They leave out the `transient` attributes, and replace members that a recipe built or an
    adapter covers by what rebuilds them. So pickle, `copy.deepcopy` and `ray.put` work on its
    instances, which are never changed.

    After a load the transient attributes are None, and then `after_restore(self)` runs, if the
    class has it. The static method `migrate_state(state, version)` turns the attribute dict of
    an older `version` into today's.
    """

    def decorate(cls: Class) -> Class:
        declare(cls, transient, version)
        for method in (_GetState, _SetState):
            own = vars(cls).get(method.name)
            if not isinstance(own, method):
                setattr(cls, method.name, method(own))
        return cls

    return decorate if cls is None else decorate(cls)


# Snapshots of local classes name these two, so they must stay here.


class _GetState(instance_state.OverlaidMethod):
    """The `__getstate__` that `serializable` adds."""

    name = "__getstate__"

    def __call__(self, obj: object) -> Any:
        declaration = declaration_of(type(obj))
        outermost = id(obj) not in instance_state.busy.ids
        with instance_state.working_on(obj):
            method = self.underlying(obj)
            saved = object.__getstate__(obj) if method is None else method()
        saved = instance_state.stripped(saved, declaration.transient)
        if not outermost:
            return saved
        if saved is None or type(saved) is dict:
            return {**pickle_proxy.replace(saved or {}, obj), _VERSION: declaration.version}
        return {**pickle_proxy.replace({_WHOLE: saved}, obj), _VERSION: declaration.version}


class _SetState(instance_state.OverlaidMethod):
    """The `__setstate__` that `serializable` adds."""

    name = "__setstate__"

    def __call__(self, obj: Any, saved: Any) -> None:
        marked = type(saved) is dict and _VERSION in saved
        if not marked and id(obj) in instance_state.busy.ids:
            method = self.underlying(obj)
            if method is None:
                instance_state.apply_default(obj, saved)
            else:
                method(saved)
            return
        # A state with no mark was saved before the class was decorated.
        version = 1
        if marked:
            saved = pickle_proxy.unwrap(saved)
            version = saved.pop(_VERSION)
            saved = saved.get(_WHOLE, saved)
        # Back to this method: a subclass's own may have called it, and must not run twice.
        instance_state.restore(
            obj, saved, version, declaration_of(type(obj)), MethodType(self, obj)
        )
        postponed = None if marked else after_restore.postponed.get()
        if postponed is not None:
            postponed.add(obj)
        elif hasattr(type(obj), "after_restore"):
            after_restore.complete(obj.after_restore())
