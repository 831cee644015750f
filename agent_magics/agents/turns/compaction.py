"""`--compact`: before a model call that would be too long, older messages give way to a summary.

The history itself stays whole. A `Compaction` is kept on the message that follows it, so forks, replays and resumed
chats find it there.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from agent_magics.agents import prompts
from agent_magics.agents.agent import BaseAgent, Compactor
from agent_magics.agents.effects.model import ModelCall, ask_model
from agent_magics.agents.turns.turn import Turn
from agent_magics.core.errors import ModelError, UsageError
from agent_magics.core.history import HistoryItem
from agent_magics.core.ids import digest
from agent_magics.core.json_text import as_data, as_json
from agent_magics.core.messages import Compaction, Message
from agent_magics.core.parts import Part, Text, ToolResult
from agent_magics.models import prices
from agent_magics.models.outgoing import TOKENS_A_PICTURE
from agent_magics.models.prompt import Request
from agent_magics.runtime.effects import Effect, perform
from agent_magics.runtime.oversight import Oversight
from agent_magics.runtime.replaying import is_recorded, recorded_outcome

Items: TypeAlias = Sequence[HistoryItem]
_TOKENS_A_MESSAGE, _TOKENS_OF_GUIDANCE = 12, 40
_LEAST_ROOM, _SHORTEST_CUT, _MOST_WORDS = 120, 60, 600
_ENOUGH_FOR_SUMMARY = 300
_GAP = "\n[... left out, to keep the prompt short ...]\n"


def compacted(
    turn: Turn, request: Request, call_for: Callable[[Request], ModelCall]
) -> tuple[Request, Compaction | None]:
    """The request within the agent's limit, and the compaction if a new one was needed.

    A replay follows the recording and not the sizes, which depend on the package's own wording.
    """
    agent, items = turn.agent, request.history
    assert agent.compactor
    request = replace(request, uncompacted=items)
    earlier = _latest(agent, turn.remembered.items, items)
    as_it_is = replace(request, history=_view(items, earlier))
    effect = _Compacting(
        context=turn.context,
        kind="compaction",
        **agent.effect_fields("compaction", turn.partner),
        history=as_it_is.history,
        definition={"--compact": agent.compactor.tokens},
        turn=turn,
        compactor=agent.compactor,
        items=items,
        earlier=earlier,
        call=call_for(as_it_is),
    )
    if not is_recorded(effect) and (is_recorded(effect.call) or effect.size <= agent.compactor.tokens):
        return as_it_is, None
    new = perform(effect)
    return replace(request, history=_view(items, new)), new


def as_last_compacted(agent: BaseAgent, items: Items) -> Items:
    return _view(items, _latest(agent, items, items))


def _latest(agent: BaseAgent, remembered: Items, items: Items) -> Compaction | None:
    if not agent.compactor:
        return None
    own = (item.message.compaction for item in reversed(remembered) if item.message.name == agent.name)
    found = next(filter(None, own), agent.compactor.earlier)
    return found if found and found.mark == _mark(items, found) else None


def _mark(items: Items, compaction: Compaction) -> str:
    """Covers the first message, and the last ones before the compaction's two places."""
    ends = (*items[:1], *items[: compaction.start][-1:], *items[compaction.end - 1 : compaction.end])
    return digest("".join(item.key for item in ends))


def _view(items: Items, compaction: Compaction | None) -> Items:
    if not compaction:
        return items
    start, end = compaction.start, compaction.end
    latest = [_cut(item, compaction.longest) for item in items[start:end]]
    return [*_in_place_of(items[:start], compaction.summary), *latest, *items[end:]]


def _in_place_of(older: Items, summary: str) -> list[HistoryItem]:
    """The task, the summary and the plan. The task is the first message, and the latest one that the user wrote."""
    written = (item for item in reversed(older[1:]) if _is_task(item.message))
    tasks = [*older[:1], *filter(None, [next(written, None)])]
    kept = [item for item in tasks if not (item.message.tool_calls or item.message.tool_results)]
    plans = (item.message.plan for item in reversed(older) if item.role == "tool")
    plan = "\n".join(map(str, next(filter(None, plans), ())))
    texts = [summary and prompts.COMPACTED.format(summary=summary), plan and prompts.PLAN_SO_FAR.format(steps=plan)]
    notes = "\n\n".join(filter(None, texts))
    return [*kept, HistoryItem.written("user", notes, key=f"{summary}\n{plan}")] if notes else kept


def _is_task(message: Message) -> bool:
    return message.source in ("opening", "human") and not message.tool_results


def _cut(item: HistoryItem, longest: int) -> HistoryItem:
    """Shortens each long text or result. The task is never cut."""
    message = item.message
    if not 0 < longest < len(message.content or "") or _is_task(message):
        return item

    def shorter(part: Part) -> Part:
        if isinstance(part, ToolResult) and len(part.content) > longest:
            return replace(part, content=_ends(part.content, longest), key=digest(part.key or as_data(part.content)))
        if isinstance(part, Text) and len(part.text) > longest:
            return Text(_ends(part.text, longest), digest(item.key))
        return part

    parts = tuple(map(shorter, message.parts))
    return replace(item, message=replace(message, content=None, tool_results=(), parts=parts), given="")


def _ends(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length * 3 // 4] + _GAP + text[len(text) - length // 4 :]


@functools.lru_cache(maxsize=2048)
def _tokens(text: str) -> int:
    return prices.estimated_tokens([text])


def _size(items: Items) -> int:
    """A high estimate, in tokens."""
    return sum(
        _tokens(message.content or "")
        + sum(_TOKENS_A_MESSAGE + _tokens(call.name) + _tokens(call.arguments) for call in message.tool_calls)
        + _TOKENS_A_MESSAGE * max(len(message.tool_results), 1)
        + TOKENS_A_PICTURE * len(message.pictures)
        for message in (item.message for item in items)
    )


def _longest_within(items: Items, room: int) -> int | None:
    """The length to which texts must be cut for the items to fit: 0 if they do, and None if no cut is enough."""
    longest = max((len(item.message.content or "") for item in items), default=0)
    if (size := _size(items)) <= room:
        return 0
    while (longest := min(longest * room // size, longest * 9 // 10)) >= _SHORTEST_CUT:
        if (size := _size([_cut(item, longest) for item in items])) <= room:
            return longest
    return None


def _start_of_latest(items: Items, first: int, room: int, most: int | None) -> int:
    """Where the messages begin that fit the room. It leaves at least one round, and parts no call from its result."""
    start, used = len(items), 0
    for place in range(len(items) - 1, first - 1, -1):
        used += _size(items[place : place + 1])
        if start < len(items) and (used > room or (most is not None and len(items) - place > most)):
            break
        if not (items[place].message.tool_results and items[place - 1].message.tool_calls):
            start = place
    return start


@dataclass(kw_only=True, eq=False)
class _Compacting(Effect[Compaction]):
    turn: Turn
    compactor: Compactor
    items: Items
    """The whole history. `history` is what the earlier compaction leaves of it."""
    earlier: Compaction | None
    call: ModelCall
    """The call that would be made without a new compaction."""

    @functools.cached_property
    def fixed_size(self) -> int:
        """The tokens of all that goes with the history."""
        request = self.call.live_request
        texts = [request.system, request.data_description, *map(as_json, filter(None, [request.tools, request.schema]))]
        return _TOKENS_OF_GUIDANCE + sum(map(_tokens, texts))

    @property
    def size(self) -> int:
        return self.fixed_size + _size(self.history)

    def replayed(self) -> Compaction | None:
        return found if isinstance(found := recorded_outcome(self), Compaction) else None

    def run(self) -> Compaction:
        items, earlier, room = self.items, self.earlier, self._room()
        first, summary = (earlier.start, earlier.summary) if earlier else (1, "")
        for_summary = max(room // 3, min(room // 2, _ENOUGH_FOR_SUMMARY))
        start = _start_of_latest(items, first, room - for_summary, self.compactor.latest_messages)
        latest = [item for item in items[start:] if not _is_task(item.message)]  # the room is without the task
        if (longest := _longest_within(latest, room - for_summary)) is None:
            start, longest = len(items), 0
        summary = self._extended(summary, first, start, for_summary)
        new = Compaction(summary, start, len(items), longest, self.size, 0)
        return replace(new, tokens_after=self.fixed_size + _size(_view(items, new)))

    def checked(self, outcome: Compaction) -> Compaction:
        return replace(outcome, mark=_mark(self.items, outcome))  # a recorded one may hold another day's date

    def _room(self) -> int:
        """The tokens for the summary and the latest messages: all may take half of the limit, if that leaves enough."""
        limit, taken = self.compactor.tokens, self.fixed_size + _size(_in_place_of(self.items, "."))
        if (room := limit // 2 - taken) < _LEAST_ROOM and (room := (limit - taken) // 2) < _LEAST_ROOM:
            raise UsageError(
                f"--compact {limit} leaves {self.name} no room, since its instructions, tools, task and plan take "
                f"about {taken:,} tokens. Raise it to {round(4 * (taken + _LEAST_ROOM), -2):.0f}."
            )
        return room

    def _extended(self, summary: str, first: int, end: int, room: int) -> str:
        """The summary with the messages from `first` up to `end` added. Its own calls keep to the limit too."""
        words = prompts.AT_MOST_WORDS.format(words=min(room // 3, _MOST_WORDS))
        closing = f"{self.compactor.instruction or prompts.COMPACT} {words}"
        while first < end:
            known = _in_place_of(self.items[:first], summary)
            left = self.compactor.tokens - _TOKENS_OF_GUIDANCE - _tokens(closing) - _size(known)
            more = self._next_items(first, end, left)
            summary = self._summary_of(Request("", [*known, *more], None, "named", closing))
            while _tokens(summary) > room:
                summary = summary[: len(summary) * room // _tokens(summary) - len(_GAP)] + _GAP
            first += len(more)
        return summary

    def _next_items(self, first: int, end: int, room: int) -> list[HistoryItem]:
        """As many as fit, and at least one. They are only read, so one that is too long may be cut anywhere."""
        count, used = 0, 0
        while first + count < end and (used := used + _size([self.items[first + count]])) <= room:
            count += 1
        if count:
            return list(self.items[first : first + count])
        message = self.items[first].message
        text = " ".join([message.content or "", *(call.name + call.arguments for call in message.tool_calls)])
        plain = HistoryItem.written("user", text, message.name)
        return [_cut(plain, _longest_within([plain], room) or _SHORTEST_CUT)]

    def _summary_of(self, request: Request) -> str:
        turn, writer = self.turn, self.compactor.writer or self.turn.agent
        known_by = {"kind": "compacting", "system": self.compactor.instruction}
        heard_only = Oversight(input_guards=turn.oversight.input_guards)  # guards on replies would judge it as one
        reply = ask_model(self.context, writer, turn.partner, request, heard_only, **known_by)
        if not (summary := (reply.content or "").strip()):
            raise ModelError(f"{self.name}'s model wrote no summary for --compact. Run the cell again, with --fresh.")
        return summary
