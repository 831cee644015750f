"""Replaces attributes of other libraries, also of those that are imported later, and puts them all back."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any


class Patches:
    """An import hook, since importing a library early would pin a version that a later `%pip install` replaces."""

    def __init__(self) -> None:
        self._undoing = contextlib.ExitStack()
        self._waiting: dict[str, Callable[[Any], None]] = {}
        self._is_on = True
        sys.meta_path.insert(0, self)

    def wrap(self, owner: Any, name: str, wrapper: Callable[[Any], Callable[..., Any]]) -> None:
        """`wrapper` takes the function, and gives its replacement."""
        real, was_own = getattr(owner, name), name in vars(owner)
        replacement = functools.wraps(real)(wrapper(real))
        setattr(owner, name, replacement)

        @self._undoing.callback
        def undo() -> None:
            if vars(owner).get(name) is replacement:  # else another library has wrapped it since, and would lose that
                setattr(owner, name, real) if was_own else delattr(owner, name)

    def when_imported(self, module: str, patch: Callable[[Any], None]) -> None:
        if module in sys.modules:
            patch(sys.modules[module])
        else:
            self._waiting[module] = patch

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not (patch := self._waiting.pop(name, None)):
            return None
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._waiting[name] = patch  # the importer may only be looking
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_patch(module: Any) -> None:
                load(module)
                if self._is_on and module.__name__ == name:
                    patch(module)

            spec.loader.exec_module = load_and_patch  # type: ignore[method-assign]
        return spec

    def undo(self) -> None:
        self._is_on = False
        with contextlib.suppress(ValueError):
            sys.meta_path.remove(self)
        self._undoing.close()
