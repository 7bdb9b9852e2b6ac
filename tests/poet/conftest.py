import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from tests.poet.short import SHORT, command, options


def processes_marked(mark):
    marked = []
    for variables in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if mark.encode() in variables.read_bytes():
                marked.append(variables.parent.name)
    return marked


@pytest.fixture(scope="session")
def shown(tmp_path_factory):
    """A short demo: its store, what it printed, the processes that outlived it, and its log."""
    store, mark = tmp_path_factory.mktemp("demo") / "store", uuid.uuid4().hex
    chosen = options(store=store, iterations=12, kill_after=6, **SHORT)
    done = command("examples.poet.demo", *chosen, POET_TEST_MARK=mark)
    return store, done.stdout.splitlines(), processes_marked(mark), done.stderr
