"""When the latest `--continue` cell runs again, its earlier turns are taken back first.

If that run was unfinished, the chat then goes on from it, which brings those turns back.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from agent_magics.api.session import notify, the_session
from agent_magics.chats.chat import Chat
from agent_magics.chats.group_order import turn_order_for
from agent_magics.chats.turn_order import TurnOrder
from agent_magics.core.errors import StartOver
from agent_magics.core.history import HistoryItem
from agent_magics.display import frontend

REPLACED = "This cell's earlier turns are taken back, and this run's take their place."
Histories = Mapping[str, Sequence[HistoryItem]]


@dataclass(frozen=True)
class _Continuation:
    cell: str
    run: frontend.Cell | None
    body: str
    before: Histories
    last_message: str
    is_finished: bool


@contextlib.contextmanager
def replacing_own_turns(chats: Sequence[Chat], line: str, body: str, *, fresh: bool) -> Iterator[None]:
    """A cell is known by the front end's id or, failing that, by its text."""
    with contextlib.ExitStack() as stack:
        # `agent-magics run` runs no cell twice, so there the same text is another cell.
        for chat in () if the_session().is_batch_run else chats:
            stack.enter_context(_continuing(turn_order_for(chat), frontend.cell_id() or line + body, body, fresh))
        yield


def _snapshot(order: TurnOrder) -> Histories:
    return {owner: tuple(history.items) for owner, history in order.histories().items()}


def _last_message(order: TurnOrder) -> str:
    return next((item.message.id for item in reversed(order.transcript())), "")


@contextlib.contextmanager
def _continuing(order: TurnOrder, cell: str, body: str, fresh: bool) -> Iterator[None]:
    session, key, run = the_session(), frozenset(order.everyone), frontend.current_cell()
    latest: _Continuation | None = session.continuations.get(key)
    if latest and latest.last_message != _last_message(order):
        latest = None  # something else has been said since
    whole = _snapshot(order)
    if latest and latest.cell == cell and latest.run is not run:
        order.set_histories({owner: items[: len(latest.before[owner])] for owner, items in whole.items()})
        if latest.is_finished or latest.body != body or fresh:
            is_kept = session.settings.get("journal") != "off"
            notify(
                f"{REPLACED} The earlier ones are in agent_magics.recent(), once you import agent_magics."
                if is_kept
                else REPLACED
            )
    before, last_before, has_raised = _snapshot(order), _last_message(order), True
    try:
        yield
        has_raised = False
    except StartOver:
        whole = before
        order.set_histories(before)
        raise
    finally:
        if _last_message(order) == last_before:  # it failed before a word was said
            order.set_histories(whole)
        else:
            result = frontend.shell().user_ns.get("last_chat")
            is_finished = not has_raised and all(
                one.log.is_finished for one in (result if isinstance(result, list) else [result])
            )
            start = latest.before if latest and latest.run is run else before
            session.continuations[key] = _Continuation(cell, run, body, start, _last_message(order), is_finished)
