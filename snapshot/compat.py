"""The old names of private code that users' files refer to.

A plain pickle names the module and the function that rebuild each value. This makes each old
module importable again, so those pickles, and any snapshot with such a name, still load.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "snapshot.actors.cut.parking": "snapshot.actors.save.safepoints",
    "snapshot.adapters.stdlib_asyncio": "snapshot.adapters.stdlib.asyncio",
    "snapshot.adapters.stdlib_files": "snapshot.adapters.stdlib.files",
    "snapshot.adapters.stdlib_logging": "snapshot.adapters.stdlib.logging",
    "snapshot.adapters.stdlib_shared_memory": "snapshot.adapters.stdlib.shared_memory",
    "snapshot.adapters.stdlib_threading": "snapshot.adapters.stdlib.threading",
    "snapshot.adapters.stdlib_values": "snapshot.adapters.stdlib.values",
    "snapshot.adapters.stdlib_weakref": "snapshot.adapters.stdlib.weakref",
    "snapshot.adapters.tensorboardx": "snapshot.adapters.tensorboard.tensorboardx",
    "snapshot.adapters.torch_tensorboard": "snapshot.adapters.tensorboard.torch",
    "snapshot.array_map": "snapshot.api.arrays",
    "snapshot.codec.binding": "snapshot.codec.code.resolve",
    "snapshot.codec.frozen": "snapshot.codec.decoding",
    "snapshot.codec.inert.finding": "snapshot.inspection.lookup",
    "snapshot.codec.standins:_allocate": "snapshot.codec.types.rules:allocate",
    "snapshot.codec.standins:_fill": "snapshot.codec.types.rules:fill",
    "snapshot.codec.standins:_find_rule": "snapshot.codec.types.pickle_proxy:find_rule",
    "snapshot.codec.standins:_new": "snapshot.codec.types.pickle_proxy:new_instance",
    "snapshot.codec.standins:_product": "snapshot.codec.types.pickle_proxy:product_once",
    "snapshot.codec.standins:_rebuild": "snapshot.codec.types.rules:rebuild",
    "snapshot.copying.verbs:clone": "snapshot.api.clone:clone",
    "snapshot.copying.verbs:copy_state": "snapshot.api.copy_state:copy_state",
    "snapshot.info": "snapshot.pipeline.info",
    "snapshot.loading": "snapshot.api.load",
    "snapshot.saving": "snapshot.api.save",
}
"""From `module:name` to `module:name`, or from a module to the one that has its names now."""

_OLD_MODULES = {old.partition(":")[0] for old in MOVED}


class _OldModules:
    """An import hook. It comes last, so it is asked only for modules that have no file."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not any(f"{old}.".startswith(f"{name}.") for old in _OLD_MODULES):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__
        if old in MOVED:
            importlib.import_module(MOVED[old])  # It may register rules.

        def find(name: str) -> Any:
            new = MOVED.get(f"{old}:{name}") or (old in MOVED and f"{MOVED[old]}:{name}")
            if not new or name.startswith("__"):
                raise AttributeError(f"module {old!r} has no attribute {name!r}")
            home, _, attribute = new.partition(":")
            return getattr(importlib.import_module(home), attribute)

        vars(module)["__getattr__"] = find


sys.meta_path.append(_OldModules())
