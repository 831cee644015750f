"""Writes docs/api.md from the docstrings of the public names. A test checks that it is current."""

import functools
import inspect
import re
import textwrap
from pathlib import Path

import agent_magics
from agent_magics import coding
from agent_magics.agents.agent import BaseAgent

PAGE = Path(__file__).parent.parent / "docs" / "api.md"
INTRODUCTION = """\
# API reference

<!-- Written by tools/api_page.py. To change an entry, edit its docstring and run that file. -->

This page lists every public class and function, with the text that `help()` shows for it. Import a name from
`agent_magics`, unless its entry says otherwise. The short examples here assume that agents such as `ann` and `bob`
exist. [Python](python.md) explains how the parts fit together, with examples that you can run as they are.
"""
# A name goes under the first heading that lists the start of its module's name.
SECTIONS = {
    "Running code": ("compat.autogen.code", "sandbox"),
    "Agents and chats": ("compat.autogen", "agents", "api.agent", "api.described", "api.experiments", "api.llm"),
    "Results and messages": ("api.results", "api.stored_chats", "core.messages"),
    "Errors": ("core.errors",),
    "AgentScope's names": ("compat.agentscope",),
    "Settings, models and other helpers": ("",),
}
ORDER = ("Agents and chats", "Results and messages", "Settings, models and other helpers", "Running code", "Errors")
# Members that only the package's own parts use. The same goes for all that `BaseAgent` itself defines.
INTERNAL = {
    *("take_definition", "model_settings", "with_new_id", "with_added", "own_content", "own_text", "slot"),
    *("as_tool_result", "as_toolset", "wraps_calls_of", "within_limit", "has_limit"),
}
PUBLIC = {name: getattr(module, name) for module in (coding, agent_magics) for name in module.__all__}
_HEADING = re.compile(r"^(Args|Attributes|Example):\n", re.M)
_ITEM = re.compile(r"^(\*{0,2}\w+): ", re.M)
_LONGEST_DEFAULT = 40


def section_of(value) -> str:
    module = value.__module__.removeprefix("agent_magics.")
    return next(title for title, starts in SECTIONS.items() if module.startswith(starts))


def anchor(heading: str) -> str:
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def link(name: str) -> str:
    """Where two names differ only in their capitals, the later heading's anchor has a number."""
    listed = [one for names in names_by_section().values() for one in names if anchor(one) == anchor(name)]
    return f"[`{name}`](#{anchor(name)}{f'-{listed.index(name)}' if listed.index(name) else ''})"


def parameter(one: inspect.Parameter) -> str:
    name = {one.VAR_POSITIONAL: "*", one.VAR_KEYWORD: "**"}.get(one.kind, "") + one.name
    if one.default is one.empty:
        return name
    is_plain = isinstance(one.default, str | int | float | None) or one.default == ()
    return f"{name}={repr(one.default) if is_plain and len(repr(one.default)) <= _LONGEST_DEFAULT else '...'}"


def signature(name: str, function) -> list[str]:
    """Without annotations, which name private types, and which each version of Python prints in its own way."""
    words, has_star = [], False
    for one in inspect.signature(function).parameters.values():
        if one.kind is one.KEYWORD_ONLY and not has_star:
            words.append("*")
        has_star |= one.kind in (one.KEYWORD_ONLY, one.VAR_POSITIONAL)
        words += [] if one.name in ("self", "cls") else [parameter(one)]
    call = f"{'await ' * inspect.iscoroutinefunction(function)}{name}({', '.join(words)})"
    lines = textwrap.wrap(call, 100, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)
    return ["```text", *lines, "```", ""]


def prose(text: str) -> str:
    """Outside backticks, Markdown would take < for the start of a tag."""
    pieces = re.split(r"(`[^`]*`)", text)
    return "".join(piece if place % 2 else piece.replace("<", r"\<") for place, piece in enumerate(pieces))


def table(kind: str, text: str) -> list[str]:
    _, *items = _ITEM.split(text)
    meanings = (" ".join(prose(meaning).split()).replace("|", r"\|") for meaning in items[1::2])
    rows = [f"| `{name}` | {meaning} |" for name, meaning in zip(items[::2], meanings, strict=True)]
    return [f"| {kind} | Meaning |", "|---|---|", *rows, ""]


def described(docstring: str) -> list[str]:
    summary, *parts = _HEADING.split(docstring)
    lines = [prose(summary.strip()), ""]
    for heading, indented in zip(parts[::2], parts[1::2], strict=True):
        text = textwrap.dedent(indented).strip()
        if heading == "Example":
            lines += ["```pycon", text, "```", ""]
        else:
            lines += table("Argument" if heading == "Args" else "Attribute", text)
    return lines


def public_bases(kind: type) -> list[type]:
    return [base for base in kind.__mro__[1:] if base in PUBLIC.values()]


def members(kind: type) -> dict[str, object]:
    """Its methods and properties in the order in which they are written, without those of a public base class."""
    inherited = {one for base in public_bases(kind) for one in base.__mro__}
    owners = [one for one in kind.__mro__ if one not in inherited and one.__module__.startswith("agent_magics")]
    hidden = {*INTERNAL, *(dir(BaseAgent) if issubclass(kind, agent_magics.Agent) else ())}
    found: dict[str, object] = {}
    for name, member in (item for owner in owners for item in vars(owner).items()):
        is_member = inspect.isroutine(member) or isinstance(member, property)
        if is_member and not name.startswith("_") and name not in hidden:
            found.setdefault(name, member)
    return found


def class_entry(name: str, kind: type) -> list[str]:
    takes_arguments = inspect.isfunction(kind.__init__) and kind is not agent_magics.ChatResult  # users never make one
    lines = signature(name, kind.__init__) if takes_arguments else []
    lines += described(inspect.getdoc(kind))
    if bases := public_bases(kind):
        lines += [f"It is a kind of {link(bases[0].__name__)}.", ""]
    own = members(kind)
    properties = [one for one, member in own.items() if isinstance(member, property | functools.cached_property)]
    if properties:
        lines += table("Property", "\n".join(f"{one}: {inspect.getdoc(getattr(kind, one))}" for one in properties))
    for method in (one for one in own if one not in properties):
        function = getattr(kind, method)
        lines += [f"#### `{name}.{method}`", "", *signature(method, function), *described(inspect.getdoc(function))]
    return lines


def entry(name: str) -> list[str]:
    value = PUBLIC[name]
    home = [] if name in agent_magics.__all__ else ["Import it from `agent_magics.coding`.", ""]
    if inspect.isclass(value):
        return [f"### `{name}`", "", *home, *class_entry(name, value)]
    return [f"### `{name}`", "", *home, *signature(name, value), *described(inspect.getdoc(value))]


def names_by_section() -> dict[str, list[str]]:
    """Classes come before functions."""
    names = sorted(PUBLIC, key=lambda name: (not inspect.isclass(PUBLIC[name]), name))
    titles = dict.fromkeys([*ORDER, *SECTIONS])
    return {title: [name for name in names if section_of(PUBLIC[name]) == title] for title in titles}


def page() -> str:
    sections = names_by_section()
    lines = [INTRODUCTION, "| Section | Names |", "|---|---|"]
    lines += [f"| [{title}](#{anchor(title)}) | {', '.join(map(link, names))} |" for title, names in sections.items()]
    lines.append("")
    for title, names in sections.items():
        lines += [f"## {title}", "", *(line for name in names for line in entry(name))]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
