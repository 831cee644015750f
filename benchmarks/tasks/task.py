"""A task, and the ways in which its chat is checked."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas

from agent_magics import ConversableAgent
from agent_magics.api.results import ChatResult
from agent_magics.coding import CodeBlock, LocalCommandLineCodeExecutor
from agent_magics.sandbox.blocks import find_blocks

Check = Callable[[ChatResult], bool]
_MEASURED = """import json, pandas, matplotlib.pyplot
{name} = pandas.read_pickle("table")
matplotlib.pyplot.show = lambda *args, **options: None
exec({program!r})
axes = matplotlib.pyplot.gca()
heights = [round(float(bar.get_height()), 1) for bar in axes.patches]
widths = [round(float(bar.get_width()), 1) for bar in axes.patches]
print(json.dumps(dict(heights=heights, widths=widths, title=axes.get_title())))
matplotlib.pyplot.close("all")
"""


@dataclass(frozen=True)
class Task:
    kind: str
    """table, file, tool, needed, schema, docs, mcp, handoff or web."""
    given: str
    """What the option of that kind names: --share, --files, --tools, --schema, --docs, --mcp or --handoff."""
    request: str
    check: Check


def server_of(half: str) -> str:
    return f"python '{Path(__file__).with_name('mcp_server.py')}' {half}"


def colleague(name: str, system_message: str) -> ConversableAgent:
    return ConversableAgent(name, system_message, llm_config={"temperature": 0}, human_input_mode="NEVER")


def final_words(chat: ChatResult) -> str:
    """What the model told the person last. A right figure in a printout doesn't count, nor does one in code."""
    said = [message.content for message in chat.messages if message.source == "model" and message.content]
    return re.sub(r"(?s)```.*?(```|\Z)", "", said[-1]) if said else ""


def says_number(expected: float) -> Check:
    """Exact for a whole number; otherwise as rounded to one decimal place or more."""

    def is_expected(written: str) -> bool:
        places = len(written.partition(".")[2])
        allowed = 1e-6 if expected == int(expected) else 0.51 * 10 ** -max(places, 1)
        return abs(float(written.replace(",", "")) - expected) <= allowed

    return lambda chat: any(map(is_expected, re.findall(r"\d(?:[\d,]*\d)?(?:\.\d+)?", final_words(chat))))


def says_it_cannot_tell(chat: ChatResult) -> bool:
    return bool(
        re.search(
            r"(?i)(\bnot|n['’]t|\bno|\bnone)\b.*(say|tell|mention|stat|specif|answer|inform|find)", final_words(chat)
        )
    )


def names_first(expected: str, among: Iterable[str]) -> Check:
    pattern = re.compile(rf"\b({'|'.join(map(re.escape, set(among)))})\b", re.I)
    return lambda chat: (
        (found := pattern.search(final_words(chat))) is not None and found[0].lower() == expected.lower()
    )


def calls_only(tools: Iterable[str], and_then: Check) -> Check:
    """Exactly these tools are called, each once, and the answer is right."""
    return lambda chat: (
        sorted(call.name for message in chat.messages for call in message.tool_calls) == sorted(tools)
        and and_then(chat)
    )


def has_fields(**expected: Any) -> Check:
    def plain(value: Any) -> Any:
        return (
            value.casefold() if isinstance(value, str) else [*map(plain, value)] if isinstance(value, list) else value
        )

    return lambda chat: all(plain(chat.messages[-1].metadata.get(name)) == plain(it) for name, it in expected.items())


def bars_of(program: str, name: str, table: pandas.DataFrame) -> dict[str, Any] | None:
    """The "heights", "widths" and "title" of what the program draws, in the sandbox. None if it fails."""
    executor = LocalCommandLineCodeExecutor()
    table.to_pickle(executor.work_dir / "table")
    result = executor.execute_code_blocks([CodeBlock(_MEASURED.format(name=name, program=program), "python")])
    return None if result.exit_code else json.loads(result.output.splitlines()[-1])


def draws_bars(name: str, table: pandas.DataFrame, heights: Iterable[float]) -> Check:
    """The last program is run again, in the sandbox, to measure the bars that it draws."""

    def check(chat: ChatResult) -> bool:
        programs = [
            block.code for message in chat.messages if message.reply for block in find_blocks(message.content or "")
        ]
        if not (programs and any(path.suffix == ".png" for path in chat.files)):
            return False
        drawn, wanted = bars_of(programs[-1], name, table), sorted(round(float(it), 1) for it in heights)
        return bool(drawn) and wanted in (sorted(drawn["heights"]), sorted(drawn["widths"]))

    return check


def all_of(*checks: Check) -> Check:
    return lambda chat: all(check(chat) for check in checks)


def has_words(least: int) -> Check:
    return lambda chat: len(final_words(chat).split()) >= least
