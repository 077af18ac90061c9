"""The commands that run a role. Each module holds one role's own options."""
