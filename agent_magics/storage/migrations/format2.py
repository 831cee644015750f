"""Brings the records of format 2 up to format 3, apart from their keys."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from agent_magics.storage import checks

_UNSET = dict.fromkeys(("--model", "--temperature", "--max-tokens", "--reasoning", "--schema"))


def upgrade(records: Sequence[dict[str, Any]]) -> None:
    """Upgrades records in place. Format 2 left out unset options, and stored "null" where it didn't know them."""
    for record in records:
        if record["type"] == "exchange" and record.get("options") == "null":
            record["options"] = ""
        elif record["type"] == "exchange" and record["kind"] == "reply":
            options = _UNSET | checks.json_value(record.get("options") or "{}", dict)
            if options["--schema"] is not None:  # only the names of its fields were stored
                del options["--schema"]
            record["options"] = json.dumps(options)
