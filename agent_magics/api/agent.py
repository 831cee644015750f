"""The agent that users make. Chats are imported only when one starts, so defining an agent is quick."""

from __future__ import annotations

import functools
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agent_magics.agents import prompts
from agent_magics.agents.agent import BaseAgent, Compactor
from agent_magics.api import equipment
from agent_magics.api.llm_configs import model_from, own_config
from agent_magics.api.message_dicts import as_message
from agent_magics.core import limits
from agent_magics.core.errors import UsageError, suggestion
from agent_magics.core.messages import Message, plain_text
from agent_magics.core.redaction import clean
from agent_magics.models.config import EditableConfig, ModelSettings, tool_name
from agent_magics.runtime.context import RunContext
from agent_magics.runtime.oversight import Oversight
from agent_magics.tools.toolsets import Tool, as_tool_name

if TYPE_CHECKING:
    from agent_magics.api.results import ChatResult

_NEED_A_MODEL = ("see", "tools", "handoff", "mcp", "docs", "memory", "web", "plan", "repo", "skills", "compact")


class Agent(BaseAgent):
    """An agent that may have a model, ask the person, and run tools and code.

    Args:
        name: Its name in a chat. Any text.
        system_message: What its model is told first.
        model: Its model, as a spec such as "local" or "ollama:llama3.2". By default, the setting `model`.
        **options: Any option of `%%agent`, with `_` in place of `-`. `define` and `equip` list them.

    Example:
        >>> coder = Agent("coder", assistant=True, temperature=0)
        >>> me = Agent("me", no_model=True, share={"sales": sales})
        >>> me.initiate_chat(coder, message="Add up the revenue in `sales`.")
    """

    def __init__(self, name: str, system_message: str = "", model: str | None = None, **options: Any) -> None:
        if not isinstance(name, str) or not name.strip():
            raise UsageError(f"An agent's name must be some text, not {name!r:.60}.")
        super().__init__(clean(name))
        self._config = EditableConfig(False)
        self.function_map: dict[str, Callable[..., Any]] = {}
        """The functions that it runs as tools, by name."""
        self.agent_tools: dict[str, Callable[[], Tool]] = {}
        """The agents that are its tools, by the tools' names."""
        self.default_auto_reply: str | Mapping[str, Any] | None = ""
        self.define(system_message, model, **options)

    def define(
        self,
        system_message: str = "",
        model: str | None = None,
        *,
        description: str | None = None,
        llm_config: Any = None,
        no_model: bool = False,
        temperature: float | None = None,
        max_tokens: int | None = None,
        reasoning: str | None = None,
        schema: Any = None,
        assistant: bool = False,
        human: str | None = None,
        user: bool = False,
        stop_on: str | Sequence[str] = (),
        max_replies: int | None = None,
        auto_reply: str | None = None,
        raw: bool = False,
        **options: Any,
    ) -> None:
        """Sets its instructions, its model and its part in a chat, as the options of `%%agent` with these names do.

        Args:
            system_message: What its model is told first.
            model: Its model, as a spec.
            description: What a group's speaker selection reads. By default, the system message.
            llm_config: Its model, as a dict or a config list, in place of `model`.
            no_model: Whether it has no model.
            temperature: How much chance goes into a reply.
            max_tokens: The longest reply, in tokens.
            reasoning: How much its model thinks first: "off", "low", "medium" or "high".
            schema: A pydantic model that its replies must fit.
            assistant: Whether its system message starts with built-in instructions for solving tasks with code.
            human: When the person is asked: "never", "always" or "terminate".
            user: Short for `no_model=True, human="always"`.
            stop_on: Texts that end its chat once either side says one.
            max_replies: The most replies in a row without a person.
            auto_reply: What it says when it has nothing else.
            raw: Has no effect, since only a magic fills in `{{name}}`.
            **options: Any arguments of `equip`.
        """
        if unknown := sorted(options.keys() - EQUIPMENT):
            hint = suggestion(unknown[0], [*EQUIPMENT, *(Agent.define.__kwdefaults__ or ())]) or " See help(Agent)."
            raise UsageError(f"An agent has no option {unknown[0]}.{hint}")
        if user and options.get("guard"):
            raise UsageError("--guard never changes what you type. To check that, give your partner --guard-input.")
        sampling = {"temperature": temperature, "max_tokens": max_tokens, "reasoning": reasoning}
        wanted = {"model": model, "llm_config": llm_config, **sampling, "schema": schema}
        wanted |= {name: options.get(name) or None for name in _NEED_A_MODEL}
        if (no_model or user) and (given := [name for name, value in wanted.items() if value is not None]):
            flag, none = given[0].replace("_", "-"), "--user" if user else "--no-model"
            raise UsageError(f"--{flag} needs a model, and {none} means none. Drop one.")
        self._config = own_config(False if no_model or user else model_from(model, llm_config, sampling, schema))
        self.update_system_message("\n\n".join(filter(None, [prompts.ASSISTANT * assistant, system_message])))
        self.set_human_input_mode(human or ("always" if user else "never"))
        self.stop_phrases, self.default_auto_reply = tuple(equipment.listed(stop_on)), auto_reply or ""
        self.reply_limits = {} if max_replies is None else {None: max_replies}
        self.equip(**options)
        roles = {"A person.": user, "Runs code.": self.code, "Solves tasks with code.": assistant}
        role = next((text for text, applies in roles.items() if applies), "")
        self.description = description or ("" if prompts.written_by_user(self.system_message) else role)

    def equip(
        self,
        *,
        tools: Any = None,
        handoff: Any = None,
        mcp: Any = None,
        docs: Any = None,
        memory: Any = None,
        web: Any = None,
        plan: bool = False,
        repo: str | os.PathLike[str] | None = None,
        until: str | None = None,
        skills: str | os.PathLike[str] | None = None,
        compact: int | None = None,
        tool_rounds: int | None = None,
        confirm: Any = None,
        recorded: Any = None,
        guard: Any = None,
        guard_input: Any = None,
        guard_tool: Any = None,
        see: bool = False,
        code: bool = False,
        work_dir: str | os.PathLike[str] | None = None,
        timeout: float | None = None,
        network: bool = False,
        stateful: bool = False,
        files: Any = None,
        share: Any = None,
        get: Any = None,
    ) -> None:
        """Adds what the options of `%%agent` with these names do. Most take one thing or a list.

        Args:
            tools: Functions and agents that its model may call. It runs them itself.
            handoff: Agents, or the names of the notebook's agents, to which it may pass the chat.
            mcp: MCP servers, each as a command, an address, a `.json` file or a dict like such a file. They take the
                place of any that it had, as `docs`, `memory`, `web`, `repo` and `skills` do.
            docs: Files and folders that it can search.
            memory: The file that holds its notes.
            web: True lets it search the web and read pages. With one host or a list, it opens only those.
            plan: Whether it keeps a plan, which is shown as a checklist.
            repo: A folder whose copy it reads, edits and runs commands in.
            until: A command that must pass in that copy before its turn can end.
            skills: A folder of Agent Skills.
            compact: The most tokens that a model call may have. Past that, older messages are summarised.
            tool_rounds: The most rounds of its own tool calls in one turn. By default 10, or 30 with `web`, `plan` or
                `repo`.
            confirm: The names of the tools whose calls the person approves, or "all".
            recorded: The names of the tools that a replay doesn't run, or "all".
            guard: Functions that check each text that it is about to say.
            guard_input: Functions that check each text that it is about to hear.
            guard_tool: Functions that check the name and the arguments of each tool call.
            see: Whether its model is sent the figures that its code draws.
            code: Whether it runs the code blocks that it receives. The arguments below imply this, and together take
                the place of any that it had. With `repo` or `skills`, `timeout` and `network` don't imply it.
            work_dir: The folder that keeps the code's files. By default, a temporary one.
            timeout: The most seconds for each block or command. By default 60.
            network: Whether the code may use the network.
            stateful: Whether variables are kept between blocks.
            files: Files and folders to copy into the sandbox.
            share: A dict of values to copy into the sandbox, by the names that the code knows them by.
            get: The names of the code's variables to bring back, into the result's `variables` and the notebook.
        """
        is_long_work = bool(web or plan or repo)
        has_own_tools = is_long_work or bool(tools or handoff or mcp or docs or memory or skills)
        if has_own_tools and not self.model_settings():
            raise UsageError(f"{self.name} has no model, so it can't call tools. Give it an llm_config.")
        for option, count in {"tool_rounds": tool_rounds, "compact": compact}.items():
            if count is not None and not (type(count) is int and count > 0):
                raise UsageError(f"{option} is a whole number from 1 up, not {count!r:.40}.")
        seconds = equipment.checked_timeout(timeout)
        for name, tool in equipment.named(tools):
            self._add_tool(name, tool)
        for name, target in equipment.named(handoff):
            equipment.add_handoff(self, target, name)
        toolsets = [*self.lazy_toolsets, *equipment.lazy_toolsets_for(mcp, docs, memory)]
        toolsets += equipment.toolsets_for_long_work(self, web, repo, until, skills, seconds, network)
        self.lazy_toolsets = list({type(toolset): toolset for toolset in toolsets}.values())
        self.oversight |= Oversight(
            equipment.guards_from(guard, "guard"),
            equipment.guards_from(guard_input, "guard_input"),
            equipment.guards_from(guard_tool, "guard_tool"),
            equipment.names_from(confirm),
        )
        self.recorded_tools += equipment.names_from(recorded)
        self.sees_figures |= see
        self.keeps_plan |= plan
        self.compactor = Compactor(compact) if compact else self.compactor
        usual_rounds = limits.LONG_TOOL_ROUNDS if is_long_work else limits.TOOL_ROUNDS if has_own_tools else 0
        self.own_tool_rounds = tool_rounds or self.own_tool_rounds or usual_rounds
        sandbox = {"work_dir": work_dir, "stateful": stateful}
        data = {"files": files, "share": share, "get": get}
        if (
            code
            or any(sandbox.values())
            or ((timeout or network) and not (repo or skills))
            or any(one is not None and not (isinstance(one, list) and not one) for one in data.values())
        ):
            self.code = equipment.code_options(sandbox | data | {"timeout": seconds, "network": network})
        if twice := [name for name, uses in Counter(self.tool_names).items() if uses > 1]:
            raise UsageError(f"{self.name} has two tools named {twice[0]}. Rename one of them.")

    def _add_tool(self, name: str | None, tool: Any) -> None:
        if isinstance(tool, BaseAgent):
            name = as_tool_name(name or tool.name)
            self.agent_tools[name] = functools.partial(equipment.agent_tool, name, self.name, tool)
            return
        from agent_magics.tools.schemas import describe

        schema = describe(tool, name)
        self._config.set_tool(tool_name(schema), schema)
        self.function_map[tool_name(schema)] = tool

    @property
    def tool_names(self) -> list[str]:
        """The names of the tools that it offers its model or runs. "(MCP)" stands for those of its servers."""
        model, lazy = self.model_settings(), (name for toolset in self.lazy_toolsets for name in toolset.names)
        functions = dict.fromkeys([*(model.tool_names if model else ()), *self.function_map])
        return [*functions, *self.agent_tools, *self.handoffs, *lazy, *["update_plan"] * self.keeps_plan]

    @property
    def system_message(self) -> str:
        """What its model is told first."""
        return self.state.system_message

    def update_system_message(self, system_message: str | list[Any]) -> None:
        """Changes what its model is told first, from its next turn on.

        Args:
            system_message: The new text.
        """
        self.state.system_message = plain_text(system_message) or ""
        self.state.is_template = False

    def initiate_chat(
        self,
        recipient: BaseAgent,
        clear_history: bool = True,
        silent: bool | None = False,
        cache: Any = None,
        max_turns: int | None = None,
        *,
        message: str | list[Any] | Mapping[str, Any] | Callable[..., Any] | None = None,
        continue_from: ChatResult | Sequence[ChatResult] | str | os.PathLike[str] | None = None,
        fresh: bool = False,
        **options: Any,
    ) -> ChatResult:
        """Runs a chat with another agent, or in a manager's group.

        Args:
            recipient: The other agent, or a `GroupChatManager`.
            clear_history: False keeps what the two have said to each other.
            silent: Whether to show nothing.
            cache: A `Cache`, or any object with `get` and `set`, for this chat in place of the usual cache.
            max_turns: The most turns. A turn is a message and its answer.
            message: The opening: text, a list of texts and pictures, a dict, or a function of the sender, the
                recipient and a context. With None the person is asked.
            continue_from: A result or a recording's file to go on from, whose agents had the same names. With no
                `message`, whoever was to speak goes on.
            fresh: Whether to skip the cache and any replay, and to start over if the cell's last run broke off.
            **options: `carryover` is text to add to the opening, and `attach` is files to send with it.
                `summary_method` is "last_msg", "reflection_with_llm", a function or None, and goes with `summary_args`
                or `summary_prompt`. Any others are the context of a `message` function.
        """
        from agent_magics.api.described_chats import initiate_chat

        own = {"clear_history": clear_history, "silent": silent, "cache": cache, "max_turns": max_turns}
        start = {"sender": self, "recipient": recipient, "message": message, "continue_from": continue_from}
        return initiate_chat({**options, **own, **start, "fresh": fresh})

    async def a_initiate_chat(self, *args: Any, **kwargs: Any) -> ChatResult:
        """`initiate_chat`, with the same arguments, for `await` and `asyncio.gather`."""
        from agent_magics.api.async_bridge import in_turn

        return await in_turn(functools.partial(self.initiate_chat, *args, **kwargs))

    def model_settings(self) -> ModelSettings | None:
        return self._config.settings

    def available_tools(self, context: RunContext) -> list[Tool]:
        if (varied := self.state.varied.tools) is not None:
            return [*varied, *super().available_tools(context)]
        model = self.model_settings()
        offered = [Tool(tool_name(schema), schema=schema) for schema in (model.tools if model else ())]
        own = [Tool(name, function) for name, function in self.function_map.items()]
        agents = [describe() for describe in self.agent_tools.values()]
        return [*offered, *own, *super().available_tools(context), *agents]

    def fallback_reply(self) -> Message | None:
        return None if self.default_auto_reply is None else as_message(self.name, self.default_auto_reply, "auto")


EQUIPMENT = frozenset(Agent.equip.__kwdefaults__ or ())
