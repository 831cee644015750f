"""A chat as a run of cards, in which each tool call and its result make one line."""

from __future__ import annotations

from dataclasses import replace

from agent_magics.core.chat_log import CallRecord, ChatLog
from agent_magics.core.messages import Message
from agent_magics.core.parts import ToolResult
from agent_magics.display import cards, html, tool_calls, words
from agent_magics.display.html import Card, escape, printable


class ChatCards:
    """Is given a chat's messages in order. Calls wait for their results, so a message may give no card yet."""

    def __init__(self, log: ChatLog) -> None:
        self._log = log
        self._is_captured = log.is_chat and not log.setup
        """Another library runs its own tools, and tells us their results only if it calls its model again."""
        self._answered = (
            {result.call_id for one in log.own_messages for result in one.tool_results} if self._is_captured else set()
        )
        self._waiting: list[Message] = []
        self._head = ""
        """The heading of the run of calls that the last card belongs to."""
        self._read = 0
        self._seconds: dict[tuple[str, str], float] = {}

    def add(self, message: Message) -> list[tuple[Message, Card]]:
        """The new cards, each with the message that it shows."""
        self._read_times_up_to(message)
        answered = {result.call_id for result in message.tool_results}
        asking = [one for one in self._waiting if answered & {call.id for call in one.tool_calls}]
        found = []
        if message.compaction:
            found.append((message, cards.compaction_card(message)))
            self.interrupt()
        if asked := next((one for one in asking if one.name == message.name), asking[-1] if asking else None):
            self._waiting = [one for one in self._waiting if one is not asked]
            found.append((message, self._lines(asked, message)))
        elif not (message.aside or message.tool_results or self._is_captured):
            found += self.unanswered()
        if message.tool_calls:
            self._waiting.append(message)
        if _has_own_card(message) and not (asked and message.source == "tool"):
            found.append((message, cards.message_card(message, with_calls=False)))
            self.interrupt()
        if self._is_captured and message.tool_calls and message.tool_calls[0].id not in self._answered:
            found.append((message, self._lines(self._waiting.pop(), None)))
        return found

    def unanswered(self) -> list[tuple[Message, Card]]:
        """Gives up waiting for results."""
        waiting, self._waiting = self._waiting, []
        return [(message, self._lines(message, None)) for message in waiting]

    def waiting_calls(self, message: Message) -> Card | None:
        """The message's calls, if they are on no card yet."""
        if any(one.id == message.id for one in self._waiting):
            return cards.message_card(replace(message, content=None, parts=message.tool_calls))
        return None

    def take_back(self, message: Message) -> None:
        self._waiting, self._read = [one for one in self._waiting if one.id != message.id], 0

    def interrupt(self) -> None:
        """Another card has come between, so the next calls need a heading again."""
        self._head = ""

    def _read_times_up_to(self, message: Message) -> None:
        """Notes how long each call took. An agent's earlier message drops its times, since ids may be used again."""
        while message.tool_results and self._read < len(self._log.steps):
            step = self._log.steps[self._read]
            self._read += 1
            if isinstance(step, CallRecord) and isinstance(step.outcome, ToolResult):
                self._seconds[step.agent, step.outcome.call_id] = step.seconds
            elif step is message:
                return
            elif isinstance(step, Message):
                self._seconds = {key: seconds for key, seconds in self._seconds.items() if key[0] != step.name}

    def _lines(self, asked: Message, answer: Message | None) -> Card:
        results = list(answer.tool_results) if answer else []
        reasoning = "" if _has_own_card(asked) else asked.reasoning
        lines: list[str] = []
        for call in asked.tool_calls:
            result = next((results.pop(place) for place, one in enumerate(results) if one.call_id == call.id), None)
            seconds = self._seconds.pop((answer.name, call.id), None) if answer else None
            lines.append(
                tool_calls.line(call, result, seconds, "" if lines else reasoning, is_ours=not self._is_captured)
            )
        ran = [answer] if answer and answer.source == "tool" else []
        by = f", which {ran[0].name} runs" if ran and ran[0].name != asked.name else ""
        head = html.speaker(asked.name) + html.quiet(f" calls tools{by}") + cards.badges(asked, *ran)
        is_first, self._head = head != self._head, head
        inner = (f'<div style="padding-top:5px">{head}</div>' if is_first else "") + "".join(lines)
        text = "\n".join(map(words.text, [*([] if _has_own_card(asked) else [asked]), *ran]))
        return Card(html.strip(inner, html.colour(asked.name), is_first=is_first), text)


def _has_own_card(message: Message) -> bool:
    return bool(not message.tool_calls or (message.content or "").strip() or message.pictures)


def item_cards(log: ChatLog, *, with_silent: bool = False) -> list[Card]:
    chat, found = ChatCards(log), []
    latest_plans = {message.name: message for message in log.own_messages if message.plan}
    for item in log.items:
        if isinstance(item, Message):
            found += [card for _, card in chat.add(item)]
            if item.plan and item.name in latest_plans:  # the checklist stands where the plan was first made
                found.append(cards.plan_card(latest_plans.pop(item.name)))
                chat.interrupt()
        elif with_silent or not item.silent:
            found.append(nested_card(item, with_silent=with_silent))
            chat.interrupt()
    return [*found, *(card for _, card in chat.unanswered())]


def nested_card(log: ChatLog, *, with_silent: bool = False) -> Card:
    inside = item_cards(log, with_silent=with_silent)
    title = f"{words.nested_kind(log)}: {log.title} · {words.counted(len(log.messages), 'message')}"
    inner = "".join(card.html for card in inside) + cards.summary(log)
    text = "\n".join(f"    {line}" for card in inside for line in card.text.splitlines())
    folded = html.block(html.fold(escape(title), inner), "margin-left:24px")
    return Card(folded, f"{printable(title)}\n{text}\n", Card.joined(inside).charts)
