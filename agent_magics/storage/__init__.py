"""Chats as versioned JSON in notebooks, files and the journal, and the cache of replies."""

MIME_TYPE = "application/vnd.agent-magics.chat+json"
FORMAT = 3
"""Of recordings and of the journal. A journal is written a line at a time, so its records are not packed."""
