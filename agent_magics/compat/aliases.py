"""Makes `import autogen` and `import agentscope` mean this package, in this process only."""

from __future__ import annotations

import asyncio
import importlib
import importlib.abc
import importlib.machinery
import sys
import types
from collections.abc import Coroutine
from typing import Any

from agent_magics.compat.agentscope import modules as agentscope
from agent_magics.compat.autogen import modules as autogen
from agent_magics.core.errors import UsageError, suggestion

_MODULES = autogen.MODULES | agentscope.MODULES
_LEFT_OUT = autogen.LEFT_OUT | agentscope.LEFT_OUT
LIBRARIES = ("autogen", "agentscope")
_usual_run = asyncio.run


class _StandIn(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        if (dotted := f"{self.__name__}.{name}") in _MODULES:
            return importlib.import_module(dotted)
        if dotted in agentscope.PLACEHOLDERS:
            refuse = agentscope.refusal(dotted, _advice(dotted))
            return vars(self).setdefault(name, type(name, (), {"__new__": refuse, "__doc__": refuse.__doc__}))
        if name.startswith("__") and name not in ("__all__", "__version__"):
            raise AttributeError(name)
        ours = importlib.import_module(_MODULES[self.__name__])
        if name == "__all__" and not hasattr(ours, name):  # `import *` would find nothing in a stand-in
            return _defined_in(ours)
        try:
            return getattr(ours, name)
        except AttributeError:
            raise AttributeError(_missing(dotted)) from None


def _defined_in(module: types.ModuleType) -> list[str]:
    """Its public classes and functions, without those that it imports. Some kinds of block are just `dict`."""
    public = {name: value for name, value in vars(module).items() if not name.startswith("_")}
    return [
        name for name, value in public.items() if value is dict or getattr(value, "__module__", "") == module.__name__
    ]


def _advice(name: str) -> str:
    known = [prefix for prefix in _LEFT_OUT if f"{name}.".startswith(f"{prefix}.")]
    return _LEFT_OUT[max(known, key=len)] if known else "See docs/other-libraries.md."


def _missing(name: str) -> str:
    return f"{name} isn't provided by agent_magics, which stands in for it here. {_advice(name)}"


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    libraries: frozenset[str] = frozenset()

    def find_spec(self, name: str, path: object = None, target: object = None) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] not in self.libraries:
            return None
        if name not in _MODULES:
            raise ImportError(_missing(name), name=name)
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType:
        return _StandIn(spec.name)

    def exec_module(self, module: types.ModuleType) -> None:
        """A stand-in holds nothing of its own."""


_finder = _Finder()


def alias(*libraries: str) -> None:
    """Makes other libraries' imports mean this package, in this process only, as `%agent_alias` does.

    It also lets `asyncio.run` work where a loop is running, as in a cell.

    Args:
        *libraries: "autogen", "agentscope" or, with no names, both.
    """
    for name in libraries:
        if name not in LIBRARIES:
            raise UsageError(
                f"Can't stand in for {name!r:.60}.{suggestion(name, LIBRARIES)} Use autogen or agentscope."
            )
    new = set(libraries or LIBRARIES) - _finder.libraries
    for loaded in [name for name in sys.modules if name.partition(".")[0] in new]:
        del sys.modules[loaded]
    _finder.libraries |= new
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    asyncio.run = _run_anywhere


def _run_anywhere(main: Coroutine[Any, Any, Any], **options: Any) -> Any:
    if asyncio._get_running_loop() is None:
        return _usual_run(main, **options)
    from agent_magics.runtime.scheduler import run_on_new_loop

    return run_on_new_loop(main, debug=options.get("debug"))
