"""What a chat gives back."""

from __future__ import annotations

import copy
import functools
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent_magics.api import saving, tables
from agent_magics.api.calls import CallOptions, notebook_agents, opened
from agent_magics.api.session import notify, the_session
from agent_magics.api.usage import cost_of
from agent_magics.chat_log import ChatLog, StopReason
from agent_magics.display import frontend, words
from agent_magics.engine.agents.agent import Agent
from agent_magics.engine.agents.workspace import fetched_variables
from agent_magics.engine.chats.checkpoints import Checkpoint
from agent_magics.engine.chats.conversation import Conversation
from agent_magics.engine.chats.forks import Fork, run_fork
from agent_magics.engine.chats.participants import chat_like
from agent_magics.engine.runtime.context import RunContext, current_context
from agent_magics.errors import BudgetError, Stopped, UsageError, one_line
from agent_magics.events import Screen
from agent_magics.messages import Message, Reply, plain_text
from agent_magics.sandbox.workdir import WorkDir
from agent_magics.text_deltas import TextDelta, bases_first

if TYPE_CHECKING:
    import pandas


class ChatResult:
    """A chat that has run, however it ended. Magics put it in `last_chat`, and `load` and `recent` give more.

    Attributes:
        messages: Each `Message` of this call, those of nested chats too.
        summary: The last message, unless another summary was asked for.
        stop_reason: Why it ended, such as "max_turns", "stop_message" or "interrupted".
        error: The error's line, if it failed.
        answers: Everything that the person answered, for whichever agent.
        human_input: What the person answered for the opener.
        seconds: How long it took.
        forks: Its forks, in the order in which they were made.

    Example:
        >>> chat = ann.initiate_chat(bob, message="Hello.", max_turns=1)
        >>> chat.messages[1].content, chat.stop_reason
    """

    def __init__(self, log: ChatLog, checkpoint: Checkpoint | None = None, day: str | None = None) -> None:
        self.log, self.checkpoint, self.day = log, checkpoint, day
        self.chat_id: Any = None
        self.summary: Any = log.summary
        self.human_input: list[str] = log.human_input
        self.stop_reason: StopReason = log.stop_reason
        self.error: str | None = log.detail or None
        self.messages: list[Message] = log.messages
        self.answers: list[str] = [answer.text for answer in log.answers]
        self.seconds: float = log.seconds
        self.forks: list[ChatResult] = []

    @functools.cached_property
    def chat_history(self) -> list[dict[str, Any]]:
        """The opener's history, as dicts with "role" and "content", with any that was kept from earlier chats."""
        return [json.loads(item.json) for item in self.log.history]

    @property
    def cost(self) -> dict[str, Any]:
        """Tokens and dollars by model, with and without cached calls. An unknown price is None."""
        return cost_of(self.log.usages)

    @property
    def files(self) -> list[Path]:
        """The files that its code made. Those of a loaded chat are written to a temporary folder when asked for."""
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

    def _reply(self, index: int) -> tuple[Reply, TextDelta]:
        reply = self.messages[self._place(index)].reply
        if not (reply and reply.prompt):
            written = [place for place, other in enumerate(self.messages) if other.reply]
            raise UsageError(
                f"No model wrote message {index}, so it has no prompt. These have one: {one_line(written, 80)}."
            )
        if not reply.prompt.is_whole:
            raise UsageError(
                f"The start of message {index}'s prompt was recorded by an earlier cell, whose output is gone. "
                "Run the notebook again from the top, and save it."
            )
        return reply, reply.prompt

    def prompt(self, index: int) -> list[dict[str, Any]]:
        """The messages that the model was sent for one message.

        Args:
            index: The message's place in `messages`.
        """
        prompt: list[dict[str, Any]] = json.loads(self._reply(index)[1].text())
        return prompt

    def request(self, index: int) -> dict[str, Any]:
        """The whole request behind one message: its "messages", "tools", "schema" and "settings".

        A recording of format 1 holds only the messages and the model's name, so there "tools" and "schema" are None.

        Args:
            index: The message's place in `messages`.
        """
        reply, _ = self._reply(index)
        unknown = {"tools": None, "schema": None, "settings": {"model": reply.usage.model}}
        details = json.loads(reply.request.text()) if reply.request and reply.request.is_whole else unknown
        return {"messages": self.prompt(index), **details}

    def fork(self, index: int, message: str | None = None, *, agents: Sequence[Agent] | None = None) -> ChatResult:
        """The chat as it goes on when one message is changed. This result and its agents stay as they are.

        Args:
            index: The message's place in `messages`.
            message: What it says instead. With None it is drawn again, past the cache.
            agents: Agents with the same names, to go on with. A loaded chat needs them, unless the notebook has them.
        """
        return self._fork(index, message, agents, None)

    def _fork(
        self, index: int, message: str | None, agents: Sequence[Agent] | None, screen: Screen | None
    ) -> ChatResult:
        cut = self._place(index)
        if agents is not None and not all(isinstance(agent, Agent) for agent in agents):
            raise UsageError("agents must be a list of agents, as in fork(2, agents=[ann, bob]).")
        is_live = self.checkpoint and agents is None
        start = (
            self.checkpoint if self.checkpoint and is_live else chat_like(self.log, agents or notebook_agents(), notify)
        )
        fork = Fork(self.log, cut, plain_text(message), start)
        with collecting(CallOptions(screen=screen)) as collected:
            run_fork(collected.context, fork, collected.add)
        self.forks.append(collected.results[0])
        return self.forks[-1]

    def widget(self) -> Any:
        """The chat as ipywidgets, with Show prompt, Retry, and Edit and fork. Forks made there are added to `forks`."""
        return self._widget(0)

    def _widget(self, start: int) -> Any:
        from agent_magics.display.inspector import Inspector

        def fork(index: int, message: str | None, screen: Screen | None) -> tuple[str, Any]:
            new = self._fork(index, message, None, screen)
            return f"last_chat, or .forks[{len(self.forks) - 1}] of the chat above", new._widget(index)

        return Inspector(self.log, self.prompt, fork, the_session().settings).widget(start)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes the chat to a file, and gives its path.

        Args:
            path: Ends in `.json` (a recording), `.md`, `.html` or `.ipynb` (the generated code).
        """
        return saving.save([self._saved()], Path(path))

    def _saved(self) -> saving.Saved:
        return saving.Saved(self.log, self.day, self.checkpoint.workspaces if self.checkpoint else ())

    def to_dataframe(self) -> pandas.DataFrame:
        """A row for each message."""
        return tables.frame(tables.message_rows(self.log))

    def __getstate__(self) -> dict[str, Any]:
        """As data alone, like a loaded chat: the agents hold keys, functions and processes."""
        return {"_texts": bases_first(self.log.texts()), **vars(self), "checkpoint": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: value for name, value in state.items() if name != "_texts"})

    def __deepcopy__(self, memo: dict[int, Any]) -> ChatResult:
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(copy.deepcopy({**vars(self), "checkpoint": None}, memo), checkpoint=self.checkpoint)
        return twin

    def __copy__(self) -> ChatResult:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __repr__(self) -> str:
        count = words.counted(len(self.messages), "message")
        return f"<ChatResult {self.log.title}: {count}, {self.stop_reason}, summary={one_line(self.summary, 80)!r}>"


class ChatResults(list[ChatResult]):
    """A list of `ChatResult`, from a sequence, `--each`, `load` or `recent`.

    Example:
        >>> load("homework.ipynb").to_dataframe()
    """

    table: Any = None
    """The DataFrame that `--each` went through, whose index and columns `to_dataframe` keeps."""

    def to_dataframe(self) -> pandas.DataFrame:
        """A row for each chat."""
        return tables.chat_frame([result.log for result in self], self.table)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes all the chats to one file, and gives its path.

        Args:
            path: Ends in `.json` (a recording), `.md`, `.html` or `.ipynb` (the generated code).
        """
        return saving.save([result._saved() for result in self], Path(path))


class Collected:
    context: RunContext

    def __init__(self) -> None:
        self._started: list[tuple[Conversation, Any]] = []
        self.results = ChatResults()
        self.build: Callable[[], Iterable[ChatResult]] = self._of_started

    def add(self, conversation: Conversation, chat_id: Any = None) -> None:
        self._started.append((conversation, chat_id))

    def _of_started(self) -> Iterator[ChatResult]:
        for conversation, chat_id in self._started:
            if conversation.checkpoint:
                result = ChatResult(conversation.log, conversation.checkpoint)
                result.chat_id = chat_id
                yield result


@contextmanager
def collecting(options: CallOptions, *, many: bool = False) -> Iterator[Collected]:
    """Runs chats so that, however they end, their results are kept: in `last_chat`, and on any error raised."""
    outer = current_context()
    is_outermost = not (outer and outer.log)
    collected = Collected()

    def value() -> Any:
        return collected.results if many else collected.results[0] if collected.results else None

    def keep() -> None:
        collected.results[:] = collected.build()
        if is_outermost and (collected.results or many):
            for name in filter(None, ("last_chat", options.also_as)):
                frontend.publish(name, value())

    try:
        with opened(options, at_end=keep) as collected.context:
            yield collected
    except BaseException as error:
        vars(error)["result"] = value()
        if not (is_outermost and isinstance(error, Stopped | BudgetError) and (many or collected.results)):
            raise
