"""What crosses the network, and the servers and channels that carry it."""
