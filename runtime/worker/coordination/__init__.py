"""Coordination inside a worker: an agent on each, and the service on the leader."""
