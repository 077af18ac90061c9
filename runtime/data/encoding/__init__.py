"""Pipelines and their elements as bytes."""
