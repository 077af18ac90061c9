"""Answering calls: ports, access, and the live half that every role shares."""
