"""Packages that only some features need."""

import importlib.util

from agent_magics.core.errors import UsageError


def require(extra: str, feature: str, *modules: str) -> None:
    """Raises with the install command if one of the modules is missing. It imports none of them."""
    if missing := [name for name in modules if not importlib.util.find_spec(name)]:
        raise UsageError(
            f"{feature} needs {missing[0]}, which isn't installed. Install this package again with its `{extra}` "
            f'extra (in its folder: pip install ".[{extra}]").'
        )
