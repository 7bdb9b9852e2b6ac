"""Proves that code resumes exactly."""

from snapshot.testing.assertions import assert_resumes

__all__ = ["assert_resumes"]
