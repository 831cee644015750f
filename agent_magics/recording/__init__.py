"""Chats as versioned JSON, in notebooks, files and the journal, and answering from them."""

MIME_TYPE = "application/vnd.agent-magics.chat+json"
FORMAT = 2
