"""The data worker, which computes splits and streams them to loaders."""
