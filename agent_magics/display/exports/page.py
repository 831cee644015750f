"""Chats as one web page, which fetches nothing and runs no script."""

from __future__ import annotations

from collections.abc import Sequence

from agent_magics.core.chat_log import ChatLog
from agent_magics.display import cards, words
from agent_magics.display.chat_cards import item_cards
from agent_magics.display.html import escape

_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>{title}</title>
<style>:root {{color-scheme: light dark}} body {{font: 15px system-ui, sans-serif; max-width: 920px; margin: 2em auto;
padding: 0 1em}} h1 {{font-size: 1.3em}} section > div {{margin-bottom: 8px !important}}</style>
</head><body>{body}</body></html>
"""


def as_html(logs: Sequence[ChatLog]) -> str:
    sections = []
    for log in logs:
        shown = [*item_cards(log, with_silent=True), cards.footer_card(log, with_error=True)]
        sections.append(f"<section><h1>{escape(words.title(log))}</h1>{''.join(card.html for card in shown)}</section>")
    return around(logs[0].title if logs else "Chats", "".join(sections))


def around(title: str, body: str) -> str:
    return _PAGE.format(title=escape(title), body=body)
