"""`%%initiate_chat` and `%%msghub`."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from agent_magics.api import chats, each
from agent_magics.api.calls import CallOptions, opened
from agent_magics.api.going_on import MagicCell
from agent_magics.api.results import ChatResults
from agent_magics.engine.chats.chat import Chat
from agent_magics.engine.chats.preparation import check_ready
from agent_magics.engine.runtime.context import RunContext
from agent_magics.errors import UsageError
from agent_magics.magics import participants, values
from agent_magics.magics.chat_options import call_options, chat_for, deliver, earlier_chats, names_in, queued
from agent_magics.magics.options import MAGICS
from agent_magics.magics.parser import Magic
from agent_magics.magics.participants import Participants
from agent_magics.magics.reruns import replacing_own_turns

DEFAULT_JOBS = 8
_USES_ITEM = re.compile(r"\{\{\s*item\b")


def initiate_chat(line: str, cell: str | None) -> None:
    _run(MAGICS["initiate_chat"], participants.for_chat, line, cell or "")


def msghub(line: str, cell: str | None) -> None:
    _run(MAGICS["msghub"], participants.for_hub, line, cell or "")


def _run(magic: Magic, find: Callable[[SimpleNamespace], Participants], line: str, body: str) -> None:
    is_batch = any(option.flag == "--each" for option, _ in magic.read(line)[1])
    options = magic.parse(line, leave_out=lambda text: is_batch and bool(_USES_ITEM.search(text)))
    earlier = earlier_chats(options)
    options.names = options.names or names_in(earlier)
    who, adds = find(options), getattr(options, "continue") and not earlier
    call = call_options(options, MagicCell.of(magic.name, who.names, body, is_batch=is_batch, adds_to_history=adds))
    if is_batch:
        deliver(_run_each(magic, line, body, options, who, earlier, call), options)
        return
    if options.jobs:
        raise UsageError("--jobs goes with --each. Add --each VAR, or drop it.")
    chat = chat_for(who, options, body, earlier)
    if adds:
        chats.check_has_past(chat, call)
    with replacing_own_turns([chat] if adds else [], line, body, fresh=options.fresh):
        deliver(chats.run_chat(queued(chat, options), call), options)


def _run_each(
    magic: Magic, line: str, body: str, options: SimpleNamespace, who: Participants, earlier: Any, call: CallOptions
) -> ChatResults:
    items, table = each.items_of(values.variable(options.each, "--each"))
    if not (body.strip() or any(option.flag == "--attach" for option, _ in magic.read(line)[1])):
        raise UsageError("--each needs an opening message in the body, with {{item}} in it.")
    is_answered = any(option.flag == "--answer" for option, _ in magic.read(line)[1])
    is_watched = (who.has_person or who.asks_approval) and not is_answered  # a person must see what they answer

    def chat_for_row(context: RunContext) -> tuple[Chat, list[str]]:
        own = magic.parse(line) if _USES_ITEM.search(line) else options
        chat = queued(chat_for(who, own, body, earlier), own).chat(context, None)
        return replace(chat, silent=chat.silent or not is_watched), own.answer

    for item in items[:1]:  # a misspelt column fails the cell, not every row
        with opened() as outer, outer.entered(branch=replace(outer.branch, item=(item,))) as context:
            chat, _ = chat_for_row(context)
            check_ready(who.members)
        if not (chat.clear_history or chat.continues):
            chats.check_has_past(chat, call)
    return chats.run_each(items, table, chat_for_row, 1 if is_watched else options.jobs or DEFAULT_JOBS, call)
