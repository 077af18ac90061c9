"""A task's side of coordination, which runs in the user's process."""
