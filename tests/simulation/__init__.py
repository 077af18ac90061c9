"""A whole cluster in one process, on virtual time. docs/testing.md describes it."""
