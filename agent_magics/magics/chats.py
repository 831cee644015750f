"""`%%initiate_chat`, `%%initiate_chats` and `%%msghub`."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from agent_magics.api import each
from agent_magics.api.chats import link_for
from agent_magics.api.results import collecting
from agent_magics.engine.agent import Agent
from agent_magics.engine.conversation import Chat, Conversation
from agent_magics.engine.sequence import Link, run_sequence
from agent_magics.engine.turn import check_ready
from agent_magics.errors import UsageError
from agent_magics.fences import fenced_lines
from agent_magics.magics import casts, values
from agent_magics.magics.casts import Cast
from agent_magics.magics.options import MAGICS, SECTION
from agent_magics.magics.parser import Magic
from agent_magics.magics.reruns import replacing_own_turns

DEFAULT_TURNS, DEFAULT_JOBS = 10, 8
_SUMMARIES = {"last": "last_msg", "reflect": "reflection_with_llm", "none": None}
_SECTION_LINE = re.compile(r"---[ \t]+(?![-|:])(\S.*)")
_USES_ITEM = re.compile(r"\{\{\s*item\b")


def initiate_chat(line: str, cell: str | None) -> None:
    _run(MAGICS["initiate_chat"], casts.for_chat, line, cell or "")


def msghub(line: str, cell: str | None) -> None:
    _run(MAGICS["msghub"], casts.for_hub, line, cell or "")


def _run_options(options: SimpleNamespace) -> dict[str, Any]:
    return {"also_as": options.o, "answers": options.answer, "fresh": options.fresh, "budget": options.budget}


def _run(magic: Magic, cast_for: Callable[[SimpleNamespace], Cast], line: str, body: str) -> None:
    if any(option.flag == "--each" for option, _ in magic.read(line)[1]):
        _run_each(magic, cast_for, line, body)
        return
    options = magic.parse(line)
    if options.jobs:
        raise UsageError("--jobs goes with --each. Add --each VAR, or drop it.")
    cast = cast_for(options)
    chat = _link(cast, options, body).chat(None)
    continued = [] if chat.clear_history else [cast.floor()]
    with replacing_own_turns(continued, line + body), collecting(**_run_options(options)) as collected:
        collected.add(conversation := Conversation(chat))
        conversation.run()


def _run_each(magic: Magic, cast_for: Callable[[SimpleNamespace], Cast], line: str, body: str) -> None:
    options = magic.parse(line, leave_out=lambda text: bool(_USES_ITEM.search(text)))
    cast, (items, table) = cast_for(options), each.items_of(values.variable(options.each, "--each"))
    if not body.strip():
        raise UsageError("--each needs an opening message in the body, with {{item}} in it.")
    is_answered = any(option.flag == "--answer" for option, _ in magic.read(line)[1])
    is_watched = cast.has_person and not is_answered  # a person must see what they answer

    def chat_for(item: Any) -> tuple[Chat, list[str]]:
        values.set_item(item)
        own = magic.parse(line) if _USES_ITEM.search(line) else options
        chat = _link(cast, own, body).chat(None)
        return replace(chat, silent=chat.silent or not is_watched), own.answer

    with values.item_scope():
        for item in items[:1]:  # a misspelt column fails the cell, not every row
            chat_for(item)
            check_ready(cast.members)
        each.run_each(
            items, table, chat_for, 1 if is_watched else options.jobs or DEFAULT_JOBS, **_run_options(options)
        )


def _link(cast: Cast, options: SimpleNamespace, body: str, context: dict[str, Any] | None = None) -> Link:
    context = dict(context or {})
    goes_on, body = getattr(options, "continue"), body.strip("\r\n")
    message = context.pop("message", None) or (body.strip() and (body if options.raw else values.fill(body))) or None
    summary = casts.function_or_word(
        options.summary or ("reflect" if options.summary_prompt else "last"),
        list(_SUMMARIES),
        "--summary",
        "sender, recipient, summary_args",
    )
    if options.summary_prompt and summary in ("last", "none"):
        raise UsageError(f"--summary-prompt has no effect with --summary {summary}. Drop one.")
    is_hub = bool(cast.settings.get("is_hub"))
    if is_hub and not (message or goes_on):
        raise UsageError("%%msghub needs an announcement in its body.")
    described = {
        "sender": cast.sender,
        "recipient": cast.recipient,
        "message": message,
        "clear_history": not goes_on,
        "silent": options.silent,
        "summary_method": summary if callable(summary) else _SUMMARIES[summary],
        "summary_args": {"summary_prompt": options.summary_prompt} if options.summary_prompt else {},
        "carryover": options.carryover,
    }
    overrides: dict[str, Any] = {"opening": "resume"} if goes_on and not message else {}
    turns = options.rounds or 1 if is_hub else options.max_turns
    if turns or cast.settings or not cast.manager:  # a manager made in Python keeps its max_round
        rounds = turns or (None if cast.has_person else DEFAULT_TURNS)
        announcements = int(is_hub and bool(message))
        overrides |= {
            "most_messages": rounds and rounds * len(cast.members) + announcements,
            "user_set_length": bool(turns),
            "length_is_cap": False,
        }
    link = link_for(context | described, group_settings=cast.settings, **overrides)

    def chat(summaries: list[Any] | None) -> Chat:
        if goes_on:
            cast.floor().check_has_past()
        return link.chat([] if summaries and options.no_carryover else summaries)

    return replace(link, chat=chat)


def initiate_chats(line: str, cell: str | None) -> None:
    options = MAGICS["initiate_chats"].parse(line)
    if options.names:
        raise UsageError("%%initiate_chats takes no names. Start each section of the body with: --- SENDER RECIPIENT")
    links: list[Link] = []
    started: set[frozenset[Agent]] = set()
    continued = []
    for number, (heading, body) in enumerate(_sections(cell or ""), 1):
        try:
            section = SECTION.parse(heading, raw=options.raw)
            cast = casts.for_chat(section)
            links.append(_section_link(cast, section, options, body))
            floor = cast.floor()
            if getattr(section, "continue") and frozenset(floor.everyone) not in started:
                floor.check_has_past()
                continued.append(floor)
            started.add(frozenset(floor.everyone))
        except UsageError as error:
            raise UsageError(f"Section {number}: {error}") from None
    with (
        replacing_own_turns(continued, line + (cell or "")),
        collecting(many=True, **_run_options(options)) as collected,
    ):
        run_sequence(links, collected.add)


def _section_link(cast: Cast, options: SimpleNamespace, whole_cell: SimpleNamespace, body: str) -> Link:
    options.max_turns, options.silent = (options.max_turns or whole_cell.max_turns, options.silent or whole_cell.silent)
    if any("=" not in pair for pair in options.context) or (options.context and not options.message):
        raise UsageError("--context takes KEY=VALUE, and goes with --message FUNCTION.")
    context: dict[str, Any] = dict(pair.split("=", 1) for pair in options.context)
    if taken := context.keys() & {"sender", "recipient", "message", "max_turns", "cache"}:
        raise UsageError(f"--context can't set {min(taken)}. Choose another key.")
    if options.message:
        if body.strip():
            raise UsageError("--message computes the message, so the section takes no text. Pass it with --context.")
        context["message"] = casts.function_named(options.message, "--message", "sender, recipient, context")
    check_ready(cast.members)
    return _link(cast, options, body, context)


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
