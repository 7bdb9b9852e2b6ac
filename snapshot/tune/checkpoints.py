"""A trial's checkpoint: one snapshot file in the folder that Tune provides."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import FrameType
from typing import Any

from ray.tune import Checkpoint

from snapshot import storage
from snapshot.api import load as loading
from snapshot.api.run import Run
from snapshot.api.save import SaveRequest
from snapshot.api.trainables import ROOT_CLASS
from snapshot.core import config_text
from snapshot.errors import RestoreError
from snapshot.pipeline.captured import Captured
from snapshot.pipeline.source import LoadOptions, LoadSource
from snapshot.program import owners, rollback
from snapshot.program.baseline import Baseline
from snapshot.program.restoring import Destination
from snapshot.program.users_code import is_users
from snapshot.tune import helper_actors

FILE = "state.snap"
_CONFIG = "trial_config"
_NO_REUSE = "set reuse_actors=False, or move it into the trial's state"


def load(checkpoint: Checkpoint | str | os.PathLike[str], **options: Any) -> Any:
    """Load what a trial saved, from a result's `checkpoint` or its folder.

    The options are those of `snapshot.load`.
    """
    if not isinstance(checkpoint, Checkpoint):
        return loading.load(os.path.join(checkpoint, FILE), **options)
    with checkpoint.as_directory() as folder:
        return load(folder, **options)


class TrialRun(Run):
    """Saves and loads the state of the trial that this process runs."""

    def __init__(self, config: Mapping[str, Any], options: Mapping[str, Any]) -> None:
        super().__init__()
        self.trial_config = config_text.of_config(config)
        self.options = replace(LoadOptions.of(options), resume=self)
        self._adjust: Callable[[Destination, LoadSource], None] | None = None

    def take_baseline(self, frame: FrameType, variables_are_saved: bool = False) -> Baseline:
        """A function of the main script has come here with a copy of its globals."""
        baseline = super().take_baseline(frame, variables_are_saved)
        if is_users(space := frame.f_globals):
            module = space["__name__"]
            baseline.watch([owners.Owner(f"{module}@<trainable>", space, is_copy=True)])
            baseline.watch(owners.defined_in(module, space, copy=True))
        return baseline

    def save(self, obj: object, folder: str, steps: int, root_class: str | None = None) -> None:
        """With a `root_class`, `obj` is the trainable itself."""
        path = os.path.join(folder, FILE)
        record = {_CONFIG: self.trial_config, "steps_done": steps}
        record |= {ROOT_CLASS: root_class} if root_class else {}
        request = SaveRequest.of(path, None, None, self.options.timeout, self)
        request = replace(request, loop_record=record, in_place=root_class is not None)
        request.save(obj, lambda: storage.begin_file(path, compress=True))

    def review(
        self, captured: Captured, obj: object = None, inherited: Mapping[str, Any] | None = None
    ) -> Captured:
        helper_actors.refuse_shared(captured)
        return super().review(captured, obj, inherited)

    def open(self, folder: str) -> LoadSource:
        path = os.path.join(folder, FILE)
        source = LoadSource.of(path, storage.open_snapshot(path)) if os.path.isfile(path) else None
        if source is None or _CONFIG not in source.catalog.loop:
            raise RestoreError(
                f"the checkpoint {folder} was not written by snapshot.tune: resume it with the "
                "trainable that wrote it, or start a new experiment"
            )
        return source

    def changes(self, source: LoadSource, *, common: bool = False) -> list[str]:
        """The keys in which this trial's config differs from that of the checkpoint."""
        old, new = source.catalog.loop[_CONFIG], self.trial_config
        keys = config_text.changed(old, new)
        return [key for key in keys if key in old and key in new] if common else keys

    def refuse(self, source: LoadSource, keys: list[str], remedy: str) -> None:
        if keys:
            rows = config_text.table(keys, source.catalog.loop[_CONFIG], self.trial_config)
            raise RestoreError(
                "this trial's config differs from that of its checkpoint, as after an exploit, and "
                f"it would continue with the old values\n{rows}\n{remedy}"
            )

    def load(
        self, source: LoadSource, adjust: Callable[[Destination, LoadSource], None] | None = None
    ) -> Any:
        self.roll_back(source.catalog.nodes[0].header)
        self._adjust = adjust
        try:
            return loading.load_source(source, self.options)
        finally:
            self._adjust = None

    def destination(self, source: LoadSource) -> Destination:
        destination = super().destination(source)
        if self._adjust:
            self._adjust(destination, source)
        return destination

    def roll_back(self, header: Mapping[str, Any]) -> None:
        """Undo what an earlier trial did to the globals that this header does not cover."""
        if self.baseline and not self.baseline.is_off:
            self.notify(rollback.roll_back(self.baseline, header, _NO_REUSE))

    def vacate(self) -> None:
        """Leave the process, and the trial's placement group, fit for another trial."""
        self.roll_back({})
        helper_actors.end_all()
