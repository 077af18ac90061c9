"""`perdure bench coordination`: keys beside JAX's own service, and barriers as they grow."""
