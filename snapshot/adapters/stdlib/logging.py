"""Loggers. One that `getLogger` knows is saved by name, and its handlers belong to the process."""

import logging
from typing import Any

from registry import Registrar

registrar = Registrar("snapshot.logging")


def _get_state(logger: Any) -> dict[str, Any]:
    if logger is logging.root:
        return {"name": None, "level": logging.NOTSET}
    known: Any = logging.root.manager.loggerDict.get(logger.name)
    if known is logger:
        return {"name": logger.name, "level": logger.level}
    own = {name: value for name, value in vars(logger).items() if name != "_cache"}
    return {"class": type(logger), "attributes": own}


def _rebuild(state: dict[str, Any]) -> logging.Logger:
    if "class" in state:
        logger = state["class"].__new__(state["class"])
        vars(logger).update(state["attributes"], _cache={})
        return logger
    logger = logging.getLogger(state["name"])
    # A level that this run has set wins.
    if logger.level == logging.NOTSET and state["level"] != logging.NOTSET:
        logger.setLevel(state["level"])
    return logger


registrar.adapter(
    logging.Logger, get_state=_get_state, rebuild=_rebuild, subclasses=True, pickles=True
)
