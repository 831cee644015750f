"""Chats as versioned JSON, in notebooks, files and the journal, and answering from them."""

MIME_TYPE = "application/vnd.agent-magics.chat+json"
FORMAT = 3
JOURNAL_FORMAT = 2
"""A journal is written a line at a time, so its records are not packed."""
