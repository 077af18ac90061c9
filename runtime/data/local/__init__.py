"""A loader's own workers, on its host. They write into shared memory, and need no server."""
