"""What all of AgentScope's agents share: being called, being heard, and showing messages."""

from __future__ import annotations

import asyncio
import copy
import functools
import uuid
from collections.abc import Sequence
from typing import Any, ClassVar

from agent_magics.agents.agent import BaseAgent, ReplyStep
from agent_magics.api.async_bridge import in_turn
from agent_magics.api.single_reply import reply_once
from agent_magics.compat.agentscope.hooking import Hooked
from agent_magics.compat.agentscope.message import Msg, shown_as
from agent_magics.compat.agentscope.modules import refusal
from agent_magics.compat.agentscope.state import StateModule
from agent_magics.core.errors import UsageError
from agent_magics.core.history import History
from agent_magics.core.messages import Message
from agent_magics.core.redaction import clean
from agent_magics.runtime.context import current_context

Heard = Msg | Sequence[Msg] | None


class NothingSaid(BaseException):
    """The person pressed Stop. Not an Exception, so that a subclass's own steps don't swallow it."""


class AgentBase(Hooked, StateModule):
    """The base of AgentScope's agents. Await a call of one to get its reply. A subclass defines `reply`.

    Example:
        >>> class Echo(AgentBase):
        ...     async def reply(self, msg):
        ...         return Msg("echo", msg.content, "assistant")
    """

    name = "agent"
    _hooked_methods: ClassVar[tuple[str, ...]] = ("reply", "print", "observe")
    reset_subscribers = remove_subscribers = refusal("A list of subscribers", "Put the agents in a MsgHub.")

    def __init__(self) -> None:
        self.id = uuid.uuid4().hex
        self.hubs: list[Any] = []
        self.msg_queue: asyncio.Queue[Any] | None = None
        self._is_silent = False
        self._replying: dict[asyncio.Task[Any], bool] = {}
        """The tasks in which it is replying, and whether `interrupt` has cancelled each."""

    async def reply(self, *args: Any, **kwargs: Any) -> Msg:
        """Its answer. A subclass defines this, with whatever arguments it likes."""
        raise UsageError(f"{type(self).__name__} needs its own `async def reply`.")

    async def observe(self, msg: Heard) -> None:
        """Hears a message without answering it.

        Args:
            msg: One message, or several.
        """

    async def __call__(self, *args: Any, **kwargs: Any) -> Msg:
        reply = await self._reply_unless_interrupted(args, kwargs)
        for listener in self._listeners():
            await listener.observe(reply)
        return reply

    async def _reply_unless_interrupted(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Msg:
        task = asyncio.current_task()
        if task is None or task in self._replying:  # a reply that calls its own agent is interrupted as a whole
            return await self.reply(*args, **kwargs)
        self._replying[task] = False
        try:
            reply = await self.reply(*args, **kwargs)
            if self._replying[task]:
                await asyncio.sleep(0)  # the cancellation must strike here, and not in the caller
            return reply
        except (asyncio.CancelledError, NothingSaid):
            # Anyone else who cancels, such as a timeout or the kernel's interrupt, means the whole task to end.
            if task.uncancel() if self._replying[task] else task.cancelling():
                raise
        finally:
            del self._replying[task]
        return await self.handle_interrupt(*args, **kwargs)

    async def interrupt(self, msg: Heard = None) -> None:
        """Ends its reply where that next awaits something. The call then gives what `handle_interrupt` does.

        Args:
            msg: The argument of the CancelledError that is raised in the reply.
        """
        for task in [task for task, is_cancelled in self._replying.items() if not is_cancelled]:
            self._replying[task] = task.cancel(msg)

    async def handle_interrupt(self, *args: Any, **kwargs: Any) -> Msg:
        """What an interrupted call gives. It is passed the arguments of that call."""
        return Msg(self.name, "", "assistant", {"interrupted": True})

    def _listeners(self) -> list[AgentBase]:
        members = (member for hub in self.hubs if hub.enable_auto_broadcast for member in hub.participants)
        return [member for member in dict.fromkeys(members) if member is not self]

    async def print(self, msg: Msg, last: bool = True, speech: Any = None) -> None:
        """Shows a message as a card, and puts it in `msg_queue` if there is one.

        Args:
            msg: The message.
            last: False for a piece of a message that is still arriving, which isn't shown.
            speech: Goes into the queue with it. No sound is played.
        """
        await self._put_in_queue(msg, last, speech)
        if last:
            said = shown_as(msg)
            await self._one_step(
                msg.name, lambda turn: said, History(), silent=self._is_silent, depends_on=said.content
            )

    async def _put_in_queue(self, msg: Msg, last: bool = True, speech: Any = None) -> None:
        if self.msg_queue is None:
            return
        if self.msg_queue.full() and current_context():
            raise UsageError(
                f"{self.name}'s queue is full, and nothing can empty it during a chat. Give it no maxsize."
            )
        await self.msg_queue.put((copy.deepcopy(msg), last, speech))
        await asyncio.sleep(0)  # the reader's turn

    @property
    def _hides_steps(self) -> bool:
        """Users' code in `print` may change what is shown, so the engine then shows nothing by itself."""
        return self._is_silent or self._is_customised("print", AgentBase)

    async def _finish_printing(self, msg: Msg) -> None:
        """Does what is left of printing a message that a step of the engine has made."""
        await (self.print(msg) if self._is_customised("print", AgentBase) else self._put_in_queue(msg))

    async def _one_step(self, name: str, step: ReplyStep, history: History, **options: Any) -> Message | None:
        return await in_turn(functools.partial(reply_once, BaseAgent(clean(name)), history, [step], **options))

    def set_console_output_enabled(self, enabled: bool) -> None:
        """Turns its cards on or off.

        Args:
            enabled: Whether its messages are shown.
        """
        self._is_silent = not enabled

    def disable_console_output(self) -> None:
        """Stops showing its messages."""
        self._is_silent = True

    def set_msg_queue_enabled(self, enabled: bool, queue: asyncio.Queue[Any] | None = None) -> None:
        """Has all that it prints put in `msg_queue`, as `(msg, last, speech)`.

        Args:
            enabled: Whether it has a queue.
            queue: The queue. By default, the one that it has, or a new one.
        """
        self.msg_queue = (queue or self.msg_queue or asyncio.Queue()) if enabled else None
