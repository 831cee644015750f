"""Chats as a Markdown document."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from agent_magics.core.chat_log import ChatLog
from agent_magics.core.messages import NOTEBOOK, CodeRun, Message, Shown
from agent_magics.core.parts import DECLINED, Picture, Text, pictures_in
from agent_magics.display import code_results, words
from agent_magics.display.charts import CHART_TYPES
from agent_magics.display.markdown.rewriting import as_typed, code_block, literal, rewritten


def as_markdown(logs: Sequence[ChatLog]) -> str:
    return "\n\n".join(part for log in logs for part in _chat(log) if part) + "\n"


def _heading(level: int, text: str) -> str:
    return f"{'#' * min(level, 6)} {literal(text)}"


def _quoted(title: str, markdown: str) -> str:
    return "\n".join(f"> {line}".rstrip("\n") for line in f"**{literal(title)}**\n\n{markdown}".split("\n"))


def _chat(log: ChatLog) -> Iterator[str]:
    level = 2 * log.depth + 1
    yield _heading(level, words.title(log))
    for item in log.items:
        if isinstance(item, ChatLog):
            yield from _chat(item)
        else:
            yield _heading(level + 1, words.heading(item).removesuffix(":"))
            yield from message_parts(item)
    if summary := words.own_summary(log):
        yield from (_heading(level + 1, "Summary"), rewritten(summary))
    yield from ending(log)


def ending(log: ChatLog) -> Iterator[str]:
    if changes := [] if log.parent else log.changes:
        yield from ("**All changes:**", code_block("".join(change.diff for change in changes), "diff"))
        yield from map(literal, filter(None, [words.changed_tests(changes)]))
    yield f"*{literal(' · '.join(words.footer(log)))}*"
    yield from [literal(log.detail.strip())] if log.detail else []


def message_parts(message: Message) -> Iterator[str]:
    if message.compaction:
        yield _quoted(words.compacted(message), rewritten(message.compaction.summary))
    if message.reasoning:
        yield _quoted("Reasoning", as_typed(message.reasoning))
    if message.code:
        yield from _code_result(message.code)
    elif message.source == "tool":
        for result in message.tool_results:
            yield f"**{literal(result.name.strip() or 'A tool')}** {words.how_it_went(result)}:"
            yield code_block(result.content, "text")
            yield from map(_picture, pictures_in([result]))
            yield from [f"*{literal(result.note.strip())}*"] if result.note.strip() not in ("", DECLINED) else []
    elif fields := message.fields:
        yield code_block(json.dumps(fields, indent=2, ensure_ascii=False, default=str), "json")
    else:
        render = as_typed if words.is_typed(message) else rewritten
        yield from (render(part.text) if isinstance(part, Text) else _picture(part) for part in message.own_content)
    yield from map(literal, filter(None, [words.unread_links(message)]))
    for carried in message.carried:
        is_literal = carried.is_attached or carried.source == NOTEBOOK
        yield _quoted(carried.source, (as_typed if is_literal else rewritten)(carried.text))
    for call in message.tool_calls:
        yield code_block(f"{call.name}({call.arguments})", "text")


def _picture(picture: Picture) -> str:
    return f"![picture]({picture.data_url})"


def _code_result(run: CodeRun) -> Iterator[str]:
    yield from (as_typed(run.edited), code_results.verdict(run))
    for thing in code_results.in_order(run):
        if isinstance(thing, str):
            yield code_block(thing, "text")
        elif address := code_results.picture_url(thing):
            yield f"![figure]({address})"
        elif isinstance(thing, Shown):
            yield _shown(thing)
    if run.files:
        yield literal(f"New files: {', '.join(f'{file.name} ({words.size(file.size)})' for file in run.files)}")
    yield from (literal(hint.strip()) for hint in run.hints)


def _shown(shown: Shown) -> str:
    if shown.media_type in CHART_TYPES:
        return f"{literal(code_results.chart_name(shown).strip())}: [its data]({code_results.data_url(shown.data)})"
    if shown.media_type in ("text/markdown", "text/latex"):
        return rewritten(shown.data.decode(errors="replace"))
    return code_block(shown.text, "text")
