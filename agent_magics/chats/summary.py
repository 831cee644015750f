"""A chat's summary."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from agent_magics.agents import prompts
from agent_magics.agents.effects.model import ask_model
from agent_magics.agents.group import group_of, history_for_summary
from agent_magics.agents.teams import active_agent_in, handed_on_by, team_of
from agent_magics.agents.turns.compaction import as_last_compacted
from agent_magics.chats.chat import Chat
from agent_magics.core.errors import AgentMagicsError
from agent_magics.core.history import HistoryItem
from agent_magics.core.messages import without_stop_word
from agent_magics.core.redaction import clean
from agent_magics.models.prompt import Request
from agent_magics.runtime.context import ChatOver, RunContext


def last_words(history: Sequence[HistoryItem]) -> str:
    return without_stop_word(
        next((one.message.content or "" for one in reversed(history) if not one.message.aside), "")
    )


def is_in_doubt(context: RunContext, chat: Chat) -> bool:
    """Whether a finished chat that is restored needs its summary made again. An unchanged reflection costs no call.

    Its reflection may have failed or been asked for in other words, and its function may have been edited.
    """
    assert context.log
    is_unchanged = not callable(chat.summary.method) and chat.summary.method != "reflect"
    return context.completed.regeneration.is_summary or not (is_unchanged or context.log.inherited)


def summarise(context: RunContext, chat: Chat, last: Any) -> Any:
    summary, sender, recipient = chat.summary, chat.sender, chat.recipient
    if callable(summary.method):
        return context.call(summary.method, sender, recipient, dict(summary.arguments))
    if summary.method != "reflect":
        return last if summary.method == "last" else ""
    slot, partner = (recipient, sender) if recipient.model_settings() else (sender, recipient)
    holder = active_agent_in(slot, slot.state.histories[partner].items, team_of([slot]))
    author = holder if holder.model_settings() else slot
    if not author.model_settings():
        why = "Neither agent has a model."
    else:
        written = clean(summary.arguments.get("summary_prompt") or "")
        history = history_for_summary(sender if group_of(sender) else recipient, sender).items
        history = as_last_compacted(author, history)
        request = Request("", history, None, "named", written or prompts.SUMMARISE)
        known_by = {"system": prompts.written_by_user(written), "regenerate": context.completed.regeneration.is_summary}
        givers = handed_on_by(slot, slot.state.histories[partner].items, team_of([slot]))
        oversight = functools.reduce(operator.or_, [giver.oversight for giver in givers], author.oversight)
        try:
            if text := ask_model(context, author, partner, request, oversight, kind="summary", **known_by).content:
                return text
            why = "The model said nothing."
        except AgentMagicsError as error:
            why = str(error)
        except ChatOver as over:
            why = over.detail
    context.run.notice(f"The summary by reflection failed, so the last message stands in for it. {why}")
    return last
