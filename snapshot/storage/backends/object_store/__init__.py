"""The back end for S3, Google Cloud Storage and Azure. Importing it imports obstore."""

from snapshot.storage.backends.object_store.backend import ObjectStoreBackend

__all__ = ["ObjectStoreBackend"]
