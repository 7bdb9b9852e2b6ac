"""The `snapshot` logger. It prints to stderr by itself, until the program sets logging up."""

import logging
import sys
from contextlib import suppress


def visible(text: str) -> str:
    """With escapes for what a terminal would act on or hide, such as ESC and bidi overrides."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


class _UntilConfigured(logging.Handler):
    """Prints a record that no other handler would get."""

    def emit(self, record: logging.LogRecord) -> None:
        has_others = log.handlers != [self] or (log.propagate and logging.root.handlers)
        if not has_others and sys.stderr is not None:
            lines = map(visible, record.getMessage().split("\n"))
            with suppress(OSError, ValueError):  # A closed stream must not end a run.
                print("snapshot:", "\n".join(lines), file=sys.stderr, flush=True)


log = logging.getLogger("snapshot")
log.addHandler(_UntilConfigured())
if log.level == logging.NOTSET:
    log.setLevel(logging.INFO)
