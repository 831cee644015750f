"""Tab on a magic's line."""

from __future__ import annotations

from typing import Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.commands.magics import values
from agent_magics.commands.magics.options import MAGICS
from agent_magics.core import settings
from agent_magics.models.reasoning import LEVELS

_VALUES = {
    "--human": ["never", "always", "terminate"],
    "--summary": ["last", "reflect", "none"],
    "--speaker": ["round-robin", "auto", "random", "manual"],
    "--model": ["local", "local:medium", "local:small", "local:tiny", "colab"],
    "--reasoning": list(LEVELS),
}


def complete(shell: Any, event: Any) -> list[str] | None:
    """None leaves it to IPython, which knows files and variables."""
    magic = MAGICS[event.command.lstrip("%")]
    *before, typed = event.text_until_cursor.split(" ")
    previous = before[-1] if before else ""
    if typed.startswith("-"):
        words = [option.flag for option in magic.options]
    elif previous in _VALUES:
        words = _VALUES[previous]
    elif magic.name == "agent_config":
        words = [f"{key}=" for key in settings.SETTINGS]
    elif magic.name == "agent_alias":
        words = magic.arguments.split()
    elif magic.takes_body and not any(option.flag == previous and option.value for option in magic.options):
        words = [name for name in values.visible_names() if isinstance(shell.user_ns[name], BaseAgent)]
    else:
        return None
    already = len(typed) - len(event.symbol)  # IPython splits words at characters such as "="
    return [word[already:] for word in words if word.startswith(typed)] or None
