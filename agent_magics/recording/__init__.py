"""Chats as versioned JSON, and answering from it."""

MIME_TYPE = "application/vnd.agent-magics.chat+json"
FORMAT = 1
