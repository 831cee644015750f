"""The methods of a classic AutoGen agent that concern its `llm_config` and its tools."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from agent_magics.api.session import ignore
from agent_magics.engine.agents.agent import Agent
from agent_magics.engine.runtime.context import RunContext
from agent_magics.engine.tools.toolsets import Tool
from agent_magics.errors import UsageError
from agent_magics.models.config import EditableConfig, ModelSettings, tool_name

F = TypeVar("F", bound=Callable[..., Any])


class AgentWithTools(Agent):
    _config: EditableConfig
    function_map: dict[str, Callable[..., Any]]
    """The tools that it runs, by name."""

    @property
    def llm_config(self) -> Any:
        """Its model's config as a dict, or False. A change takes effect at its next call."""
        return self._config.value

    @llm_config.setter
    def llm_config(self, llm_config: Any) -> None:
        self._config = EditableConfig(False)
        self._config.value = llm_config

    def model_settings(self) -> ModelSettings | None:
        return self._config.settings

    def available_tools(self, context: RunContext) -> list[Tool]:
        model = self.model_settings()
        offered = [Tool(tool_name(schema), schema=schema) for schema in (model.tools if model else ())]
        own = [Tool(name, function) for name, function in self.function_map.items()]
        return [*offered, *own, *super().available_tools(context)]

    def register_for_llm(
        self, *, name: str | None = None, description: str | None = None, **unsupported: Any
    ) -> Callable[[F], F]:
        """A decorator: this agent's model may call the function.

        Args:
            name: What the model calls it. By default, the function's name.
            description: What the model is told about it. By default, its docstring.
        """
        from agent_magics.engine.tools.schemas import describe

        ignore("register_for_llm", {key: value for key, value in unsupported.items() if value != "tool"})

        def register(function: F) -> F:
            named = _remembered(function, name=name, description=description)
            self.update_tool_signature(describe(function, named.get("name"), named.get("description")))
            return function

        return register

    def register_for_execution(self, name: str | None = None, **unsupported: Any) -> Callable[[F], F]:
        """A decorator: this agent runs the function when a message calls it.

        Args:
            name: What messages call it. By default, the function's name.
        """
        from agent_magics.engine.tools import schemas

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

    def can_execute_function(self, name: str | Sequence[str]) -> bool:
        """Whether this agent runs a tool.

        Args:
            name: The tool's name, or several names, all of which it must run.
        """
        return all(one in self.function_map for one in ([name] if isinstance(name, str) else name))


def _remembered(function: Any, **given: str | None) -> dict[str, str]:
    """Stacked decorators name a tool once."""
    known: dict[str, str] = {**getattr(function, "_as_tool", {}), **{key: text for key, text in given.items() if text}}
    if hasattr(function, "__dict__") and not hasattr(function, "__self__"):
        with contextlib.suppress(AttributeError, ValueError):  # a frozen dataclass, or a pydantic model
            function._as_tool = known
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
    from agent_magics.engine.tools.schemas import describe

    schema = describe(f, name, description)
    caller.update_tool_signature(schema)
    executor.function_map[tool_name(schema)] = f
