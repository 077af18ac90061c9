"""The dispatcher's decisions on the calls of stock clients and workers."""
