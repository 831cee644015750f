"""Counts the notebooks of another library's course that run under `%agent_capture`, and then replay offline."""
