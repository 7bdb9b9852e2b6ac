"""Runs of Weights & Biases. A run pickles as a link to a helper process, which a load outlives."""

from typing import Any

import wandb

from registry import Registrar, report_loss
from snapshot.adapters.support.attributes import Attributes, adapt, attributes_of
from snapshot.codec.types.instance_state import replace_attributes

registrar = Registrar("snapshot.wandb")


class LoadedRun:
    """Stands for a saved run. It finds or opens one at its first use, so a load contacts nobody."""

    def __init__(self, state: dict[str, Any]) -> None:
        vars(self).update(_saved=state, _opened=None)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._open(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._open(), name, value)

    def __enter__(self) -> Any:
        return self._open().__enter__()

    def __exit__(self, *error: object) -> Any:
        return self._open().__exit__(*error)

    def _open(self) -> Any:
        if self._opened is None:
            options, current = self._saved["options"], wandb.run
            if current is None or not (self._saved["current"] or current.id == options["id"]):
                reinit: Any = "default" if self._saved["current"] else "create_new"
                resume: Any = "allow" if options["mode"] == "online" else None
                current = wandb.init(**options, resume=resume, reinit=reinit)
            vars(self)["_opened"] = current
        return self._opened


def _get_run(run: Any) -> dict[str, Any]:
    if type(run) is LoadedRun:
        state = run._saved if run._opened is None else _state_of(run._opened)
    else:
        state = _state_of(run)
    if state["options"]["mode"] != "disabled":
        report_loss(
            f"what the wandb run {state['options']['id']} has logged stays with wandb, so steps "
            "after the save are logged twice: log your own step as a metric, and if that is "
            "enough, list the run in transient= and call wandb.init() in after_restore()"
        )
    return state


def _state_of(run: Any) -> dict[str, Any]:
    settings = run.settings
    options = {
        "id": settings.run_id,
        "name": settings.run_name,
        "group": settings.run_group,
        "job_type": settings.run_job_type,
        "project": settings.project,
        "entity": settings.entity,
        "dir": settings.root_dir,
        "mode": {"run": "online", "dryrun": "offline"}.get(settings.mode, settings.mode),
        "config": dict(run.config),
    }
    return {"options": options, "current": run is wandb.run}


def _get_config(config: Any) -> Attributes:
    # The settings hold the API key.
    return {**attributes_of(config, "_settings"), "_settings": None}


registrar.adapter(wandb.Run, get_state=_get_run, rebuild=LoadedRun, subclasses=True, pickles=True)
registrar.adapter(LoadedRun, get_state=_get_run, rebuild=LoadedRun)
adapt(registrar, wandb.sdk.wandb_config.Config, _get_config, replace_attributes)
