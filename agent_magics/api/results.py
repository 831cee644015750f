"""What a chat gives back."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent_magics.api import saving, tables
from agent_magics.api.session import opened
from agent_magics.display import frontend, words
from agent_magics.engine.conversation import Conversation
from agent_magics.engine.forks import run_fork
from agent_magics.engine.run import here_if_any
from agent_magics.engine.stage import text_of
from agent_magics.engine.workspace import fetched_variables
from agent_magics.errors import BudgetError, Stopped, UsageError, one_line
from agent_magics.messages import ChatLog, Message, StopReason, Usage, paid, total_cost
from agent_magics.sandbox.workdir import WorkDir

if TYPE_CHECKING:
    import pandas


def usage_by_model(usages: Sequence[Usage]) -> dict[str, Any]:
    summary: dict[str, Any] = {"total_cost": total_cost(list(usages))}
    for model in dict.fromkeys(usage.model for usage in usages):
        own = [usage for usage in usages if usage.model == model]
        prompt, completion = (sum(usage.prompt_tokens for usage in own), sum(usage.completion_tokens for usage in own))
        tokens = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
        summary[model] = {"cost": total_cost(own), **tokens}
    return summary


def cost_of(usages: Sequence[Usage]) -> dict[str, Any]:
    return {
        "usage_including_cached_inference": usage_by_model(usages),
        "usage_excluding_cached_inference": usage_by_model(paid(list(usages))),
    }


class ChatResult:
    def __init__(self, log: ChatLog, conversation: Conversation | None = None, day: str | None = None) -> None:
        self.log, self.conversation, self.day = log, conversation, day
        self.chat_id: Any = None
        self.chat_history: list[dict[str, Any]] = log.history
        self.summary: Any = log.summary
        self.human_input: list[str] = log.human_input
        self.stop_reason: StopReason = log.stop_reason
        self.error: str | None = log.detail or None
        self.messages: list[Message] = log.messages
        self.forks: list[ChatResult] = []

    @property
    def cost(self) -> dict[str, Any]:
        return cost_of(self.log.usages)

    @property
    def files(self) -> list[Path]:
        """Those of a loaded chat are written to a temporary folder when first asked for."""
        log = self.log
        if unplaced := [file for file in log.files if file.name not in log.folders and file.data is not None]:
            folder = WorkDir()
            log.folders |= {file.name: folder.path for file in unplaced if folder.restore(file.name, file.data or b"")}
        paths = [log.folders[file.name] / file.name for file in log.files if file.name in log.folders]
        # Later code may have put a link in a file's place.
        return [path for path in paths if path.is_file() and path.resolve() == path]

    @property
    def variables(self) -> dict[str, Any]:
        """What `--get` asked for."""
        return fetched_variables(self.log)[0]

    def _place(self, index: int) -> int:
        count = len(self.messages)
        if not hasattr(index, "__index__") or not -count <= index < count:
            raise UsageError(f"There is no message {index!r:.40}: this chat has {count}, numbered from 0.")
        return int(index) % count

    def prompt(self, index: int) -> list[dict[str, Any]]:
        """Exactly the messages that were sent to the model for `messages[index]`."""
        message = self.messages[self._place(index)]
        if not (message.reply and message.reply.prompt):
            written = [place for place, other in enumerate(self.messages) if other.reply]
            raise UsageError(
                f"No model wrote message {index}, so it has no prompt. These have one: {one_line(written, 80)}."
            )
        prompt: list[dict[str, Any]] = json.loads(message.reply.prompt.text())
        return prompt

    def fork(self, index: int, message: str | None = None) -> ChatResult:
        """The chat as it goes when message `index` is replaced or, with no `message`, drawn again."""
        return self._fork(index, message, None)

    def _fork(self, index: int, message: str | None, screen: frontend.Frontend | None) -> ChatResult:
        cut, replacement = self._place(index), text_of(message)
        if self.conversation is None:
            raise UsageError("A loaded chat has no agents to go on with. Replay it with %agent_replay, then fork that.")
        with collecting(screen=screen) as collected:
            run_fork(self.conversation, cut, replacement, collected.add)
        self.forks.append(collected.results[0])
        return self.forks[-1]

    def widget(self) -> Any:
        """The chat as ipywidgets. Forks made by its buttons are added to `forks`."""
        return self._widget(0)

    def _widget(self, start: int) -> Any:
        from agent_magics.display.inspector import chat_widget

        def fork(index: int, message: str | None, screen: frontend.Frontend | None) -> tuple[str, Any]:
            new = self._fork(index, message, screen)
            return f"last_chat, or .forks[{len(self.forks) - 1}] of the chat above", new._widget(index)

        return chat_widget(self.log, self.prompt, fork if self.conversation else None, start)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes `.json` (a recording), `.md`, `.html` or `.ipynb` (the generated code)."""
        return saving.save([self], Path(path))

    def to_dataframe(self) -> pandas.DataFrame:
        """A row for each message."""
        return tables.frame(tables.message_rows(self.log))

    def __repr__(self) -> str:
        count = words.counted(len(self.messages), "message")
        return f"<ChatResult {self.log.title}: {count}, {self.stop_reason}, summary={one_line(self.summary, 80)!r}>"


class ChatResults(list[ChatResult]):
    """The results of a sequence, of `--each`, or of `load`."""

    table: Any = None
    """The DataFrame that `--each` went through, whose index and columns `to_dataframe` keeps."""

    def to_dataframe(self) -> pandas.DataFrame:
        """A row for each chat."""
        return tables.chat_frame([result.log for result in self], self.table)

    def save(self, path: str | os.PathLike[str]) -> Path:
        return saving.save(self, Path(path))


def load(path: str | os.PathLike[str]) -> ChatResults:
    """The chats in a saved notebook or a `.json` recording."""
    from agent_magics.recording.reading import read

    return ChatResults(ChatResult(log, day=recording.day) for recording in read(path) for log in recording.logs)


class Collected:
    def __init__(self) -> None:
        self.conversations: list[Conversation] = []
        self.results = ChatResults()
        self.build: Callable[[], Iterable[ChatResult]] = lambda: (
            ChatResult(conversation.log, conversation) for conversation in self.conversations if conversation.has_begun
        )

    def add(self, conversation: Conversation) -> None:
        self.conversations.append(conversation)


@contextmanager
def collecting(*, many: bool = False, also_as: str | None = None, **run_options: Any) -> Iterator[Collected]:
    """Runs chats so that, however they end, their results are kept: in `last_chat`, and on any error raised."""
    outer = here_if_any()
    is_outermost = not (outer and outer.log)
    collected = Collected()

    def keep() -> Any:
        collected.results[:] = collected.build()
        value = collected.results if many else collected.results[0] if collected.results else None
        if is_outermost and (collected.results or many):
            for name in filter(None, ("last_chat", also_as)):
                frontend.publish(name, value)
        return value

    try:
        with opened(**run_options):
            yield collected
    except BaseException as error:
        vars(error)["result"] = keep()
        if not (is_outermost and isinstance(error, Stopped | BudgetError)):
            raise
    else:
        keep()
