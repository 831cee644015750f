"""Batches of chats: their items, what is varied, their checks and their report."""
