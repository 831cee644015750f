"""Runs a chat's checks. Their calls are steps of the chat, so going on repeats none and a replay needs no model."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

from agent_magics.agents import prompts
from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.turns.turn import ChatRules, Turn
from agent_magics.chats.chat import Chat
from agent_magics.chats.preparation import bring_up_to_date
from agent_magics.chats.single_reply import reply_alone
from agent_magics.core.chat_log import CHECKS, ChatLog
from agent_magics.core.errors import Blocked
from agent_magics.core.history import History, HistoryItem
from agent_magics.core.messages import Message
from agent_magics.core.parts import Text
from agent_magics.runtime.context import RunContext


def score(context: RunContext, chat: Chat) -> None:
    """The checks see the trial's values, but no model of theirs is varied."""
    log, own = context.log, ChatLog(CHECKS, is_chat=False, silent=True, label=CHECKS)
    assert log
    own = context.completed.take_chat(own) or own
    branch = replace(context.branch, trial=replace(context.branch.trial, models={}))
    with context.entered(branch=branch) as outer, outer.logging_to(own) as inner:
        inner.completed.chats += [step for step in own.steps if isinstance(step, ChatLog)]
        scores: dict[str, Any] = {}
        for check in chat.checks.values():
            for name, value in check(inner, log).items():
                while name in scores:
                    name += "_"
                scores[name] = value
        log.scores, own.stop_reason = scores, "max_turns"


def judge(name: str, agent: BaseAgent, context: RunContext, log: ChatLog) -> dict[str, Any]:
    """The agent's model reads the transcript, without the names of models, and without system messages."""
    bring_up_to_date(context, [agent], {})
    model = agent.model_settings()
    assert model
    reader = agent.for_one_call(
        agent.name, agent.state.system_message, replace(model, tools=(), response_format=_verdict_schema())
    )
    transcript = "\n\n".join(f"{message.name}: {_as_said(message)}" for message in log.own_messages)
    asked = Message("", source="given", parts=(Text(prompts.JUDGE.format(transcript=transcript), key=transcript),))
    pictures = [picture for message in log.own_messages for picture in message.pictures]
    history = History([HistoryItem(asked.with_added(pictures), "user")])
    turn = Turn(context, reader, None, history, ChatRules([reader]), steps=["model"])
    verdict = reply_alone(turn, silent=True, depends_on=model.chosen_options)  # one column must have one judge
    if not (verdict and verdict.metadata):
        raise Blocked(f"A guard of {agent.name} blocked or replaced its verdict.")
    return {name: verdict.metadata["passed"], f"{name}_reason": verdict.metadata["reason"]}


@functools.cache
def _verdict_schema() -> Any:
    """The reason comes first, so that the model has thought before it decides."""
    import pydantic

    return pydantic.create_model("Verdict", reason=(str, ...), passed=(bool, ...))


def _as_said(message: Message) -> str:
    calls = (f"(calls {call.name} with {call.arguments})" for call in message.tool_calls)
    return " ".join(filter(None, [message.content, *calls]))
