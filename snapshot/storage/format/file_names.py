"""What a store's files are called. Nothing with another name is ever read or deleted."""

import re

MANIFESTS = "snapshots"
PACKS = "packs"
LEASES = "drafts"
DAMAGED = "damaged"
USED = "ray-snapshot-store"
"""An empty file that says a snapshot was once committed here."""

SHARD = 100
"""Manifests in a folder. Finding the newest lists two short folders, not one long one."""

_DRAFT = r"[0-9]{12}-[0-9a-f]{16}"
_PACK = r"[0-9a-f]{16}-[0-9]{1,9}\.pack"
DRAFT_NAME = re.compile(_DRAFT)
PACK_NAME = re.compile(f"{_DRAFT}/{_PACK}")
SHARD_NAME = re.compile(r"[0-9]{10}")
MANIFEST_NAME = re.compile(r"[0-9]{12}\.manifest")
DRAFT_FILE = re.compile(rf"{_PACK}|[a-z]+\.tmp")

# By the end of the path alone: a store's folders may be links.
_OWN_PATH = re.compile(
    rf"/({SHARD_NAME.pattern}/{MANIFEST_NAME.pattern}(/manifest)?|{_DRAFT}/({DRAFT_FILE.pattern})"
    rf"|{LEASES}/[0-9]{{12}}_{_DRAFT}_[0-9a-f-]+|{DAMAGED}/{_DRAFT}_{_PACK})\Z"
)


def is_of_a_store(path: str) -> bool:
    """Whether a store would take a file at this absolute path for one of its own."""
    return _OWN_PATH.search(path) is not None


def shard(number: int) -> str:
    return f"{MANIFESTS}/{number:010d}"


def manifest(id: int) -> str:
    return f"{shard(id // SHARD)}/{id:012d}.manifest"


def draft(base: int, token: str) -> str:
    """A draft is named for the first id that it could get, and its packs lie in that folder."""
    return f"{base + 1:012d}-{token}"


def first_id(draft_or_pack: str) -> int:
    """No snapshot with a lower id can use this pack, or any pack of this draft."""
    return int(draft_or_pack[:12])


def pack(name: str) -> str:
    return f"{PACKS}/{name}"


def damage_mark(pack: str) -> str:
    return f"{DAMAGED}/{pack.replace('/', '_')}"


def marked_pack(mark: str) -> str:
    return mark.replace("_", "/")


def scratch(draft: str) -> str:
    """Where a draft's manifest is written, before the link that commits it."""
    return pack(f"{draft}/manifest.tmp")
