"""Settings: what `configure` or `%agent_config` set, else the environment, else the default."""

from __future__ import annotations

import contextlib
import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent_magics.core.errors import UsageError, suggestion

_SWITCH = {"on": "on", "true": "on", "yes": "on", "1": "on", "off": "off", "false": "off", "no": "off", "0": "off"}


def _choice(*choices: str, on: str = "on") -> Callable[[str], str]:
    spellings = {word: on if state == "on" else state for word, state in _SWITCH.items()}
    spellings |= {choice.lower(): choice for choice in choices}

    def parse(text: str) -> str:
        if spellings.get(text.lower()) not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return spellings[text.lower()]

    return parse


def _switch_or_folder(text: str) -> str:
    return _SWITCH.get(text.lower(), text)


def _spec(text: str) -> str | None:
    return None if text.lower() in ("none", "off") else text


def dollars(text: str) -> float:
    try:
        amount = math.inf if text.lower() in ("none", "off") else float(text.removeprefix("$"))
    except ValueError:
        amount = math.nan
    if not amount >= 0:
        raise ValueError("an amount in dollars, such as 0.50, or none")
    return amount


def _price(text: str) -> tuple[float, float] | None:
    if text.lower() in ("none", "off"):
        return None
    with contextlib.suppress(ValueError):
        amounts = [float(part.strip().removeprefix("$")) for part in text.strip("[()]").split(",")]
        prompt, completion = amounts * 2 if amounts == [0] else amounts
        if 0 <= prompt < math.inf and 0 <= completion < math.inf:
            return prompt, completion
    raise ValueError("IN,OUT: the dollars for 1,000 tokens of prompt and of reply, such as 0.001,0.002; or 0 for free")


def _calls(text: str) -> float:
    if text.lower() in ("none", "off"):
        return math.inf
    if not text.isdecimal():
        raise ValueError("a whole number, or none")
    return int(text)


def _search_service(text: str) -> str:
    if text.lower() in ("ddgs", "wikipedia", "tavily"):
        return text.lower()
    if not re.match(r"https?://[^/\s]", text):
        raise ValueError("ddgs, wikipedia, tavily, or the address of a SearXNG server, such as http://localhost:8888")
    return text


@dataclass(frozen=True)
class Setting:
    default: Any
    parse: Callable[[str], Any]
    meaning: str


SETTINGS = {
    "model": Setting(None, _spec, "The model for agents that name none"),
    "override": Setting(None, _spec, "The model for every agent that has one, whatever it names"),
    "embedder": Setting("off", lambda text: _spec(text) or "off", "off, local or a model, to search by meaning too"),
    "search": Setting("ddgs", _search_service, "For --web: ddgs, wikipedia, tavily, or a SearXNG server's address"),
    "cache": Setting("on", _switch_or_folder, "on, off, or a folder"),
    "budget": Setting(1.0, dollars, "Dollars for one run of a cell"),
    "price": Setting(None, _price, "IN,OUT: dollars for 1,000 tokens of prompt and of reply, where no price is known"),
    "max_calls": Setting(1000, _calls, "Model calls for one run of a cell"),
    "network": Setting("off", _choice("on", "off"), "Whether generated code may use the network"),
    "sandbox": Setting("auto", _choice("auto", "off", "A", "B", "C", on="auto"), "auto, off, or a layer to insist on"),
    "record": Setting("full", _choice("full", "off", on="full"), "off keeps recordings out of the notebook"),
    "journal": Setting(
        None, _switch_or_folder, "on, off, or a folder; unless set, off where cache and record both are"
    ),
    "trace": Setting("off", _choice("off", "otel"), "otel sends events as OpenTelemetry spans"),
    "input": Setting("auto", _choice("auto", "buttons", "prompt"), "auto, buttons, or prompt for input()"),
}


def parsed(key: str, text: str, label: str) -> Any:
    try:
        return SETTINGS[key].parse(text.strip())
    except ValueError as expected:
        raise UsageError(f"{label} can't be {text!r:.80}. Use {expected}.") from None


def variable(key: str) -> str:
    return f"AGENT_MAGICS_{key.upper()}"


class Settings:
    def __init__(self) -> None:
        self._configured: dict[str, Any] = {}

    def change(self, values: Mapping[str, object]) -> None:
        """Applies all the values or, if one is invalid, none. `None` or an empty text resets a setting."""
        for key in values:
            if key not in SETTINGS:
                hint = suggestion(key, SETTINGS) or f" The settings are {', '.join(SETTINGS)}."
                raise UsageError(f"There is no setting {key!r:.80}.{hint}")
        given = {key: parsed(key, str(value), key) for key, value in values.items() if value not in (None, "")}
        self._configured = {key: value for key, value in self._configured.items() if key not in values} | given

    def get(self, key: str) -> Any:
        if key in self._configured:
            return self._configured[key]
        if text := os.environ.get(variable(key)):
            return parsed(key, text, variable(key))
        if key == "journal":  # whoever turned both of the others off wants nothing stored
            return "off" if self.get("cache") == self.get("record") == "off" else "on"
        return SETTINGS[key].default

    def origin(self, key: str) -> str:
        if key in self._configured:
            return "set here"
        return variable(key) if os.environ.get(variable(key)) else "default"

    def folder(self, key: str, usual: Callable[[], Path]) -> Path | None:
        """The folder for a setting that is on, off or a path. None if it is off."""
        value = self.get(key)
        return None if value == "off" else usual() if value == "on" else Path(value).expanduser().absolute()


def usual_cache_folder() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("agent_magics")
