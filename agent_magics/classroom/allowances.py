"""Decides when a student's call may go ahead, and how long its reply may be."""

from __future__ import annotations

import asyncio
import bisect
import contextlib
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

from agent_magics.classroom.ledger import Ledger
from agent_magics.classroom.refusals import Refusal
from agent_magics.core import limits

_SHORTEST_REPLY = 16


class Turns:
    """One student's limits of rate and concurrency. A call that comes too early for the second waits."""

    def __init__(self) -> None:
        self._recent: deque[tuple[float, int]] = deque()
        """The time and the size of each call in the last minute."""
        self._running, self._open = asyncio.Semaphore(limits.CLASS_CALLS_AT_ONCE), 0

    @contextlib.asynccontextmanager
    async def taken(self, size: int) -> AsyncIterator[None]:
        now = time.monotonic()
        while self._recent and self._recent[0][0] <= now - 60:
            self._recent.popleft()
        calls, most_bytes = limits.CLASS_CALLS_A_MINUTE, limits.CLASS_BYTES_A_MINUTE
        if len(self._recent) >= calls or size + sum(earlier for _, earlier in self._recent) > most_bytes:
            wait = self._recent[0][0] + 60 - now
            raise Refusal(429, f"You may send {calls} calls and {most_bytes:,} bytes a minute.", wait)
        if self._open >= limits.CLASS_OPEN_CALLS:
            raise Refusal(429, f"You may have {limits.CLASS_OPEN_CALLS} calls open at once.", 1)
        self._recent.append((now, size))
        self._open += 1
        try:
            async with self._running:
                yield
        finally:
            self._open -= 1


@dataclass(frozen=True)
class Quote:
    """What a call may cost."""

    price: Callable[[int, int], float]
    """The dollars for so many tokens of prompt and of reply."""
    likely_prompt: int
    longest_prompt: int
    reply_tokens: int


@dataclass
class Bill:
    reply_tokens: int
    """The limit that the allowance can pay for."""
    dollars: float = 0.0
    """What has been spent so far."""


@dataclass
class Allowances:
    ledger: Ledger
    contact: str
    _settled: asyncio.Event = field(default_factory=asyncio.Event)

    def left(self, student: str) -> float:
        accounts = (self.ledger.account(student), self.ledger.whole_class())
        return max(min(one.allowance - one.spent for one in accounts), 0)

    @contextlib.asynccontextmanager
    async def billed(self, student: str, quote: Quote) -> AsyncIterator[Bill]:
        """Holds the most that the call can cost.

        Where that is too much, it waits for the calls under way, and then runs on what they leave. Only such a last
        call relies on an estimate, so nobody passes an allowance by more than one call.
        """
        most = quote.price(quote.longest_prompt, quote.reply_tokens)
        while True:
            own, whole = self.ledger.account(student), self.ledger.whole_class()
            if own.is_revoked:
                raise self.unknown_token()
            if not ((own.held and own.free < most) or (whole.held and whole.free < min(most, own.free))):
                break
            await self._settled.wait()
        free, bill = min(own.free, whole.free), Bill(quote.reply_tokens)
        if free < most:
            lengths = range(quote.reply_tokens + 1)
            bill = Bill(bisect.bisect(lengths, free, key=lambda length: quote.price(quote.likely_prompt, length)) - 1)
            if bill.reply_tokens < min(_SHORTEST_REPLY, quote.reply_tokens):
                whose = "Your allowance" if own.free <= whole.free else "The whole class's allowance"
                left = f"{whose} has ${free:.4f} left, which can't pay for this prompt"
                raise Refusal(402, f"{left}. Ask {self.contact} for more.")
        hold = self.ledger.hold(student, min(most, free))
        try:
            yield bill
        finally:
            self.ledger.settle(hold, bill.dollars)
            self._settled.set()
            self._settled = asyncio.Event()

    def unknown_token(self) -> Refusal:
        return Refusal(401, f"This token is unknown or revoked. Ask {self.contact} for a new one.")
