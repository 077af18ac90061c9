"""Variables in memory, and a step's private view of them."""
