"""The methods of a classic AutoGen agent that read and change what it remembers."""

from __future__ import annotations

from collections.abc import MutableMapping
from typing import Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.group import history_for_summary
from agent_magics.api.agent import Agent
from agent_magics.api.message_dicts import HistoriesByPartner, Messages, dicts_of
from agent_magics.api.usage import usage_by_model
from agent_magics.core.errors import UsageError
from agent_magics.core.messages import paid


class AgentWithMemory(Agent):
    def max_consecutive_auto_reply(self, sender: BaseAgent | None = None) -> int:
        """How many replies in a row it gives without a person.

        Args:
            sender: The partner to whom that applies. None for any.
        """
        return self.reply_limit(sender)

    def update_max_consecutive_auto_reply(self, value: int, sender: BaseAgent | None = None) -> None:
        """Changes how many replies in a row it gives without a person.

        Args:
            value: The new limit.
            sender: The partner to whom it applies. None for all.
        """
        if not isinstance(value, int) or value < 0:
            raise UsageError(f"max_consecutive_auto_reply must be a whole number, not {value!r:.40}.")
        self.reply_limits = {**self.reply_limits, sender: value} if sender else {None: value}

    @property
    def chat_messages(self) -> MutableMapping[BaseAgent, Messages]:
        """Its history with each partner, as a list of dicts. Changing a list, or a dict in it, changes the history."""
        return HistoriesByPartner(self)

    _oai_messages = chat_messages  # private in classic AutoGen, but lessons read it

    def chat_messages_for_summary(self, agent: BaseAgent) -> Messages:
        """Its history with one partner or, for a manager, all that was said in its group.

        Args:
            agent: The partner.
        """
        return dicts_of(history_for_summary(self, agent))

    def last_message(self, agent: BaseAgent | None = None) -> dict[str, Any] | None:
        """The last message of its history with a partner. None if it has had no chat.

        Args:
            agent: The partner. Needed only if it has had several.
        """
        histories = [past for partner, past in self.state.histories.items() if past.items and agent in (None, partner)]
        if len(histories) > 1:
            raise UsageError(f"{self.name} has had several chats. Say whose: last_message(agent).")
        if agent and not histories:
            raise UsageError(f"{self.name} has had no chat with {agent.name}.")
        return dicts_of(histories[0])[-1] if histories else None

    def clear_history(self, recipient: BaseAgent | None = None, nr_messages_to_preserve: int | None = None) -> None:
        """Forgets what was said.

        Args:
            recipient: The partner whose history it forgets. None for all.
            nr_messages_to_preserve: How many of the newest messages it keeps.
        """
        for partner in [recipient] if recipient else list(self.state.histories):
            kept = self.state.histories[partner].items[-nr_messages_to_preserve:] if nr_messages_to_preserve else []
            self.state.forget(partner)
            self.state.histories[partner].replace(kept)

    def stop_reply_at_receive(self, sender: BaseAgent | None = None) -> None:
        """From now on it doesn't answer a `send`, so that one more message doesn't start the chat again.

        Args:
            sender: The partner to whom that applies. None for all.
        """
        self.state.answers_unasked -= {sender} if sender else set(self.state.answers_unasked)

    def reset(self) -> None:
        """Forgets all histories, counts and usage."""
        self.clear_history()
        self.state.auto_replies.clear()
        self.state.answers_unasked.clear()
        self.usages = []
        for step in self.steps:
            getattr(step, "reset", lambda: None)()

    def get_total_usage(self) -> dict[str, Any] | None:
        """The tokens and dollars of its own model calls, cached ones too. None if it has made none."""
        return usage_by_model(self.usages) if self.usages else None

    def get_actual_usage(self) -> dict[str, Any] | None:
        """The tokens and dollars of its own model calls, without cached ones. None if it has made none."""
        return usage_by_model(paid(self.usages)) if paid(self.usages) else None

    def print_usage_summary(self, mode: object = None) -> None:
        """Prints its calls, tokens and cost in one line.

        Args:
            mode: Has no effect, since the line tells cached calls from live ones.
        """
        from agent_magics.display.words import spending

        print(f"{self.name}: {' · '.join(spending(self.usages)) or 'no model calls'}")
