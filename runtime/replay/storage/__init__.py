"""Opening a journal to read it, and finding and checking its events."""
