"""Colab's own model, which needs no key and takes one string."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable

from agent_magics.errors import UsageError
from agent_magics.models.draft import Draft
from agent_magics.models.transport import fault_from


def prepare(model: str, prompt: str, draft: Draft) -> Callable[[threading.Event], None]:
    """Starts the request here, since Colab fetches its token on the cell's thread. The result reads the reply."""
    try:
        from google.colab import ai
    except ImportError:
        raise UsageError("The colab model exists only on Google Colab. Elsewhere, use local or a provider.") from None
    turns = [f"[{turn['role']}]\n{turn['content']}" for turn in json.loads(prompt)]
    text = "\n\n".join(["Write only the assistant's next message in this conversation.", *turns, "[assistant]\n"])
    try:
        pieces = ai.generate_text(text, stream=True, **({"model_name": model} if model else {}))
    except Exception as error:
        raise fault_from(error) from None

    def read(cancelled: threading.Event) -> None:
        try:
            for piece in pieces:
                if cancelled.is_set():
                    return
                draft.add({"choices": [{"delta": {"content": piece}}]})
        except Exception as error:
            raise fault_from(error) from None

    return read
