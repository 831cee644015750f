"""AgentScope's skills: folders of instructions, which a model is told of and reads when it needs them."""

from __future__ import annotations

import weakref
from pathlib import Path

from agent_magics.core.errors import UsageError
from agent_magics.tools.skills import Skill

_INSTRUCTION = "# Skills\nEach skill below is a folder of instructions. When one fits the task, read its file first."
_TEMPLATE = "- {name}: {description} (file: {dir}/SKILL.md)"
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
        skill = Skill.read(Path(folder))
        name, description = skill.name, skill.description
        if name in self:
            raise UsageError(f"The toolkit already has a skill named {name}. Remove it first.")
        self[name] = {"name": name, "description": description, "dir": folder}
        _in_use[id(self)] = self

    def prompt(self) -> str | None:
        entries = [self._template.format(**skill) for skill in self.values()]
        return "\n".join([self._instruction, *entries]) if entries else None


def is_in_a_skill(path: Path) -> bool:
    entries = (entry for skills in _in_use.values() for entry in skills.values())
    return any(Skill(entry["name"], entry["description"], "", Path(entry["dir"])).holds(path) for entry in entries)
