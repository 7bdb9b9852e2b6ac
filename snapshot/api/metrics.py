"""`metrics=`, which the loops under Tune and Train report."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

Metrics = Mapping[str, Any] | Callable[..., Mapping[str, Any]] | None


def check_metrics(metrics: object) -> None:
    if not (metrics is None or callable(metrics) or isinstance(metrics, Mapping)):
        raise TypeError(f"metrics must be a dict, or a function that returns one, not {metrics!r}")


def evaluate(metrics: Metrics, root: Callable[[], object]) -> Mapping[str, Any]:
    """A function that needs an argument gets the saved object."""
    if not callable(metrics):
        return metrics or {}
    try:
        inspect.signature(metrics).bind()
    except TypeError:
        return metrics(root())
    except ValueError:  # A built-in one, such as `some_dict.copy`, has no signature.
        pass
    return metrics()
