"""The errors that users see. In a notebook each prints as one line, without a traceback."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import Any

EARLIER_CELL_GONE = (
    "The start of this prompt was recorded by an earlier cell, whose output is gone. "
    "Run the notebook again from the top, and save it."
)
GOES_ON = "A chat goes on where it was when its cell is run again."


class AgentMagicsError(Exception):
    """A failure whose message names the cause and the fix. If a chat raised it, `result` has all that had finished.

    Example:
        >>> try:
        ...     ann.initiate_chat(bob, message="Hello.")
        ... except AgentMagicsError as error:
        ...     print(error.result.messages)
    """

    result: Any = None
    """What had finished when a chat failed: a ChatResult, or a list of them."""
    is_lasting: bool = False
    """Whether every call to the same model would fail in this way, as with a wrong key."""

    def _render_traceback_(self) -> list[str]:
        return [f"{type(self).__name__}: {self}"]


class UsageError(AgentMagicsError, ValueError):
    """Something that the user typed or passed is wrong.

    Example:
        >>> ConversableAgent("")  # raises it
    """


class MissingFileError(UsageError, FileNotFoundError):
    """A file that the user named isn't there."""


class RecordingError(UsageError):
    """A recording can't be read.

    Example:
        >>> load("cut-short.json")  # raises it
    """


class ModelError(AgentMagicsError):
    """No model gave a usable reply.

    Example:
        >>> ScriptedModel([ModelError("The server is down.")])  # to see how your code copes
    """

    fault: Exception | None = None
    """The provider's error behind it, if there is one."""


class SandboxError(AgentMagicsError):
    """Generated code can't be run, or didn't give what `--get` asked for.

    Example:
        >>> DockerCommandLineCodeExecutor().execute_code_blocks(blocks)  # raises it where nothing isolates code
    """


class BudgetError(AgentMagicsError):
    """`budget` or `max_calls` is used up, so no model is called. A chat ends instead of raising it.

    Example:
        >>> configure(max_calls=0)
        >>> ann.generate_reply([{"role": "user", "content": "Hello."}])  # raises it
    """


class Blocked(Exception):
    """A guard raises it to end the chat as "blocked". Its text is shown as the reason.

    Example:
        >>> def no_prices(text):
        ...     if "$" in text:
        ...         raise Blocked("Prices are not to be quoted.")
    """


class Refused(ValueError):
    """One of the package's own tools won't do what a model asked. The model is told this text."""


class Interrupted(AgentMagicsError):
    """Stands for KeyboardInterrupt under `await`, where the real one would kill the kernel."""


class Stopped(BaseException):
    """The person pressed Stop. Not an Exception, so that users' callbacks don't swallow it."""


class StartOver(BaseException):
    """The person pressed Start over. The magic catches it."""


class RetryAsked(BaseException):
    """The person pressed Retry on the message that they were to answer. The conversation loop catches it."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about a misspelt word, or nothing if no known word is close."""
    close = difflib.get_close_matches(word[:200], list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def one_line(text: object, length: int = 300) -> str:
    line = " ".join(str(text)[: length * 10].split())
    return line if len(line) <= length else line[: length - 1] + "…"
