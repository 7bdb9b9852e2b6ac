"""The most that a snapshot may hold. Writers and readers both refuse more."""

SUMMARY_BYTES = 32 << 20
CONTENTS_BYTES = 256 << 20
TABLES_BYTES = 2 << 30
"""Eight bytes a blob and 41 a chunk: about 12 TiB of large arrays."""

ITEMS = 1 << 20
"""In one list or map of a section."""
CONTAINERS = 1 << 22
"""Lists and maps in a section. An empty one takes a byte there, and some 70 once parsed."""

METADATA_BYTES = 1 << 20
METADATA_DEPTH = 32

PARTS = 1 << 20
PACKS = 1 << 18
TOTAL_BYTES = 1 << 44
"""Of all parts together, decompressed."""
