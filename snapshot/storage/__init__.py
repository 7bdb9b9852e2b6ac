"""Bytes on disk: manifests, packs, back ends and retention. Knows no objects and no Ray.

A snapshot is a manifest and some parts, and a part is a list of blobs. A save begins a draft,
sends its write handle to each process that has parts to write, and commits what they return.
"""

from typing import TypeAlias

from snapshot.core.location import Location
from snapshot.storage.blobs import (
    ALIGNMENT,
    CHUNK_BYTES,
    Blob,
    Buffer,
    Progress,
    Streamed,
    Tracked,
    blob_pieces,
    blob_size,
)
from snapshot.storage.claim import Claim
from snapshot.storage.errors import Stale, Vanished
from snapshot.storage.fallback import advice_for, advising, naming_newest_whole
from snapshot.storage.format.labels import check_labels
from snapshot.storage.format.lineage import Head, Lineage, Parent
from snapshot.storage.format.manifest import Part, Summary
from snapshot.storage.reader import PartReader
from snapshot.storage.repository import Repository, open_snapshot
from snapshot.storage.retention import Retention
from snapshot.storage.single_file import (
    FileDraft,
    FileWriteHandle,
    begin_file,
    check_not_of_a_store,
    export_file,
)
from snapshot.storage.stored_snapshot import StoredSnapshot
from snapshot.storage.transaction import StoreDraft
from snapshot.storage.write_ahead import WriteAhead
from snapshot.storage.write_handle import Staged, StoreWriteHandle

Draft: TypeAlias = FileDraft | StoreDraft
WriteHandle: TypeAlias = FileWriteHandle | StoreWriteHandle

__all__ = [
    "ALIGNMENT",
    "CHUNK_BYTES",
    "Blob",
    "Buffer",
    "Claim",
    "Draft",
    "Head",
    "Lineage",
    "Location",
    "Parent",
    "Part",
    "PartReader",
    "Progress",
    "Repository",
    "Retention",
    "Staged",
    "Stale",
    "StoreDraft",
    "StoreWriteHandle",
    "StoredSnapshot",
    "Streamed",
    "Summary",
    "Tracked",
    "Vanished",
    "WriteAhead",
    "WriteHandle",
    "advice_for",
    "advising",
    "begin_file",
    "blob_pieces",
    "blob_size",
    "check_labels",
    "check_not_of_a_store",
    "export_file",
    "naming_newest_whole",
    "open_snapshot",
]
