"""`--expect`: the ready check of a reply against a column of its item."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from agent_magics.api.items import Items, cell_text
from agent_magics.core import tables
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import UsageError, one_line, suggestion
from agent_magics.core.messages import without_stop_word
from agent_magics.core.trials import ITEM

CORRECT = "correct"
_MIDNIGHT = re.compile(r"(\d{4}-\d\d-\d\d)[ t]00:00:00")  # as pandas writes a date


class Comparison(NamedTuple):
    """An answer and what was expected, each in the form in which they are compared."""

    answer: str
    expected: str


def expectations(given: Any, items: Items | None) -> tuple[tuple[str, str], ...]:
    """Pairs of a field and a column, from texts such as "stars=truth" or from a dict. The field may be empty."""
    texts = [given] if isinstance(given, str) else given or ()
    split = given.items() if isinstance(given, Mapping) else (str(text).rpartition("=")[::2] for text in texts)
    pairs = tuple(dict.fromkeys((str(field).strip(), str(column).strip()) for field, column in split))
    if pairs and not items:
        raise UsageError("--expect compares each reply with a column of its item. Add --each TABLE.")
    rows = (one if isinstance(one, Mapping) else [ITEM] for one in (items.values if items and pairs else ()))
    columns = dict.fromkeys(str(column) for row in rows for column in row)
    for column in (column for _, column in pairs if columns and column not in columns):
        hint = suggestion(column, columns) or f" The columns are: {one_line(', '.join(columns))}."
        raise UsageError(f"--expect: the items have no column {column!r:.60}.{hint}")
    return pairs


def field_for(field: str, column: str, fields: Sequence[str]) -> str:
    """The field that is meant: the one named, or else the one with the column's name, or the only one."""
    if not (field or fields):
        return ""
    if (meant := field or (fields[0] if len(fields) == 1 else column)) not in fields:
        has = f"has the fields {', '.join(fields)}" if fields else "has no fields, since its agent has no --schema"
        raise UsageError(f"--expect: the reply {has}. Write --expect {'FIELD=' * bool(fields)}{column}.")
    return meant


def answer_of(log: ChatLog, field: str = "", column: str = "") -> Any:
    """The last reply of the chat's answering side, or one of its fields. None if there is none."""
    opener = log.setup.sender if log.setup and log.setup.kind == "pair" else None
    said = (
        one for one in reversed(log.own_messages) if not one.aside and one.source != "opening" and one.slot != opener
    )
    reply = next((one for one in said if without_stop_word(one.content or "").strip()), None)
    if reply is None or log.has_failed:
        return None
    is_replaced = any(verdict.replaces_output for verdict in reply.verdicts)
    if not column or (is_replaced and not reply.fields):
        return reply.fields or without_stop_word(reply.content or "").strip()
    meant = field_for(field, column, list(reply.fields))
    return reply.fields[meant] if meant else without_stop_word(reply.content or "").strip()


def plain(value: Any) -> str:
    """Without letter case, surrounding spaces and a final full stop."""
    if isinstance(value, float) and value.is_integer():  # pandas makes floats of whole numbers beside an empty cell
        value = int(value)
    text = cell_text(getattr(value, "value", value)).strip().removesuffix(".").removesuffix("。").strip().casefold()
    return day[1] if (day := _MIDNIGHT.fullmatch(text)) else text


def compared(log: ChatLog, field: str, column: str) -> Comparison | None:
    """None if the item has nothing in that column."""
    expected, answer = json.loads(log.item or "{}").get(column), answer_of(log, field, column)
    if tables.is_missing(expected) or not plain(expected):
        return None
    if isinstance(item := log.trial.values.get(ITEM), Mapping) and isinstance(item.get(column), Decimal):
        expected = float(item[column])
    if type(expected) in (int, float) and isinstance(answer, str):
        with contextlib.suppress(ValueError):
            answer = expected if float(plain(answer)) == expected and abs(expected) < 2**53 else answer
    return Comparison(plain(answer), plain(expected))


def is_correct(log: ChatLog) -> dict[str, bool]:
    """An item with nothing expected gets no score."""
    found = [one for pair in (log.setup.expected if log.setup else ()) if (one := compared(log, *pair))]
    return {CORRECT: all(one.answer == one.expected for one in found)} if found else {}
