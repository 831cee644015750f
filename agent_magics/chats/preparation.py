"""What happens before a chat's first step: its agents are brought up to date, and its log is found or made."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.effects.approval import check_names_at_start
from agent_magics.agents.effects.code import get_ready
from agent_magics.agents.teams import team_of, with_delegates
from agent_magics.agents.workspace import open_workspace
from agent_magics.chats.restore import remember, restore_files
from agent_magics.chats.turn_order import TurnOrder
from agent_magics.chats.unfinished import find_unfinished
from agent_magics.core.chat_log import ChatLog, ChatSetup
from agent_magics.core.errors import UsageError
from agent_magics.core.events import Activity
from agent_magics.core.redaction import clean
from agent_magics.core.trials import NO_TRIAL
from agent_magics.models.background import in_thread
from agent_magics.runtime.context import RunContext
from agent_magics.sandbox.inputs import Inputs
from agent_magics.tools.repository import Repository

_KINDS = {"pair": "a chat of two", "group": "a group chat", "hub": "a hub"}


def prepare(context: RunContext, order: TurnOrder, log: ChatLog | None, given: Mapping[BaseAgent, Inputs]) -> ChatLog:
    """Gives the chat's log, which has steps already if it goes on. The histories are as they were at its start."""
    chat = order.chat
    # All that can fail on a user's mistake comes first, since that must not cost the old history.
    inputs = bring_up_to_date(context, order.participants, given)
    check_names_at_start(context, order.participants)
    new = ChatLog(order.title, silent=chat.silent, setup=_setup(order), item=chat.item)
    if chat.continues:
        new.continues = chat.continues.id
        _check_same_agents(chat.continues, order.setup())
    log, inputs = (log, inputs) if log else find_unfinished(context, order, new, inputs)
    log.label = chat.label or log.label
    note_repository(context, order.participants, log)
    log.trial = NO_TRIAL if context.log else context.branch.trial
    goes_on = not (chat.clear_history or chat.continues)
    open_workspaces(context, inputs, log, goes_on=goes_on)
    if chat.clear_history or chat.continues:
        order.clear()
    if log is not new:
        log.setup, log.silent = new.setup, new.silent
        order.set_histories(log.memories)
    elif chat.continues:
        remember(chat.continues, order)
    if chat.opening == "resume" and not log.own_messages:
        order.check_has_past()
    if not context.log:
        restore_files(context, order.participants, log, chat.continues, is_restored=log is not new)
        if workspace := next((agent.state.workspace for agent in inputs), None):
            get_ready(context, workspace)
    _begin(order, log)
    return log


def bring_up_to_date(
    context: RunContext, agents: Iterable[BaseAgent], given: Mapping[BaseAgent, Inputs]
) -> dict[BaseAgent, Inputs]:
    """Fills in system messages, and gathers the data for each agent that runs code."""
    inputs = {}
    for agent in agents:
        if agent.look_up_names:
            agent.look_up_names(agent)
        if agent.fill_system_message and agent.state.is_template:
            agent.state.system_message = clean(agent.fill_system_message())
        if agent.code:
            inputs[agent] = given.get(agent) or Inputs(agent.code.files, agent.code.share(), context.branch.prepared)
            take_fingerprints(context, inputs[agent])
    return inputs


def take_fingerprints(context: RunContext, inputs: Inputs) -> None:
    """Fingerprints the data before it can change. A large table takes a while, in which Stop must work."""
    run = context.run
    for name, shared in inputs.shared.items():
        if shared.is_hashed_in_columns and "fingerprint" not in vars(shared):
            with run.busy(Activity("", f"Reading {name}", context.log)):
                run.once((shared, "read"), lambda: run.wait(in_thread(lambda _: shared.fingerprint)))  # noqa: B023 - at once
    inputs.fingerprints  # noqa: B018


def note_repository(context: RunContext, agents: Sequence[BaseAgent], log: ChatLog) -> None:
    """A chat's agents share one copy, with those of its nested chats, so that it ends with one diff."""
    outermost = context.log.outermost if context.log else log
    toolsets = (one for agent in with_delegates(context, agents) for one in agent.lazy_toolsets)
    folders = {one.folder for one in toolsets if isinstance(one, Repository)} | {outermost.repository}
    if len(named := sorted(filter(None, folders))) > 1:
        raise UsageError(f"A chat works on one repository, and its agents name {named[0]} and {named[1]}. Drop one.")
    outermost.repository = named[0] if named else None


def open_workspaces(context: RunContext, inputs: Mapping[BaseAgent, Inputs], log: ChatLog, *, goes_on: bool) -> None:
    for agent, own in inputs.items():
        assert agent.code
        agent.state.workspace = open_workspace(context, agent.code, own, agent.state.workspace, log, goes_on)


def check_ready(agents: Iterable[BaseAgent]) -> None:
    """Finds now the mistakes that would stop a later chat, before any model is paid."""
    for agent in {*(agents := list(agents)), *team_of(agents)}:
        if agent.fill_system_message and agent.state.is_template:
            agent.fill_system_message()
        if agent.code:
            Inputs(agent.code.files, agent.code.share())


def _setup(order: TurnOrder) -> ChatSetup:
    chat, method = order.chat, order.chat.summary.method
    return replace(
        order.setup(),
        most_messages=chat.most_messages,
        user_set_length=chat.user_set_length,
        length_is_cap=chat.length_is_cap,
        runs_code=any(agent.code for agent in order.participants),
        checks=tuple(chat.checks),
        expected=chat.expected,
        summary_method="function" if callable(method) else method,
        summary_prompt=clean(str(chat.summary.arguments.get("summary_prompt") or "")),
    )


def _check_same_agents(earlier: ChatLog, now: ChatSetup) -> None:
    then = earlier.setup
    if then is None:
        raise UsageError(f"That is one reply of {earlier.title}, and no chat to go on from. Name a chat.")
    if (then.kind, sorted(then.members)) != (now.kind, sorted(now.members)):
        raise UsageError(
            f"The chat to go on from is {_KINDS[then.kind]} with {', '.join(then.members)}, and this is "
            f"{_KINDS[now.kind]} with {', '.join(now.members)}. Go on with agents of the same names, in the same way."
        )


def _begin(order: TurnOrder, log: ChatLog) -> None:
    chat = order.chat
    log.memories = {owner: tuple(history.items) for owner, history in order.histories().items()}
    for history in order.histories().values():
        history.take_edit()  # only edits from here on are steps
    if chat.opening == "resume":
        order.find_last_speaker()
    for agent in order.everyone:
        partner, state = order.partner_of(agent), agent.state
        state.auto_replies.pop(partner, None)
        if not chat.is_send:
            (state.answers_unasked.discard if chat.user_set_length else state.answers_unasked.add)(partner)
    for agent in order.participants:
        if agent.state.workspace and agent.code:
            agent.state.workspace.work_dir.chats.add(log.id)
