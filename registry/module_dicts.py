"""The dicts that Python itself runs on. Nothing may empty or overwrite one."""

import sys
from typing import Any


def is_module_dict(value: Any) -> bool:
    """Whether it is the globals of an imported module, such as `builtins`, or `sys.modules`."""
    if type(value) is not dict:
        return False
    module = sys.modules.get(name) if type(name := value.get("__name__")) is str else None
    return value is sys.modules or value is getattr(module, "__dict__", None)
