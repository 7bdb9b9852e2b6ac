"""`load(into=)`: the checks before it changes anything, and what a later failure must say."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from registry import index, products
from snapshot import inspection
from snapshot.api import trainables
from snapshot.api.copy_state import endpoints
from snapshot.codec.code.names import type_name
from snapshot.core.catalog import Kind
from snapshot.core.holdings import SCALARS
from snapshot.errors import RestoreError
from snapshot.pipeline.source import LoadSource
from snapshot.program.restoring import Destination

_UNUSABLE = "The object given as into= is now unusable, until a load into it succeeds."


@contextmanager
def overwriting(
    source: LoadSource, destination: Destination, renamed: bool
) -> Iterator[Callable[[Any], Any]]:
    """Gives a function from the decoded root to what the load returns."""
    root = destination.root
    if root is None or destination.survivors is not None:  # A rollback may replace the root.
        yield lambda value: value
        return
    if destination.instance is None:
        _check(source, root, renamed)
    try:
        with nullcontext() if destination.kept_attributes else trainables.keeping_config(root):
            yield partial(_kept, root)
    except BaseException as error:
        if destination.touched:
            if type(error) is RestoreError:
                error.args = (f"{error}\n{_UNUSABLE}",)
            else:
                error.add_note(_UNUSABLE)
        raise


def _check(source: LoadSource, root: Any, renamed: bool) -> None:
    cls = type(root)
    saved = inspection.describe(inspection.ParsedSnapshot(source.catalog, source.reader).root())
    if saved.kind == Kind.ACTOR:
        name = endpoints.is_actor(root) and endpoints.kind(root)
    else:
        name = cls.__name__
    is_by_rule = ":" in saved.type_name
    if saved.kind == "array" and saved.type_name.startswith("jax."):
        raise TypeError("a JAX array cannot be overwritten: load into an object that holds it")
    if not (renamed or is_by_rule or saved.type_name.rpartition(".")[2] == name):
        raise RestoreError(
            f"the snapshot holds a {saved.type_name}, and into= is a {type_name(cls)}"
        )
    index.wake()
    has_rule = products.origin_of(root) or index.adapter_for(cls)
    if (
        (saved.kind == "constant" and cls is not bytearray)
        or saved.kind == "code"
        or (has_rule and not products.state_rule(root))
    ):
        raise TypeError(
            f"a {type_name(cls)} cannot be overwritten in place: load into an object that holds it"
        )


def _kept(root: Any, value: Any) -> Any:
    if value is root or (endpoints.is_actor(root) and value == root):
        return root
    if isinstance(root, tuple) and type(value) is type(root) and len(value) == len(root):
        for number, (old, new) in enumerate(zip(root, value, strict=True)):
            if not (type(old) in SCALARS and type(old) is type(new) and old == new):
                try:
                    _kept(old, new)
                except RestoreError:
                    raise RestoreError(
                        f"item {number} of a tuple cannot be replaced: load into a list"
                    ) from None
        return root
    if endpoints.is_actor(root):
        raise RestoreError(
            "the actor given as into= cannot be refilled: load into a list that holds it"
        )
    raise RestoreError(
        f"this {type_name(type(root))} cannot be overwritten: load into an object that holds it"
    )
