"""What a small model may do next with its tools, and what it is advised to do.

Left free, it repeats a search and never opens a page, edits a file that it hasn't read, and answers a failing test
with words. So with the package's own tools, its grammar is held to the steps that make sense.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

from agent_magics.core import links
from agent_magics.core.history import HistoryItem
from agent_magics.core.json_text import decode_arguments
from agent_magics.core.messages import Message
from agent_magics.core.parts import UNTIL, PlanStep, StepStatus, ToolCall, ToolResult

_MOST_ADDRESSES = 80
_QUESTION_CHARS = 300
_CALLS_OF_A_LOOP = 3
_LONG_WORK = frozenset({"read_page", "edit_file", "read_skill", "update_plan"})
_AFTER_RESULT = (
    'My question: {question}\nIf "nothing" is missing, reply in a sentence. Otherwise use a tool for what is missing.'
)
_AFTER_LOOP = "That call keeps giving the same result. Reply with what you have, and say if anything is left undone."
_OPEN = "Now read the page that looks best."
_AFTER_PAGE = (
    "If you now have all that the question needs, reply with the answer and the address of its page. "
    "If not, read another page, or search with other words."
)
_AFTER_FILE = "If this file must be changed, do that now with edit_file. If not, go on with the task."
_AFTER_FAULTY_FILE = (
    "If the fault is in this file, mend it with edit_file. If not, read the file with the code that it uses."
)
_AFTER_EDIT = "If the task needs no other change, reply in one sentence."
_AFTER_FAILURE = "The test is right, and the code that it calls is wrong. Read that code, and then mend it."
_SKILL_FIRST = "(If one of your skills fits this task, first read it with read_skill.)"
_PLAN_FIRST = "First write a plan of two or three short steps, with update_plan."
_CLOSE_STEP = 'Your step is "{step}". If this gives what it needs, set its status to "done" with update_plan.'
_AFTER_PLAN = "Now reply to my request in full, with the facts that you found."


@dataclass
class NextStep:
    advice: str = ""
    tools: set[str] = field(default_factory=set)
    """The names of those that it may call."""
    schemas: dict[tuple[str, str], Mapping[str, Any]] = field(default_factory=dict)
    """Narrower ones for some arguments, by tool and argument."""
    may_reply: bool = True
    first_field: str = "plan"
    """The name of the throwaway text that opens its answer. As "plan" it often holds the whole reply once more."""

    def hold(self, tool: str, argument: str, values: Sequence[str]) -> None:
        self.schemas[tool, argument] = {"enum": list(dict.fromkeys(values))}
        self.tools -= set() if values else {tool}

    def insist(self, advice: str, *tools: str) -> None:
        if allowed := self.tools.intersection(tools or self.tools):
            self.advice, self.tools, self.may_reply = advice, allowed, False


@dataclass(frozen=True)
class _Round:
    call: ToolCall | None
    result: ToolResult

    def argument(self, name: str) -> str:
        with contextlib.suppress(ValueError):
            return str(decode_arguments(self.call.arguments if self.call else "").get(name, ""))
        return ""

    def is_same_call(self, other: _Round) -> bool:
        """A call without arguments never is, since it may toss a coin."""
        mine, theirs = (one.call and (one.call.name, one.call.arguments) for one in (self, other))
        return bool(mine and mine == theirs and mine[1].strip("{ }"))


def next_step(tools: set[str], built_in: Collection[str], history: Sequence[HistoryItem], system: str) -> NextStep:
    step, names = NextStep(tools=set(tools)), tools.intersection(built_in, _LONG_WORK)
    turn = [*itertools.takewhile(lambda item: item.role != "user", reversed(history))][::-1]
    in_turn = _rounds(turn)
    if not names:
        if tools and in_turn and turn[-1].role == "tool" and len(turn) < len(history):
            _after_a_result(step, history[-len(turn) - 1].message, in_turn)
        return step
    rounds = _rounds(history)
    if "read_page" in names:
        said = [system, *(item.message.content or "" for item in history if item.role == "user")]
        _on_the_web(step, rounds, in_turn, said)
    if "edit_file" in names:
        _in_a_repository(step, rounds, in_turn)
    if "read_skill" in names and not rounds:
        step.advice = _SKILL_FIRST
    if "update_plan" in names:
        _with_a_plan(step, in_turn)
    return step


def _rounds(history: Sequence[HistoryItem]) -> list[_Round]:
    calls: dict[str, ToolCall] = {}
    rounds = []
    for message in (item.message for item in history):
        calls |= {call.id: call for call in message.tool_calls}
        rounds += [_Round(calls.get(result.call_id), result) for result in message.tool_results]
    return rounds


def _after_a_result(step: NextStep, asked: Message, in_turn: Sequence[_Round]) -> None:
    """Steers it to the reply. Otherwise it makes the same call again and again, or drifts on to other tools."""
    last, question = in_turn[-1], (asked.content or "").strip()
    same_calls = [one.result.content for one in in_turn if one.is_same_call(last)]
    is_question = asked.source in ("opening", "human") and "?" in question and len(question) <= _QUESTION_CHARS
    if last.result.passages:
        step.tools -= {last.result.name}
    elif len(same_calls) >= _CALLS_OF_A_LOOP and len(set(same_calls)) == 1:
        step.advice, step.tools = _AFTER_LOOP, step.tools - {last.result.name}
    elif is_question and len(same_calls) <= 1 and not last.result.is_error:
        step.advice, step.first_field = _AFTER_RESULT.format(question=question), "missing"


def _without_repeats(step: NextStep, in_turn: Sequence[_Round], *tools: str) -> None:
    """Takes away, for one step, a tool that has just given the same as before."""
    *earlier, last = [(one.result.name, one.result.content) for one in in_turn] or [("", "")]
    step.tools -= {last[0]} & set(tools) if last in earlier else set()


def _on_the_web(step: NextStep, rounds: Sequence[_Round], in_turn: Sequence[_Round], said: Sequence[str]) -> None:
    typed = [address for text in said for address in links.addresses_in(text, is_typed=True)]
    found = [address for one in reversed(rounds) for address in one.result.links + one.result.pages]
    tried = (one for one in in_turn if one.result.name == "read_page" and "give part=" not in one.result.content[-30:])
    done = {links.comparable(one.argument("url")) for one in tried}
    unread = [address for address in (*typed, *found) if links.comparable(address) not in done]
    step.hold("read_page", "url", unread[:_MOST_ADDRESSES])
    _without_repeats(step, in_turn, "search_web", "read_page")
    last = in_turn[-1].result if in_turn else None
    if last and last.name == "search_web" and (hits := [address for address in last.links if address in unread]):
        step.hold("read_page", "url", hits)
        step.insist(_OPEN, "read_page")
    elif last and last.pages:
        step.advice = _AFTER_PAGE


def _in_a_repository(step: NextStep, rounds: Sequence[_Round], in_turn: Sequence[_Round]) -> None:
    seen = (one for one in rounds if one.result.name in ("read_file", "write_file") and not one.result.is_error)
    step.hold("edit_file", "path", [one.argument("path") for one in seen])
    step.tools -= set() if rounds else {"write_file"}
    _without_repeats(step, in_turn, "read_file", "search_files", "list_files", "edit_file", "run")
    last = in_turn[-1].result if in_turn else None
    if last and last.name == UNTIL and last.is_error:
        step.insist(_AFTER_FAILURE, "read_file")
    elif last and last.changes:
        step.advice = _AFTER_EDIT
    elif last and last.name == "read_file" and not last.is_error:
        step.advice = _AFTER_FILE
        if any(one.result.name == UNTIL for one in in_turn):
            step.insist(_AFTER_FAULTY_FILE, "read_file", "search_files", "edit_file")


def _with_a_plan(step: NextStep, in_turn: Sequence[_Round]) -> None:
    plan = next((one.result.plan for one in reversed(in_turn) if one.result.plan), ())
    if plan:  # it would drop the steps that are still to do
        step.schemas["update_plan", "steps"] = {"type": "array", "prefixItems": [*map(_with_any_status, plan)]}
    if not in_turn:
        step.insist(_PLAN_FIRST, "update_plan")
        return
    has_just_planned = bool(in_turn[-1].result.plan)
    step.tools -= {"update_plan"} if has_just_planned else set()
    following = next((one.text for one in plan if one.status != "done"), None)
    if following and step.may_reply:
        step.insist("" if has_just_planned else _CLOSE_STEP.format(step=following))
    elif plan and has_just_planned:
        step.advice = _AFTER_PLAN


def _with_any_status(step: PlanStep) -> dict[str, Any]:
    fields = {"text": {"const": step.text}, "status": {"enum": list(get_args(StepStatus))}}
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
