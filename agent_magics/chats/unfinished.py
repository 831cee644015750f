"""Recognises a chat as one that an earlier run left unfinished."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Any

from agent_magics.agents.agent import Agent
from agent_magics.agents.turns.model_step import schema_of
from agent_magics.chats.turn_order import TurnOrder
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.json_text import as_json
from agent_magics.core.messages import Message, carryover_text
from agent_magics.runtime.context import RunContext
from agent_magics.sandbox.inputs import Inputs


def digest(value: Any) -> str:
    return hashlib.sha256(as_json(value).encode()).hexdigest()[:32]


def find_unfinished(
    context: RunContext, order: TurnOrder, new: ChatLog, inputs: dict[Agent, Inputs]
) -> tuple[ChatLog, dict[Agent, Inputs]]:
    """This same chat in an earlier run of its cell or turn, or else `new`; and the data that its code is given."""
    if not (context.log or context.branch.find_unfinished):
        return new, inputs
    new.fingerprint = _fingerprint(context, order, inputs)
    if context.log or not (find := context.branch.find_unfinished):
        return context.completed.take_chat(new) or new, inputs
    originals = context.run.session.inputs_before_get.pop(new.fingerprint, inputs)
    wanted = new.fingerprint if originals is inputs else _fingerprint(context, order, originals)
    if not (log := find(new.title, wanted, lambda earlier: _starts_alike(order, earlier))):
        return new, inputs
    ahead = context.branch.answers
    for answer in log.answers:
        if answer.by == "ahead" and ahead and ahead[0] == answer.text:
            ahead.popleft()
    return log, originals


def keep_replaced_inputs(context: RunContext, order: TurnOrder) -> None:
    """After `--get` has replaced a shared variable, the unfinished chat must still go on with the one that it had."""
    spaces = {agent: space for agent in order.participants if agent.code and (space := agent.state.workspace)}
    if any(space.inputs.variables.keys() & space.options.get for space in spaces.values()):
        now = {agent: Inputs(space.options.files, space.options.share()) for agent, space in spaces.items()}
        then = {agent: space.inputs for agent, space in spaces.items()}
        context.run.session.inputs_before_get[_fingerprint(context, order, now)] = then


def _fingerprint(context: RunContext, order: TurnOrder, inputs: Mapping[Agent, Inputs]) -> str:
    """It leaves out models and limits, since changing those is how an error is mended."""
    chat = order.chat
    opening = chat.opening.content if isinstance(chat.opening, Message) else [chat.opening]
    agents = [
        [
            agent.state.system_message,
            [[tool.name, tool.schema] for tool in agent.available_tools(context)],
            schema.json_schema if (schema := schema_of(agent)) else None,
            inputs[agent].fingerprints if agent in inputs else None,
            *agent.handoffs,
            *([service.names, service.inputs(context)] for service in agent.lazy_toolsets),
            *(guard.name for guard in (*agent.guards, *agent.input_guards)),
        ]
        for agent in order.participants
    ]
    start: list[Any] = [opening, carryover_text(chat.carryover), chat.item, chat.clear_history, bool(chat.continues)]
    start += [picture.fingerprint for picture in (*getattr(chat.opening, "pictures", ()), *chat.attached.pictures)]
    start += filter(None, [context.branch.trial.key])
    start += [document.text for document in chat.attached.documents]
    return digest([vars(order.setup()), start, agents])


def _starts_alike(order: TurnOrder, earlier: ChatLog) -> bool:
    """A chat that adds to a history goes on only if that history is as it left it, or was lost with its kernel."""
    then = earlier.memories.get(next(iter(order.histories())), ())
    if source := order.chat.continues:  # after a failure, `last_chat` is the unfinished chat itself
        return source.id in (earlier.id, earlier.continues)
    if order.chat.clear_history or not (now := order.transcript()):
        return True
    own = {one.id for one in earlier.own_messages}
    is_same_start = [item.json for item in now[: len(then)]] == [item.json for item in then]
    return is_same_start and all(item.message.id in own for item in now[len(then) :])
