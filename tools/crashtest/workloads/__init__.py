"""Clients that know what each answer must be, and check it as it arrives."""
