"""Adapters for the TensorBoard writers of torch and tensorboardX."""
