"""Reads the options of this process's actor back from what Ray made of them."""

import re
from typing import Any

from snapshot.ray_compat import gcs, this_worker

VERSION_STAMP = "_ray_commit"
"""A key that Ray adds to a runtime environment."""
IN_GROUP = re.compile(r"(?P<name>.+)_group_(?:(?P<bundle>\d+)_)?[0-9a-f]{36}")
"""What a resource is called once a placement group holds it."""


def own_bundle() -> int:
    """The bundle of its placement group that this actor asked for, or -1 for any."""
    matches = map(IN_GROUP.fullmatch, gcs.own_record().required_resources)
    return next((int(match["bundle"]) for match in matches if match and match["bundle"]), -1)


def read_back() -> dict[str, Any]:
    """What the cluster remembers of the options of an actor that recorded none."""
    record = gcs.own_record()
    resources = {
        match["name"] if (match := IN_GROUP.fullmatch(name)) else name: amount
        for name, amount in record.required_resources.items()
    }
    resources.pop("bundle", None)
    cpus = resources.pop("CPU", 0)
    options = {
        "num_gpus": resources.pop("GPU", None),
        "memory": resources.pop("memory", None),
        "resources": resources,
        "name": record.name,
        "namespace": record.ray_namespace != this_worker.job_namespace() and record.ray_namespace,
        "lifetime": record.is_detached and "detached",
        "label_selector": dict(record.label_selector),
        "max_restarts": record.max_restarts,
        "max_task_retries": this_worker.own_max_task_retries(),
        "max_concurrency": this_worker.own_max_concurrency(),
    }
    return {"num_cpus": cpus} | {name: value for name, value in options.items() if value}
