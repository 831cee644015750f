"""ag2's `run()`: a chat with a partner who may be supplied, and a response in that library's form."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.api import equipment
from agent_magics.api.results import ChatResult
from agent_magics.api.session import ignore
from agent_magics.core.errors import UsageError
from agent_magics.models.config import tool_name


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


def run_with(sender: Any, recipient: BaseAgent, options: Mapping[str, Any]) -> RunResponse:
    return RunResponse(sender.initiate_chat(recipient, **options))


def run_alone(
    agent: Any,
    make_user: Callable[..., Any],
    tools: Any,
    user_input: bool,
    user_options: Mapping[str, Any],
    msg_to: str,
    options: Mapping[str, Any],
) -> RunResponse:
    if msg_to not in ("agent", "user"):
        raise UsageError(f'msg_to is "agent" or "user", not {msg_to!r:.40}.')
    usual = {"name": "user", "human_input_mode": "ALWAYS" if user_input else "NEVER"}
    defined = make_user(**{**usual, **user_options})
    user = agent.run_executor = agent.run_executor or defined
    user.take_definition(defined)
    model, offered, runnable = agent.model_settings(), dict(agent.offered_functions), dict(user.function_map)
    schemas = {tool_name(schema): schema for schema in (model.tools if model else ())}
    lent: list[str] = []
    try:
        for name, tool in equipment.named(tools):
            agent.register_for_llm(name=name)(tool)
            lent = [key for key, function in agent.offered_functions.items() if function is not offered.get(key)]
        user.register_function(agent.offered_functions)
        return run_with(user, agent, options) if msg_to == "agent" else run_with(agent, user, options)
    finally:
        user.function_map = runnable
        for name in lent:  # one may have stood in for the agent's own tool of that name
            agent.update_tool_signature(schemas.get(name, name), is_remove=name not in schemas)
            del agent.offered_functions[name]
        agent.offered_functions |= offered
