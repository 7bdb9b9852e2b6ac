"""The memory of arrays and tensors: which of them overlap, and which blob each one lies in."""
