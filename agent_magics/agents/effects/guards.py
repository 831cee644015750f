"""Guards: users' functions that pass, replace or block what an agent is about to say, to hear or to call."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, TypeAlias

from agent_magics.agents.agent import BaseAgent
from agent_magics.core import limits
from agent_magics.core.chat_log import CallRecord, ChatLog
from agent_magics.core.errors import Blocked, BudgetError, Interrupted
from agent_magics.core.history import HistoryItem
from agent_magics.core.ids import digest
from agent_magics.core.json_text import decode_arguments, users_json
from agent_magics.core.messages import CodeRun, Message, Reply, Verdict
from agent_magics.core.parts import Part, Text, ToolCall, ToolResult
from agent_magics.runtime.branches import StateCopies
from agent_magics.runtime.completed_calls import CompletedCalls
from agent_magics.runtime.context import ChatOver, RunContext
from agent_magics.runtime.effects import Effect, perform
from agent_magics.runtime.oversight import NO_OVERSIGHT, Guard, Oversight
from agent_magics.runtime.replaying import recorded_outcome
from agent_magics.sandbox.worker.values import refusal
from agent_magics.tools import digests

Verdicts: TypeAlias = tuple[Verdict, ...]
WITHHELD = Text("(A message was withheld here.)", key="(withheld)")


def _names(guards: Iterable[Guard]) -> tuple[str, ...]:
    return tuple(guard.name for guard in guards)


@contextlib.contextmanager
def _in_private(context: RunContext, agent: BaseAgent) -> Iterator[RunContext]:
    """A guard may ask a model about a text. Only the cost of that is kept, or the text would be stored after all."""
    log = ChatLog("guard", silent=True)
    branch = replace(context.branch, copies=StateCopies(context.branch.copies))  # so that no agent remembers it
    try:
        with (
            context.run.in_private() as run,
            context.entered(run=run, log=log, branch=branch, completed=CompletedCalls(), delegated=NO_OVERSIGHT) as own,
        ):
            yield own
    finally:
        for call in log.call_records:
            if isinstance(call.outcome, Reply):
                context.add_side_call(f"{agent.name}'s guard", call.outcome.usage, call.started, call.seconds)


def _ask(context: RunContext, guard: Guard, *arguments: Any) -> Any:
    try:
        return context.call(guard.find(), *arguments)
    except (Blocked, BudgetError, Interrupted):
        raise
    except Exception as error:  # its own text may quote the message
        example = "a tool's name and a dict" if arguments[1:] else "some text"
        raise Blocked(
            f"The guard itself failed, with {type(error).__name__}. To see why, call it with {example}."
        ) from None


def _judge(context: RunContext, agent: BaseAgent, guards: Sequence[Guard], text: str, *, is_input: bool) -> Verdict:
    verdict = Verdict(_names(guards), is_input)
    try:
        with _in_private(context, agent) as private:
            for guard in guards:
                new = _ask(private, guard, text)
                if not isinstance(new, str | None) or len(new or "") > limits.MESSAGE_CHARS:
                    raise Blocked(
                        f"The guard returned a {type(new).__name__} that is no message. "
                        'It must return None to pass the text, return a new text, or raise Blocked("why").'
                    )
                if new not in (None, text):
                    verdict, text = replace(verdict, action="replaced", by=guard.name, text=new), new
    except Blocked as blocked:
        return replace(verdict, action="blocked", by=guard.name, text=str(blocked))
    return verdict


@dataclass(kw_only=True, eq=False)
class _Check(Effect[Verdict]):
    """The verdict on a text that no other effect gave. Its key holds only a digest of that text."""

    agent: BaseAgent
    guards: Sequence[Guard]
    text: str
    is_input: bool

    def resumed(self) -> Verdict | None:
        """The verdict in any earlier step of this chat, since one text may be heard in many turns."""
        known, steps = ("guard", self.name, self.end_digest), self.context.log.steps if self.context.log else ()
        found = (one for one in steps if isinstance(one, CallRecord) and (one.kind, one.agent, one.key_end) == known)
        return next((one.outcome for one in found if isinstance(one.outcome, Verdict)), None)

    def replayed(self) -> Verdict | None:
        return verdict if isinstance(verdict := recorded_outcome(self, is_needed=False), Verdict) else None

    def run(self) -> Verdict:
        return _judge(self.context, self.agent, self.guards, self.text, is_input=self.is_input)


def _check(context: RunContext, agent: BaseAgent, guards: Sequence[Guard], text: str, *, is_input: bool) -> Verdict:
    return perform(
        _Check(
            context=context,
            kind="guard",
            name=agent.name,
            system=f"{'hears' if is_input else 'says'} {digest(text, 64)}",
            tools=_names(guards),
            definition=digests.of_guards(guards),
            agent=agent,
            guards=guards,
            text=text,
            is_input=is_input,
        )
    )


def end_if_blocked(agent: BaseAgent, verdicts: Iterable[Verdict]) -> None:
    for verdict in verdicts:
        if verdict.action == "blocked":
            deed = "hear" if verdict.is_input else "say"
            raise ChatOver("blocked", f"The guard {verdict.by} blocked what {agent.name} was to {deed}. {verdict.text}")


def _new_verdict(
    context: RunContext, agent: BaseAgent, guards: Sequence[Guard], earlier: Verdicts, text: str | None
) -> Verdict | None:
    """None if there is nothing to check, or these guards have checked it in a recording."""
    names = _names(guards)
    if not (names and text and text.strip()) or any(not one.is_input and one.guards == names for one in earlier):
        return None
    return _judge(context, agent, guards, text, is_input=False)


def guarded_reply(context: RunContext, agent: BaseAgent, oversight: Oversight, reply: Reply) -> Reply:
    """Reasoning is dropped, also from the provider's own fields, since it may say what a guard keeps out."""
    if oversight.tool_guards and reply.tool_calls:
        calls = tuple(guarded_call(context, agent, oversight, call) for call in reply.tool_calls)
        is_changed = calls != reply.tool_calls
        reply = replace(reply, tool_calls=calls)
        reply = replace(reply, reasoning="", provider_fields="") if is_changed else reply
    if oversight.guards and reply.reasoning:
        reply = replace(reply, reasoning="", provider_fields="")
    if not (verdict := _new_verdict(context, agent, oversight.guards, reply.verdicts, reply.content)):
        return reply
    if verdict.action == "blocked":
        return replace(reply, content=None, tool_calls=(), provider_fields="", verdicts=(verdict,))
    return replace(reply, content=reply.content if verdict.action == "passed" else verdict.text, verdicts=(verdict,))


def guarded_call(context: RunContext, agent: BaseAgent, oversight: Oversight, call: ToolCall) -> ToolCall:
    """The call as the tool guards leave it. Those that have checked it already are not asked again."""
    guards = [guard for guard in oversight.tool_guards if digests.mark_of(guard) not in call.guards]
    if call.blocked or not guards:
        return call
    checked = (*call.guards, *map(digests.mark_of, guards))
    try:
        arguments = given = decode_arguments(call.arguments)
    except ValueError:  # no guard can read these, so they must not be kept
        return ToolCall(call.id, call.name, "{}", checked, "Its arguments must be one JSON object.")
    try:
        with _in_private(context, agent) as private:
            for guard in guards:
                new = _ask(private, guard, call.name, json.loads(users_json(arguments)))
                if not isinstance(new, Mapping | None):
                    raise Blocked(
                        f"The guard returned a {type(new).__name__}. It must return None to pass the call, "
                        'return a dict of other arguments, or raise Blocked("why").'
                    )
                arguments = arguments if new is None else dict(new)
    except Blocked as blocked:
        return ToolCall(call.id, call.name, "{}", checked, str(blocked) or f"The guard {guard.name} blocked it.")
    return ToolCall(call.id, call.name, call.arguments if arguments == given else users_json(arguments), checked)


def guarded_run(context: RunContext, agent: BaseAgent, oversight: Oversight, run: CodeRun) -> CodeRun:
    """What the code displayed, wrote or fetched is left out too, since it may repeat what was printed."""
    if not (verdict := _new_verdict(context, agent, oversight.guards, run.verdicts, run.output)):
        return run
    if verdict.action == "passed":
        return replace(run, verdicts=(verdict,))
    outputs = (verdict.text if verdict.action == "replaced" else "",)
    values = dict.fromkeys(json.loads(run.values), refusal(f"the guard {verdict.by} withheld what that code gave"))
    return replace(run, outputs=outputs, shown=(), files=(), values=json.dumps(values), verdicts=(verdict,))


def guarded_message(context: RunContext, agent: BaseAgent, oversight: Oversight, message: Message) -> Message:
    """Checks a message that a user's function wrote or rewrote."""
    if oversight.tool_guards and message.tool_calls:
        calls = tuple(guarded_call(context, agent, oversight, call) for call in message.tool_calls)
        message = replace(message, tool_calls=calls)
    if not (oversight.guards and (text := message.content or "").strip()):
        return message
    end_if_blocked(agent, [verdict := _check(context, agent, oversight.guards, text, is_input=False)])
    if verdict.action == "replaced":
        message = replace(message, content=verdict.text, metadata={})
    return replace(message, verdicts=(*message.verdicts, verdict))


def missing_guard(name: str, oversight: Oversight, outcome: Reply | CodeRun) -> str:
    """Why a recorded outcome can't be replayed, if a guard that is gone took its text away."""
    for verdict in outcome.verdicts:
        if verdict.action != "passed" and not verdict.is_input and verdict.by not in _names(oversight.guards):
            return f"the guard {verdict.by} {verdict.action} this message, and {name} no longer has it"
    checked_by = {guard for call in getattr(outcome, "tool_calls", ()) for guard in call.guards}
    gone = checked_by.difference(map(digests.mark_of, oversight.tool_guards))
    return f"the guard {min(gone).rpartition(' ')[0]} checked this call, and {name} no longer has it" if gone else ""


def as_heard(
    context: RunContext, agent: BaseAgent, partner: Any, history: Sequence[HistoryItem], oversight: Oversight
) -> tuple[Sequence[HistoryItem], Verdicts]:
    """The history as the input guards leave it, and the verdicts that changed a message since the agent last spoke.

    A blocked message ends its chat. A chat that goes on from there only leaves it out.
    """
    if not (guards := oversight.input_guards):
        return history, ()
    known, functions = agent.state.verdicts[partner], tuple(digests.of_guards(guards).items())
    heard: list[HistoryItem] = []
    recent: list[Verdict] = []

    def in_place_of(text: str, item: HistoryItem) -> Text | None:
        """None if the text passed."""
        if (functions, text) not in known:
            known[functions, text] = _check(context, agent, guards, text, is_input=True)
        if (verdict := known[functions, text]).action != "blocked":
            recent.extend([verdict] * (verdict.action == "replaced"))
            return Text(verdict.text) if verdict.action == "replaced" else None
        assert context.log
        if item is history[-1] or any(said.id == item.message.id for said in context.log.own_messages):
            end_if_blocked(agent, [verdict])
        return WITHHELD

    def parts_of(item: HistoryItem) -> Iterator[Part]:
        """Each stretch of text is checked by itself, so pictures keep their places between them."""
        message = item.message
        if message.pictures and not (message.content or "").strip() and in_place_of("", item) is WITHHELD:
            yield WITHHELD
            return
        for is_text, group in groupby(message.parts, lambda part: isinstance(part, Text)):
            parts = list(group)
            if is_text:
                text = "".join(part.text for part in parts if isinstance(part, Text))
                yield from [new] if text.strip() and (new := in_place_of(text, item)) else parts
                continue
            for part in parts:
                new = in_place_of(part.content, item) if isinstance(part, ToolResult) and part.content.strip() else None
                yield (
                    replace(part, content=new.text, key=new.key or "") if new and isinstance(part, ToolResult) else part
                )

    for item in history:
        if item.role == "assistant" and item.message.name in ("", agent.name):
            recent.clear()
        elif (parts := tuple(parts_of(item))) != item.message.parts:
            new = replace(item.message, content=None, tool_calls=(), tool_results=(), parts=parts)
            item = replace(item, message=new, given="")
        heard.append(item)
    return heard, tuple(recent)
