"""Classic AutoGen's group chat."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from agent_magics.agents import prompts
from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.group import Group, Manager, speaker_method
from agent_magics.api.message_dicts import Messages, as_items, dicts_of
from agent_magics.api.session import ignore
from agent_magics.compat.autogen.agent_turns import transformed
from agent_magics.compat.autogen.agents import ConversableAgent
from agent_magics.core.errors import UsageError


class GroupChat(Group):
    """Agents that all hear each other, and the rules for who speaks next. A `GroupChatManager` runs it.

    Args:
        agents: Its members, each with a name of its own.
        messages: What has been said in it already.
        max_round: The most messages in a chat, the opening too.
        admin_name: Has no effect.
        func_call_filter: Whether a tool call goes to a member who can run it.
        speaker_selection_method: "auto" for the manager's model, "round_robin", "random", "manual", or a function of
            the last speaker and the group.
        max_retries_for_selecting_speaker: How often the model is asked again if it names nobody.
        allow_repeat_speaker: Whether a member may speak twice in a row, or those who may.
        allowed_or_disallowed_speaker_transitions: For each member, those who may follow it, or those who may not.
        speaker_transitions_type: Which of those two it is: "allowed" or "disallowed".
        send_introductions: Whether the members are first told about each other.
        select_speaker_message_template: The system message for choosing, with {roles} and {agentlist}.
        select_speaker_prompt_template: The question for choosing, with {agentlist}.
        select_speaker_transform_messages: A `TransformMessages` that shortens what the choosing model is shown.

    Example:
        >>> group = GroupChat([me, writer, critic], max_round=4, speaker_selection_method="round_robin")
    """

    DEFAULT_INTRO_MSG = prompts.INTRODUCTIONS.removesuffix("\n{roles}")

    def __init__(
        self,
        agents: Sequence[BaseAgent],
        messages: Messages | None = None,
        max_round: int = 10,
        admin_name: str | None = None,
        func_call_filter: bool = True,
        speaker_selection_method: str | Callable[..., Any] = "auto",
        max_retries_for_selecting_speaker: int = 2,
        allow_repeat_speaker: bool | Sequence[BaseAgent] | None = None,
        allowed_or_disallowed_speaker_transitions: Mapping[BaseAgent, Sequence[BaseAgent]] | None = None,
        speaker_transitions_type: str | None = None,
        send_introductions: bool = False,
        select_speaker_message_template: str | None = None,
        select_speaker_prompt_template: str | None = None,
        select_speaker_transform_messages: Callable[[Messages], Messages] | None = None,
        **unsupported: Any,
    ) -> None:
        ignore("GroupChat", {"admin_name": admin_name, **unsupported})
        if not all(isinstance(agent, BaseAgent) for agent in agents):
            raise UsageError("A GroupChat's agents must all be agents.")
        if not isinstance(max_round, int) or max_round < 1:
            raise UsageError(f"max_round must be a whole number from 1 up, not {max_round!r:.40}.")
        if not callable(speaker_selection_method):
            speaker_method(speaker_selection_method)
        super().__init__(agents)
        self.messages = messages if messages is not None else []
        self.max_round = max_round
        self.func_call_filter = func_call_filter
        self.send_introductions = send_introductions
        self.speaker_selection_method = speaker_selection_method
        self.selection_tries = 1 + max_retries_for_selecting_speaker
        self.selection_system, self.selection_prompt = (select_speaker_message_template, select_speaker_prompt_template)
        if transform := select_speaker_transform_messages:
            self.selection_reading = lambda context, transcript: transformed(context, transcript, [transform])
        self.allow_repeat_speaker = True if allow_repeat_speaker is None else allow_repeat_speaker
        if allowed_or_disallowed_speaker_transitions is not None:
            self.transitions = self._allowed(allowed_or_disallowed_speaker_transitions, speaker_transitions_type)

    def _allowed(
        self, graph: Mapping[BaseAgent, Sequence[BaseAgent]], kind: str | None
    ) -> Mapping[BaseAgent, Sequence[BaseAgent]]:
        if str(kind).lower() not in ("allowed", "disallowed"):
            raise UsageError('With transitions, speaker_transitions_type must be "allowed" or "disallowed".')
        for agent in [*graph, *(target for targets in graph.values() for target in targets)]:
            if agent not in self.agents:
                raise UsageError(f"The transitions name {agent!r:.60}, which isn't one of the group's agents.")
        if str(kind).lower() == "allowed":
            return graph
        return {agent: [other for other in self.agents if other not in graph.get(agent, ())] for agent in self.agents}

    @property
    def messages(self) -> Messages:
        """All that was said in it, as dicts. Changing the list changes that."""
        return dicts_of(self.state.transcript)

    @messages.setter
    def messages(self, messages: Messages) -> None:
        self.state.transcript.replace(as_items(messages))

    @property
    def agent_names(self) -> list[str]:
        """Its members' names, in order."""
        return [agent.name for agent in self.agents]

    def agent_by_name(self, name: str) -> BaseAgent | None:
        """A member, or None if there is none of that name.

        Args:
            name: The member's name.
        """
        return next((agent for agent in self.agents if agent.name == name), None)

    def next_agent(self, agent: BaseAgent) -> BaseAgent:
        """Whose turn comes next when the members take turns.

        Args:
            agent: The last speaker.
        """
        return self.agents[(self.agents.index(agent) + 1) % len(self.agents) if agent in self.agents else 0]

    def reset(self) -> None:
        """Forgets all that was said in it."""
        self.state.transcript.clear()


class GroupChatManager(ConversableAgent, Manager):
    """Stands for a group in a chat: to chat with it is to chat in the group.

    Args:
        groupchat: The group.
        name: Its own name.
        **options: Any argument of `ConversableAgent`. It needs an `llm_config` to choose speakers by "auto".

    Example:
        >>> me.initiate_chat(GroupChatManager(groupchat=group, llm_config={}), message="Plan a poster.")
    """

    def __init__(self, groupchat: GroupChat, name: str = "chat_manager", **options: Any) -> None:
        if not isinstance(groupchat, Group):
            raise UsageError("GroupChatManager needs a GroupChat: GroupChatManager(groupchat=GroupChat(agents=[...])).")
        super().__init__(name, **{"human_input_mode": "NEVER", "system_message": "", **options})
        self.group = self.groupchat = groupchat

    def reset(self) -> None:
        """Forgets all histories, the group's too."""
        super().reset()
        self.groupchat.reset()

    def resume(
        self,
        messages: Messages | str,
        remove_termination_string: str | Callable[[str], str] | None = None,
        silent: bool | None = False,
    ) -> tuple[BaseAgent, dict[str, Any]]:
        """Gives the group an earlier chat's messages, all but the last, and returns that one's speaker and it.

        To go on, let the speaker send it: `speaker.initiate_chat(manager, message=last, clear_history=False)`.

        Args:
            messages: The earlier chat, as `groupchat.messages` or `messages_to_string` gives it.
            remove_termination_string: Text to take out of the last message, or a function that changes its text.
            silent: Whether to leave out the note that says who goes on.
        """
        from agent_magics.compat.autogen.sending import resume

        listed = self.messages_from_string(messages) if isinstance(messages, str) else messages
        guest = ConversableAgent(f"{self.name}'s guest", human_input_mode="NEVER", llm_config=False)
        return resume(self, guest, listed, remove_termination_string, bool(silent))

    async def a_resume(self, *args: Any, **kwargs: Any) -> tuple[BaseAgent, dict[str, Any]]:
        """`resume`, with the same arguments, for `await`."""
        return self.resume(*args, **kwargs)

    def messages_to_string(self, messages: Messages) -> str:
        """A chat as JSON, to save for `resume`.

        Args:
            messages: Such as `groupchat.messages`.
        """
        return json.dumps(messages)

    def messages_from_string(self, message_string: str) -> Messages:
        """The messages of a chat that was saved as JSON.

        Args:
            message_string: What `messages_to_string` gave.
        """
        try:
            messages: Messages = json.loads(message_string)
        except (ValueError, RecursionError) as error:
            raise UsageError(f"Those messages aren't JSON ({error}). Pass what messages_to_string gave.") from None
        return messages
