"""The places that keep files. `base` says what a new one must do, and `by_scheme` picks it."""
