"""A fork is a copy of a chat's steps up to one message, from which the chat goes on in a branch of its own."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agent_magics.agents import prompts
from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.turns.model_step import schema_of
from agent_magics.chats.chat import Chat
from agent_magics.chats.checkpoints import Checkpoint
from agent_magics.chats.conversation import Conversation
from agent_magics.chats.group_order import turn_order_for
from agent_magics.chats.unfinished import as_written, digest, earlier_log
from agent_magics.core.chat_log import CHECKS, ChatLog, Step
from agent_magics.core.errors import UsageError
from agent_magics.core.ids import new_id
from agent_magics.core.json_text import as_json
from agent_magics.core.messages import Message, carryover_text, plain_text
from agent_magics.core.parts import Picture, ToolCall
from agent_magics.core.trials import Trial
from agent_magics.runtime.branches import Branch, StateCopies
from agent_magics.runtime.completed_calls import CompletedCalls, Regeneration
from agent_magics.runtime.context import RunContext
from agent_magics.storage.replay import key_parts


@dataclass(frozen=True)
class Edit:
    """What a message says instead. What is None stays as it was, except that new text alone replaces any calls."""

    text: str | None = None
    arguments: Sequence[str] | None = None
    """New arguments for each of the message's tool calls."""
    results: Sequence[str] | None = None
    """A new text for each of the message's tool results."""

    @classmethod
    def checked(cls, old: Message, text: Any, arguments: Any, results: Any) -> Edit | None:
        """None if nothing is changed."""
        wanted = {
            "arguments": (arguments, old.tool_calls),
            "results": (results, old.tool_results if old.source == "tool" else ()),
        }
        for name, (given, parts) in wanted.items():
            if given is not None and not (isinstance(given, list | tuple) and len(given) == len(parts) > 0):
                kind = "calls" if name == "arguments" else name
                raise UsageError(
                    f"{name} takes a list with one item for each of the message's {len(parts)} tool {kind}."
                )
        edit = cls(
            plain_text(text),
            arguments and [one if isinstance(one, str) else as_json(one) for one in arguments],
            results and [plain_text(one) or "" for one in results],
        )
        return None if edit == cls() else edit


@dataclass(frozen=True)
class Fork:
    original: ChatLog
    cut: int
    """The number of the message that is replaced or regenerated."""
    replacement: Edit | None
    start: Checkpoint | Chat
    """A loaded chat has no checkpoint, and goes on with today's agents."""
    trial: Trial | None = None
    """The trial to use in place of the log's own, which has no values once it is loaded."""


def run_fork(context: RunContext, fork: Fork, started: Callable[[Conversation], None]) -> None:
    checkpoint = fork.start if isinstance(fork.start, Checkpoint) else None
    chat = replace(fork.start.chat if isinstance(fork.start, Checkpoint) else fork.start, silent=False, continues=None)
    cutter = _Cutter(
        fork.replacement, [*turn_order_for(chat).participants, *context.run.known_agents()], is_loaded=not checkpoint
    )
    fork = fork if fork.replacement else replace(fork, cut=origin_of(fork.original, fork.cut))
    log = cutter.cut(fork.original, fork.cut, None)
    log.fork_of = fork.original.id, fork.cut
    copies = StateCopies(context.branch.copies)
    branch, inputs = (
        Branch(copies=copies, is_copy=True, regenerations=cutter.regenerations, trial=fork.trial or log.trial),
        {},
    )
    if checkpoint:
        copies.states = {agent: state.copy() for agent, state in checkpoint.states.items()}
        inputs = {agent: state.workspace.inputs for agent, state in checkpoint.states.items() if state.workspace}
        branch.work_dirs = checkpoint.work_dirs_at(fork.original, fork.cut)
    with branch.closing, context.entered(branch=branch, completed=CompletedCalls()) as inner:
        agents = turn_order_for(chat).participants
        if not checkpoint:
            _as_instructed_then(fork.original, agents)
        earlier = None
        if context.branch.find_unfinished and not context.log:
            said = [[one.name, one.content, repr(one.tool_calls)] for one in log.messages]
            log.fingerprint = digest(["fork", said, [as_written(inner, agent, inputs) for agent in agents]])
            earlier = earlier_log(context, log, agents)
        if earlier:
            branch.regenerations = dict(_still_to_do(cutter.regenerations, log, earlier))
            log = earlier
        else:
            for work_dir in branch.work_dirs.values():
                work_dir.chats.add(log.id)  # these copies hold its files already
        started(conversation := Conversation(chat, log, inputs))
        conversation.run(inner)


def origin_of(log: ChatLog, number: int) -> int:
    """The message to regenerate for that one. A nested chat's result only repeats what was last written in there."""
    place, before = _step_at(log, number)
    if isinstance(step := log.steps[place], ChatLog):
        return before + origin_of(step, number - before)
    nested = next((one for one in reversed(log.steps[:place]) if isinstance(one, Message | ChatLog)), None)
    if not (isinstance(nested, ChatLog) and isinstance(step, Message) and step.source in ("nested", "tool")):
        return number
    if nested.setup and nested.setup.summary_method == "reflect":
        return number
    return number - next((back for back, one in enumerate(reversed(nested.messages), 1) if one.source == "model"), 0)


def _still_to_do(
    regenerations: Mapping[str, Regeneration], new: ChatLog, earlier: ChatLog
) -> Iterator[tuple[str, Regeneration]]:
    """The new fork's regenerations that its unfinished run had not reached, by the ids of that run's logs."""
    for made, found in zip(new.with_nested(), earlier.with_nested(), strict=False):
        if made.id in regenerations and len(made.own_messages) == len(found.own_messages):
            yield found.id, regenerations[made.id]


def _as_instructed_then(log: ChatLog, agents: Sequence[BaseAgent]) -> None:
    """A system message with `{{name}}` gets the text that it had in the stored chat, and not today's value."""
    first = {one.agent: one.key for one in reversed(log.call_records) if one.kind == "reply" and one.key.is_whole}
    for agent in (agent for agent in agents if agent.state.is_template and agent.name in first):
        state, written = agent.state, str(key_parts(first[agent.name].text()).get("system", ""))
        built_in = [prompts.ASSISTANT] * (prompts.ASSISTANT in state.system_message)
        state.system_message, state.is_template = "\n\n".join([*built_in, written]), False


@dataclass
class _Cutter:
    replacement: Edit | None
    agents: Sequence[BaseAgent]
    is_loaded: bool
    regenerations: dict[str, Regeneration] = field(default_factory=dict)

    def cut(self, log: ChatLog, cut: int, parent: ChatLog | None) -> ChatLog:
        place, before = _step_at(log, cut)
        step = log.steps[place]
        # The work that led to an edited message stays, so that a replay gets as far as the edit.
        steps = log.steps[:place] if self.replacement else self._without_work_on(step, log.steps[:place])
        twin = _copy(log, parent, steps)
        twin.stop_reason, twin.has_ended, twin.seconds, twin.started = "interrupted", False, 0.0, time.time()
        if isinstance(step, ChatLog):
            twin.steps.append(self.cut(step, cut - before, twin))
            speaker = next((later.slot for later in log.steps[place:] if isinstance(later, Message)), None)
            self.regenerations[twin.id] = Regeneration(speaker, skips_stop_check=True)
        elif isinstance(step, Message):
            self._change(twin, step)
        return twin

    def _asks_again(self, step: Step) -> bool:
        """Whether the person is asked again. An approval in a loaded file approves nothing that runs here."""
        sources = ("human", "code", "tool") if self.is_loaded else ("human",)
        return isinstance(step, Message) and step.source in sources

    def _without_work_on(self, regenerated: Step, steps: Sequence[Step]) -> list[Step]:
        """After the last message, only nested chats and the choice of the speaker are kept, and any approval."""
        finished = max((place + 1 for place, step in enumerate(steps) if isinstance(step, Message)), default=0)
        kinds = ("speaker", "pick") if self._asks_again(regenerated) else ("speaker", "pick", "answer")
        later = [one for one in steps[finished:] if isinstance(one, ChatLog) or getattr(one, "kind", "") in kinds]
        reply = (
            isinstance(regenerated, Message) and regenerated.reply
        )  # in a parallel round it comes before others' messages
        return [*(one for one in steps[:finished] if not reply or getattr(one, "outcome", None) is not reply), *later]

    def _change(self, twin: ChatLog, message: Message) -> None:
        if self.replacement is not None:
            twin.steps.append(self._replaced(message, self.replacement))
        elif message.source == "opening":  # no model wrote an opening, so its answer is regenerated
            twin.steps.append(message)
            self.regenerations[twin.id] = Regeneration(regenerate=True)
        else:
            edited = message.code.edited if message.code else ""
            is_approved = not self._asks_again(message)
            self.regenerations[twin.id] = Regeneration(
                message.slot, skips_stop_check=is_approved, regenerate=True, edited_code=edited if is_approved else ""
            )
            if twin.items and isinstance(nested := twin.items[-1], ChatLog):  # the message may be its summary
                self.regenerations[nested.id] = Regeneration(is_summary=True)

    def _replaced(self, old: Message, edit: Edit) -> Message:
        calls, results, text = old.tool_calls if edit.text is None else (), old.tool_results, edit.text
        if edit.arguments is not None:
            calls = tuple(
                ToolCall(one.id, one.name, new) for one, new in zip(old.tool_calls, edit.arguments, strict=True)
            )
        if old.source == "tool":
            contents, text = edit.results or [text or ""] * len(results), None if edit.results else text
            results = tuple(
                replace(one, content=new, passages=(), key="") for one, new in zip(results, contents, strict=True)
            )
        elif text is None:
            text = old.content
        author = next((agent for agent in self.agents if agent.name == old.name), None)
        schema = schema_of(author) if author and old.source == "model" else None
        return Message(
            old.name,
            text,
            old.source if old.source in ("opening", "human", "tool") else "custom",
            old.recipient,
            schema.parse(text) if text and schema and not schema.problem_with(text) else {},
            calls,
            results,
            aside=old.aside and bool(calls or results),
            depth=old.depth,
            in_place_of=old.in_place_of,
            parts=tuple(part for part in old.parts if isinstance(part, Picture)),
            carried=old.carried if (text or "").endswith(carryover_text(old.carried)) else (),
            edit_of=old.content or "" if old.edit_of is None else old.edit_of,
        )


def _step_at(log: ChatLog, number: int) -> tuple[int, int]:
    """The place of the step that is or holds that message, and how many messages come before that step."""
    before = 0
    for place, step in enumerate(log.steps):
        size = (
            len(step.messages) if isinstance(step, ChatLog) and step.label != CHECKS else int(isinstance(step, Message))
        )
        if before + size > number:
            return place, before
        before += size
    raise IndexError(number)


def _copy(log: ChatLog, parent: ChatLog | None, steps: Sequence[Step]) -> ChatLog:
    twin = replace(
        log, id=new_id(), parent=parent, inherited=len(steps), fingerprint="", is_attached=False, scores={}, folders={}
    )
    twin.steps = [_copy(step, twin, step.steps) if isinstance(step, ChatLog) else step for step in steps]
    return twin
