"""Conversations between language-model agents, inline in Jupyter. Start with `%load_ext agent_magics`."""

import importlib

__version__ = "0.1.0"

_PROVIDERS = ("Anthropic", "DashScope", "Gemini", "Ollama", "OpenAI")
# Each name is imported when first used, so that loading the extension is quick.
_HOMES = {
    "api.agents": "AssistantAgent ConversableAgent UserProxyAgent gather_usage_summary register_function",
    "api.aliases": "alias",
    "api.chats": "a_initiate_chats initiate_chats",
    "api.groups": "GroupChat GroupChatManager",
    "api.results": "ChatResult ChatResults load",
    "api.session": "replay",
    "api.agentscope.agent": "AgentBase ReActAgent UserAgent",
    "api.agentscope.formatter": " ".join(f"{name}ChatFormatter {name}MultiAgentFormatter" for name in _PROVIDERS),
    "api.agentscope.memory": "InMemoryMemory",
    "api.agentscope.message": "Msg TextBlock",
    "api.agentscope.model": " ".join(f"{name}ChatModel" for name in _PROVIDERS),
    "api.agentscope.pipeline": "MsgHub fanout_pipeline sequential_pipeline",
    "api.agentscope.tool": "Toolkit ToolResponse",
    "engine.agent": "Agent",
    "errors": "AgentMagicsError BudgetError ModelError RecordingError SandboxError UsageError",
    "files": "lesson_file",
    "messages": "Message",
    "models.config_list": "config_list_from_json filter_config",
    "settings": "configure",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> object:
    if name == "coding":
        return importlib.import_module("agent_magics.coding")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'agent_magics' has no attribute {name!r}")
    return getattr(importlib.import_module(f"agent_magics.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "coding"]


def load_ipython_extension(shell: object) -> None:
    importlib.import_module("agent_magics.magics").register(shell)
