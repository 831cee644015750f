"""Chats as a notebook: their messages as Markdown, around cells with the code that worked."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from agent_magics.core.chat_log import ChatLog
from agent_magics.core.fences import PYTHON
from agent_magics.core.messages import Message
from agent_magics.core.parts import Text
from agent_magics.display import words
from agent_magics.display.exports.document import ending, message_parts
from agent_magics.display.markdown.parsing import prose_and_code
from agent_magics.display.markdown.rewriting import as_typed, code_block, literal, rewritten
from agent_magics.display.working_code import WARNING, Judged, judged_blocks, saving_code


def as_notebook(logs: Sequence[ChatLog], set_up: Sequence[str]) -> str:
    import nbformat
    from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

    sources = [(False, WARNING), *((True, source) for source in set_up)]
    for is_code, same in groupby((part for log in logs for part in _parts(log)), lambda part: isinstance(part, _Code)):
        texts = [str(part) for part in same if part]
        sources += [(True, code) for code in texts] if is_code else [(False, "\n\n".join(texts))]
    cells = [new_code_cell(source) if is_code else new_markdown_cell(source) for is_code, source in sources]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    metadata = {"kernelspec": kernel, "agent_magics": {"exported": _digest(cells)}}
    return str(nbformat.writes(new_notebook(cells=cells, metadata=metadata)))


class _Code(str):
    """The source of a code cell. Any other part is Markdown."""


def _parts(log: ChatLog) -> Iterator[str]:
    blocks: dict[str, list[Judged]] = {}
    for judged in judged_blocks(log):
        blocks.setdefault(judged.message.id, []).append(judged)
    yield f"## {literal(words.title(log))}"
    for message in log.messages:
        yield f"**{literal(words.heading(message))}**"
        yield from _with_cells(message, blocks[message.id]) if message.id in blocks else message_parts(message)
    if summary := words.own_summary(log):
        yield from ("**Summary:**", rewritten(summary))
    yield from ending(log)


def _with_cells(message: Message, blocks: list[Judged]) -> Iterator[str]:
    render = as_typed if words.is_typed(message) else rewritten
    for piece, fence in prose_and_code(message.code.edited if message.code else message.content or ""):
        if not (fence and blocks and fence.code == blocks[0].block.code):
            yield render(piece)
            continue
        block = (judged := blocks.pop(0)).block
        if not judged.works:
            yield f"This failed or wasn't run:\n\n{code_block(block.code, block.language)}"
            continue
        yield from [_Code(saving_code(block))] if block.filename else []
        yield _Code(block.code if block.language in PYTHON else f"%%bash\n{block.code}")
    rest = tuple(part for part in message.parts if not isinstance(part, Text))
    run = message.code and replace(message.code, edited="")
    yield from message_parts(replace(message, content=None, parts=rest, carried=(), metadata={}, code=run))


def _digest(cells: Sequence[Any]) -> str:
    """A digest of the non-empty cells' sources, which running the notebook leaves unchanged."""
    sources = ["".join(cell["source"]) for cell in cells]
    return hashlib.sha256(json.dumps([source for source in sources if source.strip()]).encode()).hexdigest()


def is_unedited_export(content: bytes) -> bool:
    """Whether a notebook is an unedited export. An older export has no digest, so only its first cell is checked."""
    try:
        notebook = json.loads(content)
        digest, stored = _digest(notebook["cells"]), notebook["metadata"].get("agent_magics", {}).get("exported")
        return "".join(notebook["cells"][0]["source"]) == WARNING and stored in (None, digest)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return False
