"""The methods of a classic AutoGen agent that concern its `llm_config` and its tools."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from agent_magics.agents.agent import Agent
from agent_magics.api import equipment
from agent_magics.api.session import ignore
from agent_magics.core import limits
from agent_magics.core.errors import UsageError
from agent_magics.models.config import EditableConfig, ModelSettings, tool_name
from agent_magics.runtime.context import RunContext
from agent_magics.tools.toolsets import Tool

if TYPE_CHECKING:
    from agent_magics.compat.autogen.client import OpenAIWrapper

F = TypeVar("F", bound=Callable[..., Any])


class AgentWithTools(Agent):
    _config: EditableConfig
    function_map: dict[str, Callable[..., Any]]
    """The tools that it runs, by name."""
    offered_functions: dict[str, Callable[..., Any]]
    """Those that `register_for_llm` was given, by name, for whoever is supplied to run them."""

    @property
    def llm_config(self) -> Any:
        """Its model's config as a dict, or False. A change takes effect at its next call."""
        return self._config.value

    @llm_config.setter
    def llm_config(self, llm_config: Any) -> None:
        self._config = EditableConfig(False)
        self._config.value = llm_config

    @property
    def client(self) -> OpenAIWrapper | None:
        """Calls its model directly. Those calls count in its usage. None if it has no model."""
        from agent_magics.compat.autogen.client import OpenAIWrapper

        return OpenAIWrapper.of(self) if self.model_settings() else None

    def model_settings(self) -> ModelSettings | None:
        return self._config.settings

    def available_tools(self, context: RunContext) -> list[Tool]:
        model = self.model_settings()
        offered = [Tool(tool_name(schema), schema=schema) for schema in (model.tools if model else ())]
        own = [Tool(name, function) for name, function in self.function_map.items()]
        return [*offered, *own, *super().available_tools(context)]

    def equip(
        self,
        *,
        tools: Any = None,
        handoff: Any = None,
        mcp: Any = None,
        docs: Any = None,
        memory: Any = None,
        confirm: Any = None,
        guard: Any = None,
        guard_input: Any = None,
        see: bool = False,
        tool_rounds: int | None = None,
    ) -> None:
        """Adds what the options of `%%agent` with these names do. Most take one thing or a list.

        Args:
            tools: Functions and agents that its model may call. It runs them itself.
            handoff: Agents, or the names of the notebook's agents, to which it may pass the chat.
            mcp: MCP servers, each as a command, an address, a `.json` file or a dict like such a file. They take the
                place of any that it had, as `docs` and `memory` do.
            docs: Files and folders that it can search.
            memory: The file that holds its notes.
            confirm: The names of the tools whose calls the person approves, or "all".
            guard: Functions that check each text that it is about to say.
            guard_input: Functions that check each text that it is about to hear.
            see: Whether its model is sent the figures that its code draws.
            tool_rounds: The most rounds of its own tool calls in one turn. By default 10.
        """
        has_own_tools = bool(tools or handoff or mcp or docs or memory)
        if has_own_tools and not self.model_settings():
            raise UsageError(f"{self.name} has no model, so it can't call tools. Give it an llm_config.")
        if tool_rounds is not None and not (isinstance(tool_rounds, int) and tool_rounds > 0):
            raise UsageError(f"tool_rounds is a whole number from 1 up, not {tool_rounds!r:.40}.")
        for name, tool in equipment.named(tools):
            if isinstance(tool, Agent):
                equipment.add_agent_tool(self, tool, name)
            else:
                register_function(tool, caller=self, executor=self, name=name)
        for name, target in equipment.named(handoff):
            equipment.add_handoff(self, target, name)
        lazy_toolsets = [*self.lazy_toolsets, *equipment.lazy_toolsets_for(mcp, docs, memory)]
        self.lazy_toolsets = list({type(service): service for service in lazy_toolsets}.values())
        self.confirmed_tools += tuple(getattr(one, "__name__", str(one)) for one in equipment.listed(confirm))
        self.guards += equipment.guards_from(guard, "guard")
        self.input_guards += equipment.guards_from(guard_input, "guard_input")
        self.sees_figures |= see
        self.own_tool_rounds = tool_rounds or self.own_tool_rounds or (limits.TOOL_ROUNDS if has_own_tools else 0)
        if twice := [name for name, uses in Counter(self.tool_names).items() if uses > 1]:
            raise UsageError(f"{self.name} has two tools named {twice[0]}. Rename one of them.")

    @property
    def tool_names(self) -> list[str]:
        """Those that it offers its model or runs. "(MCP)" stands for the tools of its servers."""
        model = self.model_settings()
        functions = dict.fromkeys([*(model.tool_names if model else ()), *self.function_map])
        return [
            *functions,
            *self.agent_tools,
            *self.handoffs,
            *(name for one in self.lazy_toolsets for name in one.names),
        ]

    def register_for_llm(
        self, *, name: str | None = None, description: str | None = None, **unsupported: Any
    ) -> Callable[[F], F]:
        """A decorator: this agent's model may call the function.

        Args:
            name: What the model calls it. By default, the function's name.
            description: What the model is told about it. By default, its docstring.
        """
        from agent_magics.tools.schemas import describe

        ignore(
            "register_for_llm", {key: value for key, value in unsupported.items() if value not in ("tool", "function")}
        )

        def register(function: F) -> F:
            named = _remembered(function, name=name, description=description)
            self.update_tool_signature(schema := describe(function, named.get("name"), named.get("description")))
            self.offered_functions[tool_name(schema)] = function
            return function

        return register

    def register_for_execution(self, name: str | None = None, **unsupported: Any) -> Callable[[F], F]:
        """A decorator: this agent runs the function when a message calls it.

        Args:
            name: What messages call it. By default, the function's name.
        """
        from agent_magics.tools import schemas

        ignore("register_for_execution", unsupported)

        def register(function: F) -> F:
            self.function_map[schemas.tool_name(function, _remembered(function, name=name).get("name"))] = function
            return function

        return register

    def register_function(self, function_map: Mapping[str, Callable[..., Any] | None]) -> None:
        """Adds tools that this agent runs.

        Args:
            function_map: The functions, by name. None in place of one takes that tool away.
        """
        merged = {**self.function_map, **function_map}
        self.function_map = {name: function for name, function in merged.items() if function is not None}

    def update_tool_signature(self, tool_sig: str | Mapping[str, Any], is_remove: bool = False) -> None:
        """Offers its model a tool, or stops offering it.

        Args:
            tool_sig: The tool's schema or, to take it away, just its name.
            is_remove: Whether to take it away.
        """
        if not self.model_settings():
            raise UsageError(f"{self.name} has no model, so it can't call tools. Give it an llm_config.")
        if isinstance(tool_sig, str) and not is_remove:
            raise UsageError("To add a tool, give its schema, or use register_function.")
        name = tool_sig if isinstance(tool_sig, str) else tool_name(tool_sig)
        self._config.set_tool(name, None if is_remove or isinstance(tool_sig, str) else tool_sig)

    def update_function_signature(self, func_sig: str | Mapping[str, Any], is_remove: bool = False) -> None:
        """`update_tool_signature`, for a schema in the form of `llm_config["functions"]`.

        Args:
            func_sig: The function's schema or, to take it away, just its name.
            is_remove: Whether to take it away.
        """
        schema = func_sig if isinstance(func_sig, str) else {"type": "function", "function": dict(func_sig)}
        self.update_tool_signature(schema, is_remove)

    def can_execute_function(self, name: str | Sequence[str]) -> bool:
        """Whether this agent runs a tool.

        Args:
            name: The tool's name, or several names, all of which it must run.
        """
        return all(one in self.function_map for one in ([name] if isinstance(name, str) else name))


def _remembered(function: Any, **given: str | None) -> dict[str, str]:
    """Stacked decorators name a tool once. Lessons reach a registered function by `_origin`."""
    known: dict[str, str] = {**getattr(function, "_as_tool", {}), **{key: text for key, text in given.items() if text}}
    if hasattr(function, "__dict__") and not hasattr(function, "__self__"):
        with contextlib.suppress(AttributeError, ValueError):  # a frozen dataclass, or a pydantic model
            function._as_tool, function._origin = known, function
    return known


def register_function(
    f: Callable[..., Any],
    *,
    caller: AgentWithTools,
    executor: AgentWithTools,
    name: str | None = None,
    description: str | None = None,
) -> None:
    """Makes a function a tool. Its schema comes from its annotations and its docstring.

    Args:
        f: The function, which may be async. It runs in your process, outside the sandbox.
        caller: The agent whose model may call it.
        executor: The agent that runs it.
        name: What the model calls it. By default, the function's name.
        description: What the model is told about it. By default, its docstring.
    """
    from agent_magics.tools.schemas import describe

    schema = describe(f, name, description)
    caller.update_tool_signature(schema)
    executor.function_map[tool_name(schema)] = f
