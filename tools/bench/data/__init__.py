"""`perdure bench data`: the loader, beside the tf.data service, DataLoader and others."""
