"""The state of a process outside the saved object: globals, class attributes and settings."""
