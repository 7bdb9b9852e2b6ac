"""Classes and functions: how they are named in a snapshot, and what those names mean today."""
