"""A pool on Ray, which places its workers, restarts them, and adds nodes for them."""
