"""The coordinator's live half."""
