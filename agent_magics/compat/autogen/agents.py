"""Classic AutoGen's agents. Chats are imported only when one starts, so defining an agent is quick."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from agent_magics.agents import prompts
from agent_magics.agents.agent import DEFAULT_REPLY_LIMIT, BaseAgent
from agent_magics.api.agent import EQUIPMENT
from agent_magics.api.llm_configs import own_config
from agent_magics.api.message_dicts import MessageDict, Messages
from agent_magics.api.session import ignore
from agent_magics.api.usage import cost_of
from agent_magics.compat.autogen.agent_tools import AgentWithTools
from agent_magics.compat.autogen.agent_turns import HOOKS, AgentWithTurns
from agent_magics.compat.autogen.code_config import code_options
from agent_magics.compat.autogen.runs import AsyncRunResponse, RunResponse, lending
from agent_magics.core.errors import UsageError
from agent_magics.core.history import HistoryItem
from agent_magics.models.config import LlmConfig, tool_name
from agent_magics.sandbox.blocks import CodeBlock

if TYPE_CHECKING:
    from agent_magics.api.results import ChatResult, ChatResults

T = TypeVar("T")
Predicate = Callable[[dict[str, Any]], object]
_KEPT = ("_state", "usages", "steps", "toolsets", "middleware", "hook_lists", "offered_functions", "_chat_results")
"""The attributes that an agent keeps when it is defined again."""


class ConversableAgent(AgentWithTurns, AgentWithTools):
    """An `Agent` with the arguments and the methods of classic AutoGen's class of this name.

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
        **options: Any arguments of `equip`, such as `tools`, `handoff`, `mcp`, `docs`, `guard` and `share`.

    Example:
        >>> ann = ConversableAgent("ann", "You ask riddles.", llm_config={}, human_input_mode="NEVER")
        >>> bob = ConversableAgent("bob", "You solve riddles.", llm_config={}, human_input_mode="NEVER")
        >>> ann.initiate_chat(bob, message="Ready?", max_turns=2)
    """

    DEFAULT_CONFIG = False
    DEFAULT_SUMMARY_METHOD = "last_msg"
    DEFAULT_SUMMARY_PROMPT = prompts.SUMMARISE
    MAX_CONSECUTIVE_AUTO_REPLY = DEFAULT_REPLY_LIMIT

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
        chat_messages: Mapping[BaseAgent, Messages] | None = None,
        silent: bool | None = None,
        functions: Sequence[Callable[..., Any]] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(name, no_model=True, human=human_input_mode)
        ignore(type(self).__name__, {key: value for key, value in options.items() if key not in EQUIPMENT})
        self.update_system_message(system_message or "")
        self.description = self.system_message if description is None else description
        self.stop_predicate = is_termination_msg and functools.partial(_on_dict, is_termination_msg)
        self.default_auto_reply, self.silent = default_auto_reply, silent
        self.function_map, self.offered_functions = dict(function_map or {}), {}
        self.code = code_options(code_execution_config)
        self.code_executor = (
            code_execution_config.get("executor") if isinstance(code_execution_config, Mapping) else None
        )
        self._config = own_config(llm_config)
        self.chat_messages.update(chat_messages or {})
        self._chat_results: list[ChatResult] | dict[Any, ChatResult] | None = None
        self.defined_tools: frozenset[str] = frozenset()
        """Those that `%%agent` gave it, and so may take away."""
        self.run_executor: ConversableAgent | None = None
        """The partner that `run` supplies. It is kept, so that `clear_history=False` finds the earlier chat."""
        self.hook_lists = {name: [] for name in HOOKS}
        if max_consecutive_auto_reply is None and self.MAX_CONSECUTIVE_AUTO_REPLY != DEFAULT_REPLY_LIMIT:
            max_consecutive_auto_reply = self.MAX_CONSECUTIVE_AUTO_REPLY
        if max_consecutive_auto_reply is not None:
            self.update_max_consecutive_auto_reply(max_consecutive_auto_reply)
        for function in functions or ():
            self.register_for_llm()(function)
        if equipment := {key: value for key, value in options.items() if key in EQUIPMENT}:
            self.equip(**equipment)

    def take_definition(self, new: ConversableAgent) -> None:
        """Takes on another's settings, but keeps its memory and the replies, hooks and tools that Python registered.

        Args:
            new: The agent that `%%agent` has just defined under the same name.
        """
        kept, model = {name: getattr(self, name) for name in _KEPT}, self.model_settings()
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

    def initiate_chats(self, chat_queue: Sequence[Mapping[str, Any]]) -> ChatResults:
        """Runs chats in order. Each one's message gets the summaries of those before it.

        Args:
            chat_queue: A dict for each chat, with "recipient" and any arguments of `initiate_chat`.
        """
        from agent_magics.api.described_chats import initiate_chats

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
        recipient: BaseAgent,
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
        from agent_magics.compat.autogen.sending import send

        send(self, recipient, message, request_reply, bool(silent))

    def receive(
        self,
        message: str | Mapping[str, Any],
        sender: BaseAgent,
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

    async def a_get_human_input(self, prompt: str) -> str:
        """Replace this in place of `get_human_input`, if the answer must be awaited.

        Args:
            prompt: What the person would be asked.
        """
        return self.get_human_input(prompt)

    def answer_for_person(self) -> Callable[[str], Any] | None:
        for name in ("get_human_input", "a_get_human_input"):
            if getattr(method := getattr(self, name), "__func__", None) is not getattr(ConversableAgent, name):
                return method  # type: ignore[no-any-return]
        return None

    def execute_code_blocks(self, code_blocks: Sequence[tuple[str, str]]) -> tuple[int, str]:
        """Runs code as it would run that of a message, and gives the exit code and the output.

        Args:
            code_blocks: Each block's language and text.
        """
        from agent_magics.api.single_reply import run_code_alone

        if not self.code:
            raise UsageError(f"{self.name} runs no code. Give it a code_execution_config, such as {{}}.")
        result = run_code_alone(self, [CodeBlock(code, language or "python") for language, code in code_blocks])
        return result.exit_code, "".join(self.code.output_prefix + output for output in result.outputs)

    def run(
        self,
        recipient: BaseAgent | None = None,
        *,
        tools: Any = None,
        user_input: bool = False,
        executor_kwargs: Mapping[str, Any] | None = None,
        msg_to: str = "agent",
        **options: Any,
    ) -> RunResponse:
        """Runs a chat to its end, as ag2's method of this name does. What it gives has `messages` and `summary`.

        Args:
            recipient: The other agent. With None, an agent named "user" is supplied, and runs this one's tools.
            tools: More functions that its model may call in this chat.
            user_input: Whether the person answers for "user".
            executor_kwargs: Arguments of `ConversableAgent` for "user".
            msg_to: Who gets the opening message: "agent" or "user".
            **options: Any arguments of `initiate_chat`, such as `message` and `max_turns`.
        """
        if recipient:
            for_user = {"tools": tools, "user_input": user_input, "executor_kwargs": executor_kwargs}
            ignore("run", {**for_user, "msg_to": msg_to != "agent"})
            return RunResponse(self.initiate_chat(recipient, **options))
        if msg_to not in ("agent", "user"):
            raise UsageError(f'msg_to is "agent" or "user", not {msg_to!r:.40}.')
        usual: dict[str, Any] = {"name": "user", "human_input_mode": "ALWAYS" if user_input else "NEVER"}
        defined = ConversableAgent(**{**usual, **(executor_kwargs or {})})
        user = self.run_executor = self.run_executor or defined
        user.take_definition(defined)
        sender, recipient = (user, self) if msg_to == "agent" else (self, user)
        with lending(tools, self, user):
            return RunResponse(sender.initiate_chat(recipient, **options))

    async def a_run(self, *args: Any, **kwargs: Any) -> AsyncRunResponse:
        """`run`, with the same arguments. What it gives has the same names, each to be awaited."""
        return AsyncRunResponse(await _awaited(self.run, *args, **kwargs))

    async def a_generate_reply(self, *args: Any, **kwargs: Any) -> str | dict[str, Any] | None:
        """`generate_reply`, with the same arguments, for `await` and `asyncio.gather`."""
        return await _awaited(self.generate_reply, *args, **kwargs)

    async def a_send(self, *args: Any, **kwargs: Any) -> None:
        """`send`, with the same arguments, for `await` and `asyncio.gather`."""
        await _awaited(self.send, *args, **kwargs)

    async def a_receive(self, *args: Any, **kwargs: Any) -> None:
        """`receive`, with the same arguments, for `await` and `asyncio.gather`."""
        await _awaited(self.receive, *args, **kwargs)

    async def a_initiate_chats(self, chat_queue: Sequence[Mapping[str, Any]]) -> dict[Any, ChatResult]:
        """Runs chats at once where they don't depend on each other, and gives their results by `chat_id`.

        Args:
            chat_queue: As for `initiate_chats`. A chat with a "chat_id" waits only for its "prerequisites".
        """
        from agent_magics.api.described_chats import a_initiate_chats

        results = await a_initiate_chats([{"sender": self, **chat} for chat in chat_queue])
        self._chat_results = results
        return results


def _on_dict(predicate: Predicate, item: HistoryItem) -> object:
    """With its content as text, also beside a picture, since most predicates call a string's methods on it."""
    message = MessageDict(item)
    return predicate(message | {"content": item.message.content or ""} if item.message.pictures else message)


async def _awaited(method: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    from agent_magics.api.async_bridge import in_turn

    return await in_turn(functools.partial(method, *args, **kwargs))


class AssistantAgent(ConversableAgent):
    """An agent whose model solves tasks, writing code for a partner to run where that helps.

    Args:
        name: Its name in a chat.
        system_message: What its model is told first. By default, built-in instructions for solving tasks.
        llm_config: Its model, as a dict such as `{"model": "NAME"}`. `{}` is the default model.
        human_input_mode: When the person is asked: "NEVER", "ALWAYS" or "TERMINATE".
        **options: Any other argument of `ConversableAgent`.

    Example:
        >>> helper = AssistantAgent("helper", llm_config={"temperature": 0})
    """

    DEFAULT_SYSTEM_MESSAGE = prompts.ASSISTANT
    DEFAULT_DESCRIPTION = "Solves tasks, writing code where that helps."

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
            options["description"] = self.DEFAULT_DESCRIPTION
        super().__init__(name, system_message, llm_config=llm_config, human_input_mode=human_input_mode, **options)


class UserProxyAgent(ConversableAgent):
    """An agent that stands for the person, and runs the code that it receives in the sandbox.

    Args:
        name: Its name in a chat.
        human_input_mode: When the person is asked: "ALWAYS", "NEVER" or "TERMINATE".
        **options: Any other argument of `ConversableAgent`.

    Example:
        >>> me = UserProxyAgent("me", human_input_mode="NEVER", code_execution_config={"timeout": 30})
    """

    DEFAULT_USER_PROXY_AGENT_DESCRIPTIONS: ClassVar[dict[str, str]] = {
        **dict.fromkeys(("ALWAYS", "TERMINATE"), "A person who gives tasks and feedback."),
        "NEVER": "Runs code and tools.",
    }

    def __init__(self, name: str, *, human_input_mode: str = "ALWAYS", **options: Any) -> None:
        defaults: dict[str, Any] = {"system_message": "", "code_execution_config": {}, "llm_config": False}
        super().__init__(name, human_input_mode=human_input_mode, **defaults | options)
        if options.get("description") is None:
            self.description = self.system_message or self.DEFAULT_USER_PROXY_AGENT_DESCRIPTIONS[self.human_input_mode]


def gather_usage_summary(agents: Sequence[BaseAgent]) -> dict[str, Any]:
    """Tokens and dollars by model, with and without cached calls, as in `ChatResult.cost`.

    Args:
        agents: The agents whose calls are added up.
    """
    return cost_of([usage for agent in agents for usage in agent.usages])
