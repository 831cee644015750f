"""AgentScope's toolkit: tools in groups, and the middleware around their calls."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pydantic

from agent_magics.api.session import ignore
from agent_magics.compat.agentscope.agent_base import settled
from agent_magics.compat.agentscope.message import Block, ToolResponse, failure, saying
from agent_magics.compat.agentscope.modules import refusal
from agent_magics.compat.agentscope.registered_tool import Registered, responses_in
from agent_magics.compat.agentscope.skills import Skills
from agent_magics.compat.agentscope.state import StateModule
from agent_magics.core.errors import UsageError, suggestion
from agent_magics.tools import schemas
from agent_magics.tools.toolsets import Tool, ToolList, as_tool_name

if TYPE_CHECKING:
    from agent_magics.compat.agentscope.mcp import MCPClientBase

BASIC = "basic"
"""The group that is always active."""
_STRATEGIES = ("raise", "override", "skip", "rename")


@dataclass
class ToolGroup:
    name: str
    active: bool
    description: str
    notes: str | None = None


def _names(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


class Toolkit(StateModule):
    """The tools of a `ReActAgent`.

    Args:
        agent_skill_instruction: What a model is told before the list of skills.
        agent_skill_template: One entry of that list, with `{name}`, `{description}` and `{dir}`.

    Example:
        >>> toolkit = Toolkit()
        >>> toolkit.register_tool_function(weather)
    """

    view_task = wait_task = cancel_task = refusal(
        "A tool in the background", "To run several tools at once, give the agent parallel_tool_calls=True."
    )

    def __init__(
        self, agent_skill_instruction: str | None = None, agent_skill_template: str | None = None, **unsupported: Any
    ) -> None:
        ignore("Toolkit", unsupported)
        self.tools: dict[str, Registered] = {}
        self.groups: dict[str, ToolGroup] = {}
        self.skills = Skills(agent_skill_instruction, agent_skill_template)
        self.middlewares: list[Callable[..., Any]] = []

    def register_tool_function(
        self,
        tool_func: Callable[..., Any],
        group_name: str = BASIC,
        preset_kwargs: dict[str, Any] | None = None,
        func_name: str | None = None,
        func_description: str | None = None,
        json_schema: dict[str, Any] | None = None,
        include_long_description: bool = True,
        *,
        postprocess_func: Callable[..., Any] | None = None,
        namesake_strategy: str = "raise",
        **unsupported: Any,
    ) -> None:
        """Adds a tool. Its schema comes from its annotations and its docstring.

        Args:
            tool_func: The function, which may be async or a generator. It runs outside the sandbox.
            group_name: Its group, from `create_tool_group`. A model has only the tools of the active groups.
            preset_kwargs: Arguments that are always passed, and that the model doesn't see.
            func_name: What the model calls it. By default, the function's name.
            func_description: What the model is told about it. By default, its docstring.
            json_schema: The whole schema, in place of the one that would be worked out.
            include_long_description: False tells the model only the first line of the docstring.
            postprocess_func: Takes the call and each response, and may return another response. It may be async.
            namesake_strategy: If the name is taken: "raise", "override", "skip" or "rename".
        """
        ignore("register_tool_function", unsupported)
        self._check_groups([group_name])
        if namesake_strategy not in _STRATEGIES:
            raise UsageError(f"namesake_strategy is one of {', '.join(_STRATEGIES)}, not {namesake_strategy!r:.40}.")
        if json_schema and not (isinstance(json_schema, dict) and isinstance(json_schema.get("function"), dict)):
            raise UsageError('json_schema must be like {"type": "function", "function": {"parameters": {...}}}.')
        given = json_schema or (vars(tool_func)["json_schema"] if hasattr(tool_func, "mcp_name") else {})
        name = schemas.tool_name(tool_func, func_name or given.get("function", {}).get("name"))
        if name in self.tools and namesake_strategy == "raise":
            raise UsageError(f"The toolkit already has a tool named {name}. Remove it first, or give a func_name.")
        if name in self.tools and namesake_strategy == "skip":
            return
        if name in self.tools and namesake_strategy == "rename":  # with no random part, which a replay wouldn't match
            numbered = (as_tool_name(f"{name}_{number}") for number in itertools.count(2))
            name = next(one for one in numbered if one not in self.tools)
        tool = Registered(name, group_name, tool_func, preset_kwargs or {}, postprocess_func)
        tool.json_schema = tool.described(given, func_description)
        if not (include_long_description or func_description or json_schema):
            about = tool.json_schema["function"]
            about["description"] = about["description"].partition("\n")[0]
        self.tools[name] = tool

    def remove_tool_function(self, tool_name: str, allow_not_exist: bool = True) -> None:
        """Takes a tool away.

        Args:
            tool_name: Its name.
            allow_not_exist: False makes it an error if there is no such tool.
        """
        self.tools.pop(tool_name if allow_not_exist else self._tool(tool_name).name, None)

    def _tool(self, name: str) -> Registered:
        if name not in self.tools:
            raise UsageError(f"The toolkit has no tool {name!r:.70}.{suggestion(name, self.tools) or ' Register it.'}")
        return self.tools[name]

    def set_extended_model(self, func_name: str, model: type[pydantic.BaseModel] | None) -> None:
        """Gives a tool further arguments, which its function takes as `**kwargs`.

        Args:
            func_name: The tool's name.
            model: A pydantic model, whose fields are those arguments. None takes them away.
        """
        tool = self._tool(func_name)
        if model is not None:
            if not (isinstance(model, type) and issubclass(model, pydantic.BaseModel)):
                raise TypeError(f"An extended model is a subclass of pydantic's BaseModel, not {model!r:.60}.")
            tool.schema_with(schemas.parameters_of(model))  # a name that is taken shows now
        tool.extended_model = model

    def clear(self) -> None:
        """Takes all tools and groups away."""
        self.tools.clear()
        self.groups.clear()

    def as_toolset(self) -> ToolList:
        """Its tools as they are now. One that is off has no schema: `confirm` may name it, and no model sees it."""
        offered = {name: self._schema(tool) for name, tool in self.tools.items() if self._is_active(tool)}
        return ToolList([Tool(name, tool.function, offered.get(name)) for name, tool in self.tools.items()])

    def get_json_schemas(self) -> list[dict[str, Any]]:
        """What a model is told about each active tool."""
        return [self._schema(tool) for tool in self.tools.values() if self._is_active(tool)]

    def _schema(self, tool: Registered) -> dict[str, Any]:
        if tool.original_func != self.reset_equipped_tools:
            return tool.extended_json_schema
        switches = {
            name: {"type": "boolean", "default": False, "description": group.description}
            for name, group in self.groups.items()
        }
        schema = tool.schema_with({"properties": switches})
        schema["function"]["parameters"].pop("additionalProperties", None)
        return schema

    def create_tool_group(
        self, group_name: str, description: str, active: bool = False, notes: str | None = None
    ) -> None:
        """Adds a group, whose tools are switched on and off together.

        Args:
            group_name: Its name.
            description: What a model that may switch it on is told about it.
            active: Whether it is on at first.
            notes: What that model is told once it has switched it on.
        """
        if group_name in (BASIC, *self.groups):
            raise UsageError(f"The toolkit already has a group named {group_name}. Choose another name.")
        self.groups[group_name] = ToolGroup(group_name, active, description, notes)

    def update_tool_groups(self, group_names: str | Sequence[str], active: bool) -> None:
        """Switches groups on or off. The group "basic" is always on.

        Args:
            group_names: Their names.
            active: Whether they are on.
        """
        self._check_groups(_names(group_names))
        for name in self.groups.keys() & _names(group_names):
            self.groups[name].active = active

    def remove_tool_groups(self, group_names: str | Sequence[str]) -> None:
        """Takes groups away, with their tools.

        Args:
            group_names: Their names.
        """
        if BASIC in (names := _names(group_names)):
            raise UsageError("The group basic can't be removed. Remove its tools with remove_tool_function.")
        self._check_groups(names)
        self.groups = {name: group for name, group in self.groups.items() if name not in names}
        self.tools = {name: tool for name, tool in self.tools.items() if tool.group not in names}

    def _check_groups(self, names: Sequence[str]) -> None:
        for name in (name for name in names if name not in (BASIC, *self.groups)):
            hint = suggestion(str(name), self.groups) or (
                f" It has: {', '.join([BASIC, *self.groups])}. Make another with create_tool_group."
            )
            raise UsageError(f"The toolkit has no group {name!r:.60}.{hint}")

    def _is_active(self, tool: Registered) -> bool:
        return tool.group == BASIC or self.groups[tool.group].active

    def get_activated_notes(self) -> str:
        """The notes of the groups that are on."""
        noted = (group for group in self.groups.values() if group.active and group.notes)
        return "\n".join(f"## Notes on {group.name}\n{group.notes}" for group in noted)

    def reset_equipped_tools(self, **groups: bool) -> ToolResponse:
        """Choose which groups of tools you have. Pass true for each group that you need. All others are turned off."""
        if unknown := [name for name in groups if name not in (BASIC, *self.groups)]:
            return failure(f"there is no group {unknown[0]!r:.60}. The groups are: {', '.join(self.groups) or 'none'}.")
        for name, group in self.groups.items():
            group.active = groups.get(name, False)
        active = ", ".join(name for name, group in self.groups.items() if group.active)
        return saying(f"The groups that are on: {active or 'none'}.\n{self.get_activated_notes()}".strip())

    def register_middleware(self, middleware: Callable[..., Any]) -> None:
        """Wraps every call of a tool. The first to be registered is the outermost.

        Args:
            middleware: An async generator of responses. It takes `{"tool_call": ...}` and a function `next_handler`,
                and gets the tool's responses from `await next_handler(**kwargs)`.
        """
        if not callable(middleware):
            raise UsageError(f"Middleware is a function of (kwargs, next_handler), not {middleware!r:.60}.")
        self.middlewares.append(middleware)

    def wraps_calls_of(self, name: str) -> bool:
        """Whether there is more to a call than running the tool's function.

        Args:
            name: The tool's name.
        """
        tool = self.tools.get(name)
        is_special = tool and (tool.postprocess_func or tool.extended_model or not self._is_active(tool))
        return bool(self.middlewares or is_special)

    async def call_tool_function(self, tool_call: Block) -> AsyncIterator[ToolResponse]:
        """Runs one call through the middleware, and gives an iterator of its responses.

        Args:
            tool_call: A block with the tool's "name" and its arguments as "input".
        """
        return await self._call_through(self.middlewares, tool_call=tool_call)

    async def _call_through(
        self, middlewares: Sequence[Callable[..., Any]], *, tool_call: Block
    ) -> AsyncIterator[ToolResponse]:
        if middlewares:
            rest = functools.partial(self._call_through, middlewares[1:])
            responses = await settled(middlewares[0]({"tool_call": tool_call}, rest))
            if not isinstance(responses, AsyncIterator):
                name = getattr(middlewares[0], "__name__", middlewares[0])
                raise UsageError(f"The middleware {name} must be an `async def` that yields its responses.")
            return responses
        if not (tool := self.tools.get(tool_call["name"])):
            return responses_in(failure(f"there is no tool {tool_call['name']!r}"))
        if not self._is_active(tool):
            return responses_in(failure(f"{tool.name} is in the group {tool.group}, which must be switched on first."))
        return await tool.run(tool_call)

    async def register_mcp_client(
        self,
        mcp_client: MCPClientBase,
        group_name: str = BASIC,
        enable_funcs: Sequence[str] | None = None,
        disable_funcs: Sequence[str] | None = None,
        preset_kwargs_mapping: Mapping[str, dict[str, Any]] | None = None,
        postprocess_func: Callable[..., Any] | None = None,
        namesake_strategy: str = "raise",
        execution_timeout: float | None = None,
    ) -> None:
        """Adds the tools of an MCP server. They run outside the sandbox.

        Args:
            mcp_client: The server's client. A stateful one must be connected.
            group_name: Their group.
            enable_funcs: Adds only the tools of these names.
            disable_funcs: Leaves out the tools of these names.
            preset_kwargs_mapping: The `preset_kwargs` of each tool, by its name.
            postprocess_func: As for `register_tool_function`.
            namesake_strategy: As for `register_tool_function`.
            execution_timeout: The most seconds that a call may take.
        """
        offered = [tool.name for tool in await mcp_client.list_tools()]
        wanted, unwanted = _names(offered if enable_funcs is None else enable_funcs), _names(disable_funcs or ())
        presets = preset_kwargs_mapping or {}
        for name in (name for name in (*wanted, *unwanted, *presets) if name not in offered):
            hint = suggestion(name, offered) or f" It has: {', '.join(offered)}."
            raise UsageError(f"The MCP server {mcp_client.name} has no tool {name!r:.70}.{hint}")
        for name in (name for name in offered if name in wanted and name not in unwanted):
            function = await mcp_client.get_callable_function(name, execution_timeout=execution_timeout)
            self.register_tool_function(
                function,
                group_name,
                presets.get(name),
                postprocess_func=postprocess_func,
                namesake_strategy=namesake_strategy,
            )

    async def remove_mcp_clients(self, client_names: str | Sequence[str]) -> None:
        """Takes away the tools of MCP servers.

        Args:
            client_names: The names of their clients.
        """
        self.tools = {name: tool for name, tool in self.tools.items() if tool.mcp_name not in _names(client_names)}

    def register_agent_skill(self, skill_dir: str | os.PathLike[str]) -> None:
        """Lists a skill in the system prompt of the toolkit's agents, and lets `view_text_file` read its folder.

        Args:
            skill_dir: A folder with a SKILL.md, whose front matter has a `name` and a `description`.
        """
        self.skills.add(os.fspath(skill_dir))

    def remove_agent_skill(self, name: str) -> None:
        """Takes a skill away, if it is there.

        Args:
            name: Its name.
        """
        self.skills.pop(name, None)

    def get_agent_skill_prompt(self) -> str | None:
        """What a model is told about the skills. None if there are none."""
        return self.skills.prompt()

    def state_dict(self) -> dict[str, Any]:
        """Which of its groups are on."""
        return {"active_groups": [name for name, group in self.groups.items() if group.active]}

    def load_state_dict(self, state_dict: dict[str, Any], strict: bool = True) -> None:
        if strict or "active_groups" in state_dict:
            self._require(state_dict, "active_groups")
            for name, group in self.groups.items():
                group.active = name in state_dict["active_groups"]
