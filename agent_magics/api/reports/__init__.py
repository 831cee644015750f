"""Chats as tables, and the statistics of a batch."""
