"""The door to the person: answers given ahead, then whoever is there, then a recording. Chance uses it too."""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from agent_magics.agents.agent import Agent
from agent_magics.agents.effects.chain import Link, from_kept_work, pass_through, recorded
from agent_magics.agents.effects.query import Query, call_text
from agent_magics.core import limits
from agent_magics.core.chat_log import Answer
from agent_magics.core.events import Question
from agent_magics.core.history import HistoryItem
from agent_magics.runtime.context import RunContext


@dataclass(frozen=True, kw_only=True)
class PersonQuery(Query):
    question: Question


def ask_person(
    context: RunContext, agent: Agent, question: Question, history: Sequence[HistoryItem], partner: object = None
) -> Answer | None:
    """None if nobody can answer."""
    query = PersonQuery(
        context=context, kind="answer", agent=agent, history=history, partner=partner, question=question
    )
    if call := question.call:
        query = replace(query, kind="approval", system=call_text(call))
    links: list[Link[PersonQuery, Answer | None]] = [from_kept_work, recorded, *agent.door_links.get("person", ())]
    answer = pass_through(links, _answer, query)
    limits.check_message(answer.text if answer else "")
    return answer


def _answer(query: PersonQuery) -> Answer | None:
    context = query.context
    in_recording = query.recall(optional=True)  # also when someone answers, so that a replay keeps count
    is_approval = query.question.empty_means in ("Run code", "Run tool")
    if is_approval and context.run.session.approves_all and not context.branch.answers:
        return Answer("", "ahead")
    if ahead := context.branch.answers or context.run.session.standing_answers:
        return Answer(ahead.popleft(), "ahead")
    if stand_in := query.agent.answer_for_person():
        return Answer(str(context.call(stand_in, f"{query.question.prompt} ") or ""), "ahead")
    if typed := context.run.screen.ask(query.question, context.log):
        return typed
    return replace(in_recording, by="recorded") if isinstance(in_recording, Answer) else None


def pick_at_random(context: RunContext, chooser: Agent, names: Sequence[str], history: Sequence[HistoryItem]) -> str:
    def pick(query: Query) -> Answer:
        earlier = query.recall()
        is_possible = isinstance(earlier, Answer) and earlier.text in names
        return earlier if isinstance(earlier, Answer) and is_possible else Answer(random.choice(names), "chance")

    query = Query(context=context, kind="pick", agent=chooser, history=history, tools=names)
    links: list[Link[Query, Answer]] = [from_kept_work, recorded]
    return pass_through(links, pick, query).text
