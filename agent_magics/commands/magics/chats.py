"""`%%initiate_chat`, `%%msghub` and `%%initiate_chats`: they turn a cell into a chat, a batch or a sequence."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from agent_magics.agents.group import group_of
from agent_magics.agents.teams import team_of
from agent_magics.api import chats
from agent_magics.api.calls import CallOptions, notebook_agents
from agent_magics.api.described_chats import with_carryover, with_message_function
from agent_magics.api.equipment import listed
from agent_magics.api.expecting import expectations
from agent_magics.api.experiments import variations
from agent_magics.api.experiments.plan import Factor, Plan, option_factor, variable_factor
from agent_magics.api.experiments.running import run_plan
from agent_magics.api.picture_tags import PictureTags
from agent_magics.api.results import ChatResult, ChatResults, items_in
from agent_magics.api.resume import CellCall
from agent_magics.api.session import notify, the_session
from agent_magics.api.stored_chats import chat_to_continue, load
from agent_magics.chats.chat import Chat, Summary
from agent_magics.chats.group_order import turn_order_for
from agent_magics.chats.preparation import check_ready
from agent_magics.chats.sequence import QueuedChat
from agent_magics.commands.magics import participants, values
from agent_magics.commands.magics.agents import find_agent
from agent_magics.commands.magics.options import MAGICS, SECTION
from agent_magics.commands.magics.parser import Magic
from agent_magics.commands.magics.participants import Participants
from agent_magics.commands.magics.reruns import replacing_own_turns
from agent_magics.core.errors import UsageError
from agent_magics.core.events import YOU
from agent_magics.core.fences import fenced_lines
from agent_magics.core.messages import Message
from agent_magics.core.parts import Text
from agent_magics.core.trials import ITEM
from agent_magics.runtime.context import RunContext
from agent_magics.sandbox.links import clear_up_after_killed_kernels
from agent_magics.tools.search import attachments

DEFAULT_TURNS = 10
_BATCH_FLAGS = ("--each", "--repeat", "--vary", "--check", "--expect")
_SECTION_LINE = re.compile(r"---[ \t]+(?![-|:])(\S.*)")


def initiate_chat(line: str, cell: str | None) -> None:
    _run(MAGICS["initiate_chat"], participants.for_chat, line, cell or "")


def msghub(line: str, cell: str | None) -> None:
    _run(MAGICS["msghub"], participants.for_hub, line, cell or "")


def _run(magic: Magic, find: Callable[[SimpleNamespace], Participants], line: str, body: str) -> None:
    is_batch = any(option.flag in _BATCH_FLAGS for option, _ in magic.read(line)[1])
    options = magic.parse(line, leave_out=_differs_by_row(magic, line))
    if options.limit and not options.each:
        raise UsageError("--limit goes with --each. Add --each VAR, or drop it.")
    earlier = _earlier_chats(options)
    if not options.names and earlier is not None and (setup := chat_to_continue(earlier, None).setup):
        options.names = [name for name in setup.members if name != YOU]
    who, adds = find(options), getattr(options, "continue") and not earlier
    call = _call_options(options, CellCall.of(magic.name, who.names, body, is_batch=is_batch, adds_to_history=adds))
    if is_batch:
        _deliver(_run_batch(magic, line, body, options, who, earlier, call), options)
        return
    if options.jobs:
        raise UsageError("--jobs goes with --each, --repeat or --vary. Add one of those, or drop it.")
    chat = _chat_for(who, options, body, earlier)
    if adds:
        chats.check_has_past(chat, call)
    with replacing_own_turns([chat] if adds else [], line, body, fresh=options.fresh):
        _deliver(chats.run_chat(_queued(chat, options), call), options)


def _call_options(options: SimpleNamespace, cell: CellCall) -> CallOptions:
    return CallOptions(options.answer, options.fresh, options.budget, also_as=options.o, cell=cell)


def _deliver(result: ChatResult | ChatResults, options: SimpleNamespace) -> None:
    if options.to_cell:
        result.to_cell()


def _earlier_chats(options: SimpleNamespace) -> Any:
    """What `--continue-from` names: a variable if there is one of that name, and else a file."""
    if not (name := options.continue_from):
        return None
    is_file = name.lower().endswith((".json", ".ipynb"))
    found = name if is_file else values.variable(name, "--continue-from")
    return load(found) if isinstance(found, str) or hasattr(found, "__fspath__") else found


def _chat_for(who: Participants, options: SimpleNamespace, body: str, earlier: Any) -> Chat:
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


def _queued(chat: Chat, options: SimpleNamespace) -> QueuedChat:
    return QueuedChat(with_carryover(chat, options.carryover))


def _summary(options: SimpleNamespace) -> Summary:
    given = options.summary or ("reflect" if options.summary_prompt else "last")
    method = values.function_or_word(given, ["last", "reflect", "none"], "--summary", "sender, recipient, summary_args")
    if options.summary_prompt and method in ("last", "none"):
        raise UsageError(f"--summary-prompt has no effect with --summary {method}. Drop one.")
    return Summary(method, {"summary_prompt": options.summary_prompt} if options.summary_prompt else {})


def _differs_by_row(magic: Magic, line: str) -> Callable[[str], bool]:
    """Tells the texts that hold `{{item}}` or a varied variable, and so are filled in anew for each chat."""
    given = [(option.flag, text) for option, text in magic.read(line)[1]]
    names = [ITEM for flag, _ in given if flag == "--each"] + [text for flag, text in given if flag == "--vary"]
    pattern = re.compile(rf"\{{\{{\s*({'|'.join(map(re.escape, names))})\b")
    return lambda text: bool(names and pattern.search(text))


def _run_batch(
    magic: Magic, line: str, body: str, options: SimpleNamespace, who: Participants, earlier: Any, call: CallOptions
) -> ChatResults:
    """Runs a cell that has `--each`, `--repeat`, `--vary`, `--check` or `--expect`."""
    flags, is_line_per_row = {option.flag for option, _ in magic.read(line)[1]}, _differs_by_row(magic, line)(line)
    if not (body.strip() or "--attach" in flags or ((earlier or getattr(options, "continue")) and not options.each)):
        raise UsageError(f"A batch needs an opening message in the body{', with {{item}} in it' * bool(options.each)}.")
    items = items_in(values.variable(options.each, "--each"), options.limit) if options.each else None
    factors = [_factor(text) for text in options.vary]
    plan = Plan(items, factors, options.repeat, _checks(options.check), expectations(options.expect, items))
    _check_used(plan, "" if options.raw else f"{line}\n{body}", who)
    needs_person = (who.has_person or who.asks_approval) and "--answer" not in flags  # who must see what they answer
    is_shown = needs_person or not (plan.items or plan.factors or plan.repeats)

    def chat_for_row(context: RunContext) -> tuple[Chat, list[str]]:
        own = magic.parse(line) if is_line_per_row else options
        chat = _queued(_chat_for(who, own, body, earlier), own).chat(context, None)
        return replace(chat, silent=chat.silent or not is_shown), own.answer

    return run_plan(plan, chat_for_row, 1 if is_shown else options.jobs, call)


def _check_used(plan: Plan, text: str, who: Participants) -> None:
    """Varying what no text holds would compare a chat with itself."""
    participants = [*who.members, *team_of(who.members)]
    agents = notebook_agents() if any(agent.may_start_chats for agent in participants) else participants
    written = "\n".join([text, *(agent.as_written for agent in agents)])
    for name in (factor.column for factor in plan.factors if not factor.agent):
        if not re.search(rf"\{{\{{\s*{name}\b|--share\W[^-]*\b{name}\b", written):
            raise UsageError(f"--vary {name} would change nothing. Put {{{{{name}}}}} in the body or a system message.")


def _checks(given: Sequence[str]) -> dict[str, Any]:
    """A column has the last part of a dotted name, unless two would then be alike."""
    names = list(dict.fromkeys(name.strip() for text in given for name in text.split(",") if name.strip()))
    short = [name.rpartition(".")[2] for name in names]
    columns = short if len(set(short)) == len(short) else names
    return {
        one: values.variable(name, "--check", "function or agent") for one, name in zip(columns, names, strict=True)
    }


def _factor(text: str) -> Factor:
    column, has_values, given = (part.strip() for part in text.partition("="))
    agent, _, option = column.rpartition(".")
    if has_values and agent:
        choices = [one.strip(" '\"") for one in given.strip("[()]").split(",")]  # also a list from {{name}}
        named: Any = [*filter(None, choices)]
        if option.replace("-", "_") in variations.OPTIONS:
            named = {choice: _functions(choice, column) for choice in named}
        return option_factor(column, find_agent(agent), option, named)
    if has_values or not column.isidentifier():
        raise UsageError(
            f"--vary can't be {text!r:.60}. Name an agent's option with its values, as in bot.temperature=0,1, "
            "or a variable that holds a list."
        )
    return variable_factor(column, values.variable(column, "--vary"))


def _functions(choice: str, column: str) -> list[Any]:
    """One version of an agent's tools or guards: "none", or names with + between them."""
    names = [] if choice.lower() == variations.NONE else choice.split("+")
    return [one for name in names for one in listed(values.variable(name.strip(), f"--vary {column}", "function"))]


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
    call = _call_options(options, CellCall.of("initiate_chats", names, text, adds_to_history=bool(continued)))
    for number, chat in continued.items():
        with _in_section(number):
            chats.check_has_past(chat, call)
    with replacing_own_turns(list(continued.values()), line, cell or "", fresh=options.fresh):
        _deliver(chats.run_sequence(queue, call), options)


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
    chat = _chat_for(who, options, body, _earlier_chats(options))
    make = with_message_function(chat, function, given, options.carryover) if function else _queued(chat, options).chat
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
