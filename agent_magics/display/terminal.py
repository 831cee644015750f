"""Chats as plain streamed text, for terminals and scripts."""

from __future__ import annotations

import sys
from collections.abc import Callable, Container, Sequence
from typing import Any

from agent_magics.core.chat_log import Answer, ChatLog
from agent_magics.core.events import (
    DECLINE,
    EXIT,
    Activity,
    BatchEnded,
    ChatEnded,
    ChatStarted,
    Notice,
    Notification,
    Question,
    StepFinished,
)
from agent_magics.core.messages import Message
from agent_magics.core.redaction import clean
from agent_magics.display import words
from agent_magics.display.changes import changes_card
from agent_magics.display.html import printable

_NESTED_MESSAGES_SHOWN = 8
_SECONDS_BETWEEN_LOGGED_BARS = 30


def is_silent(log: ChatLog | None) -> bool:
    return log is not None and any(outer.silent for outer in log.lineage())


def to_be_seen(question: Question, log: ChatLog | None, shown: Container[object]) -> list[Message]:
    """The unshown messages that the person needs for a question, such as folded, silent or earlier ones."""
    about = [question.about] if question.about else log.messages[-1:] if log else []
    earlier = log.messages[-_NESTED_MESSAGES_SHOWN:] if log and log.parent else []
    return [message for message in {one.id: one for one in (*earlier, *about)}.values() if message.id not in shown]


def type_answer(question: Question) -> Answer | None:
    """Asks through `input()`, in a terminal or a notebook."""
    options = [f"{number} {name}" for number, name in enumerate(question.choices, 1)]
    options += [f"Enter: {question.empty_means}"] if question.empty_means else []
    options += [f"{DECLINE}: Decline"] if question.call else []
    options += ["{...}: other arguments"] if question.call and question.can_edit_code else []
    call = f"{question.call.name}({question.call.arguments})" if question.call else ""
    lines = [question.warning, call, f"{question.prompt} ({'; '.join([*options, f'{EXIT}: {question.exit_means}'])}): "]
    try:
        return Answer(input(printable("\n".join(filter(None, lines)))), "person")
    except (EOFError, OSError, NotImplementedError):  # the last is IPython's, where there is no front end
        return None


def _write(text: str) -> None:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding), end="", flush=True)


class TerminalScreen:
    def __init__(self, *, is_attended: bool) -> None:
        self._is_attended = is_attended
        self._streaming: tuple[Activity, list[str]] | None = None
        self._streamed = ""
        self._bar: Any = None
        self._said: set[str] = set()

    def show(self, notification: Notification) -> None:
        self._close_bar()
        match notification:
            case ChatStarted(log) if log.label and not (log.parent or log.silent):
                _write(printable(f"{words.title(log)}\n\n"))
            case StepFinished(log, Message() as message) if not is_silent(log):
                self._say(message)
            case ChatEnded(log) if log.is_chat and not is_silent(log):
                self._break_off()
                summary = words.own_summary(log)
                _write(printable(clean(f"Summary: {summary}\n")) if summary else "")
                _write("" if log.parent else changes_card(log).text)
                detail = printable(f"{log.detail}\n") if words.detail(log) else ""
                _write(f"{'(nested) ' * bool(log.parent)}{' · '.join(words.footer(log))}\n{detail}\n")
            case Notice(text):
                self._break_off()
                print(f"Note: {printable(text)}", file=sys.stderr)
            case BatchEnded(logs):
                _write(printable("\n".join(words.batch_lines(logs))) + "\n")

    def _say(self, message: Message) -> None:
        self._said.add(message.id)
        if message.compaction and not self._streaming:
            _write(printable(f"{words.compacted(message)}\n\n"))
        body = words.body(message).lstrip("\n")
        if self._streaming and self._streaming[0].speaker == message.name and body.startswith(self._streamed):
            labels = "".join(f" [{label}]" for label in words.labels(message))
            _write(f"{body[len(self._streamed) :]}{labels}\n\n")
            _write(printable(f"{words.compacted(message)}\n\n") if message.compaction else "")
            self._streaming = None
        else:
            self._break_off()
            _write(f"{words.heading(message)}\n{body}\n\n")

    def _break_off(self) -> None:
        if self._streaming:
            _write(" …\n\n")
        self._streaming = None

    def refresh(self, activities: Sequence[Activity]) -> None:
        activities = [activity for activity in activities if not activity.may_block]
        if measured := next((activity for activity in activities if activity.progress), None):
            self._show_progress(measured)
            return
        self._close_bar()
        if len(activities) == 1 and activities[0].pieces and not is_silent(activities[0].log):
            self._stream(activities[0])

    def _stream(self, activity: Activity) -> None:
        said = words.so_far(activity)[1].rstrip().lstrip("\n")
        if not said or said.startswith(("<", "{")):  # perhaps reasoning or a tool call
            return
        if not self._streaming or self._streaming[1] is not activity.pieces:
            self._break_off()
            self._streaming, self._streamed = (activity, activity.pieces), ""
            _write(printable(f"{activity.speaker}:\n"))
        _write(said[len(self._streamed) :])
        self._streamed = max(said, self._streamed, key=len)

    def _show_progress(self, activity: Activity) -> None:
        from tqdm import tqdm

        done, total = activity.progress or (0, 0)
        if self._bar is None or self._bar.total != total:
            self._close_bar()
            label = printable(f"{activity.speaker} {activity.status}".strip())
            pace = 0.1 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOGGED_BARS
            scale = activity.unit == "B"
            self._bar = tqdm(None, label, total, leave=False, unit=activity.unit, unit_scale=scale, mininterval=pace)
        self._bar.update(done - self._bar.n)

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None

    def ask(self, question: Question, log: ChatLog | None) -> Answer | None:
        if not self._is_attended or (question.is_yes_or_no and not (sys.stdin and sys.stdin.isatty())):
            return None
        for message in to_be_seen(question, log, self._said):
            self._say(message)
        answer = type_answer(question)
        _write("\n")
        return answer

    def follow(self, recording_so_far: Callable[[], dict[str, Any]]) -> None:
        """Does nothing: a terminal keeps no recordings."""

    def close(self, recording: Callable[[], dict[str, Any]] | None) -> None:
        self._close_bar()
        self._break_off()
