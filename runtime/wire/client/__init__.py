"""Making calls: channels, retries and request ids."""
