"""Batches of chats: what is varied, their checks, and running them."""
