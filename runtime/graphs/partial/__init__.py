"""Partial runs: one execution that is fed and fetched over several calls."""
