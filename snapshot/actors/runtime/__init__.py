"""What runs inside every actor, and in every process that calls one, between saves."""
