"""What differs in a prompt each time that a notebook runs: fresh ids, temporary paths and the time of day."""

from __future__ import annotations

import contextlib
import datetime
import functools
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_HEX, _SEPARATOR = "[0-9a-f]", r"(?:/|\\\\)"
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?(?:Z|[+-]\d\d:?\d\d)?"
_DAY = rf"\d{{4}}[-/]\d\d[-/]\d\d|\d\d/\d\d/\d{{4}}|{_WEEKDAY}(?:{_MONTH} \d\d?,?|\d\d? {_MONTH}) \d{{4}}"
_TEMPORARY = r"/tmp|(?:/private)?/var/folders/[\w+-]+/[\w+-]+/T|[A-Z]:\\\\Users\\\\[^\\\"]+\\\\AppData\\\\Local\\\\Temp"
# The text is JSON, so a word may follow an escape such as \n.
_VOLATILE = re.compile(
    rf"(?:(?<!\w)|(?<=\\[nrt])|(?<=_)(?={_HEX}{{8}}-))(?<!picture:)(?:"
    rf"(?P<id>{_HEX}{{8}}-?{_HEX}{{4}}-?[1467]{_HEX}{{3}}-?[89ab]{_HEX}{{3}}-?{_HEX}{{12}}|(?<=at )0x{_HEX}{{8,16}}"
    r"|(?:call|toolu|msg|resp|fc|rs)_[A-Za-z0-9]{16,}|chatcmpl-[\w-]+)"
    rf"|(?P<path>(?:{_TEMPORARY}){_SEPARATOR}(?:ipykernel_\d+|tmp[a-z0-9_]{{8}})|tmp[a-z0-9_]{{8}})"
    rf"|(?P<time>(?:{_DAY})(?:(?:T|,? | at ){_CLOCK})?|\d\d:\d\d:\d\d(?:\.\d+)?|1[7-9]\d{{8}}\.\d+)"
    r")(?![A-Za-z0-9])"
)
_LATELY = (datetime.timedelta(hours=-12), datetime.timedelta(minutes=2))
"""When, from a call, the notebook may have read the clock."""


class Value(NamedTuple):
    kind: str
    text: str


@functools.lru_cache(maxsize=4096)
def _split(text: str) -> tuple[str | Value, ...]:
    """Cached, since each prompt of a conversation repeats the messages of the last."""
    pieces: list[str | Value] = []
    position = 0
    for found in _VOLATILE.finditer(text):
        pieces += text[position : found.start()], Value(found.lastgroup or "", found[0])
        position = found.end()
    return (*pieces, text[position:])


def masked(texts: Iterable[str]) -> list[str]:
    """The texts with a mark for each volatile value. Ids and paths are numbered, so that it shows which are equal."""
    numbers: dict[Value, int] = {}

    def mark(piece: str | Value) -> str:
        if isinstance(piece, str):
            return piece
        return "<time>" if piece.kind == "time" else f"<{piece.kind} {numbers.setdefault(piece, len(numbers) + 1)}>"

    return ["".join(map(mark, pieces)) if pieces[1:] else text for text in texts for pieces in [_split(text)]]


def changes(recorded: Iterable[str], live: Iterable[str]) -> dict[Value, Value]:
    """For texts that are equal when masked, what each recorded value has become."""
    then, now = (
        [one for text in texts for one in _split(text) if isinstance(one, Value)] for texts in (recorded, live)
    )
    return {old: new for old, new in zip(then, now, strict=False) if old != new}


def with_changes(text: str, changed: dict[Value, Value]) -> str:
    return "".join(one if isinstance(one, str) else changed.get(one, one).text for one in _split(text))


def edited_times(changed: dict[Value, Value], recorded_at: datetime.datetime) -> Sequence[tuple[str, str]]:
    """The times that didn't change with the clock, so that a person must have changed them."""
    now = datetime.datetime.now().astimezone()
    pairs = [(old.text, new.text) for old, new in changed.items() if old.kind == "time"]
    return [(old, new) for old, new in pairs if not _readings(old, recorded_at) & _readings(new, now)]


def _readings(text: str, moment: datetime.datetime) -> set[int]:
    """How many days from `moment` the text may lie. A time of day counts only if the clock had just shown it."""
    from dateutil import parser

    found = set()
    for clock, day_first in itertools.product((moment, moment.astimezone(datetime.UTC)), (False, True)):
        with contextlib.suppress(ValueError, OverflowError):
            if re.fullmatch(r"[\d.]+", text):
                time = datetime.datetime.fromtimestamp(float(text), datetime.UTC)
            else:
                time = parser.parse(text, default=clock, dayfirst=day_first and not text[:4].isdecimal())
            if _LATELY[0] < time - clock < _LATELY[1]:
                found.add(0)
            elif ":" not in text and abs(days := round((time - clock) / datetime.timedelta(days=1))) == 1:
                found.add(days)
    return found
