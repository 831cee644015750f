"""What all of AgentScope's agents share: being called, being heard, showing messages, and users' hooks on those."""

from __future__ import annotations

import asyncio
import copy
import functools
import inspect
import uuid
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from agent_magics.agents.agent import BaseAgent, ReplyStep
from agent_magics.api.async_bridge import in_turn
from agent_magics.api.single_reply import reply_once
from agent_magics.compat.agentscope.message import Msg, shown_as
from agent_magics.compat.agentscope.modules import refusal
from agent_magics.compat.agentscope.state import StateModule
from agent_magics.core.errors import UsageError, suggestion
from agent_magics.core.history import History
from agent_magics.core.messages import Message
from agent_magics.core.redaction import clean
from agent_magics.runtime.context import current_context

Heard = Msg | Sequence[Msg] | None
Hook = Callable[..., Any]
Hooks = dict[str, dict[str, Hook]]
"""By their type, and then by their name."""


class NothingSaid(BaseException):
    """The person pressed Stop. Not an Exception, so that a subclass's own steps don't swallow it."""


class AgentBase(StateModule):
    """The base of AgentScope's agents. Await a call of one to get its reply. A subclass defines `reply`.

    Example:
        >>> class Echo(AgentBase):
        ...     async def reply(self, msg):
        ...         return Msg("echo", msg.content, "assistant")
    """

    name = "agent"
    supported_hook_types: ClassVar[list[str]]
    _class_hooks: ClassVar[Hooks]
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

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._wrap_hooked_methods()

    @classmethod
    def _wrap_hooked_methods(cls) -> None:
        """A hook's type is `pre_` or `post_`, and the name of a method without its leading underscore."""
        cls._class_hooks = {}
        events = [name.lstrip("_") for name in cls._hooked_methods]
        cls.supported_hook_types = [f"{when}_{event}" for event in events for when in ("pre", "post")]
        for name in cls._hooked_methods:
            method = inspect.getattr_static(cls, name)
            if inspect.isfunction(method) and getattr(method, "with_hooks", None) is not method:
                setattr(cls, name, _with_hooks(name, method))

    @functools.cached_property
    def _instance_hooks(self) -> Hooks:
        return {}

    def _hooks_to_run(self, hook_type: str) -> list[tuple[str, Hook]]:
        """Its own come first, and then those of its classes, from the most general."""
        inherited = (vars(owner).get("_class_hooks", {}) for owner in reversed(type(self).__mro__))
        return [hook for hooks in (self._instance_hooks, *inherited) for hook in hooks.get(hook_type, {}).items()]

    def _is_customised(self, name: str, base: type) -> bool:
        """Whether users' code runs in a call of that method: as a hook, or in place of the one in `base`."""
        event, is_own = name.lstrip("_"), getattr(getattr(self, name), "__func__", None) is not getattr(base, name)
        return bool(is_own or self._hooks_to_run(f"pre_{event}") or self._hooks_to_run(f"post_{event}"))

    @classmethod
    def _of_type(cls, hooks: Hooks, hook_type: str) -> dict[str, Hook]:
        if hook_type not in (known := cls.supported_hook_types):
            hint = suggestion(str(hook_type), known)
            raise UsageError(f"{cls.__name__} has no hook type {hook_type!r:.40}.{hint} It has {', '.join(known)}.")
        return hooks.setdefault(hook_type, {})

    def register_instance_hook(self, hook_type: str, hook_name: str, hook: Hook) -> None:
        """Adds a hook to this agent. It is given copies, and what it returns, unless None, takes their place.

        Args:
            hook_type: One of `supported_hook_types`, such as "pre_reply".
            hook_name: Its name. A hook of the same type and name is replaced.
            hook: A function of the agent and a dict of the arguments and, in a post hook, the output. It may be async.
        """
        self._of_type(self._instance_hooks, hook_type)[hook_name] = _checked(hook)

    def remove_instance_hook(self, hook_type: str, hook_name: str) -> None:
        """Takes one of this agent's hooks away.

        Args:
            hook_type: Its type.
            hook_name: Its name.
        """
        _remove(self._of_type(self._instance_hooks, hook_type), hook_type, hook_name)

    def clear_instance_hooks(self, hook_type: str | None = None) -> None:
        """Takes this agent's hooks away.

        Args:
            hook_type: Only those of this type.
        """
        (self._of_type(self._instance_hooks, hook_type) if hook_type else self._instance_hooks).clear()

    @classmethod
    def register_class_hook(cls, hook_type: str, hook_name: str, hook: Hook) -> None:
        """Adds a hook to all agents of this class and of its subclasses. It runs after an agent's own.

        Args:
            hook_type: One of `supported_hook_types`.
            hook_name: Its name.
            hook: As for `register_instance_hook`.
        """
        cls._of_type(cls._class_hooks, hook_type)[hook_name] = _checked(hook)

    @classmethod
    def remove_class_hook(cls, hook_type: str, hook_name: str) -> None:
        """Takes one of this class's hooks away.

        Args:
            hook_type: Its type.
            hook_name: Its name.
        """
        _remove(cls._of_type(cls._class_hooks, hook_type), hook_type, hook_name)

    @classmethod
    def clear_class_hooks(cls, hook_type: str | None = None) -> None:
        """Takes away the hooks of this class and of its subclasses.

        Args:
            hook_type: Only those of this type.
        """
        (cls._of_type(cls._class_hooks, hook_type) if hook_type else cls._class_hooks).clear()
        for subclass in cls.__subclasses__():
            subclass.clear_class_hooks(hook_type)


async def settled(value: Any) -> Any:
    """What a user's function gave, which may be async."""
    return await value if inspect.isawaitable(value) else value


def _checked(hook: Hook) -> Hook:
    if not callable(hook):
        raise UsageError(f"A hook is a function, not {hook!r:.60}. Pass its type, its name and then the function.")
    return hook


def _remove(hooks: dict[str, Hook], hook_type: str, hook_name: str) -> None:
    if hooks.pop(hook_name, None) is None:
        raise UsageError(
            f"There is no {hook_type} hook {hook_name!r:.60} here. There are: {', '.join(hooks) or 'none'}."
        )


def _with_hooks(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    event = name.lstrip("_")

    @functools.wraps(method)
    async def hooked(self: AgentBase, /, *args: Any, **kwargs: Any) -> Any:
        before, after = self._hooks_to_run(f"pre_{event}"), self._hooks_to_run(f"post_{event}")
        is_called_by_super = getattr(type(self), name) is not hooked
        if is_called_by_super or not (before or after):
            return await method(self, *args, **kwargs)
        call = inspect.signature(method).bind(self, *args, **kwargs)
        call.apply_defaults()
        own, *others = call.arguments.items()
        arguments = dict(others)
        for hook_name, hook in before:
            changed = await settled(hook(self, copy.deepcopy(arguments)))
            if not (changed is None or (isinstance(changed, dict) and changed.keys() <= call.arguments.keys())):
                raise UsageError(
                    f"The pre_{event} hook {hook_name} returned {changed!r:.60}. Return None, or a dict of the "
                    f"arguments: {', '.join(dict(others))}."
                )
            arguments = arguments if changed is None else changed
        call.arguments = dict([own, *arguments.items()])
        output = await method(*call.args, **call.kwargs)
        for _, hook in after:
            changed = await settled(hook(self, copy.deepcopy(arguments), copy.deepcopy(output)))
            output = output if changed is None else changed
        return output

    # A decorator that wraps this copies the mark, which then no longer names the function that bears it.
    vars(hooked)["with_hooks"] = hooked
    return hooked


AgentBase._wrap_hooked_methods()  # `__init_subclass__` does this only for its subclasses
