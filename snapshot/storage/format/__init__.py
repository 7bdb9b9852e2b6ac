"""The definitions of docs/format.md: the bytes of a manifest, and the names of a store's files."""
