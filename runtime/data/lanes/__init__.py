"""Lanes: streams of elements that each read their own share of every source, mixed and packed.

Workers compute each source's records. The rest happens here, in the trainer, and is cheap.
"""
