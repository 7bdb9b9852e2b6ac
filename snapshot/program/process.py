"""A node's `settings`: the record of its process, and how another process takes it on."""

import importlib
import inspect
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from registry import failures
from snapshot.core import process_groups
from snapshot.core.catalog import Catalog, Node
from snapshot.core.notices import NoticeLog
from snapshot.errors import Notice
from snapshot.program import environment, process_group, registered, settings

DRIVER = "<driver>"
"""The path in a notice about the loading process itself."""

PRELOADABLE = (
    *("numpy", "numpy.random", "scipy", "pandas", "pyarrow", "pydantic", "gymnasium"),
    *("torch", "torch._dynamo", "ray.tune", "ray.rllib.algorithms", "stable_baselines3"),
)
"""Slow imports that leave a process fit to fork."""

Record = Mapping[str, Any]

_set_up: dict[str, Any] = {}
"""The settings as the script had left them when its run first began."""


def note_set_up() -> None:
    """Call as a new run begins, so that a resume can tell an edit from the run's own changes."""
    _set_up.clear()
    _set_up.update(settings.read())


def capture(obj: object) -> dict[str, Any]:
    """The record of this process, which saves `obj`."""
    record = {
        "values": settings.read(),
        "cpus": settings.cpu_count(),
        "variables": environment.set_by_user(type(obj)),
        "registered": registered.capture(),
        "libraries": [name for name in PRELOADABLE if name in sys.modules],
    }
    return {key: value for key, value in record.items() if value}


def capture_actor(instance: object) -> dict[str, Any]:
    """With its process group. Only a restore of actors has all the ranks at hand to join them."""
    membership = process_group.membership()
    return capture(instance) | ({process_groups.KEY: membership} if membership else {})


def with_own_record(catalog: Catalog, obj: object) -> Catalog:
    """With this process as that of the root."""
    record = capture(obj)
    values = record.get("values", {})
    record["set_up"] = {name: value for name, value in _set_up.items() if values.get(name) != value}
    record["set_up_known"] = sorted({s.library for s in settings.SETTINGS if s.name in _set_up})
    root = replace(catalog.nodes[0], settings=record)
    return replace(catalog, nodes=(root, *catalog.nodes[1:]))


@dataclass(frozen=True)
class AppliedSettings:
    """What is left to say of a process that has taken on a record."""

    path: str = ""
    variables: Iterable[str] = ()
    known: list[Notice] = field(default_factory=list)

    def notices(self) -> list[Notice]:
        """Ask once the hooks have run."""
        if not (unset := environment.still_unset(self.variables)):
            return self.known
        where = "before the resume" if self.path == DRIVER else "in a static before_restore()"
        reason = f"had set {', '.join(unset)}, now unset. Values are never saved: set each {where}"
        return [*self.known, Notice(self.path, "", reason, "environment-variable")]


def enter_actor(instance: object, record: Record, map_location: Any) -> AppliedSettings:
    """The hook is first, since a library may read the environment as it is imported."""
    if hasattr(type(instance), "before_restore"):
        result = instance.before_restore()  # type: ignore[attr-defined]
        if inspect.iscoroutine(result):
            result.close()
            raise TypeError(
                "before_restore() cannot be async: it must end before the state is read"
            )
    return take_on(record, map_location)


def take_on(record: Record, map_location: Any, path: str = "") -> AppliedSettings:
    """Set what can be set here. Nothing in a record makes a load fail."""
    values = settings.relocated(record.get("values", {}), map_location)
    notices = []
    if failed := settings.apply(values) + registered.restore(record.get("registered", ())):
        reason = f"continues without {'; '.join(failed)}. Results may differ from an unbroken run's"
        notices.append(Notice(path, "", reason, "setting-not-restored"))
    threads, cpus = values.get(settings.THREADS, 0), settings.cpu_count()
    if cpus < min(threads, record.get("cpus", 0)):
        reason = (
            f"keeps its {threads} torch threads on {cpus} CPUs, for the same bits. For speed, call "
            "torch.set_num_threads() after the resume, or in an actor's after_restore()"
        )
        notices.append(Notice(path, "", reason, "thread-count"))
    return AppliedSettings(path, record.get("variables", ()), notices)


def resume(record: Record, map_location: Any) -> AppliedSettings:
    """For the process that goes on with a run. A load that fails puts its settings back."""
    saved = record.get("values", {})
    for library in {each.library for each in settings.SETTINGS if each.name in saved}:
        with suppress(Exception):  # `take_on` reports it.
            importlib.import_module(library)
    today = settings.read()
    failures.on_failure(lambda: settings.apply(today))
    applied = take_on(record, map_location, DRIVER)
    known = record.get("set_up_known", ())
    names = [each.name for each in settings.SETTINGS if each.library in known]
    _set_up.clear()
    _set_up.update(
        {name: saved[name] for name in names if name in saved}, **record.get("set_up", {})
    )
    edits = [
        f"{name} from {today[name]!r} to {value!r}"
        for name, value in settings.read().items()
        if today.get(name, value) != value == saved.get(name) and _is_edit(name, today[name], value)
    ]
    if edits:
        reason = (
            f"is set back as it was saved, for the same bits: {', '.join(edits)}. "
            "To change a setting, do so after the resume"
        )
        applied.known.append(Notice(DRIVER, "", reason, "setting-overridden"))
    return applied


def _is_edit(name: str, today: Any, saved: Any) -> bool:
    if name not in _set_up:
        return not settings.is_default(name, today)
    if name == settings.THREADS and settings.is_default(name, today):
        return _set_up[name] == saved  # Otherwise the run chose its own, on any machine.
    return today != _set_up[name]


def visit(root: Node) -> AppliedSettings:
    """For the caller of a bare load, whose settings stay, though recipes will run under them."""
    if all(key.startswith("snapshot.") for key, _, _ in root.header.get("rules", ())):
        return AppliedSettings()
    saved, today = root.settings.get("values", {}), settings.read()
    other = [
        f"{name} = {saved[name]!r}"
        for name in settings.WIDTHS
        if name in saved
        and (
            today[name] != saved[name]
            if name in today
            else not settings.is_default(name, saved[name])
        )
    ]
    if not other:
        return AppliedSettings()
    reason = (
        f"lacks the saved {' and '.join(other)}, so recipes and adapters may build arrays of "
        "another width: set that before the load, or resume with load_or()"
    )
    return AppliedSettings(known=[Notice(DRIVER, "", reason, "setting-not-restored")])


def merged(catalog: Catalog, by_node: Mapping[int, list[Notice]]) -> list[Notice]:
    """One notice for all the actors that say the same."""
    paths: dict[Notice, list[str]] = {}
    for number, notices in sorted(by_node.items()):
        for notice in notices:
            paths.setdefault(notice, []).append(catalog.nodes[number].path)
    return [
        replace(notice, path=first + notice.path, type_name=f"and {len(rest)} more" if rest else "")
        for notice, (first, *rest) in paths.items()
    ]


def report(notices: list[Notice], run: Any = None) -> None:
    """To the run that is resumed, if any."""
    (NoticeLog().warn if run is None else run.notify)(notices)
