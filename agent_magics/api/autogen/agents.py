"""Classic AutoGen's ConversableAgent. Chats are imported only when one starts, so defining an agent is quick."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from agent_magics.api.autogen.agent_memory import AgentWithMemory
from agent_magics.api.autogen.agent_tools import AgentWithTools
from agent_magics.api.autogen.code_config import code_options
from agent_magics.api.autogen.config import own_config
from agent_magics.api.autogen.dicts import MessageDict, Messages, as_items, as_message, as_reply
from agent_magics.api.session import ignore
from agent_magics.engine.agents import prompts
from agent_magics.engine.agents.agent import Agent, BuiltInStep, ReplyStep
from agent_magics.errors import UsageError
from agent_magics.history import History, HistoryItem
from agent_magics.messages import Message
from agent_magics.models.config import LlmConfig, tool_name
from agent_magics.redaction import clean

if TYPE_CHECKING:
    from agent_magics.api.results import ChatResult, ChatResults

T = TypeVar("T")
Predicate = Callable[[dict[str, Any]], object]
_EQUIPMENT = AgentWithTools.equip.__kwdefaults__ or {}


class ConversableAgent(AgentWithMemory, AgentWithTools):
    """An agent that may have a model, ask the person, and run tools and code.

    Args:
        name: Its name in a chat. Any text.
        system_message: What its model is told first.
        is_termination_msg: Takes each message that it receives, as a dict, and says whether the chat ends there.
            By default a message that ends with TERMINATE does.
        max_consecutive_auto_reply: The most replies in a row without a person. By default 100.
        human_input_mode: When the person is asked: "NEVER", "ALWAYS", or "TERMINATE" for when the chat would end.
        function_map: The tools that it runs, by name.
        code_execution_config: False, or a dict to run the code that it receives in the sandbox, with any of
            "work_dir", "timeout", "last_n_messages", "use_docker" and "executor".
        llm_config: Its model, as a dict such as `{"model": "NAME"}`. `{}` is the default model, and False is none.
        default_auto_reply: What it says when it has nothing else. None ends the chat.
        description: What a group's speaker selection reads. By default, the system message.
        chat_messages: Histories to start with, by partner.
        silent: Whether the chats that it starts show nothing.
        functions: Functions that its model may call.
        **options: Any arguments of `equip`, such as `tools`, `handoff`, `mcp`, `docs`, `memory` and `guard`.

    Example:
        >>> ann = ConversableAgent("ann", "You ask riddles.", llm_config={}, human_input_mode="NEVER")
        >>> bob = ConversableAgent("bob", "You solve riddles.", llm_config={}, human_input_mode="NEVER")
        >>> ann.initiate_chat(bob, message="Ready?", max_turns=2)
    """

    def __init__(
        self,
        name: str,
        system_message: str | list[Any] | None = prompts.HELPFUL,
        is_termination_msg: Predicate | None = None,
        max_consecutive_auto_reply: int | None = None,
        human_input_mode: str = "TERMINATE",
        function_map: Mapping[str, Callable[..., Any]] | None = None,
        code_execution_config: Mapping[str, Any] | bool | None = False,
        llm_config: LlmConfig = None,
        default_auto_reply: str | Mapping[str, Any] | None = "",
        description: str | None = None,
        chat_messages: Mapping[Agent, Messages] | None = None,
        silent: bool | None = None,
        functions: Sequence[Callable[..., Any]] | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise UsageError(f"An agent's name must be some text, not {name!r:.60}.")
        mode = str(human_input_mode).upper()
        if mode not in ("ALWAYS", "NEVER", "TERMINATE"):
            raise UsageError(f'human_input_mode is "ALWAYS", "NEVER" or "TERMINATE", not {human_input_mode!r:.40}.')
        ignore(type(self).__name__, {key: value for key, value in options.items() if key not in _EQUIPMENT})
        super().__init__(clean(name))
        self.update_system_message(system_message or "")
        self.description = self.system_message if description is None else description
        self.stop_predicate = is_termination_msg and functools.partial(_on_dict, is_termination_msg)
        self.default_auto_reply, self.silent = default_auto_reply, silent
        self.human_input_mode = mode  # type: ignore[assignment]
        self.function_map = dict(function_map or {})
        self.code = code_options(code_execution_config)
        self.code_executor = (
            code_execution_config.get("executor") if isinstance(code_execution_config, Mapping) else None
        )
        self._config = own_config(llm_config)
        self.chat_messages.update(chat_messages or {})
        self._chat_results: list[ChatResult] | dict[Any, ChatResult] | None = None
        self.defined_tools: frozenset[str] = frozenset()
        """Those that `%%agent` gave it, and so may take away."""
        if max_consecutive_auto_reply is not None:
            self.update_max_consecutive_auto_reply(max_consecutive_auto_reply)
        for function in functions or ():
            self.register_for_llm()(function)
        if equipment := {key: value for key, value in options.items() if key in _EQUIPMENT}:
            self.equip(**equipment)

    def take_definition(self, new: ConversableAgent) -> None:
        """Takes on another's settings, but keeps its memory, its custom replies and the tools that Python registered.

        Args:
            new: The agent that `%%agent` has just defined under the same name.
        """
        own = ("_state", "usages", "steps", "toolsets", "door_links", "_chat_results")
        kept, model = {name: getattr(self, name) for name in own}, self.model_settings()
        registered = [
            schema for schema in (model.tools if model else ()) if tool_name(schema) not in self.defined_tools
        ]
        functions = {name: function for name, function in self.function_map.items() if name not in self.defined_tools}
        vars(self).update(vars(new) | kept)
        self.state.system_message, self.state.is_template = new.system_message, new.state.is_template
        self.function_map = functions | new.function_map
        for schema in registered if self.model_settings() else ():
            if tool_name(schema) not in self.defined_tools:
                self.update_tool_signature(schema)

    def fallback_reply(self) -> Message | None:
        return None if self.default_auto_reply is None else as_message(self.name, self.default_auto_reply, "auto")

    def generate_reply(
        self, messages: Sequence[Mapping[str, Any]] | None = None, sender: Agent | None = None, **unsupported: Any
    ) -> str | dict[str, Any] | None:
        """One reply, which is neither shown nor remembered: its text, or a dict if it calls tools.

        Args:
            messages: What it answers, as dicts with "role" and "content". By default, its history with `sender`.
            sender: Whom it answers.
        """
        from agent_magics.api.autogen.replies import Override
        from agent_magics.api.single_reply import reply_once

        ignore("generate_reply", unsupported)
        if messages is None and sender is None:
            raise UsageError('generate_reply needs messages, like [{"role": "user", "content": "Hello"}].')
        history = History(self.state.histories[sender].items if messages is None else as_items(messages))
        if override := Override.under_way_for(self):
            reply = override.usual_reply(history)
        else:
            counted = self.state.auto_replies.copy()
            reply = reply_once(self, history, self.steps, partner=sender)
            self.state.auto_replies = counted
        return as_reply(reply) if reply else None

    def initiate_chat(
        self,
        recipient: Agent,
        clear_history: bool = True,
        silent: bool | None = False,
        cache: Any = None,
        max_turns: int | None = None,
        *,
        message: str | list[Any] | Mapping[str, Any] | Callable[..., Any] | None = None,
        continue_from: ChatResult | Sequence[ChatResult] | str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> ChatResult:
        """Runs a chat with another agent, or in a manager's group.

        Args:
            recipient: The other agent, or a `GroupChatManager`.
            clear_history: False keeps what the two have said to each other.
            silent: Whether to show nothing.
            cache: Has no effect: replies are cached already.
            max_turns: The most turns. A turn is a message and its answer.
            message: The opening: text, a list of texts and pictures, a dict, or a function of the sender, the
                recipient and a context. With None the person is asked.
            continue_from: A result or a recording's file to go on from, whose agents had the same names. With no
                `message`, whoever was to speak goes on.
            **options: `carryover` is text to add to the opening, and `attach` is files to send with it.
                `summary_method` is "last_msg", "reflection_with_llm", a function or None, and goes with `summary_args`
                or `summary_prompt`. Any others are the context of a `message` function.
        """
        from agent_magics.api.autogen.chats import initiate_chat

        own = {"clear_history": clear_history, "silent": silent, "cache": cache, "max_turns": max_turns}
        start = {"sender": self, "recipient": recipient, "message": message, "continue_from": continue_from}
        return initiate_chat({**options, **own, **start})

    def initiate_chats(self, chat_queue: Sequence[Mapping[str, Any]]) -> ChatResults:
        """Runs chats in order. Each one's message gets the summaries of those before it.

        Args:
            chat_queue: A dict for each chat, with "recipient" and any arguments of `initiate_chat`.
        """
        from agent_magics.api.autogen.chats import initiate_chats

        try:
            self._chat_results = results = initiate_chats([{"sender": self, **chat} for chat in chat_queue])
        except BaseException as error:
            self._chat_results = getattr(error, "result", None)
            raise
        return results

    def get_chat_results(self, chat_index: int | None = None) -> Any:
        """The results of its latest `initiate_chats`.

        Args:
            chat_index: Which one. None for all.
        """
        if self._chat_results is None:
            raise UsageError(f"{self.name} has not run initiate_chats yet.")
        return self._chat_results if chat_index is None else self._chat_results[chat_index]

    def send(
        self,
        message: str | Mapping[str, Any],
        recipient: Agent,
        request_reply: bool | None = None,
        silent: bool | None = False,
    ) -> None:
        """Says one more thing to a partner. A chat with them that ran without `max_turns` then goes on.

        Args:
            message: Text, or a dict with "content".
            recipient: The partner.
            request_reply: True gets one answer even where no chat goes on, and False gets none.
            silent: Whether to show nothing.
        """
        from agent_magics.api.autogen.chats import send

        send(self, recipient, message, request_reply, bool(silent))

    def receive(
        self,
        message: str | Mapping[str, Any],
        sender: Agent,
        request_reply: bool | None = None,
        silent: bool | None = False,
    ) -> None:
        """The same as the sender's `send`.

        Args:
            message: Text, or a dict with "content".
            sender: Who says it.
            request_reply: True gets one answer even where no chat goes on, and False gets none.
            silent: Whether to show nothing.
        """
        ConversableAgent.send(sender, message, self, request_reply, silent)  # type: ignore[arg-type]

    def get_human_input(self, prompt: str) -> str:
        """Replace this, on the agent or in a subclass, to answer in the person's place.

        Args:
            prompt: What the person would be asked.
        """
        return input(prompt)

    def answer_for_person(self) -> Callable[[str], str] | None:
        is_replaced = getattr(self.get_human_input, "__func__", None) is not ConversableAgent.get_human_input
        return self.get_human_input if is_replaced else None

    def own_steps(self) -> list[ReplyStep | BuiltInStep]:
        if getattr(self.generate_reply, "__func__", None) is ConversableAgent.generate_reply:
            return self.steps
        from agent_magics.api.autogen.replies import Override

        return [Override(self.generate_reply)]

    async def a_generate_reply(self, *args: Any, **kwargs: Any) -> str | dict[str, Any] | None:
        """`generate_reply`, with the same arguments, for `await` and `asyncio.gather`."""
        return await _awaited(self.generate_reply, *args, **kwargs)

    async def a_initiate_chat(self, *args: Any, **kwargs: Any) -> ChatResult:
        """`initiate_chat`, with the same arguments, for `await` and `asyncio.gather`."""
        return await _awaited(self.initiate_chat, *args, **kwargs)

    async def a_send(self, *args: Any, **kwargs: Any) -> None:
        """`send`, with the same arguments, for `await` and `asyncio.gather`."""
        await _awaited(self.send, *args, **kwargs)

    async def a_initiate_chats(self, chat_queue: Sequence[Mapping[str, Any]]) -> dict[Any, ChatResult]:
        """Runs chats at once where they don't depend on each other, and gives their results by `chat_id`.

        Args:
            chat_queue: As for `initiate_chats`. A chat with a "chat_id" waits only for its "prerequisites".
        """
        from agent_magics.api.autogen.chats import a_initiate_chats

        results = await a_initiate_chats([{"sender": self, **chat} for chat in chat_queue])
        self._chat_results = results
        return results

    def register_reply(
        self,
        trigger: Any,
        reply_func: Callable[..., Any],
        position: int = 0,
        config: Any = None,
        reset_config: Callable[[Any], None] | None = None,
        *,
        ignore_async_in_sync_chat: bool = False,
        remove_other_reply_funcs: bool = False,
    ) -> None:
        """Adds a reply of your own.

        Args:
            trigger: Whom it answers: an agent, a name, a class, a function of the sender, or a list of those.
            reply_func: Takes `recipient, messages, sender, config`, and gives `(True, reply)`, or `(False, None)` to
                pass. It may be async.
            position: Its place among the agent's replies. 0 is first.
            config: Passed to the function.
            reset_config: Called with `config` when the agent is reset.
            ignore_async_in_sync_chat: Has no effect, since async functions work in any chat.
            remove_other_reply_funcs: Whether it becomes the agent's only reply.
        """
        from agent_magics.api.autogen.replies import CustomReply, insert

        step = CustomReply(trigger, reply_func, config)
        step.reset_config = reset_config
        if remove_other_reply_funcs:
            self.steps = []
        insert(self, step, position)

    def register_nested_chats(
        self,
        chat_queue: Sequence[Mapping[str, Any]],
        trigger: Any,
        reply_func_from_nested_chats: str | Callable[..., Any] = "summary_from_nested_chats",
        position: int = 2,
        use_async: bool | None = None,
        config: Any = None,
        **unsupported: Any,
    ) -> None:
        """Makes it run other chats before it answers, and answer with the last one's summary.

        Args:
            chat_queue: A dict for each chat, with "recipient". The first "message" defaults to the incoming one.
            trigger: Whom it answers in this way, as for `register_reply`.
            reply_func_from_nested_chats: A function of the queue and a reply function's arguments, to run them itself.
            position: Its place among the agent's replies. 2 is just after the check for a stop message.
            use_async: Has no effect, since nested chats work in any chat.
            config: Passed to the functions.
        """
        from agent_magics.api.autogen.replies import insert, nested_step

        ignore("register_nested_chats", unsupported)
        insert(self, nested_step(chat_queue, trigger, reply_func_from_nested_chats, config), position)


def _on_dict(predicate: Predicate, item: HistoryItem) -> object:
    """With its content as text, also beside a picture, since most predicates call a string's methods on it."""
    message = MessageDict(item)
    return predicate(message | {"content": item.message.content or ""} if item.message.pictures else message)


async def _awaited(method: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    from agent_magics.api.async_bridge import in_turn

    return await in_turn(functools.partial(method, *args, **kwargs))
