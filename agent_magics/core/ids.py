"""Ids for chats, messages and the other things that recordings refer to."""

import hashlib
import os


def new_id() -> str:
    """A random id. It doesn't use `random`, which users seed."""
    return os.urandom(8).hex()


def digest(text: str, length: int = 16) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]
