"""AgentScope's hooks: users' functions that run before and after an agent's methods."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from agent_magics.core.errors import UsageError, suggestion

Hook = Callable[..., Any]
Hooks = dict[str, dict[str, Hook]]
"""By their type, and then by their name."""


async def settled(value: Any) -> Any:
    """What a user's function gave, which may be async."""
    return await value if inspect.isawaitable(value) else value


class Hooked:
    """A hook's type is `pre_` or `post_`, and the name of a method without its leading underscore."""

    supported_hook_types: ClassVar[list[str]] = []
    _hooked_methods: ClassVar[tuple[str, ...]] = ()
    _class_hooks: ClassVar[Hooks] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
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

    @classmethod
    def _family(cls) -> Iterator[type[Hooked]]:
        yield cls
        for subclass in cls.__subclasses__():
            yield from subclass._family()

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
        for member in cls._family():
            (cls._of_type(member._class_hooks, hook_type) if hook_type else member._class_hooks).clear()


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
    async def hooked(self: Hooked, /, *args: Any, **kwargs: Any) -> Any:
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
