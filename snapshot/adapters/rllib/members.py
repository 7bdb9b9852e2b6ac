"""Small members of an algorithm that pickle gets wrong."""

from typing import Any

from ray.rllib.utils.lambda_defaultdict import LambdaDefaultDict
from ray.util.metrics import Metric

from registry import Registrar
from snapshot.adapters.support.attributes import require

registrar = Registrar("snapshot.rllib")


def _get_metric(metric: Any) -> tuple[Any, ...]:
    # Its own `__reduce__` drops the default tags, without which it raises when it is next used.
    require(metric, "_default_tags")
    cls, arguments = metric.__reduce__()
    return cls, arguments, metric._default_tags


def _rebuild_metric(state: tuple[Any, ...]) -> Any:
    cls, arguments, tags = state
    return cls(*arguments).set_default_tags(tags)


def _get_defaults(values: Any) -> tuple[Any, ...]:
    # The factory is a closure over the learner that holds the dict, so the two form a cycle,
    # which pickle cannot close through a constructor's argument.
    return values.default_factory, dict(values)


def _set_defaults(values: Any, state: tuple[Any, ...]) -> None:
    values.default_factory, items = state
    values.clear()
    values.update(items)


registrar.adapter(Metric, get_state=_get_metric, rebuild=_rebuild_metric, subclasses=True)
registrar.adapter(
    LambdaDefaultDict,
    get_state=_get_defaults,
    set_state=_set_defaults,
    allocate=LambdaDefaultDict.__new__,
)
