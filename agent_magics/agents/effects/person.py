"""The effects of asking the person, and of choosing at random."""

from __future__ import annotations

import json
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.effects.model import fallback_chain
from agent_magics.core import limits
from agent_magics.core.chat_log import Answer
from agent_magics.core.errors import UsageError, one_line
from agent_magics.core.events import EXIT, Question
from agent_magics.core.history import HistoryItem
from agent_magics.core.parts import ToolCall
from agent_magics.models.client import is_ready
from agent_magics.runtime.context import RunContext
from agent_magics.runtime.effects import Effect, perform
from agent_magics.runtime.replaying import recorded_outcome

_OFF_THE_RECORDING = ("Use the recorded answer", "Answer again", "Go on live")


def ask_person(
    context: RunContext,
    agent: BaseAgent,
    question: Question,
    history: Sequence[HistoryItem],
    partner: object = None,
    guarded: Callable[[Answer], Answer] = lambda answer: answer,
) -> Answer | None:
    """None if nobody can answer. `guarded` may change the answer before it is stored."""
    answer = perform(
        _Asking(
            context=context,
            kind="approval" if question.call else "answer",
            **agent.effect_fields("person", partner),
            history=history,
            system=call_text(question.call) if question.call else "",
            agent=agent,
            partner=partner,
            question=question,
            guarded=guarded,
        )
    )
    limits.check_message(answer.text if answer else "")
    return answer


def call_text(call: ToolCall) -> str:
    """What stands for a tool call in a key."""
    return json.dumps([call.id, call.name, call.arguments], ensure_ascii=False)


@dataclass(kw_only=True, eq=False)
class _Asking(Effect[Answer | None]):
    """Answers given ahead come first, then whoever is there, and only then a recording."""

    agent: BaseAgent
    partner: object
    question: Question
    guarded: Callable[[Answer], Answer]

    def resumed(self) -> Answer | None:
        return (answer := super().resumed()) and replace(answer, is_resumed=True)

    def run(self) -> Answer | None:
        context, question, session = self.context, self.question, self.context.run.session
        if question.empty_means in ("Run code", "Run tool") and session.approves_all and not context.branch.answers:
            return Answer("", "ahead")
        if ahead := context.branch.answers or session.standing_answers:
            return Answer(ahead.popleft(), "ahead")
        if stand_in := self.agent.answer_for_person():
            return Answer(str(context.call(stand_in, f"{question.prompt} ") or ""), "ahead")
        return context.run.screen.ask(question, context.log)

    def checked(self, outcome: Answer | None) -> Answer | None:
        """In a replay, the answer is compared with the recorded one. A slip must not force a download."""
        outcome = outcome and self.guarded(outcome)
        if not isinstance(recorded := recorded_outcome(self, is_needed=False), Answer):
            return outcome
        while outcome and outcome.by == "person" and self._leaves_for_no_model(outcome, recorded):
            choice = self._choice_after(outcome, recorded)
            if choice == "Answer again":
                outcome = self.run()
            elif choice == "Use the recorded answer":
                return replace(recorded, by="person", code="")
            else:
                return outcome
        if outcome is None:
            return replace(recorded, by="recorded")
        return replace(outcome, text=recorded.text) if outcome.text.strip() == recorded.text.strip() else outcome

    def _leaves_for_no_model(self, typed: Answer, recorded: Answer) -> bool:
        is_other_message = typed.text.strip() not in ("", EXIT, recorded.text.strip())
        if not (is_other_message and recorded.text.strip() not in ("", EXIT) and not self.question.call):
            return False
        answering = [one for one in (self.partner, self.agent) if isinstance(one, BaseAgent) and one.model_settings()]
        try:
            return bool(answering) and not any(map(is_ready, fallback_chain(self.context, answering[0]).endpoints))
        except UsageError:
            return True

    def _choice_after(self, typed: Answer, recorded: Answer) -> str:
        prompt = (
            f"You typed “{one_line(typed.text, 2000)}”, and the recording has “{one_line(recorded.text, 2000)}”. "
            "Only a live model can answer yours, and none is ready on this computer."
        )
        answer = self.context.run.screen.ask(Question(self.name, prompt, None, _OFF_THE_RECORDING), None)
        return dict(zip("123", _OFF_THE_RECORDING, strict=True)).get(answer.text.strip() if answer else "", "")


def pick_at_random(
    context: RunContext, chooser: BaseAgent, names: Sequence[str], history: Sequence[HistoryItem]
) -> str:
    fields = chooser.effect_fields("chance", None)
    return perform(_Pick(context=context, kind="pick", **fields, history=history, tools=names)).text


class _Pick(Effect[Answer]):
    """The names to choose from stand in `tools`."""

    def replayed(self) -> Answer | None:
        recorded = recorded_outcome(self)
        return recorded if isinstance(recorded, Answer) and recorded.text in self.tools else None

    def run(self) -> Answer:
        return Answer(random.choice(self.tools), "chance")
