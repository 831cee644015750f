"""The one engine. An agent is data; a conversation is a short loop outside it."""
