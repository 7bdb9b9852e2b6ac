"""How a message quotes an exception that other code raised. Its `__str__` may raise too."""


def message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "<its __str__ failed>"


def describe(error: BaseException) -> str:
    """As in `KeyError: 'name'`."""
    return f"{type(error).__name__}: {message_of(error)}"
