"""A fork is a copy of a chat's steps up to one message, from which the chat goes on in a branch of its own."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from agent_magics.chat_log import ChatLog, HistoryEdit, Step
from agent_magics.engine.agents.agent import Agent
from agent_magics.engine.chats.chat import Chat
from agent_magics.engine.chats.checkpoints import Checkpoint
from agent_magics.engine.chats.conversation import Conversation
from agent_magics.engine.chats.group_order import turn_order_for
from agent_magics.engine.runtime.branches import Branch, StateCopies
from agent_magics.engine.runtime.context import RunContext
from agent_magics.engine.runtime.kept import KeptWork, Redraw
from agent_magics.engine.turns.model_step import schema_of
from agent_magics.ids import new_id
from agent_magics.messages import Message


@dataclass(frozen=True)
class Fork:
    original: ChatLog
    cut: int
    """The number of the message that is replaced or drawn again."""
    replacement: str | None
    start: Checkpoint | Chat
    """A loaded chat has no checkpoint, and goes on with today's agents."""


def run_fork(context: RunContext, fork: Fork, started: Callable[[Conversation], None]) -> None:
    checkpoint = fork.start if isinstance(fork.start, Checkpoint) else None
    chat = replace(fork.start.chat if isinstance(fork.start, Checkpoint) else fork.start, silent=False, continues=None)
    cutter = _Cutter(
        fork.replacement, [*turn_order_for(chat).everyone, *context.run.known_agents()], is_loaded=not checkpoint
    )
    log = cutter.cut(fork.original, fork.cut, None)
    log.fork_of = fork.original.id, fork.cut
    copies = StateCopies(context.branch.copies)
    branch, inputs = Branch(copies=copies, is_copy=True, redraws=cutter.redraws), {}
    if checkpoint:
        copies.states = {agent: state.copy() for agent, state in checkpoint.states.items()}
        inputs = {agent: state.workspace.inputs for agent, state in checkpoint.states.items() if state.workspace}
        branch.work_dirs = checkpoint.work_dirs_at(fork.original, fork.cut)
        for work_dir in branch.work_dirs.values():
            work_dir.chats.add(log.id)
    with branch.closing, context.entered(branch=branch, kept=KeptWork()) as inner:
        started(conversation := Conversation(chat, log, inputs))
        conversation.run(inner)


@dataclass
class _Cutter:
    replacement: str | None
    agents: Sequence[Agent]
    is_loaded: bool
    redraws: dict[str, Redraw] = field(default_factory=dict)

    def cut(self, log: ChatLog, cut: int, parent: ChatLog | None) -> ChatLog:
        place, before = _step_at(log, cut)
        step = log.steps[place]
        twin = _copy(log, parent, _without_unfinished_work(log.steps[:place], keeps_edits=self.replacement is not None))
        twin.stop_reason, twin.has_ended, twin.seconds, twin.started = "interrupted", False, 0.0, time.time()
        if isinstance(step, ChatLog):
            twin.steps.append(self.cut(step, cut - before, twin))
            speaker = next((later.name for later in log.steps[place:] if isinstance(later, Message)), None)
            self.redraws[twin.id] = Redraw(speaker, skips_stop_check=True)
        elif isinstance(step, Message):
            self._change(twin, step)
        return twin

    def _change(self, twin: ChatLog, message: Message) -> None:
        if self.replacement is not None:
            twin.steps.append(self._replaced(message, self.replacement))
        elif message.source == "opening":  # an opening isn't drawn, so its answer is
            twin.steps.append(message)
            self.redraws[twin.id] = Redraw(again=True)
        else:
            # An approval in a file approves nothing that runs here.
            asks = message.source == "human" or (self.is_loaded and message.source in ("code", "tool"))
            self.redraws[twin.id] = Redraw(message.name, skips_stop_check=not asks, again=True)
            if twin.items and isinstance(nested := twin.items[-1], ChatLog):  # the message may be its summary
                self.redraws[nested.id] = Redraw(is_summary=True)

    def _replaced(self, old: Message, text: str) -> Message:
        if old.source == "tool":
            results = tuple(replace(result, content=text) for result in old.tool_results)
            return Message(
                old.name, text, "tool", old.recipient, tool_results=results, aside=old.aside, depth=old.depth
            )
        author = next((agent for agent in self.agents if agent.name == old.name), None)
        schema = schema_of(author) if author and old.source == "model" else None
        fields = schema.parse(text) if schema and not schema.problem_with(text) else {}
        source = old.source if old.source in ("opening", "human") else "custom"
        return Message(old.name, text, source, old.recipient, fields, tool_results=old.tool_results, depth=old.depth)


def _step_at(log: ChatLog, number: int) -> tuple[int, int]:
    """The place of the step that is or holds that message, and how many messages come before that step."""
    before = 0
    for place, step in enumerate(log.steps):
        size = len(step.messages) if isinstance(step, ChatLog) else int(isinstance(step, Message))
        if before + size > number:
            return place, before
        before += size
    raise IndexError(number)


def _without_unfinished_work(steps: Sequence[Step], keeps_edits: bool) -> list[Step]:
    """After the last message, only nested chats are kept: the rest led to the message that the fork does without."""
    finished = max((place + 1 for place, step in enumerate(steps) if isinstance(step, Message)), default=0)
    kinds = (ChatLog, HistoryEdit) if keeps_edits else (ChatLog,)
    return [*steps[:finished], *(step for step in steps[finished:] if isinstance(step, kinds))]


def _copy(log: ChatLog, parent: ChatLog | None, steps: Sequence[Step]) -> ChatLog:
    twin = replace(log, id=new_id(), parent=parent, inherited=len(steps), fingerprint="", scores={}, folders={})
    twin.steps = [_copy(step, twin, step.steps) if isinstance(step, ChatLog) else step for step in steps]
    return twin
