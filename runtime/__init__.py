"""Perdure's roles and their clients. Only `runtime.data` and `runtime.sessions` are public."""
