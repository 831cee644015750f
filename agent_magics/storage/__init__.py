"""Chats as versioned JSON in notebooks, files and the journal, and the cache of replies."""

MIME_TYPE = "application/vnd.agent-magics.chat+json"
FORMAT = 3
"""The format number of recordings and the journal. The journal's records aren't packed: it is written by line."""
