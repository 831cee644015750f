"""The tools `remember` and `recall`."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from agent_magics.core import limits
from agent_magics.core.parts import Passage, ToolResult
from agent_magics.runtime.context import RunContext
from agent_magics.tools.search.index import Entry, Index
from agent_magics.tools.search.memory import Memory, Note
from agent_magics.tools.searching import MOST_PASSAGES, Searcher, as_result
from agent_magics.tools.toolsets import LazyToolset, Tool, text_tool

_REMEMBER = "Writes down a new fact that the user has just told you, so that later conversations can find it."
_FACT = "One whole sentence that makes sense by itself."
_RECALL = "Searches the facts that were written down earlier. Use it when the user asks a question."


class Notes(LazyToolset):
    names = ("remember", "recall")
    private_data = "notes"

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.about = f"keeps notes in {memory.path.name}"

    def tools(self, context: RunContext, taken: Collection[str]) -> Sequence[Tool]:
        context.run.once(self.memory.path, lambda: len(self.memory.notes))  # report a bad file before a paid call
        return [
            text_tool("remember", _REMEMBER, "fact", _FACT, self._remember),
            text_tool("recall", _RECALL, "query", "The words to look for.", self._recall),
        ]

    def _remember(self, context: RunContext, fact: str) -> ToolResult:
        if len(fact) > limits.NOTE_CHARS:
            return ToolResult("", "", f"Error: a fact has at most {limits.NOTE_CHARS} characters.", is_error=True)
        note = self.memory.add(fact)
        return ToolResult("", "", "Saved.", note=f"note {note.id} in {self.memory.path.name}", has_effect=True)

    def find(self, context: RunContext, query: str, most: int = MOST_PASSAGES) -> list[Passage]:
        notes = {f"{note.id} {note.text}": note for note in self.memory.notes}
        index = self._index(context)
        known = index.entries().keys()
        index.remove(known - notes.keys())
        new = {name: note for name, note in notes.items() if name not in known}
        index.put([(name, Entry("", ""), [(_as_passage(note), note.text)]) for name, note in new.items()])
        return Searcher(context, index).find(context, query, most)

    def _index(self, context: RunContext) -> Index:
        """The index of the notes. Each chat of a batch has its own, since each sees different notes."""
        if not context.branch.subfolder:
            return context.run.session.keep_open(self.memory.path, Index)
        key = self.memory.path, context.branch.subfolder, id(context.branch.prepared)
        return context.run.once(key, lambda: context.branch.closing.enter_context(Index()))

    def _recall(self, context: RunContext, query: str) -> ToolResult:
        if found := self.find(context, query):
            return as_result(found)
        newest = [_as_passage(note) for note in reversed(self.memory.notes)][:MOST_PASSAGES]
        return as_result(newest, "No note has these words. These are the newest." if newest else "There are no notes.")


def _as_passage(note: Note) -> Passage:
    return Passage(f"note {note.id}, {note.time[:10]}".removesuffix(", "), note.text)
