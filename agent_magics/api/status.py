"""What `%agent_config` and `agent-magics doctor` show."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from agent_magics.api.session import current_replay, the_session
from agent_magics.core import settings
from agent_magics.core.errors import AgentMagicsError
from agent_magics.core.redaction import clean
from agent_magics.display.html import Card, table
from agent_magics.models import endpoints, key_rule
from agent_magics.models.config import ModelSettings
from agent_magics.models.config_files import file_of
from agent_magics.sandbox.selftest import isolation
from agent_magics.storage import cache, journal


def _setting(key: str) -> str:
    value = the_session().settings.get(key)
    if value in (None, math.inf):
        return "none"
    return f"${value:.2f}" if key == "budget" else f"{value[0]:g},{value[1]:g}" if key == "price" else str(value)


def _default_endpoints() -> list[endpoints.Endpoint]:
    return endpoints.resolve(ModelSettings(), the_session().settings, print).endpoints


def _model() -> str:
    return ", then ".join(endpoint.label for endpoint in _default_endpoints())


def _key() -> str:
    endpoint = _default_endpoints()[0]
    if not (key := endpoint.key):
        return "none needed"
    if key_rule.may_go(key.value, endpoint.base_url, endpoint.provider):
        return f"from {key.origin}"
    return f"from {key.origin}; the address is from {file_of(endpoint.base_url)}, so sending it needs your yes"


def _sandbox() -> str:
    if (wanted := the_session().settings.get("sandbox")) == "off":
        return "off: generated code runs as you, without isolation"
    return isolation(wanted).describe()


def _or_problem(look: Callable[[], str]) -> str:
    try:
        return clean(look())
    except AgentMagicsError as error:
        return clean(str(error))


def status() -> Card:
    rows = [
        (key, _or_problem(functools.partial(_setting, key)), the_session().settings.origin(key))
        for key in settings.SETTINGS
    ]
    facts: dict[str, Callable[[], str]] = {
        "model in use": _model,
        "its key": _key,
        "cache folder": lambda: str(cache.folder(the_session().settings) or "none"),
        "journal folder": lambda: str(journal.folder(the_session().settings) or "none"),
        "replay": lambda: replay.origin if (replay := current_replay()) else "off",
        "isolation": _sandbox,
    }
    return table(["Setting", "Value", "From"], rows + [(name, _or_problem(look), "") for name, look in facts.items()])
