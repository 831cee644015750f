"""Brings agents and their files to where a chat's finished steps left them, without calling or running anything."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Sequence
from dataclasses import replace

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.turns.turn import own_aside
from agent_magics.chats.chat import Chat
from agent_magics.chats.group_order import turn_order_for
from agent_magics.chats.turn_order import TurnOrder
from agent_magics.core.chat_log import AS_TOOL, CallRecord, ChatLog, HistoryEdit
from agent_magics.core.errors import UsageError, one_line
from agent_magics.core.events import ChatEnded, StepFinished
from agent_magics.core.messages import Message
from agent_magics.core.parts import File
from agent_magics.runtime.completed_calls import Regeneration
from agent_magics.runtime.context import RunContext
from agent_magics.sandbox.workdir import WorkDir


def restore(context: RunContext, order: TurnOrder) -> None:
    """Shows the log's messages again. What its unfinished turn had done is left in `context.completed`."""
    log, completed = context.log, context.completed
    assert log
    count_repeats(context, log)
    for step in log.steps:
        if isinstance(step, Message):
            with_person = any((one.kind, one.agent) == ("answer", step.name) for one in completed.records)
            settle_chats(context)
            _apply(step, order, with_person)
            is_alone = order.is_mid_round or step.aside  # the others of a parallel round may be under way
            completed.records = [one for one in completed.records if is_alone and one.agent != step.name]
            context.run.emit(StepFinished(log, step))
        elif isinstance(step, HistoryEdit):
            _apply(step, order)
        else:
            keep(context, step)
    completed.regeneration = context.branch.regenerations.get(log.id, Regeneration())
    order.expected_speaker = _next_speaker(context, order)


def count_repeats(context: RunContext, log: ChatLog) -> None:
    """A restored reply counts as a repeat of its request, or the cache would give it out a second time."""
    if log.steps and not (log.parent or log.inherited):
        context.run.cell.restored.update((one.agent, one.key_end, one.key.length) for one in log.call_records)


def keep(context: RunContext, step: CallRecord | ChatLog) -> None:
    """Holds on to a step until it is known whether its turn was finished."""
    if isinstance(step, ChatLog):
        context.completed.chats.append(step)
        return
    context.completed.records.append(step)
    if step.kind == "tool":
        settle_chats(context)


def settle_chats(context: RunContext) -> None:
    """Closes the completed nested chats. Whatever started them has finished, so they won't be started again."""
    for nested in context.completed.chats:
        _remember_nested(context, nested)
        context.run.emit(ChatEnded(nested))
    context.completed.chats.clear()


def remember(log: ChatLog, order: TurnOrder) -> None:
    """Gives the agents the histories that they had at the end of that chat."""
    order_after(log, replace(order.chat, most_messages=None)).close()


def order_after(log: ChatLog, chat: Chat) -> TurnOrder:
    """The order of speakers after the log's steps, with the agents' histories to match."""
    order = turn_order_for(chat)
    order.set_histories(log.memories)
    for history in order.histories().values():
        history.take_edit()
    for agent in order.everyone:
        agent.state.auto_replies.pop(order.partner_of(agent), None)
    order.find_last_speaker()
    for step in log.steps:
        if isinstance(step, Message | HistoryEdit):
            _apply(step, order, with_person=True)  # whoever asks for more doesn't think that it has stalled
    return order


def _apply(step: Message | HistoryEdit, order: TurnOrder, with_person: bool = False) -> None:
    if isinstance(step, HistoryEdit):
        if history := order.histories().get(step.owner):
            history.replace([*history.items[: step.keep], *step.items])
            history.take_edit()
        return
    speaker = order.speaker_of(step)
    if step.aside:
        order.history_of(speaker).append(own_aside(step, order.rules))
        return
    counts, partner = speaker.state.auto_replies, order.partner_of(speaker)
    counts[partner] = 0 if step.source in ("opening", "human") else counts[partner] + 1
    order.post(speaker, step, with_person=with_person)


def _remember_nested(context: RunContext, log: ChatLog) -> None:
    """Gives a nested chat's agents their histories, for a later chat to add to. They are found by name, if at all."""
    if not log.setup or log.label == AS_TOOL:
        return
    known: list[BaseAgent] = [*context.run.known_agents()]
    found = [[agent for agent in known if agent.name == name] for name in (log.setup.sender, log.setup.recipient)]
    if all(len(namesakes) == 1 for namesakes in found):
        with contextlib.suppress(UsageError):
            remember(log, turn_order_for(Chat(found[0][0], found[1][0], "resume")))


def _next_speaker(context: RunContext, order: TurnOrder) -> BaseAgent | None:
    """The agent whose turn had begun. A user's function might choose another if it were asked again."""
    assert context.log
    asides = [message.slot for message in context.log.own_messages[-1:] if message.aside]
    busy = [
        one.agent
        for one in context.completed.records
        if one.kind not in ("speaker", "pick", "summary", "discarded", "replay_end")
    ]
    names = [context.completed.regeneration.speaker, *asides, *busy]
    slots = {order.active_agent_in(slot).name: slot for slot in order.rules.members}
    slots |= {slot.name: slot for slot in order.rules.members}
    return next((slots[name] for name in names if name in slots), None)


def restore_files(
    context: RunContext, agents: Sequence[BaseAgent], log: ChatLog, continued: ChatLog | None, *, is_restored: bool
) -> None:
    logs = [*([continued] if continued else []), *([log] if is_restored else [])]
    remembered = [item.message for one in logs for history in one.memories.values() for item in history]
    said = [message for one in logs for message in one.messages]
    reports = [one for one in {one.id: one for one in [*remembered, *said]}.values() if one.code or one.files]
    if not reports:
        return
    workspaces = {agent.name: space for agent in agents if agent.code and (space := agent.state.workspace)}
    folders = {name: folder for one in logs for name, folder in one.folders.items()}
    newest: dict[tuple[str, str], File] = {}
    for key, file in (((report.name, file.name), file) for report in reports for file in report.files):
        newest.pop(key, None)  # agents may share a folder, so they are written in their order
        newest[key] = file
    lost = []
    for (runner, name), file in newest.items():
        space = workspaces.get(runner)  # an agent of a nested chat has none yet, and will find the shared folder
        work_dir = space.work_dir if space else context.branch.work_dirs.setdefault(None, WorkDir())
        is_users_folder = bool(space and space.options.work_dir and not context.branch.is_copy)
        source = WorkDir(folders[name]) if name in folders and folders[name].is_dir() else None
        if log.id in work_dir.chats or _restore_file(file, work_dir, source, is_users_folder):
            log.folders[name] = work_dir.path
        else:
            lost.append(name)
    if lost:
        context.run.notice(f"These files were too large to be kept, and are lost: {one_line(', '.join(lost))}.")
    runners = {report.name for report in reports if report.code}
    for name, space in workspaces.items():
        is_alive = space.started_executor and log.id in space.work_dir.chats
        if space.options.stateful and not is_alive and not log.is_finished and name in runners:
            context.run.notice(f"The variables of {name}'s earlier blocks (--stateful) are lost.")


def _restore_file(file: File, work_dir: WorkDir, source: WorkDir | None, is_users_folder: bool) -> bool:
    if (work_dir.path / file.name).exists() and (is_users_folder or (source and source.path == work_dir.path)):
        return True
    with contextlib.suppress(OSError):
        if file.data is not None:
            work_dir.write(file.name, file.data)
            work_dir.versions[file.name] = file.data
            return True
        if source:
            with source.open(file.name) as old, work_dir.create(file.name) as new:
                shutil.copyfileobj(old, new)
            return True
    return (work_dir.path / file.name).is_file()
