"""Errors that every role shares."""


class ConfigError(ValueError):
    """An option or a file that a person supplied cannot be used. The message gives the fix."""
