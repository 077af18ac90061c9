"""Having a plan computed ahead of its turn, and receiving it."""
