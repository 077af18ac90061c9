"""Coordination inside a `perdure worker`: an agent on each, and the service on the leader."""
