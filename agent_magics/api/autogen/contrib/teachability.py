"""Classic AutoGen's teachability, on the notes that `--memory` keeps."""

from __future__ import annotations

import os
import textwrap
from pathlib import Path
from typing import Any

from agent_magics import limits
from agent_magics.api.autogen.agent_hooks import LAST
from agent_magics.api.autogen.agents import ConversableAgent
from agent_magics.api.autogen.client import OpenAIWrapper
from agent_magics.api.autogen.code_utils import content_str
from agent_magics.api.autogen.config import own_config
from agent_magics.api.autogen.contrib.transforms import AgentCapability
from agent_magics.api.calls import opened
from agent_magics.api.session import ignore, notify
from agent_magics.engine.agents.agent import Agent
from agent_magics.engine.tools.notes import Notes
from agent_magics.errors import UsageError
from agent_magics.search.memory import Memory

_NOTHING = "NOTHING"
_PICK_OUT = (
    "Does the message between the tags teach a fact, a preference or a method that could help in a later conversation? "
    f"If so, write only that, in whole sentences. If it just asks for something, write {_NOTHING}.\n"
    "<message>\n{message}\n</message>"
)
_RECALLED = "Your notes from earlier conversations:"


class Teachability(AgentCapability):
    """Each message that the agent answers gets the notes that fit it, and is then read for anything worth a note."""

    def __init__(
        self,
        verbosity: int = 0,
        reset_db: bool = False,
        path_to_db_dir: str | os.PathLike[str] = "./tmp/teachable_agent_db",
        recall_threshold: float = 1.5,
        max_num_retrievals: int = 10,
        llm_config: Any = None,
    ) -> None:
        ignore("Teachability", {"recall_threshold": recall_threshold != 1.5})
        self.memory = Memory(Path(path_to_db_dir, "notes.json"))
        self._is_verbose, self._most, self._llm_config = bool(verbosity), max_num_retrievals, llm_config
        if reset_db and (notes := self.memory.notes):
            self.memory.delete(*(note.id for note in notes))

    def add_to_agent(self, agent: ConversableAgent) -> None:
        if not (self._llm_config or agent.model_settings()):
            raise UsageError(f"{agent.name} has no model to pick out what to remember. Give it an llm_config.")
        model = own_config(self._llm_config).settings if self._llm_config else agent.model_settings()
        assert model
        self._reader = OpenAIWrapper.of(Agent(f"{agent.name}'s memory", model=model.for_chairing()))
        agent.register_hook(LAST, self.process_last_received_message)

    def process_last_received_message(self, content: str | list[Any]) -> str | list[Any]:
        text = content_str(content)
        if not text.strip():
            return content
        with opened() as context:
            found = Notes(self.memory).find(context, text, self._most)
            self._note(text)
        if not found:
            return content
        notes = "\n".join(["", "", _RECALLED, *(f"- {passage.text}" for passage in found)])
        return content + notes if isinstance(content, str) else [*content, {"type": "text", "text": notes}]

    def _note(self, text: str) -> None:
        lesson = (self._reader.create(prompt=_PICK_OUT.format(message=text)).choices[0].message.content or "").strip()
        if lesson and _NOTHING not in lesson:
            self.memory.path.parent.mkdir(parents=True, exist_ok=True)
            for piece in textwrap.wrap(lesson, limits.NOTE_CHARS):
                self.memory.add(piece)
            if self._is_verbose:
                notify(f"Noted in {self.memory.path.name}: {lesson}")
