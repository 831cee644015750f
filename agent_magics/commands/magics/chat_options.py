"""Turns the options that the chat magics share into what the API takes."""

from __future__ import annotations

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from agent_magics.agents.group import group_of
from agent_magics.api.calls import CallOptions
from agent_magics.api.openings import with_carryover
from agent_magics.api.picture_tags import PictureTags
from agent_magics.api.results import ChatResult, ChatResults
from agent_magics.api.resume import CellCall
from agent_magics.api.session import notify, the_session
from agent_magics.api.stored_chats import chat_to_continue, load
from agent_magics.chats.chat import Chat, Summary
from agent_magics.chats.sequence import QueuedChat
from agent_magics.commands.magics import values
from agent_magics.commands.magics.participants import Participants
from agent_magics.core.errors import UsageError
from agent_magics.core.events import YOU
from agent_magics.core.messages import Message
from agent_magics.core.parts import Text
from agent_magics.sandbox.links import clear_up_after_killed_kernels
from agent_magics.tools.search import attachments

DEFAULT_TURNS = 10


def call_options(options: SimpleNamespace, cell: CellCall) -> CallOptions:
    return CallOptions(options.answer, options.fresh, options.budget, also_as=options.o, cell=cell)


def deliver(result: ChatResult | ChatResults, options: SimpleNamespace) -> None:
    if options.to_cell:
        result.to_cell()


def earlier_chats(options: SimpleNamespace) -> Any:
    """What `--continue-from` names: a variable if there is one of that name, and else a file."""
    if not (name := options.continue_from):
        return None
    is_file = name.lower().endswith((".json", ".ipynb"))
    found = name if is_file else values.variable(name, "--continue-from")
    return load(found) if isinstance(found, str) or hasattr(found, "__fspath__") else found


def names_in(earlier: Any) -> list[str]:
    """The agents of the earlier chat, for a line that names none."""
    setup = None if earlier is None else chat_to_continue(earlier, None).setup
    return [name for name in setup.members if name != YOU] if setup else []


def chat_for(who: Participants, options: SimpleNamespace, body: str, earlier: Any = None) -> Chat:
    clear_up_after_killed_kernels()  # before --attach reads anything
    goes_on, body = getattr(options, "continue") or earlier is not None, body.strip("\r\n")
    content = [] if not body.strip() else [Text(body)] if options.raw else values.fill_content(body)
    PictureTags(the_session()).typed(body)
    opens = bool(content or options.attach)
    if who.is_hub and not (opens or goes_on):
        raise UsageError("%%msghub needs an announcement in its body.")
    chat = Chat(
        who.sender,
        who.recipient,
        Message(who.sender.name, parts=tuple(content) or (Text(""),)) if opens else "resume" if goes_on else "ask",
        clear_history=not goes_on,
        continues=None if earlier is None else chat_to_continue(earlier, who.names),
        silent=bool(options.silent or getattr(who.sender, "silent", False)),
        summary=_summary(options),
        attached=attachments.from_paths(options.attach, notify),
        group_settings=who.group_settings,
    )
    turns = options.rounds or 1 if who.is_hub else options.max_turns
    if who.has_own_manager and not turns:
        group = group_of(who.recipient) or group_of(who.sender)
        assert group
        length = group.max_round + bool(group_of(who.sender))
        return replace(chat, most_messages=length, user_set_length=True, length_is_cap=True)
    rounds, announcements = turns or (None if who.has_person else DEFAULT_TURNS), int(who.is_hub and opens)
    return replace(
        chat, most_messages=rounds and rounds * len(who.members) + announcements, user_set_length=bool(turns)
    )


def queued(chat: Chat, options: SimpleNamespace) -> QueuedChat:
    return QueuedChat(with_carryover(chat, options.carryover))


def _summary(options: SimpleNamespace) -> Summary:
    given = options.summary or ("reflect" if options.summary_prompt else "last")
    method = values.function_or_word(given, ["last", "reflect", "none"], "--summary", "sender, recipient, summary_args")
    if options.summary_prompt and method in ("last", "none"):
        raise UsageError(f"--summary-prompt has no effect with --summary {method}. Drop one.")
    return Summary(method, {"summary_prompt": options.summary_prompt} if options.summary_prompt else {})
