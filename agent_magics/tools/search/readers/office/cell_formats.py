"""A stored number as what its format says it is: a date, a time, a percentage, a code or an amount with its unit."""

from __future__ import annotations

import datetime
import functools
import math
import re

from agent_magics.core import extras

_LITERAL = re.compile(r'"([^"]*)"|\\(.)|\[\$([^-\]]*)[^\]]*\]|\[[^\]]*\]|[_*].|([$€£¥₹])')


def built_in(number: int) -> str:
    extras.require("docs", "Reading a spreadsheet", "openpyxl")
    from openpyxl.styles.numbers import BUILTIN_FORMATS

    if number in (32, 33) or 27 <= number <= 36 or 50 <= number <= 58:  # date formats of East Asian Excel
        return "h:mm" if number in (32, 33) else "yyyy-mm-dd"
    # The sign of a built-in currency format is that of the reader's country, so the file doesn't tell it.
    return str(BUILTIN_FORMATS.get(number, "General")).replace('"$"', "").replace("$", "")


@functools.lru_cache(maxsize=1000)
def _meaning(code: str) -> tuple[str, str]:
    """The kind of value, and its unit."""
    extras.require("docs", "Reading a spreadsheet or a chart", "openpyxl")
    from openpyxl.styles.numbers import is_date_format, is_timedelta_format

    first = code.partition(";")[0]
    bare = _LITERAL.sub("", first)
    if is_timedelta_format(first):
        return "duration", ""
    if is_date_format(bare.replace("General", "").replace("GENERAL", "")):
        return "moment", ""
    if re.fullmatch("00+", first):
        return "code", ""
    unit = "".join("".join(found) for found in _LITERAL.findall(first)).strip(" ()-+")
    is_scaled = re.search(r"[0#],+(?![,0#?])", bare)  # shown in thousands, say, but we give the full number
    return "percentage" if "%" in bare else "amount", "" if is_scaled else unit


def shown(stored: str, code: str, *, from_1904: bool = False) -> str:
    """Formats a cell's number. Dates are year first and nothing is rounded, so the locale doesn't matter."""
    try:
        number = float(stored)
    except ValueError:
        return stored
    kind, unit = _meaning(code) if math.isfinite(number) else ("amount", "")
    if kind == "duration":
        minutes, seconds = divmod(round(abs(number) * 86400), 60)
        return f"{'-' if number < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if kind == "moment" and (moment := _moment(number, from_1904)):
        return moment
    if kind == "percentage":
        return f"{number * 100:.15g}%"
    text = stored if stored.isdecimal() else f"{number:.15g}"  # Excel keeps 15 digits
    return text.zfill(len(code.partition(";")[0])) if kind == "code" else f"{text} {unit}".strip()


def _moment(number: float, from_1904: bool) -> str:
    from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

    try:
        moment = from_excel(number, MAC_EPOCH if from_1904 else WINDOWS_EPOCH)
    except (OverflowError, ValueError):
        return ""
    is_day = isinstance(moment, datetime.datetime) and moment.time() == datetime.time()
    return str(moment.date() if is_day else moment)
