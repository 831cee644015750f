"""ag2's `run()`: the tools that it lends, and its response in that library's form."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from agent_magics.api import equipment
from agent_magics.api.session import ignore
from agent_magics.compat.autogen.agent_tools import AgentWithTools
from agent_magics.core.errors import UsageError
from agent_magics.models.config import tool_name

if TYPE_CHECKING:
    from agent_magics.api.results import ChatResult


class RunResponse:
    def __init__(self, result: ChatResult) -> None:
        self.result = result
        self.messages, self.summary, self.cost = result.chat_history, result.summary, result.cost
        self.last_speaker = result.messages[-1].name if result.messages else None

    def process(self, processor: object = None) -> None:
        """The chat has run and been shown already."""
        ignore("process", {"processor": processor})

    @property
    def events(self) -> Any:
        raise UsageError("A run has no events to loop over. Call agent_magics.listen(function) before it starts.")

    def __repr__(self) -> str:
        return f"<RunResponse of {len(self.messages)} messages>"


class AsyncRunResponse:
    def __init__(self, response: RunResponse) -> None:
        self._response = response

    async def process(self, processor: object = None) -> None:
        self._response.process(processor)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._response, name)

        async def ready() -> Any:
            return value

        return ready()


@contextlib.contextmanager
def lending(tools: Any, agent: AgentWithTools, user: AgentWithTools) -> Iterator[None]:
    """In the block the agent's model may call `tools` too, and `user` runs all that it may call."""
    model, offered, runnable = agent.model_settings(), dict(agent.offered_functions), dict(user.function_map)
    schemas = {tool_name(schema): schema for schema in (model.tools if model else ())}
    lent: list[str] = []
    try:
        for name, tool in equipment.named(tools):
            agent.register_for_llm(name=name)(tool)
            lent = [key for key, function in agent.offered_functions.items() if function is not offered.get(key)]
        user.register_function(agent.offered_functions)
        yield
    finally:
        user.function_map = runnable
        for name in lent:  # one may have stood in for the agent's own tool of that name
            agent.update_tool_signature(schemas.get(name, name), is_remove=name not in schemas)
            del agent.offered_functions[name]
        agent.offered_functions |= offered
