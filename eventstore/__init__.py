"""A SQL journal of named streams, and a host that runs a state machine on one of them.

This package knows nothing of training, and none of it is public interface. It imports nothing
here, so that a state machine can use `eventstore.machine` without loading a database driver.
"""
