"""Tensors on their way to and from other tasks."""
