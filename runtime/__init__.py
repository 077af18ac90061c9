"""Perdure's roles and their clients.

Four packages are public: `runtime.data`, `runtime.sessions`, `runtime.coordination` and
`runtime.replay`, each by the names that it exports.
"""
