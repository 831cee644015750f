"""An agent whose reply is worked out by a group of its own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.api.message_dicts import Messages, as_items
from agent_magics.compat.autogen.agents import ConversableAgent
from agent_magics.compat.autogen.groups import GroupChatManager
from agent_magics.compat.autogen.sending import give_past
from agent_magics.core.errors import UsageError
from agent_magics.core.messages import without_stop_word

_ANSWER = "Write the answer to the request that began this work. Its reader hasn't seen the work, so don't mention it."


class SocietyOfMindAgent(ConversableAgent):
    """`response_preparer` makes the reply from the group's messages: a prompt, or a function of the agent and those."""

    def __init__(
        self,
        name: str,
        chat_manager: GroupChatManager,
        response_preparer: str | Callable[[Any, Messages], Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(name, **{"system_message": "", "llm_config": False, **options})
        if isinstance(response_preparer, str) and not self.model_settings():
            raise UsageError(f"{name} needs a model to follow its response_preparer. Give it an llm_config.")
        self.response_preparer = response_preparer
        self.update_chat_manager(chat_manager)
        self.register_reply([BaseAgent, None], SocietyOfMindAgent._reply_from_group, position=-2)

    def update_chat_manager(self, chat_manager: GroupChatManager) -> None:
        if not isinstance(chat_manager, GroupChatManager):
            raise UsageError(f"chat_manager must be a GroupChatManager, not {chat_manager!r:.60}.")
        self.chat_manager = chat_manager

    def _reply_from_group(self, messages: Messages, sender: BaseAgent | None, config: Any) -> tuple[bool, Any]:
        manager, asker = self.chat_manager, sender.name if sender else "user"
        earlier = as_items(messages[:-1])
        give_past(manager, [replace(one.message, name=one.message.name or asker) for one in earlier])
        self.clear_history(manager)
        self.initiate_chat(manager, message=messages[-1]["content"] or "", clear_history=False)
        work, preparer = manager.groupchat.messages, self.response_preparer
        if callable(preparer):
            return True, preparer(self, work)
        if not (client := self.client):
            return True, without_stop_word(work[-1]["content"] or "").strip()
        lines = [f"{one.message.name}: {one.message.content}" for one in as_items(work) if one.message.content]
        response = client.create(prompt="\n\n".join([*lines, preparer or _ANSWER]))
        return True, response.choices[0].message.content
