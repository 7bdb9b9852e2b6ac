"""Weak references. The target is saved with them, and is gone after a load if nothing holds it."""

import weakref
from typing import Any

from registry import Registrar, report_loss

registrar = Registrar("snapshot.weakref")


class _Gone:
    def method(self) -> None:
        """For a dead `WeakMethod` to refer to."""

    __call__ = method


def _target(reference: Any) -> Any:
    if reference.__callback__ is not None and not isinstance(reference, weakref.WeakMethod):
        report_loss("its callback is not saved: make the reference again in after_restore()")
    return reference()


def _proxied(proxy: Any) -> Any:
    try:
        # A proxy passes on the look-up of any method, which is then bound to the target.
        return proxy.__mro__[0] if isinstance(proxy, type) else proxy.__sizeof__.__self__
    except ReferenceError:
        return None


def _fill(mapping: Any, state: dict[Any, Any]) -> None:
    mapping.clear()
    mapping.update(state)


registrar.adapter(
    weakref.ref,
    name="ref",
    get_state=_target,
    rebuild=lambda target: weakref.ref(_Gone() if target is None else target),
)
registrar.adapter(
    weakref.WeakMethod,
    get_state=_target,
    rebuild=lambda method: weakref.WeakMethod(_Gone().method if method is None else method),
)
for _cls in weakref.ProxyTypes:
    registrar.adapter(
        _cls,
        get_state=_proxied,
        rebuild=lambda target: weakref.proxy(_Gone() if target is None else target),
    )
for _cls in (weakref.WeakKeyDictionary, weakref.WeakValueDictionary):
    registrar.adapter(
        _cls, get_state=lambda m: dict(m.items()), allocate=lambda cls: cls(), set_state=_fill
    )
registrar.adapter(weakref.WeakSet, get_state=set, allocate=lambda cls: cls(), set_state=_fill)  # type: ignore[arg-type,unused-ignore]
