"""The values of a snapshot, and what the commands say of each."""

import re
from typing import Any

from snapshot import inspection
from snapshot.cli import scalars
from snapshot.cli.formatting import is_small, literal, shortened
from snapshot.core.amounts import counted
from snapshot.pipeline.parsing import parse
from snapshot.storage import StoredSnapshot

_GENERATORS = ("random.Random", "torch.Generator")
_NUMPY_GENERATOR = re.compile(
    r"numpy\.random\.[\w.]*(Generator|RandomState|MT19937|PCG64|PCG64DXSM|Philox|SFC64|_ctor)"
)
_NUMPY_STATE = {"['bit_generator']", "['state']"}
_NUMPY_STATE_LENGTH = 6
_MT_WORDS = 625


def root_of(stored: StoredSnapshot) -> inspection.Value:
    return parse(stored).root()


def layout(array: inspection.Layout) -> str:
    device = "" if array.device in (None, "cpu") else f" on {array.device}"
    return f"{shortened(array.dtype.name)} {list(array.shape)}{device}"


def summary(value: inspection.Description) -> str:
    """What there is to say of a value besides its type, or nothing."""
    contents, text = value.contents, scalars.text_of(value)
    if isinstance(contents, inspection.Layout):
        return f"{layout(contents)}: {text}" if text else layout(contents)
    if text:
        return text
    if isinstance(contents, inspection.Constant):
        is_name = value.kind == "code" or value.type_name == "torch.Tensor"
        return contents.value if is_name else literal(contents.value)
    if contents is None and (value.kind == "container" or value.items):
        return counted(len(value.items) or value.length, "item")
    return ""


def is_generator(value: inspection.Description) -> bool:
    """Whether it is a random generator, or the state that one has given out."""
    if value.type_name in _GENERATORS or _NUMPY_GENERATOR.fullmatch(value.type_name):
        return True
    if value.entries.keys() >= _NUMPY_STATE:
        return value.length <= _NUMPY_STATE_LENGTH
    if len(value.items) == 5:  # From `numpy.random.get_state()`.
        return value.items[0] == "MT19937"
    if len(value.items) == 3 and type(value.items[0]) is int:  # From `random.getstate()`.
        key = inspection.describe(inspection.Value(value.part, value.items[1]))
        return not value.entries and key.type_name == "tuple" and len(key.items) == _MT_WORDS
    return False


def is_optimizer(value: inspection.Description) -> bool:
    return ".param_groups" in value.entries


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
    elif scalars.is_time(value):
        plain["preview"] = summary(value)
    return plain
