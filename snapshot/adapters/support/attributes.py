"""Adapters that save a library's object as its attributes, less those tied to its process."""

from collections.abc import Callable, Iterable
from importlib import metadata
from typing import Any

from registry import Refusal, Registrar
from registry.attributes import every_attribute
from registry.declarations import declaration_of, is_declared
from registry.type_names import module_of
from snapshot.codec.types import instance_state

Attributes = dict[str, Any]

_VERSION = "__class_version__"


def adapt(
    registrar: Registrar,
    cls: type,
    get_state: Callable[[Any], Attributes],
    set_state: Callable[[Any, Attributes], None],
) -> None:
    """Register an adapter for `cls` and its subclasses, whose state may lead back to them."""

    def get_versioned(obj: object) -> Attributes:
        state = get_state(obj)
        if state is NotImplemented or not is_declared(type(obj)):
            return state
        return {**state, _VERSION: declaration_of(type(obj)).version}

    def set_versioned(obj: object, state: Attributes) -> None:
        # A user's subclass may declare transient attributes and a version of its own.
        declaration, state = declaration_of(type(obj)), dict(state)
        blanks = instance_state.blanks(type(obj), declaration.transient)
        version = state.pop(_VERSION, 1)
        instance_state.restore(
            obj, state, version, declaration, lambda saved: set_state(obj, blanks | saved)
        )

    registrar.adapter(
        cls,
        get_state=get_versioned,
        set_state=set_versioned,
        allocate=lambda cls: cls.__new__(cls),
        subclasses=True,
    )


def adapt_past_getstate(registrar: Registrar, cls: type) -> None:
    """Save all the attributes of a class whose `__getstate__` drops or copies some that matter."""

    def get_state(obj: object) -> Any:
        return NotImplemented if overrides_getstate(type(obj), cls) else attributes_of(obj)

    adapt(registrar, cls, get_state, instance_state.replace_attributes)


def overrides_getstate(cls: Any, library_class: Any) -> bool:
    """Whether a subclass has a `__getstate__` of its own, and so has said what to save."""
    methods = (base.__getstate__ for base in cls.__mro__ if "__getstate__" in vars(base))
    # `serializable` lays a method over the class's `own`, which is None where it had none.
    written = next(filter(None, (getattr(method, "own", method) for method in methods)))
    # By name, because an actor's class has a wrapper in place of each method.
    return bool(written.__qualname__ != library_class.__getstate__.__qualname__)


def attributes_of(obj: object, *names: str) -> Attributes:
    """The attributes of `obj` but the transient ones and the named ones, which it must have."""
    require(obj, *names)
    left_out = declaration_of(type(obj)).transient.union(names)
    return {name: value for name, value in every_attribute(obj).items() if name not in left_out}


def require(obj: object, *names: str) -> None:
    """Refuse to go on unless `obj` has these attributes, which no library promises."""
    # Not `hasattr`: wrappers would answer for what they wrap.
    missing = [name for name in names if name not in vars(obj) and not hasattr(type(obj), name)]
    if missing:
        raise moved(type(obj), missing)


def moved(owner: Any, names: Iterable[str]) -> Refusal:
    """The error for a class or function that lacks what its adapter reads."""
    packages = (module_of(base).partition(".")[0] for base in getattr(owner, "__mro__", [owner]))
    versions = {name: _version(name) for name in packages}
    found = ", ".join(f"{name} {version}" for name, version in versions.items() if version)
    return Refusal(
        f"{owner.__qualname__} has no {', '.join(names)} in {found or 'this version'}: "
        "install a version that ray-snapshot lists as tested, or register an adapter of your own"
    )


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
