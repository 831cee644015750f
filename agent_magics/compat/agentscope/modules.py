"""Which of our modules stands for each of AgentScope's, and what to use for the names that are left out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from agent_magics.core.errors import UsageError

_HOME = "agent_magics.compat.agentscope"
_SAME = ("agent", "evaluate", "formatter", "mcp", "memory", "message", "model", "pipeline", "plan", "tool", "tuner")
_ELSEWHERE = {"module": "state", "session": "state", "token": "formatter", "realtime": "model"}
"""The modules of theirs whose names are in a file of ours that has another name."""
MODULES = {
    "agentscope": _HOME,
    **{f"agentscope.{part}": f"{_HOME}.{_ELSEWHERE.get(part, part)}" for part in (*_SAME, *_ELSEWHERE)},
}
PLACEHOLDERS = {
    "agentscope.agent.RealtimeAgent",
    *(f"agentscope.realtime.{maker}RealtimeModel" for maker in ("DashScope", "Gemini", "OpenAI")),
    *(f"agentscope.token.{maker}TokenCounter" for maker in ("Anthropic", "Gemini", "HuggingFace", "OpenAI")),
}
"""Classes that are left out, but that lessons import. Only a use of one fails."""

_ADVICE = {
    "To let an agent search documents, make it with `%%agent NAME --docs FOLDER`.": ["rag", "embedding"],
    "For notes that outlast a chat, make an agent with `%%agent NAME --memory FILE`.": [
        *("memory.LongTermMemoryBase", "memory.Mem0LongTermMemory", "memory.ReMePersonalLongTermMemory"),
        *("memory.ReMeTaskLongTermMemory", "memory.ReMeToolLongTermMemory"),
    ],
    "Use InMemoryMemory, and keep it in a file with agentscope.session.JSONSession.": [
        *("memory.AsyncSQLAlchemyMemory", "memory.RedisMemory", "memory.TablestoreMemory"),
        *("session.RedisSession", "session.TablestoreSession"),
    ],
    "Messages here have no sound, so use a ReActAgent, which talks in text and pictures.": [
        *("realtime", "tts", "agent.RealtimeAgent"),
    ],
    "To let several agents hear each other, use MsgHub.": ["pipeline.ChatRoom"],
    "To reach another program's agent, call it in a tool, or offer it through an MCP server.": [
        *("a2a", "agent.A2AAgent"),
    ],
    "Use CharTokenCounter or your own TokenCounterBase, and see `agent.usages` for the tokens that were used.": [
        "token"
    ],
    "For traces, use `%agent_config trace=otel` or agent_magics.listen.": ["tracing"],
    "The notebook takes Studio's place: it shows each message as a card, and UserAgent asks there.": [
        *("hooks", "agent.StudioUserInput"),
    ],
    "UserAgent asks in the notebook or the terminal; to ask elsewhere, subclass AgentBase and define `reply`.": [
        *("agent.TerminalUserInput", "agent.UserInputBase", "agent.UserInputData"),
    ],
    "Nothing here trains a model; to compare prompts and models, use agent_magics.run_experiment.": [
        *("tune", "tuner", "model.TrinityChatModel"),
    ],
    "Use GeneralEvaluator with FileEvaluatorStorage and a BenchmarkBase of your own.": ["evaluate"],
    'Use OpenAIChatModel with wire="responses".': ["model.OpenAIResponseModel"],
    "Use a provider's formatter, such as OpenAIChatFormatter, which takes token_counter and max_tokens.": ["formatter"],
    "Write a function that calls that service, and register it as a tool.": [
        *("tool.dashscope_image_to_text", "tool.dashscope_text_to_audio", "tool.dashscope_text_to_image"),
        *("tool.openai_audio_to_text", "tool.openai_create_image_variation", "tool.openai_edit_image"),
        *("tool.openai_image_to_text", "tool.openai_text_to_audio", "tool.openai_text_to_image"),
    ],
    "Raise any exception in a tool, and its text goes back to the model.": ["exception"],
    "Annotate with Python's own types, such as dict and Callable.": ["types"],
    "Use Python's logging module.": ["logger", "setup_logger"],
}
LEFT_OUT = {f"agentscope.{name}": advice for advice, names in _ADVICE.items() for name in names}


def refusal(subject: str, advice: str) -> Callable[..., NoReturn]:
    """Stands in for a method."""

    def refuse(self: object, *args: Any, **kwargs: Any) -> NoReturn:
        raise UsageError(f"{subject} isn't provided by agent_magics. {advice}")

    refuse.__doc__ = f"Not provided. {advice}"
    return refuse
