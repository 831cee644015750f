"""The methods of a classic AutoGen agent that concern its turns: their hooks, the histories they read, and replies."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import replace
from typing import Any

from agent_magics.agents.agent import BaseAgent, BuiltInStep, ReplyStep
from agent_magics.agents.group import history_for_summary
from agent_magics.api.agent import Agent
from agent_magics.api.message_dicts import (
    HistoriesByPartner,
    MessageDict,
    Messages,
    as_item,
    as_items,
    as_reply,
    dicts_of,
)
from agent_magics.api.session import ignore
from agent_magics.api.usage import usage_by_model
from agent_magics.core.errors import UsageError, suggestion
from agent_magics.core.history import History, HistoryItem
from agent_magics.core.messages import Message, paid
from agent_magics.runtime.context import RunContext

STATE, LAST, ALL, SEND = HOOKS = (
    "update_agent_state",
    "process_last_received_message",
    "process_all_messages_before_reply",
    "process_message_before_send",
)
Hook = Callable[..., Any]


class AgentWithTurns(Agent):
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

    def generate_reply(
        self, messages: Sequence[Mapping[str, Any]] | None = None, sender: BaseAgent | None = None, **unsupported: Any
    ) -> str | dict[str, Any] | None:
        """One reply, which is neither shown nor remembered: its text, or a dict if it calls tools.

        Args:
            messages: What it answers, as dicts with "role" and "content". By default, its history with `sender`.
            sender: Whom it answers.
        """
        from agent_magics.api.single_reply import reply_once
        from agent_magics.compat.autogen.replies import Override

        ignore("generate_reply", unsupported)
        history = self._history_to_answer(messages, sender)
        if override := Override.under_way_for(self):
            reply = override.usual_reply(history)
        else:
            counted = self.state.auto_replies.copy()
            reply = reply_once(self, history, self.steps, partner=sender, with_hooks=True)
            self.state.auto_replies = counted
        return as_reply(reply) if reply else None

    def generate_oai_reply(
        self, messages: Sequence[Mapping[str, Any]] | None = None, sender: BaseAgent | None = None, config: Any = None
    ) -> tuple[bool, str | dict[str, Any] | None]:
        """Its model's reply alone, as `(True, reply)`. With no model it gives `(False, None)`.

        Args:
            messages: What it answers. By default, its history with `sender`.
            sender: Whom it answers.
            config: Has no effect, since the agent's own model answers.
        """
        from agent_magics.api.single_reply import reply_once

        ignore("generate_oai_reply", {"config": config})
        history = self._history_to_answer(messages, sender)
        reply = reply_once(self, history, ["model"], partner=sender) if self.model_settings() else None
        return (True, as_reply(reply)) if reply else (False, None)

    def _history_to_answer(self, messages: Sequence[Mapping[str, Any]] | None, sender: BaseAgent | None) -> History:
        if messages is None and sender is None:
            raise UsageError('generate_reply needs messages, like [{"role": "user", "content": "Hello"}].')
        return History(self.state.histories[sender].items if messages is None else as_items(messages))

    def own_steps(self) -> list[ReplyStep | BuiltInStep]:
        if getattr(self.generate_reply, "__func__", None) is AgentWithTurns.generate_reply:
            return self.steps
        from agent_magics.compat.autogen.replies import Override

        return [Override(self.generate_reply)]

    def register_reply(
        self,
        trigger: Any,
        reply_func: Callable[..., Any],
        position: int = 0,
        config: Any = None,
        reset_config: Callable[[Any], None] | None = None,
        *,
        ignore_async_in_sync_chat: bool = False,
        remove_other_reply_funcs: bool = False,
    ) -> None:
        """Adds a reply of your own.

        Args:
            trigger: Whom it answers: an agent, a name, a class, a function of the sender, or a list of those.
            reply_func: Takes `recipient, messages, sender, config`, and gives `(True, reply)`, or `(False, None)` to
                pass. It may be async.
            position: Its place among the agent's replies. 0 is first.
            config: Passed to the function.
            reset_config: Called with `config` when the agent is reset.
            ignore_async_in_sync_chat: Has no effect, since async functions work in any chat.
            remove_other_reply_funcs: Whether it becomes the agent's only reply.
        """
        from agent_magics.compat.autogen.replies import CustomReply, insert

        step = CustomReply(trigger, reply_func, config)
        step.reset_config = reset_config
        if remove_other_reply_funcs:
            self.steps = []
        insert(self, step, position)

    def register_nested_chats(
        self,
        chat_queue: Sequence[Mapping[str, Any]],
        trigger: Any,
        reply_func_from_nested_chats: str | Callable[..., Any] = "summary_from_nested_chats",
        position: int = 2,
        use_async: bool | None = None,
        config: Any = None,
        **unsupported: Any,
    ) -> None:
        """Makes it run other chats before it answers, and answer with the last one's summary.

        Args:
            chat_queue: A dict for each chat, with "recipient". The first "message" defaults to the incoming one.
            trigger: Whom it answers in this way, as for `register_reply`.
            reply_func_from_nested_chats: A function of the queue and a reply function's arguments, to run them itself.
            position: Its place among the agent's replies. 2 is just after the check for a stop message.
            use_async: Has no effect, since nested chats work in any chat.
            config: Passed to the functions.
        """
        from agent_magics.compat.autogen.replies import insert, nested_step

        ignore("register_nested_chats", unsupported)
        insert(self, nested_step(chat_queue, trigger, reply_func_from_nested_chats, config), position)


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
