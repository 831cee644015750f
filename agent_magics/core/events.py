"""What the engine tells its listeners, and asks of a screen. The engine itself draws and stores nothing."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeAlias, TypeVar

from agent_magics.core.chat_log import Answer, ChatLog, Step
from agent_magics.core.messages import Message
from agent_magics.core.parts import ToolCall

T = TypeVar("T")
EXIT, DECLINE = "exit", "no"
YOU = "you"  # the person's name in a chat that gives them no agent of their own
EventKind: TypeAlias = Literal["chat", "turn", "model_call", "tool_call", "block"]
Action: TypeAlias = Literal["Run code", "Run tool", "Continue", "Finish", "Download", "Send the key", "Use my answers"]


@dataclass(frozen=True, slots=True)
class Event:
    """The start or the end of a chat, a turn, a model call, a tool call or a run of code, as `listen` reports it.

    Args:
        kind: "chat", "turn", "model_call", "tool_call" or "block".
        phase: "start" or "end".
        id: The same at the start and at the end.
        parent_id: The id of what it is part of. None for an outermost chat.
        name: The chat's title, the tool's name, or else the agent's.
        time: When it happened, as `time.time()` gives it.
        seconds: At the end, how long it took.
        error: At the end, what was raised, if anything was.
        data: More about it, such as a turn's "message", a model call's "usage" or a tool's "result".

    Example:
        >>> listen(lambda event: print(event.kind, event.phase, event.name))
    """

    kind: EventKind
    phase: Literal["start", "end"]
    id: str
    parent_id: str | None
    name: str
    time: float
    seconds: float | None = None
    error: str | None = None
    data: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class ChatStarted:
    log: ChatLog
    with_person: bool = False


@dataclass(frozen=True, slots=True)
class StepFinished:
    """A step was added to the log. Also sent for each message of a restored chat, so that it is shown again."""

    log: ChatLog
    step: Step


@dataclass(frozen=True, slots=True)
class MessageTakenBack:
    log: ChatLog
    message: Message
    changed_from: int
    """The index of the first step that changed."""


@dataclass(frozen=True, slots=True)
class ChatEnded:
    log: ChatLog


@dataclass(frozen=True, slots=True)
class Notice:
    text: str


@dataclass(frozen=True, slots=True)
class Resumed:
    """The cell resumes a chat that it left unfinished."""


@dataclass(frozen=True, slots=True)
class BatchEnded:
    logs: Sequence[ChatLog]


Notification: TypeAlias = (
    Event | ChatStarted | StepFinished | MessageTakenBack | ChatEnded | Notice | Resumed | BatchEnded
)
Listener: TypeAlias = Callable[[Notification], None]


@dataclass(eq=False, slots=True)
class Activity:
    """Progress of running work. The worker updates it, on any thread, and the screen polls it."""

    speaker: str
    status: str
    log: ChatLog | None = None
    pieces: list[str] = field(default_factory=list)
    """The text streamed so far. Each attempt starts a new list."""
    thoughts: list[str] = field(default_factory=list)
    """The same for the model's reasoning."""
    on_growth: Callable[[], None] = lambda: None
    """Is called on the models' loop after each piece of a reply, for a reader that doesn't poll."""
    printed: str = ""
    """What a running block has printed so far."""
    progress: tuple[int, int] | None = None
    unit: Literal["B", "chat", "file", "passage", "token"] = "B"
    is_message: bool = False
    """Whether the pieces will become a chat message, unlike those of a summary."""
    may_block: bool = False
    """Whether the work is a user's function, which may keep the screen from refreshing until it returns."""


@dataclass(frozen=True, slots=True)
class Question:
    speaker: str
    prompt: str
    empty_means: Action | None = "Continue"
    choices: tuple[str, ...] = ()
    warning: str = ""
    is_yes_or_no: bool = False
    """Whether it is a confirmation, not a turn of the chat. If so, it takes no message and uses up no piped answer."""
    about: Message | None = None
    """The message that is being answered, or whose code would run. The person must be able to see it."""
    can_edit_code: bool = False
    """Whether the person may edit the code, or the call's arguments."""
    can_retry: bool = False
    call: ToolCall | None = None
    """The call that is to be approved. An answer's `code` holds its arguments, if the person edited them."""

    @property
    def exit_means(self) -> str:
        return "Cancel" if self.is_yes_or_no else "End chat"


class Screen(Protocol):
    def show(self, notification: Notification) -> None: ...

    def refresh(self, activities: Sequence[Activity]) -> None:
        """Shows work under way. Raises Stopped if the person pressed Stop."""

    def ask(self, question: Question, log: ChatLog | None) -> Answer | None:
        """Asks the person. None if nobody is there. Raises RetryAsked, if the question allows that, or StartOver."""

    def follow(self, recording_so_far: Callable[[], dict[str, Any]]) -> None:
        """Takes a callback for the recording so far, to call around each question, when the notebook may be saved."""

    def close(self, recording: Callable[[], dict[str, Any]] | None) -> None:
        """Called when the outermost call ends. A screen that keeps recordings calls `recording` for the final one."""


class Caller(Protocol):
    """What work outside the engine, such as a model call, may ask of the run that waits for it."""

    def wait(self, future: Future[T]) -> T: ...

    def notice(self, text: str) -> None: ...

    def confirm(self, prompt: str, action: Action, *, by_default: bool = True) -> bool | None:
        """Asks the person a yes-or-no question. None if nobody is there."""
