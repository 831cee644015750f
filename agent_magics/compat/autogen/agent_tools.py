"""The methods of a classic AutoGen agent that concern its `llm_config` and its tools."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from agent_magics.api.agent import Agent
from agent_magics.api.session import ignore
from agent_magics.core.errors import UsageError
from agent_magics.models.config import EditableConfig, tool_name

if TYPE_CHECKING:
    from agent_magics.compat.autogen.client import OpenAIWrapper

F = TypeVar("F", bound=Callable[..., Any])


class AgentWithTools(Agent):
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
