"""What a chat gives back."""

from __future__ import annotations

import copy
import functools
import itertools
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex, overload

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.workspace import fetched_variables
from agent_magics.api import saving, showing
from agent_magics.api.calls import CallOptions, collecting, notebook_agents
from agent_magics.api.checks import as_check, expecting_checks
from agent_magics.api.equipment import repository_folder
from agent_magics.api.items import Items, Row, items_of, own_copy
from agent_magics.api.reports import grouping, tables
from agent_magics.api.reports.disagreements import disagreements
from agent_magics.api.reports.report import Report
from agent_magics.api.usage import cost_of
from agent_magics.chats.chat import Chat
from agent_magics.chats.checkpoints import Checkpoint
from agent_magics.chats.conversation import Conversation
from agent_magics.chats.forks import Edit, Fork, run_fork
from agent_magics.chats.participants import chat_like
from agent_magics.core.chat_log import ChatLog, StopReason
from agent_magics.core.errors import EARLIER_CELL_GONE, UsageError, one_line
from agent_magics.core.events import Screen
from agent_magics.core.json_text import decode_arguments
from agent_magics.core.messages import Message
from agent_magics.core.outcomes import Scoring
from agent_magics.core.tables import is_missing, is_pandas
from agent_magics.core.text_deltas import bases_first
from agent_magics.core.trials import ITEM, VARIED_EQUIPMENT, Trial
from agent_magics.display import frontend, words
from agent_magics.sandbox.workdir import WorkDir

if TYPE_CHECKING:
    import pandas


class ToolCallResult(NamedTuple):
    name: str
    arguments: dict[str, Any] | str
    """The arguments that the tool ran with or, if the model garbled them, their text."""
    result: str | None
    """None if the chat ended before the call was answered."""
    is_error: bool


class Step(dict[str, str]):
    """One step of a plan. Its `text` and its `status` are both keys and attributes."""

    @property
    def text(self) -> str:
        return self["text"]

    @property
    def status(self) -> str:
        return self["status"]


def _decoded(arguments: str) -> dict[str, Any] | str:
    try:
        return decode_arguments(arguments)
    except ValueError:
        return arguments


def _trial_of(log: ChatLog) -> Trial:
    """A loaded chat's trial has no values, so its item comes from the stored columns."""
    if log.trial.values or not log.item:
        return log.trial
    columns = json.loads(log.item)
    return replace(log.trial, values={ITEM: columns[ITEM] if columns.keys() == {ITEM} else Row(columns)})


class ChatResult:
    """A chat that has run, however it ended. Magics put it in `last_chat`, and `load` and `recent` give more.

    Attributes:
        messages: Each `Message` of this call, those of nested chats too.
        summary: The last message, unless another summary was asked for.
        stop_reason: Why it ended, such as "max_turns", "stop_message" or "interrupted".
        error: The error's line if it failed, or the reason if a guard or a limit ended it.
        answers: Everything that the person answered, for whichever agent.
        human_input: What the person answered for the opener.
        seconds: How long it took, without its checks.
        forks: Its forks, in the order in which they were made.
        scores: What its checks gave, by their names.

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
        self.scores: dict[str, Any] = log.scores
        self.forks: list[ChatResult] = []

    @functools.cached_property
    def chat_history(self) -> list[dict[str, Any]]:
        """The opener's history, as dicts with "role" and "content", with any that was kept from earlier chats."""
        return [item.as_dict() for item in self.log.history]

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
    def tool_calls(self) -> list[ToolCallResult]:
        """Each call of a tool in order, with its `name`, `arguments`, `result` and `is_error`."""
        calls: list[ToolCallResult] = []
        waiting: dict[tuple[int, str], int] = {}
        for message in self.messages:
            for call in message.tool_calls:
                waiting[message.depth, call.id] = len(calls)
                calls.append(ToolCallResult(call.name, _decoded(call.arguments), None, False))
            for result in message.tool_results:
                if (place := waiting.pop((message.depth, result.call_id), None)) is not None:
                    arguments = _decoded(result.arguments) if result.arguments else calls[place].arguments
                    calls[place] = ToolCallResult(calls[place].name, arguments, result.content, result.is_error)
        return calls

    @property
    def plan(self) -> list[Step]:
        """The latest plan under `--plan`. Each step has a `text`, and a `status` of "todo", "doing" or "done"."""
        planning = [message for message in (*self.log.earlier_messages, *self.messages) if message.plan]
        latest = min(reversed(planning), key=lambda message: message.depth, default=None)  # a helper's comes second
        return [Step(text=step.text, status=step.status) for step in (latest.plan if latest else ())]

    @property
    def diff(self) -> str:
        """Under `--repo`, all changes to the copy, as a unified diff."""
        return "".join(change.diff for change in self.log.changes)

    @property
    def changed_tests(self) -> list[str]:
        """The files in the diff that are tests, or that set up how tests run."""
        return [change.path for change in self.log.changes if change.is_test]

    def apply(self, folder: str | os.PathLike[str] | None = None) -> list[str]:
        """Writes the changes of the diff, all or none, and gives the files' names. It refuses a file that has changed.

        Args:
            folder: The repository. By default the one that `--repo` named, which a loaded chat doesn't know.
        """
        from agent_magics.sandbox.repo.applying import apply

        if not (changes := self.log.changes):
            return []
        if not (target := repository_folder(folder) if folder else self.log.repository):
            raise UsageError('A loaded chat doesn\'t say where its repository is. Name that, as in apply("project").')
        return apply(target, changes)

    @property
    def item(self) -> Any:
        """Its item under `--each`, or else None."""
        return own_copy(_trial_of(self.log).values.get(ITEM))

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
        """The messages that the model was sent for one message.

        Args:
            index: The message's place in `messages`.
        """
        prompt: list[dict[str, Any]] = self.request(index)["messages"]
        return prompt

    def request(self, index: int) -> dict[str, Any]:
        """The whole request behind one message: its "messages", "tools", "schema" and "settings".

        A recording of format 1 holds only the messages and the model's name, so there "tools" and "schema" are None.

        Args:
            index: The message's place in `messages`.
        """
        reply = self.messages[self._place(index)].reply
        if not (reply and reply.prompt):
            written = [place for place, other in enumerate(self.messages) if other.reply]
            raise UsageError(
                f"No model wrote message {index}, so it has no prompt. These have one: {one_line(written, 80)}."
            )
        if (request := reply.whole_request()) is None:
            raise UsageError(EARLIER_CELL_GONE)
        return request

    def fork(
        self,
        index: int,
        message: str | None = None,
        *,
        agents: Sequence[BaseAgent] | None = None,
        arguments: Sequence[str | Mapping[str, Any]] | None = None,
        results: Sequence[str] | None = None,
    ) -> ChatResult:
        """The chat as it goes on when one message is changed. This result and its agents stay as they are.

        Args:
            index: The message's place in `messages`.
            message: What it says instead. If nothing is changed, it is written anew, past the cache.
            agents: Agents with the same names, to go on with. A loaded chat needs them, unless the notebook has them.
            arguments: New arguments for each of its tool calls, as dicts or JSON.
            results: A new text for each of its tool results.
        """
        edit = Edit.checked(self.messages[self._place(index)], message, arguments, results)
        return self._fork(index, edit, agents, None)

    def _fork(
        self, index: int, edit: Edit | None, agents: Sequence[BaseAgent] | None, screen: Screen | None
    ) -> ChatResult:
        if agents is not None and not all(isinstance(agent, BaseAgent) for agent in agents):
            raise UsageError("agents must be a list of agents, as in fork(2, agents=[ann, bob]).")
        started: list[Conversation] = []

        def keep() -> ChatResult | None:
            self.forks += (made := ChatResults._of(started))
            return made[0] if made else None

        with collecting(CallOptions(screen=screen), keep) as context:
            checkpoint = self.checkpoint if agents is None else None
            start = checkpoint or self._chat_with(agents or notebook_agents(), context.run.notice)
            run_fork(context, Fork(self.log, self._place(index), edit, start, _trial_of(self.log)), started.append)
        return self.forks[-1]

    def _chat_with(self, agents: Sequence[BaseAgent], notice: Callable[[str], None]) -> Chat:
        """This chat with today's agents, scored by the notebook's checks of the same names."""
        chat, variables = chat_like(self.log, agents, notice), frontend.shell().user_ns if frontend.shell() else {}
        known = variables | {agent.name: agent for agent in agents}
        expected = self.log.setup.expected if self.log.setup else ()
        checks = expecting_checks(expected)
        names = [name for name in (self.log.setup.checks if self.log.setup else ()) if name not in checks]
        if varied := [name for name in self.log.trial.labels if name.endswith(VARIED_EQUIPMENT)]:
            notice(f"A recording holds no functions, so this fork has the agent's own, and not those of {varied[0]}.")
        if missing := [name for name in names if name not in known]:
            notice(f"The notebook has no {', '.join(missing)}, so this fork lacks that score. Define it first.")
        checks |= {one: as_check(one, known[one], ChatResult) for one in names if one in known}
        return replace(chat, checks=checks, expected=expected)

    def widget(self) -> Any:
        """The inspector: the messages with their requests, forks and calls. Forks made there are added to `forks`."""
        return showing.inspector([self], _save)

    def show(self) -> None:
        """Shows its cards in this cell, and stores its recording there."""
        showing.show_again([self.log])

    def to_cell(self) -> None:
        """Puts the code that worked into a new cell below this one, and doesn't run it."""
        showing.code_to_new_cell([self.log])

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes the chat and its forks to a file, and gives its path.

        Args:
            path: Ends in `.json` (a recording), `.md`, `.html` or `.ipynb` (with cells for the code that worked).
        """
        return saving.save([self._saved()], Path(path))

    def _saved(self) -> saving.Saved:
        return saving.Saved(
            self.log,
            self.day,
            self.checkpoint.workspaces if self.checkpoint else (),
            [fork._saved() for fork in self.forks],
        )

    def to_dataframe(self) -> pandas.DataFrame:
        """A row for each message."""
        return tables.frame(tables.message_rows(self.log))

    def __getstate__(self) -> dict[str, Any]:
        """Pickles only data, like a loaded chat, since the agents hold keys, functions and processes."""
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
    """A list of `ChatResult`, from a sequence, a batch, `load` or `recent`.

    Example:
        >>> load("homework.ipynb").to_dataframe()
    """

    @property
    def table(self) -> Any:
        """The DataFrame that `--each` went through, if it was pandas'."""
        source = self[0].log.trial.table if self else None
        return source.live if source and is_pandas(source.live) else None

    @property
    def failures(self) -> ChatResults:
        """The chats that failed, or didn't pass one of their checks. One that was not run is neither."""
        scoring = Scoring([result.log for result in self])
        return ChatResults(result for result in self if scoring.is_failure(result.log))

    def report(self, by: str | Sequence[str] | None = None, *, baseline: Any = None) -> Report:
        """Shows a table and a plot of the checks, with 95% intervals. The table is in the report's `table`.

        Args:
            by: The columns of `to_dataframe()` whose values make the groups. By default, all that were varied.
            baseline: One group's value, or a tuple of its values. Each other group is compared with it, item by item.
        """
        return Report([result.log for result in self], self.failures, by, baseline)

    def disagreements(self, by: str | Sequence[str] | None = None) -> pandas.DataFrame:
        """A row for each item on which the versions differ, with each version's answer and scores.

        Args:
            by: The columns of `to_dataframe()` whose values make the versions. By default, all that were varied.
        """
        return disagreements([result.log for result in self], by)

    @overload
    def __getitem__(self, index: SupportsIndex) -> ChatResult: ...
    @overload
    def __getitem__(self, index: slice | Sequence[bool]) -> ChatResults: ...
    def __getitem__(self, index: Any) -> ChatResult | ChatResults:
        if isinstance(index, slice):
            return ChatResults(super().__getitem__(index))
        is_mask = isinstance(index, Iterable) and getattr(index, "ndim", None) != 0
        return self._where(index) if is_mask else super().__getitem__(index)

    def _where(self, mask: Any) -> ChatResults:
        marks = [False if is_missing(mark) else mark for mark in mask]
        if len(marks) != len(self) or any(type(mark).__name__ not in ("bool", "bool_") for mark in marks):
            raise UsageError(f"A selection needs True or False for each of the {len(self):,} chats, in their order.")
        labels = list(self.to_dataframe().index) if is_pandas(mask) else []
        places = list(range(len(self)))
        if labels and list(mask.index) not in (labels, labels if set(labels) == set(places) else places):
            raise UsageError(
                "That selection is in another order than the chats. Make it from to_dataframe(), unsorted."
            )
        return ChatResults(itertools.compress(self, marks))

    def __add__(self, other: list[ChatResult]) -> ChatResults:  # type: ignore[override]
        return ChatResults([*self, *other])

    def copy(self) -> ChatResults:
        """Another list of the same results."""
        return ChatResults(self)

    @classmethod
    def _of(cls, conversations: Iterable[Conversation]) -> ChatResults:
        return cls(ChatResult(one.log, one.checkpoint) for one in conversations if one.checkpoint)

    def widget(self) -> Any:
        """The inspector, with a list from which to choose the chat."""
        return showing.inspector(self, _save)

    def show(self) -> None:
        """Shows the cards of all the chats in this cell, and stores their recording there."""
        showing.show_again([result.log for result in self])

    def to_cell(self) -> None:
        """Puts the code that worked into a new cell below this one, and doesn't run it."""
        showing.code_to_new_cell([result.log for result in self])

    def to_dataframe(self) -> pandas.DataFrame:
        """A row for each chat: its item, varied values, structured reply, scores and figures."""
        return tables.chat_frame([result.log for result in self]).table

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes all the chats to one file, and gives its path.

        Args:
            path: Ends in `.json` (a recording), `.md`, `.html` or `.ipynb` (with cells for the code that worked).
        """
        return saving.save([result._saved() for result in self], Path(path))


def items_in(source: Any, limit: int | None) -> Items:
    """What `--each` goes through. Results stand for their items, each of which counts once."""
    if not (isinstance(source, list) and source and all(isinstance(one, ChatResult) for one in source)):
        return items_of(source, limit)
    if not all(result.log.item for result in source):
        raise UsageError("--each goes through the items of results, and these have none. Give it a list or a table.")
    item_of = grouping.items([result.log for result in source])
    distinct = list({item_of[result.log.id]: result for result in source}.values())
    if ChatResults(distinct).table is not None and all(isinstance(result.item, Row) for result in distinct):
        return items_of(tables.item_frame([result.log for result in distinct]), limit)  # with its index and types
    return items_of([result.item for result in distinct], limit)


def _save(results: Sequence[ChatResult], name: str) -> Path:
    return ChatResults(results).save(name)
