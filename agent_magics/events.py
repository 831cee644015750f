"""What the engine tells a screen, and asks of it. The engine itself draws nothing."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeAlias, TypeVar

from agent_magics.messages import ChatLog, Message

T = TypeVar("T")
EXIT = "exit"
YOU = "you"  # the person's name in a chat that gives them no agent of their own


@dataclass(frozen=True, slots=True)
class Said:
    log: ChatLog
    message: Message


@dataclass(frozen=True, slots=True)
class ChatEnded:
    log: ChatLog


@dataclass(frozen=True, slots=True)
class Notice:
    text: str


@dataclass(frozen=True, slots=True)
class BatchEnded:
    logs: Sequence[ChatLog]


Event: TypeAlias = Said | ChatEnded | Notice | BatchEnded


@dataclass(eq=False, slots=True)
class Activity:
    """Work under way. Whoever does the work updates it, on any thread; the screen looks when it likes."""

    speaker: str
    status: str
    log: ChatLog | None = None
    pieces: list[str] = field(default_factory=list)
    """The message so far. A new attempt brings a new list."""
    progress: tuple[int, int] | None = None
    unit: Literal["B", "chat"] = "B"
    is_message: bool = False
    """Whether the pieces will be said, unlike those of a summary."""


@dataclass(frozen=True, slots=True)
class Question:
    speaker: str
    prompt: str
    empty_means: Literal["Run code", "Run tool", "Continue", "Finish", "Download"] | None = "Continue"
    choices: tuple[str, ...] = ()
    warning: str = ""
    is_yes_or_no: bool = False
    """Such a question is no turn of a chat: it takes no message, and no answer that was piped in for one."""

    @property
    def exit_means(self) -> str:
        return "Cancel" if self.is_yes_or_no else "End chat"


class Screen(Protocol):
    def show(self, event: Event) -> None: ...

    def refresh(self, activities: Sequence[Activity]) -> None:
        """Shows work under way. Raises Stopped if the person pressed Stop."""

    def ask(self, question: Question, log: ChatLog | None) -> str | None:
        """The person's answer, or None if nobody is there."""


class Caller(Protocol):
    """What work outside the engine, such as a model call, may ask of the run that waits for it."""

    def wait(self, future: Future[T]) -> T: ...

    def notice(self, text: str) -> None: ...

    def confirm(self, prompt: str, action: Literal["Download"]) -> bool | None:
        """None if nobody is there."""
