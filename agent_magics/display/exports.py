"""Chats as Markdown, a web page, or a notebook of their code."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from markdown_it import MarkdownIt

from agent_magics.chat_log import ChatLog
from agent_magics.display import cards, words
from agent_magics.display.html import escape, printable
from agent_magics.fences import PYTHON, SHELL, fenced, well_formed
from agent_magics.messages import Message
from agent_magics.sandbox.blocks import CodeBlock, find_blocks
from agent_magics.sandbox.workdir import is_inside_name

NOTEBOOK_WARNING = "A model wrote this code. Here it runs outside the sandbox, so read it first."
_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>{title}</title>
<style>:root {{color-scheme: light dark}} body {{font: 15px system-ui, sans-serif; max-width: 920px; margin: 2em auto;
padding: 0 1em}} h1 {{font-size: 1.3em}} section > div {{margin-bottom: 8px !important}}</style>
</head><body>{body}</body></html>
"""
_LIVE_MARKUP = re.compile(r"<(?=[A-Za-z/!?])|(?<=!)\[|(?<=\])[(:](?!\s*https?://)")


def as_html(logs: Sequence[ChatLog]) -> str:
    sections = []
    for log in logs:
        shown = [*cards.item_cards(log, with_silent=True), cards.footer_card(log)]
        sections.append(f"<section><h1>{escape(log.title)}</h1>{''.join(card.html for card in shown)}</section>")
    return _PAGE.format(title=escape(logs[0].title if logs else "Chats"), body="".join(sections))


def _fenced(text: str, language: str = "") -> str:
    return fenced(printable(text).rstrip(), language)


def _inert(text: str) -> str:
    """The same Markdown, with no raw HTML, no images, and no fence left open to swallow what follows."""
    text = well_formed(printable(text))
    lines = [_LIVE_MARKUP.sub(lambda mark: f"&#{ord(mark[0])};", line) for line in text.split("\n")]
    for token in reversed(MarkdownIt("commonmark", {"html": False}).parse(text)):
        if token.type == "fence" and token.map:
            language = re.match(r"[\w+#-]*", token.info.strip())
            lines[token.map[0] : token.map[1]] = ["", _fenced(token.content, language[0] if language else ""), ""]
    return "\n".join(lines).strip("\n")


def _one_line(text: str) -> str:
    return _inert(" ".join(text.replace("`", "'").replace("~", "-").split()))


def _message_markdown(message: Message) -> Iterator[str]:
    yield f"{'###' if message.depth else '##'} {_one_line(words.heading(message).removesuffix(':'))}"
    if message.code or message.source == "tool":
        yield _fenced(words.body(message), "text")
    elif message.content:
        yield _inert(message.content)
    for call in message.tool_calls:
        yield _fenced(f"{call.name}({call.arguments})", "text")
    for file in message.code.files if message.code else ():
        if kind := cards.picture_type(file):
            yield f"![figure]({cards.data_url(file, kind)})"


def as_markdown(logs: Sequence[ChatLog]) -> str:
    parts = []
    for log in logs:
        parts.append(f"# {_one_line(log.title)}")
        parts += [part for message in log.messages for part in _message_markdown(message)]
        if summary := words.own_summary(log):
            parts += ["## Summary", _inert(summary)]
        parts.append(f"*{' · '.join(words.footer(log))}*")
    return "\n\n".join(parts) + "\n"


def _blocks_that_work(messages: Sequence[Message]) -> Iterator[tuple[CodeBlock, bool]]:
    """Each block, and whether it belongs in a cell: not if it failed, was passed over, or can't be run."""
    sent = [(place, find_blocks(message.content or "")) for place, message in enumerate(messages) if not message.code]
    sent = [(place, blocks) for place, blocks in sent if blocks]
    any_ran = any(message.code for message in messages)
    for (place, blocks), (end, _) in zip(sent, [*sent[1:], (len(messages), [])], strict=False):
        result = next((message.code for message in messages[place:end] if message.code), None)
        good = (
            len(blocks) * (not any_ran)
            if result is None
            else len(result.outputs) - 1
            if result.exit_code
            else len(blocks)
        )
        for number, block in enumerate(blocks):
            is_sound = block.closed and block.language in PYTHON | SHELL and is_inside_name(block.filename or "x")
            yield block, is_sound and number < good


def as_notebook(logs: Sequence[ChatLog], set_up: Sequence[str]) -> str:
    import nbformat
    from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

    cells = [new_markdown_cell(NOTEBOOK_WARNING)]
    cells += [new_code_cell(source) for source in set_up]
    for log in logs:
        task = log.messages[0].content if log.messages else None
        cells.append(new_markdown_cell(f"## {_one_line(log.title)}\n\n{_inert(task or '')}"))
        for block, works in _blocks_that_work(log.messages):
            if not works:
                cells.append(new_markdown_cell(f"This failed or wasn't run:\n\n{_fenced(block.code, block.language)}"))
                continue
            if block.filename:
                path = f"pathlib.Path({block.filename!r})"
                saving = (
                    f"{path}.parent.mkdir(parents=True, exist_ok=True)\n{path}.write_text({block.code!r}, 'utf-8');"
                )
                cells.append(new_code_cell(f"import pathlib\n{saving}"))
            cells.append(new_code_cell(block.code if block.language in PYTHON else f"%%bash\n{block.code}"))
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    metadata = {"kernelspec": kernel, "agent_magics": {"exported": _digest(cells)}}
    return str(nbformat.writes(new_notebook(cells=cells, metadata=metadata)))


def _digest(cells: Sequence[Any]) -> str:
    """Of what a person could have typed. Running a notebook adds outputs, and an empty cell at its end."""
    sources = ["".join(cell["source"]) for cell in cells]
    return hashlib.sha256(json.dumps([source for source in sources if source.strip()]).encode()).hexdigest()


def is_unedited_export(content: bytes) -> bool:
    """An export from before digests were stored is known by its first cell alone."""
    try:
        notebook = json.loads(content)
        digest, stored = _digest(notebook["cells"]), notebook["metadata"].get("agent_magics", {}).get("exported")
        return "".join(notebook["cells"][0]["source"]) == NOTEBOOK_WARNING and stored in (None, digest)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return False
