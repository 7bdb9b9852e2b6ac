"""Behind `snapshot rehearse`: runs a command several times, and compares what it saved."""
