"""The definitions of docs/stream-format.md, which the codec and `inspection` share."""
