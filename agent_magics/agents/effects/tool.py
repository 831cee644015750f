"""The effect of calling a tool. A model's mistakes, and a tool's failures, go back to the model as text."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pydantic

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.effects import approval, guards
from agent_magics.agents.effects.person import call_text
from agent_magics.core import json_text, limits
from agent_magics.core.changes import FileChange
from agent_magics.core.chat_log import AnsweredBy, CallRecord, ChatLog
from agent_magics.core.errors import BudgetError, Interrupted, one_line, suggestion
from agent_magics.core.events import Activity
from agent_magics.core.messages import Message
from agent_magics.core.parts import ToolCall, ToolResult
from agent_magics.runtime.context import ChatOver, RunContext
from agent_magics.runtime.effects import Effect, perform
from agent_magics.runtime.oversight import Oversight
from agent_magics.runtime.replaying import recorded_outcome
from agent_magics.sandbox.explain import head_and_tail
from agent_magics.tools import digests
from agent_magics.tools.arguments import Function, WrongArguments, bind, problems_in
from agent_magics.tools.results import as_tool_result
from agent_magics.tools.toolsets import Tool

UNKNOWN_OUTCOME = "Error: this call was cut short, so its outcome is unknown. It may or may not have had its effect."
NOT_RUN = "Error: the chat ended before this call was run."


class ToolRound:
    """Runs the calls of one message, in order. Each is guarded, approved and run before the next."""

    def __init__(
        self, context: RunContext, agent: BaseAgent, about: Message, tools: Sequence[Tool], oversight: Oversight
    ) -> None:
        self._context, self._agent, self._about, self._oversight = context, agent, about, oversight
        self._runnable = {tool.name: tool for tool in tools if tool.function or tool.action}
        self._results: list[ToolResult] = []
        self._under_way: ToolUse | None = None

    def run(self) -> Message:
        for call in self._about.tool_calls:
            self._results.append(self._result_of(call))
            self._under_way = None
        return self._message(self._results)

    def so_far(self) -> Message | None:
        """After `run` has raised: the results of the finished calls, and errors for the rest. None if none began."""
        changes = self._helpers_changes() if self._under_way else ()
        is_running = self._under_way and (self._under_way.has_started or changes)
        if not (self._results or is_running):
            return None
        left = self._about.tool_calls[len(self._results) :]
        texts = [UNKNOWN_OUTCOME if is_running else NOT_RUN, *[NOT_RUN] * len(left)]
        errors = [_failed(call, text, "(cut short)") for call, text in zip(left, texts, strict=False)]
        errors[:1] = [replace(error, changes=changes) for error in errors[:1]]
        return replace(self._message([*self._results, *errors]), is_partial=True)

    def _helpers_changes(self) -> tuple[FileChange, ...]:
        """What an agent that is being called as a tool has changed. A chat that continues this one keeps that."""
        for step in reversed(self._context.log.steps if self._context.log else ()):
            if isinstance(step, ChatLog):
                return step.latest_changes
            if isinstance(step, Message) or (isinstance(step, CallRecord) and step.kind == "tool"):
                break
        return ()

    def _message(self, results: Sequence[ToolResult]) -> Message:
        is_replayed = all(result.is_replayed for result in results)
        return Message(self._agent.name, source="tool", parts=(*results,), origin="replayed" if is_replayed else "live")

    def _result_of(self, asked: ToolCall) -> ToolResult:
        context, agent, oversight, answer = self._context, self._agent, self._oversight, None
        if taken_by := asked.name in agent.handoffs and next((one.handoff for one in self._results if one.handoff), ""):
            return _failed(asked, f"Error: the chat has been passed to {taken_by} already.")
        call = guards.guarded_call(context, agent, oversight, asked)
        may_run = not call.blocked and (call.name in self._runnable or agent.lazy_toolsets)
        if may_run and approval.is_named(call.name, oversight.confirmed):
            given = approval.ask_approval(context, agent, oversight, call, self._about, len(self._results))
            if isinstance(given, ToolResult):
                return given
            answer, call = given, replace(call, arguments=given.code or call.arguments)
        if call.blocked:
            blocked = _failed(call, f"Error: this call was blocked, so it was not run. {call.blocked}", "(blocked)")
            return replace(blocked, note="blocked by a guard")
        self._under_way = ToolUse(
            context=context,
            kind="tool",
            **agent.effect_fields("tool", None),
            system=call_text(call),
            definition=digests.of_tools(filter(None, [self._runnable.get(call.name)])),
            agent=agent,
            call=call,
            runnable=self._runnable,
            approval=answer.by if answer else None,
        )
        result = perform(self._under_way)
        result = result if call.arguments == asked.arguments else replace(result, arguments=call.arguments)
        if answer and answer.code:
            result = replace(
                result,
                content=f"The user changed the arguments to {call.arguments}. The result:\n{result.content}",
                key=f"{call.arguments}\n{result.key or json_text.as_data(result.content)}",
            )
        approved = answer and ("approved with edited arguments" if answer.code else "approved")
        return replace(result, note="; ".join(filter(None, [approved, result.note]))) if approved else result


@dataclass(kw_only=True, eq=False)
class ToolUse(Effect[ToolResult]):
    agent: BaseAgent
    call: ToolCall
    runnable: Mapping[str, Tool]
    """The agent's tools by name. Those of its lazy toolsets are added once the call goes live."""
    approval: AnsweredBy | None = None
    """Who approved the call, if it needs that."""
    has_started: bool = False
    """Whether a tool that isn't safe to repeat has begun to run."""

    @contextlib.contextmanager
    def traced(self) -> Iterator[dict[str, Any]]:
        outer, data = self.context, dict[str, Any](agent=self.name, call=self.call)
        running = Activity(self.name, f"is running {one_line(self.call.name, 64)}", outer.log, may_block=True)
        with outer.run.busy(running), outer.traced("tool_call", self.call.name, data) as self.context:
            yield data
            data["result"] = data.pop("outcome")

    def replayed(self) -> ToolResult | None:
        """A plain function runs again, unless `--confirm` or `--recorded` names it. Its code is still compared."""
        context, call, toolsets = self.context, self.call, self.agent.lazy_toolsets
        is_lazy, is_named = call.name not in self.runnable, approval.is_named(call.name, self.agent.recorded_tools)
        is_recorded = bool(
            self.approval or (toolsets if is_lazy else is_named and call.name not in self.agent.handoffs)
        )

        def changed_files(result: ToolResult) -> str:
            owners = (toolset for toolset in toolsets if result.inputs and call.name in toolset.names)
            inputs = (one for toolset in owners for one in toolset.inputs(context).items())
            changed = [name for name, fingerprint in inputs if fingerprint not in result.inputs]
            return f"the documents in {one_line(', '.join(changed))} differ" if changed else ""

        result = recorded_outcome(self, is_needed=is_recorded, objection=changed_files)
        if not (is_recorded and isinstance(result, ToolResult)):
            return None
        if (result.has_effect or not (is_lazy or result.is_error)) and context.replay:
            context.replay.skipped_writes.append(f"{call.name}({one_line(call.arguments, 80)})")
        return replace(result, is_replayed=True)

    def authorise(self) -> ToolResult | None:
        """A tool that was cut short may have sent its letter already, so only a person may run it again."""
        context, agent, call = self.context, self.agent, self.call
        if self.approval == "recorded":
            raise ChatOver("no_human", f"A recorded approval doesn't cover a live call, so {call.name} was not run.")
        if agent.lazy_toolsets and not context.replay:  # in a replay it is a plain function, which needs no server
            self.runnable = {**self.runnable, **{tool.name: tool for tool in agent.lazy_tools(context, self.runnable)}}
            approval.check_names(context, agent, self.runnable)
        tool = self.runnable.get(call.name)
        if tool and tool.risk and (risk := tool.risk(context, call)):
            return approval.ask_about_risk(context, self.name, call, risk)
        if tool and tool.is_repeatable:
            return None
        if not context.completed.take("tool_start", self.name, self):
            self.add_record("tool_start", None)
            return None
        was_running = f"{call.name}({one_line(call.arguments, 200)}) was under way when the chat was cut short"
        if context.run.confirm(f"{was_running}, and may have had its effect. Run it again?", "Run tool"):
            return None
        context.run.notice(f"{was_running}. It is not run again, and the model is told that its outcome is unknown.")
        return _failed(call, UNKNOWN_OUTCOME, "(cut short)")

    def run(self) -> ToolResult:
        call, tools = self.call, self.runnable
        if not (tool := tools.get(call.name)):
            known = f"The tools are: {', '.join(tools)}." if tools else "No tools can be run here."
            return _failed(call, f"Error: there is no tool {call.name!r:.80}.{suggestion(call.name, tools)} {known}")
        try:
            arguments = json_text.decode_arguments(call.arguments)
        except ValueError as error:
            return _failed(call, f'Error: the arguments must be one JSON object, like {{"name": value}}, and {error}.')
        self.has_started = not tool.is_repeatable
        if tool.action:
            return _answering(call, tool.action(self.context, arguments))
        assert tool.function
        return self._call_function(tool.function, arguments)

    def _call_function(self, function: Function, arguments: Mapping[str, Any]) -> ToolResult:
        call = self.call
        try:
            return _answering(call, as_tool_result(self.context.call(bind(function, arguments))))
        except WrongArguments as error:
            return _failed(call, f"Error: wrong arguments for {call.name}: {error}")
        except pydantic.ValidationError as error:  # its own text ends in a web address, which changes with the version
            return _failed(call, f"Error: ValidationError: {error.title}: {problems_in(error)}", "(invalid)")
        except (BudgetError, Interrupted):
            raise
        except Exception as error:
            return _failed(call, _fitted(f"Error: {type(error).__name__}: {error}"), "")


def _answering(call: ToolCall, result: ToolResult) -> ToolResult:
    return replace(result, call_id=call.id, name=call.name, content=_fitted(result.content))


def _failed(call: ToolCall, text: str, key: str = "(refused)") -> ToolResult:
    return ToolResult(call.id, call.name, text, is_error=True, key=key)


def _fitted(text: str) -> str:
    return head_and_tail(text, limits.INSERTED_CHARS)
