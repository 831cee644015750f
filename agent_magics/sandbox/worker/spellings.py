"""Tells when code picks rows by a text that no row has.

A model that hasn't seen a column must guess how its values are spelt. A wrong guess gives an empty table or a total
of 0, and no error.
"""

from __future__ import annotations

import difflib
import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any

_MOST_LISTED, _MOST_COMPARED, _LONGEST = 12, 5000, 60


def watch(pandas: Any) -> None:
    for name in ("__eq__", "__ne__", "eq", "ne", "isin"):
        setattr(pandas.Series, name, _watched(getattr(pandas.Series, name), name == "isin"))


def _watched(method: Callable[..., Any], takes_several: bool) -> Callable[..., Any]:
    @functools.wraps(method)
    def compare(column: Any, *args: Any, **kwargs: Any) -> Any:
        result, other = method(column, *args, **kwargs), args[0] if args else None
        if sys._getframe(1).f_globals.get("__name__") == "__main__":  # libraries compare for reasons of their own
            _check(column, other if takes_several and isinstance(other, list | tuple) else [other])
        return result

    return compare


def _check(column: Any, sought: Iterable[object]) -> None:
    texts = [text for text in sought if isinstance(text, str) and text]
    if not texts or column.dtype.kind in "mM":
        return
    try:
        values = column.dropna().unique().tolist()
    except TypeError:  # it holds lists
        return
    for text in (text for text in texts if values and text not in values):
        spellings = {_bare(str(value)): value for value in values[:_MOST_COMPARED]}
        missing = f"No row of {column.name!r} is {text!r}."
        if _bare(text) in spellings:
            print(f"[sandbox] {missing} It is written {_listed([spellings[_bare(text)]])}.")
        elif len(values) <= _MOST_LISTED:
            is_surely_wrong = column.dtype.kind != "O"
            print(f"{'[sandbox] ' * is_surely_wrong}{missing} Its values are {_listed(values)}.")
        elif near := difflib.get_close_matches(_bare(text), spellings):
            print(f"{missing} The nearest are {_listed(spellings[one] for one in near)}.")


def _bare(text: str) -> str:
    return "".join(text.casefold().replace("_", " ").split())


def _listed(values: Iterable[object]) -> str:
    return ", ".join(repr(value)[:_LONGEST] for value in values)
