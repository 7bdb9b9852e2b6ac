from snapshot.core.catalog import Catalog
from snapshot.storage import open_snapshot


def catalog_of(path):
    stored = open_snapshot(path)
    return Catalog.from_contents(stored.contents, len(stored.part_sizes))
