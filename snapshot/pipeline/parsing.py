"""Opens a stored snapshot for reading without running any of its code."""

from snapshot.inspection import ParsedSnapshot
from snapshot.pipeline.info import catalog_of
from snapshot.storage import StoredSnapshot


def parse(stored: StoredSnapshot) -> ParsedSnapshot:
    return ParsedSnapshot(catalog_of(stored), stored.reader)
