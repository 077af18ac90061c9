"""A node's side of torchrun's rendezvous and store. None of it needs PyTorch."""
