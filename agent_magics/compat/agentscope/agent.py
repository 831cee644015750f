"""AgentScope's agents: one that calls tools, and the person.

A ReActAgent's reply is one turn of the engine, over a history made from its memory. The caller's event loop stands
still during a turn. So where users' code must run between the model and the tools, each of those is a turn of its own.
"""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from agent_magics.agents.agent import BaseAgent, BuiltInStep, ReplyStep
from agent_magics.agents.effects.person import ask_person
from agent_magics.agents.turns.model_step import model_step
from agent_magics.agents.turns.turn import ChatRules, Turn
from agent_magics.api.agent import Agent
from agent_magics.api.async_bridge import in_turn
from agent_magics.api.calls import current_cell_run
from agent_magics.api.resume import is_rerun_of
from agent_magics.api.session import ignore
from agent_magics.api.single_reply import reply_once
from agent_magics.compat.agentscope import compression
from agent_magics.compat.agentscope.agent_base import AgentBase, Heard, NothingSaid
from agent_magics.compat.agentscope.formatter import FormatterBase
from agent_magics.compat.agentscope.histories import ReplyState, history_of, under_way
from agent_magics.compat.agentscope.memory import InMemoryMemory
from agent_magics.compat.agentscope.message import Block, Msg, blocks_of, listed, msgs_of
from agent_magics.compat.agentscope.model import ChatModelBase, as_tool_choice
from agent_magics.compat.agentscope.modules import refusal
from agent_magics.compat.agentscope.toolkit import BASIC, Toolkit
from agent_magics.compat.agentscope.toolkit_effects import equip
from agent_magics.core import limits
from agent_magics.core.errors import UsageError
from agent_magics.core.events import EXIT, Question
from agent_magics.core.history import History, HistoryItem
from agent_magics.core.messages import NOTHING_ATTACHED, SCRIPTED, Compaction, Message, Usage
from agent_magics.core.redaction import clean
from agent_magics.models.prompt import Style
from agent_magics.models.scripted import ScriptedModel
from agent_magics.runtime.session import CellRun

if TYPE_CHECKING:
    from agent_magics.compat.agentscope.plan import PlanNotebook

__all__ = ["AgentBase", "ReActAgent", "ReActAgentBase", "UserAgent"]
_PLAN_GROUP = "plan_related"
_NATIVE_OPTIONS = ("confirm", "recorded", "guard", "guard_input", "guard_tool", "share", "files", "work_dir", "network")


class ReActAgentBase(AgentBase):
    """The base of agents that reason and act in turn. It has hooks for `_reasoning` and `_acting` too."""

    _hooked_methods: ClassVar[tuple[str, ...]] = (*AgentBase._hooked_methods, "_reasoning", "_acting")

    async def _reasoning(self, *args: Any, **kwargs: Any) -> Any:
        raise UsageError(f"{type(self).__name__} needs its own `async def _reasoning`.")

    async def _acting(self, *args: Any, **kwargs: Any) -> Any:
        raise UsageError(f"{type(self).__name__} needs its own `async def _acting`.")


class ReActAgent(ReActAgentBase):
    """An agent whose model answers from its memory, and may call tools first.

    Args:
        name: Its name in the conversation.
        sys_prompt: What its model is told first.
        model: A chat model, such as `OpenAIChatModel("NAME")`, or a `ScriptedModel`.
        formatter: A multi-agent formatter folds the history into one message, with each speaker's name.
        toolkit: The tools that it may call, and runs itself.
        memory: What it remembers. By default, a new `InMemoryMemory`.
        enable_meta_tool: Whether its model may switch the toolkit's groups on and off.
        parallel_tool_calls: Whether async tools that one message calls run at once.
        plan_notebook: Gives its model tools to keep a plan, and a hint on that plan before each of its messages.
        print_hint_msg: Whether those hints are shown.
        max_iters: The most rounds of tool calls in one reply.
        compression_config: A `ReActAgent.CompressionConfig`, under which older messages are summarised.
        **options: `confirm`, `recorded`, `guard`, `guard_input` and `guard_tool`, as for `Agent.equip`. Its `share`,
            `files`, `work_dir` and `network` apply to the tools `execute_python_code` and `execute_shell_command`.

    Example:
        >>> friday = ReActAgent("Friday", "Be brief.", OpenAIChatModel("gpt-6-luna"))
        >>> reply = await friday(Msg("me", "Hello.", "user"))
    """

    CompressionConfig: ClassVar = compression.CompressionConfig

    def __init__(
        self,
        name: str,
        sys_prompt: str,
        model: ChatModelBase | ScriptedModel,
        formatter: FormatterBase | None = None,
        toolkit: Toolkit | None = None,
        memory: InMemoryMemory | None = None,
        *,
        enable_meta_tool: bool = False,
        parallel_tool_calls: bool = False,
        plan_notebook: PlanNotebook | None = None,
        print_hint_msg: bool = False,
        max_iters: int = limits.TOOL_ROUNDS,
        compression_config: compression.CompressionConfig | None = None,
        **options: Any,
    ) -> None:
        model = ChatModelBase(SCRIPTED, stream=False, **model) if isinstance(model, ScriptedModel) else model
        if not isinstance(model, ChatModelBase):
            raise UsageError(f'model must be a chat model, such as OpenAIChatModel("NAME"), not {model!r:.60}.')
        for argument, given, attribute, example in (
            ("formatter", formatter, "within_limit", "an OpenAIChatFormatter()"),
            ("toolkit", toolkit, "as_toolset", "a Toolkit()"),
            ("memory", memory, "get_memory", "an InMemoryMemory()"),
            ("plan_notebook", plan_notebook, "get_current_hint", "a PlanNotebook()"),
            ("compression_config", compression_config, "compactor", "a ReActAgent.CompressionConfig(...)"),
        ):
            if not (given is None or hasattr(given, attribute)):
                raise UsageError(f"{argument} must be something like {example}, not {given!r:.60}.")
        unsupported = {key: value for key, value in options.items() if key not in _NATIVE_OPTIONS}
        ignore("ReActAgent", unsupported | _bypassed_methods(model, formatter or FormatterBase()))
        super().__init__()
        self.name, self._sys_prompt = name, sys_prompt
        self.model, self.formatter = model, formatter or FormatterBase()
        self.memory = InMemoryMemory() if memory is None else memory
        self.toolkit, self.max_iters, self.parallel_tool_calls = toolkit or Toolkit(), max_iters, parallel_tool_calls
        self.plan_notebook, self.print_hint_msg = plan_notebook, print_hint_msg
        self._lasting = Agent(name, no_model=True, **{key: options[key] for key in options.keys() - unsupported.keys()})
        self.compression_config = compression_config
        self._compaction: Compaction | None = None
        """The latest one, which the messages in a memory can't hold."""
        self._remembered_in: tuple[CellRun, list[Msg]] | None = None
        """The latest run of a cell in which it replied, and the messages that it remembered there."""
        self.usages: list[Usage] = self._lasting.usages
        self.register_state("name")
        self.register_state("_sys_prompt")
        self._add_own_tools(enable_meta_tool)

    def _add_own_tools(self, enable_meta_tool: bool) -> None:
        toolkit, notebook = self.toolkit, self.plan_notebook
        if enable_meta_tool:
            toolkit.register_tool_function(toolkit.reset_equipped_tools, namesake_strategy="skip")
        if not notebook:
            return
        held = [tool.original_func for tool in toolkit.tools.values()]  # as when a cell runs a second time
        new = [tool for tool in notebook.list_tools() if tool not in held]
        if taken := [tool.__name__ for tool in new if tool.__name__ in toolkit.tools]:
            raise UsageError(
                f"The toolkit has a {taken[0]} already, as from another plan_notebook. Give this agent a new Toolkit()."
            )
        if enable_meta_tool and new:
            toolkit.create_tool_group(_PLAN_GROUP, notebook.description)
        for tool in new:
            toolkit.register_tool_function(tool, _PLAN_GROUP if enable_meta_tool else BASIC)

    @property
    def sys_prompt(self) -> str:
        """What its model is told first, which ends with the list of its toolkit's skills."""
        skills = self.toolkit.get_agent_skill_prompt()
        return f"{self._sys_prompt}\n\n{skills}" if skills else self._sys_prompt

    @sys_prompt.setter
    def sys_prompt(self, text: str) -> None:
        self._sys_prompt = text

    async def observe(self, msg: Heard) -> None:
        await self._hear(msg)

    async def _hear(self, msg: Heard) -> None:
        history_of(listed(msg), self.name)  # one that can't be read would fail every later reply from the memory
        await self._remember(msg)

    async def _remember(self, msg: Heard) -> None:
        """When a cell that broke off starts again with the same message, what it had added is taken back first."""
        heard = listed(msg)
        if heard and (earlier := self._remembered_in) and earlier[1] and is_rerun_of(earlier[0]):
            is_same_start = earlier[1][0].content == heard[0].content
            await self.memory.delete([one.id for one in earlier[1] if is_same_start])
        if not self._remembered_in or self._remembered_in[0] is not current_cell_run():
            self._remembered_in = current_cell_run(), []
        self._remembered_in[1].extend(heard)
        await self.memory.add(msg)

    async def reply(self, msg: Heard = None, structured_model: Any = None) -> Msg:
        """Answers, and remembers both the message and the answer.

        Args:
            msg: One message or several to hear first. None answers what it remembers.
            structured_model: A pydantic model that the answer must fit. Its fields are in the answer's `metadata`.
        """
        await self._hear(msg)
        token = under_way.set(ReplyState(self, structured_model, self._lasting.code))
        try:
            return await (self._reply_in_steps() if self._pauses_between_steps() else self._reply_in_one_turn())
        except NothingSaid:
            return await self.handle_interrupt(msg, structured_model)
        finally:
            under_way.reset(token)

    def _pauses_between_steps(self) -> bool:
        has_own_steps = any(self._is_customised(name, ReActAgent) for name in ("_reasoning", "_acting"))
        is_printed = self._is_customised("print", AgentBase) or self.msg_queue is not None
        return bool(
            has_own_steps or is_printed or self.plan_notebook or self.parallel_tool_calls or self.formatter.has_limit
        )

    async def _reply_in_one_turn(self) -> Msg:
        remembered = await self.memory.get_memory()
        speaker, history = self._speaker(), history_of(remembered, self.name)
        speaker.own_tool_rounds, known = max(self.max_iters, 1), len(history.items)
        try:
            said = await self._engine_turn(speaker, history, "model", self._rules(speaker, remembered))
        finally:
            await self._remember([done for item in history.items[known:] for done in msgs_of(item.message)])
        reply = next(msgs_of(said))
        reply.metadata = said.metadata or None
        await self._remember(reply)
        return reply

    async def _reply_in_steps(self) -> Msg:
        for _ in range(max(self.max_iters, 1)):
            said: Msg = await self._reasoning()
            if not (calls := said.get_content_blocks("tool_use")):
                return said
            if self.parallel_tool_calls:
                outcomes = await asyncio.gather(*map(self._acting, calls), return_exceptions=True)
                if failure := next((one for one in outcomes if isinstance(one, BaseException)), None):
                    raise failure
            else:
                for call in calls:
                    await self._acting(call)
        speaker = self._speaker()
        speaker.toolsets, speaker.recorded_tools = [], ()
        speaker.oversight = replace(speaker.oversight, confirmed=())
        return await self._model_message(speaker, _answer_in_words)

    async def _reasoning(self, tool_choice: str | None = None) -> Msg:
        """The model's next message, which may call tools."""
        hint = await self.plan_notebook.get_current_hint() if self.plan_notebook else None
        if hint and self.print_hint_msg:
            await self.print(hint)
        return await self._model_message(self._speaker(tool_choice), "model", hint)

    async def _model_message(self, speaker: BaseAgent, step: ReplyStep | BuiltInStep, hint: Msg | None = None) -> Msg:
        system, reply = Msg("system", self.sys_prompt, "system"), self._current_reply
        _, *heard = await self.formatter.within_limit([system, *await self.memory.get_memory(), *listed(hint)])
        rules = self._rules(speaker, heard)
        history = reply.history(heard, self.name, in_group=rules.style != "pair")
        msg = reply.as_msg(said := await self._engine_turn(speaker, history, step, rules))
        msg.metadata = said.metadata or None
        await self._remember(msg)
        await self._finish_printing(msg)
        return msg

    async def _acting(self, tool_call: Block) -> None:
        """Runs one call, and remembers its result."""
        speaker, reply = self._speaker(), self._current_reply
        asking = HistoryItem.of(Message(speaker.name, tool_calls=(reply.call(tool_call),)), own=True)
        result = reply.as_msg(await self._engine_turn(speaker, History([asking]), "tools"))
        await self._remember(result)
        await self._finish_printing(result)

    @property
    def _current_reply(self) -> ReplyState:
        """A subclass's own `reply` may call the steps without this one's."""
        reply = under_way.get()
        return reply if reply and reply.agent is self else ReplyState(self)

    async def _engine_turn(
        self, speaker: BaseAgent, history: History, step: ReplyStep | BuiltInStep, rules: ChatRules | None = None
    ) -> Message:
        said = await in_turn(lambda: reply_once(speaker, history, [step], rules=rules, silent=self._hides_steps))
        if said is None:
            raise NothingSaid
        messages = [said, *(item.message for item in reversed(history.items))]
        self._compaction = next((one.compaction for one in messages if one.compaction), self._compaction)
        return said

    def _speaker(self, tool_choice: str | None = None) -> BaseAgent:
        options = {"response_format": self._current_reply.structured_model, "tool_choice": as_tool_choice(tool_choice)}
        model = self.model.model_settings().with_options(**options)
        speaker = self._lasting.for_one_call(clean(self.name), self.sys_prompt, model)
        speaker.oversight, speaker.recorded_tools = self._lasting.oversight, self._lasting.recorded_tools
        if self.compression_config and (compactor := self.compression_config.compactor(speaker)):
            speaker.compactor = replace(compactor, earlier=self._compaction)
        equip(speaker, self.toolkit)
        return speaker

    def _rules(self, speaker: BaseAgent, remembered: Sequence[Msg]) -> ChatRules:
        has_company = any(msg.role == "assistant" and msg.name != self.name for msg in remembered)
        style: Style = "folded" if self.formatter.folds else "named" if has_company else "pair"
        runner = [self._lasting] * bool(self._lasting.code)  # so that the model is told of the shared data
        return ChatRules([speaker, *runner, *(BaseAgent(listener.name) for listener in self._listeners())], style)

    def load_state_dict(self, state_dict: dict[str, Any], strict: bool = True) -> None:
        is_from_first_release = "toolkit" not in state_dict and state_dict.keys() >= {"name", "_sys_prompt", "memory"}
        super().load_state_dict(state_dict, strict and not is_from_first_release)


def _bypassed_methods(model: ChatModelBase, formatter: FormatterBase) -> dict[str, bool]:
    """The engine lays out the prompt and asks the model, so a subclass's own ways of doing that never run."""
    has_own_layout = type(formatter).format is not FormatterBase.format or hasattr(formatter, "_format")
    return {
        f"{type(model).__name__}'s own __call__": type(model).__call__ is not ChatModelBase.__call__,
        f"{type(formatter).__name__}'s own format": has_own_layout,
    }


def _answer_in_words(turn: Turn) -> Message | None:
    """Its rounds are used up, so a call that the model makes all the same is dropped."""
    message = model_step(turn)
    return message and replace(message, content=message.content or "", tool_calls=(), parts=())


class UserAgent(AgentBase):
    """The person, as one of AgentScope's agents.

    Args:
        name: Their name in the conversation.

    Example:
        >>> msg = await UserAgent("me")(None)
    """

    override_class_input_method = override_instance_input_method = refusal(
        "Another way of input", "To ask elsewhere than in the notebook, subclass AgentBase and define `reply`."
    )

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

        said = await self._one_step(self.name, ask, history_of(listed(msg), self.name), silent=self._hides_steps)
        text = (said.content or "") if said else EXIT
        answer = Msg(self.name, blocks_of(said) if said and said.pictures else text, "user")
        await self._finish_printing(answer)
        return answer
