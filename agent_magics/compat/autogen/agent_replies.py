"""The methods of a classic AutoGen agent that make one reply, or add ways of replying."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from agent_magics.agents.agent import BaseAgent, BuiltInStep, ReplyStep
from agent_magics.api.agent import Agent
from agent_magics.api.message_dicts import as_items, as_reply
from agent_magics.api.session import ignore
from agent_magics.core.errors import UsageError
from agent_magics.core.history import History


class AgentWithReplies(Agent):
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
        if getattr(self.generate_reply, "__func__", None) is AgentWithReplies.generate_reply:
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
