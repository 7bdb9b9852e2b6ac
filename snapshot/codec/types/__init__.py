"""One file for each kind of value. Its reducer saves it, and its builder loads it."""
