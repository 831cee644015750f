"""Ids for chats, messages and the other things that recordings refer to."""

import os


def new_id() -> str:
    """Not from `random`, which users seed."""
    return os.urandom(8).hex()
