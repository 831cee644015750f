"""The conversation that each question adds to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.code_options import CodeOptions
from agent_magics.agents.group import group_of
from agent_magics.agents.turns.compaction import as_last_compacted
from agent_magics.api import equipment
from agent_magics.api.agent import Agent
from agent_magics.api.ask import description
from agent_magics.api.ask.asker import Asker
from agent_magics.api.ask.secrets import Secrets
from agent_magics.api.calls import CallOptions
from agent_magics.api.chats import run_chat
from agent_magics.api.results import ChatResult
from agent_magics.api.session import notify, the_session
from agent_magics.chats.chat import Chat
from agent_magics.chats.sequence import QueuedChat
from agent_magics.core.errors import UsageError, suggestion
from agent_magics.core.events import YOU
from agent_magics.core.messages import NOTEBOOK, NOTHING_ATTACHED, Attached, Carried, Message
from agent_magics.core.parts import Picture, Text
from agent_magics.display import frontend
from agent_magics.runtime.oversight import Oversight
from agent_magics.tools.search import attachments

_MOST_RUNS = 6


@dataclass
class NotebookConversation:
    shell: Any
    built_in: BaseAgent = field(default_factory=lambda: Agent("assistant"))
    error: description.CellError | None = None
    """The notebook's last error. It is kept here, since a question that fails takes its place in Python."""
    latest: ChatResult | None = None
    secrets: Secrets = field(default_factory=Secrets)

    def __post_init__(self) -> None:
        self.agent, self.asker = self.built_in, Asker(self.shell, self.secrets)

    @classmethod
    def current(cls) -> NotebookConversation:
        session, shell = the_session(), frontend.shell()
        if not shell:
            raise UsageError("ask is about a notebook, and this is a script. Use initiate_chat, with share=.")
        found: NotebookConversation = session.notebook or cls(shell)
        session.notebook, found.error = found, description.last_error(shell) or found.error
        return found

    def start_anew(self) -> None:
        self.agent.state.histories.pop(self.asker, None)
        self.agent, self.asker, self.latest = self.built_in, Asker(self.shell, self.secrets), None

    def chat(self, agent: BaseAgent | None, names: Sequence[str], *, is_new: bool) -> Chat:
        """The next question's chat, which has no opening yet."""
        variables = description.variables_of(self.shell)
        for name in (name for name in names if name not in variables):
            raise UsageError(f"--with: there is no variable named {name!r:.60}.{suggestion(str(name), variables)}")
        if agent and (not isinstance(agent, BaseAgent) or group_of(agent) or not agent.model_settings()):
            raise UsageError(f"Only an agent with a model can be asked, not {agent!r:.60}.")
        if agent and agent.code and agent.code.get:
            raise UsageError(f"{agent.name} has --get, and asking never changes the notebook. Use %%initiate_chat.")
        if is_new:
            self.start_anew()
        if agent and agent is not self.agent:
            self._hand_over(agent)
        asker, options = self.asker, self.agent.code or CodeOptions(fresh_dir=True)
        asker.code = replace(options, stateful=False, last_n_messages=1, is_for_notebook=True)
        asker.oversight = Oversight(self.agent.oversight.guards)
        return Chat(asker, self.agent, "ask", 2 * _MOST_RUNS + 2, clear_history=False)

    def _hand_over(self, agent: BaseAgent) -> None:
        """Another agent goes on with the conversation so far."""
        agent.state.histories[self.asker].replace(self.agent.state.histories[self.asker].items)
        self.asker.state.histories[agent].replace(self.asker.state.histories[self.agent].items)
        self.agent = agent

    def run(
        self,
        chat: Chat,
        question: Sequence[Text | Picture],
        names: Sequence[str],
        attached: Attached,
        options: CallOptions,
    ) -> ChatResult:
        self.asker.allow(names, len(self.asker.state.histories[self.agent].items))
        typed = "".join(part.text for part in question if isinstance(part, Text))
        with self.secrets.hidden(description.variables_of(self.shell), typed):
            opening = self._opening(question, attached)
            self.latest = run_chat(QueuedChat(lambda *_: replace(chat, opening=opening)), options)
        return self.latest

    def _opening(self, question: Sequence[Text | Picture], attached: Attached) -> Message:
        """The question, with what the model hasn't been told yet."""
        asked, cell = Message(YOU, parts=tuple(question)), frontend.current_cell()
        events, variables = description.sections(self.shell, self.error, asked.own_text, cell.source if cell else "")
        heard = (item.message for item in as_last_compacted(self.agent, self.agent.state.histories[self.asker].items))
        told = [one.text for message in heard for one in message.carried if one.source == NOTEBOOK]
        latest = next((text for text in reversed(told) if description.VARIABLES in text), "")
        new = [one for one in events if not any(one.text in text for text in told)]
        new += [] if latest.endswith(variables.text) else [variables]
        if not new:
            return asked.with_added(*attached)
        opening = asked.with_added(
            attached.pictures, (*attached.documents, Carried(NOTEBOOK, "\n\n".join(one.text for one in new)))
        )
        key = "\n".join([*(one.text for one in attached.documents), *(one.key for one in new)])
        *own, added = opening.parts
        assert isinstance(added, Text)
        return replace(opening, parts=(*own, Text(added.text, key)))


def ask(
    question: str,
    agent: BaseAgent | None = None,
    *,
    with_: str | Sequence[str] = (),
    new: bool = False,
    to_cell: bool = False,
    attach: Any = None,
    fresh: bool = False,
) -> ChatResult:
    """Asks about this notebook, as `%%ask` does, and adds to the same conversation.

    Args:
        question: The question. The model's code may use copies of the variables that it has in backticks.
        agent: Who answers. By default, whoever answered last, or else a built-in assistant.
        with_: The names of more variables that the code may use.
        new: Whether to start a new conversation.
        to_cell: Whether to put the answer's code into a new cell.
        attach: Files to send with the question.
        fresh: Whether to skip the cache and any replay.

    Example:
        >>> ask("What is the mean of `marks`?")
    """
    conversation = NotebookConversation.current()
    if not (isinstance(question, str) and question.strip()):
        raise UsageError(f"ask needs a question, as text, not {question!r:.60}.")
    attached = attachments.from_paths(attach, notify) if attach else NOTHING_ATTACHED
    chat = conversation.chat(agent, names := equipment.listed(with_), is_new=new)
    result = conversation.run(chat, [Text(question)], names, attached, CallOptions(fresh=fresh))
    if to_cell:
        result.to_cell()
    return result
