"""AgentScope's hub and pipelines."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import AsyncIterator, Awaitable, Sequence
from typing import Any

from agent_magics.compat.agentscope.agent_base import AgentBase, Heard
from agent_magics.compat.agentscope.message import Msg
from agent_magics.core.errors import UsageError


def _agents(given: AgentBase | Sequence[AgentBase]) -> list[AgentBase]:
    agents = list(given) if isinstance(given, Sequence) else [given]
    if not all(isinstance(agent, AgentBase) for agent in agents):
        raise UsageError("A MsgHub takes AgentScope's agents. For those made by %%agent, use %%msghub.")
    return agents


class MsgHub:
    """Inside `async with`, each participant's replies reach all the others.

    Args:
        participants: The agents.
        announcement: What all hear at the start.
        enable_auto_broadcast: False passes on only what `broadcast` is given.
        name: For your own use.

    Example:
        >>> async with MsgHub([ann, bob], announcement=Msg("host", "Begin.", "user")):
        ...     await ann()
    """

    def __init__(
        self,
        participants: Sequence[AgentBase],
        announcement: Heard = None,
        enable_auto_broadcast: bool = True,
        name: str | None = None,
    ) -> None:
        self.participants = _agents(participants)
        self.announcement, self.enable_auto_broadcast, self.name = announcement, enable_auto_broadcast, name
        self._is_open = False

    async def __aenter__(self) -> MsgHub:
        self._is_open = True
        self.add(self.participants)
        await self.broadcast(self.announcement)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_open = False
        self._release(self.participants)

    def add(self, new_participant: AgentBase | Sequence[AgentBase]) -> None:
        """Lets agents join.

        Args:
            new_participant: One agent, or several.
        """
        for agent in _agents(new_participant):
            if agent not in self.participants:
                self.participants.append(agent)
            if self._is_open and self not in agent.hubs:
                agent.hubs.append(self)

    def delete(self, participant: AgentBase | Sequence[AgentBase]) -> None:
        """Lets agents leave.

        Args:
            participant: One agent, or several.
        """
        leaving = _agents(participant)
        self._release(leaving)
        self.participants = [agent for agent in self.participants if agent not in leaving]

    def _release(self, agents: Sequence[AgentBase]) -> None:
        for agent in agents:
            agent.hubs = [hub for hub in agent.hubs if hub is not self]

    async def broadcast(self, msg: Heard) -> None:
        """Makes every participant hear something.

        Args:
            msg: One message, or several.
        """
        for agent in self.participants if msg else ():
            await agent.observe(msg)

    def set_auto_broadcast(self, enable: bool) -> None:
        """Turns the passing on of replies on or off.

        Args:
            enable: Whether they are passed on.
        """
        self.enable_auto_broadcast = enable


async def sequential_pipeline(agents: Sequence[AgentBase], msg: Heard = None) -> Heard:
    """Passes a message from agent to agent, and gives the last reply.

    Args:
        agents: The agents, in order.
        msg: What the first one answers.
    """
    for agent in agents:
        msg = await agent(msg)
        if isinstance(msg, Msg) and msg.metadata == {"interrupted": True}:
            break
    return msg


async def fanout_pipeline(
    agents: Sequence[AgentBase], msg: Heard = None, enable_gather: bool = True, **kwargs: Any
) -> list[Msg]:
    """Has each agent answer the same message, and gives their replies in order.

    Args:
        agents: The agents.
        msg: What they answer.
        enable_gather: Whether they answer at once.
        **kwargs: Passed to each, such as `structured_model`.
    """
    if enable_gather:
        return list(await asyncio.gather(*(agent(copy.deepcopy(msg), **kwargs) for agent in agents)))
    return [await agent(copy.deepcopy(msg), **kwargs) for agent in agents]


async def stream_printing_messages(
    agents: Sequence[AgentBase],
    coroutine_task: Awaitable[Any],
    queue: asyncio.Queue[Any] | None = None,
    end_signal: str = "[END]",
    yield_speech: bool = False,
) -> AsyncIterator[tuple[Any, ...]]:
    """Runs a coroutine, and yields `(msg, last)` for each message that the agents print meanwhile.

    Args:
        agents: The agents.
        coroutine_task: The work, such as `agent(msg)`. It is cancelled if the iterator is closed early.
        queue: The queue to use, if your own code puts messages there too.
        end_signal: What marks the end in that queue.
        yield_speech: Whether the `speech` that was printed with each message is a third item.
    """
    printed, earlier = queue or asyncio.Queue(), {agent: agent.msg_queue for agent in agents}

    async def run() -> None:
        try:
            await coroutine_task
        finally:
            if not task.cancelling():
                await printed.put(end_signal)

    for agent in agents:
        agent.set_msg_queue_enabled(True, printed)
    task = asyncio.create_task(run())
    try:
        while (item := await printed.get()) != end_signal:
            yield item if yield_speech else item[:2]
        await task
    finally:
        task.cancel()
        for agent, own in earlier.items():
            agent.set_msg_queue_enabled(own is not None, own)


class SequentialPipeline:
    def __init__(self, agents: Sequence[AgentBase]) -> None:
        self.agents = agents

    async def __call__(self, msg: Heard = None) -> Heard:
        return await sequential_pipeline(self.agents, msg)


class FanoutPipeline:
    def __init__(self, agents: Sequence[AgentBase], enable_gather: bool = True) -> None:
        self.agents, self.enable_gather = agents, enable_gather

    async def __call__(self, msg: Heard = None, **kwargs: Any) -> list[Msg]:
        return await fanout_pipeline(self.agents, msg, self.enable_gather, **kwargs)
