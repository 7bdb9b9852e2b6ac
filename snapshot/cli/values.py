"""The values of a snapshot, and what the commands say of each."""

from typing import Any

from snapshot import inspection
from snapshot.cli.formatting import is_small, literal, shortened
from snapshot.core.amounts import counted
from snapshot.pipeline.info import catalog_of
from snapshot.storage import StoredSnapshot


def root_of(stored: StoredSnapshot) -> inspection.Value:
    return inspection.ParsedSnapshot(catalog_of(stored), stored.reader).root()


def layout(array: inspection.Layout) -> str:
    device = "" if array.device in (None, "cpu") else f" on {array.device}"
    return f"{shortened(array.dtype.name)} {list(array.shape)}{device}"


def summary(value: inspection.Description) -> str:
    """What there is to say of a value besides its type, or nothing."""
    contents = value.contents
    if isinstance(contents, inspection.Layout):
        return layout(contents)
    if isinstance(contents, inspection.Constant):
        is_name = value.kind == "code" or value.type_name == "torch.Tensor"
        return contents.value if is_name else literal(contents.value)
    if contents is None and (value.kind == "container" or value.items):
        return counted(len(value.items) or value.length, "item")
    return ""


def short_type(value: inspection.Description) -> str:
    """Without its module. A rule's key stays whole."""
    if ":" in value.type_name and value.kind == "product":
        return value.type_name
    return value.type_name.rpartition(":")[2].rpartition(".")[2]


def facts(value: inspection.Description) -> dict[str, Any]:
    """What JSON says of a value, apart from its place and its members."""
    plain: dict[str, Any] = {"kind": value.kind, "type": value.type_name}
    contents = value.contents
    if isinstance(contents, inspection.Layout):
        plain |= {"dtype": contents.dtype.name, "shape": contents.shape, "device": contents.device}
    elif isinstance(contents, inspection.Constant):
        whole = is_small(contents.value) and not isinstance(contents.value, bytes)
        plain |= {"value": contents.value} if whole else {"preview": summary(value)}
    return plain
