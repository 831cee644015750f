"""`%%initiate_chats`."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from types import SimpleNamespace

from agent_magics.api import chats
from agent_magics.api.openings import with_message_function
from agent_magics.api.resume import CellCall
from agent_magics.chats.chat import Chat
from agent_magics.chats.group_order import turn_order_for
from agent_magics.chats.preparation import check_ready
from agent_magics.chats.sequence import QueuedChat
from agent_magics.commands.magics import participants, values
from agent_magics.commands.magics.chat_options import call_options, chat_for, deliver, earlier_chats, queued
from agent_magics.commands.magics.options import MAGICS, SECTION
from agent_magics.commands.magics.reruns import replacing_own_turns
from agent_magics.core.errors import UsageError
from agent_magics.core.fences import fenced_lines

_SECTION_LINE = re.compile(r"---[ \t]+(?![-|:])(\S.*)")


def initiate_chats(line: str, cell: str | None) -> None:
    options = MAGICS["initiate_chats"].parse(line)
    if options.names:
        raise UsageError("%%initiate_chats takes no names. Start each section of the body with: --- SENDER RECIPIENT")
    sections, queue, names, started = _sections(cell or ""), [], [], set()
    continued: dict[int, Chat] = {}
    """The chats that add to what was said before this cell, by section."""
    for number, (heading, body) in enumerate(sections, 1):
        with _in_section(number):
            chat, next_up = _section(SECTION.parse(heading, raw=options.raw), options, body)
            everyone = turn_order_for(chat).everyone
        if not (chat.clear_history or chat.continues) and frozenset(everyone) not in started:
            continued[number] = chat
        queue.append(next_up)
        names += [agent.name for agent in everyone]
        started.add(frozenset(everyone))
    text = repr([body for _, body in sections])
    call = call_options(options, CellCall.of("initiate_chats", names, text, adds_to_history=bool(continued)))
    for number, chat in continued.items():
        with _in_section(number):
            chats.check_has_past(chat, call)
    with replacing_own_turns(list(continued.values()), line, cell or "", fresh=options.fresh):
        deliver(chats.run_sequence(queue, call), options)


@contextlib.contextmanager
def _in_section(number: int) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"Section {number}: {error}") from None


def _section(options: SimpleNamespace, whole_cell: SimpleNamespace, body: str) -> tuple[Chat, QueuedChat]:
    options.max_turns, options.silent = (options.max_turns or whole_cell.max_turns, options.silent or whole_cell.silent)
    who = participants.for_chat(options)
    given = _context(options, body)
    function = options.message and values.function_named(options.message, "--message", "sender, recipient, context")
    check_ready(who.members)
    chat = chat_for(who, options, body, earlier_chats(options))
    make = with_message_function(chat, function, given, options.carryover) if function else queued(chat, options).chat
    return chat, QueuedChat(lambda context, summaries: make(context, [] if options.no_carryover else summaries))


def _context(options: SimpleNamespace, body: str) -> dict[str, str]:
    if any("=" not in pair for pair in options.context) or (options.context and not options.message):
        raise UsageError("--context takes KEY=VALUE, and goes with --message FUNCTION.")
    given = dict(pair.split("=", 1) for pair in options.context)
    if taken := given.keys() & {"sender", "recipient", "message", "max_turns", "cache"}:
        raise UsageError(f"--context can't set {min(taken)}. Choose another key.")
    if options.message and body.strip():
        raise UsageError("--message computes the message, so the section takes no text. Pass it with --context.")
    return given


def _sections(cell: str) -> list[tuple[str, str]]:
    sections: list[tuple[str, list[str]]] = []
    in_code = fenced_lines(cell)
    for number, line in enumerate(cell.split("\n")):
        if number not in in_code and (heading := _SECTION_LINE.fullmatch(line.rstrip())):
            sections.append((heading[1], []))
        elif sections:
            sections[-1][1].append(line)
        elif line.strip():
            break
    if not sections:
        raise UsageError("The body must start with a section's line: --- SENDER RECIPIENT")
    return [(heading, "\n".join(lines)) for heading, lines in sections]
