"""Messages, values and times as people read and type them."""
