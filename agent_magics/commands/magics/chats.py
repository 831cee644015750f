"""`%%initiate_chat` and `%%msghub`."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace

from agent_magics.api import chats
from agent_magics.api.resume import CellCall
from agent_magics.commands.magics import experiments, participants
from agent_magics.commands.magics.chat_options import call_options, chat_for, deliver, earlier_chats, names_in, queued
from agent_magics.commands.magics.options import MAGICS
from agent_magics.commands.magics.parser import Magic
from agent_magics.commands.magics.participants import Participants
from agent_magics.commands.magics.reruns import replacing_own_turns
from agent_magics.core.errors import UsageError


def initiate_chat(line: str, cell: str | None) -> None:
    _run(MAGICS["initiate_chat"], participants.for_chat, line, cell or "")


def msghub(line: str, cell: str | None) -> None:
    _run(MAGICS["msghub"], participants.for_hub, line, cell or "")


def _run(magic: Magic, find: Callable[[SimpleNamespace], Participants], line: str, body: str) -> None:
    is_batch = any(option.flag in experiments.FLAGS for option, _ in magic.read(line)[1])
    options = magic.parse(line, leave_out=experiments.differs_by_row(magic, line))
    if options.limit and not options.each:
        raise UsageError("--limit goes with --each. Add --each VAR, or drop it.")
    earlier = earlier_chats(options)
    options.names = options.names or names_in(earlier)
    who, adds = find(options), getattr(options, "continue") and not earlier
    call = call_options(options, CellCall.of(magic.name, who.names, body, is_batch=is_batch, adds_to_history=adds))
    if is_batch:
        deliver(experiments.run_batch(magic, line, body, options, who, earlier, call), options)
        return
    if options.jobs:
        raise UsageError("--jobs goes with --each, --repeat or --vary. Add one of those, or drop it.")
    chat = chat_for(who, options, body, earlier)
    if adds:
        chats.check_has_past(chat, call)
    with replacing_own_turns([chat] if adds else [], line, body, fresh=options.fresh):
        deliver(chats.run_chat(queued(chat, options), call), options)
