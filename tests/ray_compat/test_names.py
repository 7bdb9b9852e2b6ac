"""Ray's private names stay in `ray_compat`, and the probe knows each one that is used there."""

import ast
import re
import sys

import pytest

from snapshot.ray_compat import probe
from tests.processes import CHECKOUT

HOME = CHECKOUT / "snapshot" / "ray_compat"
RLLIB = CHECKOUT / "snapshot" / "adapters" / "rllib"

PRIVATE = re.compile(
    r"_{1,2}ray_\w+|ray\.(core|cloudpickle)(\.\w+)*|(ray|cloudpickle)(\.\w+)*\._(?!_)[\w.]+"
)
PLACES = probe.NAMES | probe.TUNE_NAMES | probe.SCHEDULER_NAMES
PROBED = {name for names in PLACES.values() for name in names.split()}
# Ray's public names, and those of Python and of protobuf.
STABLE = {
    *("ActorClass", "ActorHandle", "ActorID", "ObjectRef", "PlacementGroup", "PlacementGroupID"),
    *("WORKER_MODE", "actor", "binary", "current_actor", "get_runtime_context", "is_nil"),
    *("_raylet", "cloudpickle", "dump", "reducer_override", "FromString", "Name"),
    *("cell_contents", "co_freevars", "fullmatch", "getvalue", "start"),
    *("get_actor", "kill", "nodes", "args", "kwargs", "is_alive", "is_connected", "TaskID"),
    *("util", "placement_group", "get_placement_group", "remove_placement_group"),
    *(
        name
        for kind in (bytes, dict, list, set, str, type, property, lambda: 0)
        for name in dir(kind)
    ),
}
# These are only left out of something, so a Ray that lacks them does no harm.
HARMLESS = {
    *("__ray_ready__", "__ray_shutdown__", "__ray_terminate__"),
    *("__ray_tracing_wrapped__", "_ray_commit", "_ray_internal", "_ray_trace_ctx"),
}


def names_in(source):
    """What it imports, its attributes, alone and with their owners, and its strings."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom():
                yield from (f"{node.module}.{alias.name}" for alias in node.names)
            case ast.Attribute(value=ast.Name(id="self")) if not PRIVATE.fullmatch(node.attr):
                pass
            case ast.Attribute():
                yield from (node.attr, ast.unparse(node))
            case ast.Constant(value=str()):
                yield node.value


def private_names(source):
    underscored = {name for name in PROBED if name.startswith("_")}
    return {name for name in names_in(source) if PRIVATE.fullmatch(name) or name in underscored}


@pytest.mark.parametrize(
    "source",
    [
        "import ray._private.worker",
        "from ray import _raylet",
        "from ray.core.generated import gcs_pb2",
        "from cloudpickle.cloudpickle import _lookup_class_or_track",
        "ray.actor._make_actor",
        "handle._ray_method_signatures",
        "handle._actor_id",
        "getattr(handle, '__ray_call__')",
        "sys.modules['ray.cloudpickle']",
    ],
)
def test_the_scan_sees_each_way_to_a_private_name(source):
    assert private_names(source)


def test_no_other_module_uses_one():
    found = {
        str(path.relative_to(CHECKOUT)): names
        for package in ("snapshot", "registry", "examples")
        for path in (CHECKOUT / package).rglob("*.py")
        if not path.is_relative_to(HOME) and not path.is_relative_to(RLLIB)
        if (names := private_names(path.read_text()))
    }
    assert not found


def test_the_probe_lists_the_names_in_use_and_no_others():
    ours = {path.stem for path in HOME.glob("*.py")} | sys.stdlib_module_names - {"this"}
    used = set()
    for path in set(HOME.glob("*.py")) - {HOME / "probe.py"}:
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Attribute(value=ast.Name(id=owner)) if owner in ours:
                    pass
                case ast.Attribute():
                    used.add(node.attr)
                case ast.Constant(value=str(text)) if re.fullmatch(r"_{1,2}ray_\w+", text):
                    used.add(text)
                case ast.Import() | ast.ImportFrom():
                    # An import would fail before the probe could say why: use `probe.module`.
                    assert not private_names(ast.unparse(node)), path
    owners = {place.partition(":")[2] for place in probe.NAMES}
    assert sorted(used - PROBED - owners - STABLE - HARMLESS) == []
    assert sorted(PROBED - used) == []
