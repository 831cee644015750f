"""Finished chats as widgets: their messages and branches, their requests, their calls and who spoke to whom."""
