"""Training with PyTorch, in which any rank can be killed."""
