"""One chat's messages, with Show prompt, Retry, Edit and fork, and a switch wherever branches part."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import ipywidgets

from agent_magics.chats.forks import Edit, origin_of
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import one_line
from agent_magics.core.messages import Message, Reply
from agent_magics.core.redaction import clean
from agent_magics.display import cards, frontend, html, words
from agent_magics.display.html import Card, notice_card
from agent_magics.display.live.panel import Panel
from agent_magics.display.live.widgets import WidgetSet
from agent_magics.display.requests import request_card

PAGE = 30
MakeFork = Callable[[Any, int, Edit | None, Panel], object]
"""Adds a fork to the result's `forks`, and shows it in the panel while it runs."""


class Inspected(Protocol):
    log: ChatLog

    @property
    def forks(self) -> Sequence[Any]: ...


@dataclass(frozen=True)
class Branch:
    """A chat or one of its forks, as a node of their tree."""

    result: Inspected
    parent: Branch | None = None
    path: str = ""
    """The Python path to this fork from the inspected chat, such as `.forks[0]`."""

    @property
    def cut(self) -> int:
        """The number of its first message that may differ from its parent's."""
        return self.result.log.fork_of[1] if self.parent and self.result.log.fork_of else -1

    def children(self) -> list[Branch]:
        """Its forks, but for those that ended before they had a message of their own."""
        known = {message.id for message in self.result.log.messages}
        forks = [Branch(fork, self, f"{self.path}.forks[{n}]") for n, fork in enumerate(self.result.forks)]
        return [
            fork for fork in forks if any(message.id not in known for message in fork.result.log.messages[fork.cut :])
        ]

    def alternatives(self, place: int) -> tuple[list[Branch], int]:
        """The branches that diverge at message `place`, and the index of the one that this branch follows."""
        line = [self]
        while line[-1].parent and line[-1].cut >= place:
            line.append(line[-1].parent)
        found = [line[-1], *line[-1]._parting_at(place)]
        return found, found.index(next((branch for branch in line if branch.cut == place), line[-1]))

    def _parting_at(self, place: int) -> Iterator[Branch]:
        for child in self.children():
            if child.cut == place:
                yield child
            if child.cut >= place:
                yield from child._parting_at(place)


class MessageList(WidgetSet):
    def __init__(self, result: Inspected, make_fork: MakeFork) -> None:
        super().__init__()
        self.branch, self._make_fork = Branch(result), make_fork
        self._rows: list[_Row] = []
        self._made: dict[tuple[str, int], _Row] = {}
        self._more, self._footer, self._unsent = self.button("Show more", self._add_page), self.html(), self.html()
        self.box = self.column()
        self.is_forking = False
        self.switch(self.branch, 0)

    def switch(self, branch: Branch, place: int) -> None:
        """Shows another branch from message `place` on. Earlier rows are the same in both branches, and stay."""
        self.branch = branch
        del self._rows[place:]
        where = html.quiet(f"This is a fork. In Python, it is {branch.path} of this chat.") if branch.path else ""
        self._footer.value = cards.footer_card(branch.result.log, with_error=True).html + where
        self._add_page()

    def _add_page(self, size: int = PAGE) -> None:
        branch, start = self.branch, len(self._rows)
        messages = list(_with_headings(branch.result.log))
        for place, (heading, message) in list(enumerate(messages))[start : start + size]:
            if (branch.path, place) not in self._made:
                self._made[branch.path, place] = _Row(self, place, message, heading)
            self._rows.append(row := self._made[branch.path, place])
            row.show_switch()
        tail = self._more if len(self._rows) < len(messages) else self._footer
        self.box.children = [*(row.box for row in self._rows), tail, self._unsent]

    def fork(self, row: _Row, edit: Edit | None) -> None:
        """Forks the chat at a row. A double click's second click comes from a replaced row, and is ignored."""
        if self.is_forking or row not in self._rows:
            return
        result, self.is_forking = self.branch.result, True
        panel, count = Panel(result.log.id), len(result.forks)
        place = row.place if edit else origin_of(result.log, row.place)
        heading = self.html(html.quiet(f"A new branch, in place of message {place} and those after it", html.AMBER))
        earlier = [other.box for other in self._rows[:place]]
        self.box.children = [*earlier, self.column([heading, panel.box], "agent-magics-fork")]
        try:
            self._make_fork(result, place, edit, panel)
            problem = ""
        except (Exception, KeyboardInterrupt) as error:  # a callback's traceback would go to a log that nobody sees
            problem = clean(one_line(error, 600))
        finally:
            self.is_forking = False
        self._unsent.value += Card.joined(panel.unsent).html
        made = result.forks[count:]
        if branch := next((child for child in self.branch.children() if child.result in made), None):
            row.open()
            self.switch(branch, place)
        else:
            why = problem or next((fork.log.detail or words.WHY_STOPPED[fork.log.stop_reason] for fork in made), "")
            note = f"The fork ended before it had a new message, so this is still the original. {why}"
            row.open(self.card(notice_card(note)), *row.editors)
            self._add_page(0)
        frontend.retire(panel)


def _with_headings(log: ChatLog) -> Iterator[tuple[str, Message]]:
    for item in log.items:
        if isinstance(item, Message):
            yield "", item
            continue
        for place, (heading, message) in enumerate(_with_headings(item)):
            yield heading or ("" if place else f"Nested chat: {item.title}"), message


class _Row:
    def __init__(self, owner: MessageList, place: int, message: Message, heading: str) -> None:
        self.place, self._message, self._owner = place, message, owner
        self._drawer, self._switch = owner.column(classes="agent-magics-form"), owner.row([])
        self._opened = ""
        self.editors: list[Any] = []
        buttons = [owner.html(html.quiet(f"message {place}\xa0"))]
        if reply := message.reply:
            buttons.append(owner.quiet_button("Show prompt", lambda: self._show_prompt(reply)))
        if owner.branch.result.log.setup:
            buttons.append(owner.quiet_button("Retry", lambda: owner.fork(self, None)))
            buttons.append(owner.quiet_button("Edit and fork", self._edit))
        card = cards.message_card(message)
        card = card._replace(html=html.quiet(heading) + card.html) if heading else card
        parts = [owner.card(card), owner.row([*buttons, self._switch]), self._drawer]
        self.box = owner.make(type(self._drawer), parts, layout={"margin": f"0 0 2px {24 * message.depth}px"})

    def open(self, *widgets: Any, name: str = "") -> None:
        self._drawer.children, self._opened = widgets, name

    def _show_prompt(self, reply: Reply) -> None:
        if self._opened == "prompt":
            self.open()
        elif not self._owner.is_forking:
            half = self._owner.column([self._owner.card(request_card(reply))], "agent-magics-half")
            self.open(self._owner.row([half], "agent-magics-halves"), name="prompt")

    def show_switch(self) -> None:
        owner = self._owner
        branches, own = owner.branch.alternatives(self.place)
        if len(branches) > 1:
            before, after = branches[own - 1], branches[(own + 1) % len(branches)]
            pair = [own - 1, own] if own else [0, 1]
            self._switch.children = [
                owner.quiet_button("‹ Previous", functools.partial(owner.switch, before, self.place)),
                owner.html(html.quiet(f"branch {own + 1} of {len(branches)}", html.AMBER)),
                owner.quiet_button("Next ›", functools.partial(owner.switch, after, self.place)),
                owner.quiet_button("Compare", lambda: self._compare(branches, pair)),
            ]

    def _compare(self, branches: list[Branch], pair: list[int]) -> None:
        if self._opened == "compare":
            self.open()
            return
        owner, names = self._owner, [(f"Branch {number + 1}", number) for number in range(len(branches))]

        def half(side: str, number: int) -> Any:
            choice = owner.make(ipywidgets.Dropdown, options=names, value=number, description=side)
            column = owner.column(classes="agent-magics-half")

            def draw(_: object = None) -> None:
                log = branches[choice.value].result.log
                later = [cards.message_card(message) for message in log.messages[self.place :]]
                column.children = [choice, owner.card(Card.joined([*later, cards.footer_card(log, with_error=True)]))]

            choice.observe(draw, "value")
            draw()
            return column

        self.open(owner.row(list(map(half, ("Left", "Right"), pair)), "agent-magics-halves"), name="compare")

    def _edit(self) -> None:
        """Opens the message's editor, which keeps what was typed when it is reopened."""
        owner, message = self._owner, self._message
        if not self.editors:
            is_result = message.source == "tool"
            text = (
                [] if is_result or (message.tool_calls and not message.content) else [("Text", message.content or "")]
            )
            calls = [(f"Arguments of {call.name}", call.arguments) for call in message.tool_calls]
            results = [(f"Result of {result.name}", result.content) for result in message.tool_results if is_result]
            boxes = [[self._labelled(*field) for field in fields] for fields in (text, calls, results)]

            def fork() -> None:
                texts, arguments, contents = ([box.value for box in group] or None for group in boxes)
                owner.fork(self, Edit(texts[0] if texts else None, arguments, contents))

            self.editors.append(
                owner.row([owner.button("Fork", fork, button_style="primary"), owner.button("Cancel", self.open)])
            )
        if not owner.is_forking:
            self.open(*self.editors)

    def _labelled(self, label: str, text: str) -> Any:
        box = self._owner.text_box(
            html.printable(label), text, "agent-magics-editor", rows=min(text.count("\n") + len(text) // 100 + 2, 16)
        )
        self.editors += [self._owner.html(html.quiet(label)), box]
        return box
