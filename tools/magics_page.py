"""Writes the reference in docs/magics.md from the magics' own option tables. A test checks that it is current."""

from pathlib import Path

from agent_magics.cli import parser
from agent_magics.magics.options import MAGICS
from agent_magics.settings import SETTINGS

PAGE = Path(__file__).parent.parent / "docs" / "magics.md"
MARK = "<!-- Below here, written by tools/magics_page.py -->\n"
ESCAPED_BAR = r"\|"


def options_table(magic) -> list[str]:
    rows = [f"| `{option.usage.replace('|', ESCAPED_BAR)}` | {option.meaning} |" for option in magic.options]
    return ["| Option | Meaning |", "|---|---|", *rows, ""] if rows else []


def reference() -> str:
    lines = [""]
    for magic in MAGICS.values():
        lines += [f"## `{magic.usage}`", "", magic.summary, "", *options_table(magic)]
        if magic.section:
            lines += ["A section takes:", "", *options_table(magic.section)]
    lines += ["## Settings", "", "| Key | Default | Meaning |", "|---|---|---|"]
    lines += [f"| `{key}` | {setting.default or 'none'} | {setting.meaning} |" for key, setting in SETTINGS.items()]
    lines += ["", "## Command line", "", "| `agent-magics` | Argument | Meaning |", "|---|---|---|"]
    commands = parser()._actions[-1]
    for command in commands._choices_actions:
        lines.append(f"| `{command.dest}` | | {command.help} |")
        for action in commands.choices[command.dest]._actions[1:]:
            usage = " ".join(filter(None, [*action.option_strings, action.metavar]))
            lines.append(f"| | `{usage}` | {action.help.replace('%%', '%')} |")
    return "\n".join(lines) + "\n"


def page() -> str:
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + reference()


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
