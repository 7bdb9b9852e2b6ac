"""Saves that are captured now and committed on another thread."""

import atexit
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, closing

from snapshot.api.save import SaveRequest
from snapshot.core.deadline import Deadline
from snapshot.core.log import log
from snapshot.errors import SnapshotError
from snapshot.pipeline.info import SnapshotInfo
from snapshot.pipeline.sink import BackgroundSink
from snapshot.storage import StoreDraft

_unseen_failures: set["BackgroundSave"] = set()
_in_flight: set["BackgroundSave"] = set()


class BackgroundSave(Future[SnapshotInfo]):
    """A future that knows whether anyone has looked at its failure."""

    def __init__(self, request: SaveRequest, obj: object, begin: Callable[[], StoreDraft]) -> None:
        """Returns once the state is captured."""
        super().__init__()
        self.set_running_or_notify_cancel()
        self.path = request.path
        with request.shown(), ExitStack() as cleanup:
            draft = cleanup.enter_context(begin())
            sink = BackgroundSink(Deadline(request.timeout), draft.write_handle)
            cleanup.enter_context(closing(sink))
            captured = request.capture(obj, sink)
            pause = request.elapsed()
            work = (lambda: request.commit(draft, sink, captured, pause)), cleanup.pop_all()
        _in_flight.add(self)
        # Not a daemon: a normal exit waits for it, before Ray's own exit handler ends the actors.
        threading.Thread(target=self._finish, args=work, name="snapshot-save", daemon=False).start()

    def _finish(self, commit: Callable[[], SnapshotInfo], cleanup: ExitStack) -> None:
        try:
            with cleanup:
                info = commit()
        except BaseException as error:
            log.error("a background save to %s failed: %s", self.path, error)
            _unseen_failures.add(self)
            self.set_exception(error)
        else:
            self.set_result(info)
        finally:
            _in_flight.discard(self)

    def disown(self) -> None:
        """In a forked child, which lacks the thread that would finish it."""
        super().__init__()
        self.set_exception(SnapshotError("only the process that began this save can wait for it"))

    def result(self, timeout: float | None = None) -> SnapshotInfo:
        self.exception(timeout)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        error = super().exception(timeout)
        _unseen_failures.discard(self)
        return error

    def wait(self) -> None:
        super().exception()

    def raise_if_unseen(self) -> None:
        """Wait for it, and raise a failure that its caller never asked about."""
        self.wait()
        if self in _unseen_failures and (error := self.exception()):
            error.add_note("raised by an earlier background save, whose result nobody read")
            raise error


def wait_for_saves_to(path: str) -> None:
    """A loop that `break` has left, or a cell that ran before, may have had another `Store`."""
    for save in _in_flight.copy():
        if save.path == path:
            save.wait()


def _report_at_exit() -> None:
    for save in list(_unseen_failures):
        print(f"snapshot: a background save was lost: {save.exception()}", file=sys.stderr)


def _after_fork() -> None:
    _unseen_failures.clear()
    while _in_flight:
        _in_flight.pop().disown()


atexit.register(_report_at_exit)
os.register_at_fork(after_in_child=_after_fork)
