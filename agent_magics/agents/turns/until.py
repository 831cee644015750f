"""`--until`: a turn doesn't end before a command passes."""

from __future__ import annotations

import json

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.effects.person import call_text
from agent_magics.agents.turns.turn import Turn
from agent_magics.core import limits
from agent_magics.core.messages import Message
from agent_magics.core.parts import UNTIL, ToolCall
from agent_magics.runtime.context import ChatOver
from agent_magics.runtime.effects import perform
from agent_magics.tools.repository import Repository


def may_end(turn: Turn, last_words: Message, *, is_last_try: bool) -> bool:
    """Runs the command, if the agent or one whose place it takes has any. After a failure, its model must go on."""
    for agent in turn.answerable:
        for command in (one.until for one in agent.lazy_toolsets if isinstance(one, Repository) and one.until):
            report = _report(turn, agent, command)
            if report.tool_results[0].is_error:
                _go_on_after(turn, last_words, report, command, is_last_try)
                return False
            turn.set_aside(report)
    return True


def _report(turn: Turn, owner: BaseAgent, command: str) -> Message:
    from agent_magics.agents.effects.tool import ToolUse  # it needs pydantic, which is slow to import

    call = ToolCall(f"until_{len(turn.remembered.items)}", UNTIL, json.dumps({"command": command}))
    fields = owner.effect_fields("tool", None)
    use = ToolUse(
        context=turn.context, kind="tool", **fields, system=call_text(call), agent=owner, call=call, runnable={}
    )
    result = perform(use)
    return Message(turn.agent.name, source="tool", parts=(result,), origin="replayed" if result.is_replayed else "live")


def _go_on_after(turn: Turn, last_words: Message, report: Message, command: str, is_last_try: bool) -> None:
    turn.set_aside(last_words)
    turn.set_aside(report)
    failures = sum(one.name == UNTIL and one.is_error for message in turn.own_work() for one in message.tool_results)
    if failures >= limits.UNTIL_FAILURES:
        raise ChatOver("unmet", f"“{command}” has failed {failures} times. To let it try again, use --continue.")
    if is_last_try:
        raise ChatOver("unmet", f"“{command}” still fails, and no tool rounds are left. --tool-rounds gives more.")
    turn.filter_history()
