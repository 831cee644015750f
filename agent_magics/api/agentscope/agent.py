"""AgentScope's agents. A call is one turn of the engine, over a history made from the agent's memory."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from agent_magics import limits
from agent_magics.api.agentscope.formatter import FormatterBase, plain_turns
from agent_magics.api.agentscope.memory import InMemoryMemory
from agent_magics.api.agentscope.message import Msg, listed, msgs_of
from agent_magics.api.agentscope.model import ChatModelBase
from agent_magics.api.agentscope.tool import Toolkit
from agent_magics.api.alone import one_reply
from agent_magics.api.awaiting import in_turn
from agent_magics.api.session import ignore
from agent_magics.engine.agent import Agent, History, ReplyStep
from agent_magics.engine.doors.person import ask_person
from agent_magics.engine.stage import Stage, Turn, as_message
from agent_magics.errors import UsageError
from agent_magics.events import EXIT, Question
from agent_magics.messages import Message, Usage, message_of
from agent_magics.models.prompt import Style
from agent_magics.redaction import clean

Heard = Msg | Sequence[Msg] | None


def _history(msgs: Sequence[Msg], own_name: str) -> History:
    history = []
    for msg in msgs:
        for turn in plain_turns(msg):
            is_own = msg.name == own_name and msg.role == "assistant"
            heard = {"role": "assistant" if is_own else "user", "name": clean(msg.name)}
            history.append(turn if turn["role"] == "tool" else turn | heard)
    return history


class AgentBase:
    name = "agent"

    def __init__(self) -> None:
        self.hubs: list[Any] = []
        self._is_silent = False

    async def reply(self, *args: Any, **kwargs: Any) -> Msg:
        raise UsageError(f"{type(self).__name__} needs its own `async def reply`.")

    async def observe(self, msg: Heard) -> None:
        """Hears a message without answering it."""

    async def __call__(self, *args: Any, **kwargs: Any) -> Msg:
        reply = await self.reply(*args, **kwargs)
        for listener in self._listeners():
            await listener.observe(reply)
        return reply

    def _listeners(self) -> list[AgentBase]:
        members = (member for hub in self.hubs if hub.enable_auto_broadcast for member in hub.participants)
        return [member for member in dict.fromkeys(members) if member is not self]

    async def print(self, msg: Msg, last: bool = True) -> None:
        if last:
            await self._one_step(msg.name, lambda turn: as_message(msg.name, msg.get_text_content(), "custom"), [])

    async def _one_step(self, name: str, step: ReplyStep, history: History) -> Message | None:
        speaker = Agent(clean(name))
        speaker.steps = [step]
        return await in_turn(
            functools.partial(one_reply, Turn(speaker, None, history, Stage()), silent=self._is_silent)
        )

    def set_console_output_enabled(self, enabled: bool) -> None:
        self._is_silent = not enabled

    def disable_console_output(self) -> None:
        self._is_silent = True


class UserAgent(AgentBase):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    async def reply(self, msg: Heard = None, **unsupported: Any) -> Msg:
        """Answers `exit` on End chat, and where nobody is there."""
        ignore("UserAgent", unsupported)

        def ask(turn: Turn) -> Message:
            answer = ask_person(turn.agent, Question(turn.agent.name, f"Reply as {turn.agent.name}"), turn.history)
            is_replayed = answer is not None and answer.by == "recorded"
            return Message(
                turn.agent.name, answer.text if answer else EXIT, "human", origin="replayed" if is_replayed else "live"
            )

        said = await self._one_step(self.name, ask, _history(listed(msg), self.name))
        return Msg(self.name, (said.content or "") if said else EXIT, "user")


class ReActAgent(AgentBase):
    def __init__(
        self,
        name: str,
        sys_prompt: str,
        model: ChatModelBase,
        formatter: FormatterBase | None = None,
        toolkit: Toolkit | None = None,
        memory: InMemoryMemory | None = None,
        *,
        max_iters: int = limits.TOOL_ROUNDS,
        **unsupported: Any,
    ) -> None:
        if not isinstance(model, ChatModelBase):
            raise UsageError(f'model must be a chat model, such as OpenAIChatModel("NAME"), not {model!r:.60}.')
        ignore("ReActAgent", unsupported)
        super().__init__()
        self.name, self.sys_prompt, self.model, self.formatter = (name, sys_prompt, model, formatter or FormatterBase())
        self.toolkit, self.max_iters = toolkit or Toolkit(), max_iters
        self.memory = InMemoryMemory() if memory is None else memory
        self.usages: list[Usage] = []

    async def observe(self, msg: Heard) -> None:
        await self.memory.add(msg)

    async def reply(self, msg: Heard = None, structured_model: Any = None) -> Msg:
        await self.memory.add(msg)
        turn = self._turn(await self.memory.get_memory(), structured_model)
        try:
            said = await in_turn(functools.partial(one_reply, turn, silent=self._is_silent))
        finally:
            work = [message for entry in turn.history if (message := message_of(entry))]
            await self.memory.add([done for message in work for done in msgs_of(message)])
        if said is None:
            return Msg(self.name, "", "assistant", {"interrupted": True})
        reply = next(msgs_of(said))
        reply.metadata = said.metadata or None
        await self.memory.add(reply)
        return reply

    def _turn(self, remembered: Sequence[Msg], structured_model: Any) -> Turn:
        speaker = Agent(clean(self.name), self.sys_prompt)
        asked = {"tools": self.toolkit.get_json_schemas(), "response_format": structured_model}
        speaker.llm_config = {**self.model.llm_config, **asked}
        speaker.function_map = {name: tool.function for name, tool in self.toolkit.tools.items()}
        speaker.steps, speaker.own_tool_rounds, speaker.usages = (["model"], max(self.max_iters, 1), self.usages)
        has_company = any(msg.role == "assistant" and msg.name != self.name for msg in remembered)
        style: Style = "folded" if self.formatter.folds else "named" if has_company else "pair"
        members = [speaker, *(Agent(listener.name) for listener in self._listeners())]
        return Turn(speaker, None, _history(remembered, self.name), Stage(members, style))

    def state_dict(self) -> dict[str, Any]:
        return {"name": self.name, "_sys_prompt": self.sys_prompt, "memory": self.memory.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any], strict: bool = True) -> None:
        self.name, self.sys_prompt = state_dict["name"], state_dict["_sys_prompt"]
        self.memory.load_state_dict(state_dict["memory"])
