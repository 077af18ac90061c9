"""Where records come from. A source is made in the trainer, and read on data workers."""
