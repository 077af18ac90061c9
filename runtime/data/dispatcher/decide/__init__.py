"""The dispatcher's decisions. Each is safe to repeat, unless it says otherwise."""
