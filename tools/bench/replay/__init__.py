"""`perdure bench replay`: how the replay commands grow, and what they save over a full replay."""
