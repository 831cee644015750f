"""AgentScope's agents."""

from __future__ import annotations

from typing import Any

from agent_magics.agents.effects.person import ask_person
from agent_magics.agents.turns.turn import Turn
from agent_magics.api.session import ignore
from agent_magics.compat.agentscope.agent_base import AgentBase, Heard
from agent_magics.compat.agentscope.histories import history_of
from agent_magics.compat.agentscope.message import Msg, blocks_of, listed
from agent_magics.compat.agentscope.modules import refusal
from agent_magics.compat.agentscope.react import ReActAgent, ReActAgentBase
from agent_magics.core.events import EXIT, Question
from agent_magics.core.messages import NOTHING_ATTACHED, Message

__all__ = ["AgentBase", "ReActAgent", "ReActAgentBase", "UserAgent"]


class UserAgent(AgentBase):
    """The person, as one of AgentScope's agents.

    Args:
        name: Their name in the conversation.

    Example:
        >>> msg = await UserAgent("me")(None)
    """

    override_class_input_method = override_instance_input_method = refusal(
        "Another way of input", "To ask elsewhere than in the notebook, subclass AgentBase and define `reply`."
    )

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    async def reply(self, msg: Heard = None, **unsupported: Any) -> Msg:
        """Asks the person. The answer is `exit` on End chat, and where nobody is there.

        Args:
            msg: What they are answering.
        """
        ignore("UserAgent", unsupported)

        def ask(turn: Turn) -> Message:
            question = Question(turn.agent.name, f"Reply as {turn.agent.name}")
            answer = ask_person(turn.context, turn.agent, question, turn.history.items)
            is_replayed = answer is not None and answer.by == "recorded"
            return Message(
                turn.agent.name, answer.text if answer else EXIT, "human", origin="replayed" if is_replayed else "live"
            ).with_added(*answer.attached if answer else NOTHING_ATTACHED)

        said = await self._one_step(self.name, ask, history_of(listed(msg), self.name), silent=self._hides_steps)
        text = (said.content or "") if said else EXIT
        answer = Msg(self.name, blocks_of(said) if said and said.pictures else text, "user")
        await self._finish_printing(answer)
        return answer
