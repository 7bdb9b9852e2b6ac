"""The attributes that Tune keeps on a `Trainable`. Importing this does not import Ray."""

import os
import sys
from typing import Any

TUNES_ATTRIBUTES = (
    *("_storage", "_trial_info", "_logdir", "_local_ip", "_monitor", "_result_logger"),
    *("_stdout_file", "_stdout_context", "_stdout_fp", "_stdout_stream"),
    *("_stderr_file", "_stderr_context", "_stderr_fp", "_stderr_stream", "_stderr_logging_handler"),
    *("_start_time", "_time_total", "_last_result", "_restored"),
    *("_time_since_restore", "_timesteps_since_restore", "_iterations_since_restore"),
)
"""Where and for how long a trial has run. They are only left out, so a Ray may lack some."""

_CONFIG_KEYS = {
    "__trial_info__": "_trial_info",
    "__stdout_file__": "_stdout_file",
    "__stderr_file__": "_stderr_file",
}
"""What Tune passes to the constructor inside the config, and the attribute that takes each."""

CREDENTIALS = frozenset(
    {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SECURITY_TOKEN", "AWS_SESSION_TOKEN"}
)
"""The secrets that Tune copies from the driver's environment into a trial's `runtime_env`."""
TRIAL_VARIABLE = "PL_DISABLE_FORK"
"""Tune puts this there too, always. So it marks a trial, and whatever a trial has started."""


def is_trials_process() -> bool:
    """Unlike `TRIAL_VARIABLE`, this variable does not pass to the actors that a trial starts."""
    return "TUNE_ORIG_WORKING_DIR" in os.environ


def is_trainable(obj: object) -> bool:
    module = sys.modules.get("ray.tune.trainable.trainable")
    return issubclass(type(obj), getattr(module, "Trainable", ()))


def is_algorithm(obj: object) -> bool:
    module = sys.modules.get("ray.rllib.algorithms.algorithm")
    return issubclass(type(obj), getattr(module, "Algorithm", ()))


def is_trial(trainable: object) -> bool:
    """Whether Tune has made it, and not the user's own code."""
    return vars(trainable).get("_storage") is not None


def tunes_attributes(trainable: object) -> dict[str, Any]:
    return {name: value for name, value in vars(trainable).items() if name in TUNES_ATTRIBUTES}


def users_config(config: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key not in _CONFIG_KEYS}


def constructor_arguments(trainable: object, config: dict[str, Any]) -> dict[str, Any]:
    """What Tune would give a new instance for the trial that this one has been reset to."""
    own = vars(trainable)
    passed = {key: own[name] for key, name in _CONFIG_KEYS.items() if own.get(name)}
    return {"config": config | passed} | (
        {"storage": own["_storage"]} if is_trial(trainable) else {}
    )
