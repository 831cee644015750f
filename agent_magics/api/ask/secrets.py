"""The texts in a notebook's variables that have a secret's name, which are kept from the model that is asked."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from agent_magics.core.redaction import SECRET_NAME, protect, protected_meanwhile


class Secrets:
    """Only a key is masked in other chats too. A `token` may be a word, and a `secret` what an experiment guards."""

    def __init__(self) -> None:
        self._found: set[str] = set()
        """Former values too, since an old error may quote one."""
        self._questions: list[str] = []

    def hidden(self, variables: Mapping[str, Any], question: str = "") -> AbstractContextManager[None]:
        """Masks all of them but those that the person has typed into a question."""
        self._questions += filter(None, [question])
        for name, value in variables.items():
            if type(value) is str and SECRET_NAME.search(name):
                self._found.add(protect(value) if name.lower().endswith("key") else value)
        return protected_meanwhile(one for one in self._found if not any(one in text for text in self._questions))
