"""Colab's own model, which needs no key and takes one string."""

from __future__ import annotations

import asyncio
import json
import threading
from collections.abc import Callable
from concurrent.futures import Future

from agent_magics.core.errors import ModelError, UsageError, one_line
from agent_magics.models.provider_errors import ProviderError
from agent_magics.models.reply_builder import ReplyBuilder


def prepare(model: str, prompt: str, builder: ReplyBuilder) -> Callable[[threading.Event], None]:
    """Starts the request on the cell's thread, where Colab fetches its token. Returns a function to read the reply."""
    try:
        from google.colab import ai
    except ImportError:
        raise UsageError("The colab model exists only on Google Colab. Elsewhere, use local or a provider.") from None
    turns = [f"[{turn['role']}]\n{turn['content']}" for turn in json.loads(prompt)]
    text = "\n\n".join(["Write only the assistant's next message in this conversation.", *turns, "[assistant]\n"])
    try:
        pieces = ai.generate_text(text, stream=True, **({"model_name": model} if model else {}))
    except Exception as error:
        import openai

        if isinstance(error, openai.APIError):
            raise _provider_error(error) from None
        raise ModelError(
            f"Colab gave no token for its model ({type(error).__name__}: {one_line(error, 120)}). It gives one only "
            "to a notebook that is open on Colab's own page, in an account that has its AI features. "
            "To use another model: %agent_config override=local"
        ) from None

    def read(cancelled: threading.Event) -> None:
        try:
            for piece in pieces:
                if cancelled.is_set():
                    return
                builder.add_text(piece)
        except Exception as error:
            raise _provider_error(error) from None

    return read


def _provider_error(error: Exception) -> ProviderError:
    """Colab calls its model through the `openai` package, and lets that one's errors through."""
    import openai

    if isinstance(error, openai.APIStatusError):
        return ProviderError.from_error(error.status_code, error.body, error.response.headers)
    if isinstance(error, openai.APIConnectionError):
        return ProviderError("unreachable", "no connection")
    if isinstance(error, openai.APIError):
        return ProviderError.from_error(None, error.body or error.message)
    return ProviderError.broken(error)


async def unless_silent(reading: Future[None], builder: ReplyBuilder, seconds: float) -> None:
    done = asyncio.wrap_future(reading)
    try:
        while True:
            size = builder.size
            if (await asyncio.wait([done], timeout=seconds))[0]:
                return done.result()
            if builder.size == size:
                raise ProviderError.silence(seconds)
    finally:
        reading.cancel()
