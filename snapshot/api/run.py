"""What one `Store` object knows of the run that uses it, from one save to the next."""

from dataclasses import replace

from snapshot.core.notices import NoticeLog
from snapshot.errors import Notice
from snapshot.pipeline.captured import Captured


class Run:
    """Adds to each save what only the driver's loop can know, and warns of each notice once."""

    def __init__(self) -> None:
        self.in_loop = False
        """Whether the save under way is one that `steps` or `range` makes."""
        self._log = NoticeLog()
        self._lasting: dict[Notice, None] = {}

    def notify(self, notices: list[Notice]) -> None:
        """Warn now, and record them in every later snapshot of this run."""
        self._log.warn(notices)
        self._lasting |= dict.fromkeys(notices)

    def review(self, captured: Captured) -> Captured:
        notices = (*self._lasting, *captured.catalog.notices)
        self._log.warn(notices)
        return replace(captured, catalog=replace(captured.catalog, notices=notices))
