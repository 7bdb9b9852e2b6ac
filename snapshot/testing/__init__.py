"""Proves that code resumes exactly."""

from snapshot.testing.resuming import assert_resumes

__all__ = ["assert_resumes"]
