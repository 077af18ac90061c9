"""What a dataset computes: each split is a pure function of pipeline, seed and epoch."""
