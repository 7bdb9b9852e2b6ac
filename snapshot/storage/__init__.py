"""Bytes on disk: manifests, packs, back ends and retention. Knows no objects and no Ray.

A snapshot is a manifest and some parts, and a part is a list of blobs. A save begins a draft,
sends its ticket to each process that has parts to write, and commits what they return.
"""

from typing import TypeAlias

from snapshot.storage.backend import Location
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
from snapshot.storage.draft import StoreDraft
from snapshot.storage.errors import Stale, Vanished
from snapshot.storage.fallback import advice_for, advising, naming_newest_whole
from snapshot.storage.file import (
    FileDraft,
    FileTicket,
    begin_file,
    check_not_of_a_store,
    export_file,
)
from snapshot.storage.folder import StoreFolder, open_snapshot
from snapshot.storage.labels import check_labels
from snapshot.storage.manifest import Part
from snapshot.storage.reading import PartReader
from snapshot.storage.retention import Retention
from snapshot.storage.stored import Stored
from snapshot.storage.ticket import Staged, StoreTicket

Draft: TypeAlias = FileDraft | StoreDraft
Ticket: TypeAlias = FileTicket | StoreTicket

__all__ = [
    "ALIGNMENT",
    "CHUNK_BYTES",
    "Blob",
    "Buffer",
    "Draft",
    "Location",
    "Part",
    "PartReader",
    "Progress",
    "Retention",
    "Staged",
    "Stale",
    "StoreDraft",
    "StoreFolder",
    "StoreTicket",
    "Stored",
    "Streamed",
    "Ticket",
    "Tracked",
    "Vanished",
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
