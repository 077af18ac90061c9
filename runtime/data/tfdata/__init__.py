"""Stock tf.data clients and workers, served by adapters on our dispatcher and data worker."""
