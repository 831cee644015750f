"""The person's side of the conversation. It runs the model's code, on copies of the variables that it may use."""

from __future__ import annotations

import ast
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.effects.code import Approval
from agent_magics.agents.effects.person import ask_person
from agent_magics.agents.turns.code_step import pending_code, run_and_report
from agent_magics.agents.turns.turn import Turn
from agent_magics.api.ask.definitions import definition_of, import_of, is_code
from agent_magics.api.ask.description import variables_of
from agent_magics.api.ask.secrets import Secrets
from agent_magics.chats.preparation import take_fingerprints
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.events import EXIT, YOU, Question
from agent_magics.core.fences import PYTHON, fenced, parse_python
from agent_magics.core.ids import new_id
from agent_magics.core.messages import Message
from agent_magics.display.working_code import working_python
from agent_magics.runtime.context import ChatOver
from agent_magics.sandbox import programs
from agent_magics.sandbox.blocks import CodeBlock, CompletedBlock, as_plain_python, overwritten
from agent_magics.sandbox.inputs import Inputs
from agent_magics.sandbox.randomness import is_random, seeded

_IN_BACKTICKS = re.compile(r"`+([^`]+)`+")
_NAME = re.compile(r"""(?<![\w."'])[^\W\d]\w*""")


@dataclass
class _Needs:
    """What some code takes from the notebook."""

    statements: dict[str, None] = field(default_factory=dict)
    """Imports, and the user's own functions and classes, which can't be copied as values."""
    data: dict[str, Any] = field(default_factory=dict)
    private: set[str] = field(default_factory=set)
    """The names of the data, and of those functions and classes."""
    seen: set[str] = field(default_factory=set)


class Asker(BaseAgent):
    def __init__(self, shell: Any, secrets: Secrets) -> None:
        super().__init__(YOU)
        self._shell, self._secrets, self.steps = shell, secrets, [self._run_code]
        self._named: dict[int, Sequence[str]] = {}
        """The variables that `--with` has named, by the place of its question in the conversation."""
        self._approved: dict[str, Approval] = {}

    def allow(self, names: Sequence[str], place: int) -> None:
        """A question that takes the place of earlier ones takes back what they allowed."""
        self._named = {earlier: own for earlier, own in self._named.items() if earlier < place} | {place: names}

    @property
    def named(self) -> set[str]:
        return set().union(*self._named.values())

    def _run_code(self, turn: Turn) -> Message:
        blocks, source = pending_code(self, turn.partner, turn.history.items)
        if not (source and turn.context.log):
            raise ChatOver("answered")
        variables, needs = variables_of(self._shell), _Needs()
        whole = self._completed(blocks, turn.context.log, variables, needs)
        if unnamed := sorted(needs.private - self._allowed(turn)):
            if instead := self._ask_for([name for name in unnamed if name not in self._approved], turn, source):
                return instead
            if any(self._approved[name] == "recorded" for name in unnamed):
                turn.approval = "recorded"
        named = {name: variables[name] for name in self.named & variables.keys() if not is_code(variables[name])}
        with self._secrets.hidden(variables):  # a fork runs outside any question
            if [one.code for one in whole] != [one.code for one in blocks]:  # whoever approves sees all that would run
                source = source.with_new_id(content="\n".join(fenced(one.code, one.language) for one in whole))
            return self._run_with(named | needs.data, turn, whole, source)

    def _allowed(self, turn: Turn) -> set[str]:
        written = (item.message for item in turn.remembered.items if item.message.source in ("opening", "human"))
        spans = (span for message in written for span in _IN_BACKTICKS.findall(message.own_text))
        return self.named | {name for span in spans for name in _NAME.findall(span)}

    def _ask_for(self, names: Sequence[str], turn: Turn, source: Message) -> Message | None:
        """What the person says instead, if they don't agree."""
        if not names:
            return None
        listed = ", ".join(names)
        prompt = f"This code uses your {listed}. Run it on a copy? The model sees what it prints."
        question = Question(self.name, prompt, "Run code", about=source)
        if not (answer := ask_person(turn.context, self, question, turn.history.items, turn.partner)):
            how = f"To allow that, put the name in backticks, or add --with {','.join(names)}"
            raise ChatOver("no_human", f"The code was not run, since it uses your {listed}. {how}")
        if answer.text.strip() == EXIT:
            raise ChatOver("human_exit")
        if answer.is_message:
            return Message(self.name, answer.text, "human").with_added(*answer.attached)
        self._approved |= dict.fromkeys(names, answer.by)
        return None

    def _completed(
        self, blocks: Sequence[CodeBlock], log: ChatLog, variables: Mapping[str, Any], needs: _Needs
    ) -> list[CodeBlock]:
        """Each block with all that it needs to run alone. Adds to `needs`."""
        older, recent = ([one.as_it_ran for one in part] for part in working_python(log))
        whole, seed = [], new_id()
        for block in blocks:
            if block.language.lower() in PYTHON and not block.filename:
                own = as_plain_python(block.code)
                program = programs.completed(own, recent, older, variables)
                needs.statements, needs.seen = {}, set()
                self._gather(program.needs, "\n".join([*program.preamble, own]), variables, needs)
                needs.data = dict.fromkeys(_made_anew(own, variables)) | needs.data
                before = [*needs.statements, *program.preamble]
                own_seed = seed if is_random("\n".join([*before, own])) else ""
                as_it_runs = seeded(own, own_seed) if own_seed else own
                recent = [*recent, as_it_runs]
                code = "\n".join([*before, as_it_runs if own_seed else block.code])
                results = tuple(programs.unshown_results(own))
                block = CompletedBlock(code, block.language, block.closed, results, own_seed)
            whole.append(block)
        return whole

    def _gather(self, names: Iterable[str], code: str, variables: Mapping[str, Any], needs: _Needs) -> None:
        """Adds what those names stand for, which `code` uses."""
        for name in sorted(name for name in names if name in variables):
            if statement := import_of(name, value := variables[name], code):
                needs.statements[statement] = None
                continue
            if name in needs.seen:
                continue
            needs.seen.add(name)
            needs.private.add(name)
            if is_code(value) and (found := definition_of(name, value, self._shell.history_manager.input_hist_parsed)):
                self._gather(programs.free_names(found.source), found.source, variables, needs)
                needs.statements[found.source] = None
                needs.data |= found.data
            else:
                needs.data[name] = value

    def _run_with(self, data: Mapping[str, Any], turn: Turn, blocks: Sequence[CodeBlock], source: Message) -> Message:
        """The data is the workspace's only for this run, so nothing else describes it to the model."""
        workspace = self.state.workspace
        assert workspace
        usual = workspace.inputs
        workspace.inputs = Inputs(workspace.options.files, {**usual.variables, **data})
        try:
            take_fingerprints(turn.context, workspace.inputs)
            return run_and_report(turn, blocks, source)
        finally:
            workspace.inputs = usual


def _made_anew(code: str, variables: Mapping[str, Any]) -> list[str]:
    """The notebook's data that the code loads again or makes up. The sandbox warns of that, once it knows the names."""
    kinds = ("DataFrame", "Series", "ndarray", "list", "dict")
    data = {name: value for name, value in variables.items() if type(value).__name__ in kinds}
    written = {ast.unparse(statement) for statement in getattr(parse_python(code), "body", ())}
    return [name for name in overwritten(code, data) if not _is_written_out(name, data[name], written)]


def _is_written_out(name: str, value: Any, statements: Container[str]) -> bool:
    """As in an example that repeats a cell."""
    return isinstance(value, list | dict) and len(value) < 100 and f"{name} = {value!r}" in statements
