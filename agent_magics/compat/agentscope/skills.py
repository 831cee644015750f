"""AgentScope's skills: folders of instructions, which a model is told of and reads when it needs them."""

from __future__ import annotations

import re
import weakref
from pathlib import Path

from agent_magics.core import limits
from agent_magics.core.errors import UsageError
from agent_magics.core.files import read_text

_INSTRUCTION = "# Skills\nEach skill below is a folder of instructions. When one fits the task, read its file first."
_TEMPLATE = "- {name}: {description} (file: {dir}/SKILL.md)"
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)---", re.S)
_in_use: weakref.WeakValueDictionary[int, Skills] = weakref.WeakValueDictionary()


class Skills(dict[str, dict[str, str]]):
    """Each skill's "name", "description" and "dir", by its name."""

    def __init__(self, instruction: str | None, template: str | None) -> None:
        self._instruction, self._template = instruction or _INSTRUCTION, template or _TEMPLATE
        try:
            self._template.format(name="", description="", dir="")
        except (LookupError, ValueError):
            raise UsageError("In agent_skill_template, braces may hold only name, description or dir.") from None

    def add(self, folder: str) -> None:
        path = Path(folder, "SKILL.md")
        found = _FRONT_MATTER.match(read_text(path, limits.INSERTED_CHARS).replace("\r\n", "\n"))
        name, description = (_field(found[1] if found else "", key) for key in ("name", "description"))
        if not (name and description):
            raise UsageError(f"{path} must start with a `name:` and a `description:` line, between two lines of ---.")
        if name in self:
            raise UsageError(f"The toolkit already has a skill named {name}. Remove it first.")
        self[name] = {"name": name, "description": description, "dir": folder}
        _in_use[id(self)] = self

    def prompt(self) -> str | None:
        entries = [self._template.format(**skill) for skill in self.values()]
        return "\n".join([self._instruction, *entries]) if entries else None


def is_in_a_skill(path: Path) -> bool:
    """Links are followed first, so that none leads out of a skill's folder."""
    folders = (Path(skill["dir"]).resolve() for skills in _in_use.values() for skill in skills.values())
    return any(path.resolve().is_relative_to(folder) for folder in folders)


def _field(front_matter: str, key: str) -> str:
    """A text in YAML, on one line. It may be quoted, or go on over indented lines. A plain install has no parser."""
    found = re.search(rf"^{key}:[ \t]*(?:[>|][+-]?(?=\s*\n))?(.*(?:\n(?:[ \t].*)?$)*)", front_matter, re.M)
    text = " ".join(found[1].split()) if found else ""
    if quoted := re.fullmatch(r"""(["'])(.*)\1(?: #.*)?""", text):
        return quoted[2].replace("''", "'") if quoted[1] == "'" else re.sub(r'\\(["\\])', r"\1", quoted[2])
    return text
