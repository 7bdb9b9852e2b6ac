"""The iterators of torch's `DataLoader` and of torchdata's `StatefulDataLoader`, in mid-epoch.

Nothing is replayed. A save keeps the indices that are still to come, the batches that the workers
have prefetched, and each worker's own state. That is exact for persistent workers too, whose
random generators run on from one epoch into the next.
"""
