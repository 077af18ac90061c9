"""What each request to a coordinator means, given its state. Nothing here changes that state."""
