"""Classic AutoGen's teachability, on the notes that `--memory` keeps."""

from __future__ import annotations

import os
import re
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.effects import guards
from agent_magics.agents.effects.tool import ToolRound
from agent_magics.agents.turns.turn import Turn
from agent_magics.api.llm_configs import own_config
from agent_magics.api.session import ignore, notify
from agent_magics.compat.autogen.agents import ConversableAgent
from agent_magics.compat.autogen.client import OpenAIWrapper
from agent_magics.compat.autogen.contrib.transforms import AgentCapability
from agent_magics.core import limits
from agent_magics.core.errors import UsageError
from agent_magics.core.history import History
from agent_magics.core.json_text import as_json
from agent_magics.core.messages import Carried, Message
from agent_magics.core.parts import ToolCall, ToolResult
from agent_magics.runtime.context import RunContext
from agent_magics.tools.notes import Notes
from agent_magics.tools.search.memory import Memory

_NOTHING = "NOTHING"
_SAYS_NOTHING = re.compile(rf"\A\W*(?:{_NOTHING}|(?i:{_NOTHING})\W*\Z)|{_NOTHING}\W*\Z")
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
        self._is_verbose, self._most = bool(verbosity), max_num_retrievals
        self._model = own_config(llm_config).settings if llm_config else None
        if reset_db and (notes := self.memory.notes):
            self.memory.delete(*(note.id for note in notes))

    def add_to_agent(self, agent: ConversableAgent) -> None:
        """It acts just before the model, so a message that ends the chat, or that a guard blocks, never gets here."""
        if not agent.model_settings():
            raise UsageError(f"{agent.name} has no model to teach. Give it an llm_config.")
        if self._before_model not in agent.steps:
            agent.steps.insert(agent.steps.index("model") if "model" in agent.steps else 0, self._before_model)

    def _before_model(self, turn: Turn) -> None:
        items = turn.history.items
        heard, _ = guards.as_heard(turn.context, turn.agent, turn.partner, items, turn.oversight)
        if not (heard and heard[-1].role == "user" and (text := (heard[-1].message.content or "").strip())):
            return
        keeper = BaseAgent(f"{turn.agent.name}'s memory")
        found = self._recalled(turn.context, keeper, text)
        self._note(turn.agent, keeper, text)
        if found:
            message = items[-1].message.with_added(carried=[Carried("Notes", f"{_RECALLED}\n{found}")])
            turn.history = History([*items[:-1], replace(items[-1], message=message, given="")])

    def _recalled(self, context: RunContext, keeper: BaseAgent, text: str) -> str:
        """As a tool call, which is recorded, since the file has other notes by the time of a replay."""
        keeper.lazy_toolsets = [_Recall(self.memory, self._most)]
        asking = Message(keeper.name, tool_calls=(ToolCall("", "recall", as_json({"query": text})),))
        return ToolRound(context, keeper, asking, [], keeper.oversight).run().tool_results[0].content

    def _note(self, agent: BaseAgent, keeper: BaseAgent, text: str) -> None:
        model = self._model or agent.model_settings()
        assert model
        reader = OpenAIWrapper.of(keeper.for_one_call(keeper.name, "", model.for_chairing()))
        lesson = (reader.create(prompt=_PICK_OUT.format(message=text)).choices[0].message.content or "").strip()
        if lesson and not _SAYS_NOTHING.search(lesson):
            self.memory.path.parent.mkdir(parents=True, exist_ok=True)
            for piece in textwrap.wrap(lesson, limits.NOTE_CHARS, replace_whitespace=False, expand_tabs=False):
                self.memory.add(piece)
            if self._is_verbose:
                notify(f"Noted in {self.memory.path.name}: {lesson}")


class _Recall(Notes):
    """Gives only the notes that fit, and no words about there being none."""

    def __init__(self, memory: Memory, most: int) -> None:
        super().__init__(memory)
        self._most = most

    def _recall(self, context: RunContext, query: str) -> ToolResult:
        return ToolResult("", "", "\n".join(f"- {one.text}" for one in self.find(context, query, self._most)))
