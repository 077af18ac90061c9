"""What runs in a node's agent: the plug-in for torchrun, and `perdure torchrun`'s own agent."""
