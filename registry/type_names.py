"""The module of a class, for classes that do not keep to the convention."""


def module_of(cls: type) -> str:
    """`cls.__module__`, or "builtins" if that is missing, as in SWIG's types, or is no string."""
    try:
        module = cls.__module__
    except Exception:
        return "builtins"
    return module if isinstance(module, str) else "builtins"
