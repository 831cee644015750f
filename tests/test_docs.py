"""The manual is true: its examples run, its reference is current, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

import agent_magics
from agent_magics.fences import find_fences
from agent_magics.models.providers import PROVIDERS
from tools import magics_page

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def examples(name):
    return [
        code for tag, code, *_ in find_fences(PAGES[name].read_text(encoding="utf-8")) if tag in ("python", "ipython")
    ]


@pytest.mark.parametrize("name", [name for name in PAGES if examples(name)])
def test_examples_run(cell, server, name, capsys):
    server.otherwise = lambda body: '{"stars": 4}' if "response_format" in body else f"reply {server.count}"
    for code in examples(name):
        cell(code.replace("override=local", "override=m"))
    assert "not supported" not in capsys.readouterr().out


@pytest.mark.parametrize("name", PAGES)
def test_links(name):
    targets = re.findall(r"\]\((?!http)([^)#]+)", PAGES[name].read_text(encoding="utf-8"))
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []


def test_the_reference_is_current():
    assert magics_page.PAGE.read_text(encoding="utf-8") == magics_page.page(), "run tools/magics_page.py"


def test_every_public_name_and_provider_is_there():
    manual = "".join(path.read_text(encoding="utf-8") for path in PAGES.values())
    names = [name for name in agent_magics.__all__ if getattr(agent_magics, name)]
    assert [name for name in names if name not in manual and not name.endswith(("Formatter", "ChatModel"))] == []
    assert [key for row in PROVIDERS.values() for key in (row.name, *row.keys) if key not in manual] == []
