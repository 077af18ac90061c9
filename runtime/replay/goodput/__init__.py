"""Where a job's wall time went, from what its loaders reported.

The ranks are taken to be in step, as under DDP: when one stops or waits for data, all do.
"""
