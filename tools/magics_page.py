"""Writes the reference in docs/magics.md from the magics' own option tables. A test checks that it is current.

Each option links to the section of the manual that explains it, so run this after changing one of the `GUIDES` too.
"""

import re
from pathlib import Path

from agent_magics.commands.cli import parser
from agent_magics.commands.magics.options import MAGICS
from agent_magics.core.fences import find_fences
from agent_magics.core.settings import SETTINGS

DOCS = Path(__file__).parent.parent / "docs"
PAGE = DOCS / "magics.md"
MARK = "<!-- Below here, written by tools/magics_page.py -->\n"
ESCAPED_BAR = r"\|"
# An option links to the first of these pages that explains it.
GUIDES = [
    *("chats", "magics", "sandbox", "tools", "guards", "mcp", "documents", "models"),
    *("experiments", "on-screen", "capture", "ask", "long-work", "class-server"),
]
SETTING_GUIDES = {
    "model": "models.md#choosing-a-model",
    "override": "models.md#choosing-a-model",
    "embedder": "documents.md#by-words-and-by-meaning",
    "search": "long-work.md#searching-the-web",
    "cache": "models.md#the-cache",
    "budget": "models.md#money",
    "price": "models.md#money",
    "max_calls": "models.md#money",
    "network": "sandbox.md#allowing-the-network",
    "sandbox": "sandbox.md#what-the-sandbox-stops",
    "record": "recordings.md",
    "journal": "recordings.md#the-journal",
    "trace": "python.md#events",
    "input": "on-screen.md#when-there-are-no-buttons",
}
# Sections that explain an option better than the first one that has an example of it, or where none has one.
# A magic's name in front tells two options of one name apart.
CHOSEN = {
    "--assistant": "getting-started.md#let-an-agent-work-with-your-data",
    "--user": "chats.md#a-person-in-the-chat",
    "--description": "chats.md#groups",
    "--fresh": "models.md#the-cache",
    "--vary": "experiments.md#what-you-can-vary",
    "--check": "experiments.md#checks",
    "--llm-config": "providers.md#llm_config",
    "--recorded": "recordings.md#replay",
    "--guard-tool": "guards.md#guarding-tool-calls",
    "--edition": "recordings.md#replay",
    "--with": "ask.md#what-its-code-may-use",
    "agent_join --new": "class-server.md#students-join",
}


def anchor(heading: str) -> str:
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def sections():
    """Each section's address, its text and its examples."""
    for name in GUIDES:
        text = (DOCS / f"{name}.md").read_text(encoding="utf-8").partition(MARK)[0]
        for section in re.split(r"^(?=#{2,3} )", text, flags=re.M):
            place = f"#{anchor(section.splitlines()[0].lstrip('# '))}" if section.startswith("##") else ""
            yield f"{name}.md{place}", section, "\n".join(fence.code for fence in find_fences(section))


def guide_to(flag: str, magic: str = "") -> str | None:
    """The first section that both speaks of the option and has an example of it."""
    word = rf"{flag}(?![\w-])"
    found = (to for to, text, code in sections() if re.search(f"`{word}", text) and re.search(f" {word}", code))
    return CHOSEN.get(f"{magic} {flag}") or CHOSEN.get(flag) or next(found, None)


def linked(text: str, target: str | None) -> str:
    return f"[`{text}`]({target})" if target else f"`{text}`"


def options_table(options, magic: str) -> list[str]:
    rows = [
        f"| {linked(option.usage.replace('|', ESCAPED_BAR), guide_to(option.flag, magic))} | {option.meaning} |"
        for option in options
    ]
    return ["| Option | Meaning |", "|---|---|", *rows, ""] if rows else []


def options_of(magic, subject: str = "It") -> list[str]:
    """Those that it shares with `%%initiate_chat` are only named."""
    chat = MAGICS["initiate_chat"]
    shared = [one for one in magic.options if one in chat.options and magic.name not in ("agent", chat.name)]
    names = ", ".join(f"`{option.flag}`" for option in shared)
    sentence = [f"{subject} takes these options of `%%initiate_chat`: {names}.", ""] if shared else []
    own = options_table([option for option in magic.options if option not in shared], magic.name)
    return [*sentence, *(["It also has options of its own.", ""] if shared and own else []), *own]


def reference() -> str:
    lines = ["", "## All the magics", ""]
    lines += ["A word in capitals stands for a value of yours. Each option links to an explanation of it.", ""]
    for magic in MAGICS.values():
        lines += [f"### `{magic.usage}`", "", magic.summary, "", *options_of(magic)]
        if magic.section:
            lines += options_of(magic.section, "The line that starts a section")
    lines += ["## Settings", "", "| Setting | Default | Meaning |", "|---|---|---|"]
    for key, setting in SETTINGS.items():
        default = "on" if key == "journal" else setting.default or "none"  # the journal's follows two other settings
        lines.append(f"| {linked(key, SETTING_GUIDES.get(key))} | {default} | {setting.meaning} |")
    lines += ["", "## Command line", ""]
    lines += ["Type these commands in a terminal. [Teaching a class](teaching.md) shows most of them in use.", ""]
    lines += ["| Command | Argument | Meaning |", "|---|---|---|"]
    commands = parser()._actions[-1]
    for command in commands._choices_actions:
        lines.append(f"| `agent-magics {command.dest}` | | {command.help} |")
        for action in commands.choices[command.dest]._actions[1:]:
            usage = " ".join(filter(None, [*action.option_strings, action.metavar]))
            lines.append(f"| | `{usage}` | {action.help.replace('%%', '%')} |")
    return "\n".join(lines) + "\n"


def page() -> str:
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + reference()


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
