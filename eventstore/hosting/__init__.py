"""Owning a stream and running a state machine on it. Only servers use this."""
