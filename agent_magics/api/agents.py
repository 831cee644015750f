"""Classic AutoGen's agents. The engine is imported only when one speaks, so defining them is quick."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from agent_magics.api.code_config import code_options
from agent_magics.api.session import ignore
from agent_magics.engine import prompts
from agent_magics.engine.agent import Agent, History
from agent_magics.errors import UsageError
from agent_magics.messages import Entry, paid
from agent_magics.models.config_list import masked
from agent_magics.models.endpoints import unsupported_keys
from agent_magics.redaction import clean

if TYPE_CHECKING:
    from agent_magics.api.results import ChatResult, ChatResults

F = TypeVar("F", bound=Callable[..., Any])
LlmConfig = Mapping[str, Any] | Literal[False] | None


def own_config(llm_config: Any) -> dict[str, Any] | Literal[False]:
    """A copy, so that tools registered on one agent don't appear on all that share the dict."""
    if llm_config is None or llm_config is False:
        return False
    config = masked({"config_list": llm_config} if isinstance(llm_config, list) else llm_config)
    listed = config.get("config_list") if isinstance(config, dict) else ""
    if isinstance(listed, dict):
        listed = config["config_list"] = [listed]
    if not (listed is None or (isinstance(listed, list) and all(isinstance(entry, dict) for entry in listed))):
        raise UsageError('llm_config must be False or a dict, like {"model": "NAME"} or {"config_list": [{...}]}.')
    if not all(isinstance(tool, dict) and "name" in tool.get("function", ()) for tool in config.get("tools") or ()):
        raise UsageError('llm_config["tools"] must hold schemas. To add a function, use register_function.')
    ignore("llm_config", unsupported_keys(config))
    return dict(config)


class ConversableAgent(Agent):
    def __init__(
        self,
        name: str,
        system_message: str | list[Any] | None = prompts.HELPFUL,
        is_termination_msg: Callable[[dict[str, Any]], object] | None = None,
        max_consecutive_auto_reply: int | None = None,
        human_input_mode: str = "TERMINATE",
        function_map: Mapping[str, Callable[..., Any]] | None = None,
        code_execution_config: Mapping[str, Any] | Literal[False] | None = False,
        llm_config: LlmConfig = None,
        default_auto_reply: str | Mapping[str, Any] | None = "",
        description: str | None = None,
        chat_messages: Mapping[Agent, History] | None = None,
        silent: bool | None = None,
        functions: Sequence[Callable[..., Any]] | None = None,
        **unsupported: Any,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise UsageError(f"An agent's name must be some text, not {name!r:.60}.")
        mode = str(human_input_mode).upper()
        if mode not in ("ALWAYS", "NEVER", "TERMINATE"):
            raise UsageError(f'human_input_mode is "ALWAYS", "NEVER" or "TERMINATE", not {human_input_mode!r:.40}.')
        ignore(type(self).__name__, unsupported)
        super().__init__(clean(name))
        self.update_system_message(system_message or "")
        self.description = self.system_message if description is None else description
        self.stop_predicate, self.default_auto_reply, self.silent = (is_termination_msg, default_auto_reply, silent)
        self.human_input_mode = mode  # type: ignore[assignment]
        self.function_map = dict(function_map or {})
        self.code = code_options(code_execution_config)
        self.code_executor = (code_execution_config or {}).get("executor")
        self.llm_config = own_config(llm_config)
        self.state.histories.update({partner: list(past) for partner, past in (chat_messages or {}).items()})
        self._chat_results: list[ChatResult] | dict[Any, ChatResult] | None = None
        self.defined_tools: frozenset[str] = frozenset()
        """Those that `%%agent` gave it, and so may take away."""
        if max_consecutive_auto_reply is not None:
            self.update_max_consecutive_auto_reply(max_consecutive_auto_reply)
        for function in functions or ():
            self.register_for_llm()(function)

    def take_definition(self, new: ConversableAgent) -> None:
        """Becomes like `new`, but keeps its memory, its custom replies and the tools that Python registered."""
        kept = {name: getattr(self, name) for name in ("_state", "usages", "steps", "_chat_results")}
        schemas = (self.llm_config or {}).get("tools") or ()
        registered = [schema for schema in schemas if schema["function"]["name"] not in self.defined_tools]
        functions = {name: function for name, function in self.function_map.items() if name not in self.defined_tools}
        vars(self).update(vars(new) | kept)
        self.state.system_message, self.state.is_template = new.system_message, new.state.is_template
        self.function_map = functions | new.function_map
        for schema in registered if self.llm_config is not False else ():
            if schema["function"]["name"] not in self.defined_tools:
                self.update_tool_signature(schema)

    # What it is and remembers

    @property
    def system_message(self) -> str:
        return self.state.system_message

    def update_system_message(self, system_message: str | list[Any]) -> None:
        from agent_magics.engine.stage import text_of

        self.state.system_message = text_of(system_message) or ""
        self.state.is_template = False

    def max_consecutive_auto_reply(self, sender: Agent | None = None) -> int:
        return self.reply_limit(sender)

    def update_max_consecutive_auto_reply(self, value: int, sender: Agent | None = None) -> None:
        if not isinstance(value, int) or value < 0:
            raise UsageError(f"max_consecutive_auto_reply must be a whole number, not {value!r:.40}.")
        self.reply_limits = {**self.reply_limits, sender: value} if sender else {None: value}

    @property
    def chat_messages(self) -> dict[Agent, History]:
        return self.state.histories

    _oai_messages = chat_messages  # private in classic AutoGen, but lessons read it

    def chat_messages_for_summary(self, agent: Agent) -> History:
        return self.history_for_summary(agent)

    def last_message(self, agent: Agent | None = None) -> dict[str, Any] | None:
        histories = [past for partner, past in self.chat_messages.items() if past and agent in (None, partner)]
        if len(histories) > 1:
            raise UsageError(f"{self.name} has had several chats. Say whose: last_message(agent).")
        if agent and not histories:
            raise UsageError(f"{self.name} has had no chat with {agent.name}.")
        return histories[0][-1] if histories else None

    def clear_history(self, recipient: Agent | None = None, nr_messages_to_preserve: int | None = None) -> None:
        for partner in [recipient] if recipient else list(self.chat_messages):
            kept = self.chat_messages[partner][-nr_messages_to_preserve:] if nr_messages_to_preserve else []
            self.state.forget(partner)
            self.chat_messages[partner] += kept

    def reset(self) -> None:
        self.clear_history()
        self.state.auto_replies.clear()
        self.state.answers_unasked.clear()
        self.usages = []
        for step in self.steps:
            getattr(step, "reset", lambda: None)()

    def get_total_usage(self) -> dict[str, Any] | None:
        from agent_magics.api.results import usage_by_model

        return usage_by_model(self.usages) if self.usages else None

    def get_actual_usage(self) -> dict[str, Any] | None:
        from agent_magics.api.results import usage_by_model

        return usage_by_model(paid(self.usages)) if paid(self.usages) else None

    def print_usage_summary(self, mode: object = None) -> None:
        from agent_magics.display.words import spending

        print(f"{self.name}: {' · '.join(spending(self.usages)) or 'no model calls'}")

    # Speaking

    def generate_reply(
        self, messages: Sequence[Mapping[str, Any]] | None = None, sender: Agent | None = None, **unsupported: Any
    ) -> str | dict[str, Any] | None:
        """Answers these messages, or else its history with `sender`, and remembers nothing."""
        from agent_magics.api.alone import as_history, one_reply
        from agent_magics.api.replies import Override
        from agent_magics.engine.stage import Stage, Turn

        ignore("generate_reply", unsupported)
        if messages is None and sender is None:
            raise UsageError('generate_reply needs messages, like [{"role": "user", "content": "Hello"}].')
        history = as_history(self.chat_messages[sender] if messages is None and sender else messages)
        if override := Override.under_way_for(self):
            reply = override.usual_reply(history)
        else:
            counted = self.state.auto_replies.copy()
            reply = one_reply(Turn(self, sender, history, Stage([self]), steps=self.steps), silent=True)
            self.state.auto_replies = counted
        if reply and (reply.tool_calls or reply.tool_results):
            return {key: value for key, value in Entry(reply, own=True).items() if key != "name"}
        return reply.content if reply else None

    def initiate_chat(
        self,
        recipient: Agent,
        clear_history: bool = True,
        silent: bool | None = False,
        cache: Any = None,
        max_turns: int | None = None,
        **options: Any,
    ) -> ChatResult:
        """Options are `message`, `summary_method`, `summary_args`, `summary_prompt` and `carryover`.

        Any others go to `message`, if that is a function of the sender, the recipient and a context.
        """
        from agent_magics.api.chats import initiate_chat

        own = {"clear_history": clear_history, "silent": silent, "cache": cache, "max_turns": max_turns}
        return initiate_chat({**options, **own, "sender": self, "recipient": recipient})

    def initiate_chats(self, chat_queue: Sequence[Mapping[str, Any]]) -> ChatResults:
        from agent_magics.api.chats import initiate_chats

        try:
            self._chat_results = results = initiate_chats([{"sender": self, **chat} for chat in chat_queue])
        except BaseException as error:
            self._chat_results = getattr(error, "result", None)
            raise
        return results

    def get_chat_results(self, chat_index: int | None = None) -> Any:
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
        """Goes on with a chat that ran without `max_turns`. Otherwise `request_reply=True` gets one answer."""
        from agent_magics.api.chats import send

        send(self, recipient, message, request_reply, bool(silent))

    def receive(
        self,
        message: str | Mapping[str, Any],
        sender: Agent,
        request_reply: bool | None = None,
        silent: bool | None = False,
    ) -> None:
        ConversableAgent.send(sender, message, self, request_reply, silent)  # type: ignore[arg-type]

    def get_human_input(self, prompt: str) -> str:
        """Replace this, on the agent or in a subclass, to answer in the person's place."""
        return input(prompt)

    def answer_for_person(self) -> Callable[[str], str] | None:
        is_replaced = getattr(self.get_human_input, "__func__", None) is not ConversableAgent.get_human_input
        return self.get_human_input if is_replaced else None

    def own_steps(self) -> list[Any]:
        is_replaced = getattr(self.generate_reply, "__func__", None) is not ConversableAgent.generate_reply
        if not is_replaced:
            return self.steps
        from agent_magics.api.replies import Override

        return [Override(self.generate_reply)]

    async def _awaited(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        from agent_magics.api.awaiting import in_turn

        return await in_turn(functools.partial(method, *args, **kwargs))

    async def a_generate_reply(self, *args: Any, **kwargs: Any) -> Any:
        return await self._awaited(self.generate_reply, *args, **kwargs)

    async def a_initiate_chat(self, *args: Any, **kwargs: Any) -> Any:
        return await self._awaited(self.initiate_chat, *args, **kwargs)

    async def a_send(self, *args: Any, **kwargs: Any) -> None:
        await self._awaited(self.send, *args, **kwargs)

    async def a_initiate_chats(self, chat_queue: Sequence[Mapping[str, Any]]) -> dict[Any, ChatResult]:
        from agent_magics.api.chats import a_initiate_chats

        results = await a_initiate_chats([{"sender": self, **chat} for chat in chat_queue])
        self._chat_results = results
        return results

    # Custom replies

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
        """`reply_func(recipient, messages, sender, config)` gives `(True, reply)`, or `(False, None)` to pass."""
        from agent_magics.api.replies import CustomReply, insert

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
        """When `trigger` speaks, runs these chats and answers with the last one's summary."""
        from agent_magics.api.replies import insert, nested_step

        ignore("register_nested_chats", unsupported)
        insert(self, nested_step(chat_queue, trigger, reply_func_from_nested_chats, config), position)

    # Tools

    def register_for_llm(
        self, *, name: str | None = None, description: str | None = None, **unsupported: Any
    ) -> Callable[[F], F]:
        """A decorator: this agent's model may call the function."""
        from agent_magics.engine.tools.schemas import describe

        ignore("register_for_llm", {key: value for key, value in unsupported.items() if value != "tool"})

        def register(function: F) -> F:
            named = _remembered(function, name=name, description=description)
            self.update_tool_signature(describe(function, named.get("name"), named.get("description")))
            return function

        return register

    def register_for_execution(self, name: str | None = None, **unsupported: Any) -> Callable[[F], F]:
        """A decorator: this agent runs the function when a message calls it."""
        from agent_magics.engine.tools.schemas import tool_name

        ignore("register_for_execution", unsupported)

        def register(function: F) -> F:
            self.function_map[tool_name(function, _remembered(function, name=name).get("name"))] = function
            return function

        return register

    def register_function(self, function_map: Mapping[str, Callable[..., Any] | None]) -> None:
        merged = {**self.function_map, **function_map}
        self.function_map = {name: function for name, function in merged.items() if function is not None}

    def update_tool_signature(self, tool_sig: str | Mapping[str, Any], is_remove: bool = False) -> None:
        if self.llm_config is False:
            raise UsageError(f"{self.name} has no model, so it can't call tools. Give it an llm_config.")
        name = tool_sig if isinstance(tool_sig, str) else tool_sig["function"]["name"]
        tools = {tool["function"]["name"]: tool for tool in self.llm_config.get("tools") or ()} | {name: tool_sig}
        self.llm_config["tools"] = [tool for key, tool in tools.items() if not (is_remove and key == name)]

    def can_execute_function(self, name: str | Sequence[str]) -> bool:
        return all(one in self.function_map for one in ([name] if isinstance(name, str) else name))


def _remembered(function: Any, **given: str | None) -> dict[str, str]:
    """Stacked decorators name a tool once."""
    known: dict[str, str] = {**getattr(function, "_as_tool", {}), **{key: text for key, text in given.items() if text}}
    if hasattr(function, "__dict__") and not hasattr(function, "__self__"):
        with contextlib.suppress(AttributeError, ValueError):  # a frozen dataclass, or a pydantic model
            function._as_tool = known
    return known


class AssistantAgent(ConversableAgent):
    DEFAULT_SYSTEM_MESSAGE = prompts.ASSISTANT

    def __init__(
        self,
        name: str,
        system_message: str | None = prompts.ASSISTANT,
        llm_config: LlmConfig = None,
        *,
        human_input_mode: str = "NEVER",
        **options: Any,
    ) -> None:
        if system_message == prompts.ASSISTANT and options.get("description") is None:
            options["description"] = "Solves tasks, writing code where that helps."
        super().__init__(name, system_message, llm_config=llm_config, human_input_mode=human_input_mode, **options)


class UserProxyAgent(ConversableAgent):
    def __init__(self, name: str, *, human_input_mode: str = "ALWAYS", **options: Any) -> None:
        super().__init__(
            name, human_input_mode=human_input_mode, **{"system_message": "", "code_execution_config": {}, **options}
        )
        if options.get("description") is None:
            is_person = self.human_input_mode != "NEVER"
            self.description = self.system_message or (
                "A person who gives tasks and feedback." if is_person else "Runs code and tools."
            )


def register_function(
    f: Callable[..., Any],
    *,
    caller: ConversableAgent,
    executor: ConversableAgent,
    name: str | None = None,
    description: str | None = None,
) -> None:
    """Lets `caller`'s model call the function, and `executor` run it."""
    from agent_magics.engine.tools.schemas import describe

    schema = describe(f, name, description)
    caller.update_tool_signature(schema)
    executor.function_map[schema["function"]["name"]] = f


def gather_usage_summary(agents: Sequence[Agent]) -> dict[str, Any]:
    from agent_magics.api.results import cost_of

    return cost_of([usage for agent in agents for usage in agent.usages])
