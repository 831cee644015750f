"""AgentScope's agents. A call is one turn of the engine, over a history made from the agent's memory."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from agent_magics import limits
from agent_magics.api.agentscope.formatter import FormatterBase, plain_turns
from agent_magics.api.agentscope.memory import InMemoryMemory
from agent_magics.api.agentscope.message import Msg, blocks_of, listed, msgs_of
from agent_magics.api.agentscope.model import ChatModelBase, ScriptedChatModel
from agent_magics.api.agentscope.tool import Toolkit
from agent_magics.api.async_bridge import in_turn
from agent_magics.api.autogen.dicts import as_item
from agent_magics.api.session import ignore
from agent_magics.api.single_reply import reply_once
from agent_magics.content import read_content
from agent_magics.engine.agents.agent import Agent, ReplyStep
from agent_magics.engine.doors.person import ask_person
from agent_magics.engine.turns.turn import ChatRules, Turn
from agent_magics.errors import UsageError
from agent_magics.events import EXIT, Question
from agent_magics.history import History
from agent_magics.messages import NOTHING_ATTACHED, Message, Usage
from agent_magics.models.prompt import Style
from agent_magics.models.scripted import ScriptedModel
from agent_magics.redaction import clean

Heard = Msg | Sequence[Msg] | None


def _history(msgs: Sequence[Msg], own_name: str) -> History:
    items = []
    for msg in msgs:
        is_own = msg.name == own_name and msg.role == "assistant"
        heard = {"role": "assistant" if is_own else "user", "name": clean(msg.name)}
        items += [as_item(turn) for turn in plain_turns(msg, heard)]
    return History(items)


class AgentBase:
    """The base of AgentScope's agents. Await a call of one to get its reply. A subclass defines `reply`.

    Example:
        >>> class Echo(AgentBase):
        ...     async def reply(self, msg):
        ...         return Msg("echo", msg.content, "assistant")
    """

    name = "agent"

    def __init__(self) -> None:
        self.hubs: list[Any] = []
        self._is_silent = False

    async def reply(self, *args: Any, **kwargs: Any) -> Msg:
        """Its answer. A subclass defines this, with whatever arguments it likes."""
        raise UsageError(f"{type(self).__name__} needs its own `async def reply`.")

    async def observe(self, msg: Heard) -> None:
        """Hears a message without answering it.

        Args:
            msg: One message, or several.
        """

    async def __call__(self, *args: Any, **kwargs: Any) -> Msg:
        reply = await self.reply(*args, **kwargs)
        for listener in self._listeners():
            await listener.observe(reply)
        return reply

    def _listeners(self) -> list[AgentBase]:
        members = (member for hub in self.hubs if hub.enable_auto_broadcast for member in hub.participants)
        return [member for member in dict.fromkeys(members) if member is not self]

    async def print(self, msg: Msg, last: bool = True) -> None:
        """Shows a message as a card.

        Args:
            msg: The message.
            last: False for a piece of a message that is still arriving, which isn't shown.
        """
        if last:
            content = read_content(msg.get_content_blocks(("text", "image")))
            said = Message(clean(msg.name), source="custom", parts=content)
            await self._one_step(msg.name, lambda turn: said, History())

    async def _one_step(self, name: str, step: ReplyStep, history: History) -> Message | None:
        return await in_turn(functools.partial(reply_once, Agent(clean(name)), history, [step], silent=self._is_silent))

    def set_console_output_enabled(self, enabled: bool) -> None:
        """Turns its cards on or off.

        Args:
            enabled: Whether its messages are shown.
        """
        self._is_silent = not enabled

    def disable_console_output(self) -> None:
        """Stops showing its messages."""
        self._is_silent = True


class UserAgent(AgentBase):
    """The person, as one of AgentScope's agents.

    Args:
        name: Their name in the conversation.

    Example:
        >>> msg = await UserAgent("me")(None)
    """

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    async def reply(self, msg: Heard = None, **unsupported: Any) -> Msg:
        """Asks the person. The answer is `exit` on End chat, and where nobody is there.

        Args:
            msg: What they are answering.
        """
        ignore("UserAgent", unsupported)

        def ask(turn: Turn) -> Message:
            question = Question(turn.agent.name, f"Reply as {turn.agent.name}")
            answer = ask_person(turn.context, turn.agent, question, turn.history.items)
            is_replayed = answer is not None and answer.by == "recorded"
            return Message(
                turn.agent.name, answer.text if answer else EXIT, "human", origin="replayed" if is_replayed else "live"
            ).with_added(*answer.attached if answer else NOTHING_ATTACHED)

        said = await self._one_step(self.name, ask, _history(listed(msg), self.name))
        if said and said.pictures:
            return Msg(self.name, blocks_of(said), "user")
        return Msg(self.name, (said.content or "") if said else EXIT, "user")


class ReActAgent(AgentBase):
    """An agent whose model answers from its memory, and may call tools first.

    Args:
        name: Its name in the conversation.
        sys_prompt: What its model is told first.
        model: A chat model, such as `OpenAIChatModel("NAME")`, or a `ScriptedModel`.
        formatter: A multi-agent formatter folds the history into one message, with each speaker's name.
        toolkit: The tools that it may call, and runs itself.
        memory: What it remembers. By default, a new `InMemoryMemory`.
        max_iters: The most rounds of tool calls in one reply.

    Example:
        >>> friday = ReActAgent("Friday", "Be brief.", OpenAIChatModel("gpt-6-luna"))
        >>> reply = await friday(Msg("me", "Hello.", "user"))
    """

    def __init__(
        self,
        name: str,
        sys_prompt: str,
        model: ChatModelBase | ScriptedModel,
        formatter: FormatterBase | None = None,
        toolkit: Toolkit | None = None,
        memory: InMemoryMemory | None = None,
        *,
        max_iters: int = limits.TOOL_ROUNDS,
        **unsupported: Any,
    ) -> None:
        model = ScriptedChatModel(model) if isinstance(model, ScriptedModel) else model
        if not isinstance(model, ChatModelBase):
            raise UsageError(f'model must be a chat model, such as OpenAIChatModel("NAME"), not {model!r:.60}.')
        ignore("ReActAgent", unsupported)
        super().__init__()
        self.name, self.sys_prompt, self.model, self.formatter = (name, sys_prompt, model, formatter or FormatterBase())
        self.toolkit, self.max_iters = toolkit or Toolkit(), max_iters
        self.memory = InMemoryMemory() if memory is None else memory
        self._lasting = Agent(clean(name))
        self.usages: list[Usage] = self._lasting.usages

    async def observe(self, msg: Heard) -> None:
        await self.memory.add(msg)

    async def reply(self, msg: Heard = None, structured_model: Any = None) -> Msg:
        """Answers, and remembers both the message and the answer.

        Args:
            msg: One message or several to hear first. None answers what it remembers.
            structured_model: A pydantic model that the answer must fit. Its fields are in the answer's `metadata`.
        """
        await self.memory.add(msg)
        remembered = await self.memory.get_memory()
        speaker, history = self._speaker(structured_model), _history(remembered, self.name)
        rules, known = self._rules(speaker, remembered), len(history.items)
        try:
            said = await in_turn(lambda: reply_once(speaker, history, ["model"], rules=rules, silent=self._is_silent))
        finally:
            await self.memory.add([done for item in history.items[known:] for done in msgs_of(item.message)])
        if said is None:
            return Msg(self.name, "", "assistant", {"interrupted": True})
        reply = next(msgs_of(said))
        reply.metadata = said.metadata or None
        await self.memory.add(reply)
        return reply

    def _speaker(self, structured_model: Any) -> Agent:
        model = self.model.model_settings().with_options(response_format=structured_model)
        speaker = self._lasting.for_one_call(clean(self.name), self.sys_prompt, model)
        speaker.toolsets, speaker.own_tool_rounds, speaker.usages = (
            [self.toolkit.as_toolset()],
            max(self.max_iters, 1),
            self.usages,
        )
        return speaker

    def _rules(self, speaker: Agent, remembered: Sequence[Msg]) -> ChatRules:
        has_company = any(msg.role == "assistant" and msg.name != self.name for msg in remembered)
        style: Style = "folded" if self.formatter.folds else "named" if has_company else "pair"
        return ChatRules([speaker, *(Agent(listener.name) for listener in self._listeners())], style)

    def state_dict(self) -> dict[str, Any]:
        """Its name, system prompt and memory, as plain data."""
        return {"name": self.name, "_sys_prompt": self.sys_prompt, "memory": self.memory.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any], strict: bool = True) -> None:
        """Takes on a saved state.

        Args:
            state_dict: What `state_dict()` gave.
            strict: Has no effect.
        """
        self.name, self.sys_prompt = state_dict["name"], state_dict["_sys_prompt"]
        self.memory.load_state_dict(state_dict["memory"])
