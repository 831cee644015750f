"""Recognises a chat as one that an earlier run left unfinished."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.turns.model_step import schema_of
from agent_magics.chats.turn_order import TurnOrder
from agent_magics.core import ids
from agent_magics.core.chat_log import MARKERS, CallRecord, ChatLog
from agent_magics.core.json_text import as_json
from agent_magics.core.messages import Message, carryover_text
from agent_magics.runtime.branches import Fit
from agent_magics.runtime.context import RunContext
from agent_magics.sandbox.inputs import Inputs
from agent_magics.tools import digests


def digest(value: Any) -> str:
    return ids.digest(as_json(value), 32)


def find_unfinished(
    context: RunContext, order: TurnOrder, new: ChatLog, inputs: dict[BaseAgent, Inputs]
) -> tuple[ChatLog, dict[BaseAgent, Inputs]]:
    """This same chat in an earlier run of its cell or turn, or else `new`; and the data that its code is given."""
    if not (context.log or context.branch.find_unfinished):
        return new, inputs
    new.fingerprint = _fingerprint(context, order, inputs)
    originals = inputs if context.log else context.run.session.inputs_before_get.pop(new.fingerprint, inputs)
    wanted = new if originals is inputs else replace(new, fingerprint=_fingerprint(context, order, originals))
    if not (log := earlier_log(context, wanted, order.participants, functools.partial(_starts_alike, order))):
        return new, inputs
    return log, originals


def earlier_log(
    context: RunContext,
    new: ChatLog,
    agents: Sequence[BaseAgent],
    starts_alike: Callable[[ChatLog, Sequence[ChatLog]], bool] = lambda log, its_run: True,
) -> ChatLog | None:
    """The log to resume in place of a new one: among the unfinished turn's chats, or else the unfinished cell's."""
    if context.log or not (find := context.branch.find_unfinished):
        return context.completed.take_chat(new)

    def fit_of(log: ChatLog, its_run: Sequence[ChatLog]) -> Fit:
        if not starts_alike(log, its_run):
            return Fit.NOT
        if _first_edited(context, agents, log):
            return Fit.EDITED_FUNCTION
        return Fit.OTHER_MODEL if _had_other_model(agents, log) else Fit.EXACTLY

    if (log := find(new, fit_of)) is None:
        return None
    if edited := _first_edited(context, agents, log):
        context.run.notice(
            f"You changed the {edited[1]}, so the chat goes on from where that first ran. "
            "What came later is in agent_magics.recent(), once you import agent_magics."
        )
        log = _cut_before(log, edited[0])
    ahead = context.branch.answers
    for answer in log.answers:
        if answer.by == "ahead" and ahead and ahead[0] == answer.text:
            ahead.popleft()
    return log


def _first_edited(context: RunContext, agents: Sequence[BaseAgent], log: ChatLog) -> tuple[int, str] | None:
    """The place of the first step in which a tool or a guard ran whose code is now different, and that one's name."""
    now: set[tuple[str, str]] | None = None
    for place, step in enumerate(log.steps):
        for record in (
            step.call_records if isinstance(step, ChatLog) else [step] if isinstance(step, CallRecord) else []
        ):
            prefix = "tool " if record.kind == "tool" else "guard "
            for name, code in json.loads(record.definition).items() if prefix in record.definition else ():
                now = _functions_of(context, agents) if now is None else now
                if name.startswith(prefix) and (name, code) not in now and name in dict(now):
                    return place, name
    return None


def _functions_of(context: RunContext, agents: Sequence[BaseAgent]) -> set[tuple[str, str]]:
    """The digests of the tools and guards of these agents, and of the notebook's, which a nested chat may bring in."""
    found: set[tuple[str, str]] = set()
    for agent in {*agents, *context.run.known_agents()}:
        if agent.look_up_names:
            agent.look_up_names(agent)
        runnable, rules = [tool for tool in agent.available_tools(context) if tool.function], agent.oversight
        found.update(digests.of_tools(runnable).items())
        for guards in (rules.guards, rules.input_guards, rules.all_guards):
            found.update(digests.of_guards(guards).items())
    return found


def _had_other_model(agents: Sequence[BaseAgent], log: ChatLog) -> bool:
    now = {agent.name: model.chosen_options for agent in agents if (model := agent.model_settings())}
    then = {(one.agent, one.definition) for one in log.call_records if one.kind == "reply" and one.agent in now}
    return any(
        json.loads(stored or "{}").get(flag, value) != value
        for name, stored in then
        for flag, value in now[name].items()
    )


def _cut_before(log: ChatLog, place: int) -> ChatLog:
    """A copy with a new id, so that the journal keeps the whole log too."""
    twin = replace(log, id=ids.new_id(), stop_reason="interrupted", scores={})
    steps = log.steps[:place]
    while steps and isinstance(steps[-1], CallRecord) and steps[-1].kind in MARKERS:
        steps.pop()
    twin.steps = [step.copy(twin) if isinstance(step, ChatLog) else step for step in steps]
    return twin


def keep_replaced_inputs(context: RunContext, order: TurnOrder) -> None:
    """After `--get` has replaced a shared variable, the unfinished chat must still go on with the one that it had."""
    spaces = {agent: space for agent in order.participants if agent.code and (space := agent.state.workspace)}
    if any(space.inputs.variables.keys() & space.options.get for space in spaces.values()):
        now = {agent: Inputs(space.options.files, space.options.share()) for agent, space in spaces.items()}
        then = {agent: space.inputs for agent, space in spaces.items()}
        context.run.session.inputs_before_get[_fingerprint(context, order, now)] = then


def as_written(context: RunContext, agent: BaseAgent, inputs: Mapping[BaseAgent, Inputs]) -> list[Any]:
    """What the user wrote for an agent, less its model and its limits."""
    return [
        agent.state.system_message,
        [[tool.name, tool.schema] for tool in agent.available_tools(context)],
        schema.json_schema if (schema := schema_of(agent)) else None,
        inputs[agent].fingerprints if agent in inputs else None,
        *agent.handoffs,
        *([toolset.names, toolset.inputs(context)] for toolset in agent.lazy_toolsets),
        *(guard.name for guard in agent.oversight.all_guards),
    ]


def _fingerprint(context: RunContext, order: TurnOrder, inputs: Mapping[BaseAgent, Inputs]) -> str:
    """A digest of what the user wrote for the chat, less models and limits, since changing those mends errors."""
    chat = order.chat
    opening = chat.opening.content if isinstance(chat.opening, Message) else [chat.opening]
    agents = [as_written(context, agent, inputs) for agent in order.participants]
    start: list[Any] = [opening, carryover_text(chat.carryover), chat.item, chat.clear_history, bool(chat.continues)]
    start += [picture.fingerprint for picture in (*getattr(chat.opening, "pictures", ()), *chat.attached.pictures)]
    start += filter(None, [context.branch.trial.key])
    start += [document.text for document in chat.attached.documents]
    # The journal stores this digest, so its parts are part of that format.
    setup = {name: value for name, value in vars(order.setup()).items() if name not in ("checks", "expected")} | {
        "runs_code": None
    }
    return digest([setup, start, agents])


def _starts_alike(order: TurnOrder, earlier: ChatLog, its_run: Sequence[ChatLog]) -> bool:
    """A chat that adds to a history goes on only if that history is as it left it, or was lost with its kernel."""
    then = earlier.memories.get(next(iter(order.histories())), ())
    if source := order.chat.continues:  # after a failure, `last_chat` is the unfinished chat itself
        return source.id in (earlier.id, earlier.continues)
    if order.chat.clear_history or not (now := order.transcript()):
        return True
    own = {one.id for log in its_run for one in log.own_messages}
    is_same_start = [item.json for item in now[: len(then)]] == [item.json for item in then]
    return is_same_start and all(item.message.id in own for item in now[len(then) :])
