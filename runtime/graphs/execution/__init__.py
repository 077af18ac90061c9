"""Compiling a graph, and running it for one step."""
