"""What a user's editor and type checker see, and what the package declares."""

import ast
import importlib.metadata
import inspect
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import agent_magics
from agent_magics import coding

ROOT = Path(__file__).parent.parent
PUBLIC = {name: getattr(module, name) for module in (agent_magics, coding) for name in module.__all__}
SCRIPT = """
import asyncio
from pathlib import Path
from typing import assert_type

import agent_magics
from agent_magics import AssistantAgent, ChatResult, ChatResults, Event, Message, Msg, ScriptedModel, UserProxyAgent
from agent_magics.coding import LocalCommandLineCodeExecutor

helper = AssistantAgent("a", llm_config=ScriptedModel(["Hello."]))
me = UserProxyAgent("me", code_execution_config={"executor": LocalCommandLineCodeExecutor()})


@me.register_for_execution()
@helper.register_for_llm()
def double(n: int) -> int:
    return 2 * n


def show(event: Event) -> None:
    assert_type(event.seconds, float | None)


with agent_magics.listen(show):
    result = me.initiate_chat(helper, message="Go.", max_turns=double(1))
assert_type(result.fork(1).messages[0], Message)
assert_type(result.save("chat.json"), Path)
assert_type(agent_magics.recent(), ChatResults)
assert_type(asyncio.run(me.a_initiate_chat(helper)), ChatResult)
friday = agent_magics.ReActAgent("f", "", agent_magics.OpenAIChatModel("m"))
assert_type(asyncio.run(friday(Msg("me", [agent_magics.TextBlock(type="text", text="Hi")], "user"))), Msg)
AssistantAgent(3)
agent_magics.Assistant("a")
"""


@pytest.mark.slow
def test_mypy_finds_a_users_mistakes_and_nothing_else(tmp_path, monkeypatch):
    (tmp_path / "script.py").write_text(SCRIPT)
    monkeypatch.setenv("MYPYPATH", str(ROOT))
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "script.py"]
    report = subprocess.run([*command, f"--cache-dir={ROOT / '.mypy_cache' / 'user'}"], capture_output=True, text=True)
    assert re.findall(r"error: .*\[([\w-]+)\]$", report.stdout, re.M) == ["arg-type", "attr-defined"], report.stdout


def undescribed(function, docstring):
    named = [one.name for one in inspect.signature(function).parameters.values() if "VAR" not in one.kind.name]
    return [name for name in named if name not in ("self", "cls") and not re.search(rf"\b{name}:", docstring or "")]


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_is_documented(name):
    value = PUBLIC[name]
    assert value.__doc__ and (not inspect.isclass(value) or "Example:" in value.__doc__)
    if not inspect.isclass(value):
        assert undescribed(value, value.__doc__) == []
        return
    if "__init__" in vars(value) and name != "ChatResult":  # which users never make
        assert undescribed(value.__init__, value.__doc__) == []
    for member, method in inspect.getmembers(value, lambda one: inspect.isroutine(one) or isinstance(one, property)):
        function = getattr(method, "fget", None) or getattr(method, "func", method)
        if not member.startswith("_") and str(getattr(function, "__module__", "")).startswith("agent_magics"):
            docstring = inspect.getdoc(method)
            assert docstring and undescribed(function, docstring) == [], member


def normalised(name):
    return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-")


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    for_users = [extra for name, extra in project["optional-dependencies"].items() if name not in ("test", "dev")]
    declared = {normalised(name) for names in (project["dependencies"], *for_users) for name in names}
    imported = set()
    for path in (ROOT / "agent_magics").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported |= {node.module} if isinstance(node, ast.ImportFrom) else {one.name for one in node.names}
    packages = {name.partition(".")[0] for name in imported} - sys.stdlib_module_names - {"annotationlib", "google"}
    packages -= {"polars", "pyarrow"}  # imported only for a value or a file of theirs
    owners = importlib.metadata.packages_distributions()
    foreign = [name for name in packages if not name.startswith("agent_magics")]
    assert [name for name in foreign if declared.isdisjoint(map(normalised, owners[name]))] == []
