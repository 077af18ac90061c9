"""Where a rank is, as a value and as the plain data that goes in a checkpoint."""
