"""`%%ask` and `%ask`."""

from __future__ import annotations

import re

from agent_magics.api.ask.conversation import NotebookConversation
from agent_magics.api.calls import CallOptions
from agent_magics.api.resume import CellCall
from agent_magics.api.session import notify
from agent_magics.commands.magics import values
from agent_magics.commands.magics.agents import agents_by_variable, find_agent
from agent_magics.commands.magics.options import MAGICS
from agent_magics.commands.magics.reruns import replacing_own_turns
from agent_magics.core.errors import UsageError
from agent_magics.core.parts import Text
from agent_magics.tools.search import attachments

_MAGIC = MAGICS["ask"]
_WITH_VALUE = "|".join(option.flag for option in _MAGIC.options if option.value)
_OPTIONS = re.compile(rf"""(\s*(({_WITH_VALUE})[ =]+("[^"]*"|\S+)|(--|—|–)[a-z]\S*|-h\b))*""")


def ask(line: str, cell: str | None) -> None:
    conversation, question = NotebookConversation.current(), (cell or "").strip()
    if not question:
        line, question = _options_and_question(line)
    options = _MAGIC.parse(line)
    if options.names[1:]:
        raise UsageError("%%ask takes at most one agent's name on its line. Write all of the question below it.")
    agent = find_agent(options.names[0]) if options.names else None
    if not question:
        _without_question(conversation, to_cell=options.to_cell, is_new=options.new)
        return
    content = [Text(question)] if options.raw else values.fill_content(question)
    attached = attachments.from_paths(options.attach, notify)
    chat = conversation.chat(agent, names := getattr(options, "with"), is_new=options.new)
    call = CellCall.of("ask", [chat.recipient.name], question, adds_to_history=True)
    with replacing_own_turns([chat], line, question, fresh=options.fresh):
        own = CallOptions(options.answer, options.fresh, options.budget, also_as=options.o, cell=call)
        result = conversation.run(chat, content, names, attached, own)
    if options.to_cell:
        result.to_cell()


def _options_and_question(line: str) -> tuple[str, str]:
    """On one line, the options come first. The rest is the question as typed, with any quotes and hyphens."""
    found = _OPTIONS.match(line)
    assert found
    rest = line[found.end() :].strip()
    if (first := rest.partition(" ")[0]) != rest and first in agents_by_variable():
        notify(f"On one line, {first} counts as a word of the question. To ask that agent, write %%ask {first}.")
    return (line, "") if rest in agents_by_variable() else (found[0], rest)


def _without_question(conversation: NotebookConversation, *, to_cell: bool, is_new: bool) -> None:
    if to_cell and conversation.latest:
        conversation.latest.to_cell()
    elif is_new and not to_cell:
        conversation.start_anew()
        print("The next question starts a new conversation.")
    else:
        raise UsageError("There is no question. Write one, as in: %ask Why did the last cell fail?")
