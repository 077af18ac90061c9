"""Pools of data workers that grow and shrink, on one host or on Ray."""
