"""The code that the fixtures name. Add to it, and never move or rename any of it."""
