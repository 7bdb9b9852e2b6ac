"""What one `Store` object knows of the run that uses it, from one save to the next."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from types import FrameType
from typing import Any

from snapshot.api.config import Config
from snapshot.api.late_globals import LateGlobals
from snapshot.codec.code import short_lived
from snapshot.codec.interpreter import set_while
from snapshot.core.notices import NoticeLog
from snapshot.errors import Notice
from snapshot.pipeline.captured import Captured
from snapshot.pipeline.source import LoadSource
from snapshot.program import owners
from snapshot.program.baseline import Baseline
from snapshot.program.between import BetweenLoops
from snapshot.program.constants import GlobalConstants
from snapshot.program.fingerprint import is_code
from snapshot.program.restoring import Destination
from snapshot.program.users_code import is_users
from snapshot.program.variables import read_frame


class Run:
    """Adds to each save what only the driver's loop can know, and warns of each notice once."""

    def __init__(self) -> None:
        self.in_loop = False
        """Whether the save under way is one that `steps` or `range` makes."""
        self.baseline: Baseline | None = None
        """Taken by `load_or` or `range`. Without one, the driver's program state is left alone."""
        self.loop_record: dict[str, Any] = {}
        """What `range` adds to the next snapshot."""
        self.config: dict[str, Any] | None = None
        """The record of `config=`."""
        self.ranking: tuple[str, str] | None = None
        """The metadata key and the mode of the store's `keep_best`."""
        self.on_capture: Callable[[Captured], None] | None = None
        """Sees each save of a loop before its commit, and may refuse it."""
        self.actor_ids: frozenset[bytes] = frozenset()
        """Those of the last save."""
        self._set_up_code: short_lived.SetUpCode | None = None
        self._between: BetweenLoops | None = None
        self._destination = Destination()
        self._resumed_from: Mapping[str, Any] | None = None
        self._log = NoticeLog()
        self._lasting: dict[Notice, None] = {}
        self._actor_search: Any = None
        self._late = LateGlobals({}, ())
        self._constants = GlobalConstants(())

    @contextmanager
    def setting_up(self, frame: FrameType, config: Config | None = None) -> Iterator[None]:
        """Around the factory or the load of a `load_or`, which `frame` has called."""
        if self.baseline is None or self._between is None:
            self.baseline = self.take_baseline(frame)
            code = {name: each for name, each in read_frame(frame).items() if is_code(each)}
            self.baseline.watch(owners.local_to(frame, code))
            self._between = BetweenLoops(self.baseline)
        self._resumed_from = None
        yield
        if self._resumed_from is not None:
            self.keep_constants(self._resumed_from, config)
            self._between.resumed(self._resumed_from)
        self._between.begin()

    def take_baseline(self, frame: FrameType, variables_are_saved: bool = False) -> Baseline:
        self.baseline = Baseline(frame=frame, variables_are_saved=variables_are_saved)
        self._constants = GlobalConstants(self.baseline.relevant())
        return self.baseline

    def keep_constants(self, record: Mapping[str, Any], config: Config | None) -> None:
        """After a resume, give the global settings that the run never changed today's values."""
        notices = self._constants.put_back(record)
        self.notify([each for each in notices if not (config and config.explains(each.path))])

    def destination(self, source: LoadSource) -> Destination:
        self._resumed_from = source.catalog.loop
        self._destination = Destination(self.baseline)
        return self._destination

    def note_set_up_code(self, frame: FrameType) -> None:
        """Call as a loop begins. Its saves take the code that is defined later by value."""
        self._set_up_code = short_lived.SetUpCode(frame.f_globals, is_users)

    def capturing(self) -> AbstractContextManager[None]:
        return set_while(short_lived.of_this_loop, self._set_up_code if self.in_loop else None)

    def loop_begins(self, frame: FrameType) -> None:
        self.note_set_up_code(frame)
        if self.baseline and self._between:
            self._late = LateGlobals(frame.f_globals, self.baseline.leave_to(frame))
            self._between.end()
            self.notify(self._destination.settle_homeless())
        self._destination = Destination()

    def step_begins(self) -> None:
        if self._between:
            self._between.went_on()

    def loop_ends(self) -> None:
        if self._between:
            self._between.begin()

    def notify(self, notices: list[Notice]) -> None:
        """Warn now, and record them in every later snapshot of this run."""
        self._log.warn(notices)
        self._lasting |= dict.fromkeys(notices)

    def review(
        self, captured: Captured, obj: object = None, inherited: Mapping[str, Any] | None = None
    ) -> Captured:
        if self.in_loop and self.on_capture:
            self.on_capture(captured)
        self.actor_ids = captured.actor_ids
        self.notify(self._late.notices(obj) if self.in_loop else [])
        notices = (*self._lasting, *captured.catalog.notices, *self._unreached(captured, obj))
        self._log.warn(notices)
        loop = self.loop_record | self._constants.record()
        loop |= self._between.record() if self._between else {}
        loop |= {} if self.config is None else {"config": self.config}
        loop |= inherited or {}
        return replace(captured, catalog=replace(captured.catalog, notices=notices, loop=loop))

    def _unreached(self, captured: Captured, obj: object) -> list[Notice]:
        if not (self.in_loop and "ray" in sys.modules):
            return []
        from snapshot.actors.save.unreached import ActorSearch  # Late, since it imports Ray.

        self._actor_search = self._actor_search or ActorSearch()
        return self._actor_search.notices(obj, captured)
