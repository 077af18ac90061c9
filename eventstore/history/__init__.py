"""What is stored of a stream: reading it, checking it, its snapshots and its pruning."""
