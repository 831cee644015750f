"""The door to the person: answers given ahead, then whoever is there, then a recording."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from agent_magics.engine.agent import Agent
from agent_magics.engine.doors.question import Asking
from agent_magics.engine.run import here
from agent_magics.engine.stage import text_of
from agent_magics.events import Question


class Answer(NamedTuple):
    text: str
    by: Literal["person", "ahead", "recorded"]


def ask_person(agent: Agent, question: Question, history: Sequence[Mapping[str, Any]]) -> Answer | None:
    """None if nobody can answer."""
    place = here()
    asking = Asking("answer", agent.name, history)
    # Looked up even when someone answers, so that a replay keeps count.
    recorded = asking.recall(optional=True)
    if ahead := place.lane.answers or place.run.standing_answers:
        answer = Answer(ahead.popleft(), "ahead")
    elif stand_in := agent.answer_for_person():
        answer = Answer(place.run.call(stand_in, f"{question.prompt} ") or "", "ahead")
    elif (typed := place.run.screen.ask(question, place.log)) is not None:
        answer = Answer(typed, "person")
    elif isinstance(recorded, str):
        answer = Answer(recorded, "recorded")
    else:
        return None
    answer = answer._replace(text=text_of(answer.text) or "")
    asking.record(answer.text)
    return answer


def pick_at_random(chooser: str, names: Sequence[str], history: Sequence[Mapping[str, Any]]) -> str:
    asking = Asking("pick", chooser, history, tools=names)
    recorded = asking.recall()
    name = recorded if isinstance(recorded, str) and recorded in names else random.choice(names)
    asking.record(name)
    return name
