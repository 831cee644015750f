"""Makes the package's own tools from typed functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from agent_magics.core.errors import Refused
from agent_magics.core.parts import ToolResult
from agent_magics.runtime.context import RunContext
from agent_magics.tools.toolsets import Tool


def own_tool(function: Callable[..., ToolResult | str], **traits: Any) -> Tool:
    """A tool that is safe to repeat, unless `traits` say otherwise.

    The function's docstring is what a model is told. It also takes `context`, by keyword, and may raise Refused.
    """
    from agent_magics.tools.arguments import WrongArguments, bind  # these need pydantic, which is slow to import
    from agent_magics.tools.schemas import describe

    offered, name = functools.partial(function, context=None), function.__name__

    def action(context: RunContext, arguments: Mapping[str, Any]) -> ToolResult:
        try:
            found = bind(offered, arguments)(context=context)
        except WrongArguments as error:
            return ToolResult("", "", f"Error: wrong arguments for {name}: {error}", is_error=True, key="(refused)")
        except Refused as error:
            return ToolResult("", "", f"Error: {error}", is_error=True, key="(refused)")
        return ToolResult("", "", found) if isinstance(found, str) else found

    return replace(Tool(name, None, describe(offered), action, is_repeatable=True), **traits)
