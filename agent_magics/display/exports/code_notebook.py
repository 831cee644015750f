"""The code of chats as a notebook."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from agent_magics.core.chat_log import ChatLog
from agent_magics.core.fences import PYTHON
from agent_magics.display import words
from agent_magics.display.exports.document import ending, message_parts
from agent_magics.display.markdown.rewriting import code_block, literal
from agent_magics.display.working_code import WARNING, judged_blocks, saving_code


def as_notebook(logs: Sequence[ChatLog], set_up: Sequence[str]) -> str:
    import nbformat
    from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

    sources = [(False, WARNING), *((True, source) for source in set_up)]
    sources += [cell for log in logs for cell in _cells(log)]
    cells = [new_code_cell(source) if is_code else new_markdown_cell(source) for is_code, source in sources]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    metadata = {"kernelspec": kernel, "agent_magics": {"exported": _digest(cells)}}
    return str(nbformat.writes(new_notebook(cells=cells, metadata=metadata)))


def _cells(log: ChatLog) -> Iterator[tuple[bool, str]]:
    """Yields (is_code, source) for each of a chat's cells."""
    task = [part for message in log.messages[:1] for part in message_parts(message)]
    failure = list(ending(log)) if log.detail else []
    yield False, "\n\n".join([f"## {literal(words.title(log))}", *task, *failure])
    for block, works in judged_blocks(log):
        if not works:
            yield False, f"This failed or wasn't run:\n\n{code_block(block.code, block.language)}"
            continue
        if block.filename:
            yield True, saving_code(block)
        yield True, block.code if block.language in PYTHON else f"%%bash\n{block.code}"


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
