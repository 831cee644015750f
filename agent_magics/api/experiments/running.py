"""Runs the chats of a plan, for the magics and for Python."""

from __future__ import annotations

import contextlib
import gc
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.turns.model_step import schema_of
from agent_magics.api.calls import CallOptions, collecting, opened
from agent_magics.api.chats import check_has_past
from agent_magics.api.checks import as_check, expecting_checks
from agent_magics.api.expecting import CORRECT, field_for
from agent_magics.api.experiments import variations
from agent_magics.api.experiments.plan import Plan
from agent_magics.api.results import ChatResult, ChatResults
from agent_magics.chats.batch import Batch, ChatForRow
from agent_magics.chats.chat import Chat
from agent_magics.chats.group_order import turn_order_for
from agent_magics.chats.preparation import check_ready
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import UsageError
from agent_magics.core.trials import VARIED_OPTIONS
from agent_magics.models import endpoints
from agent_magics.runtime.context import RunContext
from agent_magics.sandbox import row_folders

DEFAULT_JOBS = 8
_LARGE = 100


def run_plan(plan: Plan, chat_for: ChatForRow, jobs: int | None, options: CallOptions) -> ChatResults:
    checks, rows = {name: as_check(name, given, ChatResult) for name, given in plan.checks.items()}, plan.rows()
    if plan.expected and CORRECT in checks:
        raise UsageError(f"--expect adds a check named {CORRECT}, and --check has one too. Rename yours.")
    checks = expecting_checks(plan.expected) | checks

    def checked_chat(context: RunContext) -> tuple[Chat, list[str]]:
        chat, answers = chat_for(context)
        variations.apply(context.branch.trial.variations, chat.sender, chat.recipient)
        return replace(chat, checks=checks, expected=plan.expected), list(answers)

    first = None
    for row in rows[:1]:  # a misspelt column fails the cell, not every row
        with opened() as outer, outer.entered(branch=replace(outer.branch, trial=row.trial)) as context:
            first = chat_for(context)[0]
            _check_agents(plan, first, len(rows))
            if not context.replay:
                _check_varied_options(context, plan, rows)
        if not (first.clear_history or first.continues):
            check_has_past(first, options)
    runs_code = bool(first and any(agent.code for agent in turn_order_for(first).participants))
    batch, results = Batch(rows, checked_chat, jobs or DEFAULT_JOBS, runs_code=runs_code), ChatResults()

    def build() -> ChatResults:
        results[:] = map(ChatResult, batch.logs, batch.checkpoints)
        return results

    with _rarer_garbage_collection(), collecting(options, build) as context:
        if first:
            _say_size(context, plan, first, len(rows))
        batch.run(context)
    return results


def _check_agents(plan: Plan, chat: Chat, count: int) -> None:
    participants = turn_order_for(chat).participants
    plan.check_against(participants)
    check_ready([*participants, *(judge for judge in plan.checks.values() if isinstance(judge, BaseAgent))])
    for folder in {agent.code.work_dir for agent in participants if agent.code and agent.code.work_dir}:
        row_folders.check_room(folder, count)
    if plan.expected and len(participants) == 2:  # otherwise only the chat can tell who has the last word
        schema = schema_of(chat.recipient)
        for field, column in plan.expected:
            field_for(field, column, list(schema.json_schema.get("properties", ())) if schema else [])
    may_call_others = any(agent.may_start_chats for agent in participants)
    for factor in plan.factors:
        if factor.agent and factor.agent not in participants and not may_call_others:
            raise UsageError(f"--vary {factor.column}: {factor.agent.name} isn't in this chat. Name one of its agents.")


def _check_varied_options(context: RunContext, plan: Plan, rows: Sequence[ChatLog]) -> None:
    """Refuses a varied option that can't be sent. What only the server can tell fails the first chat instead."""
    for agent in dict.fromkeys(factor.agent for factor in plan.factors if factor.option in VARIED_OPTIONS):
        assert agent
        model = agent.model_settings()
        assert model
        for varied in {repr(own := row.trial.models[agent.name]): own for row in rows}.values():
            route = endpoints.resolve(
                model, context.run.settings, context.run.notice, agent.unsupported_parameters, varied
            )
            route.endpoints[0].left_out()


def _say_size(context: RunContext, plan: Plan, chat: Chat, count: int) -> None:
    """The calls are counted as if every chat ran to its last turn, and used no tool."""
    members, run = turn_order_for(chat).rules.members, context.run
    start = 0 if chat.sender not in members else 1
    speakers = itertools.islice(itertools.cycle(members), start, start + (chat.most_messages or 2) - 1)
    each = sum(bool(agent.model_settings()) for agent in speakers) + (chat.summary.method == "reflect")
    each += sum(isinstance(check, BaseAgent) for check in plan.checks.values())
    left, budget = run.settings.get("max_calls") - run.cell.spending.calls, run.cell.spending.limit(run.settings)
    size = f"This is {count:,} chats, with about {count * each:,} model calls if each runs to its last turn."
    if count * each > left and not context.replay:
        run.notice(
            f"{size} max_calls will then stop it after about {int(left // each):,} chats, not counting any that are "
            f"finished or cached. To let all run: %agent_config max_calls={2 * count * each}"
        )
    elif count >= _LARGE:
        money = f" The budget of ${budget:g} stops it if it costs more." if budget < float("inf") else ""
        run.notice(f"{size} That is within max_calls.{money}" if not context.replay else size)


@contextlib.contextmanager
def _rarer_garbage_collection() -> Iterator[None]:
    """Collects garbage less often. Requests in flight would set off full collections that stall every row."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], 20_000))  # 0 means that the user turned collection off
    try:
        yield
    finally:
        gc.set_threshold(*usual)
