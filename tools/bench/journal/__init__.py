"""`perdure bench journal`: appends, replay and restart, beside the `eventsourcing` library."""
