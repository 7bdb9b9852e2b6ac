"""`preload=True`: restored actors are forked from a process that has imported their libraries."""
