"""`perdure bench coordination`: keys, barriers and rendezvous, beside JAX's and PyTorch's own."""
