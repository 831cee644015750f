"""Chats as Markdown, a web page, or a notebook of their code."""
