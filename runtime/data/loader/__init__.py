"""The trainer's side of the data service."""
