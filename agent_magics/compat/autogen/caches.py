"""Classic AutoGen's cache objects, which choose a seed and a place for one chat's replies."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Protocol, Self

from agent_magics.api.session import ignore
from agent_magics.core.errors import UsageError
from agent_magics.storage.cache import CacheChoice

_NO_SERVER = "No cache server is supported. Use Cache.disk(), or pass an object of your own with get and set."


class AbstractCache(Protocol):
    def get(self, key: str, default: Any = None) -> Any: ...

    def set(self, key: str, value: Any) -> None: ...


class _Closable:
    def close(self) -> None:
        """Each reply is written at once, so there is nothing left to do."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Cache(_Closable):
    """Replies are kept under its seed: in the usual cache or, if it names a folder, in a file there."""

    def __init__(self, config: dict[str, Any]) -> None:
        if config.get("redis_url") or config.get("cosmos_db_config"):
            raise UsageError(_NO_SERVER)
        ignore("Cache", sorted(config.keys() - {"cache_seed", "cache_path_root"}))
        root = config.get("cache_path_root")
        self.choice = CacheChoice(config.get("cache_seed", 42), Path(root).expanduser().absolute() if root else None)

    @staticmethod
    def disk(cache_seed: str | int = 42, cache_path_root: str | os.PathLike[str] | None = None) -> Cache:
        return Cache({"cache_seed": cache_seed, "cache_path_root": cache_path_root})

    @staticmethod
    def redis(*arguments: Any, **options: Any) -> Cache:
        raise UsageError(_NO_SERVER)

    cosmos_db = redis


class InMemoryCache(_Closable):
    def __init__(self, seed: str | int = "") -> None:
        self._seed, self._values = seed, dict[str, Any]()

    def get(self, key: str, default: Any = None) -> Any:
        return self._values.get(f"{self._seed} {key}", default)

    def set(self, key: str, value: Any) -> None:
        self._values[f"{self._seed} {key}"] = value
