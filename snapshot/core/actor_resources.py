"""What a load's `actor_options=` asks for, for the adapters that start actors of their own."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_overrides: ContextVar[dict[str, Any] | None] = ContextVar("actor_resources", default=None)


def overrides() -> dict[str, Any]:
    return dict(_overrides.get() or {})


@contextmanager
def overridden_by(actor_options: object) -> Iterator[None]:
    """A function of an `ActorInfo` overrides nothing here, since those actors have none."""
    given = actor_options if isinstance(actor_options, Mapping) else {}
    names = ("num_cpus", "num_gpus", "resources")
    token = _overrides.set({name: given[name] for name in names if given.get(name) is not None})
    try:
        yield
    finally:
        _overrides.reset(token)
