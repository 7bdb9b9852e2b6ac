"""The back end for S3 and its compatibles. Importing it imports obstore."""

from snapshot.storage.backends.s3.backend import S3Backend

__all__ = ["S3Backend"]
