"""What particular libraries know or expect, beyond their requests."""

from __future__ import annotations

import contextlib
import re
import sys
from types import FrameType

from agent_magics.core.errors import one_line

UNNAMED = "assistant"
_CALLERS = ("self", "agent", "from_agent", "public_agent", "current_agent")
_OF_AN_AGENT = re.compile(r"(agents?|autogen_agentchat|pydantic_ai|crewai|smolagents|agent_framework|llama_index)\b")


def speaker_and_branch() -> tuple[str, str]:
    """The agent's name and, where several copies of one graph node run at once, which of them this is.

    A request rarely says, so this looks around where the call is made.
    """
    if config := sys.modules.get("langchain_core.runnables.config"):
        metadata = (config.var_child_runnable_config.get() or {}).get("metadata") or {}
        if node := metadata.get("lc_agent_name") or metadata.get("langgraph_node"):
            return one_line(node, 60), str(metadata.get("langgraph_path", ""))
    runs = sys.modules.get("pydantic_ai._run_context")
    with contextlib.suppress(AttributeError):  # no run, or another version
        if runs and (name := runs.get_current_run_context().agent.name):
            return one_line(name, 60), ""
    with contextlib.suppress(RuntimeError, AttributeError):  # no team is running
        if autogen := sys.modules.get("autogen_core"):
            return one_line(re.sub(r"_[0-9a-f-]{36}$", "", autogen.MessageHandlerContext.agent_id().type), 60), ""
    frame: FrameType | None = sys._getframe()
    while frame:
        if _OF_AN_AGENT.match(frame.f_globals.get("__name__") or "") and (name := _agent_in(frame)):
            return name, ""
        frame = frame.f_back
    return UNNAMED, ""


def dated_name(model: str) -> str:
    """autogen-agentchat warns unless a reply names the model as OpenAI would, with its date."""
    models = sys.modules.get("autogen_ext.models.openai._model_info")
    return str(models.resolve_model(model)) if models else model


def _agent_in(frame: FrameType) -> str:
    for value in map(frame.f_locals.get, _CALLERS):
        if type(value).__name__.endswith("Agent"):
            with contextlib.suppress(Exception):  # these may be properties
                name = getattr(value, "role", None) or getattr(value, "name", None) or type(value).__name__
                return one_line(name, 60)
    return ""
