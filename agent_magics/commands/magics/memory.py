"""`%agent_memory`."""

from __future__ import annotations

from agent_magics.commands.magics import values
from agent_magics.commands.magics.agents import agents_by_variable
from agent_magics.commands.magics.options import MAGICS
from agent_magics.core.errors import MissingFileError, UsageError
from agent_magics.display import frontend, html
from agent_magics.tools.notes import Notes
from agent_magics.tools.search.memory import Memory, Note


def agent_memory(line: str, cell: None) -> None:
    options = MAGICS["agent_memory"].parse(line)
    if len(options.names) != 1:
        raise UsageError("Name one agent or one file, as in: %agent_memory helper --delete 2,3")
    memory = _memory(values.fill(options.names[0]))
    if options.delete:
        notes = memory.notes
        if not (options.delete == ["all"] or all(word.isdecimal() for word in options.delete)):
            raise UsageError("--delete takes the numbers of notes, as in --delete 2,3, or the word all.")
        ids = [note.id for note in notes] if options.delete == ["all"] else [*map(int, options.delete)]
        memory.delete(*ids)
        _show("Deleted", [note for note in notes if note.id in ids])
    if notes := memory.notes:
        _show("Note", notes)
    else:
        print(f"{memory.path.name} has no notes.")


def _memory(name: str) -> Memory:
    if agent := agents_by_variable().get(name):
        if not (notes := next((service for service in agent.lazy_toolsets if isinstance(service, Notes)), None)):
            raise UsageError(f"{name} keeps no notes. Define it with --memory FILE.")
        return notes.memory
    if not (memory := Memory(name)).path.exists():
        raise MissingFileError(f"There is no agent or file “{name}”. Check the name and the folder.")
    return memory


def _show(heading: str, notes: list[Note]) -> None:
    rows = [(note.id, note.time[:16].replace("T", " "), note.text) for note in notes]
    frontend.show(html.table([heading, "Written", "Text"], rows))
