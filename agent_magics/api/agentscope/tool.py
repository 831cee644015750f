"""AgentScope's tools."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any

from agent_magics.api.agentscope.message import Block, text_block
from agent_magics.api.autogen.code_config import LocalCommandLineCodeExecutor
from agent_magics.api.session import ignore
from agent_magics.content import read_content
from agent_magics.engine.tools import schemas
from agent_magics.engine.tools.foreign import as_foreign_tool, bind
from agent_magics.engine.tools.results import result_text
from agent_magics.engine.tools.toolsets import Tool, ToolList
from agent_magics.errors import UsageError
from agent_magics.parts import ToolResult
from agent_magics.sandbox.blocks import CodeBlock


@dataclass
class ToolResponse:
    """What one of a toolkit's tools gives back. A tool may also return any plain value.

    Args:
        content: Its blocks of text and pictures, which the model is sent.
        metadata: For your own code. The model doesn't see it.
        stream: Whether it is one of several from a generator.
        is_last: Whether it is the last of those.
        is_interrupted: Whether the tool was cut short.

    Example:
        >>> ToolResponse(content=[TextBlock(type="text", text="It is 12 degrees.")])
    """

    content: list[Block]
    metadata: dict[str, Any] | None = None
    stream: bool = False
    is_last: bool = True
    is_interrupted: bool = False

    def __str__(self) -> str:
        return self.as_tool_result().content

    def as_tool_result(self) -> ToolResult:
        """Its text and pictures, for the engine."""
        return ToolResult.of("", "", read_content(self.content))


@dataclass
class Registered:
    function: Callable[..., Any]
    json_schema: dict[str, Any]


def _last_response(function: Callable[..., Any]) -> Callable[..., Any]:
    """A tool may be a generator, each of whose responses holds all so far."""

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        outcome = function(*args, **kwargs)
        if inspect.isgenerator(outcome):
            return [None, *outcome][-1]
        return _last_of(outcome) if inspect.isasyncgen(outcome) else outcome

    return run


async def _last_of(responses: AsyncIterator[Any]) -> Any:
    return [None, *[response async for response in responses]][-1]


class Toolkit:
    """The tools of a `ReActAgent`.

    Example:
        >>> toolkit = Toolkit()
        >>> toolkit.register_tool_function(weather)
    """

    def __init__(self, **unsupported: Any) -> None:
        ignore("Toolkit", unsupported)
        self.tools: dict[str, Registered] = {}

    def register_tool_function(
        self,
        tool_func: Callable[..., Any],
        *,
        preset_kwargs: dict[str, Any] | None = None,
        func_name: str | None = None,
        func_description: str | None = None,
        json_schema: dict[str, Any] | None = None,
        **unsupported: Any,
    ) -> None:
        """Adds a tool. Its schema comes from its annotations and its docstring.

        Args:
            tool_func: The function, which may be async or a generator. It runs outside the sandbox.
            preset_kwargs: Arguments that are always passed, and that the model doesn't see.
            func_name: What the model calls it. By default, the function's name.
            func_description: What the model is told about it. By default, its docstring.
            json_schema: The whole schema, in place of the one that would be worked out.
        """
        ignore("register_tool_function", unsupported)
        name = schemas.tool_name(tool_func, func_name or (json_schema or {}).get("function", {}).get("name"))
        if name in self.tools:
            raise UsageError(f"The toolkit already has a tool named {name}. Remove it first, or give a func_name.")
        function = tool_func
        if not as_foreign_tool(tool_func):
            bound = functools.partial(tool_func, **preset_kwargs or {})
            function = functools.partial(_last_response(bound.func), *bound.args, **bound.keywords)
        elif preset_kwargs:
            raise UsageError(f"preset_kwargs needs a plain function. Wrap {name} in one.")
        self.tools[name] = Registered(function, json_schema or schemas.describe(function, name, func_description))
        parameters = self.tools[name].json_schema["function"].get("parameters", {})
        if parameters.get("required") == []:
            del parameters["required"]

    def remove_tool_function(self, tool_name: str) -> None:
        """Takes a tool away, if it is there.

        Args:
            tool_name: Its name.
        """
        self.tools.pop(tool_name, None)

    def clear(self) -> None:
        """Takes all tools away."""
        self.tools.clear()

    def as_toolset(self) -> ToolList:
        """Its tools as they are now, for the engine."""
        return ToolList([Tool(name, tool.function, tool.json_schema) for name, tool in self.tools.items()])

    def get_json_schemas(self) -> list[dict[str, Any]]:
        """What a model is told about each tool."""
        return [tool.json_schema for tool in self.tools.values()]

    async def call_tool_function(self, tool_call: Block) -> AsyncIterator[ToolResponse]:
        """Runs one call, and gives an iterator of its one response.

        Args:
            tool_call: A block with the tool's "name" and its arguments as "input".
        """
        try:
            if tool_call["name"] not in self.tools:
                raise UsageError(f"there is no tool {tool_call['name']!r}")
            outcome = bind(self.tools[tool_call["name"]].function, tool_call.get("input") or {}).run()
            outcome = await outcome if inspect.isawaitable(outcome) else outcome
        except Exception as error:
            outcome = f"Error: {error}"

        async def responses() -> AsyncIterator[ToolResponse]:
            yield (outcome if isinstance(outcome, ToolResponse) else ToolResponse([text_block(result_text(outcome))]))

        return responses()


@functools.cache
def _work_dir() -> Any:
    return LocalCommandLineCodeExecutor().work_dir


def _sandboxed(block: CodeBlock, timeout: float) -> ToolResponse:
    # The model chooses the timeout, so it is capped.
    result = LocalCommandLineCodeExecutor(min(timeout, 300), work_dir=_work_dir()).execute_code_blocks([block])
    return ToolResponse([text_block(f"exit code {result.exit_code}\n{result.output}")])


async def execute_python_code(code: str, timeout: float = 60) -> ToolResponse:
    """Run Python code in a sandbox, and get what it prints.

    Args:
        code: A whole program.
        timeout: The most seconds that it may take.
    """
    return _sandboxed(CodeBlock(code, "python"), timeout)


async def execute_shell_command(command: str, timeout: float = 60) -> ToolResponse:
    """Run a shell command in a sandbox, and get what it prints.

    Args:
        command: The command line.
        timeout: The most seconds that it may take.
    """
    return _sandboxed(CodeBlock(command, "sh"), timeout)
