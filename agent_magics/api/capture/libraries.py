"""What particular libraries know or expect, beyond their requests."""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Callable, Mapping
from itertools import accumulate
from types import FrameType
from typing import Any

from agent_magics.api.capture.conversations import remember
from agent_magics.api.capture.patches import Patches
from agent_magics.core.errors import one_line
from agent_magics.core.ids import digest

UNNAMED = "assistant"
_CALLERS = ("self", "agent", "from_agent", "public_agent", "current_agent")
_OF_AN_AGENT = re.compile(r"(agents?|autogen_agentchat|pydantic_ai|crewai|smolagents|agent_framework|llama_index)\b")
_node_paths: dict[str, str] = {}
"""The place in its graph of each node that ran a subgraph, by that run's namespace, which is new each time."""


def install(patches: Patches) -> None:
    """Notes the node in which each of LangGraph's subgraphs starts, since its own nodes aren't told."""

    def noting(real: Any) -> Callable[..., Any]:
        def stream(graph: Any, *args: Any, **options: Any) -> Any:
            if metadata := _graph_node():
                remember(_node_paths, metadata.get("langgraph_checkpoint_ns"), str(metadata.get("langgraph_path")))
            return real(graph, *args, **options)

        return stream

    def patch(pregel: Any) -> None:
        for name in ("stream", "astream"):
            patches.wrap(pregel.Pregel, name, noting)

    patches.when_imported("langgraph.pregel", patch)


def _graph_node() -> Mapping[str, Any]:
    """What LangGraph says of the node that is running here. Empty outside one."""
    config = sys.modules.get("langchain_core.runnables.config")
    metadata = (config.var_child_runnable_config.get() or {}).get("metadata") or {} if config else {}
    return metadata if "langgraph_node" in metadata else {}


def branch() -> str:
    """Which copy of a graph's node is running here. Copies may send the same request, and get different replies."""
    if not (metadata := _graph_node()):
        return ""
    outer = accumulate(str(metadata.get("langgraph_checkpoint_ns")).split("|")[:-1], "{}|{}".format)
    return digest("".join([*(_node_paths.get(one, "") for one in outer), str(metadata.get("langgraph_path"))]), 8)


def speaker() -> str:
    """The name of the agent that is calling. A request rarely says, so this looks around where the call is made."""
    if metadata := _graph_node():
        return one_line(metadata.get("lc_agent_name") or metadata["langgraph_node"], 60)
    runs = sys.modules.get("pydantic_ai._run_context")
    with contextlib.suppress(AttributeError):  # no run, or another version
        if runs and (name := runs.get_current_run_context().agent.name):
            return one_line(name, 60)
    with contextlib.suppress(RuntimeError, AttributeError):  # no team is running
        if autogen := sys.modules.get("autogen_core"):
            return one_line(re.sub(r"_[0-9a-f-]{36}$", "", autogen.MessageHandlerContext.agent_id().type), 60)
    frame: FrameType | None = sys._getframe()
    while frame:
        if _OF_AN_AGENT.match(frame.f_globals.get("__name__") or "") and (name := _agent_in(frame)):
            return name
        frame = frame.f_back
    return UNNAMED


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
