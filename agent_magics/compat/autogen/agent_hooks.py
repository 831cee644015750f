"""Classic AutoGen's hooks: users' functions that change what an agent reads and sends."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.api.agent import Agent
from agent_magics.api.message_dicts import MessageDict, as_item, as_items, as_reply, dicts_of
from agent_magics.core.errors import UsageError, suggestion
from agent_magics.core.history import History, HistoryItem
from agent_magics.core.messages import Message
from agent_magics.runtime.context import RunContext

STATE, LAST, ALL, SEND = HOOKS = (
    "update_agent_state",
    "process_last_received_message",
    "process_all_messages_before_reply",
    "process_message_before_send",
)
Hook = Callable[..., Any]


class AgentWithHooks(Agent):
    hook_lists: dict[str, list[Hook]]
    silent: bool | None

    def register_hook(self, hookable_method: str, hook: Hook) -> None:
        """Adds a function that runs in each of its turns. It may be async.

        Args:
            hookable_method: When it runs. "process_last_received_message" takes the content of the message that is
                being answered, and gives new content. "process_all_messages_before_reply" takes the history, and gives
                the list for its model to read. "process_message_before_send" takes `sender, message, recipient,
                silent`, and gives the message. "update_agent_state" takes the agent and the history.
            hook: The function.
        """
        name = str(hookable_method).removeprefix("a_")
        if name not in HOOKS:
            hint = suggestion(name, HOOKS) or f" The hooks are {', '.join(HOOKS)}. To check texts, use guard=."
            raise UsageError(f"There is no hook {hookable_method!r:.60}.{hint}")
        if not callable(hook):
            raise UsageError(f"A hook is a function, not {hook!r:.60}.")
        if hook not in self.hook_lists[name]:
            self.hook_lists[name].append(hook)

    @property
    def may_start_chats(self) -> bool:
        """Whether a tool, a custom reply or a hook of its own could bring in an agent that isn't in its chat."""
        return super().may_start_chats or any(self.hook_lists.values())

    def begin_turn(self, context: RunContext, history: History) -> None:
        for hook in self.hook_lists[STATE]:
            context.call(hook, self, dicts_of(history))
        last = history.items[-1].message if self.hook_lists[LAST] and history.items else None
        if last and last.content is not None and not (last.aside or last.tool_results):
            entry = dicts_of(history)[-1]  # the change stays in the history
            for hook in self.hook_lists[LAST]:
                entry["content"] = _given_by(hook, context.call(hook, entry["content"]), str | list, "the content")

    def filtered(self, context: RunContext, history: History) -> History:
        return transformed(context, history, self.hook_lists[ALL])

    def as_sent(self, context: RunContext, message: Message, partner: BaseAgent) -> Message:
        if not self.hook_lists[SEND]:
            return message
        sent: Any = as_reply(message)
        for hook in self.hook_lists[SEND]:
            given = context.call(hook, sender=self, message=sent, recipient=partner, silent=bool(self.silent))
            sent = _given_by(hook, given, str | Mapping, "the message")
        if sent == as_reply(message):
            return message
        entry = MessageDict(HistoryItem.of(message, own=True))
        entry.update(sent if isinstance(sent, Mapping) else {"content": sent})
        return replace(as_item(entry).message, name=message.name, carried=())


def transformed(context: RunContext, history: History, hooks: Sequence[Hook]) -> History:
    """Each hook takes a list of dicts and gives one. They work on a copy, so nothing is forgotten."""
    if not (hooks and history.items):
        return history
    messages = copy.deepcopy(dicts_of(history))
    for hook in hooks:
        messages = _given_by(hook, context.call(hook, messages), list, "the list of messages")
    return History(as_items(messages))


def _given_by(hook: Hook, value: Any, kind: Any, what: str) -> Any:
    if not isinstance(value, kind):
        name = getattr(hook, "__name__", type(hook).__name__)
        raise UsageError(f"The hook {name} gave {value!r:.60}. It must return {what}, changed or not.")
    return value
