"""Guards: users' functions that pass, replace or block what an agent is about to say or to hear."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from agent_magics.agents.agent import Agent, Guard
from agent_magics.agents.effects.chain import recorded
from agent_magics.agents.effects.query import Query
from agent_magics.core import limits
from agent_magics.core.chat_log import CallRecord, ChatLog
from agent_magics.core.errors import Blocked, BudgetError, Interrupted
from agent_magics.core.history import HistoryItem
from agent_magics.core.messages import CodeRun, Message, Reply, Verdict
from agent_magics.runtime.branches import StateCopies
from agent_magics.runtime.completed_calls import CompletedCalls
from agent_magics.runtime.context import ChatOver, RunContext
from agent_magics.sandbox.worker.values import refusal

WITHHELD = "(A message was withheld here.)"


def _names(guards: Iterable[Guard]) -> tuple[str, ...]:
    return tuple(guard.name for guard in guards)


def _judge(context: RunContext, agent: Agent, text: str, *, is_input: bool) -> Verdict:
    """A guard may ask a model about the text. That happens in private, or the text would be stored after all."""
    guards = agent.input_guards if is_input else agent.guards
    verdict, log = Verdict(_names(guards), is_input), ChatLog("guard", silent=True)
    branch = replace(context.branch, copies=StateCopies(context.branch.copies))  # so that no agent remembers it
    try:
        with (
            context.run.in_private() as run,
            context.entered(run=run, log=log, branch=branch, completed=CompletedCalls()) as private,
        ):
            for guard in guards:
                if (new := _ask_guard(private, guard, text)) != text:
                    verdict, text = replace(verdict, action="replaced", by=guard.name, text=new), new
    except Blocked as blocked:
        return replace(verdict, action="blocked", by=guard.name, text=str(blocked))
    finally:
        for call in log.call_records:
            if isinstance(call.outcome, Reply):
                context.add_side_call(f"{agent.name}'s guard", call.outcome.usage, call.started, call.seconds)
    return verdict


def _ask_guard(context: RunContext, guard: Guard, text: str) -> str:
    try:
        new = context.call(guard.function, text)
    except (Blocked, BudgetError, Interrupted):
        raise
    except Exception as error:  # its own text may quote the message
        raise Blocked(
            f"The guard itself failed, with {type(error).__name__}. To see why, call it with some text."
        ) from None
    if not isinstance(new, str | None) or len(new or "") > limits.MESSAGE_CHARS:
        raise Blocked(
            f"The guard returned a {type(new).__name__} that is no message. "
            'It must return None to pass the text, return a new text, or raise Blocked("why").'
        )
    return text if new is None else new


def _recorded_verdict(context: RunContext, agent: Agent, text: str, *, is_input: bool) -> Verdict:
    """For a text that came through no door. The step holds only a digest of it."""
    assert context.log
    subject = f"{'hears' if is_input else 'says'} {hashlib.sha256(text.encode()).hexdigest()}"
    names = _names(agent.input_guards if is_input else agent.guards)
    query = Query(context=context, kind="guard", agent=agent, system=subject, tools=names)
    known = "guard", agent.name, query.end_digest
    for step in context.log.steps:
        if isinstance(step, CallRecord) and (step.kind, step.agent, step.query_end) == known:
            assert isinstance(step.outcome, Verdict)
            return step.outcome
    verdict: Verdict = recorded(
        query, lambda _: query.recall(optional=True) or _judge(context, agent, text, is_input=is_input)
    )
    return verdict


def end_if_blocked(agent: Agent, verdicts: Iterable[Verdict]) -> None:
    for verdict in verdicts:
        if verdict.action == "blocked":
            deed = "hear" if verdict.is_input else "say"
            raise ChatOver("blocked", f"The guard {verdict.by} blocked what {agent.name} was to {deed}. {verdict.text}")


def _new_verdict(query: Query, earlier: Sequence[Verdict], text: str | None) -> Verdict | None:
    """None if there is nothing to check, or these guards have checked it: in this call, or in a recording."""
    names = _names(query.agent.guards)
    if not (names and text and text.strip()) or any(not one.is_input and one.guards == names for one in earlier):
        return None
    return _judge(query.context, query.agent, text, is_input=False)


def guarded_reply(query: Query, reply: Reply) -> Reply:
    """Reasoning is dropped, also from the provider's own fields, since it may say what the guard keeps out."""
    if query.agent.guards and reply.reasoning:
        reply = replace(reply, reasoning="", provider_fields="")
    if not (verdict := _new_verdict(query, reply.verdicts, reply.content)):
        return reply
    if verdict.action == "blocked":
        return replace(reply, content=None, tool_calls=(), provider_fields="", verdicts=(verdict,))
    return replace(reply, content=reply.content if verdict.action == "passed" else verdict.text, verdicts=(verdict,))


def guarded_run(query: Query, rest: Callable[..., CodeRun]) -> CodeRun:
    """A link. What the code displayed, wrote or fetched is left out too, since it may repeat what was printed."""
    run = rest(query)
    if not (verdict := _new_verdict(query, run.verdicts, run.output)):
        return run
    if verdict.action == "passed":
        return replace(run, verdicts=(verdict,))
    outputs = (verdict.text if verdict.action == "replaced" else "",)
    values = dict.fromkeys(json.loads(run.values), refusal(f"the guard {verdict.by} withheld what that code gave"))
    return replace(run, outputs=outputs, shown=(), files=(), values=json.dumps(values), verdicts=(verdict,))


def guarded_message(context: RunContext, agent: Agent, message: Message) -> Message:
    """For one that a user's function wrote, or rewrote."""
    text = message.content or ""
    is_rewritten = message.reply and text not in (message.reply.content or "")
    if not (agent.guards and text.strip() and (message.source in ("custom", "nested", "auto") or is_rewritten)):
        return message
    end_if_blocked(agent, [verdict := _recorded_verdict(context, agent, text, is_input=False)])
    if verdict.action == "replaced":
        message = replace(message, content=verdict.text, metadata={})
    return replace(message, verdicts=(*message.verdicts, verdict))


def missing_guard(agent: Agent, outcome: Reply | CodeRun) -> str:
    """Why a recorded outcome can't be replayed, if a guard that is gone took its text away."""
    for verdict in outcome.verdicts:
        if verdict.action != "passed" and not verdict.is_input and verdict.by not in _names(agent.guards):
            return f"the guard {verdict.by} {verdict.action} this message, and {agent.name} no longer has it"
    return ""


def as_heard(query: Query) -> tuple[list[HistoryItem], list[Verdict]]:
    """The history as the input guards leave it, and the verdicts that changed a message since the agent last spoke.

    A blocked message ends its chat. A chat that goes on from there only leaves it out.
    """
    context, agent = query.context, query.agent
    assert context.log
    known, guards = agent.state.verdicts[query.partner], tuple(agent.input_guards)
    heard: list[HistoryItem] = []
    recent: list[Verdict] = []

    def checked(text: str, item: HistoryItem) -> str:
        if not text.strip():
            return text
        if (guards, text) not in known:
            known[guards, text] = _recorded_verdict(context, agent, text, is_input=True)
        if (verdict := known[guards, text]).action == "passed":
            return text
        if verdict.action == "replaced":
            recent.append(verdict)
            return verdict.text
        assert context.log
        if item is query.history[-1] or any(said.id == item.message.id for said in context.log.own_messages):
            end_if_blocked(agent, [verdict])
        return WITHHELD

    for item in query.history:
        old = new = item.message
        if item.role == "assistant" and old.name in ("", agent.name):
            recent.clear()
        else:
            results = tuple(replace(result, content=checked(result.content, item)) for result in old.tool_results)
            text = None if old.source == "tool" or old.content is None else checked(old.content, item)
            if results != old.tool_results or text not in (None, old.content):
                new = replace(old, content=text, tool_results=results)
        heard.append(item if new is old else replace(item, message=new, given=""))
    return heard, recent
