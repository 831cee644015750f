"""Changes to a repository, as a diff in HTML."""

from __future__ import annotations

import json
from collections.abc import Sequence

from agent_magics.core.changes import FileChange
from agent_magics.core.chat_log import ChatLog
from agent_magics.display import html, words
from agent_magics.display.html import AMBER, GREEN, GREY, PRE, RED, Card, escape, printable

_TONES = {"+": GREEN, "-": RED, "@": GREY}
_MOST_LINES, _MOST_OPEN = 2000, 5


def diff(change: FileChange) -> str:
    """One file's diff, without the lines that only name the file."""
    header, at, hunks = change.diff.removesuffix("\n").partition("\n@@")
    facts = [line for line in header.split("\n") if not line.startswith(("diff --git", "--- ", "+++ "))]
    lines = [*facts, *(at + hunks).split("\n")[1:]]
    more = [f"… and {len(lines) - _MOST_LINES:,} more lines, which are in the result's diff"] * (
        len(lines) > _MOST_LINES
    )
    inner = "\n".join(map(_line, [*lines[:_MOST_LINES], *more]))
    return f'<pre style="{PRE};max-height:420px;white-space:pre-wrap;margin:2px 0 6px">{inner}</pre>'


def _line(line: str) -> str:
    """Spells out what can't be seen, such as a mark that reverses the direction of writing."""
    text = "".join(
        one if one.isprintable() or one == "\t" else json.dumps(one)[1:-1] for one in line.removesuffix("\r")
    )
    tone = _TONES.get(line[:1])
    return f'<span style="{html.ink(tone)}">{escape(text)}</span>' if tone else escape(text)


def folds(changes: Sequence[FileChange]) -> str:
    shown = [change for change in changes if change.diff]
    return "".join(
        html.fold(
            f"<b>{escape(change.path)}</b>{html.badge('a test', AMBER) if change.is_test else ''}",
            diff(change),
            is_quiet=False,
            is_open=len(shown) <= _MOST_OPEN,
        )
        for change in shown
    )


def changes_card(log: ChatLog) -> Card:
    """All that a chat has changed. Empty if that is nothing."""
    if not (changes := log.changes):
        return Card("", "")
    heading = f"{words.counted(len(changes), 'file')} changed in the copy"
    hint = "Your own folder changes only by Apply, or by the result's apply()."
    flag = words.changed_tests(changes)
    inner = f"<div><b>{heading}</b></div>" + (f"<div>{html.quiet(flag, AMBER)}</div>" if flag else "")
    text = "\n".join(filter(None, [f"{heading}:", "".join(change.diff for change in changes).rstrip(), flag, hint]))
    return Card(html.framed(inner + folds(changes) + html.quiet(hint), AMBER if flag else GREY), printable(f"{text}\n"))
