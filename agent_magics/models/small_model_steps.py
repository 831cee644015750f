"""What a small model may do next with its tools, and what it is advised to do.

Left free, it repeats a search and never opens a page, edits a file that it hasn't read, and answers a failing test
with words. So with the package's own tools, its grammar is held to the steps that make sense.
"""

from __future__ import annotations

import contextlib
import itertools
import re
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
_QUESTION_MARK = re.compile(r"？+|\?+(?![\w?])")
"""One that ends a question, unlike that of a web address."""
_ASKS_FOR_WORK = re.compile(r"\b(can|could|will|would) you\b", re.I)
"""Such a question may need a long reply."""
_CALLS_OF_A_LOOP = 3
_STEADY = frozenset({"search_web", "read_page", "read_file", "search_files", "list_files", "edit_file", "run"})
"""Tools of our own, which have nothing new to give once they repeat themselves and change nothing."""
_MORE_TOOLS = (
    "If anything that the question needs is still missing, use a tool for it now. "
    "Otherwise reply with the answer itself."  # or it replies that its work is complete
)
_FROM_PASSAGES = "Now reply. Quote the whole sentence above that answers the user's question, and name its source."
_IF_PASSAGES_ANSWER = (
    "My question: {question}\nDo these passages answer it? If not, say that the documents don't tell. "
    "If they do, quote the whole sentence that answers it, and name its source."
)
_NO_MORE_TOOLS = "No more tools can be used. Answer in plain words, with what you have."
_AFTER_RESULT = (
    'My question: {question}\nIf "nothing" is missing, reply in a sentence. Otherwise use a tool for what is missing.'
)
_AFTER_LOOP = (
    "You have made this call {count} times, always with the same result. "
    "If that is enough, reply now. Make it again only if I asked for more."
)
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


@dataclass(frozen=True)
class _SoFar:
    system: str
    asked: Sequence[Message]
    """What it was told, apart from its tools' results."""
    rounds: Sequence[_Round]
    in_turn: Sequence[_Round]
    """The rounds since it was last asked."""


def next_step(
    tools: set[str], built_in: Collection[str], system: str, heard: Sequence[HistoryItem], whole: Sequence[HistoryItem]
) -> NextStep:
    """`heard` is the history as it is sent. `whole` is neither compacted nor guarded, so only its calls are used."""
    step, own = NextStep(tools=set(tools)), tools.intersection(built_in)
    turn = [*itertools.takewhile(lambda item: item.role != "user", reversed(whole))][::-1]
    so_far = _SoFar(system, [item.message for item in heard if item.role == "user"], _rounds(whole), _rounds(turn))
    results = whole[-1].message.tool_results if whole and whole[-1].role == "tool" else ()
    guides = [guide for name, guide in _LONG_WORK.items() if name in own]
    if tools and results:
        _out_of_a_loop(step, so_far.in_turn, own & _STEADY)
        guides = guides or [_towards_the_reply]
    for guide in guides:
        guide(step, so_far)
    if results and not step.advice:
        usual = _FROM_PASSAGES if any(result.passages for result in results) else _MORE_TOOLS
        step.advice = usual if tools else _NO_MORE_TOOLS
    return step


def _rounds(history: Sequence[HistoryItem]) -> list[_Round]:
    calls: dict[str, ToolCall] = {}
    rounds = []
    for message in (item.message for item in history):
        calls |= {call.id: call for call in message.tool_calls}
        rounds += [_Round(calls.get(result.call_id), result) for result in message.tool_results]
    return rounds


def _same_calls(in_turn: Sequence[_Round]) -> list[_Round]:
    return [one for one in in_turn if one.is_same_call(in_turn[-1])]


def _out_of_a_loop(step: NextStep, in_turn: Sequence[_Round], steady: Collection[str]) -> None:
    """A tool that only repeats itself is taken away for one step. One that may have an effect is just counted."""
    *earlier, last = (one.result for one in in_turn)
    outcomes = [one.result.content for one in _same_calls(in_turn)]
    if last.passages or (last.name in steady and not last.changes):
        step.tools -= {one.name for one in earlier if (one.name, one.content) == (last.name, last.content)}
    elif len(outcomes) >= _CALLS_OF_A_LOOP and len(set(outcomes)) == 1:
        step.advice = _AFTER_LOOP.format(count=len(outcomes))


def _towards_the_reply(step: NextStep, so_far: _SoFar) -> None:
    """Otherwise it searches again and again, drifts on to other tools, or quotes a passage that is no answer."""
    last, asked = so_far.in_turn[-1].result, so_far.asked[-1] if so_far.asked else None
    question = (asked.content or "").strip() if asked and asked.source in ("opening", "human") else ""
    is_new = len(_same_calls(so_far.in_turn)) <= 1 and not last.is_error
    step.tools -= {last.name} if last.passages else set()
    if len(question) > _QUESTION_CHARS or _ASKS_FOR_WORK.search(question):
        return
    questions = len(_QUESTION_MARK.findall(question))
    if last.passages and not step.tools and questions == 1:
        step.advice = _IF_PASSAGES_ANSWER.format(question=question)
    elif questions and is_new and not last.passages:
        step.advice, step.first_field = _AFTER_RESULT.format(question=question), "missing"


def _on_the_web(step: NextStep, so_far: _SoFar) -> None:
    rounds, in_turn, said = so_far.rounds, so_far.in_turn, [so_far.system, *(one.content or "" for one in so_far.asked)]
    typed = [address for text in said for address in links.addresses_in(text, is_typed=True)]
    found = [address for one in reversed(rounds) for address in one.result.links + one.result.pages]
    tried = (one for one in in_turn if one.result.name == "read_page" and "give part=" not in one.result.content[-30:])
    done = {links.comparable(one.argument("url")) for one in tried}
    unread = [address for address in (*typed, *found) if links.comparable(address) not in done]
    step.hold("read_page", "url", unread[:_MOST_ADDRESSES])
    last = in_turn[-1].result if in_turn else None
    if last and last.name == "search_web" and (hits := [address for address in last.links if address in unread]):
        step.hold("read_page", "url", hits)
        step.insist(_OPEN, "read_page")
    elif last and last.pages:
        step.advice = _AFTER_PAGE


def _in_a_repository(step: NextStep, so_far: _SoFar) -> None:
    rounds, in_turn = so_far.rounds, so_far.in_turn
    seen = (one for one in rounds if one.result.name in ("read_file", "write_file") and not one.result.is_error)
    step.hold("edit_file", "path", [one.argument("path") for one in seen])
    step.tools -= set() if rounds else {"write_file"}
    last = in_turn[-1].result if in_turn else None
    if last and last.name == UNTIL and last.is_error:
        step.insist(_AFTER_FAILURE, "read_file")
    elif last and last.changes:
        step.advice = _AFTER_EDIT
    elif last and last.name == "read_file" and not last.is_error:
        step.advice = _AFTER_FILE
        if any(one.result.name == UNTIL for one in in_turn):
            step.insist(_AFTER_FAULTY_FILE, "read_file", "search_files", "edit_file")


def _with_skills(step: NextStep, so_far: _SoFar) -> None:
    if not so_far.rounds:
        step.advice = _SKILL_FIRST


def _with_a_plan(step: NextStep, so_far: _SoFar) -> None:
    in_turn = so_far.in_turn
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


_LONG_WORK = {
    "read_page": _on_the_web,
    "edit_file": _in_a_repository,
    "read_skill": _with_skills,
    "update_plan": _with_a_plan,
}
"""The guide for each toolset, by one of its tools. A later guide's advice wins."""
