"""The dispatcher, which says which worker computes which splits."""
