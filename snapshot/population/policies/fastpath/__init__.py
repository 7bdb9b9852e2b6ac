"""Shortcuts past the codec, for the policies that `eligible` admits."""
