"""`perdure bench data`: the loader, beside stock tf.data service and PyTorch's DataLoader."""
