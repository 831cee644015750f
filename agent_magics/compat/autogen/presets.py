"""Classic AutoGen's two ready-made agents, and the sum of agents' usage."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from agent_magics.agents import prompts
from agent_magics.agents.agent import BaseAgent
from agent_magics.api.usage import cost_of
from agent_magics.compat.autogen.agents import ConversableAgent
from agent_magics.models.config import LlmConfig


class AssistantAgent(ConversableAgent):
    """An agent whose model solves tasks, writing code for a partner to run where that helps.

    Args:
        name: Its name in a chat.
        system_message: What its model is told first. By default, built-in instructions for solving tasks.
        llm_config: Its model, as a dict such as `{"model": "NAME"}`. `{}` is the default model.
        human_input_mode: When the person is asked: "NEVER", "ALWAYS" or "TERMINATE".
        **options: Any other argument of `ConversableAgent`.

    Example:
        >>> helper = AssistantAgent("helper", llm_config={"temperature": 0})
    """

    DEFAULT_SYSTEM_MESSAGE = prompts.ASSISTANT
    DEFAULT_DESCRIPTION = "Solves tasks, writing code where that helps."

    def __init__(
        self,
        name: str,
        system_message: str | None = prompts.ASSISTANT,
        llm_config: LlmConfig = None,
        *,
        human_input_mode: str = "NEVER",
        **options: Any,
    ) -> None:
        if system_message == prompts.ASSISTANT and options.get("description") is None:
            options["description"] = self.DEFAULT_DESCRIPTION
        super().__init__(name, system_message, llm_config=llm_config, human_input_mode=human_input_mode, **options)


class UserProxyAgent(ConversableAgent):
    """An agent that stands for the person, and runs the code that it receives in the sandbox.

    Args:
        name: Its name in a chat.
        human_input_mode: When the person is asked: "ALWAYS", "NEVER" or "TERMINATE".
        **options: Any other argument of `ConversableAgent`.

    Example:
        >>> me = UserProxyAgent("me", human_input_mode="NEVER", code_execution_config={"timeout": 30})
    """

    DEFAULT_USER_PROXY_AGENT_DESCRIPTIONS: ClassVar[dict[str, str]] = {
        **dict.fromkeys(("ALWAYS", "TERMINATE"), "A person who gives tasks and feedback."),
        "NEVER": "Runs code and tools.",
    }

    def __init__(self, name: str, *, human_input_mode: str = "ALWAYS", **options: Any) -> None:
        defaults: dict[str, Any] = {"system_message": "", "code_execution_config": {}, "llm_config": False}
        super().__init__(name, human_input_mode=human_input_mode, **defaults | options)
        if options.get("description") is None:
            self.description = self.system_message or self.DEFAULT_USER_PROXY_AGENT_DESCRIPTIONS[self.human_input_mode]


def gather_usage_summary(agents: Sequence[BaseAgent]) -> dict[str, Any]:
    """Tokens and dollars by model, with and without cached calls, as in `ChatResult.cost`.

    Args:
        agents: The agents whose calls are added up.
    """
    return cost_of([usage for agent in agents for usage in agent.usages])
