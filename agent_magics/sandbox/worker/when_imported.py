"""Adjusts a library once generated code has imported it, without importing it for code that doesn't."""

from __future__ import annotations

import importlib.abc
import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable, Mapping
from typing import Any


class WhenImported(importlib.abc.MetaPathFinder):
    def __init__(self, adjustments: Mapping[str, Callable[[Any], None]]) -> None:
        self._waiting = dict(adjustments)
        for name in self._waiting.keys() & sys.modules.keys():
            self._waiting.pop(name)(sys.modules[name])
        self._is_finding = False
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name not in self._waiting or self._is_finding:
            return None
        self._is_finding = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_finding = False
        if spec and isinstance(loader := spec.loader, importlib.machinery.SourceFileLoader):
            execute = loader.exec_module

            def execute_and_adjust(module: Any) -> None:
                execute(module)
                self._waiting[name](module)

            vars(loader)["exec_module"] = execute_and_adjust
        return spec
